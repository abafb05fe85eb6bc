"""The waiting jobs that one node alone, or nearly alone, could run. Call from a worker.

A pass matches jobs with free slots only, which cannot say whether a busy node offers the same. So
this reads the queues again and matches them with emptied slots. It is asked only about a node that
is about to be closed.
"""

import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

from healer.condor import collector, jobs, workers
from healer.condor.emptied import WHOLE_SLOTS, make_empty, query_whole
from healer.condor.queue import QueueReading, read_queue
from healer.decide.situation import serves
from healer.matching import Demand
from healer.matching.slot import reduce_slot
from healer.model import attributes, timers
from healer.model.ad import Ad
from healer.model.snapshot import Shape, members

_FEW = 50  # a job that this many other nodes can run depends on none of them


def needed_by(address: str, slot_name: str) -> tuple[Ad, ...]:
    """One ad for each such kind of job: its id, its schedd as `Name`, and as `Elsewhere` the other
    startds that could run it, each named as in its slots' names."""
    stop = time.monotonic() + 0.8 * workers.time_left()
    demand, classads, slots = _pool(address)
    startd = slot_name.partition("@")[2]
    own = {n: ad for n, ad in enumerate(classads) if slots[n].name.partition("@")[2] == startd}
    # All slots take this node's name. A job that asks for it by name wants nothing that the node
    # alone offers, and otherwise any user could keep a broken node open.
    machine = next((slots[index].machine for index in own), "")
    for classad in classads:
        classad.update({"Name": slot_name, "Machine": machine})
    fitting = {_id(shape) for shape in _matched(demand, own, stop) if shape.fits | shape.maybe}
    if not fitting:
        return ()
    others = {index: classads[index] for index in _serving(slots) if index not in own}
    shapes = _matched([item for item in demand if _id(item.shape) in fitting], others, stop)
    return tuple(_with_few_places(shapes, slots))


@cache  # for the life of one worker, which may be asked about several nodes
def _pool(address: str) -> tuple[list[Demand], list[Any], list[Ad]]:
    """The waiting jobs, and every slot: emptied, and reduced as it was."""
    timeout = 0.4 * workers.time_left()
    schedds = collector.query(address, "Schedd", attributes.SCHEDD)
    tasks = {index: partial(read_queue, ad, timeout) for index, ad in enumerate(schedds)}
    readings = workers.run_all(tasks, timeout).values()
    demand = [item for each in readings if isinstance(each, QueueReading) for item in each.demand]
    classads = query_whole(address, WHOLE_SLOTS, demand) if demand else []
    slots = [reduce_slot(classad, attributes.SLOT) for classad in classads]
    for classad, slot in zip(classads, slots, strict=True):
        make_empty(classad, slot)
    return demand, classads, slots


def _id(shape: Shape) -> tuple[str, str]:
    return shape.schedd, shape.job.job_id


def _matched(demand: Sequence[Demand], slots: dict[int, Any], stop: float) -> list[Shape]:
    """A job that cannot be matched is left out: it must not keep a broken node open."""
    return [
        shape for shape in jobs.match_each(demand, slots, stop) if shape.maybe or not shape.unknown
    ]


def _serving(slots: Sequence[Ad]) -> Iterator[int]:
    """The places of the slots that take jobs, and have not fallen silent."""
    newest = max(slot.count("LastHeardFrom") for slot in slots)
    heard = newest - 2 * timers.DEFAULTS["UPDATE_INTERVAL"]
    open_nodes = {slot.address for slot in slots if serves(slot)}
    for index, slot in enumerate(slots):
        in_service = slot.address in open_nodes if slot.flag("DynamicSlot") else serves(slot)
        if in_service and slot.count("LastHeardFrom") >= heard:
            yield index


def _with_few_places(shapes: Sequence[Shape], slots: Sequence[Ad]) -> Iterator[Ad]:
    seen = set()
    for shape in shapes:
        places = shape.fits | shape.maybe
        if places in seen:
            continue
        seen.add(places)
        startds = {slots[index].name.partition("@")[2] for index in members(places)}
        if len(startds) < _FEW:
            named = {name: shape.job.get(name) for name in ("ClusterId", "ProcId")}
            yield Ad(named, Name=shape.schedd, Elsewhere=[*sorted(startds)])
