"""`healer quarantine`: a person closes a node, for a reason and for a time."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

from healer import orders
from healer.cli import options
from healer.errors import BadInput
from healer.model.decisions import Order, Reason
from healer.model.words import printable, span, stamp
from healer.present import json, text
from healer.settings import Settings
from healer.site import Site

_LONGEST_REASON = 200  # it is written into each of the node's slots
_WAY_OUT = {
    Reason.PAUSED: "To end the pause: `healer resume`",
    Reason.SILENCED: "To close it anyway, add --despite-silence.",
    Reason.POOL_SHARE: "To do it anyway, add --despite-limit.",
    Reason.STANDBY: "Run this on the active central manager.",
    Reason.IN_FORCE: "Someone has already drained or closed it. End that first.",
}


@click.command()
@options.common()
@click.argument("names", metavar="NODE...", nargs=-1, required=True)
@click.option("--reason", required=True, help="Your reason, for other admins to read.")
@click.option(
    "--for",
    "lasting",
    type=options.DURATION,
    default="1d",
    show_default=True,
    help="How long the node stays closed.",
)
@click.option("--despite-silence", is_flag=True, help="Close it even if it is silenced.")
@click.option("--despite-limit", is_flag=True, help="Close it even beyond quarantine_share.")
def quarantine(
    settings: Settings,
    output_format: str,
    names: tuple[str, ...],
    reason: str,
    lasting: float,
    despite_silence: bool,
    despite_limit: bool,
) -> int:
    """Close a node to new jobs for a while.

    Its running jobs go on. A NODE may be a range, such as 'node[01-40]'. It stays closed across a
    reboot. This acts at once, even if the service is in a dry run. `healer undo NODE` ends it
    early. Exits 1 if a safety check stops it, or the command fails.
    """
    reason = checked_reason(reason)
    if lasting < 1:
        raise BadInput("--for: a quarantine lasts a second at least")
    site = Site.open(settings, writable=True)
    set_aside = waived(silence=despite_silence, limit=despite_limit)
    closures = orders.close(site, names, Order(site.actor, reason), lasting, set_aside)
    lines = [line for closure in closures for line in _lines(closure, lasting)]
    options.answer(output_format, {"nodes": list(map(_document, closures))}, lines)
    return 0 if all(closure.hold for closure in closures) else 1


def checked_reason(typed: str) -> str:
    reason = printable(" ".join(typed.split()))
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise BadInput(f"--reason: say why, in at most {_LONGEST_REASON} characters")
    return reason


def waived(*, silence: bool = False, limit: bool = False) -> list[Reason]:
    return [Reason.SILENCED] * silence + [Reason.POOL_SHARE] * limit


def _document(closure: orders.Closure) -> dict[str, Any]:
    decision, hold = closure.decision, closure.hold
    return {
        "name": decision.target.name,
        "outcome": decision.outcome,
        "reason": decision.reason,
        "objections": json.objections([decision]),
        "confirmed": closure.seen,
        "quarantine": hold and json.hold(hold),
    }


def refusal(what: str, done: str, closure: orders.Closure) -> Iterator[str]:
    unsure = closure.decision.reason is Reason.SEND_FAILED
    yield f"{what} {'may not have been' if unsure else 'was not'} {done}."
    for block in closure.decision.objections:
        way_out = _WAY_OUT.get(block.reason, "")
        yield from text.row("Reason", f"{block.text} [{block.reason}]. {way_out}")


def _lines(closure: orders.Closure, lasting: float) -> Iterator[str]:
    name, hold = closure.decision.target.name, closure.hold
    if hold is None:
        yield from refusal(name, "quarantined", closure)
        return
    yield f"{name} starts no new job for {span(lasting)}, until {stamp(hold.until)}."
    if hold.how == "drain":
        how = (
            "It was idle, and lacks healer's configuration file, so it was drained. The drain "
            "ends on time only if healer is running then."
        )
        yield from text.row("How", how)
    else:
        yield from text.row("Jobs", "Its running jobs go on.")
    if not closure.seen:
        yield from text.row(
            "Warning", "The startd does not show it yet. Check later with `healer nodes`."
        )
    yield from text.row("To undo", f"`healer undo {shlex.quote(name)}`")
