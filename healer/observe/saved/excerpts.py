"""A paste is a row of excerpts, each from one log. That tells who wrote a message that any daemon
may write, and tells the same lines pasted twice from a message that really came twice."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

from healer.model.events import Event, LogEvent
from healer.observe.logs import headers
from healer.observe.saved.files import log_of
from healer.observe.saved.mail import Row

_FEW_LINES = 100  # beyond these, their exact number does not matter
_REMEMBERED = 50_000
_NO_DAEMONS = ("tool", "job")  # their lines say nothing of who wrote the next
_ALIAS = re.compile(r"[?&]alias=([\w.-]+)")


def sameness(event: LogEvent) -> Hashable:
    """Equal for two copies of one line. Wrapping may have cost or added a blank."""
    told = [(name, value.replace(" ", "")) for name, value in event.fields.items()]
    if event.daemon == "negotiator":  # its two logs may differ in their headers
        told = [item for item in told if item[0] != "pid"]
    own = event.text.replace(" ", "")[:60] if event.event is Event.UNKNOWN else event.entries[:1]
    return event.time, event.event, own, *told


class Excerpts:
    def __init__(self, named: str) -> None:
        """`named` is the daemon that the file's name suggests; it is the last resort."""
        self.daemon, self.host = named, ""
        self.undated: list[LogEvent] = []
        self.logged = 0  # lines with a time; one that is quoted again counts once
        self._named = named
        self._open: list[LogEvent] = []
        self._closed: list[LogEvent] = []
        self._waiting: list[LogEvent] = []  # for the time of the next line
        self._heading = ""
        self._writers: set[str] = set()
        self._last: dict[str, float] = {}
        self._time, self._indent = 0.0, 0
        self._seen: Counter[Hashable] = Counter()
        self._seen_here: dict[str, Counter[Hashable]] = defaultdict(Counter)

    def add_line(self, row: Row, time: float, event: LogEvent | None) -> None:
        header = row.header or headers.headless("")
        label = f"{header.host} {header.label}"
        # Shadows share one log, and may write a little out of order.
        if time < self._last.get(label, time) - 2 * bool(header.fields.get("job")):
            self.interrupt()
        elif row.indent != self._indent:
            self._seen_here.clear()
        self._last[label], self._time, self._indent = time, time, row.indent
        self.logged += self.logged >= _FEW_LINES or self._is_new(time, label)
        waiting, self._waiting = self._waiting, []
        for undated in waiting:
            self._add(replace(undated, time=time), label)
        if event and event.event is Event.STARTING_UP:
            self._close()
            event = replace(event, daemon=event.fields["name"].lower())
        if event:
            self._add(event, label)

    def add_undated(self, event: LogEvent) -> None:
        if self._last:
            self._add(replace(event, time=self._time), " ")
        elif len(self._waiting) < _REMEMBERED:
            self._waiting.append(event)

    def interrupt(self, heading: str = "") -> None:
        self._close()
        self._last.clear()
        self._seen_here.clear()
        self._heading = headers.daemon_of(heading[:200]) or self._heading

    def resume(self, daemon: str) -> None:
        """After lines that were read elsewhere, the last of them by this daemon."""
        self.daemon = self._heading = daemon

    def take(self) -> list[LogEvent]:
        """The events since the last call."""
        self._close()
        writers = self._writers | ({event.daemon for event in self._waiting} - {""})
        sole = next(iter(writers)) if len(writers) == 1 else self._named
        waiting = self._waiting[: _REMEMBERED - len(self.undated)]
        self.undated += (replace(e, daemon=e.daemon or self._heading or sole) for e in waiting)
        events = [e if e.daemon else replace(e, daemon=sole) for e in self._closed]
        self._closed, self._waiting = [], []
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
            self._seen_here.clear()
        return events

    def _add(self, event: LogEvent, label: str) -> None:
        # The negotiator writes each match into two logs; other logs are those of other daemons.
        key = sameness(event), "" if event.daemon == "negotiator" else log_of(label)
        if self._is_new(key, label):
            self._open.append(event)

    def _is_new(self, key: Hashable, label: str) -> bool:
        """Whether this excerpt now has it more often than any before."""
        self._seen_here[label][key] += 1
        new = self._seen_here[label][key] > self._seen[key]
        self._seen[key] += new
        return new

    def _close(self) -> None:
        events, self._open = self._open, []
        writers = [event.daemon for event in events if event.daemon not in ("", *_NO_DAEMONS)]
        self._writers.update(writers)
        daemon = writers[0] if writers else self._heading
        addresses = (e.fields["address"] for e in events if e.event is Event.LISTENING)
        alias = next(filter(None, map(_ALIAS.search, addresses)), None)
        host = alias[1] if alias else ""
        for event in events:
            daemon = daemon if event.daemon in ("", *_NO_DAEMONS) else event.daemon
            if not event.daemon or (host and not event.host):
                event = replace(event, daemon=event.daemon or daemon, host=event.host or host)
            self._closed.append(event)
        if events:
            self.daemon, self.host = daemon or self.daemon, host or self.host
