"""A condition on GPUs, or on any resource whose devices have properties, in the user's terms.

condor_submit turns `require_gpus` and `gpus_minimum_memory` into a call of `countMatches`, which
tries the condition on each device's own ad.
"""

import re
from typing import Any

import classad2

from healer.explain.values import short, shown
from healer.matching.ads import Side, source, truth, value
from healer.matching.blame import Clause, Pair
from healer.matching.syntax import mentions
from healer.model.words import some

_COUNTED = re.compile(
    r"countMatches\(\s*(?:MY\.)?(\w+)\s*,\s*(?:TARGET\.)?Available(\w+)\s*\)\s*>=\s*(.+)",
    re.IGNORECASE,
)


def unmet(pair: Pair, clause: Clause) -> str:
    """It asks for 1 of the GPUs with `Capability >= 9.0`, and ...; empty for any other clause."""
    found = _COUNTED.fullmatch(clause.text) if clause.side is Side.JOB else None
    if not found or not (condition := source(pair.job, found[1])):
        return ""
    name, resource, count = found.groups()
    names = [each.name for each in mentions(condition) if each.scope != "()"]
    own = [f"{n} = {shown(pair.value(f'MY.{n}', Side.JOB))}" for n in names if source(pair.job, n)]
    asked = f"it asks for {shown(pair.value(count, Side.JOB))} of the {resource} with "
    asked += f"`{short(condition)}`" + f" ({', '.join(own)})" * bool(own)
    slot = pair.value("MY.Name", Side.SLOT)
    if not (devices := _devices(pair.slot, resource)):
        return f"{asked}, and {slot} has no {resource} to give"
    meeting = pair.value(f"countMatches(MY.{name}, TARGET.Available{resource})", Side.JOB)
    properties = [n for n in names if not source(pair.job, n)]
    described = some([_described(device, properties) for device in devices], 4)
    return f"{asked}, and {slot} has {shown(meeting) if truth(meeting) else 'none'}: {described}"


def _devices(slot: Any, resource: str) -> list[Any]:
    listed = mentions(source(slot, f"Available{resource}") or "")
    ads = (value(f"MY.{each.name}", Side.SLOT, None, slot) for each in listed)
    return [ad for ad in ads if isinstance(ad, classad2.ClassAd)]


def _described(device: Any, properties: list[str]) -> str:
    values = (
        f"{name} = {shown(device[name])}" if name in device else f"no {name}" for name in properties
    )
    return f"{device.get('Id', 'one')} has {' and '.join(values) or 'none of that'}"
