"""The one query for slots, matched and reduced before they leave the worker."""

import re
import signal
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from healer.condor.bindings import htcondor, read
from healer.expressions import references
from healer.matching import Demand, knobs, match_shapes
from healer.matching.ads import NO_JOB, Side, is_free, value
from healer.matching.slot import reduce_slot
from healer.matching.syntax import mentions
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.snapshot import Shape

# A partitionable slot accounts for its busy children, which are most of a full pool's ads.
_NOT_BUSY_CHILD = 'Activity =!= "Busy" || DynamicSlot =!= true'
_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
_MATCHING = ("Requirements", "NegotiatorRequirements", "MachineResources")
_REQUEST = re.compile(r" Request(\w+) = ")


@dataclass(frozen=True, slots=True)
class SlotReading:
    slots: tuple[Ad, ...]
    shapes: tuple[Shape, ...]
    selected: Mapping[str, frozenset[str]]


def read_slots(
    collector: str,
    demand: Sequence[Demand],
    selectors: Mapping[str, str],
    extra: Sequence[str],
    constraint: str = "true",
) -> SlotReading:
    """Runs in a worker, and raises when the collector cannot be read."""
    reserve = _seconds_left() / 4  # a pass can do without some matches, but not without the slots
    kept = tuple(
        dict.fromkeys((*attributes.SLOT, *extra, *knobs.read_by(htcondor().param, "SLOT")))
    )
    wanted = " || ".join(
        [_NOT_BUSY_CHILD, *(f"({where}) =?= true" for where in selectors.values())]
    )
    names = [*kept, *(name for where in selectors.values() for name in references(where))]
    classads = query_slots(collector, f"({wanted}) && ({constraint})", names, demand)
    slots, selected = [], {policy: set[str]() for policy in selectors}
    for index, classad in enumerate(classads):
        slots.append(slot := reduce_slot(classad, kept))
        for policy, where in selectors.items():
            if value(where, Side.SLOT, NO_JOB, classad) is True:
                selected[policy].add(slot.name)
        if not is_free(slot):
            classads[index] = None  # its memory serves the ads that follow
    shapes = match_shapes(demand, classads, slots, lambda: _seconds_left() >= reserve)
    return SlotReading(tuple(slots), shapes, {key: frozenset(s) for key, s in selected.items()})


def _seconds_left() -> float:
    """Until the worker's own alarm, a second after its deadline; 0 outside a worker."""
    return max(0, signal.getitimer(signal.ITIMER_REAL)[0] - 1)


def query_slots(
    collector: str, constraint: str, names: Iterable[str], demand: Sequence[Demand]
) -> list[Any]:
    """ClassAds with `names`, and all that is needed to match them with `demand`."""
    projection = {name.lower(): name for name in (*_read_by(demand), *names)}
    query, kind = htcondor().Collector(collector).query, htcondor().AdType.Startd
    return list(read(lambda: query(kind, constraint, list(projection.values()))))


def _read_by(demand: Sequence[Demand]) -> set[str]:
    """The collector adds what a slot's own expressions refer to, but cannot know the jobs'."""
    if not demand:
        return set()
    named = {
        reference.name
        for item in demand
        for reference in mentions(item.classad)
        if reference.scope in ("", "target") and reference.name.isidentifier()
    }
    resources = requested(demand)
    return {*_MATCHING, *named, *resources, *(f"Consumption{name}" for name in resources)}


def requested(demand: Sequence[Demand]) -> set[str]:
    """The usual resources, and the site's own that these jobs ask for."""
    return {*_RESOURCES, *(name for item in demand for name in _REQUEST.findall(item.classad))}
