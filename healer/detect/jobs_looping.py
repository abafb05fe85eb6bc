"""A user's jobs start and fail again and again. Each start costs the access point a shadow.

Jobs that fail through a fault of the pool are that fault's victims, and are not counted here.
Nor are jobs that their own `max_retries` will soon end.
"""

from collections.abc import Iterator, Sequence

from healer.analysis import tallies
from healer.analysis.attempts import Attempts, like_jobs
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits
from healer.expressions import quote
from healer.model.findings import Finding, Kind, Party
from healer.model.outcomes import Outcome, nodes_in
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount
from healer.parties import job_thresholds as limits
from healer.parties.attribution import attribute, closed_nodes

_USERS, _JOBS = 10, 50  # that are asked about in one pass


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return (_still_queued(snapshot, latest) for latest in _looping(snapshot))


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    for latest in _looping(snapshot):
        if not (queued := snapshot.answer(_still_queued(snapshot, latest))):
            continue
        user, schedd = latest[0].user, latest[0].schedd
        yield Finding(
            Kind.JOBS_LOOPING,
            "retries",
            Party("user", user),
            min(each.started for each in latest),
            f"{amount(len(latest), 'job')} of {user} on {schedd} started "
            f"{sum(each.number for each in latest):,} times, and failed again on "
            f"{amount(len(nodes_in(latest)), 'node')}: {tallies.commonest_reason(latest)}.",
            f"Ask {user} to fix or remove these jobs. Their `on_exit_remove` or "
            "`periodic_release` restarts them without limit; `max_retries` sets one. To set a "
            "limit for all users, use NumShadowStarts in SYSTEM_PERIODIC_HOLD.",
            tuple(tallies.evidence(latest)),
            affected=tuple(Party("job", job.job_id) for job in queued),
            sources=(f"schedd:{schedd}", f"outcomes:{schedd}", f"schedd:{schedd}:{Ask.ATTEMPTS}"),
        )


def _looping(snapshot: Snapshot) -> list[list[Outcome]]:
    """For each user and schedd, the latest failure of each job that has just failed yet again."""
    failures = snapshot.once(Attempts).failures
    often = [each for each in failures if each.number >= limits.LOOP_STARTS]
    faults = [b for b in snapshot.once(attribute).now if b.is_proven] if often else []
    closed, found = snapshot.once(closed_nodes), []
    for own in grouped(often, lambda each: each.job).values():
        last = max(own, key=lambda each: each.number)
        # A job that was evicted many times and has failed once is not in a loop.
        repeats = len(own) > 1 or last.schedd not in snapshot.with_epochs
        is_victim = last.node in closed or any(blame.scope.covers(last) for blame in faults)
        is_fresh = snapshot.time - last.ended < limits.FRESH_SECONDS + 2 * last.lived
        if repeats and is_fresh and not is_victim and last.schedd in snapshot.schedd:
            found.append(last)
    by_user = grouped(found, lambda each: (each.user, each.schedd)).values()
    return [own for own in by_user if sum(e.number for e in own) >= limits.LOOP_TOTAL][:_USERS]


def _still_queued(snapshot: Snapshot, latest: Sequence[Outcome]) -> Probe:
    going_on = "(member(JobStatus, {1, 2}) || JobStatus == 5 && PeriodicRelease =!= undefined)"
    endless = f"(JobMaxRetries ?: 1e9) > NumShadowStarts + {limits.LOOP_STARTS}"
    theirs = f"User =?= {quote(latest[0].user)} && {like_jobs(latest)}"
    constraint = f"NumShadowStarts >= {limits.LOOP_STARTS} && {theirs} && {going_on} && {endless}"
    return Probe(Ask.ATTEMPTS, snapshot.schedd[latest[0].schedd].address, constraint, limit=_JOBS)


KIND = Traits(Kind.JOBS_LOOPING, causes=("retries",))
