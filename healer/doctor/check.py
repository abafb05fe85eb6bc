"""One thing that the doctor looked at."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Status(StrEnum):
    OK = auto()
    OFF = auto()  # nobody has turned it on; the fix does
    WARN = auto()  # healer works, with a limit
    FAIL = auto()


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    text: str
    fix: str = ""
    names: tuple[str, ...] = ()  # all that the text is about; it shows a few
