"""The jobs that a proven fault has put on hold, and that are held for it still.

A victim is named by its attempt, and not by its id alone. A job that its owner has since released,
or held for a reason of their own, is no longer one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from healer.analysis.recurrence import grouped
from healer.analysis.tallies import sort_of
from healer.expressions import one_of
from healer.model.jobs import JobStatus
from healer.model.outcomes import Fault, Outcome
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.attribution import attribute
from healer.parties.job_thresholds import FEW_JOBS
from healer.parties.proofs import Blame

MOST_HOLDS = 3  # a job that has been held more often is left to its owner
AT_ONCE = 200  # jobs in one finding, and so in one command
_LOOKED_FOR = 5000


def name_of(attempt: Outcome) -> str:
    return f"{attempt.cluster}.{attempt.proc}/{attempt.number}"


def job_in(name: str) -> str:
    """The job's id, of what `name_of` gave."""
    return name.partition("/")[0]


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
    for blame in snapshot.once(attribute).holding:
        yield from _questions(snapshot, _held_by(blame)).values()


def held_now(snapshot: Snapshot, blame: Blame) -> list[Outcome]:
    held = _held_by(blame)
    found = {
        (schedd, int(job.count("ClusterId")), int(job.count("ProcId")))
        for schedd, probe in _questions(snapshot, held).items()
        for job in snapshot.answer(probe) or ()
    }
    return list({each.job: each for each in held if each.job in found}.values())[:AT_ONCE]


def _questions(snapshot: Snapshot, held: Sequence[Outcome]) -> dict[str, Probe]:
    found = {}
    for name, own in grouped(held[-_LOOKED_FOR:], lambda attempt: attempt.schedd).items():
        if name in snapshot.queues and snapshot.queues[name].held:
            constraint = still_held(list(map(name_of, own)), [attempt.hold for attempt in own])
            address = snapshot.schedd[name].address
            found[name] = Probe(Ask.RELEASABLE, address, constraint, limit=AT_ONCE)
    return found


def _held_by(blame: Blame) -> list[Outcome]:
    """Without the jobs that were held there for another reason, which may be their own."""
    held = [failure for failure in blame.failures if failure.hold]
    counts = Counter(sort_of(failure.reason) for failure in held)
    usual = {sort for sort, count in counts.items() if count >= min(FEW_JOBS, max(counts.values()))}
    return [e for e in held if e.fault is not Fault.UNKNOWN or sort_of(e.reason) in usual]
