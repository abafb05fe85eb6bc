"""Which lines belong together, and how their job, DAG or handshake ended.

A log interleaves many stories. Two lines that are close in time are still about different things
if they name different jobs, slots or peers. And an error counts only until its own story ends well.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

from healer.catalogue.lines import STARTING, Meanings, job_of, values
from healer.catalogue.recognise import find
from healer.model.entries import Entry
from healer.model.events import Event, LogEvent

_BEFORE, _AFTER = 10, 3  # seconds by which a reason may come before a failure, or a sequel after
_HANDSHAKE = 20  # seconds that one may take, by default
_EXCUSED_WITHIN = 30  # seconds
_ONE_COMMAND = 15  # lines; a tool's messages that stand further apart are of different commands
_MOST_COMPARED = 6  # lines of an episode
_ONE_RECORD = 8  # lines over which DAGMan, for one, spreads what it says of one thing
_REMOVED = "Job was aborted"
_EVICTED, _DAGMAN_LEFT = "Job was evicted", "(condor_DAGMAN) pid"
_STOPS = {"Job was held": "It was held afterwards", _REMOVED: "It was removed afterwards"}
_OF_A_FAILURE = re.compile(r"ERROR|Error: |\b[Nn]ode \S+ .*(?:failed|died)")
_PEER = re.compile(r"<(\d+\.\d+\.\d+\.\d+|\[[\w:]+\]):\d+")

_Place = tuple[float, int]  # a line's time and number
_Ender = tuple[str, str, tuple[str, ...]]  # its host, its daemon and its values


def are_apart(one: LogEvent, other: LogEvent) -> bool:
    """Whether two lines show that they are about different jobs, slots, peers or commands."""
    if job_of(one) and job_of(other):
        return job_of(one) != job_of(other)
    if one.daemon == other.daemon == "tool" and abs(one.line - other.line) > _ONE_COMMAND:
        return True
    if one.daemon == other.daemon == "startd" and not _agree(_slot(one), _slot(other)):
        return True
    peers, others = _peers(one.text), _peers(other.text)
    return one.log == other.log and bool(peers and others) and peers.isdisjoint(others)


def is_removal(line: LogEvent) -> bool:
    return line.text.startswith(_REMOVED)


def borders(lines: Sequence[LogEvent], others: Sequence[LogEvent], about: str = "") -> bool:
    """Whether most of the latest lines belong with others: in their log, or in `about`'s."""
    lines = lines[-_MOST_COMPARED:]
    log, anywhere = lines[-1].log, bool(about) and lines[-1].daemon == about
    others = [other for other in others if anywhere or other.log == log]

    def has_neighbour(line: LogEvent) -> bool:
        start = bisect_left(others, line.time - _AFTER, key=_time)
        end = bisect_left(others, line.time + _BEFORE, key=_time)
        return any(not are_apart(line, other) for other in others[start:end])

    return bool(others) and 2 * sum(map(has_neighbour, lines)) >= len(lines)


class Courses:
    """What the later lines of some logs say about the earlier ones."""

    def __init__(self, events: Iterable[LogEvent], meanings: Meanings) -> None:
        self._meanings = meanings
        self.lines_of: dict[str, list[LogEvent]] = defaultdict(list)
        self._good_ends: dict[Hashable, list[_Place]] = defaultdict(list)
        self._numbered: dict[tuple[str, int], LogEvent] = {}
        self._stops: dict[Hashable, list[LogEvent]] = defaultdict(list)
        self._exits: dict[str, _Place] = {}  # DAGMan's last, in each log
        for line in sorted(events, key=_place):
            if _DAGMAN_LEFT in line.text:
                self._exits[line.log] = _place(line)
            self._numbered[line.log, line.line] = line
            if line.text.startswith(tuple(_STOPS)) and (job := _course("job", line)):
                self._stops[job].append(line)
            entries = meanings.all_in(line)
            for name in {*line.entries, *(entry.name for entry in entries)}:
                self.lines_of[name].append(line)
            for entry in entries:
                if entry.ends and (course := _course(entry.ends, line)):
                    self._good_ends[course].append(_place(line))
        self._ends: dict[Hashable, dict[_Ender, LogEvent]] = {}

    def ended_well(self, entry: Entry, line: LogEvent) -> bool:
        """Whether the line's job, DAG or handshake came to a good end after it."""
        if self._next_end("job", line) or self._next_end("dag", line):
            return True
        if _is_remark(entry, line) and self._next_end("setup", line):
            return True
        if line.fields.get("phase") == STARTING and self._next_end("start", line):
            return True
        # The line that gives up a whole handshake is final, whatever the next connection does.
        one_method = entry.cause == "authentication" and not (entry.is_joined or entry.final)
        end = self._next_end("handshake", line) if one_method else None
        return end is not None and end[0] - line.time <= _HANDSHAKE

    def has_ended(self, line: LogEvent) -> bool:
        """Whether a later line is in the `ended_by` of any entry in this one."""
        for entry in self._meanings.telling(line):
            fields = values(entry, line) if entry.same and entry.ended_by else {}
            for name in entry.ended_by:
                for (host, daemon, same), end in self._last_lines(name, entry.same).items():
                    writer = _agree(host, line.host) and self._may_end(name, daemon, line)
                    agree = map(_agree, same, (fields.get(key, "") for key in entry.same))
                    later = _place(end) > _place(line) and not _are_siblings(line, end)
                    if later and writer and all(agree):
                        return True
        return False

    def is_expected(self, entry: Entry, line: LogEvent) -> bool:
        """Whether it stands close to a line that excuses it, such as its writer's start."""
        excuses = (other for name in entry.unless_near for other in self.lines_of.get(name, ()))
        return any(
            other.log == line.log
            and abs(other.time - line.time) <= _EXCUSED_WITHIN
            and _agree(job_of(other), job_of(line))
            for other in excuses
        )

    def around(self, entry: Entry, line: LogEvent) -> dict[str, str]:
        """The values that other lines give it: those beside it, and what became of its job."""
        fields = {}
        if before := self._numbered.get((line.log, line.line - 1)):
            fields["before"] = before.text
        for below in range(1, _ONE_RECORD + 1) if entry.continued_by else ():
            other = self._numbered.get((line.log, line.line + below))
            if other and (names := [n for n in entry.continued_by if n in other.entries]):
                found = find(self._meanings.catalogue[names[0]], other.text)
                fields |= found.fields if found else {}
                break
        stops = self._stops.get(_course("job", line), [])
        for stop in stops[bisect_right(stops, _place(line), key=_place) :][:1]:
            start = self._next_end("start", line)
            if start is None or start > _place(stop):
                fields["sequel"] = next(_STOPS[s] for s in _STOPS if stop.text.startswith(s))
        if retry := self._retry(line, held="held" in fields.get("sequel", "")):
            fields["retry"] = retry
        return fields

    def _retry(self, line: LogEvent, held: bool) -> str:
        """How to run its job again, if the log shows that there is nothing to release."""
        if line.daemon == "dagman":
            left = self._exits.get(line.log)
            return "submit the DAG again" if left and left > _place(line) else ""
        stops = self._stops.get(_course("job", line), [])
        removed = bool(stops) and is_removal(stops[-1]) and _place(stops[-1]) >= _place(line)
        only_evicted = line.text.startswith(_EVICTED) and not held
        return "submit the jobs again" if removed or only_evicted else ""

    def _next_end(self, sort: str, line: LogEvent) -> _Place | None:
        ends = self._good_ends.get(_course(sort, line), ())
        later = bisect_right(ends, _place(line))
        return ends[later] if later < len(ends) else None

    def _may_end(self, name: str, daemon: str, line: LogEvent) -> bool:
        """A message that any daemon may write, such as its banner, ends only its own troubles."""
        return bool(self._meanings.catalogue[name].daemon) or _agree(daemon, line.daemon)

    def _last_lines(self, name: str, same: tuple[str, ...]) -> dict[_Ender, LogEvent]:
        """The line in which each writer last gave this entry, for each value of `same`."""
        if (name, same) not in self._ends:
            last = self._ends[name, same] = {}
            for line in self.lines_of.get(name, ()):
                fields = values(self._meanings.catalogue[name], line) if same else {}
                told = tuple(fields.get(key, "") for key in same)
                last[line.host, line.daemon, told] = line
        return self._ends[name, same]


def _course(sort: str, line: LogEvent) -> Hashable:
    """Equal for the lines of one job, DAG or handshake; None if the line is part of none."""
    if sort in ("job", "start"):
        return (sort, line.log, job_of(line)) if job_of(line) else None
    if sort in ("dag", "setup"):
        return (sort, line.log) if line.daemon == "dagman" else None
    return sort, line.log, line.daemon, line.fields.get("pid")


def _is_remark(entry: Entry, line: LogEvent) -> bool:
    """It tells of no failed job, node or command, so work that follows shows it did no harm."""
    of_contact = entry.cause == "authentication" or line.event is Event.CONNECT_FAILED
    known = entry.kind or entry.note or entry.harmless
    return of_contact or not (known or _OF_A_FAILURE.search(line.text))


def _are_siblings(one: LogEvent, other: LogEvent) -> bool:
    """Two jobs of one submission: that one ends well does not undo the other's failure."""
    return "cluster" in one.fields and one.fields["cluster"] == other.fields.get("cluster")


def _place(line: LogEvent) -> _Place:
    return line.time, line.line


def _time(line: LogEvent) -> float:
    return line.time


def _slot(line: LogEvent) -> str:
    """A dynamic slot counts as its partitionable slot."""
    return re.split("[_@]", line.fields.get("slot", ""))[0]


@lru_cache(maxsize=1 << 12)
def _peers(text: str) -> frozenset[str]:
    return frozenset(_PEER.findall(text))


def _agree(one: str, other: str) -> bool:
    """What is not known does not contradict."""
    return one == other or not one or not other
