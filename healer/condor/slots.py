"""The one query for slots, matched and reduced before they leave the worker."""

import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

from healer.condor import workers
from healer.condor.bindings import htcondor, read
from healer.expressions import references
from healer.matching import Demand, knobs, match_shapes
from healer.matching.ads import NO_JOB, Side, is_free, names_of, plain_values, value
from healer.matching.slot import reduce_slot
from healer.matching.syntax import mentions
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.snapshot import Shape

# A partitionable slot accounts for its busy children, which are most of a full pool's ads.
_NOT_BUSY_CHILD = 'Activity =!= "Busy" || DynamicSlot =!= true'
_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
_MATCHING = ("Requirements", "NegotiatorRequirements", "MachineResources")
_PART = 500  # slots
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
    constraint: str,
    timeout: float,
) -> SlotReading | workers.Failed:
    task = partial(_read, collector, demand, selectors, extra, constraint, timeout)
    parts = []
    for part in workers.stream_all({collector: task}, timeout)[collector]:
        if isinstance(part, workers.Failed):
            return part
        parts.append(part)
    return replace(parts[-1], slots=tuple(slot for part in parts for slot in part.slots))


def _read(
    collector: str,
    demand: Sequence[Demand],
    selectors: Mapping[str, str],
    extra: Sequence[str],
    constraint: str,
    timeout: float,
) -> Iterator[SlotReading]:
    """The slots leave the worker part by part, so that it never holds them twice over."""
    # A pass can do without some matches, but not without the slots.
    stop = time.monotonic() + 0.75 * timeout
    named = (*attributes.SLOT, *extra, *knobs.read_by(htcondor().param, "SLOT"))
    kept = tuple(dict.fromkeys(named))
    wanted = " || ".join([_NOT_BUSY_CHILD, *(f"({w}) =?= true" for w in selectors.values())])
    names = [*kept, *(name for where in selectors.values() for name in references(where))]
    classads = query_slots(collector, f"({wanted}) && ({constraint})", names, demand)
    tests = {policy: _selector(where) for policy, where in selectors.items()}
    free, present, selected = {}, set[str](), {policy: set[str]() for policy in selectors}
    for start in range(0, len(classads), _PART):
        part = classads[start : start + _PART]
        layouts = list(map(names_of, part))
        present.update(*set(layouts))
        slots = tuple(map(reduce_slot, part, repeat(kept), layouts))
        for index, (slot, classad) in enumerate(zip(slots, part, strict=True), start):
            for policy, holds in tests.items():
                if holds(classad):
                    selected[policy].add(slot.name)
            if is_free(slot):
                free[index] = classad
            classads[index] = None  # its memory serves the ads that follow
        yield SlotReading(slots, (), {})
    shapes = match_shapes(demand, free, lambda: time.monotonic() < stop, present)
    yield SlotReading((), shapes, {policy: frozenset(each) for policy, each in selected.items()})


def _selector(where: str) -> Callable[[Any], bool]:
    """It is evaluated once for all the slots that have the same plain values in what it reads."""
    names, verdicts = references(where), dict[Hashable, bool]()

    def holds(classad: Any) -> bool:
        key = plain_values(classad, names)
        if key is None or key not in verdicts:
            verdicts[key] = value(where, Side.SLOT, NO_JOB, classad) is True
        return verdicts[key]

    return holds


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
