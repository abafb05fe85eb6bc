"""Puts every core of the pool in exactly one place, so that lost capacity cannot hide."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import or_

from healer.analysis.closed_nodes import ClosedNodes
from healer.analysis.directory import parent_slot
from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.waits.unjudged import uncounted
from healer.analysis.waits.visitors import our_verdicts
from healer.analysis.waits.waiting import Standing, Waiting
from healer.analysis.withheld import all_withheld, broken_cores
from healer.detect import claimed_idle
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind
from healer.model.report import Cores
from healer.model.snapshot import Snapshot

_WORKING, _FREE, _WAITING, _STUCK = "working", "free", "waiting", "stuck"
_UNJUDGED = "unjudged"


def account(snapshot: Snapshot, findings: Sequence[Finding]) -> Cores:
    faults = [
        f for found in findings for f in found.with_symptoms if f.kind is not Kind.OUT_OF_SERVICE
    ]
    reasons = {
        party.name: finding.cause
        for found in findings
        for finding in found.with_symptoms
        if (finding.kind, finding.cause) == (Kind.OUT_OF_SERVICE, "refusing")
        for party in finding.affected
    } | snapshot.view(all_withheld)
    reasons |= dict.fromkeys(ClosedNodes(snapshot).unhealthy, "unhealthy")
    stuck = {p.name: p for fault in faults for p in fault.parties if p.type == "slot"}
    # Whatever a node at fault is running still counts as work, unless its startd is gone.
    of_nodes = (f for f in faults if f.subject.type == "startd" and f.kind is not Kind.JOB_STUCK)
    at_fault = {fault.subject.name for fault in of_nodes if not fault.lead}
    down = {
        fault.subject.name
        for fault in faults
        if fault.kind is Kind.DAEMON_DOWN and fault.subject.type in ("startd", "host")
    }
    judged = our_verdicts(Waiting(snapshot), [s for s in snapshot.shapes if s.fits or s.unknown])
    wanted = _names(snapshot, (shape.fits for shape, _ in judged))
    verdicts = [verdict for _, verdict in judged]
    unjudged = _names(snapshot, (v.slots for v in verdicts if v.unjudged)) | _unseen(snapshot)
    unmatched: set[str] = set()
    if any(fault.kind in (Kind.IDLE_WITH_MATCHES, Kind.NEGOTIATOR_STALLED) for fault in faults):
        unmatched = _names(snapshot, (v.slots for v in verdicts if v.standing is Standing.STUCK))

    def place(slot: Ad) -> str:
        name, occupied = slot.name, _occupied(slot)
        if slot.machine in down or slot.node in down:
            return "down"
        if not occupied and (reason := reasons.get(name)):
            return _WAITING if reason == "owner" else reason
        if name in stuck:
            return _STUCK
        if occupied and slot.text("Activity") != "Idle":
            return _WORKING
        if not occupied and (slot.node in at_fault or name in unmatched):
            return _STUCK
        if name in unjudged:
            return _UNJUDGED
        return _WAITING if occupied or name in wanted else _FREE

    # Busy dynamic slots are not read, but a finding may name some.
    known = [*snapshot.slots]
    known += (party.ad for name, party in stuck.items() if name not in snapshot.slot)
    children = defaultdict(list)
    for slot in known:
        if slot.flag("DynamicSlot"):
            children[parent_slot(slot.name)].append(slot)

    by_node: defaultdict[str, defaultdict[str, float]] = defaultdict(partial(defaultdict, int))
    for slot in snapshot.slots:
        if slot.flag("DynamicSlot") or slot.flag("BackfillSlot"):  # backfill shares others' cores
            continue
        cores, where, own = by_node[slot.node], place(slot), slot.count("Cpus")
        cores[where] += own
        cores["broken"] += broken_cores(slot)
        if slot.flag("PartitionableSlot"):
            # The ads of a parent and its children are sent apart, so they need not agree.
            carved = max(0, slot.count("TotalSlotCpus") - own)
            for child in children.pop(slot.name, ()):
                share = min(carved, child.count("Cpus") + broken_cores(child))
                cores[place(child)] += share
                carved -= share
            cores["down" if where == "down" else _WORKING] += carved
    for parent in children.keys() - snapshot.slot.keys():  # saved ads may lack it
        for child in children[parent]:
            by_node[child.node][place(child)] += child.count("Cpus") * (child.name in snapshot.slot)
    return _summed(dict(by_node))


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
    return claimed_idle.unjudged(snapshot) | _names(snapshot, [free])


def _names(snapshot: Snapshot, bit_sets: Iterable[int]) -> set[str]:
    return {slot.name for slot in snapshot.fitting(reduce(or_, bit_sets, 0))}


def _occupied(slot: Ad) -> bool:
    taken = slot.get("State") in ("Claimed", "Matched", "Preempting", "Backfill")
    return taken and not slot.flag("PartitionableSlot")
