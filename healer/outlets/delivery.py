"""Taking the stored notices to each receiver, in order, while the passes go on.

Each receiver has its own place in the one list of notices, so a dead one holds up no other. The
place moves only after the receiver has answered: a crash may repeat a message, never lose one.
"""

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from functools import partial

from healer import log
from healer.condor.workers import Failed, Worker
from healer.errors import StoreError
from healer.model.words import DAY, amount
from healer.outlets import RECEIVERS
from healer.outlets.progress import Numbered, Progress
from healer.outlets.receivers import Receiver, Refusal
from healer.present.notices import Message
from healer.store import audit
from healer.store.state import Store

PER_MESSAGE = 200
MOST_KEPT = 2000


@dataclass
class _Record:
    """What the state holds about deliveries."""

    newest: int = 0
    places: dict[str, Progress] = field(default_factory=dict)  # by the receiver's key
    dropped: int = 0


class Delivery:
    def __init__(self, store: Store, timeout: float, pasteable: Callable[[str], str] = str) -> None:
        self._pasteable = pasteable
        self.store = store
        self.timeout = timeout
        self.backlog = 0  # the notices that some receiver lacks
        self._sending: dict[Receiver, tuple[Worker[Refusal | None], Sequence[Numbered]]] = {}
        self._dropped = 0
        self._failing: dict[str, str] = {}
        self._held: set[str] = set()  # receivers that have had their try since the last pass
        self._lock: int | None = None

    @property
    def workers(self) -> list[Worker[Refusal | None]]:
        return [worker for worker, _ in self._sending.values()]

    @property
    def dropped(self) -> int:
        """How many notices have been given up, for one receiver or for all."""
        with contextlib.suppress(StoreError):
            self._dropped = self._load().dropped
        return self._dropped

    def renew(self) -> None:
        """Give the receivers that have failed another try. Call it once a pass."""
        self._held.clear()

    def dispatch(self, receivers: list[Receiver]) -> None:
        """Start a message to each receiver that lacks notices and can be sent one now."""
        self.collect()
        if not self._take_turn():
            return
        try:
            pool = self.store.value("pool") or "unknown"
            busy = {receiver.key for receiver in self._sending} | self._held
            for receiver, batch in self._next_messages(receivers, busy).items():
                # This also loads apprise, once, and not on the receiver's time.
                if fault := receiver.fault():
                    self._complain(receiver, fault)
                    continue
                notices = [notice for _, notice in batch]
                message = Message(notices, pool, socket.gethostname(), self._pasteable)
                worker = Worker(partial(receiver.send, message), self.timeout)
                self._sending[receiver] = worker, batch
        finally:
            self._end_turn()

    def collect(self) -> bool:
        """Record the messages that have ended, without waiting. True if more can be sent now."""
        more = False
        try:
            for receiver, (worker, batch) in list(self._sending.items()):
                if worker.done():
                    del self._sending[receiver]
                    result = worker.result()
                    refusal = Refusal(result.text) if isinstance(result, Failed) else result
                    if self._settle(receiver, batch, refusal):
                        more = True
                    else:
                        self._held.add(receiver.key)
        finally:
            self._end_turn()
        return more

    def _settle(
        self, receiver: Receiver, batch: Sequence[Numbered], refusal: Refusal | None
    ) -> bool:
        """Record one answer. False if the receiver is to be left until the next pass."""
        numbers, more = [number for number, _ in batch], True
        with self.store.transaction():
            record = self._load()
            progress = record.places.get(receiver.key)
            if progress is None or numbers[-1] > record.newest:
                return False  # a rebuilt state numbers its notices anew
            if refusal is None:
                progress.taken(numbers)
                self._failing.pop(receiver.key, None)
                self._delivered(receiver, batch)
            else:
                after = progress.lacking(self.store.notices(numbers[-1]))
                later = any(receiver.wants(notice) for _, notice in after)
                more = progress.refused(numbers, refusal, time.time(), later)
                if progress.last < numbers[0]:
                    self._complain(receiver, refusal.text)
                else:
                    notice = batch[0][1]
                    what = f"the notice that {notice.incident} was {notice.event}"
                    self._drop(record, 1, f"{receiver.name} refuses {what}: {refusal.text}")
            self._save(record)
        return more

    def _delivered(self, receiver: Receiver, batch: Sequence[Numbered]) -> None:
        log.info("notices delivered", receiver=receiver.name)
        for incident, event in {notice.incident: notice.event for _, notice in batch}.items():
            fields = {
                "incident": incident,
                "text": f"{receiver.name} received the notice ({event})",
            }
            self.store.audit(audit.line(time.time(), "delivered", "healer", **fields))

    def _complain(self, receiver: Receiver, problem: str) -> None:
        if self._failing.get(receiver.key) != problem:
            log.warning("notices kept for later", receiver=receiver.name, error=problem)
        self._failing[receiver.key] = problem

    def _drop(self, record: _Record, count: int, why: str) -> None:
        record.dropped += count
        self.store.audit(audit.line(time.time(), "dropped", "healer", text=why))
        log.error("notices dropped", text=why)

    def _load(self) -> _Record:
        stored = self.store.value(RECEIVERS) or {}
        places = {key: Progress(*at) for key, at in stored.get("places", {}).items()}
        return _Record(stored.get("newest", 0), places, stored.get("dropped", 0))

    def _save(self, record: _Record) -> None:
        places = {key: astuple(progress) for key, progress in record.places.items()}
        self.store.set_value(RECEIVERS, vars(record) | {"places": places})

    def _next_messages(
        self, receivers: list[Receiver], busy: set[str]
    ) -> dict[Receiver, Sequence[Numbered]]:
        now, messages = time.time(), {}
        with self.store.transaction():
            record = self._load()
            _enrol(record, receivers, now)
            kept = self._trim(record)
            self.backlog = 0
            for receiver in receivers:
                progress = record.places[receiver.key]
                lacking = [each for each in progress.lacking(kept) if receiver.wants(each[1])]
                if not lacking:  # or what it does not want would be kept for it
                    progress.move_past(record.newest)
                self.backlog = max(self.backlog, len(lacking))
                if lacking and receiver.key not in busy and not progress.resting(now):
                    messages[receiver] = progress.next_message(lacking)[:PER_MESSAGE]
            self._save(record)
        return messages

    def _trim(self, record: _Record) -> list[Numbered]:
        """The notices that some receiver lacks. The others are forgotten."""
        everyone_has = min((each.last for each in record.places.values()), default=record.newest)
        kept = self.store.notices(everyone_has)
        record.newest = max(record.newest, kept[-1][0] if kept else 0)
        if record.places and (excess := len(kept) - MOST_KEPT) > 0:
            self._drop(record, excess, f"{amount(excess, 'notice')} that could never be delivered")
            everyone_has, kept = kept[excess - 1][0], kept[excess:]
        self.store.forget_notices(everyone_has if record.places else record.newest)
        return kept

    def _take_turn(self) -> bool:
        """False while another process delivers from this state folder."""
        if self._lock is None:
            with self.store.folder.writing():
                lock = self.store.folder.open("notices.lock")
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._lock = lock
            except (BlockingIOError, PermissionError):
                os.close(lock)
        return self._lock is not None

    def _end_turn(self) -> None:
        if self._lock is not None and not self._sending:
            os.close(self._lock)
            self._lock = None


def _enrol(record: _Record, receivers: list[Receiver], now: float) -> None:
    for receiver in receivers:
        # A new receiver is not told the past.
        record.places.setdefault(receiver.key, Progress(record.newest, now)).configured = now
    # A run by hand may lack the service's receivers, and must not cost them their notices.
    record.places = {key: at for key, at in record.places.items() if at.configured > now - DAY}
