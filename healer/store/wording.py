"""What the audit log, the service's own log and notices say of a finding and its cure."""

from collections.abc import Sequence
from typing import Any

from healer import log
from healer.analysis.recurrence import grouped
from healer.model.decisions import Decision
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Incident
from healer.model.words import HOUR, printable, stamp
from healer.present import json, steps

_MOST_STEPS = 5  # in a notice


def about(finding: Finding, target: Party | None = None) -> dict[str, Any]:
    """The finding, with the evidence on one of its many slots first."""
    evidence = json.evidence(finding.evidence[:5])
    if target and target.type == "slot" and target.since and len(finding.targets) > 1:
        state = f"{target.ad.text('State')}/{target.ad.text('Activity')}"
        text = f"{target.name} {state} since {stamp(target.since)}"
        evidence.insert(0, {"source": "collector", "text": text})
    subject = json.party(finding.subject)
    return {"kind": finding.kind, "cause": finding.cause, "subject": subject, "evidence": evidence}


def by_finding(decisions: Sequence[Decision]) -> dict[str, list[Decision]]:
    return grouped(decisions, lambda decision: decision.finding.key)


def what_healer_does(made: Sequence[Decision], now: float, incident: str) -> str:
    """For a notice. Its reader must know whether to wait for healer."""
    said = list(steps.sentences(made, now))[:_MOST_STEPS]
    said += [
        steps.to_approve(made, incident)
        if steps.waits_for_approval(made)
        else steps.whose_move(made)
    ]
    return " ".join(said).strip() or "healer takes no action for this incident. Follow the advice."


def log_event(event: str, incident: str, finding: Finding, **more: str) -> None:
    """One with more to say, such as advice, is a warning."""
    fields = {"subject": finding.subject.name, "summary": finding.summary, **more}
    say = log.warning if more else log.info
    safe = {name: printable(text) for name, text in fields.items()}
    say(event, incident=incident, kind=str(finding.kind), **safe)


def cure(incident: Incident, made: Sequence[Attempt]) -> dict[str, Any]:
    """The remedy, and how long the cores that it freed had been idle."""
    worked = [attempt for attempt in made if attempt.worked and attempt.is_treatment]
    claims = [attempt for attempt in worked if attempt.target.type == "slot"]
    since = incident.finding.since
    if claims:
        idle = sum(a.target.ad.count("Cpus") * (a.time - (a.target.since or since)) for a in claims)
    else:
        idle = incident.cores * (worked[-1].time - since)
    return {"action": worked[-1].action, "idle_core_hours": round(max(0, idle) / HOUR, 4)}
