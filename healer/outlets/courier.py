"""Taking the stored notices to each receiver, in order, while the passes go on.

Each receiver has its own place in the one list of notices, so a dead one holds up no other. The
place moves only after the receiver has taken a message: a crash may repeat one, never lose one.
"""

import fcntl
import os
import socket
import time
from functools import partial
from typing import Any

from healer import log
from healer.condor.workers import Failed, Worker
from healer.model.report import Notice
from healer.model.words import DAY, amount
from healer.outlets.receivers import Receiver
from healer.present.notices import Message
from healer.store import audit
from healer.store.state import Store

PER_MESSAGE = 200
MOST_KEPT = 2000
_PLACES = "receivers"


class Courier:
    def __init__(self, store: Store, timeout: float) -> None:
        self.store = store
        self.timeout = timeout
        self.backlog = 0  # the notices that some receiver lacks
        self._sending: dict[Receiver, tuple[Worker[str | None], int]] = {}
        self._failing: dict[str, str] = {}
        self._lock: int | None = None

    @property
    def workers(self) -> list[Worker[str | None]]:
        return [worker for worker, _ in self._sending.values()]

    def dispatch(self, receivers: list[Receiver]) -> None:
        """Start a message to each receiver that lacks notices and is not being sent one."""
        self.collect()
        if not self._take_turn():
            return
        try:
            pool = self.store.value("pool") or "unknown"
            busy = {receiver.key for receiver in self._sending}
            for receiver, lacking in self._sort(receivers).items():
                if lacking and receiver.key not in busy:
                    # This also loads apprise, once, and not on the receiver's time.
                    if fault := receiver.fault():
                        self._taken(receiver, fault)
                        continue
                    numbers, notices = zip(*lacking[:PER_MESSAGE], strict=True)
                    send = partial(receiver.send, Message(notices, pool, socket.gethostname()))
                    self._sending[receiver] = Worker(send, self.timeout), numbers[-1]
        finally:
            self._end_turn()

    def collect(self) -> bool:
        """Record the messages that have ended, without waiting. True if one was taken."""
        served = False
        try:
            for receiver, (worker, last) in list(self._sending.items()):
                if worker.done():
                    del self._sending[receiver]
                    if self._taken(receiver, worker.result()):
                        self._advance(receiver, last)
                        served = True
        finally:
            self._end_turn()
        return served

    def _taken(self, receiver: Receiver, result: str | Failed | None) -> bool:
        if result is None:
            self._failing.pop(receiver.key, None)
            log.info("notices delivered", receiver=receiver.name)
            return True
        problem = result.text if isinstance(result, Failed) else result
        if self._failing.get(receiver.key) != problem:
            log.warning("notices kept for later", receiver=receiver.name, error=problem)
        self._failing[receiver.key] = problem
        return False

    def _advance(self, receiver: Receiver, last: int) -> None:
        with self.store.transaction():
            record = self._record()
            if last <= record["newest"]:  # a rebuilt state numbers its notices anew
                record["places"][receiver.key] = [last, time.time()]
                self.store.set_value(_PLACES, record)

    def _record(self) -> dict[str, Any]:
        """`places`: for each receiver, the last notice that it has, and when it was configured."""
        return self.store.value(_PLACES) or {"newest": 0, "places": {}}

    def _sort(self, receivers: list[Receiver]) -> dict[Receiver, list[tuple[int, Notice]]]:
        """What each receiver lacks. What none does is forgotten."""
        now = time.time()
        with self.store.transaction():
            record = self._record()
            # A run by hand may lack the service's receivers, and must not cost them their notices.
            places = {key: at for key, at in record["places"].items() if at[1] > now - DAY}
            for receiver in receivers:
                # A new receiver is not told the past.
                known = record["places"].get(receiver.key, [record["newest"]])
                places[receiver.key] = [known[0], now]
            everyone_has = min((at[0] for at in places.values()), default=record["newest"])
            kept = self.store.notices(everyone_has)
            newest = max(record["newest"], kept[-1][0] if kept else 0)
            if places and len(kept) > MOST_KEPT:
                lost = f"{amount(len(kept) - MOST_KEPT, 'notice')} that a receiver never took"
                self.store.audit(audit.line(now, "dropped", "healer", text=lost))
                log.error("notices dropped", text=lost)
                everyone_has, kept = kept[-MOST_KEPT - 1][0], kept[-MOST_KEPT:]
            self.store.forget_notices(everyone_has if places else newest)
            self.store.set_value(_PLACES, {"newest": newest, "places": places})
        lacking = {
            receiver: [each for each in kept if each[0] > places[receiver.key][0]]
            for receiver in receivers
        }
        self.backlog = max(map(len, lacking.values()), default=0)
        return lacking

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
