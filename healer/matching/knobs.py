"""Expressions in the daemons' configuration that keep jobs from slots, and leave no trace."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import classad2

from healer.expressions import parse
from healer.matching.ads import Side, truth, unknowable, value
from healer.matching.syntax import Form, mentions, outline

START_VANILLA = "START_VANILLA_UNIVERSE"
EXCLUDING = ("NEGOTIATOR_SLOT_CONSTRAINT", "NEGOTIATOR_JOB_CONSTRAINT", START_VANILLA)
# The conditions that healer's 50-fence.conf adds to START_VANILLA_UNIVERSE are these two, and those
# that read an attribute of healer's own and, beside that, only these others.
_ALWAYS_TRUE = ("true", 'JOB.User != ""')
_ALSO_READ = {"Draining", "UpdateSequenceNumber", "RequestGPUs", "WantContainer", "WantDocker"}


def sites_own(knob: str, text: str) -> str:
    """A knob's value without healer's part. Fences are matched apart, in `fences.py`."""
    if knob.upper() != START_VANILLA or ".Healer" not in text:
        return text
    own = [each for each in _conditions(text) if not _is_ours(each)]
    return own[0] if len(own) == 1 else " && ".join(f"({each})" for each in own)


def _is_ours(condition: str) -> bool:
    names = set(re.findall(r"\b(?:SLOT|SCHEDD|JOB)\.(\w+)", condition, re.IGNORECASE))
    others = {name for name in names if not name.startswith("Healer")}
    return condition in _ALWAYS_TRUE or (others < names and others <= _ALSO_READ)


def _conditions(text: str) -> list[str]:
    """The parts that are joined by &&."""
    whole = outline(text)
    if whole.form is not Form.AND:
        return [whole.text]
    return [each for part in whole.parts for each in _conditions(part)]


@lru_cache(maxsize=64)
def names_in(knob: str, text: str) -> Mapping[str, tuple[str, ...]]:
    """The attributes that a knob's value reads, by the kind of ad: JOB, SLOT, SUBMITTER, ...

    A value that healer cannot evaluate reads an ad that has no name.
    """
    try:
        named = classad2.ClassAd().externalRefs(parse(text)) if text else []
    except ValueError:
        return {"": (text,)}
    if any(map(unknowable, mentions(str(parse(text))) if text else ())):
        return {"": (text,)}
    found = defaultdict(list)
    for name in filter(None, named):
        scope, _, attribute = name.rpartition(".")
        ad = scope.upper() if knob == START_VANILLA else knob.split("_")[1]
        if attribute.lower() != "currenttime":
            found[ad].append(attribute)
    return {ad: tuple(names) for ad, names in found.items()}


def read_by(knobs: Mapping[str, Any], ad: str) -> tuple[str, ...]:
    """The attributes of one kind of ad that these knobs read."""
    texts = ((knob, sites_own(knob, str(knobs.get(knob) or ""))) for knob in EXCLUDING)
    return tuple(name for knob, text in texts for name in names_in(knob, text).get(ad, ()))


def holds(text: str, values: Mapping[str, Any]) -> bool:
    """`values` are attributes, or ads by the names that the expression knows them by."""
    lowered = text.lower()
    scope = {
        name: _named(item, lowered) if isinstance(item, Mapping) else item
        for name, item in _named(values, lowered).items()
    }
    return bool(truth(value(text, Side.JOB, classad2.ClassAd(scope), None)))


def _named(values: Mapping[str, Any], text: str) -> dict[str, Any]:
    return {name: item for name, item in values.items() if name.lower() in text}
