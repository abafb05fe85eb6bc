"""What is kept of an incident for people to read, long after it has ended.

No decision rests on these. They answer three questions: what happened, whose jobs did it hit, and
what did healer do about it, or what would it have done.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from healer.model.words import HOUR

RECOVERING = "recovering"  # the result of an open incident whose finding is gone


class Fate(StrEnum):
    """What became of a job that a fault hit, by its schedd's word."""

    FINISHED = auto()  # with its success code
    FAILED = auto()  # it left the queue with a bad exit code, or a signal
    REMOVED = auto()
    LEFT = auto()  # it is not in the queue, and the schedd's history does not have it
    HELD = auto()
    IDLE = auto()
    RUNNING = auto()
    UNKNOWN = auto()  # its schedd has not been asked yet, or has not answered

    @property
    def is_final(self) -> bool:
        return self in (Fate.FINISHED, Fate.FAILED, Fate.REMOVED, Fate.LEFT)


class Story(NamedTuple):
    """One incident. A time that is 0 has not come."""

    id: str
    kind: str = ""
    cause: str = ""
    subject_type: str = ""
    subject: str = ""
    summary: str = ""
    advice: str = ""
    lead: bool = False
    policy: str = ""
    began: float = 0
    opened: float = 0  # when healer first recorded it
    seen: float = 0  # the last pass that found it
    closed: float = 0
    result: str = ""  # healed, cleared or superseded; "forgotten" if the state was lost
    cure: str = ""  # the action that healed it
    verified: bool = False  # jobs of the kind that failed were seen to do well again
    cores: float = 0  # the most that it kept idle
    idle_core_hours: float = 0  # for how long the cores that the cure freed had been idle
    would: float = 0  # when a dry run would first have acted
    would_do: str = ""  # those actions, with spaces between
    acted: float = 0
    did: str = ""
    held_back: str = ""  # the reason code of the latest objection
    jobs: int = 0
    users: int = 0
    jobs_after: int = 0  # that started after healer acted or would have, and failed
    jobs_finished: int = 0
    jobs_saved: int = 0  # an estimate: see `decide.aftermath.jobs_saved`
    counted: float = 0  # the last pass in which the finding named victims

    @property
    def is_fixed(self) -> bool:
        return bool(self.closed) and (self.result == "healed" or bool(self.verified))

    @property
    def is_recovering(self) -> bool:
        return not self.closed and self.result == RECOVERING

    @property
    def is_past(self) -> bool:
        return bool(self.closed) or self.is_recovering

    @property
    def ended(self) -> float:
        """When the trouble stopped. A cure is watched for a while before its incident closes."""
        return self.seen if self.result == "healed" and self.seen else self.closed

    def idle_hours_after_would(self, now: float) -> float:
        return self.cores * max(0, (self.ended or now) - self.would) / HOUR if self.would else 0


class Step(NamedTuple):
    """An audit record, or a run of like ones."""

    incident: str
    time: float
    last: float
    times: int
    event: str
    action: str = ""
    target: str = ""  # the first
    others: bool = False  # there were more targets
    actor: str = ""
    text: str = ""
    passed: bool | None = None  # a test's result
    output: str = ""


class Hit(NamedTuple):
    """One job that one incident hit. The node, times and reason are of its last failure there."""

    incident: str
    schedd: str
    cluster: int
    proc: int
    user: str
    node: str
    attempts: int
    started: float
    ended: float
    reason: str
    fate: str = Fate.UNKNOWN
    detail: str = ""  # such as "exit code 1 on node07"
    checked: float = 0  # when the schedd said so

    @property
    def job(self) -> str:
        return f"{self.cluster}.{self.proc}"


@dataclass(frozen=True)
class Telling:
    """All that is known of one incident."""

    story: Story
    steps: Sequence[Step] = ()
    hits: Sequence[Hit] = ()  # perhaps only the first of them
    fates: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # of all jobs, by user
    related: Sequence[Story] = ()  # open at the same time, with the same subject or nodes
    still_open: Sequence[Story] = ()  # at the same place, now
