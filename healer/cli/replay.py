"""`healer replay`."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from healer.cli import options
from healer.condor import language
from healer.config import policies as policy_files
from healer.errors import BadInput
from healer.model.words import some, stamp
from healer.replay import Run, compare
from healer.settings import Settings
from healer.store import recordings
from healer.store.recordings import Decided

_SHOWN = 20


@click.command()
@options.common()
@click.option("--since", type=options.DURATION, help="Only this far back, such as 7d.")
def replay(settings: Settings, output_format: str, since: float | None) -> None:
    """Try changed policies on what healer has recorded.

    It shows what the policies in --policies DIR would have decided. It changes nothing.
    """
    policies = policy_files.load(settings).policies
    language.load()
    start = 0 if since is None else time.time() - since
    result = compare(recordings.read(settings.state_dir, start), policies)
    if not result.passes:
        raise BadInput(
            f"{settings.state_dir} has nothing to replay for that time. healer records the pool "
            "only while it finds a problem. Let the service run, and try again after `healer "
            f"status` has shown an incident. {' '.join(result.unknown)}".strip()
        )
    sides = {name: _rows(getattr(result, name)) for name in ("same", "recorded", "replayed")}
    first, last = stamp(result.start or 0), stamp(result.end or 0)
    document = {
        "passes": result.passes,
        "differing": result.differing,
        "from": first,
        "to": last,
        "unchanged": sides["same"],
        "only_recorded": sides["recorded"],
        "only_replayed": sides["replayed"],
        "unknown": list(result.unknown),
    }
    differ = (
        f"{result.differing:,} would have been decided differently"
        if result.differing
        else "no difference"
    )
    lines = [f"{_passes(result.passes)} from {first} to {last}: {differ}."]
    for side, title in (
        ("recorded", "Decided then, and not now"),
        ("replayed", "Decided now, and not then"),
        ("same", "Unchanged"),
    ):
        rows = sides[side]
        lines += ["", title, *map(_line, rows[:_SHOWN])] if rows else []
        lines += [f"  and {len(rows) - _SHOWN:,} more: see --format json"] * (len(rows) > _SHOWN)
    if result.unknown:
        lines += ["", "What a replay cannot know", *(f"  {text}" for text in result.unknown)]
    options.answer(output_format, document, lines)


def _passes(count: int) -> str:
    return f"{count:,} pass{'' if count == 1 else 'es'}"


def _rows(runs: Mapping[Decided, Run]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for decision, run in runs.items():
        groups[replace(decision, target="")].append((decision.target, run))
    return [
        {
            "kind": decision.finding.split(" ", 2)[0],
            "subject": dict(zip(("type", "name"), decision.finding.split(" ", 2)[1:], strict=True)),
            "policy": decision.policy or None,
            "action": decision.action or None,
            "outcome": decision.outcome,
            "reason": decision.reason,
            "targets": [target for target, _ in group],
            "first": stamp(min(run.first for _, run in group)),
            "last": stamp(max(run.last for _, run in group)),
            "passes": max(run.passes for _, run in group),
        }
        for decision, group in groups.items()
    ]


def _line(row: dict[str, Any]) -> str:
    return (
        f"  {row['first']}  {row['kind']} {row['subject']['name']}: "
        f"{row['action'] or 'nothing'} on {some(row['targets'], 2)}, "
        f"{row['outcome']} ({row['reason']}), in {_passes(row['passes'])}"
    )
