"""A log's stamps as points in time. They name no zone, 6.x names no year, and autumn repeats an
hour, so each is read in the light of the one before."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY = timedelta(days=1)


class Clock:
    """One for each log. `written` is a time that no stamp is much later than."""

    def __init__(
        self,
        written: float,
        zone: tzinfo | None = None,  # None: this host's
        *,
        day_first: bool = False,
        recent: bool = False,  # the log was written just before `written`
    ) -> None:
        self.written = written
        self._zone, self._day_first, self._recent = zone, day_first, recent
        self._last: float | None = None
        self._day: date | None = None
        self._hour: tuple[object, ...] = ()
        self._starts: tuple[float, ...] = ()  # two, for an hour that the zone repeats
        self._may_repeat = False
        self._shift = 0

    def time(self, stamp: re.Match[str]) -> float | None:
        """None when there is no such date."""
        day, clock, fraction, half, zone, year, epoch = stamp.groups()[1:]
        if epoch:
            return float(epoch)
        clock = clock.replace(":", "")
        hour = (day, clock[:-4], half, zone, year)
        same_hour = hour == self._hour
        if not same_hour and not self._enter(*hour):
            return None
        self._hour = hour
        seconds = float(f"{clock[-2:]}.{fraction.strip(' .,')}" if fraction else clock[-2:])
        within = int(clock[-4:-2]) * 60 + seconds
        time = self._starts[0] + within + self._shift
        if self._last is not None and time < self._last - 120:
            if len(self._starts) > 1:
                time += 3600
            elif same_hour and self._may_repeat:  # the writer's zone is not the reader's
                self._shift, self._may_repeat, time = self._shift + 3600, False, time + 3600
        self._last = time
        return time

    @property
    def last(self) -> float | None:
        return self._last

    def passed(self, time: float) -> None:
        """Whatever is read from now on was written after this time."""
        self._last = time

    def interrupt(self) -> None:
        """The next stamp begins another excerpt."""
        self._last, self._shift, self._hour = None, 0, ()

    def _enter(self, text: str | None, hours: str, half: str, zone: str, year: str) -> bool:
        hour = int(hours) % 12 + 12 * (half == " PM") if half else int(hours)
        day = self._date(f"{text}{year or ''}") if text else self._undated(hour)
        if day is None or hour > 23:
            return False
        wall = datetime(day.year, day.month, day.day, hour, tzinfo=_zone(zone) or self._zone)
        self._day = day
        first, second = wall.timestamp(), wall.replace(fold=1).timestamp()
        self._starts = (first, second) if second > first else (first,)
        autumn = day.month in (4, 10, 11) and day.weekday() == 6  # April, south of the equator
        self._may_repeat = autumn and 1 <= hour <= 3 and not (zone or self._recent)
        return True

    def _undated(self, hour: int) -> date:
        if self._day is None:
            written = datetime.fromtimestamp(self.written, self._zone)
            return written.date() - _DAY * (hour > written.hour)
        past_midnight = bool(self._hour) and hour + 12 < int(str(self._hour[1]))
        return self._day + _DAY * past_midnight

    def _date(self, text: str) -> date | None:
        written = datetime.fromtimestamp(self.written, self._zone).date()
        days = []
        for year, month, day in _readings(text, self._day_first):
            found = _valid(year, month, day) if year else self._yearless(month, day, written)
            days += [found] if found else []
        if self._recent:  # 03/05 is whichever of its readings is about today
            days.sort(key=lambda day: abs(day - written) > 2 * _DAY)
        return days[0] if days else None

    def _yearless(self, month: int, day: int, written: date) -> date | None:
        near = written if self._recent else self._day
        around = (near or written).year
        days = [d for year in range(around + 1, around - 8, -1) if (d := _valid(year, month, day))]
        if near:
            return min(days, key=lambda found: abs(found - near), default=None)
        return next((found for found in days if found <= written + _DAY), None)


def _readings(text: str, day_first: bool) -> list[tuple[int, int, int]]:
    """Year (0 for none), month and day, the likeliest first."""
    digits = re.findall(r"\d+", text)
    numbers = [int(number) for number in digits]
    if named := [month for month, name in enumerate(_MONTHS, 1) if name in text.lower()]:
        return [(_century(numbers[1]) if len(numbers) > 1 else 0, named[0], numbers[0])]
    if len(digits[0]) == 8:
        return [(numbers[0] // 10000, numbers[0] // 100 % 100, numbers[0] % 100)]
    first, second, *rest = numbers
    if len(digits[0]) == 4:
        return [(first, second, rest[0])] if rest else []
    year = _century(rest[0]) if rest else 0
    readings = [(year, first, second), (year, second, first)]
    if day_first or "." in text:
        readings.reverse()
    return readings + ([(_century(first), second, rest[0])] if rest else [])


def _century(year: int) -> int:
    return year + 2000 if year < 100 else year


def _valid(year: int, month: int, day: int) -> date | None:
    if 1990 <= year <= 2200:
        with suppress(ValueError):
            return date(year, month, day)
    return None


def _zone(text: str | None) -> tzinfo | None:
    name = (text or "").strip().replace(":", "")
    if name in ("Z", "UTC", "GMT"):
        return UTC
    if not name[1:].isdigit():
        return None
    offset = timedelta(hours=int(name[1:3]), minutes=int(name[3:]))
    return timezone(-offset if name[0] == "-" else offset)
