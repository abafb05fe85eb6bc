"""Other hosts' logs. One can only be fetched whole, and its sender stalls meanwhile: so, seldom."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from healer.catalogue.recognise import Recogniser
from healer.condor import workers
from healer.condor.fetchlog import fetch_log
from healer.model.events import LogEvent
from healer.model.findings import Unread
from healer.model.probes import Probe
from healer.observe.logs import headers
from healer.observe.logs.clock import Clock
from healer.observe.logs.follow import WINDOW
from healer.observe.logs.scan import Scanner, shipped
from healer.observe.logs.window import Window

MOST_IN_A_PASS = 4
SHORTEST_REST, LONGEST_REST = 30, 300
_BYTES_A_SECOND = 30_000  # a log rests until its last fetch comes to this rate
_MOST_EVENTS = 3000
_MOST_KEPT = 32
_FILES = {"STARTD": "StartLog", "SCHEDD": "SchedLog"}


@dataclass(frozen=True, slots=True)
class _Copy:
    events: tuple[LogEvent, ...] = ()
    due: float = 0
    unread: Unread | None = None


class Fetcher:
    def __init__(self) -> None:
        self.known: Recogniser | None = None  # by default, the shipped catalogue
        self._copies: dict[tuple[str, str], _Copy] = {}

    def fetch(
        self,
        probes: Iterable[Probe],
        machines: Mapping[str, str],
        timeout: float,
        now: float,
        pool: str = "",
    ) -> tuple[tuple[LogEvent, ...], tuple[Unread, ...]]:
        """The latest copy of each log that the probes name. `machines` is by address."""
        asked = {
            (machines.get(probe.address, ""), log): probe.address
            for probe in probes
            for log in probe.names
        }
        asked = dict(sorted(asked.items())[:_MOST_KEPT])
        # A copy outlives the question, or a suspect that comes and goes would be fetched often.
        copies = {key: copy for key, copy in self._copies.items() if key in asked or copy.due > now}
        by_turn = sorted(asked, key=lambda key: copies.get(key, _Copy()).due)
        due = [key for key in by_turn if copies.get(key, _Copy()).due <= now][:MOST_IN_A_PASS]
        tasks = {
            key: partial(_copy, self.known or shipped(), *key, asked[key], pool, now) for key in due
        }
        for (machine, log), copy in workers.run_all(tasks, timeout).items():
            if isinstance(copy, workers.Failed):
                text = f"Could not fetch the {log} log of {machine}: {copy.text}"
                unread = Unread(f"log:{log.lower()}:{machine}", copy.failure, text)
                copy = _Copy((), now + LONGEST_REST, unread)
            copies[machine, log] = copy
        self._copies = copies
        wanted = [copies[key] for key in asked if key in copies]
        events = tuple(event for copy in wanted for event in copy.events)
        return events, tuple(copy.unread for copy in wanted if copy.unread)


def _copy(known: Recogniser, machine: str, log: str, address: str, pool: str, now: float) -> _Copy:
    stem, dot, extension = log.partition(".")
    name = f"{machine}/{_FILES.get(stem, f'{stem.title()}Log')}{dot}{extension}"
    parts = {name: fetch_log(machine, address, log, pool)}
    if b"Now in new log file" in parts[name][:200] and len(parts[name]) < 1 << 20:
        with suppress(workers.CallError):  # with MAX_NUM_<SUBSYS>_LOG above 1, its name is a date
            parts = {f"{name}.old": fetch_log(machine, address, f"{log}.old", pool), **parts}
    scanner = Scanner(
        known, name, Clock(now, recent=True), headers.daemon_of(name.rpartition("/")[2]), machine
    )
    window = Window(_MOST_EVENTS)
    for file, data in parts.items():
        scanner.log, scanner.lines = file, 0
        window.extend(event for event in scanner.scan(data) if event.time >= now - WINDOW)
    # A log that runs ahead of this host's clock was written in a zone further east.
    ahead = max((event.time - now for event in window.events), default=0)
    shift = -(-(ahead - 300) // 1800) * 1800 if ahead > 300 else 0
    rest = sum(map(len, parts.values())) / _BYTES_A_SECOND
    events = tuple(replace(event, time=event.time - shift) for event in window.events)
    return _Copy(events, now + min(max(rest, SHORTEST_REST), LONGEST_REST))
