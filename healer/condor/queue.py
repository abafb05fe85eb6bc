"""A schedd's idle jobs, as one real job for each group that matches alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import classad2

from healer.condor.bindings import htcondor, location, read
from healer.condor.workers import CallError
from healer.expressions import reduce
from healer.matching import Demand, demand_of, knobs
from healer.matching.shapes import DISTINCT
from healer.model.ad import Ad
from healer.model.probes import Failure
from healer.model.snapshot import Queue

__all__ = ["Demand", "QueueReading", "read_job", "read_queue"]

FEW_JOBS = 400  # up to here every idle job is matched by itself
MOST_GROUPS = 10_000  # beyond these, the youngest groups are left out
_HISTORY = 86400  # seconds
_IDLE = "JobStatus == 1"
# An autocluster holds jobs of any user and state, and only one of them is told why it waits.
_WITHIN_AUTOCLUSTER = ("User", "AccountingGroup", "JobUniverse", "LastRejMatchReason")
_NOT_SIGNIFICANT = frozenset({"autoclusterid", "jobcount", "jobids"})

JobId = tuple[int, int]


@dataclass(frozen=True, slots=True)
class QueueReading:
    queue: Queue
    demand: tuple[Demand, ...]


def read_queue(schedd: Ad) -> QueueReading:
    """Runs in a worker, and raises when the schedd cannot be read."""
    return read(lambda: _read(schedd))


def read_job(
    schedd: Ad, job_id: JobId, extra: Sequence[str] = (), *, history: bool = False
) -> Demand | None:
    """One job in any state, from the queue or from the latest of its history."""
    daemon, constraint = _connect(schedd), _among([job_id])
    if history:
        # Without a limit, a job that never existed costs a scan of every history file.
        since = classad2.ExprTree(f"EnteredCurrentStatus < time() - {_HISTORY}")
        jobs = read(lambda: daemon.history(constraint, [], match=1, since=since))
    else:
        jobs = read(lambda: daemon.query(constraint, limit=1))
    names = (*extra, *knobs.read_by(htcondor().param, "JOB"))
    return next((demand_of(schedd.name, job, 1, names) for job in jobs), None)


def _connect(schedd: Ad) -> Any:
    if not schedd.address.startswith("<"):
        # The bindings would take an empty address to mean the local schedd.
        raise CallError(Failure.UNREACHABLE, "its ad has no usable address")
    return htcondor().Schedd(location(schedd.address))


def _read(schedd: Ad) -> QueueReading:
    daemon, extra = _connect(schedd), knobs.read_by(htcondor().param, "JOB")
    (summary,) = daemon.query("true", opts=htcondor().QueryOpt.SummaryOnly)
    totals = reduce(summary, ("Idle", "Running", "Held", "ServerTime"))
    idle, running, held = (int(totals.count(name)) for name in ("Idle", "Running", "Held"))
    counts: Mapping[JobId, int] = {}
    if idle > FEW_JOBS:
        counts = _groups(daemon)
        jobs = daemon.query(f"{_among(sorted(counts))} && {_IDLE}") if counts else []
    else:
        jobs = daemon.query(_IDLE, limit=2 * FEW_JOBS) if idle else []
    demand = (
        demand_of(schedd.name, job, counts.get((job.get("ClusterId"), job.get("ProcId")), 1), extra)
        for job in jobs
    )
    return QueueReading(Queue(idle, running, held, totals.count("ServerTime")), tuple(demand))


def _groups(daemon: Any) -> dict[JobId, int]:
    """The number of idle jobs in each group, by the group's first job."""
    # Grouping by an autocluster's id costs the schedd far less than grouping by Requirements,
    # but a job has none until the negotiator has asked for it.
    autoclusters = daemon.query("true", opts=htcondor().QueryOpt.AutoCluster, limit=1)
    groups = []
    if autoclusters:
        groups = _group_by(daemon, _IDLE, ["AutoClusterId", *_WITHIN_AUTOCLUSTER])
    clustered = [group for group in groups if "AutoClusterId" in group]
    if not autoclusters or len(clustered) < len(groups):
        significant = [n for ad in autoclusters for n in ad if n.lower() not in _NOT_SIGNIFICANT]
        names = ["AutoClusterId", "Requirements", *DISTINCT, *significant]
        clustered += _group_by(daemon, f"{_IDLE} && AutoClusterId is undefined", names)
    counts = {_first(group["JobIds"]): group["JobCount"] for group in clustered}
    return dict(sorted(counts.items())[:MOST_GROUPS])


def _group_by(daemon: Any, constraint: str, names: Sequence[str]) -> list[Any]:
    # The constraint is applied to the groups as well, so its attributes must be among theirs.
    projection = sorted({name.lower(): name for name in ("JobStatus", *names)}.values())
    return list(daemon.query(constraint, projection, opts=htcondor().QueryOpt.GroupBy))


def _first(job_ids: str) -> JobId:
    cluster, _, proc = job_ids.split()[0].partition(".")
    return int(cluster), int(proc)


def _among(ids: Sequence[JobId]) -> str:
    """A binary search as an expression: the schedd evaluates it for every job in the queue."""
    if len(ids) == 1:
        return f"(ProcId == {ids[0][1]} && ClusterId == {ids[0][0]})"
    half = len(ids) // 2
    cluster, proc = ids[half]
    lower = f"ClusterId < {cluster}"
    if ids[half - 1][0] == cluster:
        lower = f"({lower} || ClusterId == {cluster} && ProcId < {proc})"
    return f"({lower} ? {_among(ids[:half])} : {_among(ids[half:])})"
