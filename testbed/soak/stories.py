"""Each job's story, from its event log: where it ran, what went wrong, and how it ended."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path

from testbed.jobs import HARM, Code, Event, read_events
from testbed.soak.record import Record
from testbed.soak.site import GLIDEIN_SITE, GLIDEINS
from testbed.soak.work import Batch, Style

_HOST = re.compile(r"\b(?:(cm|ap\d+|ep\d+)\.pool\.test|(\d+\.\d+\.\d+\.\d+))\b")
_PREEMPTED = re.compile(r"(?m)^(\S+ \S+) +Preempting .* on (\S+) for ([^@\s]+)")
_LONG_SILENCE = 300  # seconds for which a job must be disconnected to have been set back


class Fate(Enum):
    QUEUED = auto()
    DONE = auto()
    FAILED = auto()
    HELD = auto()
    REMOVED = auto()


@dataclass(frozen=True)
class Attempt:
    """One try at a job. `text` is the event that ended it."""

    access_point: str
    node: str | None
    start: float
    end: float
    text: str


@dataclass
class Story:
    """sound: it would end well on a healthy pool. seconds: the work that it has to do.

    released: the attempts that ended in a hold which was lifted, other than by the site's policy.
    queued: from its submission to its first start, or to the run's end.
    """

    name: str
    sound: bool
    seconds: int
    cores: int
    user: str
    queued: tuple[float, float]
    fate: Fate = Fate.QUEUED
    setbacks: list[Attempt] = field(default_factory=list)
    success: Attempt | None = None
    released: list[Attempt] = field(default_factory=list)


def hosts_in(text: str, addresses: Mapping[str, str]) -> list[str]:
    """The site's hosts that a text names, by name or address."""
    by_address = {address: name for name, address in addresses.items()}
    named = (name or by_address.get(address) for name, address in _HOST.findall(text))
    return [name for name in named if name] + list(GLIDEINS) * (text == GLIDEIN_SITE)


def preemptions(record: Record, evidence: Path) -> list[tuple[str, float]]:
    """Where and when the negotiator gave a busy slot to another of the site's users."""
    logs = sorted((record.folder(evidence) / "cm").glob("NegotiatorLog*"))
    lines = (line for log in logs for line in _PREEMPTED.findall(log.read_text(errors="replace")))
    return [
        (node, time.mktime(time.strptime(stamp, "%m/%d/%y %H:%M:%S")))
        for stamp, slot, user in lines
        for node in hosts_in(slot, record.addresses)
        if user != "healer"
    ]


def read(record: Record, evidence: Path) -> list[Story]:
    stories = []
    for batch in record.batches:
        if (log := record.folder(evidence) / "events" / batch.name).exists():
            events = [event for event in read_events(log) if event.time <= record.end]
            stories += [_tell(batch, *job, record) for job in _by_job(batch, events)]
    return stories


def _by_job(batch: Batch, events: list[Event]) -> Iterator[tuple[int, list[Event]]]:
    """A DAG's node is one job, however often DAGMan submits it."""
    numbers, jobs = {}, dict[int, list[Event]]()
    for event in events:
        if found := re.search(r'DAG ?Node(?:: |Name = ")n(\d+)', event.text):
            numbers[event.cluster] = int(found[1])
        number = numbers[event.cluster] if batch.style is Style.DAG else event.proc
        jobs.setdefault(number, []).append(event)
    yield from jobs.items()


def _tell(batch: Batch, number: int, events: list[Event], record: Record) -> Story:
    name = f"{batch.name}.{number}"
    first_start = next((e.time for e in events if e.code == Code.EXECUTE), record.end)
    work = (batch.is_sound(number), batch.seconds[number], batch.cores)
    story = Story(name, *work, batch.user, (events[0].time, first_start))
    node, start, events = None, None, _without_echoes(events)
    for event, following in zip(events, [*events[1:], None], strict=True):
        if nodes := [
            host for host in hosts_in(event.text, record.addresses) if host.startswith("ep")
        ]:
            node, start = nodes[0], start or event.time
        attempt = Attempt(batch.access_point, node, start or event.time, event.time, event.text)
        story.fate = _fate(event, story.fate)
        if story.fate is Fate.DONE and event.code == Code.TERMINATED:
            story.success = attempt
        elif event.code in (*HARM, Code.TERMINATED):
            story.setbacks.append(attempt)
            start = None
        elif event.code == Code.DISCONNECTED and _lasts(event, following, record.end):
            story.setbacks.append(attempt)
        elif event.code == Code.RELEASED and "SYSTEM_PERIODIC_RELEASE" not in event.text:
            story.released.append(story.setbacks[-1])
    return story


def _without_echoes(events: list[Event]) -> list[Event]:
    """A lease that runs out is logged twice: as a failed reconnect, and as an eviction."""
    echo = (Code.RECONNECT_FAILED, Code.EVICTED)
    return events[:1] + [now for before, now in pairwise(events) if (before.code, now.code) != echo]


def _fate(event: Event, before: Fate) -> Fate:
    if event.code == Code.TERMINATED:
        return Fate.DONE if "(return value 0)" in event.text else Fate.FAILED
    changes: dict[int, Fate] = {
        Code.SUBMIT: Fate.QUEUED,
        Code.RELEASED: Fate.QUEUED,
        Code.HELD: Fate.HELD,
        Code.ABORTED: Fate.REMOVED,
    }
    return changes.get(event.code, before)


def _lasts(event: Event, following: Event | None, end: float) -> bool:
    return (following.time if following else end) - event.time >= _LONG_SILENCE
