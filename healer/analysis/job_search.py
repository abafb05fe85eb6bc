"""Running jobs that look wrong in their queue, each beside its slot as the startd shows it now.

The schedds name the jobs in the first round of a pass, and the startds are asked in the second. A
search costs a schedd a walk through its queue, so without a hint it is made rarely.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from healer.analysis.recurrence import in_turn
from healer.model.ad import NAMESAKE, Ad
from healer.model.findings import Memo
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Queue, Snapshot

TRIES, LEASE = "JobCurrentReconnectAttempt", "JobLeaseDuration"
# The later of these counts: a restarted schedd's shadow is born disconnected, and sets no date.
DISCONNECTED_AT = ("JobDisconnectedDate", "ShadowBday")
OF_CONNECTION = (TRIES, *DISCONNECTED_AT, LEASE)  # the attributes that a `Suspect` reads
_DEFAULT_LEASE = 2400
_MOST_NODES = 30  # that are asked in one pass


@dataclass(frozen=True)
class Suspect:
    """A job that a schedd has named."""

    schedd: Ad
    job: Ad
    node: str
    startd: Ad  # the node's first slot; empty if that is gone, or not healer's to ask
    answered: bool  # the startd has shown its slots
    slot: Ad  # the one of them that has the job, or empty

    def moment(self, attribute: str) -> float:
        """A time in the job's ad, on the collector's clock."""
        return self.job.count(attribute) - self.schedd.skew

    @property
    def lease(self) -> float:
        return self.job.count(LEASE) or _DEFAULT_LEASE

    @property
    def is_disconnected(self) -> bool:
        """The count of tries may be left from an earlier run, so the dates must agree."""
        lost, born = map(self.job.count, DISCONNECTED_AT)
        inherited = born > self.job.count("JobCurrentStartDate") + 1
        return self.job.count(TRIES) > 0 and (lost >= born or inherited)


@dataclass(frozen=True)
class LastSearch:
    time: float = 0  # when all schedds were last searched
    schedds: list[str] = field(default_factory=list)  # those that had such jobs in the last pass


class JobSearch(ABC):
    """Get a subclass with `snapshot.once`."""

    memory: Remembered[LastSearch]
    slots_asked: tuple[str, tuple[str, ...]]  # a constraint, and attributes beside the usual

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._last = snapshot, self.memory.recall(snapshot)
        self._all_due = abs(snapshot.time - self._last.time) >= snapshot.interval("UPDATE_INTERVAL")

    @abstractmethod
    def questions(self, schedd: Ad, queue: Queue, is_due: bool) -> Iterator[Probe]:
        """What to ask one schedd. `is_due`: it may be searched even without a hint."""

    def is_suspect(self, suspect: Suspect) -> bool:
        """What the questions' constraints could not decide."""
        return True

    def probes(self) -> Iterator[Probe]:
        return (probe for _, probe in self._questions)

    def follow_ups(self) -> Iterator[Probe]:
        return map(self._slots_probe, self.startds)

    def memo(self) -> Memo:
        time = self.snapshot.time if self._all_due else self._last.time
        return self.memory.keep(LastSearch(time, sorted({s.schedd.label for s in self.suspects})))

    @cached_property
    def suspects(self) -> list[Suspect]:
        answers = ((ad, self.snapshot.answer(probe) or ()) for ad, probe in self._questions)
        named = (self._beside_its_slot(schedd, job) for schedd, jobs in answers for job in jobs)
        return list(filter(self.is_suspect, named))

    @cached_property
    def startds(self) -> list[Ad]:
        """Those that are asked."""
        by_address = {each.startd.address: each.startd for each in self.suspects if each.startd}
        return in_turn(self.snapshot, list(by_address.values()))[:_MOST_NODES]

    def _beside_its_slot(self, schedd: Ad, job: Ad) -> Suspect:
        node = self.snapshot.node_of(job.text("RemoteHost"))
        known = self.snapshot.nodes.get(node)
        startd = known[0] if known and not known[0].foreign else Ad()
        slots = self.snapshot.answer(self._slots_probe(startd))
        claim = job.text("PublicClaimId"), job.job_id
        own = (s for s in slots or () if (s.text("PublicClaimId"), s.text("JobId")) == claim)
        if (slot := Ad(next(own, {}))) and NAMESAKE in startd:
            slot[NAMESAKE] = True
        return Suspect(schedd, job, node, startd, slots is not None, slot)

    def _slots_probe(self, startd: Ad) -> Probe:
        return Probe(Ask.SLOTS, startd.address, *self.slots_asked)

    @cached_property
    def _questions(self) -> list[tuple[Ad, Probe]]:
        return [
            (schedd, probe)
            for name, queue in self.snapshot.queues.items()
            if (schedd := self.snapshot.schedd.get(name))
            for probe in self.questions(schedd, queue, self._all_due or name in self._last.schedds)
        ]
