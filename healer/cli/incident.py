"""An incident's story, for `healer explain INCIDENT`."""

import time
from collections.abc import Iterator
from typing import Any

from healer.act import ACTIONS
from healer.cli import options
from healer.cli.audit import as_line
from healer.decide.guards import GUARDS
from healer.decide.incidents import healed_at
from healer.errors import BadInput
from healer.model.decisions import APPROVABLE, Outcome, Reason
from healer.model.history import History, Incident, Verdict
from healer.model.words import span, stamp
from healer.present import json, text
from healer.settings import Settings
from healer.store import audit
from healer.store.state import Store

_SHOWN = 30


def as_json(incident: Incident) -> dict[str, Any]:
    return json.finding(incident.finding, incident.id) | {
        "opened": stamp(incident.opened),
        "closed": incident.closed and stamp(incident.closed),
        "result": incident.result or None,
        "decisions": json.decisions(incident.verdicts),
    }


def show(settings: Settings, incident_id: str, output_format: str) -> None:
    store, now = Store(settings.state_dir, writable=False), time.time()
    incident = store.incident(incident_id)
    if incident is None:
        raise BadInput(
            f"{settings.state_dir} has no incident {incident_id}. `healer status` lists the open "
            "ones; `healer report` records none"
        )
    records = [r for r in audit.read(settings.state_dir) if r.get("incident") == incident.id]
    ahead, when = _next(incident, store.history(now), now)
    finding = incident.finding
    judged = [group[0] for group in json.by_result(incident.verdicts) if _guards(group[0])]
    document = as_json(incident) | {
        "verdict": incident.result or "open",
        "next": {"text": ahead, "time": when and stamp(when)},
        "guards": [{"action": v.action, "verdicts": _guards(v)} for v in judged],
        "story": records,
    }
    lines = [f"{incident.id}  {finding.kind}  {finding.subject.name}  {incident.result or 'open'}"]
    lines += text.story(finding)
    if incident.closed is None:
        lines += text.steps(incident.verdicts, now)
        for verdict in judged:
            said = ", ".join(f"{name} {word}" for name, word in _guards(verdict).items())
            lines += text.row("Guards", f"{verdict.action}: {said}")
    lines += [*text.row("Next", ahead), "", *_story(records)]
    options.answer(output_format, document, lines)


def _story(records: list[dict[str, Any]]) -> Iterator[str]:
    half = _SHOWN // 2
    if len(records) <= _SHOWN:
        yield from map(as_line, records)
        return
    yield from map(as_line, records[:half])
    yield f"... {len(records) - _SHOWN:,} more: healer audit --incident {records[0]['incident']}"
    yield from map(as_line, records[-half:])


def _guards(verdict: Verdict) -> dict[str, str]:
    """Every guard is asked. The recheck follows only if none objects, and not in a dry run."""
    if verdict.outcome is Outcome.NONE or verdict.is_notice:
        return {}
    if verdict.outcome in (Outcome.BLOCKED, Outcome.FAILED) and not verdict.objections:
        return {}  # of release 0.1.0, which kept one reason and not whose it was
    objecting = {block.guard for block in verdict.objections}
    words = {name: "blocked" if name in objecting else "passed" for name in (*GUARDS, "recheck")}
    if objecting - {"recheck"} or verdict.outcome is Outcome.WOULD_ACT:
        words["recheck"] = "not asked"
    return words


def _next(incident: Incident, history: History, now: float) -> tuple[str, float | None]:
    if incident.closed is not None:
        return f"Nothing: it ended as {incident.result} at {stamp(incident.closed)}.", None
    made = [a for a in history.attempts if a.incident == incident.id and not a.is_notice]
    reasons = {verdict.reason for verdict in incident.verdicts}
    if reasons.intersection(APPROVABLE):
        return f"A person decides: healer approve {incident.id}", None
    if made and (when := healed_at(incident, made[-1], ACTIONS)):
        return f"{made[-1].action} worked. If that lasts until {stamp(when)}, it is healed.", when
    if timed := [verdict for verdict in incident.verdicts if verdict.until]:
        first = min(timed, key=lambda verdict: verdict.until or 0)
        when = first.until or now
        return (
            f"In {span(when - now)}, at {stamp(when)}, `{first.reason}` ends; the ladder goes on.",
            when,
        )
    if Reason.DRY_RUN in reasons:
        return "Nothing, in a dry run. `healer run-once --apply` would take the step above.", None
    if any(v.reason is Reason.SENT and not v.is_notice for v in incident.verdicts):
        when = made[-1].time + made[-1].wait if made else now
        return f"healer looks for the cure until {stamp(when)}, then takes the next step.", when
    if reasons & {Reason.NOTIFIED, Reason.SENT, Reason.LEAD}:
        return "It is up to a person. healer goes on watching, and closes it when it ends.", None
    return "Each pass judges it again.", None
