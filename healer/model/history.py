"""What earlier passes and people did, as far as it bears on a decision."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from hashlib import sha256

from healer.model.decisions import Block, Outcome, Reason
from healer.model.fences import Fence
from healer.model.findings import Finding, Kind, Party, Severity
from healer.model.policies import NOTIFY
from healer.model.repairs import Repair, Rollout

Mark = tuple[str, float]  # a moment on the clock that cannot be set: a boot, and the seconds since


@dataclass(frozen=True, slots=True)
class Verdict:
    """A decision, as it is remembered."""

    policy: str | None
    action: str | None
    target: Party
    identity: str
    outcome: Outcome
    reason: Reason
    text: str = ""
    until: float | None = None
    command: str = ""
    objections: tuple[Block, ...] = ()
    promise: str = ""
    # Carried from pass to pass until the step is sent or no longer due:
    held_since: float | None = None
    refusals: int = 0  # how often the look before sending has stopped it
    refused: float = 0  # and when it last did

    @property
    def is_notice(self) -> bool:
        return self.action == NOTIFY


@dataclass(frozen=True, slots=True)
class Incident:
    id: str
    finding: Finding  # as last seen, with its lists cut short
    opened: float
    seen: float = 0  # the last pass that found it
    cores: float = 0
    verdicts: tuple[Verdict, ...] = ()  # of that pass
    closed: float | None = None
    result: str = ""  # once closed: healed, cleared or superseded
    gravest: Severity | None = None  # that it has ever been
    unheard: float = 0  # the last pass in which its subject gave no sign of life
    missed: bool = False  # the last pass did not find it
    recovering: bool = False  # and showed it to be gone; healer waits to see whether that lasts


class Progress(StrEnum):
    INTENDED = auto()  # on disk; after a crash nobody knows whether it left, so it counts
    SENT = auto()
    FAILED = auto()
    WORKED = auto()  # the good state was seen within the step's wait
    UNPROVEN = auto()  # the wait passed without it
    HARMED = auto()  # it was held to be harmless, and a job lost its slot


@dataclass(frozen=True, slots=True)
class Attempt:
    id: str
    time: float
    incident: str
    policy: str
    action: str
    target: Party
    identity: str
    wait: float
    progress: Progress = Progress.INTENDED
    worked: float | None = None  # when the good state was first seen
    proven: bool = False  # the release of a proven orphan
    kind: Kind | None = None
    subject: Party | None = None  # of the finding: its good state is the test of success
    jobs: tuple[str, ...] = ()  # some that waited
    mark: Mark | None = None  # of `time`
    back: bool = False  # the daemon has answered since
    repeat: bool = False  # see `Move.repeat`
    test: bool = False  # see `Rules.only_tests`
    passed: bool | None = None  # of a test, once it has ended

    @property
    def is_notice(self) -> bool:
        return self.action == NOTIFY

    @property
    def is_treatment(self) -> bool:
        return not (self.is_notice or self.test)


@dataclass(frozen=True, slots=True)
class Hold:
    """A change that healer made and must take back: a closed node, a fence, or a daemon off."""

    action: str
    target: Party
    incident: str
    time: float
    until: float
    how: str  # "flag", "drain", "fence" or "off"
    released: float | None = None
    by_person: bool = False
    id: str = ""
    mark: Mark | None = None  # of `time`
    ends: int | None = None  # `until` as it was written on the node, by whose clock it is read
    # Who asked with `healer quarantine`, and why. Only its own end or `healer undo` ends it.
    ordered_by: str = ""
    reason: str = ""
    # For a node that must pass a trial: see `act/quarantine/trial.py`.
    probation: float = 0  # the length of its present one
    admits: str = ""  # the user whose test jobs it takes while it is closed
    admitted: float = 0  # when it was last let start a job; 0 while it is closed
    passed: int = 0  # jobs that have done well in this trial
    relapses: int = 0
    relapsed: float = 0  # when it last did
    fault: str = ""  # the "kind/cause" of the finding that led to it
    needs: str = ""  # "GPU" or "container", if only such jobs failed
    clusters: tuple[tuple[str, int], ...] = ()  # the schedds and clusters of jobs that failed
    patience: float = 0  # a job that runs this long has done well; 0 if it must end
    fence: Fence | None = None
    nodes: tuple[str, ...] = ()  # those that carry the fence if a schedd cannot
    written: float = 0  # when it was last sent to the daemons that carry it
    repair: str = ""  # the id of a repair that runs on the node; no trial begins meanwhile
    repaired: float = 0  # when the last one ended

    @property
    def key(self) -> str:
        return self.id or f"{self.action} {self.target.name} {self.time}"

    @property
    def owed(self) -> bool:
        """A daemon that is off until healer switches it on: nothing may come before that."""
        return self.how == "off"


@dataclass(frozen=True, slots=True)
class Amendment:
    hold: Hold  # on its new terms
    why: str  # empty if it is only renewed or sent again, which is not audited
    passed: bool | None = None  # the result of the trial job that led to it
    verified: bool = False  # the trial is passed: the jobs that failed do well again


@dataclass(frozen=True, slots=True)
class Undone:
    """What came of taking a hold back."""

    hold: Hold
    failure: str = ""  # it still stands, and is tried again
    gone: str = ""  # its target is no more, so it has lapsed

    @property
    def worked(self) -> bool:
        return not (self.failure or self.gone)


@dataclass(frozen=True, slots=True)
class Silence:
    id: str
    scope: str  # "host", "schedd" or "policy"
    name: str
    until: float
    reason: str
    actor: str
    start: float = 0
    others: tuple[str, ...] = ()  # more names of the same scope

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.others)

    def in_force(self, now: float) -> bool:
        return self.start <= now < self.until


@dataclass(frozen=True, slots=True)
class Approval:
    id: str
    incident: str
    action: str
    identity: str
    until: float
    actor: str
    lifts: tuple[str, ...] = ()  # the terms of the objections that the person was shown


@dataclass(frozen=True, slots=True)
class Pause:
    actor: str
    reason: str
    until: float | None = None


@dataclass(frozen=True)
class History:
    incidents: Mapping[str, Incident] = field(default_factory=dict)  # the open ones, by key
    attempts: tuple[Attempt, ...] = ()  # oldest first
    holds: tuple[Hold, ...] = ()  # released ones too, for a while: they lengthen a probation
    silences: tuple[Silence, ...] = ()
    approvals: tuple[Approval, ...] = ()
    pause: Pause | None = None
    episodes: Mapping[str, int] = field(default_factory=dict)  # how many have closed, by key
    budgets_lost: float | None = None  # when a damaged state took the record of attempts with it
    repairs: tuple[Repair, ...] = ()
    rollouts: tuple[Rollout, ...] = ()

    def incident_id(self, finding: Finding) -> str:
        """That of its open incident, or the one it will get."""
        if incident := self.incidents.get(finding.key):
            return incident.id
        seed = f"{finding.key} {self.episodes.get(finding.key, 0)}"
        return "i-" + sha256(seed.encode(errors="replace")).hexdigest()[:10]

    def attempts_on(self, action: str, identity: str) -> list[Attempt]:
        return self._by_target.get((action, identity), [])

    @cached_property
    def harmful(self) -> tuple[Attempt, ...]:
        return tuple(each for each in self.attempts if each.progress is Progress.HARMED)

    @cached_property
    def standing(self) -> tuple[Hold, ...]:
        return tuple(hold for hold in self.holds if hold.released is None)

    @cached_property
    def closures(self) -> tuple[Hold, ...]:
        """The standing holds that keep a node closed."""
        return tuple(hold for hold in self.standing if not (hold.owed or hold.fence))

    @cached_property
    def fences(self) -> tuple[Hold, ...]:
        """The standing holds that keep some jobs off some slots."""
        return tuple(hold for hold in self.standing if hold.fence)

    @property
    def owed(self) -> list[Hold]:
        return [hold for hold in self.standing if hold.owed]

    @cached_property
    def _by_target(self) -> Mapping[tuple[str, str], list[Attempt]]:
        attempts = defaultdict(list)
        for attempt in self.attempts:
            attempts[attempt.action, attempt.identity].append(attempt)
        return attempts
