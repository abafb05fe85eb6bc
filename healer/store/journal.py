"""One pass's dealings with the store. A pass that is not recorded reads, and writes nothing."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from healer import expressions
from healer.errors import BadInput, StoreError
from healer.model.decisions import Decision
from healer.model.findings import Memo, Note, Party
from healer.model.history import Attempt, History, Hold
from healer.model.policies import Policy, selectors
from healer.model.situation import Situation
from healer.store import recordings, rescue
from healer.store.ledger import Ledger
from healer.store.state import Store


class Journal:
    def __init__(self, store: Store, ledger: Ledger | None = None) -> None:
        """Reads what earlier passes left. Without a ledger, the pass is not recorded."""
        self.store, self.ledger = store, ledger
        self.notes: tuple[Note, ...] = ()
        self.history = History()
        self._values: dict[str, Any] = {}
        try:
            if ledger:
                rescue.prepare(store)
            self._values = {key: store.value(key) for key in ("memory", "pool")}
            self.history = store.history(time.time())
        except StoreError as error:
            if ledger:
                raise
            text = f"Earlier actions and controls are not taken into account: {error}"
            self.notes += (Note("state-unread", Party("state", str(store.folder.path)), text),)

    def memory(self) -> dict[str, Any]:
        return self._values.get("memory") or {}

    def belongs_to(self, pool: str) -> None:
        """Attempts and quarantines mean nothing in another pool. Collectors may come and go."""
        known = self._values.get("pool")
        if not pool or known == pool:
            return
        if known and not set(known.split(",")) & set(pool.split(",")):
            raise BadInput(
                f"{self.store.folder.path} holds the state of the pool {known}, not of {pool}. "
                "Give each pool its own --state-dir"
            )
        if self.ledger:
            with self.store.transaction():
                self.store.set_value("pool", pool)

    def reviewed(self, attempts: Sequence[Attempt], lapsed: Iterable[tuple[Hold, str]]) -> History:
        history, gone = self.history, {}
        for hold, why in lapsed:
            gone[hold.target, hold.time] = hold
            self.notes += (
                Note(f"{hold.action}-dropped", hold.target, f"{hold.target.name}: {why}."),
            )
            if self.ledger:
                self.ledger.release(hold, "lapsed", why)
        if self.ledger and attempts:
            self.ledger.progress(attempts)
        changed = {attempt.id: attempt for attempt in attempts}
        self.history = replace(
            history,
            attempts=tuple(changed.get(attempt.id, attempt) for attempt in history.attempts),
            holds=tuple(gone.get((hold.target, hold.time), hold) for hold in history.holds),
        )
        return self.history

    def record(
        self,
        situation: Situation,
        decisions: Sequence[Decision],
        policies: Sequence[Policy],
        limit: int,
    ) -> None:
        if not (self.ledger and situation.findings and limit):
            return
        recording = recordings.Recording(
            recordings.FORMAT,
            situation,
            tuple(map(recordings.Decided.of, decisions)),
            expressions.named_by(policies),
            tuple(selectors(policies).values()),
        )
        if dropped := recordings.write(self.store.folder, recording, limit):
            with self.store.transaction():
                text = f"recordings/{', '.join(dropped)} exceeded recording_limit"
                self.ledger.audit("dropped", text=text)

    def end(
        self, decisions: Sequence[Decision], memos: Sequence[Memo], audit_limit: int
    ) -> History:
        if self.ledger and decisions:
            self.ledger.verdicts(decisions, self.store.history(time.time()))
        if memos:
            with self.store.transaction():
                self.store.set_value("memory", {memo.key: memo.data for memo in memos})
        with self.store.transaction():
            self.store.set_value("last-pass", time.time())
            self.store.forget_expired(time.time())
            self.store.forget_attempts(self.history, time.time())
        self.store.rotate_audit(audit_limit, time.time())
        return self.store.history(time.time())
