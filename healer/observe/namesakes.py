"""Marks the daemons that a name alone would confuse.

A machine may run several startds, and two hosts may give their schedds one name. Their ads get the
mark from which `Ad.node` and `Ad.label` make a name that fits one process. All others keep the
plain name that an admin knows them by.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from healer.model.ad import NAMESAKE, Ad


def mark_startds(slots: Sequence[Ad]) -> None:
    """A startd with a STARTD_NAME has it inside its slots' names: slot1@gpu@node07."""
    shared = {slot.machine for slot in slots if slot.name.count("@") > 1}
    by_machine = defaultdict(list)
    for slot in slots if shared else ():
        if slot.machine in shared:
            by_machine[slot.machine].append(slot)
    for neighbours in by_machine.values():
        if len({slot.name.partition("@")[2] for slot in neighbours}) > 1:
            _mark(slot for slot in neighbours if slot.name.count("@") > 1)


def mark_schedds(schedds: Sequence[Ad]) -> tuple[Ad, ...]:
    """Returns them with the newest process last, so that it is the one found under a name."""
    by_name = defaultdict(list)
    for ad in sorted(schedds, key=lambda ad: ad.moment("DaemonStartTime") or 0):
        by_name[ad.name].append(ad)
    for *older, newest in by_name.values():
        if not all(_was_replaced(ad, newest) for ad in older):
            _mark([*older, newest])
    return tuple(ad for name in dict.fromkeys(ad.name for ad in schedds) for ad in by_name[name])


def _was_replaced(old: Ad, new: Ad) -> bool:
    """A schedd that comes back at another address leaves its old ad behind for a while."""
    silent_since = old.count("LastHeardFrom") <= (new.moment("DaemonStartTime") or 0)
    return old.machine == new.machine and silent_since


def _mark(ads: Iterable[Ad]) -> None:
    for ad in ads:
        ad[NAMESAKE] = True
