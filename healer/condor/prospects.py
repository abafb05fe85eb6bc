"""Whether the jobs that fit no free slot wait for a busy one, or in vain. Call from a worker.

They are matched again, with the slots emptied. In a large pool a spread of slots settles most of
them, and only for the rest is every slot emptied.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import classad2

from healer.analysis.withheld import withheld
from healer.condor import isolation, jobs
from healer.condor.emptied import Children, make_empty
from healer.matching import Demand
from healer.matching.bits import bits
from healer.matching.demand import read_by
from healer.matching.fences import Fenced
from healer.matching.matcher import Fit, Matcher
from healer.model.ad import Ad
from healer.model.jobs import takes_no_slot
from healer.model.snapshot import BUSY, FENCED, NEVER, Shape

_SPREAD = 100  # slots

Key = tuple[str, str]


def with_prospects(
    shapes: Sequence[Shape],
    demand: Sequence[Demand],
    whole: Sequence[tuple[Any, Ad]],
    device_holders: Callable[[], Children],
    names: Iterable[str],
    stop: float,
    fenced: Callable[[Mapping[int, tuple[Any, Ad]]], Fenced] | None = None,
) -> tuple[Shape, ...]:
    """`whole` are all slots but the dynamic ones, as ClassAds and reduced. The ClassAds change.

    `names` are those of their attributes.
    """
    unfit = {_key(s) for s in shapes if not (s.fits or s.unknown or takes_no_slot(s.job))}
    left = [item for item in demand if _key(item.shape) in unfit]
    if not left or not whole:
        return tuple(shapes)
    asks_gpus = any("AvailableGPUs" in (item.reads or ("AvailableGPUs",)) for item in left)
    children = device_holders() if asks_gpus else {}
    # The children bring names of their own, which the matcher must find out for itself.
    names = () if children else {*names, "HealerQuarantine"}
    closed = _closed([slot for _, slot in whole])
    found: dict[Key, str] = {}
    ids = {_key(shape): shape.fences for shape in shapes if shape.fences}
    fences = fenced(dict(enumerate(whole))) if fenced and ids else None
    empty: dict[int, Any] = {}
    for step in dict.fromkeys((max(1, len(whole) // _SPREAD), 1)):
        for index in set(range(0, len(whole), step)) - empty.keys() if left else ():
            empty[index], slot = whole[index]
            make_empty(empty[index], slot, children.get(slot.name, ()))
        for key, fit in _matched(left, dict(sorted(empty.items())), names, stop):
            off = fences.slots_of(ids.get(key, ())) if fences else 0
            if (said := _prospect(fit, closed, off)) == BUSY or step == 1:
                found[key] = said
            if fences and key in ids and step == 1 and not fit.unknown:
                ids[key] = fences.in_the_way(ids[key], fit.slots)
        left = [item for item in left if _key(item.shape) not in found]
    return tuple(
        _judged(shape, found.get(_key(shape), ""), ids.get(_key(shape), ())) for shape in shapes
    )


def _judged(shape: Shape, prospect: str, fences: tuple[str, ...]) -> Shape:
    """A job may fit what is left of a fenced slot, and not the emptied slot."""
    fences = fences or (shape.fences if shape.fenced else ())
    return replace(shape, prospect=prospect, fences=fences)


def _closed(slots: Sequence[Ad]) -> dict[str, int]:
    """Bit sets of the slots that are out of service."""
    reasons = [withheld(slot) for slot in slots]
    return {
        reason: bits(index for index, own in enumerate(reasons) if own == reason)
        for reason in sorted(set(reasons) - {"", "owner", "refusing"})
    }


def _prospect(fit: Fit, closed: dict[str, int], fenced: int) -> str:
    """`Shape.prospect`, from a match with emptied slots."""
    if in_service := fit.slots & ~sum(closed.values()):
        return BUSY if in_service & ~fenced else FENCED
    if fit.slots:
        return " or ".join(reason for reason, slots in closed.items() if slots & fit.slots)
    return "" if fit.unknown else NEVER


def _matched(
    demand: Sequence[Demand], slots: dict[int, Any], names: Iterable[str], stop: float
) -> Iterator[tuple[Key, Fit]]:
    if not demand:
        return
    matcher = Matcher(slots, names, any_time=True)
    matcher.index(read_by(demand) or ())
    results = isolation.each(
        lambda item: matcher.fit(classad2.ClassAd(item.classad)),
        demand,
        lambda item: item.path,
        stop,
        jobs.allowance(len(slots)),
    )
    for item, result in zip(demand, results, strict=True):
        if isinstance(result, Fit):
            yield _key(item.shape), result


def _key(shape: Shape) -> Key:
    return shape.schedd, shape.job.job_id
