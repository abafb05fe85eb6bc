"""A failing clause in words, with the values that make it fail."""

from collections.abc import Sequence
from typing import Any

import classad2

from healer.matching.ads import Side, reads_clock, source, value
from healer.matching.blame import Clause, Pair
from healer.matching.syntax import Form, mentions, outline
from healer.model.findings import Evidence

_PRIVATE = frozenset({"env", "environment", "args", "arguments", "transferinput"})
_PASSING = (
    "keyboardidle",
    "consoleidle",
    "loadavg",
    "clockmin",
    "clockday",
    "cpuisbusy",
    "cpubusy",
)
_LONGEST, _MOST_VALUES = 160, 6


def evidence(pair: Pair, clause: Clause) -> Evidence:
    """slot Requirements > Start: `TARGET.Owner == "ann"` is false: the job's Owner = "bob"."""
    read = [
        _described(pair, owner, name.name)
        for owner, name in pair.reads(clause.text, clause.side)
        if name.scope != "()"
    ]
    values = f": {', '.join(read[:_MOST_VALUES])}" if read else ""
    result = _shown(pair.value(clause.text, clause.side))
    place = f"{clause.refuser.value} {' > '.join(clause.path) or 'ad'}"
    return Evidence(place, f"`{_short(clause.text)}` is {result}{values}")


def is_shortage(clause: Clause) -> bool:
    """A request for more than the slot has, as opposed to a wish or a policy."""
    names = [name.key for name in mentions(clause.text)]
    asks = any(name.startswith(("request", "consumption")) for name in names)
    limits = "withinresourcelimits" in map(str.lower, clause.path)
    return limits or (asks and clause.refuser is Side.JOB) or "consumption policy" in clause.path


def is_passing(pair: Pair, clause: Clause) -> bool:
    """It reads the clock, the keyboard or the load, so it may come true by itself."""
    names = (name for _, name in pair.reads(clause.text, clause.side))
    return any(reads_clock(name) or name.key.endswith(_PASSING) for name in names)


def shortage(pair: Pair, clause: Clause, peers: Sequence[Any], which: str) -> str:
    """RequestMemory = 8192, but the largest free slot has 3968. Empty if it is not that simple."""
    for name in mentions(clause.text):
        if not name.key.startswith(("request", "consumption")):
            continue
        resource = name.name[len("request" if name.key[0] == "r" else "consumption") :]
        asked = pair.value(f"MY.{name.name}", pair.owner(name, clause.side))
        here, *sizes = (_number(slot, resource) for slot in (pair.slot, *peers))
        if type(asked) not in (int, float) or here >= asked:
            continue
        wanted = f"{name.name} = {_shown(asked)}"
        if len(peers) > 1 and max(sizes) < asked:
            return f"{wanted}, but the largest {which} has {_shown(max(sizes))}"
        return (
            f"{wanted}, but {value('MY.Name', Side.SLOT, pair.job, pair.slot)} has {_shown(here)}"
        )
    return ""


def brief(pair: Pair, clause: Clause) -> str:
    whose = "its Requirements" if clause.refuser is Side.JOB else "the slot's Requirements"
    if clause.refuser is Side.SLOT and "start" in (
        clause.text.lower(),
        *map(str.lower, clause.path),
    ):
        whose = "the slot's START"
    if outline(clause.text).form is Form.REFERENCE and clause.text.lower().endswith("start"):
        return f"{whose} is {_shown(pair.value(clause.text, clause.side))}"
    return f"in {whose}, {evidence(pair, clause).text}"


def _described(pair: Pair, owner: Side, name: str) -> str:
    if name.lower() == "currenttime":
        return f"CurrentTime = {_shown(pair.value(name, owner))}"
    if source(pair.ad(owner), name) is None:
        lacks = "neither ad has" if source(pair.ad(owner.other), name) is None else ""
        return f"{lacks or f'the {owner.value} has no'} {name}"
    shown = "(not shown)" if name.lower() in _PRIVATE else _shown(pair.value(f"MY.{name}", owner))
    return f"the {owner.value}'s {name} = {shown}"


def _number(slot: Any, name: str) -> float:
    amount = value(f"MY.{name}", Side.SLOT, None, slot)
    return amount if type(amount) in (int, float) else 0


def _shown(result: Any) -> str:
    if isinstance(result, classad2.Value | bool):
        return (result.name if isinstance(result, classad2.Value) else str(result)).lower()
    if isinstance(result, float):
        return f"{result:.10g}"
    return _short(f'"{result}"' if isinstance(result, str) else str(result))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
