"""Puts every core of the pool in exactly one place, so that lost capacity cannot hide."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import or_

from healer.analysis.closed_nodes import ClosedNodes
from healer.analysis.directory import parent_slot
from healer.analysis.idle_claims import NOT_JUDGED, UNPROVEN, IdleClaims
from healer.analysis.recurrence import grouped
from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.waits.unjudged import uncounted
from healer.analysis.waits.waiting import Standing, Waiting
from healer.analysis.withheld import all_withheld, broken_cores, is_flagged
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind
from healer.model.report import Cores
from healer.model.snapshot import Snapshot

_WORKING, _FREE, _WAITING, _STUCK = "working", "free", "waiting", "stuck"
_UNJUDGED = "unjudged"
_IN_SERVICE = {_WORKING, _FREE, _WAITING, _STUCK, _UNJUDGED, "broken"}
_LATELY = 60  # seconds


def account(snapshot: Snapshot, findings: Sequence[Finding]) -> Cores:
    places = _Places(snapshot, [each for found in findings for each in found.with_symptoms])
    # Busy dynamic slots are not read, but a finding may name some.
    known = [*snapshot.slots]
    known += (party.ad for name, party in places.stuck.items() if name not in snapshot.slot)
    dynamic = (slot for slot in known if slot.flag("DynamicSlot"))
    children = grouped(dynamic, lambda slot: parent_slot(slot.name))

    by_node: defaultdict[str, defaultdict[str, float]] = defaultdict(partial(defaultdict, int))
    for slot in snapshot.slots:
        if not (slot.flag("DynamicSlot") or slot.flag("BackfillSlot")):  # it shares others' cores
            for where, count in places.parts(slot, children.get(slot.name, ())):
                by_node[slot.node][where] += count
    for parent in children.keys() - snapshot.slot.keys():  # saved ads may lack it
        for child in children[parent]:
            count = child.count("Cpus") * (child.name in snapshot.slot)
            by_node[child.node][places.of(child)] += count
    for node, wasted in _failing_slots(findings, snapshot.time).items():
        # A closed node has a part that names why, and what it still runs is real work.
        if (parts := by_node.get(node)) and parts.keys() <= _IN_SERVICE:
            moved = min(parts[_WORKING], max(0, wasted - parts[_STUCK]))
            parts[_WORKING] -= moved
            parts[_STUCK] += moved
    return _summed(dict(by_node))


def _failing_slots(findings: Sequence[Finding], now: float) -> dict[str, int]:
    """For each bad node, the most jobs that it has lately been failing at once. Their slots look
    busy, and each has at least one core."""
    proven = (f for f in findings if f.kind in (Kind.BLACK_HOLE, Kind.BAD_MATCH) and not f.lead)
    recent = (v for found in proven for v in found.victims if v.ended > now - _LATELY)
    most = {}
    for node, own in grouped(recent, lambda victim: victim.node).items():
        changes = sorted(change for v in own for change in ((v.started, 1), (v.ended, -1)))
        most[node] = max(1, *accumulate(step for _, step in changes))
    return most


class _Places:
    """Which part of the line each slot's cores belong to."""

    def __init__(self, snapshot: Snapshot, findings: Sequence[Finding]) -> None:
        faults = [found for found in findings if found.kind is not Kind.OUT_OF_SERVICE]
        self.stuck = {p.name: p for fault in faults for p in fault.parties if p.type == "slot"}
        # Whatever a node at fault is running still counts as work, unless its startd is gone.
        fenced = {node for fence in snapshot.fences for node in fence.scope.nodes}
        self._at_fault = {fault.subject.name for fault in filter(_spoils_a_node, faults)} - fenced
        down = (fault.subject for fault in faults if fault.kind is Kind.DAEMON_DOWN)
        self._down = {party.name for party in down if party.type in ("startd", "host")}
        self._failing = _open_black_holes(snapshot, faults)

        judged = snapshot.once(Waiting).judged
        self._wanted = _names(snapshot, (shape.fits for shape, _ in judged))
        self._unjudged = _names(snapshot, (v.slots for _, v in judged if v.unjudged))
        self._unjudged |= _unseen(snapshot)
        stalled = any(f.kind in (Kind.IDLE_WITH_MATCHES, Kind.NEGOTIATOR_STALLED) for f in faults)
        passed_over = (v.slots for _, v in judged if stalled and v.standing is Standing.STUCK)
        self._unmatched = _names(snapshot, passed_over)
        self._reasons = _reasons(snapshot, findings, self._wanted)

    def of(self, slot: Ad) -> str:
        name, occupied = slot.name, _occupied(slot)
        if slot.machine in self._down or slot.node in self._down:
            return "down"
        if not occupied and (reason := self._reasons.get(name)):
            return _WAITING if reason == "owner" else reason
        if name in self.stuck or slot.node in self._failing:
            return _STUCK
        if occupied and slot.text("Activity") != "Idle":
            return _WORKING
        if not occupied and (slot.node in self._at_fault or name in self._unmatched):
            return _STUCK
        if name in self._unjudged:
            return _UNJUDGED
        return _WAITING if occupied or name in self._wanted else _FREE

    def parts(self, slot: Ad, children: Sequence[Ad]) -> Iterator[tuple[str, float]]:
        """A slot's cores, and those that have been carved from it."""
        where, own = self.of(slot), slot.count("Cpus")
        yield from ((where, own), ("broken", broken_cores(slot)))
        if slot.flag("PartitionableSlot"):
            # The ads of a parent and its children are sent apart, so they need not agree.
            carved = max(0, slot.count("TotalSlotCpus") - own)
            for child in children:
                share = min(carved, child.count("Cpus") + broken_cores(child))
                yield self.of(child), share
                carved -= share
            yield where if where == "down" or slot.node in self._failing else _WORKING, carved


def _open_black_holes(snapshot: Snapshot, faults: Sequence[Finding]) -> set[str]:
    """Until such a node is closed, the jobs on it only fail."""
    holes = (f.scope for f in faults if f.kind is Kind.BLACK_HOLE and f.scope and not f.lead)
    nodes = {node for scope in holes for node in scope.nodes}
    nodes -= {node for f in snapshot.fences if f.scope.is_every_job for node in f.scope.nodes}
    return {node for node in nodes if not any(map(is_flagged, snapshot.nodes.get(node, ())))}


def _reasons(snapshot: Snapshot, findings: Sequence[Finding], wanted: set[str]) -> dict[str, str]:
    """Why cores are out of service, by slot."""
    # Nodes fenced for every job, and free cores that waiting jobs would take but for a fence.
    whole = (f.scope.nodes for f in snapshot.fences if f.scope.is_every_job and not f.quarantine)
    fenced = {slot.name for nodes in whole for n in nodes for slot in snapshot.nodes.get(n, ())}
    fenced |= _names(snapshot, (shape.fenced for shape in snapshot.shapes)) - wanted
    refusing = (f for f in findings if (f.kind, f.cause) == (Kind.OUT_OF_SERVICE, "refusing"))
    reasons = dict.fromkeys(fenced, "fenced")
    reasons |= {party.name: found.cause for found in refusing for party in found.affected}
    reasons |= snapshot.view(all_withheld)
    checked = (party.name for f in findings if f.cause.startswith("check-") for party in f.affected)
    return reasons | dict.fromkeys((*snapshot.once(ClosedNodes).unhealthy, *checked), "unhealthy")


def _spoils_a_node(fault: Finding) -> bool:
    """Jobs can stay stuck, held or stranded long after their node is sound again."""
    of_jobs = fault.kind in (Kind.JOB_STUCK, Kind.JOBS_HELD) or fault.cause == "stranded"
    return fault.subject.type == "startd" and not (of_jobs or fault.lead)


def _summed(by_node: Mapping[str, Mapping[str, float]]) -> Cores:
    cores: defaultdict[str, float] = defaultdict(int)
    for parts in by_node.values():
        for where, count in parts.items():
            cores[where] += count
    working, free, waiting, lost = (cores.pop(p, 0) for p in (_WORKING, _FREE, _WAITING, _STUCK))
    unknown = cores.pop(_UNJUDGED, 0)
    out = {why: count for why, count in sorted(cores.items()) if count}
    return Cores(working, free, waiting, lost, out, unknown, by_node)


def _unseen(snapshot: Snapshot) -> set[str]:
    """The slots whose claim was not judged, and the free ones if a queue was not read whole."""
    silent = any(not snapshot.was_read(f"schedd:{name}") for name in snapshot.schedd)
    free = snapshot.view(FreeSlots).all if silent or uncounted(snapshot) else 0
    claims = snapshot.once(IdleClaims).judged if snapshot.live else ()
    unknown = (group for group in claims if group.verdict in (NOT_JUDGED, *UNPROVEN))
    return {slot.name for group in unknown for slot in group.slots} | _names(snapshot, [free])


def _names(snapshot: Snapshot, bit_sets: Iterable[int]) -> set[str]:
    return {slot.name for slot in snapshot.fitting(reduce(or_, bit_sets, 0))}


def _occupied(slot: Ad) -> bool:
    taken = slot.get("State") in ("Claimed", "Matched", "Preempting", "Backfill")
    return taken and not slot.flag("PartitionableSlot")
