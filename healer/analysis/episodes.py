"""Events -> episodes: what a log keeps saying, about whom, since when, and whether it has ended.

A live pool, a year's log and a four-line paste go through these same rules. What a line means,
and what ends it, comes from the catalogue; nothing here knows one message from another.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from healer.analysis.directory import UNNAMED, Directory
from healer.analysis.recurrence import last_run, lately, occasions, pace, stream, total
from healer.catalogue.recognise import find, holds, is_alarming, shape
from healer.model.entries import Entry
from healer.model.events import WORK, Event, LogEvent
from healer.model.findings import Party
from healer.model.snapshot import Snapshot

# Stands for the entry of a line that the catalogue lacks.
LACKING = Entry("not-understood")

# A live pool is watched for ever, so any rare error will turn up in it. These many, over this
# long, with no longer pause between two, are more than noise.
_LIVE_TIMES, _LIVE_LASTING, _LIVE_PAUSE = 3, 300, 1800
_SAME_MOMENT, _NEAR = 5, 30  # seconds
_PLACEHOLDER = re.compile(r"\{(\w+)(?:\|([^{}]*))?\}")
_IN_ANY_LINE = {
    "path": re.compile(r"(?:(?<![\w:/>])/|\b[A-Za-z]:\\)[\w.@+-]+(?:[/\\][\w.@+-]*[\w@+-])*"),
    "knob": re.compile(r"\b(?!DC_|CONDOR_)[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b"),
    "address": re.compile(r"<[^\s<>]+:\d+[^\s<>]*>"),
    "slot": re.compile(r"\b(?:slot|vm)\d+(?:_\d+)?@[\w.@-]*\w"),
}
_PARENTS = {"shadow": "schedd", "starter": "startd", "": "host", "tool": "host", "job": "host"}


class State(Enum):
    STANDING = auto()  # often and long enough, and nothing shows that it has ended
    LONE = auto()  # too few lines for that, but no later one shows a daemon at work
    BRIEF = auto()  # the same, of a message that any start or shutdown writes for a moment
    PASSED = auto()
    MOOT = auto()  # no error, or no trouble by what else the logs hold


@dataclass(frozen=True)
class Episode:
    """The lines of one entry about one party. Lines that the catalogue lacks go by their shape."""

    entry: Entry
    subject: Party
    lines: Sequence[LogEvent]
    state: State
    reasons: Sequence[Entry]  # the other entries in its last line: codes, and messages within it
    fields: Mapping[str, str]  # of that line

    def words(self, template: str) -> str:
        """An entry's sentence, with this episode's values in it."""
        return _filled(template, self.fields)


def episodes(snapshot: Snapshot, depth: Callable[[str], int]) -> list[Episode]:
    """All that the logs have to tell, in the order in which it began.

    `depth` ranks the kinds: of two in one line, the lower is taken for its cause.
    """
    reader = _Reader(snapshot, depth)
    groups: dict[Hashable, list[LogEvent]] = defaultdict(list)
    for event in sorted(snapshot.events, key=lambda event: event.time):
        if entry := reader.meaning(event):
            groups[reader.identity(entry, event)].append(event)
    return [reader.episode(lines) for lines in groups.values()]


class _Reader:
    def __init__(self, snapshot: Snapshot, depth: Callable[[str], int]) -> None:
        self._depth = depth
        self._snapshot, self._directory = snapshot, Directory(snapshot)
        self._refinements = defaultdict(list)
        for entry in snapshot.catalogue.values():
            for name in entry.refines:
                self._refinements[name].append(entry)
        self._lines_of = defaultdict(list)
        for event in snapshot.events:
            for name in event.entries:
                self._lines_of[name].append(event)
        runs = snapshot.happened(Event.RUN_ACCEPTED)
        self._slots = {(e.log, e.fields.get("job")): e.fields.get("slot", "") for e in runs}
        self._work = [event.time for event in snapshot.happened(*WORK)]
        self._described = cache(self._describe)
        self._ends = cache(self._last_times)

    def meaning(self, event: LogEvent) -> Entry | None:
        """The entry that says most about a line; None if it is no trouble, nor needs a word."""
        joined = event.event not in (Event.KNOWN, Event.UNKNOWN)
        if self._snapshot.live and joined and len(event.entries) < 2:
            return None  # on a live pool its detector asks the daemons themselves
        entries = self._entries(event)
        if entries and (entries[0].harmless or entries[0].note):
            return entries[0]
        if troubles := [entry for entry in entries if entry.kind]:
            return min(troubles, key=self._rank)
        if event.event is Event.UNKNOWN:
            return LACKING
        return min(entries, key=lambda entry: (not entry.alone, entry.vague), default=None)

    def identity(self, entry: Entry, event: LogEvent) -> Hashable:
        """Equal for the lines of one episode."""
        if entry is LACKING:
            return shape(event.text), stream(event)
        if not entry.kind:
            return entry.name, stream(event)
        fields = self._fields(entry, event) if entry.same or entry.subject else {}
        return entry.name, self._subject(entry, event, fields), *map(fields.get, entry.same)

    def episode(self, lines: list[LogEvent]) -> Episode:
        entry = self.meaning(lines[-1]) or LACKING
        standing = [e for e in lines if not (self._has_ended(e) or self._is_expected(entry, e))]
        if self._snapshot.live:
            standing = last_run(standing, _LIVE_PAUSE)
        last = (standing or lines)[-1]
        fields = self._fields(entry, last)
        reasons = [other for other in self._entries(last) if other is not entry and other.means]
        for other in reasons:
            fields = self._fields(other, last) | fields
        for earlier in reversed(lines[-5:-1]):  # a failure may take several lines to tell
            fields = self._fields(entry, earlier) | fields
        subject = self._subject(entry, last, fields)
        state = self._state(entry, standing)
        return Episode(entry, subject, standing or lines, state, reasons, fields)

    def _state(self, entry: Entry, lines: list[LogEvent]) -> State:
        alarming = any(is_alarming(line.text) for line in lines[-1:])
        if not self._applies(entry) or not (entry.kind or entry.alone or alarming):
            return State.MOOT
        if not lines:
            return State.MOOT if entry.only_repeated else State.PASSED
        first, last, times = lines[0].time, lines[-1].time, occasions(lines)
        if self._snapshot.live:
            lasted = last - first >= max(entry.lasting, _LIVE_LASTING)
            recurs = lasted and times >= max(entry.times, _LIVE_TIMES) and not entry.routine
            going = lately(self._snapshot, last, pace(lines))
            return State.STANDING if recurs and going else State.PASSED
        if entry.routine:
            at_work = any(abs(time - last) > _SAME_MOMENT for time in self._work)
            return State.MOOT if at_work else State.LONE
        work_after = bool(self._work) and self._work[-1] > last
        lasted = last - first >= entry.lasting
        # Lines that were pasted without their times all have the same.
        if lasted and max(times, total(lines) // 3 + 1) >= (entry.times if entry.kind else 2):
            return State.STANDING
        if entry.only_repeated and (self._work or not alarming):
            return State.MOOT
        if work_after:
            return State.PASSED
        return State.LONE if lasted else State.BRIEF

    def _entries(self, event: LogEvent) -> list[Entry]:
        """Those in a line that say what it means. A refinement comes before what it refines."""
        entries = self._described(event.entries)
        if not any(entry.refines for entry in entries):
            return entries
        fields = {**event.fields, "daemon": event.daemon, "text": event.text}
        entries = [entry for entry in entries if not entry.refines or holds(entry, fields)]
        beaten = {name for entry in entries for name in entry.instead_of}
        return [entry for entry in entries if entry.name not in beaten]

    def _describe(self, names: tuple[str, ...]) -> list[Entry]:
        catalogue = self._snapshot.catalogue
        known = (name for name in names if name in catalogue)
        entries = [e for name in known for e in (*self._refinements[name], catalogue[name])]
        beaten = {name for e in entries if not e.refines for name in e.instead_of}
        return [e for e in entries if (e.means or e.harmless) and e.name not in beaten]

    def _rank(self, entry: Entry) -> tuple[int, ...]:
        """Of several troubles in one line: proof, then the particular, then the deepest cause."""
        weak = not self._applies(entry), not entry.certain, entry.is_joined, entry.vague
        return *weak, self._depth(entry.kind)

    def _applies(self, entry: Entry) -> bool:
        needed = not entry.needs or any(name in self._lines_of for name in entry.needs)
        left_to_detector = self._snapshot.live and entry.is_joined
        return needed and not left_to_detector and self._lines_of.keys().isdisjoint(entry.unless)

    def _has_ended(self, line: LogEvent) -> bool:
        """Whether a later line ends any of the entries in this one."""
        for entry in self._entries(line):
            fields = self._fields(entry, line) if entry.same and entry.ended_by else {}
            for name in entry.ended_by:
                for (host, daemon, values), place in self._ends(name, entry.same).items():
                    writer = _agree(host, line.host) and self._may_end(name, daemon, line)
                    same = map(_agree, values, (fields.get(key, "") for key in entry.same))
                    if place > (line.time, line.line) and writer and all(same):
                        return True
        return False

    def _is_expected(self, entry: Entry, line: LogEvent) -> bool:
        """Whether it stands close to a line that excuses it, such as its writer's start."""
        excuses = (other for name in entry.unless_near for other in self._lines_of.get(name, ()))
        return any(e.log == line.log and abs(e.time - line.time) <= _NEAR for e in excuses)

    def _may_end(self, name: str, daemon: str, line: LogEvent) -> bool:
        """A message that any daemon may write, such as its banner, ends only its own troubles."""
        return bool(self._snapshot.catalogue[name].daemon) or _agree(daemon, line.daemon)

    def _last_times(
        self, name: str, same: tuple[str, ...]
    ) -> dict[tuple[str, str, tuple[str, ...]], tuple[float, int]]:
        """When and on which line each writer last gave this entry, for each value of `same`."""
        entry, last = self._snapshot.catalogue[name], {}
        refined = (event for base in entry.refines for event in self._lines_of.get(base, ()))
        lines = [*self._lines_of.get(name, ()), *(e for e in refined if holds(entry, e.fields))]
        for event in sorted(lines, key=lambda event: event.time):
            fields = self._fields(entry, event) if same else {}
            values = tuple(fields.get(key, "") for key in same)
            last[event.host, event.daemon, values] = event.time, event.line
        return last

    def _fields(self, entry: Entry, event: LogEvent) -> dict[str, str]:
        """What the entry's wording names, and what can be seen in any line."""
        text = event.text.partition('" at line ')[0].lstrip('"').removeprefix('ERROR "')
        fields = {
            name: seen[0] for name, form in _IN_ANY_LINE.items() if (seen := form.search(text))
        }
        if folder := re.sub(r"[/\\][^/\\]*$", "", fields.get("path", "")):
            fields["folder"] = folder
        if (host := self._directory.host(event)) != UNNAMED:
            fields["host"] = host
        if slot := self._slots.get((event.log, event.fields.get("job"))):
            fields.setdefault("slot", slot)
        if event.daemon:
            fields |= {"daemon": event.daemon, "DAEMON": event.daemon.upper()}
        found = find(entry, text)
        return {**fields, "text": text, **event.fields, **(found.fields if found else {})}

    def _subject(self, entry: Entry, event: LogEvent, fields: Mapping[str, str]) -> Party:
        directory = self._directory
        kind, _, template = entry.subject.partition(" ")
        name = _PLACEHOLDER.sub(lambda found: fields.get(found[1], ""), template).strip()
        if kind == "user":
            return Party("user", name or fields.get("user") or "a user")
        if kind == "pool":
            return Party("pool", self._snapshot.pool or "pool")
        own = _PARENTS.get(event.daemon, event.daemon)
        if kind == "startd" and (own != kind or "@" in name):
            slot = name or fields.get("slot") or directory.slot_name(event)
            return directory.startd(directory.node(directory.name_in(slot)))
        if kind == "schedd" and name.startswith("<"):
            return directory.schedd_at(name)
        if name and kind != "startd":
            return directory.daemon(kind, directory.name_in(name))
        here = kind in ("", "host", own) or (own == "host" and not template)
        return directory.daemon(kind or own, directory.host(event) if here else UNNAMED)


def _agree(one: str, other: str) -> bool:
    """What is not known does not contradict."""
    return one == other or not one or not other


def _filled(template: str, fields: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if text := fields.get(found[1]):
            return re.sub(r"<([^?<>]*)[^<>]*>", r"\1", text)[:300]  # an address without its options
        missing = {"daemon": "daemon", "DAEMON": "<DAEMON>"}.get(found[1], f"the {found[1]}")
        return missing if found[2] is None else found[2]

    return _PLACEHOLDER.sub(value, template)
