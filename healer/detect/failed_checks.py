"""One of healer's checks fails on a node, which then keeps off the jobs that need that thing.

These are findings of the kind `out-of-service`. The cause names the kind of check, so that a policy
can choose the repair. A mount or a clock that fails on many nodes at once is one finding.
"""

from collections.abc import Iterator, Sequence

from healer.analysis import node_checks
from healer.analysis.node_checks import Check
from healer.analysis.recurrence import grouped
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.thresholds import MANY_NODES, MANY_NODES_SHARE

CAUSES = (*(f"check-{kind}" for kind in node_checks.KINDS), "check-many-nodes")
_OF_ONE_NODE = ("scratch", "gpu")  # many that fail together still need a repair each
_ADVICE = {
    "scratch": (
        "Log in to the node, and run `df -h $(condor_config_val EXECUTE)`. If that disk is full, "
        "free some space. If it is read-only, look for disk errors with `dmesg`."
    ),
    "mount": "Check that the file server is up. Then mount the file system again on the node.",
    "container": (
        "On the node, start a container by hand to see the error. Then restart or repair the "
        "container runtime (Apptainer or Docker)."
    ),
    "clock": (
        "Correct the clock on the node or on the central manager. `timedatectl` shows "
        "whether it is synchronized. Let that host's running jobs end first: a master restarts "
        "all its daemons when the clock jumps by more than 20 minutes."
    ),
    "gpu": (
        "On the node, run `nvidia-smi` and `dmesg`. If a GPU is missing, the node often "
        "needs a reboot."
    ),
    "site": "Fix the problem that the check reports.",
}
_KEPT_OFF = {
    "container": "job that needs this runtime",
    "gpu": "GPU job",
    "clock": "job that has credentials or a deferral time",
}
_REOPENS = "The node takes jobs again by itself when the check passes."


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    firsts = snapshot.daemons("startd")
    failing = [(slot, checks) for slot in firsts if (checks := node_checks.failed(slot))]
    many = max(MANY_NODES, MANY_NODES_SHARE * len(firsts))
    for alike in grouped(failing, lambda each: each[1][0].name).values():
        findings = [_of_node(snapshot, slot, checks) for slot, checks in alike]
        if len(alike) < many or (check := alike[0][1][0]).kind in _OF_ONE_NODE:
            yield from findings
        else:
            yield _of_many(snapshot, check, findings)
    yield from _unknown(firsts)


def _of_node(snapshot: Snapshot, slot: Ad, checks: Sequence[Check]) -> Finding:
    first, others = checks[0], [check.name for check in checks[1:]]
    # Only a slot that is closed to every job counts as lost.
    closed = [each for each in snapshot.nodes[slot.node] if each.get("Start") is False]
    return Finding(
        Kind.OUT_OF_SERVICE,
        f"check-{first.kind}",
        Party("startd", slot.node, slot),
        min(slot.moment("HealerChecksSince") or snapshot.time, snapshot.time),
        f'The health check "{first.name}" fails on {slot.node}: '
        f"{first.why.removesuffix('.')}. "
        + f"Also failing: {some(others)}. "
        * bool(others)
        + f"The node starts no new {_KEPT_OFF.get(first.kind, 'job')}. "
        "This check does not stop running jobs.",
        f"{_ADVICE[first.kind]} {_REOPENS}",
        tuple(Evidence("collector", f"{slot.name}: {each.name}: {each.why}") for each in checks),
        affected=tuple(
            Party("slot", each.name, each) for each in closed if each.text("Activity") == "Idle"
        ),
    )


def _of_many(snapshot: Snapshot, check: Check, members: Sequence[Finding]) -> Finding:
    names = [member.subject.name for member in members]
    return Finding(
        Kind.OUT_OF_SERVICE,
        "check-many-nodes",
        Party("check", check.name),
        min(member.since for member in members),
        f"The check {check.name} fails on {len(names):,} of {amount(len(snapshot.nodes), 'node')} "
        f"({some(names)}). On {names[0]}: {check.why.removesuffix('.')}.",
        "Look for what they share, such as a server or a change of configuration. Each node takes "
        "its jobs again as soon as the check passes.",
        members[0].evidence,
        affected=tuple(party for member in members for party in member.affected),
        symptoms=tuple(members),
    )


def _unknown(firsts: Sequence[Ad]) -> Iterator[Note]:
    found = [(slot, check) for slot in firsts for check in node_checks.unknown(slot)]
    for name, alike in grouped(found, lambda each: each[1].name).items():
        (slot, check), nodes = alike[0], [slot.node for slot, _ in alike]
        text = (
            f'The health check "{name}" gave no result on {some(nodes)} ({check.why}). '
            "Jobs still start there."
        )
        yield Note("check-unknown", Party("startd", slot.node, slot), text)
