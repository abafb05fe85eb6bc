"""What a slot would offer once its jobs had ended: a job may wait for that, and not in vain."""

import re
from collections.abc import Sequence
from typing import Any

import classad2

from healer.analysis.withheld import withheld
from healer.condor.slots import query_slots
from healer.matching.ads import is_free, source
from healer.matching.demand import RESOURCES, Demand
from healer.model import attributes
from healer.model.ad import Ad

# The slots whose ads, once emptied, show all that their nodes offer.
WHOLE_SLOTS = "DynamicSlot =!= true || GPUs > 0"


def query_whole(collector: str, constraint: str, demand: Sequence[Demand]) -> list[Any]:
    """ClassAds with all that it takes to empty them and match them with `demand`. In a worker."""
    read = (name for item in demand for name in item.reads or ())
    asked = (name.removeprefix("Consumption") for name in read if name.startswith("Consumption"))
    totals = (total + name for name in {*RESOURCES, *asked} for total in ("Total", "TotalSlot"))
    names = (*attributes.SLOT, "WithinResourceLimits", *totals)
    return query_slots(collector, constraint, names, demand)


def make_empty(ad: Any, slot: Ad) -> dict[str, Any]:
    """Make it the ad of a slot that runs nothing and is in service. Returns what was replaced."""
    changes: dict[str, Any] = {"State": "Unclaimed", "Activity": "Idle", "HealerQuarantine": False}
    # A dynamic slot is here for its GPUs, whose properties leave its parent's ad while in use.
    total = "Total" if slot.flag("DynamicSlot") else "TotalSlot"
    if slot.flag("PartitionableSlot") or slot.flag("DynamicSlot"):
        for resource in re.findall(r"\w+", source(ad, "MachineResources") or "Cpus Memory Disk"):
            if source(ad, total + resource):
                changes[resource] = ad.lookup(total + resource)
    if withheld(slot) == "drained" and source(ad, "Start") == "false":
        changes["Start"] = True
    # A startd advertises plain `false` while a slot is matched, draining or broken.
    if (withheld(slot) or not is_free(slot)) and source(ad, "Requirements") == "false":
        parts = [name for name in ("Start", "WithinResourceLimits") if source(ad, name)]
        changes["Requirements"] = classad2.ExprTree(" && ".join(parts) or "true")
    before = {name: ad.lookup(name) for name in changes if name in ad}
    ad.update(changes)
    return before
