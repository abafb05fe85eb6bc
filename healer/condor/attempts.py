"""Reading the ads of jobs' attempts, from a schedd or a startd. Call from a worker.

Users write these ads, so nothing in them is evaluated: only plain values are kept, and expressions
are compared as text.
"""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any

import classad2

from healer.condor import commands
from healer.condor.bindings import htcondor, location, read
from healer.condor.workers import CallError
from healer.matching import job_ads
from healer.matching.ads import source
from healer.matching.job_ads import Source
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.jobs import JobStatus

_LIKENESS = ("Requirements", "RequestCpus", "RequestMemory", "RequestGPUs")
_ARGUMENTS = ("Args", "Arguments")
PROJECTION = [
    *(*attributes.ATTEMPT, *_LIKENESS, *_ARGUMENTS),
    *("Cmd", "Owner", "TotalSubmitProcs", "ToE"),
]
_SALT = secrets.token_bytes()  # so that no guess at a job's arguments can be checked
_SWITCHED_OFF = ("undefined in remote configuration", "has been disabled")
_HOLD_GROUPS, _HOLDS_QUOTED = 2000, 8


def epochs(schedd: str, since: float, limit: int, known: Ad | None = None) -> list[Ad] | None:
    """Every attempt, newest first. None if the schedd keeps no such history, as 23.x does not.

    The reading stops at `known`, an earlier one's newest: the schedd parses each record whole.
    """
    daemon, until = htcondor().Schedd(location(schedd)), f"EpochWriteDate < {since:.0f}"
    until = f"({same_record(known)}) || {until}" if known else until
    return _history(schedd, daemon.jobEpochHistory, Source.EPOCHS, until, limit)


def job_history(schedd: str, limit: int, known: Ad | None = None) -> list[Ad] | None:
    """The last attempts of the jobs that have left the queue, back to `known`.

    No date can end this reading: a job that was left in the queue is written long after its dates.
    """
    daemon, until = htcondor().Schedd(location(schedd)), same_record(known) if known else None
    return _history(schedd, daemon.history, Source.HISTORY, until, limit)


def same_record(record: Ad) -> str:
    """A constraint on a history. It names only what the job's owner cannot set."""
    names = (name for name in ("ClusterId", "ProcId", "EpochWriteDate") if name in record)
    return " && ".join(f"{name} =?= {record.count(name):.0f}" for name in names)


def on_node(startd: str, limit: int) -> list[Ad]:
    query = htcondor().Startd(location(startd)).history
    return _history(startd, query, Source.ELSEWHERE, None, limit) or []


def returned(schedd: str, since: float, limit: int) -> list[Ad]:
    """The last attempts of the jobs that are in the queue again, or have been left there."""
    back = f"member(JobStatus, {{{JobStatus.IDLE}, {JobStatus.HELD}, {JobStatus.COMPLETED}}})"
    changed = f"(EnteredCurrentStatus >= {since:.0f}) =?= true"
    return queued(schedd, f"{changed} && NumShadowStarts > 0 && {back}", limit)


def queued(schedd: str, constraint: str, limit: int) -> list[Ad]:
    # Whole ads: for a projection the schedd follows every reference, which may never end.
    daemon = htcondor().Schedd(location(schedd))
    return _all_reduced(schedd, read(lambda: daemon.query(constraint, limit=limit)), Source.QUEUE)


def holds(schedd: str) -> list[Ad]:
    """Held jobs by user and code, the largest groups first and with one job's reason."""
    daemon = htcondor().Schedd(location(schedd))
    by, held = ["JobStatus", "User", "HoldReasonCode"], f"JobStatus == {JobStatus.HELD}"
    opts = htcondor().QueryOpt.GroupBy
    found = read(lambda: daemon.query(held, by, limit=_HOLD_GROUPS, opts=opts))
    found.sort(key=lambda group: -group["JobCount"])
    groups = [job_ads.plain(group, ("User", "HoldReasonCode", "JobCount")) for group in found]
    for group, ad in zip(found[:_HOLDS_QUOTED], groups, strict=False):
        cluster, _, proc = group["JobIds"].split()[0].partition(".")
        for job in queued(schedd, f"ClusterId == {int(cluster)} && ProcId == {int(proc)}", 1):
            ad.update({n: job[n] for n in ("ClusterId", "ProcId", "HoldReason") if n in job})
    return groups


def _history(
    address: str, query: Any, origin: Source, until: str | None, limit: int
) -> list[Ad] | None:
    since = classad2.ExprTree(until) if until else None

    def call() -> Any:
        try:
            return query("true", PROJECTION, match=limit, since=since)
        except htcondor().HTCondorException as error:
            if any(words in str(error) for words in _SWITCHED_OFF):
                return None
            raise

    found = read(call)
    return None if found is None else _all_reduced(address, found, origin)


def reduced(job: Any, origin: Source, names: Iterable[str] = attributes.ATTEMPT) -> Ad:
    """`names`: give only those that the job has, if you know them. A failed look-up is slow."""
    ad = job_ads.plain(job, names, origin)
    ad["Work"], ad["Program"] = _work(job, ad), _digest(source(job, "Cmd"))
    ad["ArgumentsHash"] = _digest([source(job, name) for name in _ARGUMENTS], _SALT)
    if origin is Source.ELSEWHERE:
        ad["LeftAlone"] = "OF_ITS_OWN_ACCORD" in (source(job, "ToE") or "")
    return ad


def _all_reduced(address: str, jobs: Iterable[Any], origin: Source) -> list[Ad]:
    ads, ours = [], None
    for job in jobs:
        ad = reduced(job, origin)
        # Anyone can put this attribute on a job, but only the schedd sets its Owner.
        if "HealerCanary" in ad:
            ours = ours or _own_account(address)
            if job_ads.plain(job, ("Owner",)).text("Owner") != ours:
                del ad["HealerCanary"]
        ads.append(ad)
    return ads


def _own_account(address: str) -> str:
    try:
        return commands.identity(address).partition("@")[0] or "?"
    except CallError:
        return "?"


def _work(job: Any, ad: Ad) -> int:
    """Equal for jobs that ask for the same, and are of one cluster. Jobs that were submitted one by
    one, as a DAG's are, are alike if they have the same user and program."""
    alone = source(job, "TotalSubmitProcs") == "1" and not ad.count("ProcId")
    origin = source(job, "Cmd") if alone else ad.count("ClusterId")
    parts = (ad.text("GlobalJobId").partition("#")[0], ad.get("User"), ad.get("AcctGroupUser"))
    asks = [source(job, name) for name in _LIKENESS]
    return _digest((parts, origin, asks))


def _digest(value: object, salt: bytes = b"") -> int:
    """Not a checksum, with which an owner could make a job pass for another user's."""
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=6, key=salt).digest())
