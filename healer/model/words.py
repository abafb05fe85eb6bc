"""Times, amounts and pool text, as they are put to a person."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

HOUR, DAY = 3600, 86400

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def span(seconds: float) -> str:
    """45s, 23m, 3h 05m, 12d."""
    whole = max(0, round(seconds))
    if whole < 120:
        return f"{whole}s"
    if whole < 7200:
        return f"{whole // 60}m"
    if whole < 172800:
        return f"{whole // 3600}h {whole % 3600 // 60:02}m"
    return f"{whole // 86400}d"


def stamp(time: float) -> str:
    return datetime.fromtimestamp(min(max(time, 0), 2**37), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def amount(number: float, noun: str) -> str:
    """1 slot, 14 slots, 2.5 cores."""
    return f"{figure(number)} {noun}{'' if number == 1 else 's'}"


def figure(number: float) -> str:
    return f"{number:,.2f}".rstrip("0").rstrip(".")


def some(names: Sequence[str], shown: int = 3) -> str:
    """a, b, c (+11 more). One more name is as short as its count, so it is shown."""
    shown += len(names) == shown + 1
    more = f" (+{len(names) - shown:,} more)" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def is_typed_as(name: str, typed: str) -> bool:
    """A person types a host in any case, and with all, some or none of its domain."""
    return f"{name}.".lower().startswith(f"{typed}.".lower())


def printable(text: str) -> str:
    """Pool text on one line, with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
