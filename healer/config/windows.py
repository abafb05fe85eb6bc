"""The start and the hosts of a maintenance window, as an admin types them."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from healer.config.values import duration

MOST_HOSTS = 20_000
_TIME_OF_DAY = re.compile(r"(today |tomorrow )?(\d\d?):(\d\d)")
# Between brackets, one digit or one range of single digits is the same as the wildcard's.
_NUMBERS = re.compile(r"\[(?=[^\]]*(?:,|\d\d-|-\d\d))(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\]")
_NAME = re.compile(r"(?:\[[^\]\s]*\]|[^\s,;])+")


def moment(value: str, now: float, after: float | None = None) -> float:
    """From "2027-01-12 08:00", "22:00", "tomorrow 06:30" or "2h". Local, unless a zone is given.

    A time of day alone is the next such, from `after` or else from now.
    """
    text = " ".join(value.lower().split())
    try:
        if clock := _TIME_OF_DAY.fullmatch(text):
            return _next(clock[1], int(clock[2]), int(clock[3]), now if clock[1] else after or now)
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(re.sub(r" ?(UTC|Z)$", "Z", text.upper())).timestamp()
        if not re.fullmatch(r"[\d.]+", text):  # "22" may be meant as an hour of the day
            return now if text == "now" else now + duration(re.sub(r"^(\+|in )", "", text))
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        f'{value!r} is not a time. Write it as "2027-01-12 08:00", "22:00", "tomorrow 06:30" or '
        '"2h"'
    )


def _next(day: str | None, hour: int, minute: int, now: float) -> float:
    today = datetime.fromtimestamp(now).replace(hour=hour, minute=minute, second=0, microsecond=0)
    passed = today.timestamp() + 60 <= now
    return (today + timedelta(days=day == "tomorrow " or (passed and not day))).timestamp()


def hosts(text: str) -> list[str]:
    """Names between commas, spaces or lines. node[01-16,20] is written out; # begins a remark."""
    found: dict[str, None] = {}
    for written in _NAME.findall(re.sub(r"#.*", "", text)):
        for count, name in enumerate(_written_out(written.strip("\"'"))):
            if max(count, len(found)) >= MOST_HOSTS:
                raise ValueError(f"more than {MOST_HOSTS:,} hosts; use a wildcard, such as 'node*'")
            found[name] = None
    return [name for name in found if name]


def _written_out(name: str) -> Iterator[str]:
    if not (numbers := _NUMBERS.search(name)):
        yield name
        return
    for part in numbers[1].split(","):
        first, _, last = part.partition("-")
        if int(last or first) < int(first):
            raise ValueError(f"the range {part} in {name} runs backwards")
        for number in range(int(first), int(last or first) + 1):
            head = f"{name[: numbers.start()]}{number:0{len(first)}}"
            yield from (head + tail for tail in _written_out(name[numbers.end() :]))
