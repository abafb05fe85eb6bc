"""What healer's own test jobs have shown of the nodes.

A test job can fail by itself, through a mistake in the site's submit file, say. So the same job is
sent to another node too. On a full pool that one may wait for hours; then only healer's own job, or
a reason that HTCondor puts in the node, is believed without it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from healer.analysis.attempts import Attempts
from healer.analysis.withheld import withheld
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.findings import Finding, Party
from healer.model.outcomes import End, Fault, Outcome
from healer.model.snapshot import Snapshot

CONTROL = "any node"  # in place of a node's name, for the test job that goes elsewhere
_FOR_THE_CONTROL = 20  # seconds
_OTHER_NODES = 4  # among which the control job may choose


def could_settle(finding: Finding) -> bool:
    """It is unproven, or only one user's jobs show it. A test job is a witness for all users."""
    return finding.lead or bool(finding.scope and finding.scope.users)


def on(nodes: Iterable[Party]) -> str:
    """A job's requirement for the slots of these startds."""
    names = {node.ad.name.partition("@")[2] or node.ad.name for node in nodes}
    return one_of("splitSlotName(TARGET.Name)[1]", names)


def other_nodes(snapshot: Snapshot, suspects: Collection[str]) -> list[Party]:
    """A few open nodes for the control job. Those with the pool's usual START come first, since a
    node that is kept for special jobs would not take it; then those with a free core."""
    usable = [
        slots
        for node, slots in snapshot.nodes.items()
        if node not in suspects
        and not (slots[0].foreign or withheld(slots[0]) or slots[0].get("HealerOptOut"))
    ]
    starts = Counter(slots[0].text("StartText") for slots in usable)

    def fitness(slots: Sequence[Ad]) -> tuple[int, bool]:
        free = any(slot.text("State") == "Unclaimed" and slot.count("Cpus") for slot in slots)
        return starts[slots[0].text("StartText")], free

    best = sorted(usable, key=fitness, reverse=True)[:_OTHER_NODES]
    return [Party.daemon("startd", slots[0]) for slots in best]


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
