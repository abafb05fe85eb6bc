"""Asking a schedd what has become of some jobs. Call from a worker."""

from collections.abc import Collection, Iterable
from typing import Any

from healer.condor.bindings import htcondor, location, read
from healer.expressions import one_of
from healer.matching import job_ads
from healer.model.ad import Ad, host_in
from healer.model.jobs import JobStatus
from healer.model.stories import Fate

JobId = tuple[int, int]
Fates = dict[JobId, tuple[Fate, str]]

_STATE = ["ClusterId", "ProcId", "JobStatus"]  # which no owner can make an expression
_END = [*_STATE, "ExitCode", "ExitBySignal", "ExitSignal", "JobSuccessExitCode", "LastRemoteHost"]
_IN_QUEUE = {JobStatus.IDLE: Fate.IDLE, JobStatus.HELD: Fate.HELD}
_NO_HISTORY = ("undefined in remote configuration", "has been disabled")


def ask(schedd: str, jobs: Collection[JobId]) -> Fates:
    """Each job's fate, and a few words on it."""
    daemon = htcondor().Schedd(location(schedd))
    found = _by_id(read(lambda: daemon.query(_among(jobs), _STATE)))
    if ended := [job for job, ad in found.items() if ad.count("JobStatus") == JobStatus.COMPLETED]:
        # Whole ads: for a projection the schedd follows every reference, which may never end.
        found |= _by_id(read(lambda: daemon.query(_among(ended))))
    if gone := [job for job in jobs if job not in found]:
        found |= _by_id(read(lambda: _history(daemon, gone)))
    return {job: _fate(found[job]) if job in found else (Fate.LEFT, "") for job in jobs}


def _history(daemon: Any, jobs: Collection[JobId]) -> Any:
    """The reading stops when all are found. They have just left, so that is soon."""
    try:
        return daemon.history(_among(jobs), _END, match=len(jobs))
    except htcondor().HTCondorException as error:
        if any(words in str(error) for words in _NO_HISTORY):
            return []
        raise


def _among(jobs: Collection[JobId]) -> str:
    clusters = [cluster for cluster, _ in jobs]
    named = one_of('strcat(ClusterId, ".", ProcId)', (f"{c}.{p}" for c, p in jobs))
    return f"ClusterId >= {min(clusters)} && ClusterId <= {max(clusters)} && {named}"


def _by_id(jobs: Iterable[Any]) -> dict[JobId, Ad]:
    ads = (job_ads.plain(job, _END, job_ads.Source.ELSEWHERE) for job in jobs)
    return {(int(ad.count("ClusterId")), int(ad.count("ProcId"))): ad for ad in ads}


def _fate(job: Ad) -> tuple[Fate, str]:
    status = job.count("JobStatus")
    if status == JobStatus.REMOVED:
        return Fate.REMOVED, ""
    if status != JobStatus.COMPLETED:
        return next((fate for code, fate in _IN_QUEUE.items() if code == status), Fate.RUNNING), ""
    node = host_in(job.text("LastRemoteHost"))[:100]
    where = f"on {node}" if node else ""
    if job.flag("ExitBySignal"):
        return Fate.FAILED, f"with signal {job.count('ExitSignal'):.0f} {where}".strip()
    if job.count("ExitCode") != job.count("JobSuccessExitCode"):
        return Fate.FAILED, f"with exit code {job.count('ExitCode'):.0f} {where}".strip()
    return Fate.FINISHED, where
