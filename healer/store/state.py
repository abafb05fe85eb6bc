"""state.db: what healer must remember, in SQLite.

Audit lines are queued in the same transaction as the change that they tell of, and then moved to
the audit log, so that no crash leaves one without the other.
"""

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from healer.errors import BadInput, StoreError
from healer.model.findings import Note, Party
from healer.model.history import Approval, Attempt, History, Hold, Incident, Progress, Silence
from healer.model.repairs import Repair, Rollout
from healer.model.report import Notice
from healer.model.words import DAY, HOUR
from healer.store import audit, clock, codec, migrations
from healer.store.folder import Folder

T = TypeVar("T")
Row = Incident | Attempt | Hold | Silence | Approval | Repair | Rollout

FORMAT = 3
NAME = "state.db"
_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS records (
        kind TEXT, key TEXT, expires REAL, body TEXT NOT NULL, PRIMARY KEY (kind, key));
    CREATE TABLE IF NOT EXISTS notices (
        number INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS unwritten (number INTEGER PRIMARY KEY, line TEXT NOT NULL);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Damaged(StoreError):
    """state.db is not what healer wrote."""


@dataclass(frozen=True)
class Past:
    """What earlier passes have left for this one."""

    history: History = field(default_factory=History)
    memory: dict[str, Any] = field(default_factory=dict)  # the detectors' Memos
    pool: str = ""
    notes: tuple[Note, ...] = ()  # that it could not be read


class Store:
    """Opened at first use. A store that is not `writable` never changes the folder."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self.folder = Folder(path)
        self.writable = writable
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self.close()
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in _DAMAGE or "no such" in str(error):
                raise Damaged(f"{self.folder.path / NAME} is damaged: {error}") from error
            raise StoreError(
                f"cannot use {self.folder.path / NAME}: {error}. Without its record healer sends "
                "nothing; mend the folder, or name another with --state-dir"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        path = self.folder.path / NAME
        if self.writable:
            with self.folder.writing():
                os.close(self.folder.open(NAME))
        try:
            there = path.stat().st_size > 0
        except FileNotFoundError:
            there = False
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror}") from error
        mode = "rw" if self.writable else "ro"
        uri = f"{path.absolute().as_uri()}?mode={mode}" if there or self.writable else ":memory:"
        db = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise BadInput(
                f"{path} has format {version}, from a newer healer; this one reads {FORMAT}"
            )
        if self.writable:  # not WAL, whose readers must be able to write to the folder
            db.execute("PRAGMA journal_mode = TRUNCATE")
            db.execute("PRAGMA synchronous = FULL")
        if version == 0:
            db.executescript(_TABLES)
        return db

    def _sql(self, statement: str, *values: Any) -> list[Any]:
        with self._errors():
            self._connection = self._connection or self._connect()
            return self._connection.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Durable, and in the audit log, once it ends."""
        with self._atomic():
            yield
        if self._sql("SELECT 1 FROM unwritten LIMIT 1"):
            with self._atomic():
                lines = self._sql("SELECT line FROM unwritten ORDER BY number")
                audit.append(self.folder, [line for (line,) in lines])
                self._sql("DELETE FROM unwritten")

    @contextlib.contextmanager
    def _atomic(self) -> Iterator[None]:
        try:
            self._sql("BEGIN IMMEDIATE")
            yield
            self._sql("COMMIT")
        except BaseException:
            self.close()  # which rolls back
            raise

    def audit(self, line: str) -> None:
        self._sql("INSERT INTO unwritten (line) VALUES (?)", line)

    def rotate_audit(self, limit: int, now: float) -> None:
        with self.transaction():
            if not self._sql("SELECT 1 FROM unwritten LIMIT 1"):
                for line in audit.rotate(self.folder, limit, now):
                    self.audit(line)

    def _put(self, kind: str, key: str, body: str, expires: float | None = None) -> None:
        self._sql("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", kind, key, expires, body)

    def _all(self, kind: str, model: type[T], now: float) -> list[T]:
        query = "SELECT body FROM records WHERE kind = ? AND (expires IS NULL OR expires > ?)"
        return [_load(body, model) for (body,) in self._sql(query, kind, now)]

    def save(self, row: Row) -> None:
        kind, key, expires = _place(row)
        if isinstance(row, Incident) and row.closed is not None:
            self._sql("DELETE FROM records WHERE kind = 'incident' AND key = ?", key)
            name = row.finding.key
            before = self._sql("SELECT body FROM records WHERE kind = 'episodes' AND key = ?", name)
            count = int(before[0][0]) + 1 if before else 1
            self._put("episodes", name, str(count), row.closed + 400 * DAY)
        self._put(kind, key, codec.dumps(row), expires)

    def delete(self, row: Row) -> None:
        self._sql("DELETE FROM records WHERE kind = ? AND key = ?", *_place(row)[:2])

    def forget_expired(self, now: float) -> None:
        self._sql("DELETE FROM records WHERE expires < ?", now)

    def value(self, key: str) -> Any:
        found = self._sql("SELECT body FROM records WHERE kind = 'value' AND key = ?", key)
        return _load(found[0][0], Any) if found else None

    def set_value(self, key: str, value: Any) -> None:
        self._put("value", key, json.dumps(value, separators=(",", ":")))

    def recall(self) -> Past:
        """A store that is only read does without a state that it cannot read, and says so."""
        try:
            memory, pool = self.value("memory"), self.value("pool")
            return Past(self.history(time.time()), memory or {}, pool or "")
        except StoreError as error:
            if self.writable:
                raise
            text = f"Earlier actions and controls are not taken into account: {error}"
            return Past(notes=(Note("state-unread", Party("state", str(self.folder.path)), text),))

    def check_pool(self, past: Past, pool: str) -> None:
        """Attempts and holds mean nothing in another pool. Collectors may come and go."""
        if past.pool and pool and not set(past.pool.split(",")) & set(pool.split(",")):
            raise BadInput(
                f"{self.folder.path} holds the state of the pool {past.pool}, not of {pool}. "
                "Give each pool its own --state-dir"
            )

    def history(self, now: float) -> History:
        holds = map(_hold_on_todays_clock, self._all("hold", Hold, now))
        incidents = self._all("incident", Incident, now)
        attempts = map(_on_todays_clock, self._all("attempt", Attempt, now))
        lost = self.value("budgets-lost")
        episodes = self._sql("SELECT key, body FROM records WHERE kind = 'episodes'")
        history = History(
            {incident.finding.key: incident for incident in incidents},
            tuple(sorted(attempts, key=lambda attempt: attempt.time)),
            tuple(sorted(holds, key=lambda hold: hold.time)),
            tuple(self._all("silence", Silence, now)),
            tuple(self._all("approval", Approval, now)),
            self.folder.pause(now),
            {key: _load(count, int) for key, count in episodes},
            lost and lost["time"] + clock.moved_since(lost["time"], lost["mark"]),
            repairs=tuple(sorted(self._all("repair", Repair, now), key=lambda repair: repair.id)),
            rollouts=tuple(self._all("rollout", Rollout, now)),
        )
        return migrations.history(history, self._format())

    def upgrade(self) -> None:
        """Bring an older format up to date. Call inside a transaction."""
        if self._format() < FORMAT:
            history = self.history(time.time())
            rows: list[Row] = [*history.incidents.values(), *history.approvals]
            for row in rows:
                self.save(row)
            self._sql(f"PRAGMA user_version = {FORMAT}")

    def _format(self) -> int:
        return int(self._sql("PRAGMA user_version")[0][0])

    def forget_attempts(self, history: History, now: float) -> None:
        """Those that no budget, cooldown or ladder needs. The audit log keeps them."""
        is_open = {incident.id for incident in history.incidents.values()}
        for attempt in history.attempts:
            routine = attempt.proven and attempt.progress is not Progress.HARMED
            kept = 2 * HOUR if routine else 7 * DAY
            stale_test = attempt.test and attempt.time < now - 2 * HOUR
            if stale_test or (attempt.time < now - kept and attempt.incident not in is_open):
                self.delete(attempt)

    def incident(self, name: str) -> Incident | None:
        query = "SELECT body FROM records WHERE kind IN ('incident', 'closed') AND key = ?"
        return next((_load(body, Incident) for (body,) in self._sql(query, name)), None)

    def incidents_on_record(self) -> list[Incident]:
        """The closed ones, and the open ones."""
        now = time.time()
        return [*self._all("closed", Incident, now), *self._all("incident", Incident, now)]

    def add_notice(self, notice: Notice) -> None:
        self._sql("INSERT INTO notices (body) VALUES (?)", codec.dumps(notice))

    def notices(self, after: int) -> list[tuple[int, Notice]]:
        found = self._sql(
            "SELECT number, body FROM notices WHERE number > ? ORDER BY number", after
        )
        return [(number, _load(body, Notice)) for number, body in found]

    def forget_notices(self, upto: int) -> None:
        self._sql("DELETE FROM notices WHERE number <= ?", upto)

    def check(self) -> None:
        """Raise Damaged unless all of it can be read."""
        if (verdict := self._sql("PRAGMA quick_check")[0][0]) != "ok":
            raise Damaged(f"{self.folder.path / NAME} is damaged: {verdict}")
        self.history(time.time())


def _load(body: str, model: type[T]) -> T:
    try:
        return codec.loads(body, model)
    except Exception as error:
        raise Damaged(f"a record in {NAME} is damaged: {error}") from error


def _on_todays_clock(attempt: Attempt) -> Attempt:
    if moved := clock.moved_since(attempt.time, attempt.mark):
        worked = attempt.worked and attempt.worked + moved
        return replace(attempt, time=attempt.time + moved, worked=worked)
    return attempt


def _hold_on_todays_clock(hold: Hold) -> Hold:
    if hold.released is None and (moved := clock.moved_since(hold.time, hold.mark)):
        times = (hold.time, hold.until, hold.admitted, hold.relapsed)
        began, until, admitted, relapsed = (each and each + moved for each in times)
        return replace(hold, time=began, until=until, admitted=admitted, relapsed=relapsed)
    return hold


def _place(row: Row) -> tuple[str, str, float | None]:
    """Its kind, its key, and when it may be forgotten."""
    if isinstance(row, Incident):
        if row.closed is None:
            return "incident", row.id, None
        return "closed", row.id, row.closed + 90 * DAY
    if isinstance(row, Attempt):
        return "attempt", row.id, None
    if isinstance(row, Hold):
        return "hold", row.key, None if row.released is None else row.released + 7 * DAY
    return type(row).__name__.lower(), row.id, row.until
