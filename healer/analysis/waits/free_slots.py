"""What the verdicts on all shapes need to know of the free slots, worked out once a pass."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from healer.analysis.withheld import withheld
from healer.matching.ads import is_free
from healer.matching.bits import Values, bits
from healer.model.ad import Ad

_CHANGES = ("EnteredCurrentState", "NumDynamicSlotsTime", "DaemonLastReconfigTime")
_FAMILIES = {"IPv4": re.compile(r"[<=+]\d+\.\d+\.\d+\.\d+[:-]"), "IPv6": re.compile(r"[<=+]\[")}


class FreeSlots:
    """Sets of slots are bit sets, as `Shape.fits` is."""

    def __init__(self, slots: tuple[Ad, ...]) -> None:
        self._slots = slots
        self._lacking: dict[str, int] = {}

    @cached_property
    def ads(self) -> dict[int, Ad]:
        return {index: slot for index, slot in enumerate(self._slots) if is_free(slot)}

    @cached_property
    def all(self) -> int:
        return bits(self.ads)

    @cached_property
    def since(self) -> Values:
        return Values((self.changed(index), [index]) for index in self.ads)

    def changed(self, index: int) -> float:
        """When it came to be as it is."""
        slot = self.ads[index]
        return max(map(slot.count, _CHANGES)) - slot.skew

    @cached_property
    def exact(self) -> int:
        """Those whose `since` cannot lag: nothing has ever been carved from them."""
        return bits(
            index
            for index, slot in self.ads.items()
            if not (slot.flag("PartitionableSlot") and slot.count("JobStarts"))
        )

    @cached_property
    def last_change(self) -> float:
        return max(self.since.numbers, default=0)

    @cached_property
    def heard(self) -> Values:
        return Values((slot.count("LastHeardFrom"), [index]) for index, slot in self.ads.items())

    @cached_property
    def unavailable(self) -> dict[str, int]:
        """Those that a job may fit and will not get, by the reason."""
        found = defaultdict(list)
        for index, slot in self.ads.items():
            # A slot is Owner while it turns some jobs down, and is matched with the others.
            if (reason := withheld(slot)) not in ("", "owner", "refusing"):
                found[reason].append(index)
            elif slot.get("WantMatching") is False or slot.get("WorkingCM"):
                found["kept from this negotiator"].append(index)
        return {reason: bits(indexes) for reason, indexes in found.items()}

    def named(self, names: Collection[str]) -> int:
        return bits(self.index[name] for name in names if name in self.index)

    @cached_property
    def index(self) -> dict[str, int]:
        """Each one's bit, by its name."""
        return {slot.name: index for index, slot in self.ads.items()}

    def out_of_reach(self, address: str) -> int:
        """Those that have no protocol in common with a daemon."""
        own = [name for name, pattern in _FAMILIES.items() if pattern.search(address)]
        if len(own) != 1:
            return 0
        if own[0] not in self._lacking:
            ours, theirs = sorted(_FAMILIES, key=lambda name: name not in own)
            self._lacking[ours] = bits(
                index
                for index, slot in self.ads.items()
                if _FAMILIES[theirs].search(slot.address)
                and not _FAMILIES[ours].search(slot.address)
            )
        return self._lacking[own[0]]
