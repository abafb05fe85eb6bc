"""The jobs that a proven fault has put on hold, and that are held for it still.

A victim is named by its attempt, and not by its id alone. A job that its owner has since released,
or held for a reason of their own, is no longer one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from healer.analysis.attempts import Attempts
from healer.analysis.blame import Blame
from healer.analysis.failing_nodes import FailingNodes
from healer.analysis.recurrence import grouped
from healer.analysis.shared_faults import SharedFaults
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.jobs import JobStatus
from healer.model.outcomes import End, Fault, Outcome
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

MOST_HOLDS = 3  # a job that has been held more often is left to its owner
AT_ONCE = 200  # jobs in one finding, and so in one command
_LOOKED_FOR = 5000


@dataclass(frozen=True)
class Damage:
    """One fault's held jobs."""

    subject: Party
    failures: Sequence[Outcome]  # all of the fault's
    held: Sequence[Outcome]
    harmless_now: bool  # the fault is over, or its node takes no jobs


def name_of(attempt: Outcome) -> str:
    return f"{attempt.cluster}.{attempt.proc}/{attempt.number}"


def still_held(names: Sequence[str], codes: Sequence[int]) -> str:
    """A constraint: these attempts were each job's last, and ended in such a hold."""
    clusters = sorted({int(name.partition(".")[0]) for name in names})
    attempt = 'strcat(ClusterId, ".", ProcId, "/", NumShadowStarts)'
    return (
        f"JobStatus == {JobStatus.HELD} && member(HoldReasonCode, {_listed(codes)})"
        f" && (NumHolds ?: 0) <= {MOST_HOLDS} && member(ClusterId, {_listed(clusters)})"
        f" && {one_of(attempt, names)}"
    )


def _listed(numbers: Sequence[int]) -> str:
    return f"{{{', '.join(map(str, sorted(set(numbers))))}}}"


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for damage in _suspected(snapshot):
        yield from (probe for _, probe in _questions(snapshot, damage.held))


def damages(snapshot: Snapshot) -> Iterator[Damage]:
    for damage in _suspected(snapshot):
        found = {
            (schedd, int(job.count("ClusterId")), int(job.count("ProcId")))
            for schedd, probe in _questions(snapshot, damage.held)
            for job in snapshot.answer(probe) or ()
        }
        last = {each.job: each for each in damage.held if each.job in found}
        if last:
            held = list(last.values())[:AT_ONCE]
            yield Damage(damage.subject, damage.failures, held, damage.harmless_now)


def _questions(snapshot: Snapshot, held: Sequence[Outcome]) -> Iterator[tuple[str, Probe]]:
    for name, own in grouped(held[-_LOOKED_FOR:], lambda attempt: attempt.schedd).items():
        if name in snapshot.queues and snapshot.queues[name].held:
            constraint = still_held(list(map(name_of, own)), [attempt.hold for attempt in own])
            yield (
                name,
                Probe(Ask.ATTEMPTS, snapshot.schedd[name].address, constraint, limit=AT_ONCE),
            )


def _suspected(snapshot: Snapshot) -> Iterator[Damage]:
    nodes = snapshot.once(FailingNodes)
    for found in nodes.past:
        slots = snapshot.nodes.get(found.node)
        subject = Party("startd", found.node, slots[0] if slots else Ad())
        harmless = found.over or not slots or found.node in nodes.closed
        yield Damage(subject, found.failures, _held_by_node(snapshot, found), harmless)
    for fault in snapshot.once(SharedFaults).found:
        if fault.proven:
            held = [failure for failure in fault.failures if failure.hold]
            yield Damage(fault.subject, fault.failures, held, fault.over)


def _held_by_node(snapshot: Snapshot, found: Blame) -> list[Outcome]:
    """Without the jobs that happened to fail there for a reason of their own."""
    held = [failure for failure in found.failures if failure.hold]
    usual = Counter(failure.hold for failure in held).most_common(1)
    like = snapshot.once(Attempts).known.like

    def is_doomed(work: int) -> bool:
        elsewhere = [each for each in like[work] if each.node != found.node]
        ends = {each.end for each in elsewhere}
        return End.FAILED in ends and not ends & {End.WELL, End.RUNNING}

    doomed = {work for work in {failure.work for failure in held} if is_doomed(work)}
    return [
        failure
        for failure in held
        if failure.fault is Fault.NODE
        or (failure.hold == usual[0][0] and failure.work not in doomed)
    ]
