"""What is kept of a pass once it is over, for those who cannot wait for the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from healer.model.findings import Severity


@dataclass(frozen=True, slots=True)
class Headline:
    """A finding in a line."""

    incident: str
    kind: str
    subject: str
    summary: str
    severity: Severity
    silenced: bool = False


@dataclass(frozen=True, slots=True)
class LastPass:
    ended: float
    good_for: float  # seconds, after which it is old: passes have stopped
    pool: str = ""
    stance: str = ""  # such as "Dry run"
    blind: bool = False  # the pool as a whole could not be seen
    unread: tuple[str, ...] = ()  # the first few, each with its reason
    unread_count: int = 0
    headlines: tuple[Headline, ...] = ()  # the gravest few
    counts: Mapping[str, int] = field(default_factory=dict)  # by severity, or "silenced"
    cores: Mapping[str, float] = field(default_factory=dict)
    quarantined: int = 0
    waiting: int = 0  # incidents that wait for approval


@dataclass(frozen=True, slots=True)
class Level:
    """The most cores that were lost in the passes of a minute, or later of a longer time."""

    start: float
    end: float
    stuck: float
    out: float
    total: float
