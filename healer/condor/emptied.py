"""What a slot would offer once its jobs had ended: a job may wait for that, and not in vain."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import classad2

from healer.analysis.directory import parent_slot
from healer.analysis.withheld import withheld
from healer.condor.collector import query_slots
from healer.matching.ads import is_free, is_literal, source
from healer.matching.demand import RESOURCES, Demand
from healer.matching.syntax import mentions
from healer.model import attributes
from healer.model.ad import Ad

# The slots whose ads, once emptied, show all that their nodes offer.
WHOLE_SLOTS = "DynamicSlot =!= true || GPUs > 0"
_IDLE = {"State": "Unclaimed", "Activity": "Idle", "HealerQuarantine": False}

Children = Mapping[str, Sequence[Any]]  # ClassAds of dynamic slots, by their parent's name


def query_whole(collector: str, constraint: str, demand: Sequence[Demand]) -> list[Any]:
    """ClassAds with all that it takes to empty them and match them with `demand`. In a worker."""
    names = (*attributes.SLOT, "WithinResourceLimits", *totals(demand), *totals(demand, "Total"))
    return query_slots(collector, constraint, names, demand)


def totals(demand: Sequence[Demand], prefix: str = "TotalSlot") -> list[str]:
    """The attributes that say how much a slot has in all, of what these jobs ask for."""
    read = (name for item in demand for name in item.reads or ())
    asked = (name.removeprefix("Consumption") for name in read if name.startswith("Consumption"))
    return [prefix + name for name in {*RESOURCES, *asked}]


def device_holders(collector: str) -> Children:
    """The dynamic slots that have GPUs. In a worker."""
    names = ("Name", "DynamicSlot", "AvailableGPUs")
    return by_parent(query_slots(collector, "DynamicSlot =?= true && GPUs > 0", names, ()))


def by_parent(classads: Sequence[Any]) -> Children:
    children = defaultdict(list)
    for ad in classads:
        if source(ad, "DynamicSlot") == "true":
            children[parent_slot(str(ad["Name"]))].append(ad)
    return dict(children)


def make_empty(ad: Any, slot: Ad, children: Sequence[Any] = ()) -> None:
    """Make it the ad of a slot that runs nothing and is in service.

    `children` are the ClassAds of the dynamic slots that hold its GPUs.
    """
    for name, value in changes_when_empty(ad, slot, children).items():
        ad[name] = value


def changes_when_empty(ad: Any, slot: Ad, children: Sequence[Any] = ()) -> dict[str, Any]:
    changes: dict[str, Any] = {name: own for name, own in _IDLE.items() if slot.get(name) != own}
    changes |= {"HealerStartsClosed": False} if slot.flag("HealerStartsClosed") else {}
    # A dynamic slot is here for its GPUs, whose properties leave its parent's ad while in use.
    total = "Total" if slot.flag("DynamicSlot") else "TotalSlot"
    if slot.flag("PartitionableSlot") or slot.flag("DynamicSlot"):
        for resource in re.findall(r"\w+", source(ad, "MachineResources") or "Cpus Memory Disk"):
            if (amount := ad.get(total + resource)) is not None:
                changes[resource] = amount
    changes |= _devices([ad, *children]) if children else {}
    if withheld(slot) in ("drained", "shutting-down") and source(ad, "Start") == "false":
        changes["Start"] = True
    # A startd advertises plain `false` while a slot is matched, draining or shutting down, and the
    # reason while it is broken.
    if (withheld(slot) or not is_free(slot)) and is_literal(source(ad, "Requirements") or ""):
        parts = [name for name in ("Start", "WithinResourceLimits") if source(ad, name)]
        changes["Requirements"] = classad2.ExprTree(" && ".join(parts) or "true")
    return changes


def _devices(holders: Sequence[Any]) -> dict[str, Any]:
    """AvailableGPUs with the GPUs of all these slots, and the properties of each."""
    found = {
        name.name: ad.lookup(name.name)
        for ad in holders
        for name in mentions(source(ad, "AvailableGPUs") or "")
        if name.name in ad
    }
    return {**found, "AvailableGPUs": classad2.ExprTree(f"{{{', '.join(found)}}}")} if found else {}
