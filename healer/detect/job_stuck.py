"""A job that has ended or been removed does not leave its slot or the queue.

Its slot counts as working all the while. `analysis/overdue_jobs.py` finds such jobs; this says
whose fault they are, and what ending their claims would cost.
"""

import shlex
from collections.abc import Iterator, Sequence

from healer.analysis.directory import Directory
from healer.analysis.overdue_jobs import EITHER, SHADOW, STARTER, Overdue, OverdueJobs
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits, nothing
from healer.model.findings import Evidence, Finding, Kind, Memo, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.links import Link, locate

_SHOWN = 3
_STATES = {
    "removed": ("was removed, but is still in the queue", "were removed, but stay in the queue"),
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


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(OverdueJobs).probes()


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(OverdueJobs).follow_ups()


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    found, first_seen = snapshot.once(OverdueJobs).found()
    located = _located(snapshot, found)

    def at_fault(job: Overdue) -> tuple[Party, str]:
        schedd = Party.daemon("schedd", job.schedd)
        subject = located.get((schedd, job.slot.node), schedd)
        if job.culprit == STARTER:
            subject = snapshot.once(Directory).startd(job.slot.node)
        elif job.culprit == EITHER and subject != schedd:
            subject = Party("slot", job.slot.name, job.slot)
        elif subject.type != "path":
            subject = schedd
        return subject, job.state

    for (subject, state), alike in grouped(found, at_fault).items():
        yield _finding(subject, state, alike)
    yield from (first_seen, snapshot.once(OverdueJobs).memo())


def _located(snapshot: Snapshot, found: Sequence[Overdue]) -> dict[tuple[Party, str], Party]:
    """By schedd and node, the party at fault for the jobs whose shadow may hang."""
    links: list[Link] = []
    hanging = [job for job in found if job.slot and job.culprit in (SHADOW, EITHER)]
    for label, own in grouped(hanging, lambda job: job.schedd.label).items():
        schedd, by_node = Party.daemon("schedd", own[0].schedd), grouped(own, lambda j: j.slot.node)
        # Among the shadows of a busy schedd, those that hang would hardly all be for one node.
        busy = snapshot.queues[label].running >= 3 * len(own) and len(snapshot.nodes) > 2
        on_one_path = busy and len(own) > 1 and len(by_node) == 1
        node_works = on_one_path or None
        links += (Link(schedd, Party("startd", node), 0, node_works=node_works) for node in by_node)
    return {(k.schedd, k.node.name): party for party, own in locate(links).items() for k in own}


def _finding(subject: Party, state: str, jobs: Sequence[Overdue]) -> Finding:
    slots = tuple(Party("slot", job.slot.name, job.slot, job.since) for job in jobs if job.slot)
    culprit = SHADOW if subject.type == "schedd" and jobs[0].culprit else jobs[0].culprit
    ids = some([job.job.job_id for job in jobs])
    who = f"Job {ids}" if len(jobs) == 1 else f"{amount(len(jobs), 'job')} ({ids})"
    why = f": a {culprit} hangs" * bool(culprit)
    why += ", only for this node. Packets may be lost between the two" * (subject.type == "path")
    return Finding(
        Kind.JOB_STUCK,
        state,
        subject,
        jobs[0].since,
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
            f"{forcex} removes it from the queue, but does not stop what it has started "
            "elsewhere."
        )
    places = {
        SHADOW: f"the job's condor_shadow on {job.schedd.machine}",
        STARTER: f"the slot's condor_starter on {job.slot.machine}",
    }
    look = places.get(culprit) or " and at ".join(places.values())
    last = f" Once its slot is free, {forcex} clears the queue." if job.state == "removed" else ""
    return (
        f"Look at {look}, with `ps -o pid,stat,wchan,args -C condor_shadow,condor_starter`. "
        "State T means that the process is stopped: `kill -CONT` with its pid lets it go on. "
        "State D means that it waits for a disk or a mount: fix that file "
        f"system.{last if culprit == SHADOW else ''}"
    )


KIND = Traits(
    Kind.JOB_STUCK,
    causes=tuple(_STATES),
    # Its cure goes to single slots, and needs nothing but their startd.
    needs=nothing,
)
