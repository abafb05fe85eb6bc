"""Shadows and starters lose each other, and work waits or is run again.

A shadow tries to reconnect until the job's lease ends, 40 minutes by default. It does so even if
the node has restarted and the job is long gone, since the new startd rejects its session. So on a
live pool the schedds name such jobs, and their startds are asked whether they still have them.

Attempts that have ended so are the attribution's, and the signs in logs are in the catalogue.
"""

from collections.abc import Iterator, Sequence

from healer.analysis import job_search
from healer.analysis.directory import Directory
from healer.analysis.job_search import JobSearch, LastSearch, Suspect
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits, any_party, queue_of
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Queue, Snapshot
from healer.model.words import amount, some, span
from healer.parties.links import Link, locate, scope_of
from healer.parties.thresholds import RECONNECT_PAUSE_SECONDS, RECONNECT_SECONDS
from healer.parties.timeline import Timeline, is_cut_off

_MOST_JOBS = 500  # of one schedd
_SHOWN = 3
_STRANDED, _CUT_OFF, _RETURNING, _UNASKED = "stranded", "cut-off", "returning", "unasked"
_OUTLOOKS = {  # of the jobs that get only a note
    _RETURNING: "The startd answers again and still has the jobs, so contact should soon return.",
    _UNASKED: (
        "This happens when a node stops reporting, or leaves the pool as a glidein does. Each job "
        "runs again when its lease ends."
    ),
}


class _Search(JobSearch):
    memory = Remembered("disconnected-jobs", LastSearch)
    slots_asked = "JobId =!= undefined", ()

    def questions(self, schedd: Ad, queue: Queue, is_due: bool) -> Iterator[Probe]:
        if (queue.is_small or is_due) and (queue.running or queue.removed):
            before = int(queue.time) - RECONNECT_SECONDS
            old = (f"({date} ?: 0) < {before}" for date in job_search.DISCONNECTED_AT)
            constraint = " && ".join((f"{job_search.TRIES} > 0", "RemoteHost =!= undefined", *old))
            yield Probe(Ask.JOBS, schedd.address, constraint, job_search.OF_CONNECTION, _MOST_JOBS)

    def is_suspect(self, suspect: Suspect) -> bool:
        return suspect.is_disconnected


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(_Search).probes()


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(_Search).follow_ups()


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    search = snapshot.once(_Search)
    jobs = grouped(sorted(search.suspects, key=_since), lambda job: _state(snapshot, job))
    for state, outlook in _OUTLOOKS.items():
        if nodes := sorted({job.node for job in jobs.get(state, ())}):
            text = f"No contact with {amount(len(jobs[state]), 'job')} on {some(nodes)}. {outlook}"
            yield Note("disconnected", Party("pool", snapshot.pool), text)
    for node, gone in grouped(jobs.get(_STRANDED, ()), lambda job: job.node).items():
        yield _of_jobs(snapshot, snapshot.once(Directory).startd(node), _STRANDED, gone)
    for subject, lost in _located(snapshot, jobs.get(_CUT_OFF, ())):
        yield _of_jobs(snapshot, subject, _CUT_OFF, lost)
    yield search.memo()


def _since(job: Suspect) -> float:
    return max(map(job.moment, job_search.DISCONNECTED_AT))


def _state(snapshot: Snapshot, job: Suspect) -> str:
    timeline, node = snapshot.once(Timeline), Party("startd", job.node)
    if not job.answered:
        # A node is not asked if it is foreign, has left the pool, or is one too many for this pass.
        # And one that refuses healer says nothing of its network.
        silent = timeline.answers(node) is False and job.startd in snapshot.once(_Search).startds
        return _CUT_OFF if silent and not is_cut_off(snapshot) else _UNASKED
    if not job.slot:
        return _STRANDED
    # After an outage, its shadow has yet to try again.
    ends = node, Party.daemon("schedd", job.schedd)
    is_back = timeline.is_settling(*ends, retry=RECONNECT_PAUSE_SECONDS)
    return _RETURNING if is_back and any(map(timeline.outages, ends)) else _CUT_OFF


def _located(snapshot: Snapshot, jobs: Sequence[Suspect]) -> Iterator[tuple[Party, list[Suspect]]]:
    links: dict[Link, list[Suspect]] = {}
    for label, own in grouped(jobs, lambda job: job.schedd.label).items():
        schedd = Party.daemon("schedd", own[0].schedd)
        for name, lost in grouped(own, lambda job: job.node).items():
            node = snapshot.once(Directory).startd(name)
            links[Link(schedd, node, _since(lost[0]), node_works=lost[0].answered)] = lost
        if 2 * len(own) <= min(snapshot.queues[label].running, _MOST_JOBS):
            links[Link(schedd, any_party("startd"), worked=snapshot.time)] = []
    for subject, found in locate(list(links)).items():
        yield subject, sorted((job for link in found for job in links[link]), key=_since)


def _of_jobs(snapshot: Snapshot, subject: Party, cause: str, jobs: Sequence[Suspect]) -> Finding:
    nodes, schedds = sorted({j.node for j in jobs}), sorted({j.schedd.label for j in jobs})
    why, advice = _stranded(snapshot, subject, jobs) if cause == _STRANDED else _cut_off(subject)
    shown = "is shown" if len(jobs) == 1 else "are shown"
    return Finding(
        Kind.JOBS_DISCONNECTING,
        cause,
        subject,
        _since(jobs[0]),
        f"{amount(len(jobs), 'job')} of {some(schedds)} {shown} as running on {some(nodes)}, with "
        f"no contact for {span(snapshot.time - _since(jobs[0]))}. {why}",
        advice,
        tuple(_evidence(snapshot, job) for job in jobs[:_SHOWN]),
        affected=tuple(Party("job", job.job.job_id, job.job) for job in jobs),
        sources=(
            "collector",
            *(f"schedd:{s}{part}" for s in schedds for part in ("", f":{Ask.JOBS}")),
        ),
        scope=scope_of(subject) if cause == _CUT_OFF else None,
    )


def _stranded(snapshot: Snapshot, node: Party, jobs: Sequence[Suspect]) -> tuple[str, str]:
    started = node.ad.moment("DaemonStartTime") or 0
    restarted = f". It was restarted {span(snapshot.time - started)} ago" * (
        started >= _since(jobs[0])
    )
    left = span(max(0, _since(jobs[-1]) + jobs[-1].lease - snapshot.time))
    return (
        f"The startd no longer has the jobs{restarted}.",
        f"You need not act: HTCondor runs them again when their leases end, in {left} at most. "
        "The node's MasterLog and StartLog say what happened. "
        "A shorter JOB_DEFAULT_LEASE_DURATION shortens such waits.",
    )


def _cut_off(subject: Party) -> tuple[str, str]:
    why, check = {
        "startd": ("healer gets no answer from that startd either.", "that node and its network"),
        "path": (
            "The startd answers healer, and still has the jobs.",
            f"the firewall rules and routes from {subject.name}, in both directions",
        ),
        "schedd": ("The nodes still have the jobs.", "the access point's firewall and routes"),
    }[subject.type]
    return why, f"Check {check}. No work is lost if contact returns before the jobs' leases end."


def _evidence(snapshot: Snapshot, job: Suspect) -> Evidence:
    ago = span(snapshot.time - _since(job))
    text = f"job {job.job.job_id} on {job.job.text('RemoteHost')} was disconnected {ago} ago"
    return Evidence(f"schedd:{job.schedd.label}", text)


KIND = Traits(
    Kind.JOBS_DISCONNECTING,
    causes=("access-point", "path", _STRANDED, _CUT_OFF),
    depth=105,
    stops=lambda it: [queue_of(it.subject)] if it.cause == "access-point" else [],
)
