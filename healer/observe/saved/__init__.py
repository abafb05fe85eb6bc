"""Saved logs, ads and mails -> a snapshot, on which the same detectors run as on a live pool."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from healer import catalogue
from healer.catalogue.mishaps import AMID_WORK, troubles_in
from healer.catalogue.recognise import Recogniser
from healer.condor import language
from healer.errors import BadInput
from healer.model import words
from healer.model.events import LogEvent
from healer.model.findings import NO_EVIDENCE, Note, Party
from healer.model.snapshot import Snapshot
from healer.observe import hindsight, namesakes
from healer.observe.logs.scan import shipped
from healer.observe.logs.window import MOST_EVENTS, Window
from healer.observe.saved import bundle, files
from healer.observe.saved.circumstances import Circumstances
from healer.observe.saved.document import Document, tally_of
from healer.observe.saved.excerpts import sameness
from healer.observe.saved.inventory import Inventory

# What `log/*` names beside the logs.
_COMPANION = re.compile(r"InstanceLock|ScheddRestartReport|KernelTuning|^core\.|\.lock$|^procd_")
_MOST_IN_ALL = 20 * MOST_EVENTS
_ORDINARY_LINES = 10  # with fewer, somebody has picked out the failure
_FILES = Party("pool", "saved files")


def read_saved(
    paths: Sequence[str | Path],
    progress: Callable[[int, int], None] = lambda done, total: None,
    timeout: float = 20,
    site: Path | None = None,
) -> Snapshot:
    """Files, folders or "-". `progress` is told the bytes that are done, and their total.

    `timeout` is the time for matching the jobs with the slots, and `site` a folder of
    catalogue entries.
    """
    language.load()
    known = Recogniser(catalogue.load(site)) if site else shipped()
    with ExitStack() as stack:
        sources = files.sources(paths, stack)
        if hindsight.are_histories(sources):
            return hindsight.read(sources, progress)
        reading, done, total = _Reading(sources, known), 0, sum(source.size for source in sources)
        for source in sources:
            for position in reading.read(source):
                progress(done + position, total)
            done += source.size
    if reading.bundle:
        source, snapshot = reading.bundle
        # Unpacked, a bundle's own logs and ads lie beside its snapshot.
        own = source.path.parent if source.path.name == "snapshot.json" else source.path
        if any(not other.path.is_relative_to(own) for other in reading.understood):
            raise BadInput(
                f"{source.given}: a bundle's names are stand-ins; diagnose it by itself."
            )
        return snapshot.but(catalogue=known.entries)
    for given in map(str, paths):
        spared = reading.understood and (
            given in reading.empty or _COMPANION.search(Path(given).name)
        )
        if not spared and not reading.understands(given):
            raise BadInput(
                f"{'stdin' if given == '-' else given}: no HTCondor output found. healer reads "
                "daemon logs, condor_status and condor_q (plain, -long, -json or -analyze), job "
                "event logs, the tools' errors, and mails that quote them."
            )
    return reading.snapshot(timeout)


class _Reading:
    def __init__(self, sources: Sequence[files.Source], known: Recogniser) -> None:
        self._known = known
        self.understood: list[files.Source] = []
        self.bundle: tuple[files.Source, Snapshot] | None = None
        self.empty = {source.given for source in sources if not source.size}
        self._circumstances, self._inventory = Circumstances(), Inventory()
        self._logs: dict[str, Window] = {}
        self._most = max(500, min(MOST_EVENTS, _MOST_IN_ALL // max(1, len(sources))))
        self._pasted: set[str] = set()
        self._undated: list[LogEvent] = []
        self._tally: Counter[str] = Counter()
        self._logged: Counter[str] = Counter()  # the lines of each log
        self._skipped: list[str] = []
        self._latest = self._modified = 0.0
        for source in sources if len(sources) > 1 else ():
            with suppress(BadInput):  # reported when its turn comes
                for text in islice(files.Unpacker(source).texts(), 1):
                    self._circumstances.learn(next(text.blocks, ""))

    def understands(self, given: str) -> bool:
        path = Path(given).resolve()
        return any(s.given == given or s.path.is_relative_to(path) for s in self.understood)

    def read(self, source: files.Source) -> Iterator[int]:
        """Yields the position in the file."""
        unpacker = files.Unpacker(source)
        for text in unpacker.texts():
            first = next(text.blocks, "")
            if not first:
                continue
            if first.count("\0") * 2 > len(first) or first.startswith("\x7fELF"):
                self._skipped.append(text.name)
                continue
            if bundle.begins(first):
                self.bundle = source, bundle.loads(first + "".join(text.blocks), text.name)
                return
            self._circumstances.learn(first)
            clock = self._circumstances.clock(first, text.written)
            window = self._logs.setdefault(files.log_of(text.name), Window(self._most))
            document = Document(self._known, text.name, clock, self._inventory, window)
            for block in chain([first], text.blocks):
                document.read(block)
                yield unpacker.position
            undated = list(document.close())
            if not document.recognised:  # some other program's errors
                window.events = [event for event in window.events if event.log != text.name]
                self._skipped.append(text.name)
                continue
            self._logged[files.log_of(text.name)] += document.logged
            self._undated += undated
            self.understood.append(source)
            self._tally += document.tally + Counter(files=1)
            self._latest = max(self._latest, document.latest)
            self._modified = max(self._modified, text.written)
            if not document.is_log:
                self._pasted.add(files.log_of(text.name))

    def snapshot(self, timeout: float) -> Snapshot:
        inventory = self._inventory
        inventory.settle()
        now = max(self._latest, inventory.latest) or self._circumstances.written(self._modified)
        events = (*self._events(), *(replace(event, time=now) for event in self._undated))
        slots = inventory.slots(now)
        namesakes.mark_startds(slots)
        return Snapshot(
            time=now,
            live=False,
            slots=slots,
            schedds=inventory.ads("schedds"),
            negotiators=inventory.ads("negotiators"),
            masters=inventory.ads("masters"),
            collectors=inventory.ads("collectors"),
            submitters=inventory.ads("submitters"),
            accounting=inventory.ads("accounting"),
            jobs=inventory.jobs(),
            shapes=inventory.shapes(timeout),
            unread=inventory.unread(),
            events=events,
            catalogue=self._known.entries,
            logs=frozenset(event.daemon for event in events if event.daemon),
            notes=tuple(self._notes()),
        )

    def _events(self) -> Iterator[LogEvent]:
        """Each once, though a mail quotes an attached log, or MatchLog repeats NegotiatorLog."""
        seen: Counter[Hashable] = Counter()
        for name in sorted(self._logs, key=lambda name: (name in self._pasted, "MatchLog" in name)):
            events = self._logs[name].events
            hosts = {event.host for event in events} - {""}
            host = hosts.pop() if len(hosts) == 1 and name not in self._pasted else ""
            troubles = sum(e.count for e in events if self._is_a_daemons_trouble(e))
            amid_work = self._logged[name] - troubles >= _ORDINARY_LINES
            here: dict[str, Counter[Hashable]] = defaultdict(Counter)
            for event in events:
                # Two nodes may well write the same line in the same second.
                shared = event.daemon == "negotiator" or name in self._pasted
                line = sameness(event)
                key = line if shared else (name, line)
                here[event.log][key] += 1
                if here[event.log][key] > seen[key]:
                    seen[key] += 1
                    seen[line] = max(seen[line], seen[key])
                    yield self._placed(event, host, amid_work)

    def _placed(self, event: LogEvent, host: str, amid_work: bool) -> LogEvent:
        """With what the rest of its log shows: the host, and whether other things go on there."""
        if amid_work and self._is_a_daemons_trouble(event):
            event = replace(event, fields={**event.fields, AMID_WORK: "yes"})
        return replace(event, host=host) if host and not event.host else event

    def _is_a_daemons_trouble(self, event: LogEvent) -> bool:
        return event.daemon not in ("job", "tool") and bool(troubles_in(event, self._known.entries))

    def _notes(self) -> Iterable[Note]:
        tally = self._tally + tally_of(self._undated)
        parts = [words.amount(tally["messages"], "known log message")]
        parts += [
            words.amount(tally[f"{what}s"], what)
            for what in ("ad", "table row")
            if tally[f"{what}s"]
        ]
        text = (
            f"Read {words.amount(tally['lines'], 'line')} in {words.amount(tally['files'], 'file')}"
            f", and understood {', '.join(parts)}."
        )
        if tally["errors"]:
            text += f" healer does not know {words.amount(tally['errors'], 'other error line')}."
        if self._skipped:
            text += f" Skipped, with no HTCondor output: {words.some(self._skipped)}."
        yield Note("understood", _FILES, text)
        if len(parts) == 1 and not tally["messages"] and not tally["errors"]:
            text = "That no finding follows from them does not show that the pool is healthy."
            yield Note(NO_EVIDENCE, _FILES, text)
        if thinned := [name for name, window in self._logs.items() if window.thinned]:
            text = (
                f"{words.some(thinned)}: too many events to keep. The first, the latest and those "
                "that recur were kept, so a count may be too low."
            )
            yield Note("thinned", _FILES, text)
