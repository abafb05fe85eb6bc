"""`healer audit`: the record, filtered or summed up."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import Any

import click

from healer.act import ACTIONS
from healer.cli import options
from healer.model.words import figure, stamp
from healer.settings import Settings
from healer.store.audit import EVENTS, read

Record = dict[str, Any]


@click.command()
@options.common()
@click.option("--since", type=options.DURATION, help="Only this far back, such as 2h or 7d.")
@click.option("--incident")
@click.option("--event", type=options.one_of(EVENTS), help="Such as sent, healed or blocked.")
@click.option("--action", type=options.one_of(ACTIONS))
@click.option("--policy")
@click.option("--target", help="Part of a slot's, host's or daemon's name.")
@click.option("--last", type=click.IntRange(min=1), help="Only so many of the newest.")
@click.option("--summary", is_flag=True, help="Cures per remedy, and idle core-hours ended.")
def audit(
    settings: Settings,
    output_format: str,
    since: float | None,
    target: str | None,
    last: int | None,
    summary: bool,
    **equal: str | None,
) -> None:
    """Show what healer and its admins did."""
    after = "" if since is None else stamp(time.time() - since)
    records = (
        record
        for record in read(settings.state_dir)
        if record["time"] >= after
        and all(wanted in (None, record.get(key)) for key, wanted in equal.items())
        and (target is None or target.lower() in _target(record).lower())
    )
    if summary:
        options.answer(output_format, *_summary(records))
        return
    shown = list(deque(records, last))
    lines = list(map(as_line, shown)) or [f"No such record in {settings.state_dir}."]
    options.answer(output_format, {"records": shown}, lines)


def _target(record: Record) -> str:
    return str((record.get("target") or {}).get("name", ""))


def as_line(record: Record) -> str:
    what = record.get("action") or record.get("kind")
    why = record.get("text") or record.get("reason")
    parts = (record.get("incident"), what, _target(record), f"by {record.get('actor')}", why)
    return f"{record['time']:<20}  {record['event']:<10}  " + "  ".join(
        map(str, filter(None, parts))
    )


def _summary(records: Iterable[Record]) -> tuple[Record, list[str]]:
    events: Counter[str] = Counter()
    remedies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    hours: defaultdict[str, float] = defaultdict(float)
    tried = defaultdict(set)
    for record in records:
        event, action = record["event"], record.get("action")
        events[event] += 1
        if action and event in ("sent", "failed", "healed"):
            remedies[action][event] += 1
            hours[action] += record.get("idle_core_hours", 0)
            if event == "sent":
                tried[action].add(record.get("incident"))
    rows = [
        {
            "action": action,
            "sent": counts["sent"],
            "failed": counts["failed"],
            "incidents": len(tried[action]),
            "healed": counts["healed"],
            "idle_core_hours": round(hours[action], 4),
        }
        for action, counts in sorted(remedies.items())
    ]
    totals = {
        name: events[name] for name in ("detected", "healed", "cleared", "superseded", "escalated")
    }
    lines = [
        "Incidents: " + ", ".join(f"{count:,} {name}" for name, count in totals.items()),
        f"Idle core-hours ended: {figure(sum(hours.values()))}",
    ]
    if rows:
        lines += [
            "",
            f"{'Remedy':<14}{'Sent':>8}{'Failed':>8}{'Incidents':>11}{'Healed':>8}{'Core-hours':>12}",
        ]
    lines += [
        f"{row['action']:<14}{row['sent']:>8,}{row['failed']:>8,}{row['incidents']:>11,}"
        f"{row['healed']:>8,}{row['idle_core_hours']:>12,.2f}"
        for row in rows
    ]
    document = {
        "incidents": totals,
        "remedies": rows,
        "idle_core_hours": round(sum(hours.values()), 4),
    }
    return document, lines
