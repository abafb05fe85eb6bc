"""From the ads of idle jobs and of slots to the shapes of a snapshot."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import classad2

from healer.expressions import reduce
from healer.matching.matcher import Fit, Matcher
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.snapshot import Shape

# Jobs that fit the same slots are one shape unless they differ in these.
DISTINCT = (
    *("User", "AccountingGroup", "JobUniverse", "ConcurrencyLimits", "DeferralTime"),
    *("JobCoolDownExpiration", "WantParallelScheduling", "Managed", "IsNoopJob", "ProjectName"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"),
)
_INCIDENTAL = frozenset(attributes.JOB) - frozenset(DISTINCT)


@dataclass(frozen=True, slots=True)
class Demand:
    """A shape that is yet to be matched. Its job's whole ad is private: it is never output."""

    shape: Shape
    classad: str


def demand_of(schedd: str, job: Any, count: int = 1, extra: Sequence[str] = ()) -> Demand:
    """`job` is the ClassAd of an idle job that stands for `count` of them."""
    return Demand(Shape(schedd, reduce(job, (*attributes.JOB, *extra)), count), repr(job))


def match_shapes(
    demand: Iterable[Demand],
    free: Mapping[int, Any],
    in_time: Callable[[], bool] = lambda: True,
    names: Iterable[str] = (),
) -> tuple[Shape, ...]:
    """`free` has the ClassAds of the free slots, by their places in the snapshot."""
    matcher = Matcher(free, names=names)
    late = Fit(unknown="healer ran out of time before it came to match it")
    shapes: dict[tuple[object, ...], Shape] = {}
    for item in sorted(demand, key=lambda item: item.shape.job.count("EnteredCurrentStatus")):
        fits, unknown, timed = _fit(matcher, item) if in_time() else late
        shape = replace(item.shape, fits=fits, unknown=unknown, timed=timed)
        key = (shape.schedd, fits, unknown, likeness(shape.job))
        shapes[key] = _merge(shapes[key], shape) if key in shapes else shape
    return tuple(shapes.values())


def _fit(matcher: Matcher, item: Demand) -> Fit:
    try:
        return matcher.fit(classad2.ClassAd(item.classad))
    except (classad2.ClassAdException, ValueError):
        return Fit(unknown="its ad cannot be parsed")


def likeness(job: Ad) -> str:
    """Equal for jobs that meet the same limits. It includes attributes that a site's knobs read."""
    return str(sorted(item for item in job.items() if item[0] not in _INCIDENTAL))


def _merge(first: Shape, other: Shape) -> Shape:
    """The negotiator's reason is written on one job of an autocluster, and holds for them all."""
    job = first.job
    if other.job.count("LastRejMatchTime") > job.count("LastRejMatchTime"):
        job = Ad(job | {name: other.job.get(name) for name in other.job if "LastRej" in name})
    return replace(
        first, job=job, count=first.count + other.count, timed=first.timed or other.timed
    )
