"""A schedd's idle jobs, as one real job for each group that matches alike."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import classad2

from healer.condor.bindings import htcondor, location, read
from healer.expressions import reduce
from healer.matching import Demand, demand_of, knobs
from healer.matching.shapes import DISTINCT
from healer.model.ad import Ad
from healer.model.jobs import IS_IDLE
from healer.model.snapshot import Queue
from healer.model.words import DAY

FEW_JOBS = 400  # up to here every idle job is matched by itself
COMPARED_JOBS = 20_000  # up to here, jobs that have no autocluster are all compared
MOST_GROUPS = 10_000  # beyond these, the youngest groups are left out
# An autocluster holds jobs of any user and state, and only one of them is told why it waits.
_AUTOCLUSTER = ("AutoClusterId", "User", "AccountingGroup", "JobUniverse", "LastRejMatchReason")
_SAMPLE = "(ProcId ?: 0) % 101 < 3"  # a group has no ProcId, and must pass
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
    daemon, constraint = _connect(schedd), "ClusterId == {} && ProcId == {}".format(*job_id)
    if history:
        # Without a limit, a job that never existed costs a scan of every history file.
        since = classad2.ExprTree(f"EnteredCurrentStatus < time() - {DAY}")
        jobs = read(lambda: daemon.history(constraint, [], match=1, since=since))
    else:
        jobs = read(lambda: daemon.query(constraint, limit=1))
    names = (*extra, *knobs.read_by(htcondor().param, "JOB"))
    return next((demand_of(schedd.label, job, 1, names) for job in jobs), None)


def _connect(schedd: Ad) -> Any:
    return htcondor().Schedd(location(schedd.address))


def _read(schedd: Ad) -> QueueReading:
    daemon, extra = _connect(schedd), knobs.read_by(htcondor().param, "JOB")
    (summary,) = daemon.query("true", opts=htcondor().QueryOpt.SummaryOnly)
    totals = reduce(summary, ("Idle", "Running", "Held", "ServerTime"))
    idle, running, held = (int(totals.count(name)) for name in ("Idle", "Running", "Held"))
    counts: Mapping[JobId, int] = {}
    if idle > FEW_JOBS:
        counts = _groups(daemon)
        firsts = _lookup((f"{c}.{p}" for c, p in counts), 'strcat(ClusterId, ".", ProcId)')
        jobs = (
            daemon.query(f"ProcId <= {max(proc for _, proc in counts)} && {firsts} && {IS_IDLE}")
            if counts
            else []
        )
    else:
        jobs = daemon.query(IS_IDLE, limit=2 * FEW_JOBS) if idle else []
    demand = (
        demand_of(
            schedd.label, job, counts.get((job.get("ClusterId"), job.get("ProcId")), 1), extra
        )
        for job in jobs
    )
    return QueueReading(Queue(idle, running, held, totals.count("ServerTime")), tuple(demand))


def _groups(daemon: Any) -> dict[JobId, int]:
    """The number of idle jobs in each group, by the group's first job."""
    # Grouping by an autocluster's id costs the schedd a third of grouping by Requirements, but a
    # job has none until the negotiator has asked for it.
    autoclusters = daemon.query("true", opts=htcondor().QueryOpt.AutoCluster, limit=1)
    groups = _group_by(daemon, IS_IDLE, _AUTOCLUSTER) if autoclusters else []
    clustered = [group for group in groups if "AutoClusterId" in group]
    if not autoclusters or len(clustered) < len(groups):
        significant = [n for ad in autoclusters for n in ad if n.lower() not in _NOT_SIGNIFICANT]
        clustered += _unnegotiated(daemon, ["Requirements", *DISTINCT, *significant], bool(groups))
    counts = {_first(group["JobIds"]): group["JobCount"] for group in clustered}
    return dict(sorted(counts.items())[:MOST_GROUPS])


def _unnegotiated(daemon: Any, names: Sequence[str], mixed: bool) -> list[Any]:
    """A large cluster is one group if a sample of its jobs is. All other jobs are compared."""
    waiting = f"{IS_IDLE} && AutoClusterId is undefined" if mixed else IS_IDLE
    clusters = _group_by(daemon, waiting, ["ClusterId"], MOST_GROUPS)
    if len(clusters) == MOST_GROUPS:
        return _group_by(daemon, waiting, names)
    names = [*names, "ClusterId"]  # which stands for attributes that only a slot's START reads
    uniform = {}
    large = [group for group in clusters if group["JobCount"] > FEW_JOBS]
    if sum(group["JobCount"] for group in large) > COMPARED_JOBS:
        sampled = _group_by(daemon, f"({_SAMPLE}) && {waiting}", names)
        kinds = Counter(group["ClusterId"] for group in sampled)
        uniform = {g["ClusterId"]: g for g in large if kinds[g["ClusterId"]] == 1}
    others = [str(group["ClusterId"]) for group in clusters if group["ClusterId"] not in uniform]
    if not others:
        return clusters
    among = _lookup(others, "string(ClusterId)")
    return [*uniform.values(), *_group_by(daemon, f"{waiting} && {among}", names)]


def _group_by(daemon: Any, constraint: str, names: Sequence[str], limit: int = -1) -> list[Any]:
    # The constraint is applied to the groups as well, so it must hold for them too.
    projection = sorted({name.lower(): name for name in ("JobStatus", *names)}.values())
    return list(daemon.query(constraint, projection, limit=limit, opts=htcondor().QueryOpt.GroupBy))


def _first(job_ids: str) -> JobId:
    cluster, _, proc = job_ids.split()[0].partition(".")
    return int(cluster), int(proc)


def _lookup(keys: Iterable[str], key: str) -> str:
    """The schedd evaluates this for every job in its queue, and a record is a hash table."""
    record = "; ".join(f"'{each}' = true" for each in keys)
    return f"[{record}][{key}]"
