"""`healer audit`: the record, filtered or summed up."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import click

from healer.act import ACTIONS
from healer.cli import options
from healer.model.stories import Fate, Story
from healer.model.words import amount, figure, stamp
from healer.present import recap, scorecard
from healer.present.glossary import deed
from healer.present.json import SCHEMA, dumps
from healer.present.stories import event_in_words
from healer.settings import Settings
from healer.store.audit import EVENTS, read
from healer.store.audit_search import Record, search
from healer.store.chronicle import up_to_date
from healer.store.stories import Stories

_TOTALS = ("detected", "healed", "cleared", "superseded", "escalated")
_ENDS = ("healed", "cleared", "superseded")
_OF_REMEDIES = ("sent", "failed", "healed")
_SAID_BY_THE_EVENT = ("dry-run", "sent", "ready")
_PRINTED_AT_ONCE = 500
_RELEASE = "release-jobs"
_WHAT_NEXT = (
    "This is only a record of the past. To see whether a problem is still open, and what to do: "
    "`healer status`"
)


@click.command()
@options.common()
@click.option("--since", type=options.DURATION, help="Only this far back, such as 2h or 7d.")
@click.option("--incident", help="Only this incident, such as i-3f9a2c71b0.")
@click.option("--event", type=options.one_of(EVENTS), help="Such as sent, healed or blocked.")
@click.option("--action", type=options.one_of(ACTIONS), help="Such as quarantine or restart.")
@click.option("--policy", help="Only this policy.")
@click.option("--target", help="Part of a slot's, host's or daemon's name.")
@click.option("--last", type=click.IntRange(min=1), help="Only this many of the newest records.")
@click.option(
    "--summary",
    is_flag=True,
    help="For each policy: what it did or would have done, and the result.",
)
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
    now, folder = time.time(), settings.state_dir
    start = 0 if since is None else now - since
    wanted = _Filter(start, target or "", {key: value for key, value in equal.items() if value})
    records: Iterable[Record]
    if summary:
        with up_to_date(folder) as db:
            found = list(filter(wanted.has_story, db.since(start)))
            records = filter(
                wanted.has, search(folder, b'"action": "%s"' % _RELEASE.encode(), start)
            )
            released = list(_released(records, db))
        scores = scorecard.scores(found, now)
        counted = b'"event": "(?:%s)"' % "|".join({*_TOTALS, *_OF_REMEDIES}).encode()
        document, lines = _totals(filter(wanted.has, search(folder, counted, start)))
        is_whole = bool(found) and not wanted.is_narrow  # a part cannot show that nothing is open
        lines += [*released, *recap.still_open(found if is_whole else ())]
        lines += ["", "What healer did, by policy"] * bool(scores)
        lines += [
            *scorecard.as_lines(scores),
            "",
            recap.what_to_do(found) if is_whole else _WHAT_NEXT,
        ]
        options.answer(output_format, document | scorecard.as_json(scores), lines)
        return
    if last:
        newest = search(folder, wanted.pattern, start, newest_first=True)
        records = list(islice(filter(wanted.has, newest), last))[::-1]
    elif start or wanted.pattern:
        records = filter(wanted.has, search(folder, wanted.pattern, start))
    else:
        records = filter(wanted.has, read(folder))
    if output_format == "json":
        _print_json(records)
        return
    unprinted = map(as_line, records)
    batch = list(islice(unprinted, _PRINTED_AT_ONCE)) or [f"No such record in {folder}."]
    while batch:
        options.answer(output_format, {}, batch)
        batch = list(islice(unprinted, _PRINTED_AT_ONCE))
    options.answer(output_format, {}, ["", _WHAT_NEXT])


def _print_json(records: Iterable[Record]) -> None:
    """One record a line, as it is read: the whole log may not fit into memory."""
    click.echo(f'{{"schema": {SCHEMA}, "records": [', nl=False)
    for number, record in enumerate(records):
        click.echo(f"{',' * bool(number)}\n{dumps(record, indent=None)}", nl=False)
    click.echo("\n]}")


class _Filter:
    def __init__(self, start: float, target: str, equal: Mapping[str, str]) -> None:
        self._after = stamp(start) if start else ""
        self._target, self._equal = target.lower(), equal

    @property
    def is_narrow(self) -> bool:
        return bool(self._target or self._equal)

    @property
    def pattern(self) -> bytes:
        """What the line of each wanted record holds, so that the others need not be parsed."""
        for key in ("incident", "policy", "action", "event"):
            if self._equal.get(key, "unreadable") != "unreadable":
                return re.escape(json.dumps(self._equal[key]).encode())
        # The longest part that has no case, or else all of it: ignoring case is slow.
        caseless: str = max(re.findall(r"[\d.-]*", self._target), key=len)
        if len(caseless) > 2:
            return re.escape(caseless.encode())
        plain = re.fullmatch(r"[\w.@-]+", self._target, re.ASCII)
        return b"(?i)" + re.escape(self._target.encode()) if plain else b""

    def has(self, record: Record) -> bool:
        return (
            record["time"] >= self._after
            and all(record.get(key) == value for key, value in self._equal.items())
            and self._target in _target(record).lower()
        )

    def has_story(self, story: Story) -> bool:
        actions = (None, *story.did.split(), *story.would_do.split())
        return (
            self._equal.get("incident") in (None, story.id)
            and self._equal.get("policy") in (None, story.policy)
            and self._equal.get("action") in actions
            and self._target in story.subject.lower()
        )


def _target(record: Record) -> str:
    return str((record.get("target") or {}).get("name", ""))


def as_line(record: Record) -> str:
    what = record.get("action") or record.get("kind")
    event = event_in_words(record["event"], record.get("action"), _target(record))
    reason = record.get("reason")
    why = record.get("text") or (None if event and reason in _SAID_BY_THE_EVENT else reason)
    between = ". The problem had been: " if record["event"] in _ENDS else ": "
    said = between.join(map(str, filter(None, (event, why))))
    parts = (record.get("incident"), what, _target(record), f"by {record.get('actor')}", said)
    return f"{record['time']:<20}  {record['event']:<10}  " + "  ".join(
        map(str, filter(None, parts))
    )


def _totals(records: Iterable[Record]) -> tuple[Record, list[str]]:
    events: Counter[str] = Counter()
    remedies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    hours: defaultdict[str, float] = defaultdict(float)
    tried = defaultdict(set)
    for record in records:
        event, action = record["event"], record.get("action")
        events[event] += 1
        if action and event in _OF_REMEDIES:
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
    totals = {name: events[name] for name in _TOTALS}
    document = {
        "incidents": totals,
        "remedies": rows,
        "idle_core_hours": round(sum(hours.values()), 4),
    }
    return document, list(_total_lines(totals, rows, sum(hours.values())))


def _total_lines(
    totals: Mapping[str, int], rows: Iterable[Mapping[str, Any]], hours: float
) -> Iterator[str]:
    ended = totals["healed"] + totals["cleared"] + totals["superseded"]
    yield (
        f"Incidents in all: {totals['detected']:,} opened, {ended:,} ended, "
        f"{totals['escalated']:,} needed an admin."
    )
    if hours:
        yield f"Core-hours that were stuck until healer's fixes: {figure(hours)}"
    for row in rows:
        counts = f"{row['sent']:,} sent, {row['failed']:,} failed"
        yield f"Commands to {deed(row['action'])} [{row['action']}]: {counts}"


def _released(records: Iterable[Record], db: Stories) -> Iterator[str]:
    """Only an intent names its jobs, and perhaps not all of them."""
    intended, jobs, incidents = {}, set(), set()
    for record in records:
        schedd, incident = _target(record), record.get("incident")
        if record["event"] == "intent":
            intended[incident, schedd] = (record.get("attempt") or {}).get("jobs", ())
        elif record["event"] == "sent":
            jobs |= {(schedd, job) for job in intended.pop((incident, schedd), ())}
            incidents.add(incident)
    if jobs:
        hits = (hit for name in incidents for hit in db.hits("incident = ?", name))
        done = jobs & {(hit.schedd, hit.job) for hit in hits if hit.fate == Fate.FINISHED}
        yield (
            f"healer sent a release for at least {amount(len(jobs), 'held job')}, to give each "
            f"another try. {len(done):,} of them succeeded afterwards."
        )
