"""The catalogue against HTCondor's real programs, so that a reworded message fails here."""

import pytest

from healer import catalogue
from testbed.binaries import SERIES
from tests.catalogue.programs import has

CURRENT = [entry for entry in catalogue.load().values() if entry.format]


def test_every_current_wording_is_in_some_release():
    gone = [
        f"[{entry.name}] {wording}"
        for entry in CURRENT
        for wording in entry.format
        if not any(has(series, wording) for series in SERIES)
    ]
    assert not gone, "Add the new wording to `format`, and move this one to `old`"


def test_every_current_entry_has_a_wording_in_each_release(series):
    wrong = [
        entry.name
        for entry in CURRENT
        if entry.only in ("", series) and not any(has(series, each) for each in entry.format)
    ]
    assert not wrong, f"Add the wording of {series}.x, or set `only` if it has no such message"


@pytest.mark.parametrize(
    ("wording", "found"),
    [
        ("CCBListener: connection to CCB server %(server)s failed; will try", True),
        ("CCBListener: connection to the CCB server %(server)s failed; will try", False),
        ("CCBListener: connection to CCB server %(server)d failed; will try", False),
        ("Reached submitter resource limit: %(limit)g ... stopping", True),
        ("is still hung! Perhaps", False),  # the real line has two blanks, which a scan must match
    ],
)
def test_the_look_up_tells_a_rewording_from_the_real_one(series, wording, found):
    assert has(series, wording) is found
