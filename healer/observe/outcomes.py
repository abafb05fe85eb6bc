"""The recent record of outcomes, kept up to date from the schedds.

Each reading asks only for what has ended since the last. A new process reads a little way back, so
that a first report is useful. The schedds know of every node, even one that healer may not ask.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from healer.analysis import ends
from healer.analysis.attempts import site_of
from healer.condor import attempts, workers
from healer.model.ad import Ad
from healer.model.findings import Note, Party, Unread
from healer.model.outcomes import WINDOW, Outcome
from healer.model.snapshot import Queue, Snapshot
from healer.model.words import HOUR

MOST = 100_000  # outcomes, in the whole pool
_FIRST_READING, _READING, _LEAST_READING = 5000, 20_000, 500  # from one schedd's history
_FROM_QUEUE = 1000
_OVERLAP = 10  # seconds; a shadow dates a change before the queue has it
_TOLD_FOR = 600  # seconds for which a reading that was cut short is noted
_EPOCHS_ASKED_AGAIN = HOUR
_BETWEEN_WALKS = 300  # seconds, through a large queue


@dataclass(frozen=True)
class _Place:
    """How far one schedd has been read."""

    history: str = ""  # the kind that it keeps: "epochs", "jobs" or ""
    # The two newest records. The next reading stops at the second, and so must bring the first.
    newest: Sequence[Ad] = ()
    limit: int = _FIRST_READING
    queue: float = 0  # when that was searched, by the schedd's clock
    ask_for_epochs: float = 0  # when to do so again, if it has none
    cut_short: float = 0  # when a reading last left attempts out


@dataclass(frozen=True)
class _Reading:
    outcomes: list[Outcome]  # oldest first, with a slot's name in place of its node
    holds: list[Ad]
    place: _Place


class Record:
    """Lives as long as the process."""

    def __init__(self) -> None:
        self._outcomes: tuple[Outcome, ...] = ()  # in the order in which they were read
        self._keys: set[tuple[str, int, int, int]] = set()
        self._places: dict[str, _Place] = defaultdict(_Place)  # by schedd

    def update(self, snapshot: Snapshot, timeout: float, *, holds: bool = True) -> Snapshot:
        """The snapshot with the record, read up to now from each schedd that answers.

        Given the snapshot of the last update, it only adds what is new, which costs little.
        """
        tasks = {
            name: partial(_read, snapshot.schedd[name], self._places[name], queue, holds=holds)
            for name, queue in snapshot.queues.items()
            if name in snapshot.schedd
        }
        unread, notes, held, new = [], list[Note](), [], list[Outcome]()
        for name, reading in workers.run_all(tasks, timeout).items():
            place = self._places[name]
            if isinstance(reading, workers.Failed):
                # It is made again from the same place, but shorter, in case its length was why.
                self._places[name] = replace(place, limit=max(place.limit // 2, _LEAST_READING))
                unread.append(Unread(f"outcomes:{name}", reading.failure, reading.text))
                continue
            self._places[name] = reading.place
            new += self._unknown(reading.outcomes, snapshot)
            held += [Ad(group, ScheddName=name) for group in reading.holds]
            notes += _notes(Party("schedd", name), reading.place)
        if snapshot.outcomes is self._outcomes and 0 < len(self._outcomes) < MOST + _READING:
            snapshot = snapshot.with_later(new)
        else:
            snapshot = snapshot.but(outcomes=self._recent([*self._outcomes, *new]))
        self._outcomes = snapshot.outcomes
        return snapshot.but(
            with_epochs=frozenset(name for name in tasks if self._places[name].history == "epochs"),
            holds=tuple(held) if holds else snapshot.holds,
            unread=(*snapshot.unread, *unread),
            notes=(*snapshot.notes, *notes),
        )

    def _unknown(self, outcomes: Sequence[Outcome], snapshot: Snapshot) -> Iterator[Outcome]:
        for new in outcomes:
            if new.key not in self._keys:
                names = (new.schedd, snapshot.node_of(new.node), new.user, new.reason)
                schedd, node, user, reason = map(sys.intern, names)
                site = site_of(snapshot, node)
                kept = new._replace(schedd=schedd, node=node, user=user, reason=reason, site=site)
                self._keys.add(kept.key)
                yield kept

    def _recent(self, outcomes: list[Outcome]) -> tuple[Outcome, ...]:
        """The others are forgotten."""
        oldest, latest = time.time() - WINDOW, outcomes[-MOST:]
        old = [each for each in latest if each.ended < oldest]
        self._keys.difference_update(each.key for each in (*outcomes[:-MOST], *old))
        return tuple([each for each in latest if each.ended >= oldest] if old else latest)


def _notes(schedd: Party, place: _Place) -> Iterator[Note]:
    if not place.history:
        text = "It serves no history of its jobs, so nodes that fail them may go unseen."
        yield Note("no-history", schedd, text)
    if time.time() - place.cut_short < _TOLD_FOR:
        text = (
            "More jobs had ended than its history holds, or than healer reads at once. The older "
            "ones were not judged. MAX_EPOCH_HISTORY_LOG and MAX_HISTORY_LOG set what it holds."
        )
        yield Note("history-cut-short", schedd, text)


def _read(schedd: Ad, before: _Place, queue: Queue, *, holds: bool) -> _Reading:
    address, now = schedd.address, time.time() + schedd.skew
    oldest, returned, searched = now - WINDOW, [], before.queue
    # Beside epochs, the queue adds only the attempts whose shadow died before it wrote one.
    # It comes first, so that a job which moves on meanwhile is found in the history.
    if queue.is_small or before.history != "epochs" or abs(now - searched) >= _BETWEEN_WALKS:
        returned = attempts.returned(address, max(searched, oldest), _FROM_QUEUE)
        searched = now - _OVERLAP
    ads, place = _history(address, before, oldest)
    if len(returned) == _FROM_QUEUE and place.history != "epochs":
        place = replace(place, cut_short=time.time())
    # Of two ads for one attempt, the history's first is kept: it was written as the attempt ended.
    ended = [
        ends.outcome(job, schedd.label, slot, schedd.skew)
        for job in (*reversed(ads), *returned)
        if (slot := ends.slot_of(job))
    ]
    held = attempts.holds(address) if holds and queue.held else []
    return _Reading(ended, held, replace(place, queue=searched))


def _history(address: str, place: _Place, oldest: float) -> tuple[list[Ad], _Place]:
    """What is new, newest first, and the place after that."""
    now, known = time.time(), place.newest[1] if len(place.newest) > 1 else None
    kind, ads = "epochs", None
    if now >= place.ask_for_epochs:
        ads = attempts.epochs(
            address, oldest, place.limit, known if place.history == kind else None
        )
        place = replace(place, ask_for_epochs=now + _EPOCHS_ASKED_AGAIN if ads is None else 0)
    if ads is None:
        ads = attempts.job_history(address, place.limit, known if place.history == "jobs" else None)
        kind, ads = ("", []) if ads is None else ("jobs", ads)
    before = place.newest if kind == place.history else ()
    records = {attempts.same_record(ad): ad for ad in (*ads, *before)}
    if ads and before and _date(before[0]) >= oldest:
        cut_short = attempts.same_record(before[0]) not in map(attempts.same_record, ads)
    else:
        cut_short = len(ads) == place.limit and _date(ads[-1]) >= oldest
    newest, when = list(records.values())[:2], now if cut_short else place.cut_short
    return ads, replace(place, history=kind, newest=newest, limit=_READING, cut_short=when)


def _date(record: Ad) -> float:
    return record.count("EpochWriteDate") or record.count("EnteredCurrentStatus")
