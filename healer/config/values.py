"""The kinds of value that settings and policies share."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from healer import expressions
from healer.config.files import suggest
from healer.model.findings import Severity

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")
_LONGEST = 3650 * 86400


def duration(value: Any) -> float:
    """Seconds, from 90, "90s", "5 min" or "1h 30m"."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f'{value!r} is not a duration. Write it as "90s", "5m", "2h" or "1d"')
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if seconds > _LONGEST:
        raise ValueError(f"{value!r} is longer than the limit of ten years")
    return seconds


def choice(valid: Iterable[str], value: Any) -> str:
    valid = list(valid)
    name = re.sub(r"[\s_]+", "-", str(value).strip().lower())
    if name not in valid:
        raise ValueError(f"`{value}` is not known. {suggest(name, valid)}")
    return name


def _expression(text: str) -> str:
    try:
        expressions.parse(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a ClassAd expression. Check its brackets, quotes and operators, as "
            'in Cpus > 4 && OpSys == "LINUX"'
        ) from None
    if expressions.is_too_deep(text):
        raise ValueError(
            "it joins more than about 350 terms, and HTCondor would take it for false. "
            'Write a long list of names as member(Machine, {"a", "b"})'
        )
    return text


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Duration = Annotated[float, BeforeValidator(duration)]
Count = Annotated[int, Field(ge=0)]
Mode = Annotated[str, BeforeValidator(partial(choice, ("dry-run", "apply")))]
Grade = Annotated[Severity, BeforeValidator(partial(choice, Severity))]
Expression = Annotated[
    str, Field(max_length=20000), BeforeValidator(_text), AfterValidator(_expression)
]
