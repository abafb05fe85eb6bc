"""`healer status`: open incidents, budgets and controls, from the state alone."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import click

from healer import outlets
from healer.act import ACTIONS
from healer.cli import options
from healer.cli.incident import as_json
from healer.decide.guards import Tally
from healer.errors import HealerError
from healer.model.history import Approval, History
from healer.model.situation import Situation
from healer.model.words import DAY, amount, some, span, stamp
from healer.present import in_force, json, steps, text
from healer.present.glossary import problem
from healer.present.standing import Standing
from healer.settings import Settings
from healer.site import Site
from healer.store import passes
from healer.store.stories import Stories

_SHOWN = 20


@click.command()
@options.common()
@options.everything
def status(settings: Settings, output_format: str, everything: bool) -> None:
    """Show open incidents, closed nodes and any pause."""
    site, now = Site.open(settings, writable=False), time.time()
    history, last = site.store.history(now), site.store.value("last-pass")
    tally = Tally.of(Situation(now, history=history), 0, ACTIONS)
    budgets = [{"name": "pool", "spent": len(tally.pool), "limit": settings.max_per_hour}] + [
        {"name": p.name, "spent": len(tally.by_policy[p.name]), "limit": p.max_per_hour}
        for p in site.policies
    ]
    pause = history.pause
    document = {
        "time": stamp(now),
        "pool": site.store.value("pool"),
        "last_pass": last and stamp(last),
        "paused": pause
        and {
            "actor": pause.actor,
            "reason": pause.reason,
            "until": pause.until and stamp(pause.until),
        },
        "incidents": [as_json(incident) for incident in history.incidents.values()],
        "budgets": budgets,
        "holds": list(map(json.hold, history.standing)),
        "repairs": list(map(json.repair, history.repairs)),
        "silences": [
            {
                "id": s.id,
                s.scope: s.name,
                "names": s.names,
                "from": stamp(s.start) if s.start else None,
                "until": stamp(s.until),
                "reason": s.reason,
                "actor": s.actor,
            }
            for s in history.silences
        ],
        "approvals": [
            {"incident": a.incident, "action": a.action, "until": stamp(a.until), "actor": a.actor}
            | {"lifts": _reasons(a)}
            for a in history.approvals
        ],
    }
    first = (
        f"healer last looked at the pool {span(now - last)} ago."
        if last
        else f"healer has recorded nothing in {settings.state_dir}. To start it, run as root: "
        "`systemctl enable --now healer`"
    )
    doubt = _doubt(settings, now)
    lines = [
        f"{first} {doubt or ''}".rstrip(),
        *_controls(history, now),
        *_budgets(budgets, everything),
        *_incidents(history, now, everything),
        *_in_force(history, now),
    ]
    if doubt == "" and not history.incidents:
        lines += ["healer sees no problem in the pool."]
        if not (pause or history.standing or history.repairs):
            lines[-1] += " No action is needed."
    lines += _ended_lately(settings, now)
    lines += _what_to_do(history, now, outlets.has_receivers(settings))
    options.answer(output_format, document, lines)


def _doubt(settings: Settings, now: float) -> str | None:
    """Why this may not be the pool's state now. Empty if it is; None if nothing is on record."""
    try:
        last = passes.last(settings.state_dir)
    except HealerError:
        return None
    if last is None:
        return None
    if now - last.ended > last.good_for:
        return "What follows may be out of date. Check that healer runs: `systemctl status healer`"
    if last.unread_count:
        missed = amount(last.unread_count, "source")
        return f"It could not read {missed}, so it may have missed a problem. See `healer report`."
    return ""


def _controls(history: History, now: float) -> Iterator[str]:
    if pause := history.pause:
        ends = f" for another {span(pause.until - now)}" if pause.until else ""
        yield f"Paused by {pause.actor}{ends}: {pause.reason or 'no reason given'}"
        yield "healer still watches, but takes no new action. To end the pause: `healer resume`"
    for quiet in history.silences:
        tense, when = "is", f"for another {span(quiet.until - now)}"
        if now < quiet.start:
            tense, when = (
                "will be",
                f"from {stamp(quiet.start)} for {span(quiet.until - quiet.start)}",
            )
        whom = f"{quiet.scope} {some(quiet.names)}"
        yield f"{quiet.id}: {whom} {tense} silenced by {quiet.actor} {when}: {quiet.reason}"
        yield f"  A silence stops actions and notices. To end it: `healer undo {quiet.id}`"
    yield from dict.fromkeys(
        f"{a.incident}: {a.action} is approved by {a.actor}, despite {', '.join(_reasons(a))}"
        for a in history.approvals
    )


def _budgets(budgets: list[dict[str, Any]], everything: bool) -> Iterator[str]:
    """They matter only when half is spent."""
    used = [
        f"{budget['spent']:,} of at most {budget['limit']:,} "
        + ("in the whole pool" if budget is budgets[0] else f"for the policy {budget['name']}")
        for budget in budgets
        if budget["spent"] and (everything or 2 * budget["spent"] >= budget["limit"])
    ]
    if used:
        yield f"Actions that count against healer's hourly limits: {', '.join(used)}."


def _in_force(history: History, now: float) -> Iterator[str]:
    if lines := list(in_force.lines(history, now)):
        yield from ("", "Closed nodes, repairs, and fences (rules that keep jobs off some nodes)")
        yield from (each for line in lines for each in text.row("-", line, indent=4))


def _what_to_do(history: History, now: float, receivers: bool) -> Iterator[str]:
    if incidents := history.incidents.values():
        made = (verdict for incident in incidents for verdict in incident.verdicts)
        yield ""
        yield from filter(None, [steps.who_was_told(made, receivers=receivers)])
        yield text.what_to_do(Standing.of(each, history, now) for each in incidents)
    elif history.standing:
        yield from ("", "What to do: nothing. Each quarantine and fence above ends by itself.")


def _ended_lately(settings: Settings, now: float) -> Iterator[str]:
    with contextlib.suppress(HealerError), contextlib.closing(Stories(settings.state_dir)) as db:
        if ended := sum(bool(story.closed) for story in db.since(now - DAY)):
            count = amount(ended, "incident")
            yield from ("", f"{count} ended in the last 24 hours: `healer explain --since 24h`")


def _reasons(approval: Approval) -> list[str]:
    return list(dict.fromkeys(term.partition(" ")[0] for term in approval.lifts))


def _incidents(history: History, now: float, everything: bool) -> Iterator[str]:
    incidents = sorted(
        history.incidents.values(),
        key=lambda each: (each.recovering, text.urgency(each.finding), each.opened),
    )
    yield f"{amount(len(incidents), 'open incident')}."
    for incident in incidents if everything else incidents[:_SHOWN]:
        finding = incident.finding
        yield ""
        standing = Standing.of(incident, history, now, everything=everything)
        where, over = finding.subject.in_words, incident.recovering
        named = problem(finding.kind, finding.cause, where, lead=finding.lead, over=over)
        yield f"{named}  (incident {incident.id}, open for {span(now - incident.opened)})"
        said = text.last_seen(incident, now) if incident.missed else text.brief(finding.summary)
        yield from text.row("Details", said)
        yield from text.rows(standing.rows())
        yield from text.row("Advice", standing.advice())
        yield from text.row("Next", standing.next_step())
    if not everything and len(incidents) > _SHOWN:
        yield "Add --all to see the rest."
