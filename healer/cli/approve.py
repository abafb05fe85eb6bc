"""`healer approve`: a person lifts objections that they have been shown, once."""

import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace

import click

from healer.cli import options
from healer.cli.controls import ledger_of
from healer.errors import BadInput
from healer.model.decisions import APPROVABLE, LIFTABLE, Block, Reason
from healer.model.history import Approval, Incident, Verdict
from healer.model.words import some, span, stamp
from healer.present import json, text
from healer.present.glossary import deed
from healer.settings import Settings
from healer.store import passes

_ABOUT_COST = (Reason.POOL_SHARE, Reason.HARM, Reason.NEEDS_APPROVAL)
_SHOWN = 20


@click.command()
@options.common()
@click.argument("incident_id", metavar="INCIDENT")
@click.option("--action", help="Needed if several actions wait.")
@click.option("--target", "targets", multiple=True, help="Only for this slot, node or daemon.")
@click.option(
    "--lift",
    "reasons",
    multiple=True,
    type=click.Choice([reason.value for reason in LIFTABLE], case_sensitive=False),
    help="Accept only the risk with this reason code.",
)
@click.option(
    "--for",
    "lasting",
    type=options.DURATION,
    default="1h",
    show_default=True,
    help="How long the approval is valid.",
)
def approve(
    settings: Settings,
    output_format: str,
    incident_id: str,
    action: str | None,
    targets: tuple[str, ...],
    reasons: tuple[str, ...],
    lasting: float,
) -> None:
    """Allow an action that waits for your approval.

    `healer status` shows the action, and why it waits. The approval is valid once. It accepts
    the job losses that are listed there, if the reason shown is needs-approval, harm or pool-share.
    With any other reason, that needs --lift harm.
    """
    ledger = ledger_of(settings)
    incident = ledger.store.incident(incident_id)
    if incident is None or incident.closed is not None:
        raise BadInput(
            f"{incident_id} is not an open incident. To list them: `healer status`. If this id "
            "is from `healer report`, run `healer run-once` first, to record it"
        )
    waiting = _waiting(incident, action, targets)
    lifted = [replace(each, objections=_lifted(each, reasons)) for each in waiting]
    left = [
        replace(each, objections=tuple(b for b in each.objections if b not in own.objections))
        for each, own in zip(waiting, lifted, strict=True)
    ]
    if not (lifted := [verdict for verdict in lifted if verdict.objections]):
        raise BadInput(f"nothing is blocked for that reason; see `healer explain {incident_id}`")
    until, name = time.time() + lasting, waiting[0].action or ""
    ledger.approve([(_approval(each, incident, until, ledger.actor), each) for each in lifted])
    document = {
        "incident": incident.id,
        "action": name,
        "targets": [json.party(verdict.target) for verdict in lifted],
        "until": stamp(until),
        "lifts": json.objections(lifted),
        "remaining": json.objections(left),
    }
    names = some([verdict.target.name for verdict in lifted], 10)
    lines = [f"Approved for {span(lasting)}: healer may {deed(name, names)}. [{name}]"]
    lines += [*_listed("Despite", lifted), *_listed("Held by", left)]
    lines += [_outlook(left, incident, passes.is_acting(settings.state_dir))]
    options.answer(output_format, document, lines)


def _waiting(incident: Incident, action: str | None, targets: Collection[str]) -> list[Verdict]:
    """The verdicts of the one action that is meant."""
    waiting = [
        each
        for each in incident.verdicts
        if each.reason in APPROVABLE
        and action in (None, each.action)
        and (not targets or each.target.name in targets)
    ]
    actions = sorted({verdict.action or "" for verdict in waiting})
    if not actions:
        raise BadInput(
            f"there is nothing to approve: no such action of {incident.id} waits for approval. "
            f"To see what to do instead: `healer explain {incident.id}`"
        )
    if len(actions) > 1:
        raise BadInput(f"several actions wait; name one with --action: {', '.join(actions)}")
    return waiting


def _lifted(verdict: Verdict, reasons: Collection[str]) -> tuple[Block, ...]:
    """Someone who waves a storm through has not thereby agreed to lose a job."""
    if not reasons:
        costs = verdict.reason in _ABOUT_COST
        return tuple(
            block
            for block in verdict.objections
            if block.reason in LIFTABLE
            and (costs or not (block.reason is Reason.HARM or block.risks))
        )
    return tuple(block for block in verdict.objections if block.reason in reasons)


def _approval(verdict: Verdict, incident: Incident, until: float, actor: str) -> Approval:
    terms = sorted({term for block in verdict.objections for term in block.terms})
    given = (incident.id, verdict.action or "", verdict.identity)
    return Approval(uuid.uuid4().hex, *given, until, actor, tuple(terms))


def _listed(label: str, verdicts: Sequence[Verdict]) -> list[str]:
    objections = json.objections(verdicts)
    lines: list[str] = []
    for each in objections[:_SHOWN]:
        names = some([target["name"] for target in each["targets"]])
        whose = f"{names}: " if len(each["targets"]) < len(verdicts) else ""
        lines += text.row(label, f"{whose}this warning: {each['text']} [{each['reason']}]")
    if len(objections) > _SHOWN:
        lines += text.row("", f"and {len(objections) - _SHOWN:,} more, in the audit log")
    return lines


def _outlook(left: Sequence[Verdict], incident: Incident, is_armed: bool) -> str:
    reasons = {block.reason for verdict in left for block in verdict.objections}
    if liftable := sorted(reasons.intersection(LIFTABLE)):
        lifts = " ".join(f"--lift {reason}" for reason in liftable)
        return f"To accept that too: `healer approve {incident.id} {lifts}`"
    if reasons:
        return "An approval cannot override that. healer sends the command when that has ended."
    if is_armed:
        return "healer's service does this in its next pass, if it is still needed. You are done."
    return "No healer is acting now, so nothing happens yet. To do it: `healer run-once --apply`"
