"""Shadows and starters lose each other, and work waits or is run again.

On a live pool the queue shows the jobs that are disconnected now, and the outcomes show attempts
that have ended so. Both tell whether it goes with a node, an access point or one path. Its signs in
logs are in the catalogue.
"""

from collections.abc import Iterator, Sequence

from healer.analysis import tallies
from healer.analysis.blame import jobs_in
from healer.analysis.directory import Directory
from healer.analysis.disconnected_jobs import MOST_JOBS, Disconnected, DisconnectedJobs, Whereabouts
from healer.analysis.recurrence import grouped
from healer.analysis.shared_faults import SharedFault, SharedFaults
from healer.analysis.tallies import commonest_reason
from healer.detect.kinds import Traits, queue_of
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span
from healer.parties.timeline import is_cut_off

_AFFECTED, _SHOWN = 50, 3
_MANY_NODES = 3
_STRANDED, _CUT_OFF = "stranded", "cut-off"


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    yield from snapshot.once(SharedFaults).probes()
    yield from snapshot.once(DisconnectedJobs).probes()


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(DisconnectedJobs).follow_ups()


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    for fault in snapshot.once(SharedFaults).found:
        if not fault.holds_jobs and fault.goes_on(snapshot.time):
            yield _of_attempts(fault)
    if not snapshot.live:
        return
    search = snapshot.once(DisconnectedJobs)
    jobs = list(search.found())
    if returning := [job for job in jobs if job.whereabouts is Whereabouts.RETURNING]:
        yield _returning(snapshot, returning)
        jobs = [job for job in jobs if job.whereabouts is not Whereabouts.RETURNING]
    shut_out = _shut_out(snapshot, jobs)
    for blamed, alike in grouped(jobs, lambda job: _at_fault(snapshot, job, shut_out)).items():
        alike.sort(key=lambda job: job.since)
        yield _of_jobs(snapshot, *blamed, alike) if blamed else _unjudged(snapshot, alike)
    yield search.memo()


def _shut_out(snapshot: Snapshot, jobs: Sequence[Disconnected]) -> set[str]:
    """The schedds that have lost most of their jobs, on nodes that still run them."""
    running = (job for job in jobs if job.whereabouts is Whereabouts.RUNNING)
    lost = grouped(jobs, lambda job: job.schedd.label)
    return {
        name
        for name, own in grouped(running, lambda job: job.schedd.label).items()
        if len({job.node for job in own}) >= _MANY_NODES
        and 2 * len(lost[name]) > min(snapshot.queues[name].running, MOST_JOBS)
    }


def _at_fault(
    snapshot: Snapshot, job: Disconnected, shut_out: set[str]
) -> tuple[Party, str] | None:
    """The subject and the cause."""
    if job.whereabouts is Whereabouts.GONE:
        return Directory(snapshot).startd(job.node), _STRANDED
    if job.schedd.label in shut_out:
        return Party.daemon("schedd", job.schedd), _CUT_OFF
    if job.whereabouts is Whereabouts.RUNNING:
        return Party.path(job.schedd.label, job.node), _CUT_OFF
    if job.whereabouts is Whereabouts.UNKNOWN and not is_cut_off(snapshot):
        return Directory(snapshot).startd(job.node), _CUT_OFF
    return None


def _of_jobs(
    snapshot: Snapshot, subject: Party, cause: str, jobs: Sequence[Disconnected]
) -> Finding:
    nodes, schedds = sorted({j.node for j in jobs}), sorted({j.schedd.label for j in jobs})
    why, advice = _stranded(snapshot, subject, jobs) if cause == _STRANDED else _cut_off(subject)
    shown = "is shown" if len(jobs) == 1 else "are shown"
    return Finding(
        Kind.JOBS_DISCONNECTING,
        cause,
        subject,
        jobs[0].since,
        f"{amount(len(jobs), 'job')} of {some(schedds)} {shown} as running on {some(nodes)}, with "
        f"no contact for {span(snapshot.time - jobs[0].since)}. {why}",
        advice,
        tuple(_evidence(snapshot, job) for job in jobs[:_SHOWN]),
        affected=tuple(Party("job", job.job.job_id, job.job) for job in jobs[:_AFFECTED]),
        sources=(
            "collector",
            *(f"schedd:{s}{part}" for s in schedds for part in ("", f":{Ask.JOBS}")),
        ),
    )


def _stranded(snapshot: Snapshot, node: Party, jobs: Sequence[Disconnected]) -> tuple[str, str]:
    started = node.ad.moment("DaemonStartTime") or 0
    restarted = f", and started {span(snapshot.time - started)} ago" * (started >= jobs[0].since)
    left = span(max(0, jobs[-1].lease_ends - snapshot.time))
    return (
        f"The startd no longer has that work{restarted}.",
        f"HTCondor runs it again when the lease ends, in {left} at most. The node's MasterLog and "
        "StartLog say what happened. A shorter JOB_DEFAULT_LEASE_DURATION shortens such waits.",
    )


def _cut_off(subject: Party) -> tuple[str, str]:
    why, check = {
        "startd": ("healer gets no answer from that startd either.", "that node and its network"),
        "path": (
            "The startd answers healer, and still has that work.",
            "the firewall between them",
        ),
        "schedd": ("The nodes still have that work.", "the access point's firewall and routes"),
    }[subject.type]
    return why, f"Check {check}. The work is kept if contact returns before the lease ends."


def _evidence(snapshot: Snapshot, job: Disconnected) -> Evidence:
    ago = span(snapshot.time - job.since)
    text = f"job {job.job.job_id} on {job.job.text('RemoteHost')} was disconnected {ago} ago"
    return Evidence(f"schedd:{job.schedd.label}", text)


def _unjudged(snapshot: Snapshot, jobs: Sequence[Disconnected]) -> Note:
    text = (
        f"No contact with {amount(len(jobs), 'job')} on {some(sorted({j.node for j in jobs}))}, as "
        "when a glidein has been killed. Such a job runs again when its lease ends."
    )
    return Note("disconnected", Party("pool", snapshot.pool), text)


def _returning(snapshot: Snapshot, jobs: Sequence[Disconnected]) -> Note:
    text = (
        f"Contact with {amount(len(jobs), 'job')} on {some(sorted({j.node for j in jobs}))} should "
        "return within five minutes: the startd answers again, and still has that work."
    )
    return Note("disconnected", Party("pool", snapshot.pool), text)


def _of_attempts(fault: SharedFault) -> Finding:
    failures, schedd = fault.failures, fault.failures[-1].schedd
    if fault.subject.type == "path":
        why = "Another access point's jobs do well there, and this one's do well elsewhere."
    elif fault.proven:
        why = f"No like job has done well since; what the nodes share is {fault.subject.name}."
    else:
        why = (
            "No other node has been tried since, so the fault may also lie on the way to this one."
        )
    jobs = dict.fromkeys(f"{failure.cluster}.{failure.proc}" for failure in failures)
    return Finding(
        Kind.JOBS_DISCONNECTING,
        "path" if fault.subject.type == "path" else "access-point",
        fault.subject,
        failures[0].started,
        f"{amount(len(failures), 'attempt')} of {amount(jobs_in(failures), 'job')} failed in a row "
        f"on {some(fault.nodes)}: {commonest_reason(failures)}. {why}",
        f"Starters connect back to {schedd} for a job's files. Check its firewall for inbound "
        "connections, and the address that it gives out (NETWORK_INTERFACE, TCP_FORWARDING_HOST).",
        tuple(tallies.evidence(failures)),
        affected=tuple(Party("job", job) for job in list(jobs)[-_AFFECTED:]),
        lead=not fault.proven,
        sources=("collector", f"schedd:{schedd}", f"outcomes:{schedd}"),
    )


KIND = Traits(
    Kind.JOBS_DISCONNECTING,
    causes=("access-point", "path", _STRANDED, _CUT_OFF),
    depth=105,
    stops=lambda it: [queue_of(it.subject)] if it.cause == "access-point" else [],
)
