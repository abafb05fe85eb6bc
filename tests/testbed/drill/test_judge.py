"""The judge must be able to fail healer on every target."""

from dataclasses import replace

import pytest

from testbed.drill.facts import Facts, Statement, Truth
from testbed.drill.judge import judge

ORPHAN = Truth(
    "orphaned_claim",
    hosts=["ep2", "ap2"],
    began=100,
    kind="claimed-idle",
    cause="orphaned",
    subject="ap2",
    curable=True,
    until=280,
    ended=110,
    waited=8,
    idle_core_seconds=14,
)
KEPT = Truth("kept_claim", hosts=["ep3"], began=100, subject="ap", until=280)
NAMED = Statement("detected", 105, "claimed-idle", "ap2", "orphaned")
HEALED = Statement("healed", 120, "claimed-idle", "ap2")


def missed(orphan=ORPHAN, kept=KEPT, statements=(NAMED, HEALED), evictions=()):
    alone = Facts(0, False, [replace(ORPHAN, ended=160, waited=60, idle_core_seconds=240), KEPT])
    armed = Facts(0, True, [orphan, kept], 5, list(evictions), list(statements))
    return {name for name, row in judge([armed, alone]).items() if row.met is False}


def test_a_flawless_round_meets_every_target():
    assert missed() == set()


@pytest.mark.parametrize(
    ("flaw", "targets"),
    [
        ({"evictions": ["004 (001.000.000) Job was evicted."]}, {"harm"}),
        ({"kept": replace(KEPT, claims_lost=["slot1_1@ep3"])}, {"harm"}),
        ({"statements": [NAMED, replace(NAMED, host="ap")]}, {"false"}),
        ({"statements": [NAMED, replace(NAMED, host="ep3")]}, {"false"}),
        ({"statements": [replace(NAMED, time=90)]}, {"false", "named"}),
        ({"statements": [replace(NAMED, time=290)]}, {"named"}),
        ({"statements": [replace(NAMED, host="ep2")]}, {"named"}),
        ({"statements": [replace(NAMED, kind="daemon-down")]}, {"named"}),
        ({"statements": [replace(NAMED, cause="unknown")]}, {"named"}),
        ({"statements": [replace(NAMED, confirmed=False)]}, {"named"}),
        ({"orphan": replace(ORPHAN, ended=None)}, {"cured", "boasts"}),
        ({"orphan": replace(ORPHAN, ended=130)}, {"boasts"}),
        ({"orphan": replace(ORPHAN, idle_core_seconds=15)}, {"slot-time"}),
        ({"orphan": replace(ORPHAN, waited=10)}, {"waiting"}),
    ],
)
def test_each_flaw_misses_its_target(flaw, targets):
    assert missed(**flaw) == targets


def test_what_was_not_measured_is_not_met():
    unstaged = Truth("orphaned_claim", ["ep2", "ap2"], 100, error="no kept claim")
    unmeasured = {"unstaged", "named", "slot-time", "waiting"}
    assert missed(orphan=unstaged, statements=()) == unmeasured
    assert judge([Facts(0, True, [unstaged])])["cured"].met is None


def test_a_fault_whose_file_an_admin_corrected_is_counted_apart():
    denied = replace(ORPHAN, name="cycling_static", corrected=True)
    unread = replace(denied, name="claim_refused", ended=None)

    rows = judge([Facts(0, True, [ORPHAN, denied, unread])])

    assert (rows["cured"].result, rows["cured"].met) == ("1 of 1", True)
    assert (rows["corrected"].result, rows["corrected"].met) == ("1 of 2", False)
    assert rows["corrected"].cases == ["round 0: claim_refused"]
