"""Cores that take no job, in ways that look legitimate and so last for weeks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from healer.analysis import node_checks
from healer.analysis.closed_nodes import ClosedNodes, meant
from healer.analysis.recurrence import grouped
from healer.analysis.withheld import all_withheld, broken_cores, is_glidein
from healer.detect import dating, failed_checks
from healer.detect.kinds import Traits
from healer.expressions import one_of, quote
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span
from healer.parties.thresholds import (
    CLOSED_POOL_SECONDS,
    LONGEST_DRAIN_SECONDS,
    MANY_NODES,
    MANY_NODES_SHARE,
)

_FAULTS = ("drained", "unhealthy", "refusing", "broken")  # a node is reported for the first
_REMARKS_READ = 50  # nodes


@dataclass(frozen=True)
class _Outage:
    node: Party
    reason: str
    slots: Sequence[Ad]
    since: float = 0

    @property
    def cores(self) -> float:
        if self.reason == "broken":
            return sum(broken_cores(slot) or slot.count("Cpus") for slot in self.slots)
        return sum(slot.count("Cpus") for slot in self.slots)


@dataclass(frozen=True)
class _Words:
    state: str  # continues "node07 has had 8 cores ..."
    why: str  # equal for the nodes that are out for the same reason
    advice: str
    details: Sequence[str] = ()


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    yield from snapshot.once(ClosedNodes).probes()
    if snapshot.view(_with_lost_cores):
        yield from _breakages_probe(snapshot)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return _remarks_probe(snapshot, snapshot.once(ClosedNodes))


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    closed = snapshot.once(ClosedNodes)
    reasons = snapshot.view(all_withheld) | dict.fromkeys(closed.typos, "refusing")
    reasons |= dict.fromkeys(closed.unhealthy, "unhealthy")
    whole = {
        ad.name: ad for p in _remarks_probe(snapshot, closed) for ad in snapshot.answer(p) or ()
    }
    found = []
    for name in dict.fromkeys(
        snapshot.slot[slot].node for slot in (*reasons, *snapshot.view(_with_lost_cores))
    ):
        slots = snapshot.nodes[name]
        node = Party("startd", name, slots[0])
        if held := [slot for slot in slots if reasons.get(slot.name) == "quarantined"]:
            yield _quarantined(node, held[0])
        elif not is_glidein(slots[0]) and (outage := _outage(snapshot, node, reasons)):
            if outage.reason != "drained":
                since = dating.estimated(snapshot, Kind.OUT_OF_SERVICE, node, outage.since)
                outage = replace(outage, since=since)
            found.append(_told(snapshot, outage, closed, whole))
    yield from _together(snapshot, found)


def _with_lost_cores(slots: tuple[Ad, ...]) -> list[str]:
    return [slot.name for slot in slots if "BrokenSlotCpus" in slot or "SlotBrokenReason" in slot]


def _breakages_probe(snapshot: Snapshot) -> Iterator[Probe]:
    return (Probe(Ask.BREAKAGES, collector) for collector in snapshot.answering[:1])


def _breakages(snapshot: Snapshot, node: Party) -> list[Ad]:
    found = (ad for probe in _breakages_probe(snapshot) for ad in snapshot.answer(probe) or ())
    return [ad for ad in found if ad.name == node.ad.name.partition("@")[2]]


def _remarks_probe(snapshot: Snapshot, closed: ClosedNodes) -> Iterator[Probe]:
    first_slots = {
        snapshot.slot[name].node: name for name in sorted(closed.unhealthy, reverse=True)
    }
    if names := sorted(first_slots.values())[:_REMARKS_READ]:
        for collector in snapshot.answering[:1]:
            yield Probe(Ask.WHOLE_SLOTS, collector, one_of("Name", names))


def _quarantined(node: Party, slot: Ad) -> Note:
    why = slot.text("HealerQuarantineReason") or slot.text("DrainReason")
    why = why.removeprefix("healer: ") or "no reason was given"
    undo = f"healer undo {shlex.quote(node.name)}"
    return Note("quarantined", node, f"It starts no new job ({why}); `{undo}` lifts that.")


def _outage(snapshot: Snapshot, node: Party, reasons: Mapping[str, str]) -> _Outage | None:
    slots = snapshot.nodes[node.name]
    for reason in _FAULTS:
        if reason in ("unhealthy", "refusing") and node_checks.failed(node.ad):
            continue  # `failed_checks` names it
        out = [slot for slot in slots if _is_out(slot, reason, reasons.get(slot.name, ""))]
        if not out:
            continue
        since = _since(out, reason)
        if reason == "broken" and (times := [b.count("Time") for b in _breakages(snapshot, node)]):
            since = min(times) - node.ad.skew
        retiring = any(map(_awaits_jobs, slots)) and snapshot.time - since < LONGEST_DRAIN_SECONDS
        return None if reason == "drained" and retiring else _Outage(node, reason, out, since)
    return None


def _is_out(slot: Ad, reason: str, own_reason: str) -> bool:
    if reason == "broken" and slot.count("BrokenSlotCpus"):
        return True
    idle = own_reason == reason and slot.text("State") not in ("Claimed", "Preempting")
    return idle and (reason == "broken" or slot.count("Cpus") > 0)


def _awaits_jobs(slot: Ad) -> bool:
    return slot.text("Activity") != "Idle" or slot.count("NumDynamicSlots") > 0


def _since(slots: Sequence[Ad], reason: str) -> float:
    """No ad dates a change of START or of health: take the latest thing that may have been it."""
    marks = ["DaemonStartTime", "EnteredCurrentState", "EnteredCurrentActivity"]
    if reason == "drained":
        marks.append("LastDrainStartTime")
    else:
        marks += ["DaemonLastReconfigTime", "NumDynamicSlotsTime"]
    return min(max(slot.moment(mark) or 0 for mark in marks) for slot in slots)


def _told(
    snapshot: Snapshot, outage: _Outage, closed: ClosedNodes, whole: Mapping[str, Ad]
) -> tuple[Finding, _Words]:
    node, slots = outage.node, outage.slots
    slot = next((whole[each.name] for each in slots if each.name in whole), slots[0])
    typos = closed.typos.get(slots[0].name, ())
    if outage.reason == "drained":
        words = _drained(slot)
    elif outage.reason == "broken":
        words = _broken(slots, _breakages(snapshot, node))
    elif outage.reason == "unhealthy":
        words = _unhealthy(slot if slot.get("StartFalse") else slots[0])
    else:
        words = _refusing(slot, typos)
    since = min(outage.since or snapshot.time, snapshot.time)
    lasted = f"{amount(outage.cores, 'core')} {words.state} for {span(snapshot.time - since)}"
    said = (
        f": {words.details[0]}"
        if outage.reason in ("unhealthy", "broken") and words.details
        else ""
    )
    finding = Finding(
        Kind.OUT_OF_SERVICE,
        outage.reason,
        node,
        since,
        f"{node.name} has had {lasted}{said.removesuffix('.')}.",
        words.advice,
        tuple(Evidence("collector", f"{slot.name}: {t}") for t in (words.why, *words.details)),
        affected=tuple(Party("slot", each.name, _as_lost(each, outage.reason)) for each in slots),
        lead=bool(typos) and not any(map(meant, typos)),
        # START refuses, and the idle pool shows that this matters. More nodes are `many-nodes`.
        corroborated=outage.reason == "refusing"
        and len(snapshot.nodes) == 1
        and closed.is_pool_idle
        and snapshot.time - since >= CLOSED_POOL_SECONDS,
    )
    return finding, words


def _as_lost(slot: Ad, reason: str) -> Ad:
    """A finding's cores are the `Cpus` of its slots, which leave out the broken ones."""
    return Ad(slot, Cpus=broken_cores(slot)) if reason == "broken" and broken_cores(slot) else slot


def _drained(slot: Ad) -> _Words:
    request, name = shlex.quote(slot.text("DrainingRequestId")), shlex.quote(slot.name)
    return _Words(
        "drained",
        f"Drained; the reason given: {slot.text('DrainReason') or 'none'}",
        "healer lifts a drain that is not its own only with approval. If the work on this node is "
        f"done: `condor_drain -cancel -request-id {request} {name}`.",
    )


def _broken(slots: Sequence[Ad], breakages: Sequence[Ad]) -> _Words:
    machine = slots[0].machine
    reasons = [slot.text("SlotBrokenReason") for slot in slots] + [
        b.text("Reason") for b in breakages
    ]
    if not any(map(broken_cores, slots)) and not any(reasons):
        here = shlex.quote(f"Machine == {quote(machine)}")
        advice = (
            "The startd's own checks took these cores out. See them with "
            f"`condor_status -constraint {here} -af:r Name Healthy HealthExprs`."
        )
        return _Words("marked as broken", "Healthy is false", advice)
    why = some(list(dict.fromkeys(filter(None, reasons)))) or "BrokenSlotCpus is above 0"
    jobs = [f"{b.text('JobId')} of {b.text('RemoteUser')}" for b in breakages if b.text("JobId")]
    advice = (
        f"The StartLog on {machine} says more. Clear up what is left there; the cores come back "
        f"with `condor_restart -peaceful -startd -name {shlex.quote(machine)}`, which lets the "
        "running jobs finish."
    )
    details = [f"{why}, after job {some(jobs)}"] if jobs else []
    return _Words("marked as broken", why, advice, details)


def _unhealthy(slot: Ad) -> _Words:
    clause, lacks = " && ".join(slot.texts("StartFalse")), slot.texts("StartLacks")
    where = f"On {slot.machine}, `condor_config_val -dump STARTD_CRON` names the check"
    if lacks and len(lacks) >= len(slot.texts("StartValues")):
        state = "closed by a silent health check"
        details = [f"it does not publish {some(lacks)}", *slot.texts("StartRemarks")]
        advice = f"{where}. Run it by hand, and look for its name in the StartLog."
    else:
        state = "closed by a failed health check"
        details = [*slot.texts("StartRemarks"), some(slot.texts("StartValues"))]
        advice = f"{where}. Mend what it complains of, and the node opens by itself."
    return _Words(state, f"this clause of START is not true: {clause}", advice, details)


def _refusing(slot: Ad, typos: Sequence[str]) -> _Words:
    guesses = [f"{typo} (is it {meant(typo)}?)" if meant(typo) else typo for typo in typos]
    why = (
        f"START reads {some(guesses)}, which neither the slot nor any queued job has."
        if typos
        else "START is not true for any job."
    )
    advice = (
        f"{why} On {slot.machine}, `condor_config_val -startd -verbose START` names the file "
        "and line; correct it, and run `condor_reconfig`."
    )
    start, clause = f"START = {slot.text('StartText')}", " && ".join(slot.texts("StartFalse"))
    if clause in ("", "MY.Start") or not slot.texts("StartValues"):
        return _Words("refusing every job", start, advice)
    details = (some(slot.texts("StartValues")), start)
    return _Words(
        "refusing every job", f"this clause of START is not true: {clause}", advice, details
    )


def _together(snapshot: Snapshot, found: Sequence[tuple[Finding, _Words]]) -> Iterator[Finding]:
    """Many nodes that are out for one reason are one finding, which need not wait a day.

    A drain is a person's own doing, node by node, and each is lifted by itself.
    """
    nodes = len(snapshot.nodes)
    many = max(2, min(nodes / 2, max(MANY_NODES, MANY_NODES_SHARE * nodes)))
    groups = []
    for (cause, lead, _), alike in grouped(
        found, lambda f: (f[0].cause, f[0].lead, f[1].why)
    ).items():
        if cause == "drained" or lead or len(alike) < many:
            yield from (finding for finding, _ in alike)
        else:
            groups.append(sorted(alike, key=lambda told: told[0].since))
    if groups:
        yield _as_one(snapshot, sorted(groups, key=len, reverse=True), int(-(-many // 1)))


def _as_one(
    snapshot: Snapshot, groups: Sequence[Sequence[tuple[Finding, _Words]]], many: int
) -> Finding:
    members = [finding for group in groups for finding, _ in group]
    sample, words = max(groups[0], key=lambda told: len(told[1].details))
    cores = amount(sum(finding.cores for finding in members), "core")
    said = (
        f" On {sample.subject.name}: {words.details[0].removesuffix('.')}." if words.details else ""
    )
    evidence = [
        Evidence("collector", f"{some([f.subject.name for f, _ in group])}: {group[0][1].why}")
        for group in groups
    ]
    return Finding(
        Kind.OUT_OF_SERVICE,
        "many-nodes",
        Party("pool", snapshot.pool or "pool"),
        min(group[many - 1][0].since for group in groups),
        f"{len(members):,} of {amount(len(snapshot.nodes), 'node')} have {cores} out together, "
        f"{'most of them ' * (len(groups) > 1)}{words.state}.{said}",
        "Look for what they share: a change of configuration, or a service that they all need. "
        + sample.advice,
        (*evidence, *sample.evidence[1:]),
        affected=tuple(party for finding in members for party in finding.affected),
        symptoms=tuple(members),
    )


KIND = Traits(
    Kind.OUT_OF_SERVICE,
    causes=(*_FAULTS, "many-nodes", "not-back", "repair-failed", *failed_checks.CAUSES),
    reads=node_checks.ATTRIBUTES,
    depth=200,
)
