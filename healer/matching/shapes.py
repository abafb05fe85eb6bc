"""From the ads of idle jobs and of slots to the shapes of a snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import classad2

from healer.matching import job_ads
from healer.matching.demand import Demand
from healer.matching.fences import Fenced
from healer.matching.matcher import Matcher
from healer.matching.routes import route_of
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.jobs import takes_no_slot
from healer.model.snapshot import Shape

# Jobs that fit the same slots are one shape unless they differ in these.
DISTINCT = (
    *("User", "AccountingGroup", "JobUniverse", "ConcurrencyLimits", "DeferralTime"),
    *("JobCoolDownExpiration", "WantParallelScheduling", "Managed", "IsNoopJob", "ProjectName"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "FlockTo"),
)
_NAMED = 5  # of a user's jobs that could not be judged for one reason, each stays a shape
_INCIDENTAL = frozenset(attributes.JOB) - frozenset(DISTINCT)


def shape_of(matcher: Matcher, fenced: Fenced | None, extra: Sequence[str], item: Demand) -> Shape:
    """One job matched, with `extra` attributes beside the usual."""
    if item.shape.unknown:
        return item.shape
    try:
        classad = classad2.ClassAd(item.classad)
    except (classad2.ClassAdException, ValueError):
        return item.unjudged("its ad cannot be parsed")
    shape = replace(item.shape, job=job_ads.evaluated(classad, (*attributes.JOB, *extra)))
    if takes_no_slot(shape.job):
        return shape
    fits, unknown, timed, maybe = matcher.fit(classad)
    route = "" if fits else route_of(classad, item.routes)
    shape = replace(shape, unknown=unknown, timed=timed, route=route)
    off, fences = fenced.of(shape, classad) if fenced else (0, ())
    return replace(shape, fits=fits & ~off, maybe=maybe & ~off, fenced=fits & off, fences=fences)


def merged(shapes: Iterable[Shape]) -> tuple[Shape, ...]:
    """Those that match alike as one, the oldest first."""
    alike, named = defaultdict(list), Counter[object]()
    for shape in sorted(shapes, key=lambda shape: shape.job.count("EnteredCurrentStatus")):
        match = (shape.fits, shape.maybe, shape.unknown, shape.prospect, shape.route, shape.fences)
        key = (shape.schedd, match, likeness(shape.job))
        named[key] += 1
        apart = shape.unknown and not shape.maybe and named[key] <= _NAMED
        alike[key, named[key] if apart else 0].append(shape)
    return tuple(map(_merge, alike.values()))


def likeness(job: Ad) -> str:
    """Equal for jobs that meet the same limits. It includes attributes that a site's knobs read."""
    return str(sorted(item for item in job.items() if item[0] not in _INCIDENTAL))


def _merge(shapes: Sequence[Shape]) -> Shape:
    """The negotiator's reason is written on one job of an autocluster, and holds for them all."""
    first = shapes[0]
    told = max((shape.job for shape in shapes), key=lambda job: job.count("LastRejMatchTime"))
    clusters = (
        cluster
        for shape in shapes
        if shape.unknown
        for cluster in shape.clusters or (int(shape.job.count("ClusterId")),)
    )
    return replace(
        first,
        job=Ad(first.job | {name: told[name] for name in told if "LastRej" in name}),
        count=sum(shape.count for shape in shapes),
        timed=any(shape.timed for shape in shapes),
        clusters=tuple(sorted(set(clusters))),
    )
