"""Why a slot takes no new job. The line of cores and `out-of-service` share this one answer."""

import re
from collections.abc import Sequence

from healer.model.ad import SHUTTING_DOWN, Ad
from healer.model.attributes import GLIDEIN

# A START that reads one of these opens again by itself, when the owner leaves or night falls.
_OWNER = re.compile(r"(keyboard|console)idle|.*loadavg|cpu(is)?busy.*|clock.*|(current)?time")
# And this kind, when a job ends: it keeps resources back, or yields to another slot.
_NEIGHBOURS = re.compile(r"slot\d+_.*|child.*|numdynamicslots")
_LEFT_OVER = ("cpus", "memory", "disk", "gpus")

_SIGNS = {"Draining", "HealerQuarantine", "Offline", "SlotBrokenReason", "StartText", SHUTTING_DOWN}
_GLIDEIN = set(GLIDEIN)


def _has_any(ad: Ad, names: set[str]) -> bool:
    return not ad.keys().isdisjoint(names) and any(map(ad.get, names))


def withheld(slot: Ad) -> str:
    """The reason in a word, or "" for a slot that is in service."""
    if (
        slot.get("State") in ("Unclaimed", "Claimed")
        and not _has_any(slot, _SIGNS)
        and slot.get("Healthy", True)
    ):
        return ""  # nearly every slot of a large pool
    drained = slot.flag("Draining") or slot.text("State") == "Drained"
    if is_flagged(slot) or (drained and slot.text("DrainReason").startswith("healer")):
        return "quarantined"
    if slot.flag("Offline"):
        return "hibernating"
    if drained:
        return "drained"
    if slot.flag(SHUTTING_DOWN):
        return "shutting-down"
    # STARTD_HEALTH_EXPRS makes Healthy a number.
    if slot.text("SlotBrokenReason") or slot.get("Healthy") in (False, 0):
        return "broken"
    reads = slot.texts("StartReads")
    if any(_OWNER.fullmatch(name) for name in reads):
        return "owner"
    if slot.text("State") == "Owner" and not slot.flag("OwnerEchoesStart"):
        return "owner"
    if "StartText" not in slot or slot.texts("StartNeeds"):
        return ""
    in_use = slot.count("NumDynamicSlots") > 0
    yields = any(_NEIGHBOURS.fullmatch(name) or (in_use and name in _LEFT_OVER) for name in reads)
    return "" if yields else "refusing"


def broken_cores(slot: Ad) -> float:
    """Those that the startd has written off, and that the slot's `Cpus` leaves out."""
    own = slot.count("TotalSlotCpus") - slot.count("Cpus") if "SlotBrokenReason" in slot else 0
    return slot.count("BrokenSlotCpus") + (0 if slot.flag("PartitionableSlot") else max(own, 0))


def is_flagged(slot: Ad) -> bool:
    """HealerQuarantine is set and has not run out, or it was when the startd last stopped."""
    flagged = slot.flag("HealerQuarantine") and not slot.flag("HealerQuarantineOver")
    return flagged or slot.flag("HealerStartsClosed")


def all_withheld(slots: Sequence[Ad]) -> dict[str, str]:
    """The reason of each slot that has one, by its name. For `Snapshot.view`."""
    return {slot.name: reason for slot in slots if (reason := withheld(slot))}


def is_glidein(ad: Ad) -> bool:
    """A glidein lives inside another system's job: it stops taking work, and ends, by design."""
    return _has_any(ad, _GLIDEIN) or "glidein" in ad.name.rpartition("@")[0]
