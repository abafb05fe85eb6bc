"""What one round showed. Times are seconds since the epoch."""

from dataclasses import dataclass, field


@dataclass
class Truth:
    """One injection, as job event logs and ads showed it. healer has no part in this.

    kind: None for a look-alike.
    hosts: those that it had to itself.
    corrected: an admin corrected its file, so that healer had only to have it read.
    until: by when it should be named and, if curable, ended.
    waited: seconds that its jobs waited, summed.
    idle_core_seconds: what its orphaned claims held.
    claims_lost: a look-alike's claims that did not last the round.
    error: why it could not be staged, in which case nothing else is known.
    """

    name: str
    hosts: list[str]
    began: float
    kind: str | None = None
    cause: str = ""
    subject: str = ""
    curable: bool = False
    corrected: bool = False
    until: float = 0
    ended: float | None = None
    waited: float = 0
    idle_core_seconds: float = 0
    claims_lost: list[str] = field(default_factory=list)
    error: str = ""


@dataclass(frozen=True)
class Statement:
    """Something that healer said: that it "detected" a state, or "healed" it."""

    event: str
    time: float
    kind: str
    host: str
    cause: str = ""
    confirmed: bool = True


@dataclass
class Facts:
    round: int
    with_healer: bool
    truths: list[Truth]
    healthy_jobs: int = 0
    evictions: list[str] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
