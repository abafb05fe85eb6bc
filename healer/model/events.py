"""What a daemon's log said, in healer's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto


class Event(StrEnum):
    """The meaning of a message; `observe/logs/messages.py` holds the wordings."""

    HARMLESS = auto()
    CYCLE_STARTED = auto()
    CYCLE_FINISHED = auto()
    MATCHED = auto()
    REJECTED = auto()
    STATE_CHANGED = auto()


@dataclass(frozen=True, slots=True)
class LogEvent:
    time: float
    event: Event
    daemon: str  # "startd", "schedd", "negotiator", ...; "" when nothing shows who wrote it
    host: str  # the machine that wrote it; "" when nothing shows it
    log: str  # the file, as it is named to the reader
    line: int
    text: str  # the message without its header, and without secrets
    fields: Mapping[str, str] = field(default_factory=dict)  # "slot", "job", the pattern's groups
    count: int = 1  # above 1 when it stands for like events that were dropped to bound memory

    @property
    def source(self) -> str:
        return f"{self.log}:{self.line}"
