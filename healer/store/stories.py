"""stories.db: the incidents of the last 90 days, with what was done and the jobs that they hit.

It is a file of its own, so that its size and its readers cost the decisions in state.db nothing.
This module has its tables and the questions that people ask. `chronicle.py` writes it.
"""

import contextlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from healer.errors import BadInput, StoreError
from healer.model.findings import Party
from healer.model.stories import Hit, Step, Story, Telling
from healer.model.words import DAY
from healer.store.folder import Folder

FORMAT = 1
NAME = "stories.db"
KEPT_FOR = 90 * DAY
LIMIT = 256 << 20  # bytes

_STORY_COLUMNS = ", ".join(
    f"{name} NOT NULL DEFAULT {default if isinstance(default, int) else repr(default)}"
    for name, default in Story._field_defaults.items()
)
_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS stories (id TEXT PRIMARY KEY, {_STORY_COLUMNS});
    CREATE INDEX IF NOT EXISTS stories_by_start ON stories (opened);
    CREATE INDEX IF NOT EXISTS stories_by_end ON stories (closed);
    CREATE TABLE IF NOT EXISTS steps (number INTEGER PRIMARY KEY, {", ".join(Step._fields)});
    CREATE INDEX IF NOT EXISTS steps_by_incident ON steps (incident, number);
    CREATE INDEX IF NOT EXISTS steps_sent ON steps (time) WHERE event = 'sent';
    CREATE TABLE IF NOT EXISTS hits (
        {", ".join(Hit._fields)}, number, due, PRIMARY KEY (incident, schedd, cluster, proc));
    CREATE INDEX IF NOT EXISTS hits_by_job ON hits (cluster, proc);
    CREATE INDEX IF NOT EXISTS hits_due ON hits (due) WHERE due IS NOT NULL;
    CREATE TABLE IF NOT EXISTS parties (
        type, name COLLATE NOCASE, incident, PRIMARY KEY (incident, type, name)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS parties_by_name ON parties (type, name);
    CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_STORY, _STEP, _HIT = (", ".join(row._fields) for row in (Story, Step, Hit))
_DURING = "(closed = 0 OR closed >= ?)"
_LOCK_WAIT = 5  # seconds


class Unusable(StoreError):
    """stories.db is not what healer wrote."""


class Stories:
    """Where there is no file to read, it is empty and in memory."""

    def __init__(self, folder: Path, *, writable: bool = False) -> None:
        self.path = folder / NAME
        with self.errors():
            self._db = self._connect(Folder(folder), writable=writable)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise BadInput(f"{self.path} has format {version}, from a newer healer")
            if writable:
                self._db.execute("PRAGMA journal_mode = TRUNCATE")
            if version == 0:
                self._db.executescript(_TABLES)

    def _connect(self, folder: Folder, *, writable: bool) -> sqlite3.Connection:
        if writable:
            with folder.writing():
                os.close(folder.open(NAME))
        try:
            there = writable or self.path.stat().st_size > 0
        except (FileNotFoundError, NotADirectoryError):
            there = False
        except OSError as error:
            raise StoreError(
                f"cannot read {self.path}: {error.strerror}. Run this with sudo -u healer"
            ) from error
        uri = f"{self.path.absolute().as_uri()}?mode={'rw' if writable else 'ro'}"
        return sqlite3.connect(
            uri if there else ":memory:", uri=True, timeout=_LOCK_WAIT, isolation_level=None
        )

    def close(self) -> None:
        self._db.close()

    def detach(self) -> None:
        """Go on with a copy in memory, which a reader may change."""
        with self.errors():
            self._db.backup(copy := sqlite3.connect(":memory:", isolation_level=None))
        self._db.close()
        self._db = copy

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "no such" in str(error):
                raise Unusable(
                    f"{self.path} is damaged ({error}). The next pass sets it aside, and makes a "
                    "new one from the audit log"
                ) from error
            raise StoreError(f"cannot use {self.path}: {error}") from error

    def sql(self, statement: str, *values: Any) -> list[Any]:
        with self.errors():
            return self._db.execute(statement, _storable(values)).fetchall()

    def each(self, statement: str, rows: Iterable[Sequence[Any]]) -> int:
        """Returns how many rows it changed."""
        with self.errors():
            return self._db.executemany(statement, map(_storable, rows)).rowcount

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self.errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def mark(self, name: str) -> Any:
        """A value that the writer keeps for itself."""
        return next((v for (v,) in self.sql("SELECT value FROM marks WHERE name = ?", name)), None)

    @property
    def start(self) -> float | None:
        """From when the record is whole. None if nothing has been recorded."""
        start: float | None = self.mark("start")
        return start

    def stories(self, where: str, *values: Any, most: int = -1, skip: int = 0) -> list[Story]:
        """The newest first."""
        query = f"SELECT {_STORY} FROM stories WHERE {where} ORDER BY opened DESC LIMIT ? OFFSET ?"
        return list(map(Story._make, self.sql(query, *values, most, skip)))

    def story(self, incident: str) -> Story | None:
        return next(iter(self.stories("id = ?", incident)), None)

    def since(self, time: float, most: int = -1, skip: int = 0) -> list[Story]:
        """Those that were open at any moment since then."""
        return self.stories(_DURING, time, most=most, skip=skip)

    def count(self, since: float = 0) -> int:
        return int(self.sql(f"SELECT count(*) FROM stories WHERE {_DURING}", since)[0][0])

    def hit_since(self, time: float) -> tuple[int, int]:
        """How many jobs, and of how many users. A job that two incidents hit counts once."""
        proven = f"SELECT id FROM stories WHERE NOT lead AND {_DURING}"
        jobs = f"SELECT DISTINCT schedd, cluster, proc, user FROM hits WHERE incident IN ({proven})"
        count, users = self.sql(f"SELECT count(*), count(DISTINCT user) FROM ({jobs})", time)[0]
        return count, users

    def telling(self, incident: str, most_jobs: int = -1, skip: int = 0) -> Telling | None:
        if (story := self.story(incident)) is None:
            return None
        hits = self.hits("incident = ?", incident, most=most_jobs, skip=skip)
        steps = self.steps("incident = ?", incident)
        nearby = self._related(story), self.open_at_same_place(story)
        return Telling(story, steps, hits, self.fates(incident), *nearby)

    def open_at_same_place(self, story: Story) -> list[Story]:
        """The other open incidents about its subject, host, ends or group of nodes."""
        subject = Party(story.subject_type, story.subject)
        names = [subject.name, subject.machine, *subject.ends]
        names += self.parties(story.id, "node") if subject.type == "nodes" else ()
        given = "(SELECT value FROM json_each(?2))"
        named = "SELECT incident FROM parties WHERE type = 'node' AND name IN"
        where = f"closed = 0 AND id != ?1 AND (subject IN {given} OR id IN ({named} {given}))"
        return self.stories(where, story.id, json.dumps(names))

    def _related(self, story: Story) -> list[Story]:
        there = "id IN (SELECT incident FROM parties WHERE type = 'node' AND name = ?)"
        meanwhile = f"{_DURING} AND opened <= coalesce(nullif(?, 0), opened)"
        return self.stories(
            f"{meanwhile} AND id != ? AND (subject = ? OR {there})",
            *(story.opened, story.closed, story.id, story.subject, story.subject),
            most=5,
        )

    def fates(self, incident: str) -> dict[str, dict[str, int]]:
        """How many of its jobs met each fate, by user."""
        fates: dict[str, dict[str, int]] = defaultdict(dict)
        query = "SELECT user, fate, count(*) FROM hits WHERE incident = ? GROUP BY 1, 2"
        for user, fate, count in self.sql(query, incident):
            fates[user][fate] = count
        return dict(fates)

    def steps(self, where: str, *values: Any) -> list[Step]:
        """The oldest first."""
        found = self.sql(f"SELECT {_STEP} FROM steps WHERE {where} ORDER BY time, number", *values)
        return list(map(Step._make, found))

    def hits(self, where: str, *values: Any, most: int = -1, skip: int = 0) -> list[Hit]:
        query = f"SELECT {_HIT} FROM hits WHERE {where} ORDER BY schedd, cluster, proc, ended"
        return list(map(Hit._make, self.sql(f"{query} LIMIT ? OFFSET ?", *values, most, skip)))

    def due(self, schedd: str, now: float, most: int) -> list[Hit]:
        """The jobs that it is time to ask this schedd about, the most overdue first."""
        query = f"SELECT {_HIT} FROM hits WHERE due <= ? AND schedd = ? ORDER BY due LIMIT ?"
        return list(map(Hit._make, self.sql(query, now, schedd, most)))

    def parties(self, incident: str, party_type: str) -> list[str]:
        query = "SELECT name FROM parties WHERE incident = ? AND type = ?"
        return [name for (name,) in self.sql(query, incident, party_type)]

    def of_job(self, cluster: int, proc: int | None) -> list[Hit]:
        """In any schedd. Without `proc`, the whole cluster."""
        return self.hits("cluster = ? AND proc = coalesce(?, proc)", cluster, proc)

    def names(self, party_type: str, typed: str) -> list[str]:
        """The users or nodes on record that a person means, with or without a domain."""
        query = "SELECT DISTINCT name FROM parties WHERE type = ? AND name >= ? AND name < ?"
        found = [name for (name,) in self.sql(query, party_type, typed, f"{typed}\x7f")]
        # A host's name goes on with a dot. In a user's name, a dot may as well be part of it.
        ends = ("", ".") if party_type == "node" or "@" in typed else ("", "@")
        return [name for name in found if name[len(typed) : len(typed) + 1] in ends]

    def about(self, party_type: str, name: str, since: float = 0, most: int = -1) -> list[Story]:
        """The incidents that a user or a node had a part in."""
        mine = "id IN (SELECT incident FROM parties WHERE type = ? AND name = ?)"
        return self.stories(f"{mine} AND {_DURING}", party_type, name, since, most=most)

    def of_user(self, name: str, since: float = 0, most: int = -1) -> list[Telling]:
        """Each with that user's jobs alone."""
        tellings = []
        for story in self.about("user", name, since, most):
            hits = self.hits("incident = ? AND user = ? AND ended >= ?", story.id, name, since)
            fates: dict[str, int] = defaultdict(int)
            for hit in hits:
                fates[hit.fate] += 1
            if hits:
                tellings.append(Telling(story, (), hits, {name: dict(fates)}))
        return tellings


def _storable(values: Sequence[Any]) -> list[Any]:
    """Text from the pool need not be valid UTF-8."""
    return [
        v.encode(errors="replace").decode() if isinstance(v, str) and not v.isascii() else v
        for v in values
    ]
