"""What the detectors that read logs have in common: time scales, runs of failures, quotations."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

from healer.catalogue.recognise import shape
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence
from healer.model.snapshot import Snapshot

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# Saved logs are not followed to the present, so "lately" is the last hour that they show.
SAVED_LATELY = 3600
TIMELINE = 40


def lately(snapshot: Snapshot, time: float, pace: float) -> bool:
    """Whether something that recurs every `pace` seconds, last at `time`, is still going on.

    Among saved files only the masters' ads show the present. Lines alone may be chosen from
    several hosts and days, so that a later one proves nothing about the rest.
    """
    allowed = 2.5 * pace + 2
    if snapshot.live:
        return snapshot.time - time <= allowed
    present = max((ad.count("LastHeardFrom") for ad in snapshot.masters), default=0)
    return present - time <= max(allowed, SAVED_LATELY)


def enough(snapshot: Snapshot, times: int, *, in_files: int = 1) -> int:
    """The repeats that make a pattern. An excerpt is short, and somebody chose it for a reason."""
    return times if snapshot.live else in_files


def going_on(
    snapshot: Snapshot, events: Sequence[LogEvent], gap: float, period: float
) -> list[LogEvent]:
    """The run of events that has not stopped, if there is one. They are due every `period`.

    Live, a pause longer than `gap` starts a new run. Saved files may simply lack the lines between.
    """
    run = last_run(events, gap) if snapshot.live else list(events)
    return run if run and lately(snapshot, run[-1].time, max(period, 0.6 * pace(run))) else []


def pace(events: Sequence[LogEvent]) -> float:
    """The longest of the last few waits between these events."""
    moments = list({event.time: event for event in events}.values())[-4:]
    waits = ((later.time - earlier.time) / earlier.count for earlier, later in pairwise(moments))
    return max(waits, default=0)


def after(events: Iterable[LogEvent], time: float) -> list[LogEvent]:
    return [event for event in events if event.time > time]


def last_run(events: Sequence[LogEvent], longest_gap: float) -> list[LogEvent]:
    """The events since the last pause that was longer than `longest_gap`."""
    start = len(events) - 1
    while start > 0:
        earlier = events[start - 1]
        if events[start].time - earlier.time > longest_gap * earlier.count:
            break
        start -= 1
    return list(events[max(start, 0) :])


def occasions(events: Iterable[LogEvent]) -> int:
    """How often it happened, taking a burst within two seconds as once."""
    found, last = 0, float("-inf")
    for event in events:
        if event.time - last >= 2:
            found, last = found + event.count, event.time
    return found


def total(events: Iterable[LogEvent]) -> int:
    return sum(event.count for event in events)


def how_often(count: float) -> str:
    return {1: "once", 2: "twice"}.get(int(count), f"{count:,.0f} times")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def in_turn(snapshot: Snapshot, suspects: list[T]) -> list[T]:
    """Begun at another place in each pass, so that the same few do not use up its questions."""
    turn = int(snapshot.time) % len(suspects) if suspects else 0
    return suspects[turn:] + suspects[:turn]


def in_order(events: Iterable[LogEvent]) -> list[LogEvent]:
    """Oldest first, and each line once."""
    by_place = {(event.time, event.log, event.line): event for event in events}
    return [by_place[place] for place in sorted(by_place)]


def stream(event: LogEvent) -> tuple[str, str, str]:
    """What the lines of one daemon have in common, whichever rotated file they stand in."""
    return event.host, event.daemon, event.log.rpartition("Log")[0] or event.log


def cite(*groups: Sequence[LogEvent]) -> tuple[Evidence, ...]:
    """The newest line of each sort in each group, with the number of lines like it."""
    evidence = []
    for events in groups:
        for alike in grouped(events, _sort_of).values():
            times = f" (x{total(alike):,})" if total(alike) > 1 else ""
            slot = alike[-1].fields.get("slot", "")
            prefix = f"{slot}: " if slot not in alike[-1].text else ""
            evidence.append(Evidence(alike[-1].source, f"{prefix}{alike[-1].text}{times}"))
    return tuple(evidence)


def _sort_of(event: LogEvent) -> Hashable:
    """An entry may have several wordings, each with a part of the story."""
    worded = event.event in (Event.KNOWN, Event.UNKNOWN)
    return event.event, event.entries[:1], shape(event.text)[:40] if worded else ""


def story(*groups: Iterable[LogEvent]) -> tuple[LogEvent, ...]:
    """How it began, and how it stands."""
    events = in_order(event for group in groups for event in group)
    if len(events) > TIMELINE:
        events = events[: TIMELINE // 4] + events[-TIMELINE * 3 // 4 :]
    return tuple(events)
