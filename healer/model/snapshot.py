"""Everything that one pass saw of a pool, or that saved files show of one."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, Protocol, Self, TypeVar, cast, runtime_checkable

from healer.model.ad import Ad, host_in
from healer.model.attributes import KINDS
from healer.model.entries import Entry
from healer.model.events import Event, LogEvent
from healer.model.fences import PUBLISHED, Fence, carried_by
from healer.model.findings import Finding, Note, Unread
from healer.model.outcomes import Outcome
from healer.model.policies import Condition
from healer.model.probes import Answer, Probe
from healer.model.timers import timer

T = TypeVar("T")

DAEMONS = ("startd", "schedd", "negotiator", "collector", "master")
BUSY, NEVER, FENCED = "busy", "never", "fenced"


class _Results(dict[object, object]):
    """A dictionary that can be referred to weakly."""


@runtime_checkable
class Growing(Protocol):
    """A digest of the outcomes that can take more of them, and so need not be made anew."""

    def with_more(self, outcomes: Sequence[Outcome]) -> Self: ...


def members(bit_set: int) -> Iterator[int]:
    digits = f"{bit_set:b}"[::-1]
    index = digits.find("1")
    while index >= 0:
        yield index
        index = digits.find("1", index + 1)


@dataclass(frozen=True, slots=True)
class Shape:
    """Idle jobs of one user that match alike, and the first of them."""

    schedd: str
    job: Ad
    count: int
    fits: int = 0  # bit i is set when snapshot.slots[i] is free and matches both ways
    unknown: str = ""  # why the match could not be judged
    timed: bool = False  # the match reads the clock
    maybe: int = 0  # the free slots of which only the negotiator can tell whether they match
    clusters: tuple[int, ...] = ()  # those that its jobs belong to, when the match is unknown
    # When no free slot fits, what the emptied slots say: BUSY, NEVER, FENCED, why those that fit
    # are out of service ("drained"), or nothing if that cannot be told.
    prospect: str = ""
    route: str = ""  # when no free slot fits, the Job Router's route that may take it, in words
    fenced: int = 0  # the free slots that match, and that a fence keeps it off
    # The ids of the fences that apply to its jobs. If it was matched with all emptied slots, only
    # those that keep it off one, and first the one that keeps it off most.
    fences: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Queue:
    """What a schedd said of its own jobs in this pass."""

    idle: int
    running: int
    held: int
    time: float  # the schedd's clock
    removed: int = 0  # and not yet gone

    @property
    def is_small(self) -> bool:
        """Its schedd walks through it in no time."""
        return self.idle + self.running + self.held <= 5000


@dataclass(frozen=True)
class Snapshot:
    time: float  # for saved files, the last time that they show
    live: bool = True
    pool: str = ""
    host: str = ""  # the machine that healer runs on
    # Live, every slot but the busy dynamic ones, which their partitionable slot accounts for.
    slots: tuple[Ad, ...] = ()
    schedds: tuple[Ad, ...] = ()
    negotiators: tuple[Ad, ...] = ()
    masters: tuple[Ad, ...] = ()
    collectors: tuple[Ad, ...] = ()
    submitters: tuple[Ad, ...] = ()
    accounting: tuple[Ad, ...] = ()
    collector_age: float | None = None  # of the process that gave these ads, if that is known
    jobs: tuple[Ad, ...] = ()  # from saved files alone; live, ask with a probe
    queues: Mapping[str, Queue] = field(default_factory=dict)  # of the schedds that answered
    shapes: tuple[Shape, ...] = ()
    outcomes: tuple[Outcome, ...] = ()  # the attempts that have ended lately, in the whole pool
    past: tuple[Finding, ...] = ()  # the faults in a saved history, which is too long to be kept
    with_epochs: frozenset[str] = frozenset()  # the schedds that tell more than a job's last
    token_expires: float = 0  # healer's own, if it has one that does
    token_file: str = ""
    test_job: str = ""  # whose is set up, if any: "healer" or "site"
    test_schedd: str = ""  # the one that it is submitted to, as the settings name it
    holds: tuple[Ad, ...] = ()  # held jobs: a ScheddName, User, HoldReasonCode and their JobCount
    # The slots for which a custom policy's `where` holds, by the policy's name.
    selected: Mapping[str, frozenset[str]] = field(default_factory=dict)
    conditions: Mapping[str, Condition] = field(default_factory=dict)  # of those policies
    events: tuple[LogEvent, ...] = ()  # each log's in its own order
    # What they mean. It is no part of what was seen, and is never stored.
    catalogue: Mapping[str, Entry] = field(default_factory=dict, repr=False, compare=False)
    logs: frozenset[str] = frozenset()  # the daemons whose logs were read: "negotiator", ...
    knobs: Ad = field(default_factory=Ad)  # of the local configuration files, as text
    answers: Mapping[Probe, Answer] = field(default_factory=dict)
    memory: Mapping[str, Any] = field(default_factory=dict)  # the last pass's Memos, by key
    unread: tuple[Unread, ...] = ()
    notes: tuple[Note, ...] = ()  # what the reading itself has to say
    doubts: tuple[Note, ...] = ()  # reasons to act on nothing in this pass

    def but(self, **changes: Any) -> "Snapshot":
        """A changed copy. It shares the indexes, which are slow to build in a large pool."""
        copy = replace(self, **changes)
        if copy.slots is self.slots:
            vars(copy)["_views"] = self._views
        if copy.masters is self.masters:
            vars(copy)["master"] = self.master
        if copy.events is self.events:
            vars(copy)["_events_by_kind"] = self._events_by_kind
        if copy.outcomes is self.outcomes:
            vars(copy)["_digests"] = self._digests
        return copy

    def with_later(self, outcomes: Sequence[Outcome]) -> "Snapshot":
        """A copy with these outcomes after its own."""
        if not outcomes:
            return self
        copy = self.but(outcomes=self.outcomes + tuple(outcomes))
        for make, made in self._digests.items():
            if isinstance(made, Growing):
                copy._digests[make] = made.with_more(outcomes)
        return copy

    def digest(self, make: Callable[[tuple[Outcome, ...]], T]) -> T:
        """What `make` works out from the outcomes, once for this snapshot and its copies."""
        if make not in self._digests:
            self._digests[make] = make(self.outcomes)
        return cast(T, self._digests[make])

    def once(self, make: Callable[["Snapshot"], T]) -> T:
        """What `make` works out from this very snapshot, for all the detectors that share it.

        A result may keep the snapshot that it was made from. So `make` gets a copy that refers to
        the results only weakly: a reference cycle would keep a whole pool in memory after its pass.
        """
        lent = vars(self).get("_lent")
        results = lent() if lent else None
        if results is None:
            results = self._shared
        if make not in results:
            copy = self.but()
            vars(copy)["_lent"] = weakref.ref(results)
            results[make] = make(copy)
        return cast(T, results[make])

    def view(self, make: Callable[[tuple[Ad, ...]], T]) -> T:
        """What `make` works out from the slots, once for this snapshot and its copies."""
        if make not in self._views:
            self._views[make] = make(self.slots)
        return cast(T, self._views[make])

    def answer(self, probe: Probe) -> tuple[Ad, ...] | None:
        """The ads that a probe brought, or None when that is unknown."""
        answer = self.answers.get(probe)
        return None if answer is None or answer.failure else answer.ads

    def record(self, probe: Probe) -> Ad:
        return self.answers.get(probe, Answer()).record

    def happened(self, *kinds: Event) -> list[LogEvent]:
        """The log events of these kinds, oldest first."""
        found = [place for kind in kinds for place in self._events_by_kind.get(kind, ())]
        return [self.events[index] for _, index in sorted(found)]

    def daemons(self, kind: str) -> Sequence[Ad]:
        """The ads of one type of daemon. A node's first slot stands for its startd."""
        if kind == "startd":
            return [slots[0] for slots in self.nodes.values()]
        return getattr(self, KINDS[kind].field) if kind in DAEMONS else ()

    def node_of(self, slot: str) -> str:
        """The startd of a slot that is known only by its name."""
        named = slot.partition("@")[2]
        return next((name for name in (slot, named) if name in self.nodes), host_in(slot))

    def fitting(self, fits: int) -> Iterator[Ad]:
        """The slots that a bit set such as `Shape.fits` stands for."""
        return (self.slots[index] for index in members(fits))

    def was_read(self, source: str) -> bool:
        return all(unread.source != source for unread in self.unread)

    def interval(self, knob: str) -> float:
        """One of HTCondor's timers, as this host's configuration has it."""
        return timer(knob, self.knobs)

    @property
    def wanted(self) -> int:
        """The bit set of the slots that some idle job fits."""
        return reduce(or_, (shape.fits for shape in self.shapes), 0)

    @property
    def answering(self) -> list[str]:
        """The addresses of the collectors that could be read."""
        return [each for each in self.pool.split(",") if self.was_read(f"collector:{each}")]

    @property
    def refilling(self) -> bool:
        """The collector has just started, so an ad that is missing means nothing."""
        return any(doubt.code == "collector-refilling" for doubt in self.doubts)

    @property
    def is_whole(self) -> bool:
        """It holds all of a live collector's ads, so one that is missing means something."""
        return self.live and not self.refilling and self.was_read("collector")

    @cached_property
    def fences(self) -> tuple[Fence, ...]:
        """Those in force, as the schedds and the nodes publish them."""
        return self.fences_at(*self.schedds)

    def fences_at(self, *schedds: Ad) -> tuple[Fence, ...]:
        """Those in force that these schedds, or the nodes, publish."""
        carriers = (*schedds, *self.view(_with_fences))
        return tuple(fence for fence in carried_by(carriers).values() if fence.ends > self.time)

    @cached_property
    def slot(self) -> Mapping[str, Ad]:
        return self.view(_by_name)

    @cached_property
    def schedd(self) -> Mapping[str, Ad]:
        """By `Ad.label`, as are `queues` and `Shape.schedd`."""
        return {ad.label: ad for ad in self.schedds}

    @cached_property
    def master(self) -> Mapping[str, Ad]:
        """By machine."""
        return {ad.machine: ad for ad in self.masters}

    @cached_property
    def nodes(self) -> Mapping[str, list[Ad]]:
        """Each startd's slots by `Ad.node`, the dynamic ones last."""
        return self.view(_by_node)

    @cached_property
    def machines(self) -> Mapping[str, list[Ad]]:
        """Each machine's slots, whichever of its startds they belong to."""
        return self.view(_by_machine)

    @cached_property
    def _views(self) -> dict[object, object]:
        return {}

    @cached_property
    def _digests(self) -> dict[object, object]:
        return {}

    @cached_property
    def _shared(self) -> _Results:
        return _Results()

    @cached_property
    def _events_by_kind(self) -> Mapping[Event, list[tuple[float, int]]]:
        events = defaultdict(list)
        for index, event in enumerate(self.events):
            events[event.event].append((event.time, index))
        return events


def _with_fences(slots: tuple[Ad, ...]) -> list[Ad]:
    return [slot for slot in slots if PUBLISHED in slot]


def _by_name(slots: tuple[Ad, ...]) -> Mapping[str, Ad]:
    return {ad.name: ad for ad in slots}


def _by_node(slots: tuple[Ad, ...]) -> Mapping[str, list[Ad]]:
    return _grouped(slots, lambda ad: ad.node)


def _by_machine(slots: tuple[Ad, ...]) -> Mapping[str, list[Ad]]:
    return _grouped(slots, lambda ad: ad.machine)


def _grouped(slots: tuple[Ad, ...], key: Callable[[Ad], str]) -> dict[str, list[Ad]]:
    groups = defaultdict(list)
    for ad in sorted(slots, key=lambda ad: ad.flag("DynamicSlot")):
        groups[key(ad)].append(ad)
    return dict(groups)
