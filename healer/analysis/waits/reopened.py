"""Since when free slots have been on offer, by their ads and by what earlier passes saw.

A slot whose health check passes again stays Unclaimed, so its ad says that it has been free all
along. Only a pass that saw it closed knows better.
"""

from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.withheld import withheld
from healer.matching.ads import is_free
from healer.matching.bits import Values
from healer.model.ad import Ad
from healer.model.findings import Memo
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR

_CLOSED = Remembered("closed-slots", dict[str, float])  # by name, when each was last seen closed


class Reopened:
    """Get it with `snapshot.once(Reopened)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._now, self._free = snapshot.time, snapshot.view(FreeSlots)
        self._closed = snapshot.view(_closed)
        self._when = {
            name: time
            for name, time in _CLOSED.recall(snapshot).items()
            if name in self._free.index and name not in self._closed and time > self._now - HOUR
        }
        places = ((self._free.index[name], time) for name, time in self._when.items())
        self._times = Values((max(time, self._free.changed(i)), [i]) for i, time in places)

    def first_on_offer(self, slots: int) -> float:
        """The earliest time from which one of these slots has been free and open."""
        reopened = slots & self._times.numeric
        parts = ((self._times, reopened), (self._free.since, slots & ~reopened))
        return min((times.lowest(part) for times, part in parts if part), default=0)

    def memo(self) -> Memo:
        return _CLOSED.keep(self._when | dict.fromkeys(self._closed, self._now))


def _closed(slots: tuple[Ad, ...]) -> set[str]:
    """Free slots that are out of service, or whose START fails on something of their own."""
    free = (slot for slot in slots if is_free(slot))
    return {slot.name for slot in free if "StartFalse" in slot or withheld(slot)}
