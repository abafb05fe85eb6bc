"""An incident's story, for `healer explain INCIDENT`."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from healer import outlets
from healer.act import ACTIONS
from healer.cli import options
from healer.decide.guards import GUARDS
from healer.decide.incidents import healed_at
from healer.errors import BadInput
from healer.model.decisions import Outcome, Reason
from healer.model.findings import Kind
from healer.model.history import Incident, Verdict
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
    telling, history = telling or Telling(_bare(incident)), store.history(now)
    story = telling.story
    standing, ahead, when = None, stories.ending(telling), None
    if incident and not story.closed:
        standing = Standing.of(incident, history, now, everything=everything)
        ahead, when = _next(incident, standing)
    told = stories.told(telling.steps, receivers=outlets.has_receivers(settings))
    if output_format == "json":
        records = search(folder, name.encode(), story.opened - DAY)
        verdicts = _judged(incident.verdicts if incident else ())
        document = stories.as_json(story) | (as_json(incident) if incident else {})
        document |= stories.jobs_as_json(telling) | {
            "verdict": story.result if story.closed else "open",
            "next": {"text": ahead, "time": when and stamp(when)},
            "told": told,
            "related": [other.id for other in telling.related],
            "guards": [{"action": v.action, "verdicts": _guards(v)} for v in verdicts],
            "story": [record for record in records if record.get("incident") == name],
        }
        options.answer(output_format, document, [])
        return
    lines = [stories.heading(story)]
    lines += _what_was_seen(story, incident, now, everything=everything)
    lines += stories.job_lines(telling, everything=everything)
    lines += text.rows(("In force", line) for line in in_force.of_incident(history, name, now))
    lines += _what_healer_does(story, standing)
    lines += text.row("Notice", told)
    if standing:
        lines += [*text.row("Advice", standing.advice(story.advice)), *text.row("Next", ahead)]
        if story.kind != Kind.JOBS_HELD and (left := stories.left_behind(telling)):
            lines += text.row("", f"Once it is fixed, ask the owners to {left}.")
    else:
        lines += _how_it_ended(telling)
    lines += text.rows(("Related", stories.heading(other)) for other in telling.related)
    lines += ["", "What happened (UTC)", *stories.step_lines(telling.steps, everything=everything)]
    options.answer(output_format, {}, lines)


def _what_healer_does(story: Story, standing: Standing[Verdict] | None) -> Iterator[str]:
    if standing:
        if not standing.own_holds:
            yield from text.rows(each for each in standing.rows() if each[0] == "Now")
        made = standing.worth_telling()
        yield from _decisions(made, standing.now, everything=standing.everything)
    elif not story.is_fixed:
        yield from text.row("Action", stories.deeds(story))


def _how_it_ended(telling: Telling) -> Iterator[str]:
    yield from text.rows(("Ending", said) for said in stories.whole_ending(telling))
    if _may_return(telling.story) and not stories.open_cause(telling):
        yield from text.row("", steps.advice(telling.story.advice, (), recovering=True))


def _what_was_seen(
    story: Story, incident: Incident | None, now: float, *, everything: bool
) -> Iterator[str]:
    if not incident or incident.finding.summary != story.summary:
        yield from stories.outline(story, now)
        return
    yield from text.row("When", stories.period(story, now))
    if story.closed:
        yield from text.row("Note", "This is closed. The details are as healer saw them then.")
    elif incident.missed:
        yield from text.row("Note", f"The details are from {span(now - incident.seen)} ago.")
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


def _next(incident: Incident, standing: Standing[Verdict]) -> tuple[str, float | None]:
    """What comes next, and when."""
    verdicts, now = standing.worth_telling(), standing.now
    made = [a for a in standing.history.attempts if a.incident == incident.id and a.is_treatment]
    if incident.recovering:
        if not (when := healed_at(incident, made[-1], ACTIONS) if made else None):
            return "No action is needed.", None
        until = f"until {text.moment(when)} UTC" if when > now else "a little longer"
        said = f"It seems to be fixed, so you need not act. healer watches {until} to be sure."
        return said, when
    if standing.missed and not standing.everything:
        return "To see what is wrong now: `healer report`", None
    if standing.is_half_tested:
        return steps.HALF_TESTED, None
    if steps.waits_for_approval(verdicts):
        return steps.to_approve(verdicts, incident.id), None
    is_due = steps.needs_a_person(incident.finding)
    own = "Follow the advice above." if is_due else "No action is needed."
    move = steps.whose_move(verdicts) or own
    if any(hold.fence for hold in standing.own_holds):
        trial = "healer lets one job run there now and then. When two succeed, all may run again."
        return f"{move} {trial}", None
    if timed := [verdict.until for verdict in verdicts if verdict.until]:
        return f"{move} healer decides on its next step in {span(min(timed) - now)}.", min(timed)
    if any(map(text.is_only_planned, verdicts)):
        return text.TO_APPLY, None
    is_sent = any(v.reason is Reason.SENT and not v.is_notice for v in verdicts)
    if made and is_sent and (due := made[-1].time + made[-1].wait) > now:
        return f"{move} The result is due by {text.moment(due)} UTC.", due
    return f"{move} healer closes the incident when the problem ends.", None
