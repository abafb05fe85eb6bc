"""Opening the state for writing, and rebuilding it from the audit log if it is damaged or gone."""

import contextlib
import time
from pathlib import Path

from healer import log
from healer.model.history import Attempt, Hold, Silence
from healer.store import audit, clock, codec
from healer.store.state import NAME, Damaged, Row, Store

_ROWS: dict[str, type[Row]] = {"attempt": Attempt, "hold": Hold, "silence": Silence}


def prepare(store: Store) -> None:
    """Call before anything is written."""
    with store.folder.locked("rescue"):
        store.close()  # the file may have been replaced
        try:
            store.check()
            with store.transaction():  # also writes the audit lines that a crash left queued
                store.upgrade()
            if store.value("created") is None:
                _rebuild(store, None)
        except Damaged as damage:
            store.close()
            aside = store.folder.path / f"{NAME}.damaged-{time.time_ns()}"
            with store.folder.writing():
                (store.folder.path / NAME).rename(aside)
                with contextlib.suppress(FileNotFoundError):
                    (store.folder.path / f"{NAME}-journal").rename(Path(f"{aside}-journal"))
            _rebuild(store, f"{damage}. It is kept as {aside.name}")


def _rebuild(store: Store, damage: str | None) -> None:
    now, records = time.time(), 0
    with store.transaction():
        for record in audit.read(store.folder.path):
            records += 1
            for key in _ROWS.keys() & record.keys():
                with contextlib.suppress(Exception):
                    store.save(codec.typed(record[key], _ROWS[key]))
            if "pool" in record:
                store.set_value("pool", record["pool"])
        store.set_value("created", now)
        if damage and not records:
            store.set_value("budgets-lost", {"time": now, "mark": clock.mark()})
        if damage or records:
            text = f"{damage or f'{NAME} was missing'}; attempts, quarantines and silences were "
            text += (
                "rebuilt from the audit log" if records else "lost, so nothing is sent for an hour"
            )
            store.audit(audit.line(now, "state-rebuilt", "healer", text=text))
            log.error("state rebuilt", text=text)
