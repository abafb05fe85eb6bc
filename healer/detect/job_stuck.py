"""A job that has ended or been removed does not leave its slot or the queue.

Its slot counts as working all the while. `analysis/overdue_jobs.py` finds such jobs; this says
whose fault they are, and what ending their claims would cost.
"""

import shlex
from collections.abc import Iterator, Sequence

from healer.analysis import overdue_jobs
from healer.analysis.directory import Directory
from healer.analysis.overdue_jobs import EITHER, SHADOW, STARTER, Overdue, OverdueJobs
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits, nothing
from healer.model.findings import Evidence, Finding, Kind, Memo, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_MANY_NODES = 3  # whose starters would hardly all hang for one schedd's jobs
_SHOWN = 3
_STATES = {
    "removed": ("was removed, and does not leave", "were removed, and do not leave"),
    "held": ("is held, and does not leave its slot", "are held, and do not leave their slots"),
    "ended": ("has ended, and does not leave its slot", "have ended, and do not leave their slots"),
    "silent": ("holds a slot, and sends no reports", "hold slots, and send no reports"),
}
_AT_STAKE = {
    "removed": "",
    "held": "Ending the claim loses whatever the job would still save.",
    "ended": "If the shadow goes on, the result is kept; ending the claim makes the job run again.",
    "silent": "The job may still be at work; ending the claim makes it run again.",
}

Dated = tuple[Overdue, float]


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return overdue_jobs.probes(snapshot)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return OverdueJobs(snapshot).follow_ups()


def detect(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    jobs = OverdueJobs(snapshot)
    found = list(jobs.found())
    unclear = grouped((job for job, _ in found if job.culprit == EITHER), lambda j: j.schedd.label)
    spread = {name for name, own in unclear.items() if len(_nodes(own)) >= _MANY_NODES}
    shadows = grouped((job for job, _ in found if job.culprit == SHADOW), lambda j: j.schedd.label)
    on_one_path = {name for name, own in shadows.items() if _share_a_path(snapshot, own)}

    def at_fault(dated: Dated) -> tuple[Party, str]:
        job = dated[0]
        if job.culprit == STARTER:
            return Directory(snapshot).startd(job.slot.node), job.state
        if job.culprit == EITHER and job.schedd.label not in spread:
            return Party("slot", job.slot.name, job.slot), job.state
        if job.schedd.label in on_one_path:
            return Party.path(job.schedd.label, job.slot.node), job.state
        return Party.daemon("schedd", job.schedd), job.state

    for (subject, state), alike in grouped(found, at_fault).items():
        yield _finding(subject, state, sorted(alike, key=lambda dated: dated[1]))
    yield jobs.memo()


def _nodes(jobs: Sequence[Overdue]) -> set[str]:
    return {job.slot.node for job in jobs}


def _share_a_path(snapshot: Snapshot, jobs: Sequence[Overdue]) -> bool:
    """Among the shadows of a busy schedd, those that hang would hardly all be for one node."""
    busy = snapshot.queues[jobs[0].schedd.label].running >= 3 * len(jobs)
    one_node = len(_nodes(jobs)) == 1 and all(job.slot for job in jobs)
    return len(jobs) > 1 and one_node and busy and len(snapshot.nodes) >= _MANY_NODES


def _finding(subject: Party, state: str, dated: Sequence[Dated]) -> Finding:
    jobs = [job for job, _ in dated]
    slots = tuple(Party("slot", job.slot.name, job.slot, since) for job, since in dated if job.slot)
    culprit = SHADOW if subject.type == "schedd" and jobs[0].culprit else jobs[0].culprit
    ids = some([job.job.job_id for job in jobs])
    who = f"Job {ids}" if len(jobs) == 1 else f"{amount(len(jobs), 'job')} ({ids})"
    why = f": a {culprit} hangs" if culprit else " the queue"
    why += ", only for this node. Packets may be lost between the two" * (subject.type == "path")
    return Finding(
        Kind.JOB_STUCK,
        state,
        subject,
        dated[0][1],
        f"{who} {_STATES[state][len(jobs) > 1]}{why}.",
        " ".join(filter(None, (_where_to_look(jobs[0], culprit), _AT_STAKE[state]))),
        tuple(map(_evidence, jobs[:_SHOWN])),
        affected=(*(Party("job", job.job.job_id, job.job) for job in jobs), *slots),
        targets=slots,
        sources=("collector", *dict.fromkeys(each for job in jobs for each in _sources(job))),
    )


def _sources(job: Overdue) -> Iterator[str]:
    yield from (f"schedd:{job.schedd.label}", f"schedd:{job.schedd.label}:jobs")
    if job.slot:
        yield f"startd:{job.slot.node}:slots"


def _evidence(job: Overdue) -> Evidence:
    slot = job.slot
    where = f"; {slot.name} is {slot.text('State')}/{slot.text('Activity')}" if slot else ""
    text = f"job {job.job.job_id} of {job.job.text('User')} {job.sign}{where}"
    return Evidence(f"schedd:{job.schedd.label}", text)


def _where_to_look(job: Overdue, culprit: str) -> str:
    forcex = f"`condor_rm -name {shlex.quote(job.schedd.name)} -forcex {job.job.job_id}`"
    if not culprit:
        return (
            "The SchedLog, or a grid job's GridmanagerLog, says what its removal waits for. "
            f"{forcex} takes it out, and leaves whatever it started elsewhere."
        )
    places = {
        SHADOW: f"the job's condor_shadow on {job.schedd.machine}",
        STARTER: f"the slot's condor_starter on {job.slot.machine}",
    }
    look = places.get(culprit) or " and at ".join(places.values())
    last = f" Once its slot is free, {forcex} clears the queue." if job.state == "removed" else ""
    return (
        f"Look at {look} with `ps -o stat,wchan,args`: T is stopped, and D waits for a file "
        f"system.{last if culprit == SHADOW else ''}"
    )


KIND = Traits(
    Kind.JOB_STUCK,
    causes=tuple(_STATES),
    # Its cure goes to single slots, and needs nothing but their startd.
    needs=nothing,
)
