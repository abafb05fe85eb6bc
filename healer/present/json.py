"""Reports as JSON. Fields may be added; none is ever changed or taken away."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from healer.model.decisions import Decision
from healer.model.findings import Evidence, Finding, Party, Unread
from healer.model.history import Hold, Verdict
from healer.model.repairs import Repair
from healer.model.report import Report
from healer.model.secrets import redact
from healer.model.words import stamp

SCHEMA = 1
D = TypeVar("D", Decision, Verdict)


def dumps(document: Any, indent: int | None = 2) -> str:
    return json.dumps(_redacted(document), indent=indent)


def _redacted(value: Any) -> Any:
    """Text by text: in the whole document, a key that was cut short would run past its quote."""
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def party(who: Party) -> dict[str, str]:
    return {"type": who.type, "name": who.name}


def hold(held: Hold) -> dict[str, Any]:
    return {
        "action": held.action,
        "target": party(held.target),
        "since": stamp(held.time),
        "until": stamp(held.until),
        "incident": held.incident or None,
        "actor": held.ordered_by or None,
        "reason": held.reason or None,
        "id": held.id or None,
        "fence": held.fence.in_words if held.fence else None,
    }


def repair(made: Repair) -> dict[str, Any]:
    return {
        "node": made.node.name,
        "name": made.name,
        "stage": made.stage,
        "since": stamp(made.since),
        "text": made.text,
        "output": made.output,
        "incident": made.incident or None,
        "rollout": made.rollout or None,
    }


def evidence(items: Iterable[Evidence]) -> list[dict[str, str]]:
    return [{"source": item.source, "text": item.text} for item in items]


def completeness(unread: Sequence[Unread]) -> dict[str, Any]:
    missed = [{"source": item.source, "reason": item.reason, "text": item.text} for item in unread]
    return {"complete": not unread, "unread": missed}


def by_result(decisions: Iterable[D]) -> list[list[D]]:
    """By equal result, in the order of the ladder."""
    groups = defaultdict(list)
    for decision in decisions:
        groups[decision.policy, decision.action, decision.outcome, decision.reason].append(decision)
    return list(groups.values())


def objections(made: Iterable[D]) -> list[dict[str, Any]]:
    """Every guard's, with the targets that each is about."""
    targets = defaultdict(list)
    for decision in made:
        for block in decision.objections:
            targets[block.guard, block.reason, block.text].append(party(decision.target))
    return [
        {"guard": guard, "reason": reason, "text": text, "targets": whom}
        for (guard, reason, text), whom in targets.items()
    ]


def decisions(made: Iterable[D]) -> list[dict[str, Any]]:
    result = []
    for group in by_result(made):
        first, until = group[0], max(decision.until or 0 for decision in group)
        result.append(
            {
                "policy": first.policy,
                "action": first.action,
                "outcome": first.outcome,
                "reason": first.reason,
                "until": stamp(until) if until else None,
                "text": first.text,
                "command": first.command or None,  # for the first of the targets
                "objections": objections(group),
                "targets": [party(who) for who in dict.fromkeys(d.target for d in group)],
            }
        )
    return result


def finding(
    found: Finding, incident: str | None = None, made: Iterable[Decision] = ()
) -> dict[str, Any]:
    return {
        "incident": incident,
        "kind": found.kind,
        "cause": found.cause,
        "certainty": "lead" if found.lead else "confirmed",
        "severity": found.severity,
        "subject": party(found.subject),
        "affected": [party(who) for who in found.affected],
        "since": stamp(found.since),
        "scope": asdict(found.scope) if found.scope else None,
        "victims": len(found.victims) or None,  # attempts; a stored finding keeps none
        "summary": found.summary,
        "advice": found.advice,
        "symptoms": [finding(symptom, incident) for symptom in found.symptoms],
        "evidence": evidence(found.evidence),
        "decisions": decisions(made),
    }


def render(report: Report, indent: int | None = 2) -> str:
    cores = report.cores
    return dumps(
        {
            "schema": SCHEMA,
            "time": stamp(report.time),
            "pool": report.pool or None,
            **completeness(report.unread),
            "cores": cores
            and {
                "total": cores.total,
                "working": cores.working,
                "free": cores.free,
                "waiting": cores.waiting,
                "stuck": cores.stuck,
                "unjudged": cores.unjudged,
                "out_of_service": sum(cores.out_of_service.values()),
                "out_of_service_by_reason": dict(cores.out_of_service),
            },
            "findings": [
                finding(found, report.incident(found), report.decisions_on(found))
                for found in report.findings
            ],
            "notes": [
                {"code": note.code, "subject": party(note.subject), "text": note.text}
                for note in report.notes
            ],
        },
        indent,
    )
