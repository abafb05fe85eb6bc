"""What saved files reveal of when and where they were written, which their stamps leave out."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

from healer.model.words import DAY
from healer.observe.logs.clock import Clock

_MONTH = r"(?P<month>Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY_AND_YEAR = r" +(?P<day>\d\d?),? (?P<year>20\d\d)\b"
_MAIL = r"(?m)^[>\s]{0,20}(?:Date:|Sent:|On|At) .{0,20}?\b"
_MAIL_DATES = (
    re.compile(_MAIL + _MONTH + _DAY_AND_YEAR),
    re.compile(rf"{_MAIL}(?P<day>\d\d?) {_MONTH} (?P<year>20\d\d)\b"),
    re.compile(rf"{_MAIL}(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>20\d\d)\b"),
)
_BUILT = re.compile(rf"\$CondorVersion: \S+ {_MONTH}{_DAY_AND_YEAR}")
_DATED = re.compile(r"\n[> \t]{0,20}(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>\d\d) \d\d:")
_DAY_FIRST = re.compile(r"\n(?:1[3-9]|2\d|3[01])/[01]?\d[/ ]")
_HEARD = re.compile(r'(?:MyCurrentTime|LastHeardFrom|ServerTime)"? ?[=:] ([12]\d{9})\b')
_WALL = re.compile(r'Clock(Min|Day)"? ?[=:] (\d{1,4})\b')


class Circumstances:
    def __init__(self) -> None:
        self.zone: tzinfo | None = None
        self._heard = self._dated = self._mailed = self._built = 0.0

    def learn(self, text: str) -> None:
        """From the beginning of a file."""
        text = text[: 1 << 17]
        if heard := _HEARD.search(text):
            self._heard = max(self._heard, int(heard[1]))
            self.zone = self.zone or _zone(text, int(heard[1]))
        mailed = (_time(found) for pattern in _MAIL_DATES for found in pattern.finditer(text))
        self._mailed = max([self._mailed, *mailed])
        self._dated = max(self._dated, _time(_DATED.search(text)))
        self._built = max(self._built, _time(_BUILT.search(text)))

    def written(self, modified: float) -> float:
        """The best guess at when output that shows no time at all was printed."""
        return self._heard or self._mailed or min(max(modified, 0), 2**32)

    def clock(self, text: str, modified: float) -> Clock:
        latest = self.written(modified)
        if self._heard or self._dated:
            latest = (self._heard or self._dated) + 60 * DAY
        elif not self._mailed and self._built and latest > self._built + 5 * 365 * DAY:
            latest = self._built + 363 * DAY  # the file is a later copy
        return Clock(latest, self.zone, day_first=bool(_DAY_FIRST.search(text)))


def _time(found: re.Match[str] | None) -> float:
    if found:
        form = "%y %m %d" if found["month"].isdigit() else "%y %b %d"
        with suppress(ValueError):
            text = f"{found['year'][-2:]} {found['month']} {found['day']}"
            return datetime.strptime(text, form).timestamp()
    return 0


def _zone(text: str, heard: int) -> tzinfo | None:
    """A slot's ad has the time twice: as the epoch, and on its machine's wall clock."""
    wall = dict(reversed(_WALL.findall(text)))
    if len(wall) < 2:
        return None
    week = 7 * DAY
    # 1970 began on a Thursday.
    ahead = (int(wall["Day"]) - 4) * DAY + int(wall["Min"]) * 60 - heard
    # The wall clock is read only once in an UPDATE_INTERVAL.
    offset = timedelta(seconds=round(((ahead + week // 2) % week - week // 2) / 1800) * 1800)
    ours = datetime.fromtimestamp(heard).astimezone().utcoffset() or timedelta()
    same = abs(offset - ours) < timedelta(minutes=20)
    return None if same or abs(offset) > timedelta(hours=14) else timezone(offset)
