"""Jobs that could not be judged: they make the verdict incomplete, and block nothing else.

The source `jobs:SCHEDD` names them. No finding rests on it, so a fault that other jobs prove is
still cured. `stuck-jobs:SCHEDD` is the one that `idle-with-matches` rests on: it is unread only
when the finding has gone, and the jobs that it was about may be among the unjudged.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from healer.analysis.recurrence import grouped
from healer.analysis.waits.waiting import Verdict
from healer.model.findings import Memo, Note, Party, Unread
from healer.model.memory import Remembered
from healer.model.probes import Failure
from healer.model.snapshot import Shape, Snapshot
from healer.model.words import amount

_STUCK = Remembered("stuck-clusters", dict[str, list[int]])  # by schedd
_REASONS, _JOBS = 4, 5  # shown for one schedd, and for one reason
_CLUSTERS = 200  # remembered for one schedd

Judged = Sequence[tuple[Shape, Verdict]]


def stuck_source(schedd: str) -> str:
    return f"stuck-jobs:{schedd}"


def uncounted(snapshot: Snapshot) -> dict[str, int]:
    """The idle jobs that are in no shape, by schedd. Only older bundles have any."""
    missing = Counter({name: queue.idle for name, queue in snapshot.queues.items()})
    for shape in snapshot.shapes:
        missing[shape.schedd] -= shape.count
    # Their totals and their jobs were read a moment apart.
    return {
        name: missing[name]
        for name, queue in snapshot.queues.items()
        if missing[name] > max(200, queue.idle / 50) and snapshot.was_read("collector")
    }


def named(snapshot: Snapshot, unjudged: Judged) -> Iterator[Unread | Note]:
    """One Unread for each schedd, with a job's id for each of the commonest reasons."""
    by_schedd = grouped(unjudged, lambda pair: pair[0].schedd)
    for schedd, own in by_schedd.items():
        reasons = grouped(own, lambda pair: pair[0].unknown or f"it waits because {pair[1].text}")
        told = [f"{_jobs(alike)}: {why}" for why, alike in reasons.items()]
        jobs = amount(sum(shape.count for shape, _ in own), "idle job")
        text = f"{jobs} could not be judged. {'. '.join(told[:_REASONS])}."
        yield Unread(_source(schedd), Failure.ERROR, text)
    unread = Counter(uncounted(snapshot))
    for shape, _ in unjudged:
        unread[shape.schedd] += shape.count if shape.unknown and not shape.maybe else 0
    for schedd, count in (+unread).items():
        text = f"Left out: {amount(count, 'idle job')}."
        yield Note("jobs-left-out", Party("schedd", schedd), text)
        if schedd not in by_schedd:
            yield Unread(_source(schedd), Failure.ERROR, text)


def lost_from_sight(
    snapshot: Snapshot, stuck: Mapping[str, Judged], unjudged: Judged
) -> Iterator[Unread | Memo]:
    """Keeps an incident open while its jobs are unjudged. `stuck` is by schedd."""
    remembered = {
        schedd: sorted({_cluster(shape) for shape, _ in judged[:_CLUSTERS]})
        for schedd, judged in stuck.items()
    }
    hidden = defaultdict[str, set[int]](set)
    for shape, _ in unjudged:
        hidden[shape.schedd].update(shape.clusters or (_cluster(shape),))
    for schedd, clusters in _STUCK.recall(snapshot).items():
        if schedd in stuck:
            continue
        if schedd in snapshot.schedd and schedd not in snapshot.queues:
            remembered[schedd] = clusters
        elif lost := sorted(hidden[schedd].intersection(clusters)):
            remembered[schedd] = lost
            text = f"Cluster {lost[0]} had a stuck job, and now has one that could not be judged."
            yield Unread(stuck_source(schedd), Failure.ERROR, text)
    yield _STUCK.keep(remembered)


def _source(schedd: str) -> str:
    return f"jobs:{schedd}" if schedd else "jobs"  # a saved job need not name its schedd


def _cluster(shape: Shape) -> int:
    return int(shape.job.count("ClusterId"))


def _jobs(judged: Judged) -> str:
    """Job 7.0 of ann@x, 9.0 of bob@x and 12 more."""
    shown = [shape for shape, _ in judged[:_JOBS]]
    names = ", ".join(f"{s.job.job_id} of {s.job.text('User') or 'some user'}" for s in shown)
    others = sum(shape.count for shape, _ in judged) - len(shown)
    return f"Job {names}" + (f" and {others:,} more" if others else "")
