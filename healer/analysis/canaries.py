"""What healer's own test jobs have shown of the nodes.

A test job can fail by itself, through a mistake in the site's submit file, say. So the same job is
sent to another node too. On a full pool that one may wait for hours; then only healer's own job, or
a reason that HTCondor puts in the node, is believed without it.
"""

from healer.analysis.attempts import Attempts
from healer.model.outcomes import End, Fault, Outcome
from healer.model.snapshot import Snapshot

CONTROL = "any node"  # in place of a node's name, for the test job that goes elsewhere
_FOR_THE_CONTROL = 20  # seconds


def on_node(snapshot: Snapshot, node: str, since: float) -> list[Outcome]:
    """Those that began there since then and have passed or failed, oldest first."""
    tests = snapshot.once(Attempts).tests
    return [
        t for t in tests if t.node == node and t.started >= since - 1 and t.end is not End.OTHER
    ]


def convicts(snapshot: Snapshot, test: Outcome) -> bool:
    if test.end is not End.FAILED or test.fault not in (Fault.NODE, Fault.UNKNOWN):
        return False
    others = [
        each
        for each in snapshot.once(Attempts).tests
        if each.node != test.node and each.tests == CONTROL and each.end is not End.OTHER
    ]
    if test.fault is Fault.NODE or others:
        return test.fault is Fault.NODE or others[-1].end is End.WELL
    return snapshot.test_job == "healer" and snapshot.time > test.ended + _FOR_THE_CONTROL
