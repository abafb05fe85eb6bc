"""Which incidents open, go on and close in a pass.

An incident closes only on evidence. A finding that is missing because its source is unread, or
because its subject has fallen silent, has not ended.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.decide.choice import Case
from healer.decide.review import PENDING
from healer.decide.rules import Rulebook
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Attempt, Incident, Progress
from healer.model.situation import Situation
from healer.model.words import DAY

_OF_FAILING_JOBS = (Kind.BLACK_HOLE, Kind.BAD_MATCH)
_KEPT = 20  # of an incident's lists


def trouble(kind: str, subject_type: str, subject: str) -> str:
    """The same for all incidents that a person sees as one: a party's failing and held jobs."""
    shared = kind in (*_OF_FAILING_JOBS, Kind.JOBS_HELD)
    return f"{'failing-jobs' if shared else kind} {subject_type} {subject}"


def changes(found: Sequence[Case], situation: Situation, rules: Rulebook) -> list[Incident]:
    """Those that this pass has found, and those that it closes or watches."""
    findings, changed = [case.finding for case in found], []
    if "collector" not in situation.unread:
        changed = [*_present(findings, situation), *_ended(findings, situation, rules)]
    # An incident seems to be over only for as long as each pass shows that.
    judged = {incident.id for incident in changed}
    rest = (each for each in situation.history.incidents.values() if each.id not in judged)
    stale = (each for each in rest if each.recovering or not each.missed)
    return [*changed, *(replace(each, missed=True, recovering=False) for each in stale)]


def _present(findings: Sequence[Finding], situation: Situation) -> Iterator[Incident]:
    history, now = situation.history, situation.time
    by_key = defaultdict(list)
    for finding in findings:
        by_key[finding.key].append(finding)
    for key, alike in by_key.items():
        finding = min(alike, key=lambda finding: (finding.lead, not finding.orphaned))
        incident = history.incidents.get(key) or Incident(
            history.incident_id(finding), finding, now
        )
        cores = sum(finding.cores for finding in alike)
        incident = replace(incident, missed=False, recovering=False)
        yield replace(incident, finding=_brief(finding), seen=now, cores=cores)


def _ended(
    findings: Sequence[Finding], situation: Situation, rules: Rulebook
) -> Iterator[Incident]:
    if _is_doubted(situation):
        return
    present = {finding.key for finding in findings}
    explained = {symptom.key for finding in findings for symptom in finding.symptoms}
    lost = _lost_hosts(findings)
    young = {(finding.key, finding.cause) for finding in situation.findings if not finding.targets}
    going = _lost_hosts(situation.findings)
    held = {hold.incident for hold in situation.history.standing if not hold.owed}
    made = defaultdict(list)
    for attempt in situation.history.attempts:
        if attempt.is_treatment:
            made[attempt.incident].append(attempt)
    for key, incident in situation.history.incidents.items():
        subject = incident.finding.subject
        if key in present:
            continue
        if subject.machine in lost:
            result: str | None = "superseded"
        elif situation.unread.intersection(incident.finding.sources):
            continue
        elif key in explained:
            result = "superseded"
        elif (key, incident.finding.cause) in young or subject.machine in going:
            continue
        elif _is_unheard(incident, situation):
            yield replace(incident, unheard=situation.time, missed=True, recovering=False)
            continue
        elif _has_become_another(incident.finding, findings):
            result = "superseded"
        elif incident.id in held:
            continue  # no job fails while it is kept away, and that shows nothing
        else:
            result = _result(incident, made[incident.id], situation, rules)
        if result:
            yield replace(incident, closed=situation.time, result=result)
        elif incident.id not in situation.awaited:
            yield replace(incident, missed=True, recovering=True)


def _has_become_another(old: Finding, findings: Sequence[Finding]) -> bool:
    """One user's failures on a node turn out to be everybody's, or those of many nodes."""
    return old.kind in _OF_FAILING_JOBS and any(
        new.subject == old.subject or (new.scope and old.subject.name in new.scope.nodes)
        for new in findings
        if new.kind in _OF_FAILING_JOBS
    )


def _is_doubted(situation: Situation) -> bool:
    failed = any(source.startswith("detector:") for source in situation.unread)
    return failed or any(doubt.code != "standby" for doubt in situation.doubts)


def _lost_hosts(findings: Sequence[Finding]) -> set[str]:
    """The machines that are at fault as a whole, so that nothing on them can be judged."""
    return {f.subject.machine for f in findings if f.subject.type == "host" and f.not_running}


def _result(
    incident: Incident, made: Sequence[Attempt], situation: Situation, rules: Rulebook
) -> str | None:
    """How an incident whose finding is gone has ended, or None while that is still open."""
    last, now = made[-1] if made else None, situation.time
    if last and (when := healed_at(incident, last, rules)):
        return "healed" if now >= when else None
    curing = last and last.progress in PENDING and not rules[last.action].contains
    if last and curing and now <= last.time + last.wait:
        return None
    return None if incident.id in situation.awaited else "cleared"


def _is_unheard(incident: Incident, situation: Situation) -> bool:
    """Its subject has no ad, and no master says that it was stopped. That is no recovery."""
    subject = incident.finding.subject
    if subject.type not in ("schedd", "startd", "negotiator", "host") or subject.ad.foreign:
        return False
    host = situation.host(subject)
    if not host.daemons:
        return situation.time < incident.seen + DAY  # by then it has been retired
    started = f"{subject.type.upper()}_StartTime"
    runs = any(master.ad.count(started) > 0 for master in host.every("master"))
    return runs and not host.every(subject.type)


def healed_at(incident: Incident, last: Attempt, rules: Rulebook) -> float | None:
    """When its last attempt will count as the cure, if the finding stays away."""
    action = rules[last.action]
    cures = action.mends and not action.contains and last.progress is not Progress.HARMED
    # What was still bad, or still silent, after the step's wait was fixed by something else.
    if (
        last.worked is None
        or not cures
        or max(incident.seen, incident.unheard) > last.time + last.wait
    ):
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
        victims=(),
        symptoms=tuple(map(_brief, finding.symptoms[:_KEPT])),
    )
