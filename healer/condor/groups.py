"""A schedd's idle jobs in groups that match alike, without their ads. Call from a worker."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from healer.condor.bindings import htcondor
from healer.matching.shapes import DISTINCT
from healer.model.jobs import IS_IDLE

FEW_JOBS = 400  # up to here every idle job is matched by itself
COMPARED_JOBS = 20_000  # up to here, jobs that have no autocluster are all compared
_MOST_CLUSTERS = 10_000  # that are told apart before their jobs are compared
# An autocluster holds jobs of any user and state, and only one of them is told why it waits.
_AUTOCLUSTER = ("AutoClusterId", "User", "AccountingGroup", "JobUniverse", "LastRejMatchReason")
_SAMPLE = "(ProcId ?: 0) % 101 < 3"  # a group has no ProcId, and must pass
_NOT_SIGNIFICANT = frozenset({"autoclusterid", "jobcount", "jobids"})

JobId = tuple[int, int]


class Group(NamedTuple):
    user: str
    first: JobId  # the job that stands for the others
    last: JobId
    jobs: int


def one_by_one(daemon: Any) -> list[Group]:
    """A short queue, with each job as a group."""
    jobs = daemon.query(IS_IDLE, ["ClusterId", "ProcId", "User"], limit=2 * FEW_JOBS)
    if len(jobs) == 2 * FEW_JOBS:  # it has grown since it was counted
        return alike(daemon)
    ids = ((job["ClusterId"], job["ProcId"]) for job in jobs)
    return [Group(_user(job), each, each, 1) for job, each in zip(jobs, ids, strict=True)]


def alike(daemon: Any) -> list[Group]:
    """A long queue, grouped by the schedd."""
    # Grouping by an autocluster's id costs the schedd a third of grouping by Requirements, but a
    # job has none until the negotiator has asked for it.
    autoclusters = daemon.query("true", opts=htcondor().QueryOpt.AutoCluster, limit=1)
    groups = _group_by(daemon, IS_IDLE, _AUTOCLUSTER) if autoclusters else []
    clustered = [group for group in groups if "AutoClusterId" in group]
    if not autoclusters or len(clustered) < len(groups):
        significant = [n for ad in autoclusters for n in ad if n.lower() not in _NOT_SIGNIFICANT]
        clustered += _unnegotiated(daemon, ["Requirements", *DISTINCT, *significant], bool(groups))
    return list(map(_group, clustered))


def clusters(daemon: Any) -> list[Group]:
    """The clusters, whose jobs may differ. It reads nothing that a user wrote."""
    return list(map(_group, _group_by(daemon, IS_IDLE, ["ClusterId", "User"])))


def firsts(groups: Sequence[Group]) -> str:
    """A constraint for the jobs that stand for these groups, while they are idle."""
    ids = [group.first for group in groups]
    listed = _lookup((f"{c}.{p}" for c, p in ids), 'strcat(ClusterId, ".", ProcId)')
    return f"ProcId <= {max(proc for _, proc in ids)} && {IS_IDLE} && {listed}"


def _unnegotiated(daemon: Any, names: Sequence[str], mixed: bool) -> list[Any]:
    """A large cluster is one group if a sample of its jobs is. All other jobs are compared."""
    waiting = f"{IS_IDLE} && AutoClusterId is undefined" if mixed else IS_IDLE
    found = _group_by(daemon, waiting, ["ClusterId", "User"], _MOST_CLUSTERS)
    if len(found) == _MOST_CLUSTERS:
        return _group_by(daemon, waiting, names)
    names = [*names, "ClusterId"]  # which stands for attributes that only a slot's START reads
    uniform = {}
    large = [group for group in found if group["JobCount"] > FEW_JOBS]
    if sum(group["JobCount"] for group in large) > COMPARED_JOBS:
        sampled = _group_by(daemon, f"({_SAMPLE}) && {waiting}", names)
        kinds = Counter(group["ClusterId"] for group in sampled)
        uniform = {g["ClusterId"]: g for g in large if kinds[g["ClusterId"]] == 1}
    others = [str(group["ClusterId"]) for group in found if group["ClusterId"] not in uniform]
    if not others:
        return found
    among = _lookup(others, "string(ClusterId)")
    return [*uniform.values(), *_group_by(daemon, f"{waiting} && {among}", names)]


def _group_by(daemon: Any, constraint: str, names: Sequence[str], limit: int = -1) -> list[Any]:
    # The constraint is applied to the groups as well, so it must hold for them too.
    projection = sorted({name.lower(): name for name in ("JobStatus", *names)}.values())
    return list(daemon.query(constraint, projection, limit=limit, opts=htcondor().QueryOpt.GroupBy))


def _group(ad: Any) -> Group:
    ids = ad["JobIds"].split()
    return Group(_user(ad), _job_id(ids[0]), _job_id(ids[-1]), ad["JobCount"])


def _user(ad: Any) -> str:
    return str(ad.get("User", ""))  # the schedd sets it


def _job_id(text: str) -> JobId:
    cluster, _, proc = text.partition(".")
    return int(cluster), int(proc)


def _lookup(keys: Iterable[str], key: str) -> str:
    """The schedd evaluates this for every job in its queue, and a record is a hash table."""
    record = "; ".join(f"'{each}' = true" for each in keys)
    return f"[{record}][{key}]"
