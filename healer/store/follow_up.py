"""Bringing the stories up to date after a pass. Whatever fails here stops no healing."""

import contextlib
import time
from collections.abc import Sequence
from functools import partial

from healer.analysis.recurrence import grouped
from healer.condor import fates, workers
from healer.decide.aftermath import Aftermath, victims_of
from healer.model.history import Incident
from healer.model.report import Report
from healer.model.scope import Victim
from healer.model.snapshot import Snapshot
from healer.model.stories import Hit
from healer.store.chronicle import Chronicle
from healer.store.state import Store
from healer.store.stories import NAME, Stories, Unusable

_CATCHING_UP = 3  # seconds of a pass; a long audit log of an earlier release takes several passes
_ASKED_AT_ONCE = 2000  # jobs of one schedd
_SAMPLE = 5000  # of an incident's jobs, to learn where and how they failed


def keep(store: Store, report: Report, snapshot: Snapshot, timeout: float) -> int:
    """Returns how many stories had to go for lack of room."""
    try:
        return _keep(store, report, snapshot, timeout)
    except Unusable:
        path = store.folder.path / NAME
        with store.folder.writing():
            path.replace(f"{path}.damaged")
            path.with_name(f"{NAME}-journal").unlink(missing_ok=True)
        return _keep(store, report, snapshot, timeout)


def _keep(store: Store, report: Report, snapshot: Snapshot, timeout: float) -> int:
    with contextlib.closing(Stories(store.folder.path, writable=True)) as db:
        chronicle, aftermath = Chronicle(db), Aftermath(snapshot.outcomes)
        victims: dict[str, list[Victim]] = {}
        for finding in report.findings:
            own = victims.setdefault(finding.key, [])
            own += (
                victim for each in finding.with_symptoms for victim in victims_of(each, snapshot)
            )
        holds = grouped(report.history.holds, lambda hold: hold.incident)
        with db.transaction():
            if chronicle.catch_up(store, _CATCHING_UP):
                chronicle.close_all_but(each.id for each in report.history.incidents.values())
            for key, incident in report.history.incidents.items():
                chronicle.describe(incident)
                if named := victims.get(key):
                    chronicle.add_victims(incident.id, named)
                    chronicle.update(incident.id, counted=report.time)
                else:
                    chronicle.add_victims(incident.id, _stragglers(db, incident, aftermath))
                if incident.id in holds and (story := db.story(incident.id)) and story.jobs:
                    users = db.parties(story.id, "user")
                    saved = aftermath.jobs_saved(story, users, holds[story.id], report.time)
                    chronicle.update(story.id, jobs_saved=max(saved, story.jobs_saved))
            dropped = chronicle.trim(time.time())
        if answered := _ask_schedds(db, snapshot, timeout):
            with db.transaction():
                chronicle.settle(answered, time.time())
    return dropped


def _stragglers(db: Stories, incident: Incident, aftermath: Aftermath) -> Sequence[Victim]:
    story = db.story(incident.id)
    if story is None or not story.jobs or not aftermath.failed_since(story.counted):
        return ()
    hits = db.hits("incident = ?", story.id, most=_SAMPLE)
    return aftermath.stragglers(story, incident.finding.scope, hits)


def _ask_schedds(db: Stories, snapshot: Snapshot, timeout: float) -> list[Hit]:
    """The jobs whose turn has come, each with its fate."""
    now = time.time()
    due = {
        name: hits
        for name in snapshot.queues.keys() & snapshot.schedd.keys()
        if (hits := db.due(name, now, _ASKED_AT_ONCE))
    }
    tasks = {
        name: partial(fates.ask, snapshot.schedd[name].address, {(h.cluster, h.proc) for h in hits})
        for name, hits in due.items()
    }
    answers = workers.run_all(tasks, timeout) if tasks else {}
    return [_with_fate(hit, answers[name], now) for name, hits in due.items() for hit in hits]


def _with_fate(hit: Hit, answer: fates.Fates | workers.Failed, now: float) -> Hit:
    """After a failure it keeps what was known, and waits for its next turn like any other."""
    if isinstance(answer, workers.Failed):
        return hit
    fate, detail = answer[hit.cluster, hit.proc]
    return hit._replace(fate=fate.value, detail=detail, checked=now)
