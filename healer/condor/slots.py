"""The one query for slots, matched and reduced before they leave the worker."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

from healer.condor import emptied, isolation, jobs, workers
from healer.condor.bindings import htcondor
from healer.condor.collector import believed, query_slots
from healer.condor.prospects import with_prospects
from healer.expressions import any_of, references
from healer.matching import Demand, knobs
from healer.matching.ads import NO_JOB, Side, is_free, names_of, plain_values, value
from healer.matching.fences import Fenced, slot_attributes, without_its_fences
from healer.matching.shapes import merged
from healer.matching.slot import reduce_slot
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.fences import PUBLISHED, carried_by
from healer.model.snapshot import NEVER, Shape

# A partitionable slot accounts for its busy children, which are most of a full pool's ads.
_NOT_BUSY_CHILD = 'Activity =!= "Busy" || DynamicSlot =!= true'
# Except those whose starter reports no process, though it has had the time: see `job-stuck`.
_NO_PROCESS = "(NumPids =?= 0 && MyCurrentTime - JobStart > 20)"
_PART = 500  # slots


@dataclass(frozen=True, slots=True)
class SlotReading:
    slots: tuple[Ad, ...]
    shapes: tuple[Shape, ...]
    selected: Mapping[str, frozenset[str]]
    published: frozenset[str] = frozenset()  # what slots with no job have, of the names read


def read_slots(
    collector: str,
    demand: Sequence[Demand],
    selectors: Mapping[str, str],
    extra: Sequence[str],
    constraint: str,
    timeout: float,
    schedds: Sequence[Ad] = (),
) -> SlotReading | workers.Failed:
    """The slots stand even if no job could be matched with them."""
    task = partial(_read, collector, demand, selectors, extra, constraint, timeout, schedds)
    slots: list[Ad] = []
    reading = None
    for part in workers.stream_all({collector: task}, timeout)[collector]:
        if isinstance(part, SlotReading):
            reading = part
        elif not isinstance(part, workers.Failed):
            slots += part
        elif reading is None:
            return part
        elif not reading.shapes:
            late = merged(item.unjudged(isolation.LATE.text) for item in demand)
            reading = replace(reading, shapes=late)
    assert reading is not None
    for slot in (slot for slot in slots if slot.get("StartLacks")):
        lacks = slot.texts("StartLacks")
        slot["StartOthersHave"] = [name for name in lacks if name.lower() in reading.published]
    return replace(reading, slots=tuple(slots))


def _read(
    collector: str,
    demand: Sequence[Demand],
    selectors: Mapping[str, str],
    extra: Sequence[str],
    constraint: str,
    timeout: float,
    schedds: Sequence[Ad],
) -> Iterator[tuple[Ad, ...] | SlotReading]:
    """The slots leave the worker part by part, so that it never holds them twice over.

    Then comes a reading without the shapes, one with them, and last one with their prospects.
    """
    # A pass can do without some matches, but not without the slots.
    stop = time.monotonic() + 0.75 * timeout
    named = (*attributes.SLOT, *extra, *knobs.read_by(htcondor().param, "SLOT"))
    kept = tuple(dict.fromkeys(named))
    chosen = (f"({where}) =?= true" for where in selectors.values())
    wanted = any_of([_NOT_BUSY_CHILD, _NO_PROCESS, *chosen])
    names = [*kept, *(name for where in selectors.values() for name in references(where))]
    names += (
        "Requirements",
        *slot_attributes(schedds),
        *(emptied.totals(demand) if demand else ()),
    )
    ask = partial(query_slots, collector, f"{wanted} && ({constraint})", names, demand)
    classads = believed(ask, collector, "Startd", constraint)
    tests = {policy: _selector(where) for policy, where in selectors.items()}
    free, present, selected = {}, set[str](), {policy: set[str]() for policy in selectors}
    whole: list[tuple[Any, Ad]] = []
    free_pairs: dict[int, tuple[Any, Ad]] = {}
    carriers: list[Ad] = []
    of_nodes = set[tuple[str, ...]]()
    for start in range(0, len(classads), _PART):
        part = classads[start : start + _PART]
        layouts = list(map(names_of, part))
        present.update(*set(layouts))
        slots = tuple(map(reduce_slot, part, repeat(kept), layouts))
        for index, (slot, classad) in enumerate(zip(slots, part, strict=True), start):
            for policy, holds in tests.items():
                if holds(classad):
                    selected[policy].add(slot.name)
            if slot.text(PUBLISHED):
                without_its_fences(classad, slot)
                carriers.append(slot)
            if is_free(slot):
                free[index], free_pairs[index] = classad, (classad, slot)
                of_nodes.add(layouts[index - start])
            if demand and not slot.flag("DynamicSlot"):
                whole.append((classad, slot))
            classads[index] = None  # its memory serves the ads that follow
        yield slots
    published = frozenset(name.lower() for layout in of_nodes for name in layout)
    reading = SlotReading((), (), {p: frozenset(each) for p, each in selected.items()}, published)
    yield reading
    of_jobs = knobs.read_by(htcondor().param, "JOB")
    fenced = partial(Fenced, schedds, carried_by(carriers).values())
    shapes = jobs.match_each(demand, free, stop, present, of_jobs, fenced(free_pairs))
    yield replace(reading, shapes=merged(shapes))
    holders = partial(emptied.device_holders, collector)
    shapes = with_prospects(shapes, demand, whole, holders, present, stop, fenced)
    if constraint != "true":  # a slot that healer is not to see might run the job
        shapes = tuple(replace(s, prospect="") if s.prospect == NEVER else s for s in shapes)
    yield replace(reading, shapes=merged(shapes))


def _selector(where: str) -> Callable[[Any], bool]:
    """It is evaluated once for all the slots that have the same plain values in what it reads."""
    names, verdicts = references(where), dict[Hashable, bool]()

    def holds(classad: Any) -> bool:
        key = plain_values(classad, names)
        if key is None or key not in verdicts:
            verdicts[key] = value(where, Side.SLOT, NO_JOB, classad) is True
        return verdicts[key]

    return holds
