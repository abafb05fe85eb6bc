"""How long a job must run on a node that is on trial before it speaks for the node."""

from dataclasses import replace

import pytest

from healer.act.quarantine import trial
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.history import Hold
from healer.model.outcomes import End, Fault, Outcome
from healer.model.snapshot import Snapshot

NODE = "n1.example.net"
SLOT = Ad(Name=f"slot1@{NODE}", Machine=NODE, MyAddress="<192.0.2.11:9618>")
ON_TRIAL = Hold(
    "quarantine",
    Party("startd", NODE, SLOT),
    "i-1",
    1000,
    9000,
    "flag",
    probation=600,
    admitted=2000,
)


def attempt(proc, started, lived, end):
    return Outcome("ap", 1, proc, 1, NODE, "ann", 1, started, started + lived, end, Fault.NODE)


@pytest.mark.parametrize(("lived", "passed"), [(60, 1), (5, 0)])
def test_victims_that_were_running_when_the_fault_came_do_not_prolong_it(lived, passed):
    were_running = [attempt(n, 100 + n, 800, End.FAILED) for n in range(3)]
    came_later = [attempt(n, 900 + n, 2, End.FAILED) for n in range(3, 6)]
    outcomes = (*were_running, *came_later, attempt(6, 2010, lived, End.RUNNING))

    change = trial.amended(ON_TRIAL, Snapshot(2010 + lived, slots=(SLOT,), outcomes=outcomes))

    assert (change.hold.passed if change else 0) == passed


@pytest.mark.parametrize(
    ("closed", "repaired", "wait", "probation"),
    [(1000, 0, 3600, 3600), (1000, 1900, 1010, 1800), (1950, 1990, 300, 1800)],
)
def test_after_a_failed_repair_it_waits_as_long_as_it_was_closed(closed, repaired, wait, probation):
    hold = replace(ON_TRIAL, time=closed, repaired=repaired, probation=1800)
    snapshot = Snapshot(2010, slots=(SLOT,), outcomes=(attempt(1, 2005, 1, End.FAILED),))

    again = trial.amended(hold, snapshot).hold

    assert (again.until - snapshot.time, again.probation) == (wait, probation)
