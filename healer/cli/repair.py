"""`healer repair`: a person takes nodes through the repair cycle, a few at a time."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import click

from healer import orders
from healer.act.repair import Repair as RepairAction
from healer.cli import options
from healer.cycle import Mode, run_pass
from healer.errors import BadInput, HealerError
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.history import History
from healer.model.repairs import (
    Repair,
    Rollout,
    Stage,
    describe,
    describe_rollout,
    names_in,
    repair_name,
    status_lines,
    wants_a_pass_soon,
)
from healer.model.snapshot import Snapshot
from healer.model.words import printable, some, stamp
from healer.present import json, text
from healer.settings import Settings
from healer.site import Site
from healer.store.ledger import Ledger

_FOR_THE_TEST = 300  # seconds
_SOON = 5


@click.command()
@options.common()
@click.argument("names", metavar="[NODE...]", nargs=-1)
@click.option("--with", "name", type=options.Parsed("name", repair_name), help="The repair.")
@click.option(
    "--at-once", type=click.IntRange(1), default=1, help="How many nodes at a time. Default: 1."
)
@click.option("--reason", default="", help="Your reason, for other admins to read.")
@click.option(
    "--timeout", type=options.DURATION, help="How long to wait for each node. Default: 20m."
)
@click.option("--despite-silence", is_flag=True, help="Repair nodes even if they are silenced.")
@click.option("--wait/--no-wait", default=None, help="Follow it to its end, or return at once.")
@click.option("--pause", is_flag=True, help="Start no more nodes.")
@click.option("--resume", is_flag=True, help="Go on after a pause or a stop.")
@click.option("--cancel", is_flag=True, help="Drop the nodes that have not been repaired yet.")
def repair(
    settings: Settings,
    output_format: str,
    names: tuple[str, ...],
    name: str | None,
    wait: bool | None,
    **given: Any,
) -> int:
    """Repair or reboot nodes without harming their jobs.

    It closes each node, waits until it is empty, repairs it, tests it and opens it again.

    \b
      healer repair 'node[01-40]' --with reboot --at-once 4

    The service does the work, if it runs and may act. Otherwise this command does, and waits.
    Without arguments, it shows the repairs under way. Exits 1 if a node was not repaired.
    """
    control = [word for word in ("pause", "resume", "cancel") if given[word]]
    if bool(names) != bool(name) or len(control) + bool(names) > 1:
        raise click.UsageError(
            "name the nodes and the repair (as in `healer repair node07 --with reboot`), or "
            "give one of --pause, --resume and --cancel"
        )
    if not (names or control):
        return _show(Site.open(settings, writable=False), output_format, ())
    site = Site.open(settings, writable=True)
    with site.store.folder.locked("pass"):
        ledger = Ledger(site.store, site.actor)
        ids = _order(site, ledger, names, name, given) if name else _steer(site, ledger, control[0])
    if site.store.folder.pause(time.time()):
        click.echo("healer is paused, so no repair begins before `healer resume`.", err=True)
    alone = site.store.folder.take_turn(acting=False)
    if wait or (wait is None and alone):
        _follow(site, ids, quiet=output_format != "text")
    elif alone:
        click.echo(
            "No healer is acting now. To do the work now: `healer repair --resume`", err=True
        )
    return _show(site, output_format, ids, expected=given["pause"] or given["cancel"])


def _order(
    site: Site, ledger: Ledger, names: Sequence[str], name: str, given: dict[str, Any]
) -> list[str]:
    past, now = site.store.recall(), time.time()
    snapshot = site.observer.survey(site.settings, site.policies, now, past.memory)
    site.store.check_pool(past, snapshot.pool)
    for unread in (each for each in snapshot.unread if each.source == "collector"):
        raise HealerError(f"nothing was ordered, since the pool cannot be read: {unread.text}")
    nodes = list(dict.fromkeys(node for typed in names for node in orders.meant(typed, snapshot)))
    _check(nodes, name, snapshot, past.history)
    reason = printable(" ".join(given["reason"].split()))[:120] or "no reason given"
    rollout = Rollout(
        *(f"r-{uuid.uuid4().hex[:6]}", name, given["at_once"], site.actor, reason, now),
        despite_silence=given["despite_silence"],
    )
    queue = [
        Repair(
            f"{rollout.id}-{number:05}",
            replace(node, ad=Ad(Name=node.ad.name, Machine=node.machine)),
            *(RepairAction.name, f"startd {node.name} {name}", name, Stage.QUEUED, now),
            rollout=rollout.id,
            timeout=given["timeout"] or RepairAction.usual_timeout,
            wait=_FOR_THE_TEST,
        )
        for number, node in enumerate(nodes)
    ]
    said = f"Ordered: {describe_rollout(rollout, queue)} The reason: {reason}."
    ledger.repairs([rollout, *queue], [{"text": said}])
    return [rollout.id]


def _check(nodes: Sequence[Party], name: str, snapshot: Snapshot, history: History) -> None:
    """All of the order or none: a typing mistake must not leave half of it running."""
    offered = {
        node.name: names_in(snapshot.master.get(node.machine, Ad()).text("HealerRepairs"))
        for node in nodes
    }
    if lacking := [node for node, names in offered.items() if name not in names]:
        others = ", ".join(offered[lacking[0]]) or "none"
        raise BadInput(
            f"no repair named `{name}` is set up on {some(lacking)}. {lacking[0]} has: {others}. "
            "A node names its repairs in HEALER_REPAIRS; nothing was ordered"
        )
    ordered = {each.node for each in history.repairs if each.rollout and not each.is_over}
    if twice := [node.name for node in nodes if node in ordered]:
        raise BadInput(
            f"an earlier `healer repair` has not finished with {some(twice)}; nothing was "
            "ordered. Continue it with `healer repair --resume`, or end it with `healer repair "
            "--cancel`"
        )


def _steer(site: Site, ledger: Ledger, control: str) -> list[str]:
    changes: dict[str, dict[str, Any]] = {
        "pause": {"paused": f"{site.actor} asked for that"},
        "resume": {"paused": "", "stopped": False},
        "cancel": {"cancelled": True},
    }
    going = [each for each in site.store.history(time.time()).rollouts if not each.ended]
    if not going:
        raise BadInput("no rolling repair is under way")
    records = [{"text": f"A person asked to {control} {each.id}."} for each in going]
    ledger.repairs([replace(each, **changes[control]) for each in going], records)
    return [each.id for each in going]


def _follow(site: Site, ids: Sequence[str], *, quiet: bool) -> None:
    """Passes in which no policy is armed, whenever no other healer is acting."""
    site = replace(site, settings=site.settings.model_copy(update={"armed": ()}))
    told: dict[str, tuple[Stage, str]] = {}
    while True:
        if site.store.folder.take_turn(acting=False):
            run_pass(site, Mode.APPLY)
            site.store.folder.take_turn(acting=False)
        history = site.store.history(now := time.time())
        own = [each for each in history.repairs if each.rollout in ids]
        for each in own:
            news = told.get(each.id) != (each.stage, each.text)
            if news and not quiet and each.stage is not Stage.QUEUED:
                click.echo(text.safe([describe(each, now)]))
            told[each.id] = each.stage, each.text
        going = any(r.id in ids and not (r.ended or r.paused) for r in history.rollouts)
        if not (going or any(each.stage in (Stage.REPAIRING, Stage.TESTING) for each in own)):
            return
        interval = site.settings.interval
        time.sleep(min(interval, _SOON) if wants_a_pass_soon(own, now) else interval)


def _show(site: Site, output_format: str, ids: Sequence[str], *, expected: bool = False) -> int:
    """These rollouts, or all that goes on. `expected`: the person has asked for the stop."""
    history, now = site.store.history(time.time()), time.time()
    rollouts = [each for each in history.rollouts if each.id in ids or not (ids or each.ended)]
    repairs = [each for each in history.repairs if each.rollout in ids or not ids]
    lines = [describe_rollout(each, repairs) for each in rollouts if each.ended]
    lines += status_lines(repairs, rollouts, now)
    document = {
        "rollouts": [_document(each) for each in rollouts],
        "repairs": [json.repair(each) for each in repairs],
    }
    idle = "No repair is under way. To start one, name a node and a repair: see `healer repair -h`"
    options.answer(output_format, document, lines or [idle])
    bad = any(each.stage in (Stage.FAILED, Stage.NOT_BACK, Stage.DROPPED) for each in repairs)
    return int(bad and bool(ids) and not expected)


def _document(rollout: Rollout) -> dict[str, Any]:
    ended = stamp(rollout.ended) if rollout.ended else None
    return {**asdict(rollout), "time": stamp(rollout.time), "ended": ended}
