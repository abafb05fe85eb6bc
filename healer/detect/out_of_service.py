"""Cores that take no job, in ways that look legitimate and so last for weeks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from typing import NamedTuple

from healer.analysis import node_checks
from healer.analysis.closed_nodes import ClosedNodes, meant
from healer.analysis.recurrence import grouped
from healer.analysis.withheld import all_withheld, broken_cores, is_glidein
from healer.detect import dating, failed_checks
from healer.detect.kinds import Traits, clock_of, subject_or_slots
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
_STATE_CHANGES = ("DaemonStartTime", "EnteredCurrentState", "EnteredCurrentActivity")
_START_CHANGES = ("DaemonLastReconfigTime", "NumDynamicSlotsTime")
_FALSE_CLAUSE = "this clause of START is not true"


class _Words(NamedTuple):
    state: str  # continues "node07 has had 8 cores ..."
    why: str  # equal for the nodes that are out for the same reason
    advice: str
    details: Sequence[str] = ()


class _Told(NamedTuple):
    finding: Finding
    words: _Words


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    yield from snapshot.once(ClosedNodes).probes()
    if snapshot.view(_with_lost_cores) and snapshot.answering:
        yield Probe(Ask.BREAKAGES, snapshot.answering[0])


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """The whole ads of unhealthy nodes, which may give the reason."""
    unhealthy = sorted(snapshot.once(ClosedNodes).unhealthy, reverse=True)
    first_slots = {snapshot.slot[name].node: name for name in unhealthy}
    if (names := sorted(first_slots.values())[:_REMARKS_READ]) and snapshot.answering:
        yield Probe(Ask.WHOLE_SLOTS, snapshot.answering[0], one_of("Name", names))


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    closed = snapshot.once(ClosedNodes)
    reasons = snapshot.view(all_withheld) | dict.fromkeys(closed.typos, "refusing")
    reasons |= dict.fromkeys(closed.unhealthy, "unhealthy")
    found: list[_Told] = []
    suspects = (*reasons, *snapshot.view(_with_lost_cores))
    for name in dict.fromkeys(snapshot.slot[slot].node for slot in suspects):
        slots = snapshot.nodes[name]
        node = Party("startd", name, slots[0])
        if held := [slot for slot in slots if reasons.get(slot.name) == "quarantined"]:
            yield _quarantined(node, held[0])
        elif not is_glidein(slots[0]):
            found += _of_node(snapshot, node, reasons)
    yield from _together(snapshot, found)


def _with_lost_cores(slots: tuple[Ad, ...]) -> list[str]:
    return [slot.name for slot in slots if "BrokenSlotCpus" in slot or "SlotBrokenReason" in slot]


def _whole_slots(snapshot: Snapshot) -> dict[str, Ad]:
    return {ad.name: ad for probe in follow_ups(snapshot) for ad in snapshot.answer(probe) or ()}


def _breakages(snapshot: Snapshot, node: Party) -> list[Ad]:
    found = snapshot.answer(Probe(Ask.BREAKAGES, next(iter(snapshot.answering), ""))) or ()
    return [ad for ad in found if ad.name == node.ad.name.partition("@")[2]]


def _quarantined(node: Party, slot: Ad) -> Note:
    why = slot.text("HealerQuarantineReason") or slot.text("DrainReason")
    why = why.removeprefix("healer: ") or "no reason was given"
    undo = f"`healer undo {shlex.quote(node.name)}`"
    text = f"{node.name} was closed to new jobs with healer (the reason: {why})."
    if (kind := why.partition("/")[0]) in set(Kind):
        text = f"healer has closed {node.name} to new jobs, because of a problem there ({kind})."
    return Note("quarantined", node, f"{text} To open it now: {undo}.")


def _of_node(snapshot: Snapshot, node: Party, reasons: Mapping[str, str]) -> Iterator[_Told]:
    slots = snapshot.nodes[node.name]
    # `failed_checks` names what healer's own checks have closed.
    for cause in ("drained", "broken") if node_checks.failed(node.ad) else _FAULTS:
        if out := [slot for slot in slots if _is_out(slot, cause, reasons.get(slot.name, ""))]:
            since = _since(snapshot, node, cause, out)
            retiring = cause == "drained" and any(map(_awaits_jobs, slots))
            if not retiring or snapshot.time - since >= LONGEST_DRAIN_SECONDS:
                yield _told(snapshot, node, cause, out, min(since or snapshot.time, snapshot.time))
            return


def _is_out(slot: Ad, reason: str, own_reason: str) -> bool:
    if reason == "broken" and slot.count("BrokenSlotCpus"):
        return True
    idle = own_reason == reason and slot.text("State") not in ("Claimed", "Preempting")
    return idle and (reason == "broken" or slot.count("Cpus") > 0)


def _awaits_jobs(slot: Ad) -> bool:
    return slot.text("Activity") != "Idle" or slot.count("NumDynamicSlots") > 0


def _since(snapshot: Snapshot, node: Party, cause: str, slots: Sequence[Ad]) -> float:
    """No ad dates a change of START or of health: take the latest thing that may have been it."""
    marks = (*_STATE_CHANGES, *(("LastDrainStartTime",) if cause == "drained" else _START_CHANGES))
    since = min(max(slot.moment(mark) or 0 for mark in marks) for slot in slots)
    if cause == "broken" and (breakages := _breakages(snapshot, node)):
        since = min(each.count("Time") for each in breakages) - node.ad.skew
    if cause == "drained":
        return since
    return dating.estimated(snapshot, Kind.OUT_OF_SERVICE, node, since)


def _told(snapshot: Snapshot, node: Party, cause: str, slots: Sequence[Ad], since: float) -> _Told:
    closed, whole = snapshot.once(ClosedNodes), snapshot.once(_whole_slots)
    slot = next((whole[each.name] for each in slots if each.name in whole), slots[0])
    typos = closed.typos.get(slots[0].name, ())
    if cause == "drained":
        words = _drained(slot)
    elif cause == "broken":
        words = _broken(slots, _breakages(snapshot, node))
    elif cause == "unhealthy":
        words = _unhealthy(slot if slot.get("StartFalse") else slots[0])
    else:
        words = _refusing(slot, typos)
    lost = tuple(Party("slot", each.name, _as_lost(each, cause)) for each in slots)
    cores, lasted = amount(sum(p.ad.count("Cpus") for p in lost), "core"), snapshot.time - since
    said = f": {words.details[0]}" if words.details and cause != "refusing" else ""
    # START refuses, and the idle pool shows that this matters. More nodes are `many-nodes`.
    stops_the_pool = cause == "refusing" and len(snapshot.nodes) == 1 and closed.is_pool_idle
    finding = Finding(
        Kind.OUT_OF_SERVICE,
        cause,
        node,
        since,
        f"{node.name} has had {cores} {words.state} for {span(lasted)}{said.removesuffix('.')}.",
        words.advice,
        tuple(Evidence("collector", f"{slot.name}: {t}") for t in (words.why, *words.details)),
        affected=lost,
        lead=bool(typos) and not any(map(meant, typos)),
        corroborated=stops_the_pool and lasted >= CLOSED_POOL_SECONDS,
    )
    return _Told(finding, words)


def _as_lost(slot: Ad, reason: str) -> Ad:
    """A finding's cores are the `Cpus` of its slots, which leave out the broken ones."""
    return Ad(slot, Cpus=broken_cores(slot)) if reason == "broken" and broken_cores(slot) else slot


def _drained(slot: Ad) -> _Words:
    request, name = shlex.quote(slot.text("DrainingRequestId")), shlex.quote(slot.name)
    return _Words(
        "drained",
        f"Drained; the reason given: {slot.text('DrainReason') or 'none'}",
        "Somebody else started this drain, so ask whether their work on the node is done. If it "
        f"is, end the drain: `condor_drain -cancel -request-id {request} {name}`.",
    )


def _broken(slots: Sequence[Ad], breakages: Sequence[Ad]) -> _Words:
    machine = slots[0].machine
    reasons = [slot.text("SlotBrokenReason") for slot in slots]
    reasons += (each.text("Reason") for each in breakages)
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
    find = f"On {slot.machine}, `condor_config_val -dump STARTD_CRON` names the check."
    if lacks and len(lacks) >= len(slot.texts("StartValues")):
        state = "closed by a health check that gives no result"
        details = [f"it does not publish {some(lacks)}", *slot.texts("StartRemarks")]
        advice = f"{find} Run it by hand, and look for its name in the StartLog."
    else:
        state = "closed by a failed health check"
        details = [*slot.texts("StartRemarks"), some(slot.texts("StartValues"))]
        advice = f"{find} Fix the problem that it reports, and the node takes jobs again by itself."
    return _Words(state, f"{_FALSE_CLAUSE}: {clause}", advice, details)


def _refusing(slot: Ad, typos: Sequence[str]) -> _Words:
    guesses = [f"{typo} (is it {meant(typo)}?)" if meant(typo) else typo for typo in typos]
    why = (
        f"START reads {some(guesses)}, which neither the slot nor any queued job has."
        if typos
        else "START is not true for any job."
    )
    advice = (
        f"{why} On {slot.machine}, run `condor_config_val -startd -verbose START` to find its "
        "file and line. Correct it, then run `condor_reconfig`."
    )
    start, clause = f"START = {slot.text('StartText')}", " && ".join(slot.texts("StartFalse"))
    if clause in ("", "MY.Start") or not slot.texts("StartValues"):
        return _Words("refusing every job", start, advice)
    details = (some(slot.texts("StartValues")), start)
    return _Words("refusing every job", f"{_FALSE_CLAUSE}: {clause}", advice, details)


def _together(snapshot: Snapshot, found: Sequence[_Told]) -> Iterator[Finding]:
    """Many nodes that are out for one reason are one finding, which need not wait a day.

    A drain is a person's own doing, node by node, and each is lifted by itself.
    """
    nodes, groups = len(snapshot.nodes), []
    many = ceil(max(2, min(nodes / 2, max(MANY_NODES, MANY_NODES_SHARE * nodes))))
    by_reason = grouped(found, lambda told: (told.finding.cause, told.finding.lead, told.words.why))
    for (cause, lead, _), alike in by_reason.items():
        if cause == "drained" or lead or len(alike) < many:
            yield from (told.finding for told in alike)
        else:
            groups.append(sorted(alike, key=lambda told: told.finding.since))
    if groups:
        since = min(group[many - 1].finding.since for group in groups)
        yield _as_one(snapshot, sorted(groups, key=len, reverse=True), since)


def _as_one(snapshot: Snapshot, groups: Sequence[Sequence[_Told]], since: float) -> Finding:
    members = [told.finding for group in groups for told in group]
    sample, words = max(groups[0], key=lambda told: len(told.words.details))
    cores = amount(sum(finding.cores for finding in members), "core")
    said = [f" On {sample.subject.name}: {text.removesuffix('.')}." for text in words.details[:1]]
    reasons = (f"{some([f.subject.name for f, _ in own])}: {own[0].words.why}" for own in groups)
    return Finding(
        Kind.OUT_OF_SERVICE,
        "many-nodes",
        Party("pool", snapshot.pool or "pool"),
        since,
        f"{len(members):,} of {amount(len(snapshot.nodes), 'node')} have {cores} out of service "
        f"at the same time, {'most of them ' * (len(groups) > 1)}{words.state}.{''.join(said)}",
        "Look for what they share: a change of configuration, or a service that they all need. "
        + sample.advice,
        (*(Evidence("collector", text) for text in reasons), *sample.evidence[1:]),
        affected=tuple(party for finding in members for party in finding.affected),
        symptoms=tuple(members),
    )


def _needs(finding: Finding, snapshot: Snapshot) -> Iterator[Sequence[Party]]:
    yield from subject_or_slots(finding, snapshot)
    if finding.cause == "check-clock":
        yield [clock_of(finding.subject)]


KIND = Traits(
    Kind.OUT_OF_SERVICE,
    causes=(*_FAULTS, "many-nodes", "not-back", "repair-failed", *failed_checks.CAUSES),
    reads=node_checks.ATTRIBUTES,
    needs=_needs,
)
