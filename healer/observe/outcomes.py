"""The recent record of outcomes, kept up to date from the schedds.

Each reading asks only for what has ended since the last. A new process reads a little way back, so
that a first report is useful. The schedds know of every node, even one that healer may not ask.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from healer.analysis import ends
from healer.condor import attempts, workers
from healer.model.ad import Ad
from healer.model.findings import Note, Party, Unread
from healer.model.outcomes import WINDOW, Outcome
from healer.model.snapshot import Queue, Snapshot
from healer.model.words import HOUR

MOST = 100_000  # outcomes, in the whole pool
_FIRST_READING, _READING = 5000, 20_000  # from one schedd's history
_FROM_QUEUE = 1000
_OVERLAP = 10  # seconds; a shadow dates its record before it writes it
_EPOCHS_ASKED_AGAIN = HOUR
_BETWEEN_WALKS = 300  # seconds, through a large queue


@dataclass(frozen=True)
class _Place:
    """How far one schedd has been read, by its own clock."""

    history: float = 0
    queue: float = 0
    newest: Ad | None = None  # of its epochs


@dataclass(frozen=True)
class _Reading:
    outcomes: list[Outcome]  # oldest first, with a slot's name in place of its node
    history: str  # the kind that the schedd keeps: "epochs", "jobs" or ""
    holds: list[Ad]
    newest: Ad | None


class Record:
    """Lives as long as the process."""

    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, int, int, int], Outcome] = {}
        self._places: dict[str, _Place] = {}  # by schedd
        self._no_epochs: dict[str, float] = {}

    def update(self, snapshot: Snapshot, timeout: float, *, holds: bool = True) -> Snapshot:
        """The snapshot with the record, read up to now from each schedd that answers."""
        now = time.time()
        schedds = [ad for ad in snapshot.schedds if ad.label in snapshot.queues]
        tasks, walked = {}, set()
        for ad in schedds:
            place, queue = self._places.get(ad.label, _Place()), snapshot.queues[ad.label]
            epochs = now > self._no_epochs.get(ad.label, 0) + _EPOCHS_ASKED_AGAIN
            if walk := _walk_is_due(place, queue, now + ad.skew):
                walked.add(ad.label)
            held_too = holds and queue.held > 0
            tasks[ad.label] = partial(_read, ad, place, epochs=epochs, walk=walk, holds=held_too)
        unread, notes, held, with_epochs = [], [], [], set()
        for name, reading in workers.run_all(tasks, timeout).items():
            # Also after a failure: a record that cannot be read must not stop every later reading.
            until = now + snapshot.schedd[name].skew - _OVERLAP
            self._places[name] = _Place(
                until,
                until if name in walked else self._places[name].queue,
                None if isinstance(reading, workers.Failed) else reading.newest,
            )
            if isinstance(reading, workers.Failed):
                unread.append(Unread(f"outcomes:{name}", reading.failure, reading.text))
                continue
            self._add(reading.outcomes, snapshot)
            held += [Ad(group, ScheddName=name) for group in reading.holds]
            if reading.history == "epochs":
                with_epochs.add(name)
            elif now > self._no_epochs.get(name, 0) + _EPOCHS_ASKED_AGAIN:
                self._no_epochs[name] = now
            if not reading.history:
                text = "It serves no history of its jobs, so nodes that fail them may go unseen."
                notes.append(Note("no-history", Party("schedd", name), text))
        self._forget(now)
        return snapshot.but(
            outcomes=tuple(self._outcomes.values()),
            with_epochs=frozenset(with_epochs),
            holds=tuple(held) if holds else snapshot.holds,
            unread=(*snapshot.unread, *unread),
            notes=(*snapshot.notes, *notes),
        )

    def _add(self, outcomes: Sequence[Outcome], snapshot: Snapshot) -> None:
        for new in outcomes:
            if new.key not in self._outcomes:
                names = (new.schedd, snapshot.node_of(new.node), new.user, new.reason)
                schedd, node, user, reason = map(sys.intern, names)
                kept = new._replace(schedd=schedd, node=node, user=user, reason=reason)
                self._outcomes[kept.key] = kept

    def _forget(self, now: float) -> None:
        for key in list(islice(self._outcomes, max(0, len(self._outcomes) - MOST))):
            del self._outcomes[key]
        for key in [key for key, kept in self._outcomes.items() if kept.ended < now - WINDOW]:
            del self._outcomes[key]


def _walk_is_due(place: _Place, queue: Queue, now: float) -> bool:
    """Beside epochs, the queue adds only the attempts whose shadow died before it wrote one."""
    return queue.is_small or not place.newest or abs(now - place.queue) >= _BETWEEN_WALKS


def _read(schedd: Ad, place: _Place, *, epochs: bool, walk: bool, holds: bool) -> _Reading:
    address, limit = schedd.address, _READING if place.history else _FIRST_READING
    oldest = time.time() + schedd.skew - WINDOW
    since = max(place.history, oldest)
    # The queue comes first, so that a job which moves on meanwhile is found in the history.
    returned = attempts.returned(address, max(place.queue, oldest), _FROM_QUEUE) if walk else []
    ads = attempts.epochs(address, since, limit, place.newest) if epochs else None
    history, newest = "epochs", None if ads is None else next(iter(ads), place.newest)
    if ads is None:
        ads = attempts.finished(address, since, limit)
        history = "" if ads is None else "jobs"
    # Of two ads for one attempt, the history's first is kept: it was written as the attempt ended.
    ended = [
        ends.outcome(job, schedd.label, slot, schedd.skew)
        for job in (*reversed(ads or ()), *returned)
        if (slot := ends.slot_of(job))
    ]
    return _Reading(ended, history, attempts.holds(address) if holds else [], newest)
