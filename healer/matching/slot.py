"""A slot's ClassAd as plain values, with what only its expressions can tell."""

import sys
from collections.abc import Iterable
from typing import Any

from healer.expressions import reduce
from healer.matching.ads import is_free, names_of, present, source
from healer.matching.blame import refuses_every_job
from healer.matching.start import describe_start
from healer.model.ad import SHUTTING_DOWN, Ad

# One copy of each value serves the whole pool, in the worker and in what it sends back.
_ALIKE = ("State", "Activity", "SlotType", "CondorVersion", "COLLECTOR_HOST_STRING")


def reduce_slot(classad: Any, names: Iterable[str], has: tuple[str, ...] = ()) -> Ad:
    """`Start` is false only when it is so for every job. `has` is `names_of(classad)`, if known."""
    slot = reduce(classad, present(tuple(names), has or names_of(classad)))
    for name in _ALIKE:
        if type(text := slot.get(name)) is str:
            slot[name] = sys.intern(text)
    try:
        slot.update(describe_start(classad, slot))
        unsure = slot.get("Start") is False and source(classad, "Start") != "false"
        unsure = unsure and not refuses_every_job(classad)
    except RecursionError:
        unsure = True
    if unsure:
        slot.pop("Start", None)
    if slot.get("Start") is not True and _is_shutting_down(classad, slot):
        slot[SHUTTING_DOWN] = True
    return slot


def _is_shutting_down(classad: Any, slot: Ad) -> bool:
    """No attribute says so. The startd advertises `Requirements = false`, as it does in a drain,
    and for a slot that is changing hands."""
    retiring = slot.get("Activity") == "Retiring" and "PreemptingUser" not in slot
    otherwise = slot.flag("Draining") or slot.flag("Offline") or "SlotBrokenReason" in slot
    closed = (is_free(slot) or retiring) and not otherwise
    return closed and source(classad, "Requirements") == "false"
