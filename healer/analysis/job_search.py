"""Running jobs that look wrong in their queue, each beside its slot as the startd shows it now.

The schedds name the jobs in the first round of a pass, and the startds are asked in the second. A
search costs a schedd a walk through its queue, so without a hint it is made rarely.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from healer.model.ad import NAMESAKE, Ad
from healer.model.findings import Memo
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Queue, Snapshot

_MOST_NODES = 30  # that are asked in one pass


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

    def is_suspect(self, job: Ad) -> bool:
        """What the questions' constraints could not decide."""
        return True

    def probes(self) -> Iterator[Probe]:
        return (probe for _, probe in self._questions)

    def follow_ups(self) -> Iterator[Probe]:
        return (Probe(Ask.SLOTS, startd.address, *self.slots_asked) for startd in self.startds)

    def memo(self) -> Memo:
        time = self.snapshot.time if self._all_due else self._last.time
        return self.memory.keep(LastSearch(time, sorted({ad.label for ad, _ in self.suspects})))

    @cached_property
    def suspects(self) -> list[tuple[Ad, Ad]]:
        """Each job, after its schedd."""
        answers = ((ad, self.snapshot.answer(probe) or ()) for ad, probe in self._questions)
        return [(schedd, job) for schedd, jobs in answers for job in filter(self.is_suspect, jobs)]

    @cached_property
    def startds(self) -> list[Ad]:
        """Those that are asked."""
        by_address = {ad.address: ad for _, job in self.suspects if (ad := self.startd(job))}
        return list(by_address.values())[:_MOST_NODES]

    def startd(self, job: Ad) -> Ad:
        """The first slot of the job's node; empty if that is gone, or not healer's to ask."""
        slots = self.snapshot.nodes.get(self.snapshot.node_of(job.text("RemoteHost")))
        return slots[0] if slots and not slots[0].foreign else Ad()

    def slot(self, job: Ad) -> Ad | None:
        """Empty if the startd does not have the job, and None if it has not said."""
        startd, claim = self.startd(job), (job.text("PublicClaimId"), job.job_id)
        slots = self.snapshot.answer(Probe(Ask.SLOTS, startd.address, *self.slots_asked))
        for slot in slots or ():
            if (slot.text("PublicClaimId"), slot.text("JobId")) == claim:
                return Ad({**slot, NAMESAKE: True} if NAMESAKE in startd else slot)
        return None if slots is None else Ad()

    @cached_property
    def _questions(self) -> list[tuple[Ad, Probe]]:
        return [
            (schedd, probe)
            for name, queue in self.snapshot.queues.items()
            if (schedd := self.snapshot.schedd.get(name))
            for probe in self.questions(schedd, queue, self._all_due or name in self._last.schedds)
        ]
