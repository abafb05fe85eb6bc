"""The schedd's own reasons not to offer a job to this pool's negotiator, which no ad shows.

The rules are those of `Scheduler::negotiate` and `Scheduler::JobCanFlock` in HTCondor's source.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from healer.analysis.waits.limits import Case, Limit, submitter_of
from healer.expressions import whole_number
from healer.matching.knobs import holds
from healer.model.ad import Ad
from healer.model.probes import Ask, Probe
from healer.model.words import amount, some

_PER_USER = "MAX_CONCURRENT_UPLOADS_PER_USER"  # older schedds have no such knob, and no limit
_ENABLED, _QUEUE_USER = "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS", "TRANSFER_QUEUE_USER_EXPR"
_BY_DEFAULT, _FLOCK = "FLOCK_BY_DEFAULT", "FLOCK_COLLECTOR_HOSTS"


def probes(case: Case) -> Iterator[Probe]:
    """Nothing is asked of a schedd that is at home in this pool and uploads nothing."""
    if _uploads(case.schedd) or case.submitter.text("SubmitterTag"):
        yield knobs_probe(case)
    if _uploads(case.schedd):
        yield _uploads_probe(case.schedd)


def withheld_by_schedd(case: Case) -> Limit | None:
    """Why a job that a slot may fit is not offered, if it is not."""
    if not case.shape.fits | case.shape.maybe:
        return None
    knobs = case.snapshot.record(knobs_probe(case))
    return (_not_flocking(case, knobs) or _curbed(case, knobs)) if knobs else None


def starved(case: Case) -> Limit | None:
    """The limit on uploads also caps a cycle's offers, and jobs that fit nothing count."""
    most, submitter = _per_user(case.snapshot.record(knobs_probe(case))), submitter_of(case.job)
    ahead = [
        shape
        for shape in case.snapshot.shapes
        if shape.schedd == case.shape.schedd
        and not shape.fits
        and _place(shape.job) < _place(case.job)
        and submitter_of(shape.job) == submitter
    ]
    count = sum(shape.count for shape in ahead)
    if not (ahead and 0 < most <= count + _uploading(case)):
        return None
    first = min((shape.job for shape in ahead), key=_place).job_id
    return Limit(
        "offer-limit",
        f"the schedd offers only {_PER_USER} = {most} of this user's jobs in a cycle, and "
        f"{amount(count, 'job')} that no free slot fits come first, from {first} on",
        f"The user can hold those, or put this one first with condor_prio. For all users, raise "
        f"{_PER_USER} on {case.schedd.machine}, or set {_ENABLED} = false.",
    )


def _place(job: Ad) -> tuple[float, float, float]:
    """In the order in which a submitter's jobs are offered."""
    return -job.count("JobPrio"), job.count("ClusterId"), job.count("ProcId")


def flocks_to(case: Case) -> str:
    """The other pools that its schedd offers this job to, in words."""
    knobs = case.snapshot.record(knobs_probe(case))
    pools = _entries(case.job.text("FlockTo"))
    pools += _entries(knobs.text(_FLOCK)) if _is_on(knobs, _BY_DEFAULT) else ()
    return some(list(dict.fromkeys(pools)))


def knobs_probe(case: Case) -> Probe:
    names = (_PER_USER, _ENABLED, _QUEUE_USER, _BY_DEFAULT, _FLOCK)
    return Probe(Ask.KNOBS, case.schedd.address, names=names)


def _uploads_probe(schedd: Ad) -> Probe:
    return Probe(Ask.JOBS, schedd.address, "JobStatus == 2 && TransferringInput =?= true")


def _uploads(schedd: Ad) -> float:
    return sum(schedd.count(f"TransferQueueNum{what}") for what in ("Uploading", "WaitingToUpload"))


def _uploading(case: Case) -> int:
    user, submitter = case.job.text("User"), submitter_of(case.job)
    uploading = case.snapshot.answer(_uploads_probe(case.schedd)) or ()
    return sum(job.text("User") == user or submitter_of(job) == submitter for job in uploading)


def _curbed(case: Case, knobs: Ad) -> Limit | None:
    """A submitter gets no matches while its users have their fill of the upload queue."""
    most, user = _per_user(knobs), case.job.text("User")
    by_owner = "Owner_" in (knobs.text(_QUEUE_USER) or "Owner_")  # or the schedd cannot count
    if not (by_owner and 0 < most <= (count := _uploading(case))):
        return None
    return Limit(
        "curbed",
        f"{user} has {amount(count, 'job')} in the schedd's upload queue, and gets no matches "
        f"under {_PER_USER} = {most}",
        "It resumes by itself as those transfers end.",
    )


def _not_flocking(case: Case, knobs: Ad) -> Limit | None:
    """A schedd that is here for other jobs' `flock_to` does not offer this one."""
    pool = case.submitter.text("SubmitterTag")  # empty in the schedd's own pool
    if not pool or pool.lower() in _entries(case.job.text("FlockTo")):
        return None
    # HTCondor completes the names in this list, so only their beginnings are compared.
    listed = map(_short, _entries(knobs.text(_FLOCK)))
    if _is_on(knobs, _BY_DEFAULT) and _short(pool.lower()) in listed:
        return None
    return Limit(
        "not-flocking",
        f"{case.schedd.name} belongs to another pool, and does not offer it to this one",
        f"Add {pool} to the job's flock_to, or to the schedd's FLOCK_TO with {_BY_DEFAULT}.",
    )


def _per_user(knobs: Ad) -> int:
    """0 if the schedd has no such limit."""
    return whole_number(knobs.text(_PER_USER)) if _is_on(knobs, _ENABLED) else 0


def _is_on(knobs: Ad, name: str) -> bool:
    return _is_true(knobs.text(name) or "true")


@lru_cache(maxsize=256)
def _is_true(expression: str) -> bool:
    return holds(expression, {})


def _entries(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text.lower())


def _short(pool: str) -> str:
    return re.split(r"[.:?]", pool.lstrip("<"))[0]
