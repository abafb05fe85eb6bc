"""Evaluating jobs' ads, each apart from the others. Users write them, and a schedd takes any."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from healer.condor import isolation
from healer.condor.workers import Failed
from healer.matching import Demand, job_ads
from healer.matching.demand import read_by
from healer.matching.fences import Fenced
from healer.matching.job_ads import Source
from healer.matching.matcher import Matcher
from healer.matching.shapes import merged, shape_of
from healer.matching.turns import Path
from healer.model.ad import Ad
from healer.model.snapshot import Shape

_PER_SLOT = 0.0001  # seconds of processor time that each free slot adds to a job's first try


def allowance(slots: int) -> float:
    """The processor time for a first try at matching one job with this many slots."""
    return isolation.QUICK + slots * _PER_SLOT


def match_shapes(
    demand: Sequence[Demand],
    free: Mapping[int, Any],
    stop: float,
    names: Iterable[str] = (),
    extra: Sequence[str] = (),
) -> tuple[Shape, ...]:
    """As `match_each`, with the jobs that match alike in one shape."""
    return merged(match_each(demand, free, stop, names, extra))


def match_each(
    demand: Sequence[Demand],
    free: Mapping[int, Any],
    stop: float,
    names: Iterable[str] = (),
    extra: Sequence[str] = (),
    fenced: Fenced | None = None,
) -> tuple[Shape, ...]:
    """A shape for each item of `demand`, which says so if it was not matched by `stop`.

    `free` has the ClassAds of the free slots, by their places in the snapshot, and `names` those
    of their attributes. `extra` attributes of the jobs are kept beside the usual.
    """
    if not demand:
        return ()
    matcher = Matcher(free, names)
    matcher.index(read_by(demand) or ())
    demand = sorted(demand, key=_age)
    match = partial(shape_of, matcher, fenced, extra)
    results = isolation.each(match, demand, lambda item: item.path, stop, allowance(len(free)))
    return tuple(
        item.unjudged(result.text) if isinstance(result, Failed) else result
        for item, result in zip(demand, results, strict=True)
    )


def reduce_jobs(
    classads: Sequence[Any], names: Sequence[str], stop: float, origin: Source = Source.QUEUE
) -> tuple[Ad, ...]:
    """Plain values. Of a job that cannot be evaluated by `stop`, those that need no evaluation."""
    results = isolation.each(
        lambda job: job_ads.evaluated(job, names, origin), classads, _path, stop
    )
    return tuple(
        job_ads.plain(job, names, origin) if isinstance(result, Failed) else result
        for job, result in zip(classads, results, strict=True)
    )


def _age(item: Demand) -> tuple[float, float]:
    return item.shape.job.count("ClusterId"), item.shape.job.count("ProcId")


def _path(job: Any) -> Path:
    known = job_ads.plain(job, ("User", "ClusterId"))
    return known.text("User"), known.count("ClusterId")
