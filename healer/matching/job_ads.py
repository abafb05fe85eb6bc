"""The one way from a job's ClassAd to the plain values that the rest of healer sees.

A job's ad is its owner's text: any attribute may have any type or date, and may hold a password.
What comes out of here has the expected types, no date from the future, a bounded size, and no
arguments, environment or URL credentials.
"""

import math
import re
from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from typing import Any

from healer.expressions import reduce
from healer.matching.ads import LONGEST_VALUE, names_of, source
from healer.model import attributes
from healer.model.ad import Ad, Value
from healer.model.secrets import HIDDEN, is_private, redact

_LONGEST_REASON = 1000  # characters
_LARGEST = 10**15  # of a number; a float is still exact there
_LATEST = 2**32  # of a date
_PLAIN = (str, int, bool, float)
_WORD = re.compile(r"""[^\s'"=,;\\]{6,}""")  # a shorter one is too common to be taken for a secret
_MOST_WORDS = 5000
# What these say is the diagnosis, even if the job has it among its arguments too.
_PUBLIC = (
    *("Cmd", "Iwd", "In", "Out", "Err", "TransferInput", "TransferOutput", "TransferOutputRemaps"),
    *("OutputDestination", "ContainerImage", "DockerImage", "GlobalJobId", "User"),
    *("RemoteHost", "LastRemoteHost"),
)


class Source(StrEnum):
    """Where an ad comes from. The value is the date that its daemon wrote into it last."""

    QUEUE = "ServerTime"
    EPOCHS = "EpochWriteDate"
    HISTORY = "EnteredCurrentStatus"
    ELSEWHERE = ""  # a startd's history, which mixes two clocks, or a saved file


def evaluated(classad: Any, names: Iterable[str], origin: Source = Source.QUEUE) -> Ad:
    """The values of these attributes. That may take for ever, so call it in a worker of its own."""
    return _checked(reduce(classad, names), classad, origin)


def plain(classad: Any, names: Iterable[str], origin: Source = Source.QUEUE) -> Ad:
    """The values of those of these attributes that need no evaluation."""
    job = Ad()
    for name in names:
        try:
            value = classad[name]
        except (KeyError, ValueError, SystemError):  # it is missing, or is not UTF-8
            continue
        if type(value) in _PLAIN:
            job[name] = value
    return _checked(job, classad, origin)


def _checked(raw: Ad, classad: Any, origin: Source) -> Ad:
    job = Ad()
    for name, value in raw.items():
        if (typed := _as_type(value, _type_of(name))) is not None:
            job[name] = _reason(typed, classad) if name.endswith("Reason") else typed
    if origin:
        _bound_dates(job, origin)
    return job


@cache
def _type_of(name: str) -> str:
    return "private" if is_private(name) else attributes.JOB_TYPES.get(name.lower(), "any")


def _as_type(value: Value, kind: str) -> Value:
    """None if the value is not of this kind."""
    if isinstance(value, str):
        is_wanted = kind in ("text", "any")
        return redact(value[: 10 * LONGEST_VALUE])[:LONGEST_VALUE] if is_wanted else None
    if isinstance(value, bool):
        return value if kind in ("flag", "any") else None
    if isinstance(value, list):
        is_wanted = kind == "any" and len(str(value)) <= LONGEST_VALUE
        return [_as_type(item, kind) for item in value] if is_wanted else None
    if value is None or not math.isfinite(value) or abs(value) > _LARGEST:
        return None
    if kind == "flag":
        return bool(value)  # as HTCondor reads it
    if kind in ("date", "plan"):
        return min(value, _LATEST) if value > 0 else None
    return value if kind in ("number", "any") else None


def _bound_dates(job: Ad, origin: Source) -> None:
    """What has happened to a job lies between its submission and the writing of this ad."""
    for other in (Source.QUEUE, Source.EPOCHS):
        if other is not origin:
            job.pop(other, None)  # the owner wrote it
    if now := job.count(origin):
        submitted = min(job.count("QDate"), now)
        for name in job:
            if _type_of(name) == "date":
                job[name] = min(max(job.count(name), submitted), now)


def _reason(text: Value, classad: Any) -> Value:
    """A job's own policy, or a plug-in, may quote any of its arguments or variables."""
    if not isinstance(text, str):
        return None
    private = " ".join(_text_of(classad, name) for name in names_of(classad) if is_private(name))
    if quoted := {word for word in _WORD.findall(private)[:_MOST_WORDS] if word in text}:
        public = " ".join(redact(_text_of(classad, name)) for name in _PUBLIC)
        for word in sorted(quoted, key=len, reverse=True):
            if word not in public:
                text = text.replace(word, HIDDEN)
    return text[:_LONGEST_REASON].replace("`", "'")  # healer's own commands stand in backticks


def _text_of(classad: Any, name: str) -> str:
    return (source(classad, name) or "")[: 10 * LONGEST_VALUE]
