"""What the verdicts on all shapes need to know of the free slots, worked out once a pass.

A slot whose health check passes again stays Unclaimed, so its ad says that it has been free all
along. Only a pass that saw it closed knows better, so closed slots are remembered.
"""

import re
from collections.abc import Callable, Collection
from functools import cached_property

from healer.analysis.recurrence import grouped
from healer.analysis.withheld import withheld
from healer.matching.ads import is_free
from healer.matching.bits import Values, bits
from healer.matching.knobs import holds
from healer.model.ad import Ad
from healer.model.findings import Memo
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR

_CLOSED = Remembered("closed-slots", dict[str, float])  # by name, when each was last seen closed
_CHANGES = ("EnteredCurrentState", "NumDynamicSlotsTime", "DaemonLastReconfigTime")
_FAMILIES = {"IPv4": re.compile(r"[<=+]\d+\.\d+\.\d+\.\d+[:-]"), "IPv6": re.compile(r"[<=+]\[")}


class FreeSlots:
    """Get it with `snapshot.view(FreeSlots)`. Sets of slots are bit sets, as `Shape.fits` is."""

    def __init__(self, slots: tuple[Ad, ...]) -> None:
        self._ads = {bit: slot for bit, slot in enumerate(slots) if is_free(slot)}
        self._under: dict[str, int] = {}
        self.bit = {slot.name: bit for bit, slot in self._ads.items()}
        self.all = bits(self._ads)

    def named(self, names: Collection[str]) -> int:
        return bits(self.bit[name] for name in names if name in self.bit)

    def under(self, constraint: str) -> int:
        if constraint not in self._under:
            admitted = (bit for bit, slot in self._ads.items() if holds(constraint, slot))
            self._under[constraint] = bits(admitted)
        return self._under[constraint]

    def out_of_reach(self, address: str) -> int:
        """Those that have no protocol in common with a daemon."""
        own = _only_family(address)
        return sum(slots for name, slots in self._families.items() if name != own) if own else 0

    def values(self, of: Callable[[Ad], float]) -> Values:
        return Values((of(slot), [bit]) for bit, slot in self._ads.items())

    @cached_property
    def heard(self) -> Values:
        return self.values(lambda slot: slot.count("LastHeardFrom"))

    @cached_property
    def changed(self) -> Values:
        return self.values(_changed)

    @cached_property
    def last_change(self) -> float:
        return max(self.changed.numbers, default=0)

    @cached_property
    def exact(self) -> int:
        """Those whose `changed` cannot lag: nothing has ever been carved from them."""
        return bits(
            bit
            for bit, slot in self._ads.items()
            if not (slot.flag("PartitionableSlot") and slot.count("JobStarts"))
        )

    @cached_property
    def unavailable(self) -> dict[str, int]:
        """Those that a job may fit and will not get, by the reason."""
        return self._by(_why_unavailable)

    @cached_property
    def closed(self) -> set[str]:
        """The names of those that are out of service, or whose START fails on their own values."""
        return {slot.name for slot in self._ads.values() if "StartFalse" in slot or withheld(slot)}

    @cached_property
    def _families(self) -> dict[str, int]:
        return self._by(lambda slot: _only_family(slot.address))

    def _by(self, word: Callable[[Ad], str]) -> dict[str, int]:
        groups = grouped(self._ads, lambda bit: word(self._ads[bit]))
        return {key: bits(group) for key, group in groups.items() if key}


def on_offer(snapshot: Snapshot) -> Values:
    """Since when each free slot has been free and open. Get it with `snapshot.once`."""
    free, reopened = snapshot.view(FreeSlots), _reopened(snapshot)
    if not reopened:
        return free.changed
    return free.values(lambda slot: max(_changed(slot), reopened.get(slot.name, 0)))


def closed_memo(snapshot: Snapshot) -> Memo:
    closed = dict.fromkeys(snapshot.view(FreeSlots).closed, snapshot.time)
    return _CLOSED.keep(_reopened(snapshot) | closed)


def _reopened(snapshot: Snapshot) -> dict[str, float]:
    free = snapshot.view(FreeSlots)
    return {
        name: time
        for name, time in _CLOSED.recall(snapshot).items()
        if name in free.bit and name not in free.closed and time > snapshot.time - HOUR
    }


def _changed(slot: Ad) -> float:
    """When it came to be as it is."""
    return max(map(slot.count, _CHANGES)) - slot.skew


def _why_unavailable(slot: Ad) -> str:
    # A slot is Owner while it turns some jobs down, and is matched with the others.
    if (reason := withheld(slot)) not in ("", "owner", "refusing"):
        return reason
    elsewhere = slot.get("WantMatching") is False or slot.get("WorkingCM")
    return "kept from this negotiator" if elsewhere else ""


def _only_family(address: str) -> str:
    """Empty if the address has both versions of IP, or neither."""
    found = [name for name, pattern in _FAMILIES.items() if pattern.search(address)]
    return found[0] if len(found) == 1 else ""
