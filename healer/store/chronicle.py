"""Writing stories.db: from the audit log, from the open incidents, and from their victims.

What was done is taken from the audit log, so a story can neither miss a record nor tell of one
that was never written, and the incidents of earlier releases get their stories too.
"""

import contextlib
import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from healer.errors import StoreError
from healer.model.ad import host_in
from healer.model.history import Incident
from healer.model.policies import NOTIFY
from healer.model.repairs import Stage
from healer.model.scope import Victim
from healer.model.secrets import redact
from healer.model.stories import RECOVERING, Fate, Hit, Step
from healer.store import audit_search, stories
from healer.store.state import Store
from healer.store.stories import Stories

_ENDINGS = ("healed", "cleared", "superseded")
_UNTOLD = ("intent", "rotated", "dropped", "unreadable")
_MOST_STEPS = 400  # of one incident: past that, the middle is left out
_LONGEST_TEXT, _LONGEST_REASON, _LONGEST_OUTPUT = 1000, 300, 2000
_TABLES = {"stories": "id", "steps": "incident", "hits": "incident", "parties": "incident"}
_SLOWEST_CHECK = 900  # seconds between two questions about a job that is still in its queue

_ADD_HIT = f"""
    INSERT INTO hits VALUES (?, ?, ?, ?, ?, ?, 1, ?, ?, ?, '{Fate.UNKNOWN}', '', 0, ?, 0)
    ON CONFLICT DO UPDATE SET
        attempts = attempts + (excluded.number > number), number = excluded.number, due = 0,
        node = excluded.node, started = excluded.started, ended = excluded.ended,
        reason = excluded.reason
    WHERE excluded.number > number OR (excluded.number = number AND excluded.ended > ended)
"""
_RECOUNT = f"""
    UPDATE stories SET (jobs, users, jobs_after, jobs_finished) = (
        SELECT count(*), count(DISTINCT user),
            count(*) FILTER (WHERE started > coalesce(nullif(acted, 0), nullif(would, 0))),
            count(*) FILTER (WHERE fate = '{Fate.FINISHED}')
        FROM hits WHERE incident = id)
    WHERE id = ?
"""


@contextlib.contextmanager
def up_to_date(folder: Path) -> Iterator[Stories]:
    """For a reader: with what the audit log has gained since the last pass. No file changes."""
    with contextlib.closing(Stories(folder)) as db:
        chronicle = Chronicle(db)
        if chronicle.is_behind():
            db.detach()
            with contextlib.closing(Store(folder, writable=False)) as store, db.transaction():
                chronicle.catch_up(store, progress=True)
        yield db


class Chronicle:
    """Call its methods inside a transaction."""

    def __init__(self, db: Stories) -> None:
        self._db = db

    def _set_mark(self, name: str, value: Any) -> None:
        self._db.sql("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, value)

    def update(self, incident: str, **values: Any) -> None:
        columns = ", ".join(f"{name} = ?" for name in values)
        self._db.sql(f"UPDATE stories SET {columns} WHERE id = ?", *values.values(), incident)

    # From the audit log

    def _place(self) -> audit_search.Place:
        return audit_search.Place(*json.loads(self._db.mark("place") or "[]"))

    def is_behind(self) -> bool:
        return audit_search.has_more(self._db.path.parent, self._place())

    def catch_up(self, store: Store, seconds: float = math.inf, *, progress: bool = False) -> bool:
        """False if the time ran out first."""
        now, stop, place = time.time(), time.monotonic() + seconds, self._place()
        if is_new := self._db.start is None:
            self._set_mark("start", now)
        whole = True
        for record, after in audit_search.read_on(
            self._db.path.parent, place, now - stories.KEPT_FOR, progress=progress
        ):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                self._take(record)
            place = after
            if time.monotonic() > stop:
                whole = False
                break
        self._set_mark("place", json.dumps(place))
        if is_new:
            with contextlib.suppress(StoreError):
                for incident in store.incidents_on_record():
                    self.describe(incident)
            first = self._db.sql("SELECT min(opened) FROM stories")[0][0]
            self._set_mark("start", min(now, first or now))
        return whole

    def _take(self, record: Mapping[str, Any]) -> None:
        event, incident = str(record["event"]), str(record.get("incident") or "")
        target = record.get("target") or {}
        if event in _UNTOLD or not (incident or target):
            return
        when = datetime.fromisoformat(record.get("ended") or record["time"]).timestamp()
        if event == "detected":
            self._begin(incident, when, record)
        elif event in _ENDINGS:
            cure = {"cure": str(record["action"])} if record.get("action") else {}
            hours = float(record.get("idle_core_hours") or 0)
            self.update(incident, closed=when, result=event, idle_core_hours=hours, **cure)
        elif incident:
            self._note_action(incident, when, record)
        if incident and target.get("type") in ("startd", "slot", "host"):
            name = str(target["name"])
            self._name(incident, "node", [host_in(name) if target["type"] == "slot" else name])
        self._add_step(_step(incident, when, record))

    def _begin(self, incident: str, when: float, record: Mapping[str, Any]) -> None:
        if (old := self._db.story(incident)) and 0 < old.closed < when:
            for table, key in _TABLES.items():  # a rebuilt state hands out old ids again
                renamed = f"{incident}{int(old.opened):x}"
                self._db.sql(f"UPDATE {table} SET {key} = ? WHERE {key} = ?", renamed, incident)
        subject = record.get("subject") or record["target"]
        told = (record.get(name) or "" for name in ("kind", "cause", "text", "policy"))
        self._db.sql(
            "INSERT OR IGNORE INTO stories (id, subject_type, subject, kind, cause, summary,"
            " policy, began, opened) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *map(str, (incident, subject["type"], subject["name"], *told)),
            *(when, when),
        )

    def _note_action(self, incident: str, when: float, record: Mapping[str, Any]) -> None:
        event, action = record["event"], str(record.get("action") or "")
        if "verified" in record or record.get("passed") is False:
            self.update(incident, verified=bool(record.get("verified")))
        if event == "repair" and record.get("stage") == Stage.DONE:
            self.update(incident, cure=action or event)
        if action in ("", NOTIFY) or record.get("test") or not (old := self._db.story(incident)):
            return
        policy = str(record.get("policy") or old.policy)
        if event == "sent" and old.verified:  # the fault is back
            self.update(incident, verified=False)
        if event == "blocked":
            self.update(incident, held_back=str(record.get("reason") or ""))
        elif event == "would-act" and action not in old.would_do.split():
            would_do = f"{old.would_do} {action}".strip()
            self.update(incident, would=old.would or when, would_do=would_do, policy=policy)
        elif event == "sent" and action not in old.did.split():
            did = f"{old.did} {action}".strip()
            self.update(incident, acted=old.acted or when, did=did, policy=policy)

    def _add_step(self, step: Step) -> None:
        """A record like one of the last two is counted with it: a test is sent, fails, is sent."""
        alike = self._db.sql(
            "SELECT number FROM (SELECT * FROM steps WHERE incident = ? ORDER BY number DESC"
            " LIMIT 2) WHERE incident != '' AND event = ? AND action = ? AND actor = ?"
            " AND text = ? AND passed IS ? AND output = ?",
            *(step.incident, step.event, step.action, step.actor, step.text),
            *(step.passed, step.output),
        )
        if alike:
            self._db.sql(
                "UPDATE steps SET times = times + 1, last = ?, others = others OR target != ?"
                " WHERE number = ?",
                *(step.time, step.target, alike[0][0]),
            )
            return
        self._db.sql(f"INSERT INTO steps VALUES (NULL{', ?' * len(step)})", *step)
        if step.incident:
            own = "SELECT number FROM steps WHERE incident = ?1 ORDER BY number LIMIT 1 OFFSET"
            self._db.sql(
                f"UPDATE steps SET event = 'left-out' WHERE number = ({own} ?2 - 1)"
                f" AND EXISTS ({own} ?2 * 2)",
                *(step.incident, _MOST_STEPS // 2),
            )
            self._db.sql(
                f"DELETE FROM steps WHERE number = ({own} ?2) AND EXISTS ({own} ?2 * 2)",
                *(step.incident, _MOST_STEPS // 2),
            )

    # From a pass

    def describe(self, incident: Incident) -> None:
        """What the audit log does not say of it."""
        finding, subject = incident.finding, incident.finding.subject
        old = self._db.story(incident.id)
        if old and not (old.closed or incident.closed):
            self.update(incident.id, result=RECOVERING * incident.recovering)
        if finding.lead and old and old.seen and not old.lead:  # its proof has only grown old
            self.update(incident.id, seen=incident.seen)
            return
        began = min(finding.since or incident.opened, incident.opened)
        self._db.sql(
            "INSERT INTO stories (id, began, opened, closed, result, cores)"
            " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET began = min(began, excluded.began), cores = max(cores, excluded.cores)",
            *(incident.id, began, incident.opened, incident.closed or 0, incident.result),
            incident.cores,
        )
        self.update(
            incident.id,
            kind=str(finding.kind),
            cause=finding.cause,
            subject_type=subject.type,
            subject=redact(subject.name),
            summary=redact(finding.summary),
            advice=redact(finding.advice),
            lead=finding.lead,
            seen=incident.seen,
        )
        nodes = {p.node for p in finding.parties if p.type in ("startd", "slot", "host")}
        self._name(incident.id, "node", nodes.union(finding.scope.nodes if finding.scope else ()))

    def close_all_but(self, still_open: Iterable[str]) -> None:
        """The incidents that were open when a damaged state was rebuilt."""
        known = set(still_open)
        for story in self._db.stories("closed = 0"):
            if story.id not in known:
                self.update(story.id, closed=story.seen or story.opened, result="forgotten")

    def _name(self, incident: str, party_type: str, names: Iterable[str]) -> None:
        rows = ((party_type, name, incident) for name in names if name)
        self._db.each("INSERT OR IGNORE INTO parties VALUES (?, ?, ?)", rows)

    def add_victims(self, incident: str, victims: Sequence[Victim]) -> None:
        rows = (_row(incident, each) for each in sorted(victims, key=lambda each: each.number))
        if victims and self._size() < stories.LIMIT and self._db.each(_ADD_HIT, rows):
            self._name(incident, "user", {victim.user for victim in victims})
            self._name(incident, "node", {victim.node for victim in victims})
            self._db.sql(_RECOUNT, incident)

    def settle(self, answered: Sequence[Hit], now: float) -> None:
        """Keep these jobs' fates. One that is still queued is asked about less and less often."""

        def due(hit: Hit) -> float | None:
            wait = min(_SLOWEST_CHECK, (now - hit.ended) / 10)
            return None if Fate(hit.fate).is_final else now + wait

        self._db.each(
            "UPDATE hits SET fate = ?, detail = ?, checked = ?, due = ?"
            " WHERE incident = ? AND schedd = ? AND cluster = ? AND proc = ?",
            ((hit.fate, hit.detail, hit.checked, due(hit), *hit[:4]) for hit in answered),
        )
        self._db.each(_RECOUNT, {(hit.incident,) for hit in answered if Fate(hit.fate).is_final})

    # Its size

    def _size(self) -> int:
        pages, free, size = (
            self._db.sql(f"PRAGMA {name}")[0][0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def trim(self, now: float) -> int:
        """Returns how many stories had to go before their time."""
        oldest = now - stories.KEPT_FOR
        for story in self._db.stories("closed > 0 AND closed < ?", oldest, most=1000):
            self._forget(story.id, story.closed)
        self._db.sql("DELETE FROM steps WHERE incident = '' AND time < ?", oldest)
        early = 0
        first = "SELECT id, closed FROM stories WHERE closed > 0 ORDER BY closed LIMIT 1"
        while self._size() > 0.9 * stories.LIMIT and (found := self._db.sql(first)):
            self._forget(*found[0])
            early += 1
        return early

    def _forget(self, incident: str, closed: float) -> None:
        for table, key in _TABLES.items():
            self._db.sql(f"DELETE FROM {table} WHERE {key} = ?", incident)
        self._set_mark("start", max(closed, self._db.start or 0))


def _row(incident: str, victim: Victim) -> tuple[Any, ...]:
    job = (victim.schedd, *map(int, victim.job.split(".")), victim.user)
    reason = redact(victim.reason[:_LONGEST_REASON])
    return incident, *job, victim.node, victim.started, victim.ended, reason, victim.number


def _step(incident: str, when: float, record: Mapping[str, Any]) -> Step:
    passed = record.get("passed")
    return Step(
        *(incident, when, when, 1, str(record["event"]), str(record.get("action") or "")),
        target=str((record.get("target") or {}).get("name", ""))[:_LONGEST_TEXT],
        actor=str(record.get("actor") or ""),
        text=str(record.get("text") or "")[:_LONGEST_TEXT],
        passed=passed if isinstance(passed, bool) else None,
        output=str(record.get("output") or "")[-_LONGEST_OUTPUT:],
    )
