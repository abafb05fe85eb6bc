"""`healer undo`: open a node that healer has closed, lift a fence, or end a silence."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

import click

from healer.act import ACTIONS
from healer.act.fence import FenceOff
from healer.act.undo import take_back
from healer.cli import options
from healer.cli.controls import audited, ledger_of
from healer.decide.situation import situation_of
from healer.errors import BadInput, HealerError
from healer.model.findings import Party
from healer.model.history import History, Hold
from healer.model.situation import Situation, same_startd
from healer.model.snapshot import Snapshot
from healer.model.words import is_typed_as, some
from healer.observe.pool import Observer
from healer.settings import Settings
from healer.store.state import Store


@click.command()
@options.common()
@click.argument("what", metavar="NODE|FENCE|INCIDENT|SILENCE")
def undo(settings: Settings, output_format: str, what: str) -> None:
    """Open a closed node, remove a fence, or end a silence."""
    now = time.time()
    with contextlib.closing(Store(settings.state_dir, writable=False)) as store:
        history = store.recall().history
    if quiet := next((quiet for quiet in history.silences if quiet.id == what), None):
        ledger_of(settings).silence(replace(quiet, until=now), "undo")
        said = f"{some(quiet.names)} {'are' if quiet.others else 'is'} no longer silenced."
        said += " This silence no longer stops healer's actions or notices."
        options.answer(output_format, {"undone": [what]}, [said])
        return
    snapshot = Observer().survey(settings, (), now)
    lost = tuple(FenceOff().unrecorded(snapshot, history))
    history = replace(history, holds=history.holds + lost)
    situation = situation_of(Situation(now), snapshot, (), history)
    if not (holds := _meant(what, _holds(history, snapshot))):
        standing = some(sorted(situation.quarantined), 10) or "none"
        fences = some([hold.id for hold in history.fences], 10)
        standing += f". Fences: {fences}" if fences else ""
        raise BadInput(
            f"there is nothing to undo: {what} is not a node that healer has closed, and not the "
            "id of anything else that can be undone. To list those: `healer status`. Closed "
            f"nodes: {standing}"
        )
    results = take_back(holds, situation, settings.timeout)
    with audited("what follows was done"):
        ledger_of(settings).undone(results, by_person=True)
    if failures := [f"{each.hold.target.name}: {each.failure}" for each in results if each.failure]:
        raise HealerError("; ".join(failures))
    opened = [each.hold.target.name for each in results if each.worked and not each.hold.fence]
    lines = [f"{some(opened)} may start jobs again."] if opened else []
    lines += [
        f"Fence {hold.id} is removed within 30 seconds. It kept {hold.fence.in_words}."
        for hold in holds
        if hold.fence
    ]
    lines += [
        f"{each.hold.target.name} is no longer counted as closed: {each.gone}."
        for each in results
        if each.gone
    ]
    undone = [hold.id if hold.fence else hold.target.name for hold in holds]
    options.answer(output_format, {"undone": undone}, lines)


def _holds(history: History, snapshot: Snapshot) -> list[Hold]:
    """Those on record, and marks whose record is another central manager's or is lost."""
    nodes = (Party.daemon("startd", slots[0]) for slots in snapshot.nodes.values())
    marks = (
        action.by_hand(node, snapshot.time)
        for node in nodes
        if not node.ad.foreign
        for action in ACTIONS.values()
    )
    return [*history.standing] + [
        mark
        for mark in marks
        if mark and not any(same_startd(hold.target, mark.target.ad) for hold in history.closures)
    ]


def _meant(what: str, holds: Sequence[Hold]) -> list[Hold]:
    """By its id, its incident, its startd or its machine. A slot's name will do."""
    name = what.partition("@")[2] if what.lower().startswith("slot") and "@" in what else what
    return [
        hold
        for hold in holds
        if what in (hold.incident, hold.id)
        or (hold.target.type != "fence" and is_typed_as(hold.target.machine, name))
        or ("@" in name and is_typed_as(hold.target.ad.name.partition("@")[2], name))
    ]
