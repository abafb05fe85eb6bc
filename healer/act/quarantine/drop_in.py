"""Whether a node obeys the quarantine's flag, and whether a running job could feel it.

The drop-in adds two clauses to START, one for the quarantine and one for fences. Both are true for
a slot's running job, so a PREEMPT that reads START notices nothing. But a policy
can still reach the flag by its name, or through the START or State of an idle neighbour. So the
references of everything that can stop a job are followed, and any path to the flag counts.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from healer.condor.node_policy import (
    STOPS_A_JOB,
    STOPS_THE_NODE,
    base,
    canonical,
    meaning,
    names_in,
    without_strings,
)
from healer.model.ad import Ad

FILE = "99-healer-quarantine.conf"
_RUNS_A_JOB = (
    '(MY.Activity =!= "Idle" && (MY.LastHeardFrom =?= undefined || TARGET.JobStatus =!= 1))'
)
CLAUSE = f"(MY.HealerQuarantine =!= true || MY.HealerQuarantineOver =?= true || {_RUNS_A_JOB})"
_FENCES = f"((MY.HealerFenced =!= true && MY.HealerStartsClosed =!= true) || {_RUNS_A_JOB})"
_FLAGS = ("HEALERQUARANTINE", "HEALERFENCE", "HEALERSTARTSCLOSED")
_THE_CLAUSE = "HealerClause"  # stands in for either clause while references are followed
_RISK = "so closing it might stop its running jobs too. To allow it, change that expression"
# What these read is a string that is put together as they are evaluated.
_COMPUTED_NAME = re.compile(r"(?i)\beval\s*\(|\b(?:my|target|self|parent|root|toplevel)\s*\[")
# What an idle slot's state follows, without any expression that says so.
_MOVES_STATE = ("IS_OWNER", "START_BACKFILL")
_STATE = re.compile(r"(?:ENTEREDCURRENT)?(?:STATE|ACTIVITY)|TOTALTIME(?:OWNER|UNCLAIMED)\w+")


_canonical = cache(canonical)


def installed(policy: Ad, clause: str = CLAUSE) -> bool:
    """A slot or a slot type may have a START of its own, and each must have the clause."""
    starts = [canonical(policy.text(name)) for name in policy if base(name) == "START"]
    return bool(starts) and all(_canonical(clause) in text for text in starts)


def against_flag(policy: Ad, slots: Sequence[Ad] = ()) -> str:
    """Why the flag must not be set on this node; empty if it may be."""
    if installed(policy):
        return felt_by_jobs(policy, slots)
    return (
        f"the node lacks healer's current {FILE}, and a drain would evict its jobs. On the "
        "node, run `healer setup --role node --arm` as root"
    )


def against_fence(policy: Ad, slots: Sequence[Ad]) -> str:
    if installed(policy, _FENCES):
        return felt_by_jobs(policy, slots)
    return f"a later file sets its START without the clauses of {FILE}"


class _Reading(NamedTuple):
    """A name that is being evaluated, and how that came about."""

    path: tuple[str, ...]
    idle: bool  # in a slot that runs no job


def felt_by_jobs(policy: Ad, slots: Sequence[Ad] = ()) -> str:
    """How the flag might stop a running job, as a clause; empty if it cannot."""
    definitions = defaultdict(list)
    for name in policy:
        text = policy.text(name).replace(_canonical(CLAUSE), _THE_CLAUSE)
        definitions[meaning(name)].append(text.replace(_canonical(_FENCES), _THE_CLAUSE))
    waiting, seen = deque(_first_readings(policy, slots)), set()
    while waiting:
        reading = waiting.popleft()
        name = meaning(reading.path[-1])
        if name.startswith(_FLAGS) or (reading.idle and name == meaning(_THE_CLAUSE)):
            return _in_words(reading.path)
        if (name, reading.idle) in seen:
            continue
        seen.add((name, reading.idle))
        if any(_COMPUTED_NAME.search(without_strings(text)) for text in definitions[name]):
            return f"its {reading.path[0]} computes the names that it reads, {_RISK}"
        waiting.extend(_next_readings(reading, definitions[name], definitions))
    return ""


def _first_readings(policy: Ad, slots: Sequence[Ad]) -> Iterator[_Reading]:
    for name in sorted(policy):
        knob = name.partition(" ")[0]
        if STOPS_A_JOB.fullmatch(base(name)):
            yield _Reading((knob,), idle=False)
        elif STOPS_THE_NODE.fullmatch(base(name)):
            yield _Reading((knob,), idle=True)
    # A startd ends an idle claim when IS_OWNER turns true.
    if any(map(_serves_other_jobs, slots)):
        yield _Reading(("IS_OWNER",), idle=True)


def _serves_other_jobs(slot: Ad) -> bool:
    """An idle claim on which jobs in other slots depend."""
    shared = slot.flag("PartitionableSlot") or slot.flag("IsDataSlot")
    parallel = "DedicatedScheduler" in slot.text("RemoteUser")
    idle_claim = slot.get("State") == "Claimed" and slot.get("Activity") == "Idle"
    return idle_claim and (shared or parallel)


def _next_readings(
    reading: _Reading, texts: Sequence[str], definitions: dict[str, list[str]]
) -> Iterator[_Reading]:
    name = meaning(reading.path[-1])
    read = [each for text in texts for each in names_in(text)]
    if name == "REQUIREMENTS":
        read.append("START")
    if reading.idle and _STATE.fullmatch(name):
        read += _MOVES_STATE
    # A latched expression X gives XTime and XValue.
    latched = (each for text in definitions.get("STARTDLATCHEXPRS", ()) for each in names_in(text))
    read += (each for each in latched if name in (meaning(each) + "TIME", meaning(each) + "VALUE"))
    for each in read:
        of_another_slot = base(each) != each.upper()
        yield _Reading((*reading.path, each), reading.idle or of_another_slot)


def _in_words(path: Sequence[str]) -> str:
    first, *between, last = path
    named = last if last != _THE_CLAUSE else "START"
    if starts := [index for index, name in enumerate(between) if base(name) == "START"]:
        start = between[starts[0]]
        between, named = between[: starts[0]], "START" if start.upper() == "START" else start
    through = f" (through {', '.join(between)})" if between else ""
    return f"its {first} depends on {named}{through}, {_RISK}"
