"""What this pass shows of earlier ones: which attempts worked, which incidents open and close."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from healer.decide.choice import Case
from healer.decide.rules import Rules
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, History, Hold, Incident, Progress
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import DAY

_PENDING = (Progress.INTENDED, Progress.SENT)
_KEPT = 20  # of an incident's lists


def awaits_return(attempt: Attempt, now: float) -> bool:
    """A broken file kills the daemon that reads it, so a reconfig must be followed by an answer."""
    return attempt.action == "reconfig" and not attempt.back and now < attempt.time + DAY


def _ping(attempt: Attempt, now: float) -> Probe | None:
    return Probe(Ask.PING, attempt.target.ad.address) if awaits_return(attempt, now) else None


def probes(history: History, snapshot: Snapshot, rules: Mapping[str, Rules]) -> Iterator[Probe]:
    for attempt in history.attempts:
        if attempt.progress in _PENDING and snapshot.time < attempt.time + attempt.wait + DAY:
            yield from rules[attempt.action].watch(attempt, snapshot)
        if ping := _ping(attempt, snapshot.time):
            yield ping
    for hold in history.standing:
        yield from rules[hold.action].watch_hold(hold, snapshot)


def attempts(history: History, snapshot: Snapshot, rules: Mapping[str, Rules]) -> list[Attempt]:
    """Those whose record changes."""
    reviewed = ((old, _reviewed(old, snapshot, rules)) for old in history.attempts)
    return [new for old, new in reviewed if new is not old]


def _reviewed(attempt: Attempt, snapshot: Snapshot, rules: Mapping[str, Rules]) -> Attempt:
    if (ping := _ping(attempt, snapshot.time)) and snapshot.time > attempt.time + 1:
        ads = (*snapshot.schedds, *snapshot.negotiators, *snapshot.slots, *snapshot.masters)
        restarted = any(
            ad.machine == attempt.target.machine
            and (ad.moment("DaemonStartTime") or 0) > attempt.time
            for ad in ads
        )
        if restarted or snapshot.answer(ping) is not None:
            attempt = replace(attempt, back=True)
    if attempt.progress not in _PENDING:
        return attempt
    end = attempt.time + attempt.wait
    seen = rules[attempt.action].worked(attempt, snapshot)
    if seen is not None and seen <= end:
        return replace(attempt, progress=Progress.WORKED, worked=max(seen, attempt.time))
    if snapshot.time > end and attempt.progress is Progress.SENT:
        return replace(attempt, progress=Progress.UNPROVEN)
    return attempt


def lapsed(
    history: History, snapshot: Snapshot, rules: Mapping[str, Rules]
) -> Iterator[tuple[Hold, str]]:
    for hold in history.standing:
        if why := rules[hold.action].lapsed(hold, snapshot):
            yield replace(hold, released=snapshot.time), why


def due(history: History, now: float) -> list[Hold]:
    """What healer takes back now. A node that has read corrected files gets its trial at once."""
    reconfigured = {
        attempt.target.machine: attempt.time
        for attempt in history.attempts
        if attempt.action == "reconfig" and attempt.progress is Progress.SENT
    }
    return [
        hold
        for hold in history.standing
        if now >= hold.until or reconfigured.get(hold.target.machine, 0) > hold.time
    ]


def incidents(found: Sequence[Case], situation: Situation) -> list[Incident]:
    """Those that open, go on or close in this pass. Missing evidence changes none."""
    if "collector" in situation.unread:
        return []
    history, now = situation.history, situation.time
    by_key = defaultdict(list)
    for case in found:
        by_key[case.finding.key].append(case.finding)
    changed = []
    for key, findings in by_key.items():
        finding = min(findings, key=lambda finding: (finding.lead, not finding.orphaned))
        fresh = Incident(history.incident_id(finding), finding, now)
        cores = sum(finding.cores for finding in findings)
        incident = history.incidents.get(key, fresh)
        changed.append(replace(incident, finding=_brief(finding), seen=now, cores=cores))

    explained = {symptom.key for case in found for symptom in case.finding.symptoms}
    young = {(finding.key, finding.cause) for finding in situation.findings if not finding.targets}
    made = defaultdict(list)
    for attempt in history.attempts:
        if attempt.action != "notify":
            made[attempt.incident].append(attempt)
    doubted = any(doubt.code != "standby" for doubt in situation.doubts)
    doubted |= any(source.startswith("detector:") for source in situation.unread)
    for key, incident in history.incidents.items():
        if key in by_key or doubted or situation.unread.intersection(incident.finding.sources):
            continue
        if key not in explained and _unheard(incident.finding.subject, situation):
            continue
        if key in explained:
            changed.append(replace(incident, closed=now, result="superseded"))
        elif (key, incident.finding.cause) not in young:
            result = _result(incident, made[incident.id], now)
            if result == "healed" or (result and incident.id not in situation.awaited):
                changed.append(replace(incident, closed=now, result=result))
    return changed


def _unheard(subject: Party, situation: Situation) -> bool:
    """Its ad has expired, though its master still runs it. That is no sign of recovery."""
    host = situation.host(subject)
    master = host.daemon("master")
    runs = master is not None and master.ad.count(f"{subject.type.upper()}_StartTime") > 0
    return (
        runs
        and subject.type in ("schedd", "startd", "negotiator")
        and not host.daemon(subject.type)
    )


def _result(incident: Incident, made: Sequence[Attempt], now: float) -> str | None:
    """How an incident whose finding is gone has ended, or None while that is still open."""
    if not made or made[-1].action == "quarantine":  # it contains a fault, and mends none
        return "cleared"
    last = made[-1]
    if when := healed_at(incident, last):
        return "healed" if now >= when else None
    return None if last.progress in _PENDING and now <= last.time + last.wait else "cleared"


def healed_at(incident: Incident, last: Attempt) -> float | None:
    """When its last attempt will count as the cure, if the finding stays away."""
    if last.worked is None or last.action == "quarantine" or incident.seen > last.time + last.wait:
        return None
    return max(last.worked, incident.seen) + last.wait


def _brief(finding: Finding) -> Finding:
    def bare(parties: Sequence[Party]) -> tuple[Party, ...]:
        return tuple(Party(party.type, party.name) for party in parties[:_KEPT])

    return replace(
        finding,
        affected=bare(finding.affected),
        targets=bare(finding.targets),
        evidence=finding.evidence[:_KEPT],
        timeline=(),
        symptoms=tuple(map(_brief, finding.symptoms[:_KEPT])),
    )
