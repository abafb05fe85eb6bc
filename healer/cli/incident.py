"""An incident's story, for `healer explain INCIDENT`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from healer import outlets
from healer.act import ACTIONS
from healer.cli import options
from healer.decide.guards import GUARDS
from healer.decide.incidents import healed_at
from healer.errors import BadInput
from healer.model.decisions import APPROVABLE, Outcome, Reason
from healer.model.findings import Kind
from healer.model.history import History, Incident, Verdict
from healer.model.stories import Story, Telling
from healer.model.words import DAY, span, stamp
from healer.present import in_force, json, steps, stories, text
from healer.present.standing import Standing
from healer.settings import Settings
from healer.store.audit_search import search
from healer.store.chronicle import up_to_date
from healer.store.state import Store


def as_json(incident: Incident) -> dict[str, Any]:
    return json.finding(incident.finding, incident.id) | {
        "opened": stamp(incident.opened),
        "closed": incident.closed and stamp(incident.closed),
        "result": incident.result or None,
        "decisions": json.decisions(incident.verdicts),
    }


def show(settings: Settings, name: str, output_format: str, *, everything: bool) -> None:
    folder, now = settings.state_dir, time.time()
    with up_to_date(folder) as db:
        telling = db.telling(name)
    store = Store(folder, writable=False)
    incident = store.incident(name)
    if telling is None and incident is None:
        raise BadInput(
            f"{folder} has no incident {name}. To list the last week's incidents: `healer explain "
            "--since 7d`. An id from `healer report` is known only after `healer run-once` or the "
            "service has recorded it"
        )
    telling = telling or Telling(_bare(incident))
    story, receivers = telling.story, outlets.has_receivers(settings)
    is_open = incident is not None and not story.closed
    ahead, when = (stories.ending(telling), None)
    history, verdicts = store.history(now), incident.verdicts if incident else ()
    if incident and is_open:
        standing = Standing.of(incident, history, now, everything=everything)
        ahead, when = _next(replace(incident, verdicts=(*standing.worth_telling(),)), history, now)
    told = stories.told(telling.steps, receivers=receivers)
    if output_format == "json":
        records = search(folder, name.encode(), story.opened - DAY)
        document = stories.as_json(story) | (as_json(incident) if incident else {})
        document |= stories.jobs_as_json(telling) | {
            "verdict": story.result if story.closed else "open",
            "next": {"text": ahead, "time": when and stamp(when)},
            "told": told,
            "related": [other.id for other in telling.related],
            "guards": [{"action": v.action, "verdicts": _guards(v)} for v in _judged(verdicts)],
            "story": [record for record in records if record.get("incident") == name],
        }
        options.answer(output_format, document, [])
        return
    lines = [stories.heading(story)]
    lines += _what_was_seen(story, incident, now, everything=everything)
    lines += stories.job_lines(telling, everything=everything)
    lines += text.rows(("In force", line) for line in in_force.of_incident(history, name, now))
    if incident and is_open and not incident.recovering:
        if not any(hold.incident == name for hold in history.standing):
            lines += text.rows(each for each in standing.rows() if each[0] == "Now")
        lines += _decisions(standing.worth_telling(), now, everything=everything)
    elif not story.is_fixed:
        lines += text.row("Action", stories.deeds(story))
    lines += text.row("Notice", told)
    if is_open:
        advice = steps.advice(story.advice, verdicts, recovering=story.is_recovering)
        lines += [*text.row("Advice", advice), *text.row("Next", ahead)]
    else:
        lines += text.rows(("Ending", said) for said in stories.whole_ending(telling))
        if _may_return(story) and not stories.open_cause(telling):
            lines += text.row("", steps.advice(story.advice, (), recovering=True))
    lines += text.rows(("Related", stories.heading(other)) for other in telling.related)
    lines += ["", "What happened (UTC)", *stories.step_lines(telling.steps, everything=everything)]
    options.answer(output_format, {}, lines)


def _what_was_seen(
    story: Story, incident: Incident | None, now: float, *, everything: bool
) -> Iterator[str]:
    if not incident or incident.finding.summary != story.summary:
        yield from stories.outline(story, now)
        return
    yield from text.row("When", stories.period(story, now))
    if story.is_past:
        now_said = "This is closed" if story.closed else "healer no longer sees this problem"
        yield from text.row("Note", f"{now_said}. The details are as healer saw them then.")
    yield from text.story(incident.finding, everything=everything)


def _may_return(story: Story) -> bool:
    """The advice on held jobs was about those jobs, and would not suit later ones."""
    is_unproven = story.result == "cleared" and not story.is_fixed
    return is_unproven and bool(story.advice) and story.kind != Kind.JOBS_HELD


def _decisions(verdicts: Sequence[Verdict], now: float, *, everything: bool) -> Iterator[str]:
    """Those of the last pass, but for what other rows say: who was told, and what is in force."""
    yield from text.action_rows([v for v in verdicts if v.reason is not Reason.IN_FORCE], now)
    for verdict in _judged(verdicts) if everything else ():
        said = ", ".join(f"{guard} {word}" for guard, word in _guards(verdict).items())
        before = f"healer's safety checks for {verdict.action} on {verdict.target.name}"
        yield from text.row("Safety", f"{before}: {said}")


def _judged(verdicts: Sequence[Verdict]) -> list[Verdict]:
    return [group[0] for group in json.by_result(verdicts) if _guards(group[0])]


def _bare(incident: Incident | None) -> Story:
    """For an incident whose story had to make room for newer ones."""
    assert incident
    found, times = incident.finding, (incident.opened, incident.seen, incident.closed or 0)
    subject = (found.subject.type, found.subject.name)
    told = (incident.id, found.kind, found.cause, *subject, found.summary, found.advice, found.lead)
    return Story(*told, "", found.since, *times, incident.result)


def _guards(verdict: Verdict) -> dict[str, str]:
    """Every guard is asked. The recheck follows only if none objects, and not in a dry run."""
    if verdict.outcome is Outcome.NONE or verdict.is_notice:
        return {}
    objecting = {block.guard for block in verdict.objections}
    if verdict.outcome in (Outcome.BLOCKED, Outcome.FAILED) and not any(objecting):
        return {}  # no guard was named
    words = {name: "blocked" if name in objecting else "passed" for name in (*GUARDS, "recheck")}
    if objecting - {"recheck"} or verdict.outcome is Outcome.WOULD_ACT:
        words["recheck"] = "not asked"
    return words


def _next(incident: Incident, history: History, now: float) -> tuple[str, float | None]:
    made = [a for a in history.attempts if a.incident == incident.id and a.is_treatment]
    reasons = {verdict.reason for verdict in incident.verdicts}
    if reasons.intersection(APPROVABLE) and not incident.recovering:
        return steps.to_approve(incident.verdicts, incident.id), None
    if made and incident.recovering and (when := healed_at(incident, made[-1], ACTIONS)):
        until = f"until {text.moment(when)} UTC" if when > now else "a little longer"
        return (
            f"It seems to be fixed, so you need not act. healer watches {until} to be sure.",
            when,
        )
    if incident.recovering:
        return steps.SEEMS_OVER, None
    is_due = steps.needs_a_person(incident.finding)
    own = "Follow the advice above." if is_due else "No action is needed."
    move = steps.whose_move(incident.verdicts) or own
    if any(hold.incident == incident.id for hold in history.fences):
        trial = "healer lets one job run there now and then. When one succeeds, all may run again."
        return f"{move} {trial}", None
    if timed := [verdict for verdict in incident.verdicts if verdict.until]:
        first = min(timed, key=lambda verdict: verdict.until or 0)
        when = first.until or now
        return f"{move} healer decides on its next step in {span(when - now)}.", when
    if any(map(text.is_only_planned, incident.verdicts)):
        return text.TO_APPLY, None
    if made and any(v.reason is Reason.SENT and not v.is_notice for v in incident.verdicts):
        when = made[-1].time + made[-1].wait
        return f"{move} The result is due by {text.moment(when)} UTC.", when
    return f"{move} healer closes the incident when the problem ends.", None
