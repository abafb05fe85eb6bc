"""Events -> episodes: what a log keeps saying, about whom, since when, and whether it has ended.

A live pool, a year's log and a four-line paste go through these same rules. What a line means,
and what ends it, comes from the catalogue; nothing here knows one message from another.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from healer.analysis.directory import PARENTS, UNNAMED, Directory
from healer.analysis.recurrence import grouped, last_run, lately, occasions, pace, stream, total
from healer.catalogue import reasons, sentences
from healer.catalogue.courses import Courses, are_apart
from healer.catalogue.lines import Meanings, job_of, values
from healer.catalogue.recognise import is_alarming, shape
from healer.model.entries import Entry
from healer.model.events import WORK, Event, LogEvent
from healer.model.findings import Kind, Party
from healer.model.snapshot import Snapshot

# Stands for the entry of a line that the catalogue lacks.
LACKING = Entry("not-understood")

# A live pool is watched for ever, so any rare error will turn up in it. These many, over this
# long, with no longer pause between two, are more than noise.
_LIVE_TIMES, _LIVE_LASTING, _LIVE_PAUSE = 3, 300, 1800
_SAME_MOMENT = 5  # seconds
_SEVERAL = 3  # jobs that show a node's fault though they end well; more nodes show a shared fault
_PARENTS = PARENTS | {"": "host", "tool": "host", "job": "host"}


class State(Enum):
    STANDING = auto()  # often and long enough, and nothing shows that it has ended
    LONE = auto()  # too few lines for that, but no later one shows a daemon at work
    BRIEF = auto()  # the same, of a message that any start or shutdown writes for a moment
    USUAL = auto()  # no more lines than a healthy pool writes too
    PASSED = auto()
    MOOT = auto()  # no error, or no trouble by what else the logs hold


@dataclass(frozen=True)
class Episode:
    """The lines of one entry about one party. Lines that the catalogue lacks go by their shape."""

    entry: Entry
    subject: Party
    lines: Sequence[LogEvent]
    state: State
    reasons: Sequence[Entry]  # the other entries in its last line: wrappers, codes and details
    fields: Mapping[str, str]  # of that line
    moved_on: bool = False  # each of its jobs has since done well elsewhere

    @property
    def goes_on(self) -> bool:
        return self.state in (State.STANDING, State.LONE)

    @property
    def says(self) -> tuple[str, str]:
        return _says(self.entry, self.fields)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.entry, *self.reasons

    @property
    def detail(self) -> list[str]:
        """What the system said in its last line, if anything, such as the meaning of an errno."""
        plain = [entry for entry in self.reasons if entry.code and not (entry.kind or entry.vague)]
        return [self.words(entry.means) for entry in plain[-1:]]

    def words(self, template: str) -> str:
        """An entry's sentence, with this episode's values in it."""
        return sentences.filled(template, self.fields)


def episodes(snapshot: Snapshot, depth: Callable[[str], int]) -> list[Episode]:
    """All that the logs have to tell, in the order in which it began.

    `depth` ranks the kinds: of two in one line, the lower is taken for its cause.
    """
    reader = _Reader(snapshot, depth)
    groups: dict[tuple[Hashable, Party | None], list[LogEvent]] = defaultdict(list)
    for event in sorted(snapshot.events, key=lambda event: event.time):
        if entry := reader.meaning(event):
            groups[reader.identity(entry, event)].append(event)
    found = []
    for keys in grouped(groups, lambda key: key[0]).values():
        # What one log reports of many nodes alike is no fault of any of them.
        remote = [k for k in keys if k[1] and k[1].type == "startd" and _is_remote(groups[k][0])]
        if len(remote) > _SEVERAL and not snapshot.live:
            lines = sorted((e for key in remote for e in groups.pop(key)), key=lambda e: e.time)
            found.append(reader.episode(lines, Party("pool", snapshot.pool or "pool")))
        lines = sorted((e for key in keys for e in groups.get(key, ())), key=lambda e: e.time)
        if node := reader.node_at_fault(lines):
            found.append(reader.episode(lines, node))
        else:
            found += (reader.episode(groups[key]) for key in keys if key in groups)
    return sorted(found, key=lambda episode: episode.lines[0].time)


def _says(entry: Entry, fields: Mapping[str, str]) -> tuple[str, str]:
    """Equal for lines with one reason. A wrapper's unknown reasons go by their shape."""
    return entry.name, shape(fields.get("reason", "")) if entry.vague else ""


def _is_remote(line: LogEvent) -> bool:
    return line.daemon not in ("startd", "starter")


class _Reader:
    def __init__(self, snapshot: Snapshot, depth: Callable[[str], int]) -> None:
        self._depth = depth
        self._snapshot, self._directory = snapshot, snapshot.once(Directory)
        self._meanings = Meanings(snapshot.catalogue)
        self._courses = Courses(snapshot.events, self._meanings)
        runs = snapshot.happened(Event.RUN_ACCEPTED)
        self._runs = grouped(runs, lambda run: (run.log, job_of(run)))
        self._work = [event.time for event in snapshot.happened(*WORK)]

    def meaning(self, event: LogEvent) -> Entry | None:
        """The entry that says most about a line; None if it is no trouble, nor needs a word."""
        joined = event.event not in (Event.KNOWN, Event.UNKNOWN)
        if self._snapshot.live and joined and len(event.entries) < 2:
            return None  # on a live pool its detector asks the daemons themselves
        entry = self._meanings.cause(event, self._rank)
        by_stack = entry and entry.alone and any(map(str.isupper, entry.code))
        explained = entry and (entry.kind or entry.harmless or entry.note or by_stack)
        return LACKING if event.event is Event.UNKNOWN and not explained else entry

    def identity(self, entry: Entry, event: LogEvent) -> tuple[Hashable, Party | None]:
        """Equal for the lines of one episode: what they say, and about whom."""
        if entry is LACKING:
            return (shape(event.text), stream(event)), None
        if not entry.kind:
            return (entry.name, stream(event)), None
        fields = self._fields(entry, event)
        said = _says(entry, fields), *map(fields.get, entry.same)
        return said, self._subject(entry, event, fields)

    def node_at_fault(self, lines: Sequence[LogEvent]) -> Party | None:
        """A wrong path fails on every node. One that fails on a single node is missing there."""
        entry = self.meaning(lines[-1]) if lines else None
        if not entry or not entry.or_node:
            return None
        nodes = {self._node(line) for line in lines}
        users = {line.fields["user"] for line in lines if "user" in line.fields}
        if len(nodes) > 1 or not (node := nodes.pop()):
            return None
        several = len(set(map(job_of, lines))) >= _SEVERAL
        others = (self._node(event) for event in self._snapshot.happened(Event.RUN_ACCEPTED))
        only_here = several and any(other not in (node, "") for other in others)
        return self._directory.startd(node) if len(users) > 1 or only_here else None

    def _node(self, line: LogEvent) -> str:
        kind, name = reasons.party(line.text) or ("startd", line.fields.get("slot", ""))
        named = kind == "startd" and "@" in name
        return self._directory.node(self._directory.name_in(name)) if named else ""

    def episode(self, lines: list[LogEvent], subject: Party | None = None) -> Episode:
        entry, courses = self.meaning(lines[-1]) or LACKING, self._courses
        standing = [e for e in lines if not (courses.has_ended(e) or courses.is_expected(entry, e))]
        last = (standing or lines)[-1]
        subject = subject or self._subject(entry, last, self._fields(entry, last))
        spread = occasions(standing)
        if (
            entry.kind != Kind.BLACK_HOLE
        ):  # there, one job that runs elsewhere shows the node's fault
            spread = min(spread, len(set(map(job_of, standing))))
        moved_on = all(courses.ended_well(entry, line) for line in standing)
        if subject.type != "startd" or spread < _SEVERAL or entry.note:
            standing = [line for line in standing if not courses.ended_well(entry, line)]
        if self._snapshot.live:
            standing = last_run(standing, _LIVE_PAUSE)
        last = (standing or lines)[-1]
        fields = self._fields(entry, last)
        others = [e for e in self._meanings.telling(last) if e is not entry and e.means]
        for other in others:
            fields = values(other, last) | fields
        for earlier in reversed(lines[-5:-1]):  # a failure may take several lines to tell
            fields = fields if are_apart(earlier, last) else values(entry, earlier) | fields
        state = self._state(entry, standing)
        return Episode(entry, subject, standing or lines, state, others, fields, moved_on)

    def _state(self, entry: Entry, lines: list[LogEvent]) -> State:
        alarming = any(is_alarming(line.text) for line in lines[-1:])
        alarming |= entry is LACKING
        if not self._applies(entry) or not (entry.kind or entry.alone or alarming):
            return State.MOOT
        if not lines:
            return State.PASSED if entry.kind and not entry.only_repeated else State.MOOT
        first, last, times = lines[0].time, lines[-1].time, occasions(lines)
        if self._snapshot.live:
            lasted = last - first >= max(entry.lasting, _LIVE_LASTING)
            recurs = lasted and times >= max(entry.times, _LIVE_TIMES) and not entry.routine
            going = lately(self._snapshot, last, pace(lines))
            return State.STANDING if recurs and going else State.PASSED
        if entry.routine:
            at_work = any(abs(time - last) > _SAME_MOMENT for time in self._work)
            again = total(lines) > len({shape(line.text) for line in lines})  # not one race's lines
            recurs = again and bool(entry.kind or entry.alone)
            return State.MOOT if at_work else State.LONE if recurs else State.USUAL
        lasted = last - first >= entry.lasting
        # Lines that were pasted without their times all have the same.
        times = times if entry.only_repeated else max(times, total(lines) // 3 + 1)
        if lasted and times >= max(entry.times, 1 if entry.kind else 2):
            return State.STANDING
        if entry.only_repeated and not reasons.is_outcome(lines[-1].text):
            return State.USUAL if alarming and not self._work else State.MOOT
        if self._work and self._work[-1] > last:
            return State.PASSED
        return State.LONE if lasted else State.BRIEF

    def _rank(self, entry: Entry) -> tuple[int, ...]:
        """Of several troubles in one line: proof, then the particular, then the deepest cause."""
        general = entry.vague, entry.is_joined
        depth = 0 if entry.vague else self._depth(entry.kind)  # of wrappers, the innermost
        return not self._applies(entry), *general, not entry.certain, depth

    def _applies(self, entry: Entry) -> bool:
        seen = self._courses.lines_of.keys()
        needed = not entry.needs or not seen.isdisjoint(entry.needs)
        left_to_detector = self._snapshot.live and entry.is_joined
        return needed and not left_to_detector and seen.isdisjoint(entry.unless)

    def _fields(self, entry: Entry, event: LogEvent) -> dict[str, str]:
        """The line's own values, and what other lines tell of its host and its job's slot."""
        runs = self._runs.get((event.log, job_of(event)), ())
        slots = [run.fields.get("slot", "") for run in runs if run.time <= event.time]
        known = {"host": self._directory.host(event), "slot": slots[-1] if slots else ""}
        known = {name: value for name, value in known.items() if value and value != UNNAMED}
        # A refinement has no words of its own, and reads the line by those of what it refines.
        worded = [name for name in entry.refines if name in event.entries and not entry.wordings]
        own = values(self._meanings.catalogue[worded[0]] if worded else entry, event)
        return known | self._courses.around(entry, event) | own

    def _subject(self, entry: Entry, event: LogEvent, fields: Mapping[str, str]) -> Party:
        kind, _, template = entry.subject.partition(" ")
        name = sentences.values_only(template, fields)
        if kind == "user" and entry.vague and any(e.alone for e in self._meanings.telling(event)):
            kind = "host"  # the reason inside the user's failure is one of the host's
        if kind in ("", "host", "startd") and not name and _is_remote(event):
            # A reason that names no party happened where its wrappers say.
            kind, name = self._from_wrappers(entry, event, fields) or (kind, name)
        return self._party(kind, name, event, fields, elsewhere=bool(template))

    def _from_wrappers(
        self, entry: Entry, event: LogEvent, fields: Mapping[str, str]
    ) -> tuple[str, str] | None:
        if named := reasons.party(event.text):
            return named
        if entry.subject or event.daemon not in ("", "tool", "job"):
            return None
        for other in self._meanings.telling(event):
            kind, _, template = other.subject.partition(" ")
            if other.vague and kind not in ("", "pool", "user"):
                return kind, sentences.values_only(template, values(other, event))
        return ("startd", fields["slot"]) if "@" in fields.get("slot", "") else None

    def _party(
        self, kind: str, name: str, event: LogEvent, fields: Mapping[str, str], *, elsewhere: bool
    ) -> Party:
        directory = self._directory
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
        here = kind in ("", "host", own) or (own == "host" and not elsewhere)
        return directory.daemon(kind or own, directory.host(event) if here else UNNAMED)
