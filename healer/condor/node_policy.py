"""A startd's policy as text: START, all that can stop a job, and whatever those read.

A slot's ad shows START and the site's own attributes, but not PREEMPT and its like; those are
knobs, each in many spellings. An expression may read another, so both sources are followed to the
end. `read` runs in a worker.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from healer import expressions
from healer.condor import bindings
from healer.model.ad import Ad

_PREFIX = re.compile(r"(?:\w+\.)*(?:SLOT(?:_TYPE_)?\d+(?:_\d+)?_)?", re.IGNORECASE)
# Judged for one slot and its job.
STOPS_A_JOB = re.compile(
    r"(?:SYSTEM_)?(?:STARTD_)?(?:PREEMPT|SUSPEND|CONTINUE|KILL|WANT_(?:SUSPEND|VACATE|HOLD)"
    r"|MAXJOBRETIREMENTTIME|MACHINEMAXVACATETIME|PERIODIC_CHECKPOINT|EVICT_BACKFILL)(?:_\w+)?"
)
# Judged for every slot, the idle ones too.
STOPS_THE_NODE = re.compile(r"(?:STARTD_)?(?:DAEMON_SHUTDOWN(?:_FAST)?|HIBERNATE)")
_ALSO_READ = ("START", "REQUIREMENTS", "IS_OWNER", "START_BACKFILL", "STARTD_LATCH_EXPRS")
_STRING = re.compile(expressions.STRING)
_NAME = re.compile(r"[A-Za-z_]\w*")


def base(name: str) -> str:
    """PREEMPT, for SLOT_TYPE_1_PREEMPT, STARTD.PREEMPT, slot2_Preempt or "Preempt in slot1@a"."""
    return _PREFIX.sub("", name.partition(" ")[0], count=1).upper()


def meaning(name: str) -> str:
    """Equal for a knob and the attribute that it becomes, such as IS_OWNER and IsOwner."""
    return base(name).replace("_", "")


def without_strings(text: str) -> str:
    return _STRING.sub('""', text)


def names_in(text: str) -> list[str]:
    """Every word that could be an attribute, of whichever ad."""
    return list(dict.fromkeys(_NAME.findall(without_strings(text))))


def canonical(text: str) -> str:
    """As the ClassAd library would write it, so that equal expressions are equal text."""
    try:
        return str(expressions.parse(text))
    except ValueError:
        return text


def read(address: str) -> Ad:
    """Each definition by its knob's name, or by "ATTRIBUTE in SLOT"."""
    return bindings.read(partial(_read, address))


def _read(address: str) -> Ad:
    htcondor = bindings.htcondor()
    knobs = htcondor.RemoteParam(bindings.location(address))
    slots = htcondor.Collector(address).query(htcondor.AdType.Startd, "true", [])
    sources: defaultdict[str, dict[str, Callable[[], Iterable[tuple[str, str]]]]]
    sources = defaultdict(dict)
    for knob in _names_to_ask(list(knobs)):
        sources[meaning(knob)][knob] = partial(_knob, knobs, knob)
    # slot2_Start and its like are copies of another slot's value, and define nothing.
    for name in {name for slot in slots for name in slot if base(name) == name.upper()}:
        sources[meaning(name)][f"{name} in"] = partial(_attribute, slots, name)

    wanted = [name for named in sources.values() for name in named if _is_policy(base(name))]
    policy = Ad()
    while wanted:
        for source in sources.pop(meaning(wanted.pop()), {}).values():
            for name, text in source():
                policy[name] = text
                wanted += names_in(text)
    return policy


def _names_to_ask(defined: list[str]) -> set[str]:
    """Asked for PREEMPT, a daemon gives the value that it uses, be that STARTD.PREEMPT's. But the
    bindings ask only for a name in its list, as it is spelled there."""
    plain = {name.upper() for name in defined if "." not in name}
    return {n for n in defined if "." not in n or n.rpartition(".")[2].upper() not in plain}


def _is_policy(name: str) -> bool:
    return bool(name in _ALSO_READ or STOPS_A_JOB.fullmatch(name) or STOPS_THE_NODE.fullmatch(name))


def _knob(knobs: Any, name: str) -> list[tuple[str, str]]:
    text = knobs.get(name, "")
    return [] if text in ("", "Not defined") else [(name.upper(), canonical(text))]


def _attribute(slots: Iterable[Any], name: str) -> list[tuple[str, str]]:
    """Each expression that some slot has under this name. A plain value reads nothing."""
    texts = {
        str(slot.lookup(name)): f"{name} in {slot.get('Name')}"
        for slot in slots
        if name in slot and expressions.is_expression(slot[name])
    }
    return [(where, text) for text, where in texts.items()]
