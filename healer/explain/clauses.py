"""A failing clause in words, with the values that make it fail."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import classad2

from healer.explain import devices
from healer.explain.values import short, shown
from healer.expressions import STRING
from healer.matching import ads
from healer.matching.ads import Side, source, value
from healer.matching.blame import Clause, Pair
from healer.matching.syntax import Form, mentions, outline
from healer.model.findings import Evidence
from healer.model.secrets import HIDDEN, is_private

_MOST_VALUES = 6


def evidence(pair: Pair, clause: Clause, other: str = "slot") -> Evidence:
    """slot Requirements > Start: `TARGET.Owner == "ann"` is false: the job's Owner = "bob".

    `other` is what the job is matched with.
    """
    nouns = {Side.JOB: "job", Side.SLOT: other}
    place = f"{nouns[clause.refuser]} {' > '.join(clause.path) or 'ad'}"
    if said := devices.unmet(pair, clause):
        return Evidence(place, said)
    read = [
        _described(pair, owner, name.name, nouns[owner])
        for owner, name in pair.reads(clause.text, clause.side)
        if name.scope != "()"
    ]
    values = f": {', '.join(read[:_MOST_VALUES])}" if read else ""
    result = shown(pair.value(clause.text, clause.side))
    text = clause.text
    if _reads_secret(pair, text, clause.side):  # what it is compared with may be the secret
        text = re.sub(STRING, f'"{HIDDEN}"', text)
    return Evidence(place, f"`{short(text)}` is {result}{values}")


def is_shortage(clause: Clause) -> bool:
    """A request for more than the slot has, as opposed to a wish or a policy."""
    names = [name.key for name in mentions(clause.text)]
    asks = any(name.startswith(("request", "consumption")) for name in names)
    limits = "withinresourcelimits" in map(str.lower, clause.path)
    return limits or (asks and clause.refuser is Side.JOB) or "consumption policy" in clause.path


def is_passing(pair: Pair, clause: Clause) -> bool:
    """It reads the clock, the keyboard, the load or other slots, so it may come true by itself."""
    return any(ads.is_passing(name) for _, name in pair.reads(clause.text, clause.side))


def reads_job(pair: Pair, clause: Clause) -> bool:
    """Another job might fare otherwise."""
    read = pair.reads(clause.text, clause.side)
    return any(owner is Side.JOB and name.scope != "()" for owner, name in read)


def shortage(pair: Pair, clause: Clause, peers: Sequence[Any], which: str) -> str:
    """RequestMemory = 8192, but the largest free slot has 3968. Empty if it is not that simple."""
    for name, resource, asked in _too_large(pair, clause):
        here, *sizes = (_number(slot, resource) for slot in (pair.slot, *peers))
        wanted = f"{name} = {shown(asked)}"
        if len(peers) > 1 and max(sizes) < asked:
            return f"{wanted}, but the largest {which} has {shown(max(sizes))}"
        return f"{wanted}, but {value('MY.Name', Side.SLOT, pair.job, pair.slot)} has {shown(here)}"
    return ""


def smaller_request(pair: Pair, clause: Clause) -> str:
    """The job's attribute and the most that this slot has, as condor_qedit takes them."""
    for name, resource, _ in _too_large(pair, clause):
        if name.lower().startswith("request") and (most := _number(pair.slot, resource)) > 0:
            return shlex.join((name, shown(most)))
    return ""


def _too_large(pair: Pair, clause: Clause) -> Iterator[tuple[str, str, float]]:
    """Each request in the clause that the slot cannot meet, its resource, and its size."""
    for name in mentions(clause.text):
        if name.key.startswith(("request", "consumption")):
            resource = name.name[len("request" if name.key[0] == "r" else "consumption") :]
            asked = pair.value(f"MY.{name.name}", pair.owner(name, clause.side))
            if type(asked) in (int, float) and _number(pair.slot, resource) < asked:
                yield name.name, resource, asked


def brief(pair: Pair, clause: Clause) -> str:
    if said := devices.unmet(pair, clause):
        return said
    whose = "its Requirements" if clause.refuser is Side.JOB else "the slot's Requirements"
    if clause.refuser is Side.SLOT and "start" in (
        clause.text.lower(),
        *map(str.lower, clause.path),
    ):
        whose = "the slot's START"
    if outline(clause.text).form is Form.REFERENCE and clause.text.lower().endswith("start"):
        return f"{whose} is {shown(pair.value(clause.text, clause.side))}"
    return f"in {whose}, {evidence(pair, clause).text}"


def _described(pair: Pair, owner: Side, name: str, noun: str) -> str:
    if name.lower() == "currenttime":
        return f"CurrentTime = {shown(pair.value(name, owner))}"
    if (text := source(pair.ad(owner), name)) is None:
        lacks = "neither ad has" if source(pair.ad(owner.other), name) is None else ""
        return f"{lacks or f'the {noun} has no'} {name}"
    if _reads_secret(pair, f"MY.{name}", owner):
        return f"the {noun}'s {name} = (not shown)"
    result = pair.value(f"MY.{name}", owner)
    # A condition's value alone hides what its author wrote.
    if isinstance(result, classad2.Value | bool) and mentions(text):
        return f"the {noun}'s {name} = `{short(text)}`, which is {shown(result)}"
    return f"the {noun}'s {name} = {shown(result)}"


def _reads_secret(pair: Pair, text: str, side: Side) -> bool:
    """Whether an expression reads the job's arguments or environment, directly or not."""
    read = pair.reads(text, side)
    return any(owner is Side.JOB and is_private(each.name) for owner, each in read)


def _number(slot: Any, name: str) -> float:
    amount = value(f"MY.{name}", Side.SLOT, None, slot)
    return amount if type(amount) in (int, float) else 0
