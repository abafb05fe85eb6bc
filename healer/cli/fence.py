"""`healer fence`: a person keeps some jobs off some slots, for a reason and for a time."""

from collections.abc import Iterator

import click

from healer import orders
from healer.cli import options
from healer.cli.quarantine import checked_reason, refusal, waived
from healer.errors import BadInput
from healer.matching import fences
from healer.model.fences import Fence
from healer.model.scope import Scope
from healer.model.words import amount, printable, some, span, stamp
from healer.present import json, text
from healer.settings import Settings
from healer.site import Site

_EXAMPLES = {"jobs": 'Owner == "ann"', "slots": 'Machine == "node07"'}


@click.command()
@options.common()
@click.option("--jobs", metavar="EXPR", help="As for condor_q -constraint. Default: every job.")
@click.option("--slots", metavar="EXPR", help="As for condor_status. Default: every slot.")
@click.option("--reason", required=True, help="Your reason, for other admins to read.")
@click.option(
    "--for",
    "lasting",
    type=options.DURATION,
    default="1d",
    show_default=True,
    help="How long the fence lasts.",
)
@click.option("--dry-run", is_flag=True, help="Only count the jobs and slots.")
@click.option("--despite-limit", is_flag=True, help="Set it even if max_fences is reached.")
def fence(
    settings: Settings,
    output_format: str,
    jobs: str | None,
    slots: str | None,
    reason: str,
    lasting: float,
    dry_run: bool,
    despite_limit: bool,
) -> int:
    """Keep some jobs off some slots for a while.

    Running jobs go on. It shows how many jobs and slots are affected.
    `healer undo ID` ends it early.
    Exits 1 if a safety check stops it, or no daemon accepts the fence.
    """
    if jobs is None and slots is None:
        raise BadInput(
            "say which jobs to keep off which slots. Give --jobs, --slots or both, as in --jobs "
            "'Owner == \"ann\"' --slots 'Machine == \"node07\"'"
        )
    if lasting < 1:
        raise BadInput("--for: a fence lasts a second at least")
    reason, jobs, slots = checked_reason(reason), _checked("jobs", jobs), _checked("slots", slots)
    site = Site.open(settings, writable=not dry_run)
    wanted = Fence("", Scope(), 0, reason, site.actor, jobs, slots)
    reach = orders.reach(site, wanted)
    document = {"jobs": reach.jobs, "slots": reach.slots, "unbound": reach.unbound}
    if dry_run:
        options.answer(
            output_format,
            document,
            [*_reach(reach), "This was a dry run. To set the fence, leave out --dry-run."],
        )
        return 0
    if output_format == "text":
        options.answer(output_format, {}, list(_reach(reach)))
    done = orders.fence(site, wanted, reach.nodes, lasting, waived(limit=despite_limit))
    decision, hold = done.decision, done.hold
    result = {
        "id": hold and hold.id,
        "outcome": decision.outcome,
        "reason": decision.reason,
        "objections": json.objections([decision]),
        "confirmed": done.seen,
        "fence": hold and json.hold(hold),
    }
    options.answer(output_format, {**document, **result}, list(_result(done, lasting)))
    return 0 if hold else 1


def _checked(option: str, expression: str | None) -> str:
    try:
        checked = "true" if expression is None else fences.checked(expression)
    except ValueError as error:
        typed = printable(expression or "")[:200]
        example = f"--{option} '{_EXAMPLES[option]}'"
        raise BadInput(f"--{option}: {error}: {typed}\nWrite it like this: {example}") from error
    return "" if checked == "true" else checked


def _reach(reach: orders.Reach) -> Iterator[str]:
    yield (
        f"It covers {amount(reach.jobs, 'job')} in the queues, {reach.idle:,} of them idle, and "
        f"{amount(reach.slots, 'slot')} of {reach.all_slots:,}."
    )
    if not (reach.jobs and reach.slots):
        yield from text.row(
            "Warning", "The fence affects no job now. Check the spelling in your expressions."
        )
    elif reach.slots == reach.all_slots:
        yield from text.row("Warning", "Those jobs will have nowhere to run.")
    if reach.unread:
        yield from text.row(
            "Warning", f"These did not answer, and are not counted: {some(reach.unread)}."
        )
    if reach.unbound:
        only = (
            "Their jobs are kept only off the nodes that have healer's current configuration file."
        )
        yield from text.row(
            "Warning", f"These schedds are not set up for fences: {some(reach.unbound)}. {only}"
        )


def _result(done: orders.Closure, lasting: float) -> Iterator[str]:
    if not (hold := done.hold) or not hold.fence:
        yield from refusal("The fence", "set", done)
        return
    how_long = f"for {span(lasting)}, until {stamp(hold.until)}"
    yield f"Fence {hold.id} keeps {hold.fence.in_words} {how_long}."
    if not done.seen:
        yield from text.row(
            "Warning", "Not every daemon shows it yet. Check later with `healer report`."
        )
    yield from text.row("To undo", f"`healer undo {hold.id}`")
