"""A schedd's idle jobs, as one real job for each group that matches alike.

Every idle job is accounted for: one whose ad was not read is in a Demand that says why. So a
schedd that answers is never called unread because of what a user has put into it.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import classad2

from healer.condor import groups, isolation, workers
from healer.condor.bindings import htcondor, location, read
from healer.condor.groups import Group, JobId
from healer.condor.routes import read_routes
from healer.expressions import reduce
from healer.matching import Demand, demand_of
from healer.matching.turns import Turns
from healer.model.ad import Ad
from healer.model.probes import Failure
from healer.model.snapshot import Queue, Shape
from healer.model.words import DAY

MOST_GROUPS = 10_000  # of one schedd, shared among its users and their clusters
_BATCH, _PIECES = 1000, 8  # jobs in one query, and the parts of one that fails
_GROUPING, _READING = 0.5, 0.8  # of the timeout, by which each must be over

_TOO_MANY = f"its schedd has more than {MOST_GROUPS:,} kinds of idle job"
_UNGROUPED = "its schedd could not compare its jobs in time, so one of each cluster was read"

Batch = Sequence[Group]


@dataclass(frozen=True, slots=True)
class QueueReading:
    queue: Queue
    demand: tuple[Demand, ...]


def read_queue(schedd: Ad, timeout: float, *, routed: bool = False) -> QueueReading:
    """Runs in a worker that has `timeout`, and raises when the schedd cannot be read.

    `routed`: a Job Router serves this schedd.
    """
    began, daemon = time.monotonic(), _connect(schedd)
    totals = _totals(daemon)
    idle, running, held = (int(totals.count(name)) for name in ("Idle", "Running", "Held"))
    demand: list[Demand] = []
    if idle:
        routes = read_routes(schedd) if routed else ()
        found, ungrouped = _groups(daemon, idle, began + _GROUPING * timeout)
        chosen, rest = _fair_share(found)
        demand += _Fetcher(schedd, began + _READING * timeout).demand(chosen)
        demand += (*_left_out(schedd, rest, _TOO_MANY), *_left_out(schedd, ungrouped, _UNGROUPED))
        demand = [replace(item, routes=routes) for item in demand] if routes else demand
    # Jobs come and go between the queries. The later count is the one that the shapes add up to.
    idle = sum(item.shape.count for item in demand)
    queue = Queue(idle, running, held, totals.count("ServerTime"), int(totals.count("Removed")))
    return QueueReading(queue, tuple(demand))


def read_job(schedd: Ad, job_id: JobId, timeout: float, *, history: bool = False) -> Demand | None:
    """One job in any state, from the queue or from the latest of its history."""
    stop = time.monotonic() + _READING * timeout
    daemon, constraint = _connect(schedd), "ClusterId == {} && ProcId == {}".format(*job_id)
    if history:
        # Without a limit, a job that never existed costs a scan of every history file.
        since = classad2.ExprTree(f"EnteredCurrentStatus < time() - {DAY}")
        jobs = read(lambda: daemon.history(constraint, [], match=1, since=since))
        return next((demand_of(schedd.label, job) for job in jobs), None)
    if not read(lambda: daemon.query(constraint, ["ClusterId"], limit=1)):
        return None

    def whole() -> Demand | None:
        jobs = read(lambda: daemon.query(constraint, limit=1))
        return next((demand_of(schedd.label, job) for job in jobs), None)

    found = isolation.alone(whole, timeout, stop)
    if isinstance(found, workers.Failed):
        return next(_left_out(schedd, [Group("", job_id, job_id, 1)], _why(found)))
    return found


def _connect(schedd: Ad) -> Any:
    return htcondor().Schedd(location(schedd.address))


def _totals(daemon: Any) -> Ad:
    (summary,) = read(lambda: daemon.query("true", opts=htcondor().QueryOpt.SummaryOnly))
    return reduce(summary, ("Idle", "Running", "Held", "Removed", "ServerTime"))


def _groups(daemon: Any, idle: int, stop: float) -> tuple[list[Group], list[Group]]:
    """The groups, and the jobs that are in none."""
    if idle <= groups.FEW_JOBS:
        return read(lambda: groups.one_by_one(daemon)), []
    found = workers.run(lambda: read(lambda: groups.alike(daemon)), stop - time.monotonic())
    # No groups at all are believed only if the idle jobs have gone meanwhile.
    if not isinstance(found, workers.Failed) and (found or not _totals(daemon).count("Idle")):
        return found, []
    clusters = read(lambda: groups.clusters(daemon))
    others = [g._replace(first=g.last, jobs=g.jobs - 1) for g in clusters if g.jobs > 1]
    return [group._replace(jobs=1) for group in clusters], others


def _fair_share(found: Iterable[Group]) -> tuple[list[Group], list[Group]]:
    """The groups to read, in the order of their turns, and those past the limit."""
    ordered = sorted(found, key=lambda group: group.first)
    turns = Turns(((group.user, group.first[0]), group) for group in ordered)
    taken = [turns.take(1) for _ in ordered]
    return taken[:MOST_GROUPS], taken[MOST_GROUPS:]


class _Fetcher:
    """Reads whole ads in batches. One that fails is split until the jobs to blame stand alone."""

    def __init__(self, schedd: Ad, stop: float) -> None:
        self._schedd, self._stop = schedd, stop

    def demand(self, chosen: Sequence[Group]) -> Iterator[Demand]:
        batches: list[Batch] = [chosen[at : at + _BATCH] for at in range(0, len(chosen), _BATCH)]
        while batches and time.monotonic() < self._stop:
            turns = Turns(((_owner(batch),), batch) for batch in batches)
            batches = []
            for batch, found in isolation.in_turns(self._fetch, turns, _seconds, self._stop):
                if not isinstance(found, workers.Failed):
                    yield from found
                elif len(batch) > 1:
                    batches += _split(batch)
                else:
                    yield from _left_out(self._schedd, batch, _why(found))
            while turns:
                batches.append(turns.take(0))
        late = (group for batch in batches for group in batch)
        yield from _left_out(self._schedd, late, isolation.LATE.text)

    def _fetch(self, batch: Batch) -> list[Demand]:
        # A projection would have the schedd follow every reference, which may never end.
        waiting, demand = {group.first: group for group in batch}, []
        for job in read(partial(_connect(self._schedd).query, groups.firsts(batch))):
            if group := waiting.pop((job["ClusterId"], job["ProcId"]), None):
                demand.append(demand_of(self._schedd.label, job, group.jobs))
        # A group whose first job has just started may have others that still wait.
        others = [
            g._replace(first=g.last, jobs=g.jobs - 1) for g in waiting.values() if g.first != g.last
        ]
        return demand + self._fetch(others) if others else demand


def _why(failed: workers.Failed) -> str:
    if failed.failure is Failure.ERROR:
        return "its ad is too large to read in time, or crashes the ClassAd library"
    return f"its ad could not be read: {failed.text}"


def _seconds(batch: Batch) -> float:
    """The processor time for reading a batch."""
    return 5 if len(batch) == 1 else 0.5 + 0.003 * len(batch)


def _owner(batch: Batch) -> frozenset[str]:
    return frozenset(group.user for group in batch)


def _split(batch: Batch) -> list[Batch]:
    """Between users if it has several, or else between clusters, or else between jobs."""
    ordered = sorted(batch)
    for key in (lambda g: g.user, lambda g: g.first[0], lambda g: g.first):
        parts = [list(part) for _, part in groupby(ordered, key)]
        if len(parts) > 1:
            break
    size = -(-len(parts) // _PIECES)
    pieces = (parts[at : at + size] for at in range(0, len(parts), size))
    return [[group for part in piece for group in part] for piece in pieces]


def _left_out(schedd: Ad, unread: Iterable[Group], why: str) -> Iterator[Demand]:
    """One Demand for each user, named after the first of the jobs."""
    by_user = defaultdict(list)
    for group in sorted(unread):
        by_user[group.user].append(group)
    for user, own in by_user.items():
        cluster, proc = own[0].first
        job = Ad(ClusterId=cluster, ProcId=proc, User=user)
        clusters = tuple(sorted({job_id[0] for g in own for job_id in (g.first, g.last)}))
        count = sum(group.jobs for group in own)
        yield Demand(Shape(schedd.label, job, count, unknown=why, clusters=clusters))
