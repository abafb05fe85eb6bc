"""What the negotiator does to a job's ad and a slot's, and how an expression reads the pair."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache
from types import NoneType
from typing import Any

import classad2

from healer.matching.syntax import Reference

# The negotiator adds these to its own copies of the ads.
_UNKNOWABLE = re.compile(
    r"submitt[eo]r(user)?prio|submitter(user|group)resourcesinuse|submittergroup(quota)?"
    r"|submitternegotiatinggroup|submitterautoregroup|curmatches|machinematchcount"
    r"|(slot\d+_)?remote(userprio|userresourcesinuse|groupresourcesinuse|groupquota)"
    r"|negotiatormatchexpr\w*"
)
# The functions that give the same answer in every process. Any other may not: `userMap` and
# `userHome` read a daemon's own files, `ResourcesInUseByUser` and a site's libraries exist only in
# some daemons, and `eval` and `random` hide what they read.
_PORTABLE = frozenset(
    """
    isundefined iserror isstring isinteger isreal islist isclassad isboolean isabstime isreltime
    member identicalmember size sum avg min max anycompare allcompare time currenttime
    timezoneoffset daytime getyear getmonth getdayofyear getdayofmonth getdayofweek getdays gethours
    getminutes getseconds splittime formattime strcat join toupper tolower substr strcmp stricmp
    versioncmp versionle versionlt versionge versiongt versioneq version_in_range regexp
    regexpmember regexps replace replaceall int real string bool abstime reltime unparse unresolved
    floor ceil ceiling round pow log quantize ifthenelse interval debug stringlistsintersect
    envv1tov2 mergeenvironment listtoargs argstolist stringlistsize stringlistsum stringlistavg
    stringlistmin stringlistmax stringlistmember stringlistimember stringlistsubsetmatch
    stringlistisubsetmatch stringlist_regexpmember splitusername splitslotname split
    evalineachcontext countmatches
    """.split()  # noqa: SIM905
)
_PASSING = re.compile(
    r".*((keyboard|console)idle|loadavg|clock(min|day)|cpu(is)?busy)"
    r"|slot\d+_.*|child.*|numdynamicslots"  # what the node's other jobs hold
)
TOO_LARGE = "healerLeftThisOut()"  # stands for an attribute that is past healer's limits
LONGEST_VALUE = 10_000  # characters of a job's attribute that reach a snapshot
_LITERAL = re.compile(r'-?\d[\d.]*(?:E[-+]?\d+)?|true|false|"(?:[^"\\]|\\.)*"', re.IGNORECASE)
NO_JOB = classad2.ClassAd()
_FREE_STATES = ("Unclaimed", "Owner", "Backfill")


class Side(Enum):
    JOB = "job"
    SLOT = "slot"

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is part of every key

    @property
    def other(self) -> "Side":
        return Side.SLOT if self is Side.JOB else Side.JOB


def names_of(classad: Any) -> tuple[str, ...]:
    try:
        return tuple(classad)
    except (ValueError, SystemError):  # one of them is not UTF-8
        return tuple(re.findall(r"(\w+) = ", repr(classad)))


@lru_cache(maxsize=1024)
def present(wanted: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """Those among an ad's `names`. Asking for a missing attribute costs more than reading one."""
    lowered = {name.lower() for name in names}
    return tuple(name for name in wanted if name.lower() in lowered)


def source(classad: Any, name: str) -> str | None:
    """An attribute's expression as text. Bytes that are not UTF-8 come as escapes."""
    try:
        return repr(classad.lookup(name))
    except KeyError:
        return None


def is_literal(text: str) -> bool:
    """A short number, string or boolean, which is safe to evaluate anywhere."""
    return len(text) <= LONGEST_VALUE and bool(_LITERAL.fullmatch(text))


def plain_values(classad: Any, names: Iterable[str]) -> str | None:
    """Equal for ads that are alike in these attributes; None if one of them is an expression."""
    try:
        values = [classad.get(name) for name in names]
    except (ValueError, SystemError):
        return None
    plain = all(type(each) in (str, int, bool, float, NoneType) for each in values)
    return repr(values) if plain else None


def value(text: str, side: Side, job: Any, slot: Any) -> Any:
    """The value of an expression that stands in one of the two ads."""
    scope, target = (job, slot) if side is Side.JOB else (slot, job)
    try:
        return _tree(text).eval(scope, target)
    except (classad2.ClassAdException, ValueError, SystemError):
        return classad2.Value.Error


def truth(result: Any) -> bool | None:
    """A number counts as a boolean. Undefined and Error are integers too, but only in Python."""
    return bool(result) if type(result) in (bool, int, float) else None


def unknowable(reference: Reference) -> bool:
    if reference.scope == "()":
        return reference.key not in _PORTABLE
    return bool(_UNKNOWABLE.fullmatch(reference.key))


def reads_clock(reference: Reference) -> bool:
    return reference.key == ("time" if reference.scope == "()" else "currenttime")


def is_passing(reference: Reference) -> bool:
    """Its value changes with no change to the job or the node's configuration."""
    return reads_clock(reference) or bool(_PASSING.fullmatch(reference.key))


def is_free(slot: Mapping[str, Any]) -> bool:
    return slot.get("State") in _FREE_STATES and slot.get("DynamicSlot") is not True


def requirements_of(slot: Any) -> str:
    return "NegotiatorRequirements" if source(slot, "NegotiatorRequirements") else "Requirements"


def consumed_resources(slot: Any) -> tuple[str, ...]:
    """The resources of a slot's consumption policy, if it has one."""
    if not source(slot, "ConsumptionCpus") or source(slot, "PartitionableSlot") != "true":
        return ()
    listed = re.findall(r"\w+", source(slot, "MachineResources") or "")
    return tuple(n for n in listed if n.lower() != "swap" and source(slot, f"Consumption{n}"))


def with_requests(job: Any, amounts: Mapping[str, float], *, missing: bool) -> Any:
    """A copy of a job with other requests: those that it lacks, or else those that it has."""
    copy = classad2.ClassAd(repr(job))
    for resource, amount in amounts.items():
        if (source(job, f"Request{resource}") is None) == missing:
            copy[f"Request{resource}"] = int(amount) if amount == int(amount) else amount
    return copy


@lru_cache(maxsize=4096)
def _tree(text: str) -> Any:
    return classad2.ExprTree(text)
