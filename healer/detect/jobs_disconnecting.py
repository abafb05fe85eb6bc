"""Shadows and starters lose each other, and work waits or is run again.

On a live pool the queue shows the jobs that are disconnected now. Attempts that have ended so are
the attribution's, and the signs in logs are in the catalogue.
"""

from collections.abc import Iterator, Sequence

from healer.analysis.directory import Directory
from healer.analysis.disconnected_jobs import MOST_JOBS, Disconnected, DisconnectedJobs, Whereabouts
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits, any_party, queue_of
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span
from healer.parties.links import Link, locate, scope_of
from healer.parties.timeline import is_cut_off

_AFFECTED, _SHOWN = 50, 3
_STRANDED, _CUT_OFF = "stranded", "cut-off"
_RETURNING = "The startd answers again and still has the jobs, so contact should soon return."
_UNASKED = "This happens when a glidein is killed. Each job runs again when its lease ends."


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(DisconnectedJobs).probes()


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(DisconnectedJobs).follow_ups()


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    search = snapshot.once(DisconnectedJobs)
    jobs = grouped(sorted(search.found(), key=lambda job: job.since), lambda job: job.whereabouts)
    silent, unasked = jobs.get(Whereabouts.UNKNOWN, []), jobs.get(Whereabouts.UNASKED, [])
    if is_cut_off(snapshot):
        silent, unasked = [], silent + unasked
    yield from _note(snapshot, jobs.get(Whereabouts.RETURNING, []), _RETURNING)
    yield from _note(snapshot, unasked, _UNASKED)
    for node, gone in grouped(jobs.get(Whereabouts.GONE, []), lambda job: job.node).items():
        yield _of_jobs(snapshot, snapshot.once(Directory).startd(node), _STRANDED, gone)
    for subject, lost in _located(snapshot, silent + jobs.get(Whereabouts.RUNNING, [])):
        yield _of_jobs(snapshot, subject, _CUT_OFF, lost)
    yield search.memo()


def _located(
    snapshot: Snapshot, jobs: Sequence[Disconnected]
) -> Iterator[tuple[Party, list[Disconnected]]]:
    links: dict[Link, list[Disconnected]] = {}
    for label, own in grouped(jobs, lambda job: job.schedd.label).items():
        schedd = Party.daemon("schedd", own[0].schedd)
        for name, lost in grouped(own, lambda job: job.node).items():
            node, runs = snapshot.once(Directory).startd(name), lost[0].whereabouts
            links[Link(schedd, node, lost[0].since, node_works=runs is Whereabouts.RUNNING)] = lost
        if 2 * len(own) <= min(snapshot.queues[label].running, MOST_JOBS):
            links[Link(schedd, any_party("startd"), worked=snapshot.time)] = []
    for subject, found in locate(list(links)).items():
        yield subject, sorted((job for link in found for job in links[link]), key=lambda j: j.since)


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
        scope=scope_of(subject) if cause == _CUT_OFF else None,
    )


def _stranded(snapshot: Snapshot, node: Party, jobs: Sequence[Disconnected]) -> tuple[str, str]:
    started = node.ad.moment("DaemonStartTime") or 0
    restarted = f", and started {span(snapshot.time - started)} ago" * (started >= jobs[0].since)
    left = span(max(0, jobs[-1].lease_ends - snapshot.time))
    return (
        f"The startd no longer has the jobs{restarted}.",
        f"HTCondor runs them again when their leases end, in {left} at most. The node's MasterLog "
        "and StartLog say what happened. A shorter JOB_DEFAULT_LEASE_DURATION shortens such waits.",
    )


def _cut_off(subject: Party) -> tuple[str, str]:
    why, check = {
        "startd": ("healer gets no answer from that startd either.", "that node and its network"),
        "path": ("The startd answers healer, and still has the jobs.", "the firewall between them"),
        "schedd": ("The nodes still have the jobs.", "the access point's firewall and routes"),
    }[subject.type]
    return why, f"Check {check}. No work is lost if contact returns before the jobs' leases end."


def _evidence(snapshot: Snapshot, job: Disconnected) -> Evidence:
    ago = span(snapshot.time - job.since)
    text = f"job {job.job.job_id} on {job.job.text('RemoteHost')} was disconnected {ago} ago"
    return Evidence(f"schedd:{job.schedd.label}", text)


def _note(snapshot: Snapshot, jobs: Sequence[Disconnected], outlook: str) -> Iterator[Note]:
    if nodes := sorted({job.node for job in jobs}):
        text = f"No contact with {amount(len(jobs), 'job')} on {some(nodes)}. {outlook}"
        yield Note("disconnected", Party("pool", snapshot.pool), text)


KIND = Traits(
    Kind.JOBS_DISCONNECTING,
    causes=("access-point", "path", _STRANDED, _CUT_OFF),
    depth=105,
    stops=lambda it: [queue_of(it.subject)] if it.cause == "access-point" else [],
)
