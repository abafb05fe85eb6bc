"""What detectors say about a snapshot."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from healer.model.ad import Ad, host_in
from healer.model.events import LogEvent
from healer.model.probes import Failure
from healer.model.scope import Scope, Victim

OWN_FAULT = "own-fault"  # the code of a note on jobs or commands that fail by their user's doing
PASSED = "passed"  # the code of a note on a trouble that saved files show to have ended
NO_EVIDENCE = "no-evidence"  # the code of a note on files that hold nothing to judge by
NOT_UNDERSTOOD = "not-understood"  # the source of an Unread that counts error lines, and its notes


class Kind(StrEnum):
    MATCH_CYCLING = "match-cycling"
    CLAIMED_IDLE = "claimed-idle"
    IDLE_WITH_MATCHES = "idle-with-matches"
    CLAIM_REFUSED = "claim-refused"
    NEGOTIATOR_STALLED = "negotiator-stalled"
    SPLIT_POOL = "split-pool"
    BAD_ADDRESS = "bad-address"
    AUTH_DENIED = "auth-denied"
    SCHEDD_UNRESPONSIVE = "schedd-unresponsive"
    DAEMON_RESTARTING = "daemon-restarting"
    DAEMON_DOWN = "daemon-down"
    BLACK_HOLE = "black-hole"
    TRANSFER_STALLED = "transfer-stalled"
    OUT_OF_SERVICE = "out-of-service"
    CUSTOM = "custom"
    RESOURCE_EXHAUSTED = "resource-exhausted"
    JOBS_HELD = "jobs-held"
    JOBS_DISCONNECTING = "jobs-disconnecting"
    JOB_STUCK = "job-stuck"
    MISCONFIGURED = "misconfigured"
    TASK_FAILING = "task-failing"
    UNEXPLAINED_ERRORS = "unexplained-errors"
    BAD_MATCH = "bad-match"
    JOBS_HANGING = "jobs-hanging"
    SLOW_NODE = "slow-node"
    JOBS_LOOPING = "jobs-looping"
    JOBS_FENCED = "jobs-fenced"
    SLOW_NETWORK = "slow-network"


class Severity(StrEnum):
    """How much a finding matters to this site, least first. Policies say which it is."""

    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    @classmethod
    def gravest(cls, severities: Iterable[Severity]) -> Severity:
        return max(set(severities), key=lambda each: each.rank, default=cls.INFO)


_CALLED = {
    "site": "the glidein site ",
    "service": "the server ",
    "path": "the path from ",
    "fence": "fence ",
}


@dataclass(frozen=True, slots=True)
class Party:
    """A part of the pool. An action can reach it only if it comes with its ad.

    A node is a "startd" named by `Ad.node`, with the ad of its first slot. A job is named by its
    id. The other types: slot, schedd, negotiator, collector, master, host, user, pool.
    """

    type: str
    name: str
    ad: Ad = field(default_factory=Ad, compare=False)
    since: float | None = field(default=None, compare=False)  # when not the finding's own

    @classmethod
    def daemon(cls, kind: str, ad: Ad) -> Party:
        return cls(kind, ad.node if kind == "startd" else ad.label, ad)

    @classmethod
    def path(cls, schedd: str, node: str) -> Party:
        """The way between one access point and one node."""
        return cls("path", f"{schedd} to {node}")

    @property
    def ends(self) -> tuple[str, ...]:
        """A path's schedd and node. No other party has any."""
        return self.name.partition(" to ")[::2] if self.type == "path" else ()

    @property
    def in_words(self) -> str:
        """For the types whose name alone could be anything."""
        if self.type == "nodes":
            return "a further group of nodes" if self.name.endswith(")") else "a group of nodes"
        return f"{_CALLED.get(self.type, '')}{self.name}"

    @property
    def machine(self) -> str:
        return self.ad.machine or host_in(self.name)

    @property
    def node(self) -> str:
        """The startd that it is, or is a slot of; for any other party, its machine."""
        if self.type == "startd":
            return self.name
        return self.ad.node if self.type == "slot" and self.ad.name else self.machine


@dataclass(frozen=True, slots=True)
class Evidence:
    source: str
    text: str


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    cause: str
    subject: Party  # the party at fault
    since: float  # a detector ignores a policy's `for`; it says how long the state has lasted
    summary: str
    advice: str
    evidence: tuple[Evidence, ...]
    affected: tuple[Party, ...] = ()
    # Slots that policies are chosen for, and actions aimed at, one by one. Without any, that
    # is the subject.
    targets: tuple[Party, ...] = ()
    lead: bool = False  # not proven: the advice says what to collect, and nothing is acted on
    quiet: bool = False  # it rests on log lines that may be noise, so nobody is notified of it
    # While one of these is unread, the finding's absence does not close its incident.
    sources: tuple[str, ...] = ("collector",)
    timeline: tuple[LogEvent, ...] = ()  # the few dozen events that tell its story
    symptoms: tuple[Finding, ...] = ()
    scope: Scope | None = None  # the jobs that fail, and where; a fence keeps the two apart
    victims: tuple[Victim, ...] = ()  # every attempt that it has cost, not only the proof
    corroborated: bool = False  # two independent witnesses agree, so a policy's `for` is waived
    severity: Severity = Severity.WARNING  # not a detector's to set: `decide.choice` does

    @property
    def key(self) -> str:
        """One incident is open per kind and subject."""
        return f"{self.kind} {self.subject.type} {self.subject.name}"

    @property
    def identity(self) -> tuple[str, str, bool]:
        """Tells apart the findings of one pass, of which several may share a key."""
        return self.key, self.cause, self.lead

    @property
    def orphaned(self) -> bool:
        return self.kind is Kind.CLAIMED_IDLE and self.cause == "orphaned"

    @property
    def jobs_removed(self) -> bool:
        """The jobs on its slots have been removed, so nobody wants their work."""
        return self.kind is Kind.JOB_STUCK and self.cause == "removed"

    @property
    def not_running(self) -> bool:
        """The subject is a daemon that is dead, rather than stuck."""
        absent = self.kind is Kind.NEGOTIATOR_STALLED and self.cause == "absent"
        return absent or self.kind is Kind.DAEMON_DOWN

    @property
    def stops_a_schedd(self) -> bool:
        """A schedd is down or keeps crashing, so none of its jobs can start."""
        down = self.kind in (Kind.DAEMON_DOWN, Kind.DAEMON_RESTARTING)
        return down and any(party.type == "schedd" for party in self.parties)

    @property
    def parties(self) -> tuple[Party, ...]:
        return (self.subject, *self.affected, *self.targets)

    @property
    def with_symptoms(self) -> list[Finding]:
        return [self, *(each for symptom in self.symptoms for each in symptom.with_symptoms)]

    @property
    def cores(self) -> float:
        return sum(party.ad.count("Cpus") for party in self.affected if party.type == "slot")


@dataclass(frozen=True, slots=True)
class Note:
    """Legitimate waiting, harmless noise, or something that could not be judged."""

    code: str
    subject: Party
    text: str
    # For a terminal: a shorter text, if there is one, and the labelled rows below it.
    headline: str = field(default="", compare=False)
    rows: tuple[tuple[str, str], ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class Memo:
    """What a detector wants back in the next pass. `memory.Remembered` makes and reads it.

    A pass that could not read the collector leaves the old ones in place of its own.
    """

    key: str
    data: Any  # plain JSON


@dataclass(frozen=True, slots=True)
class Unread:
    source: str  # "collector", "schedd:NAME", "startd:MACHINE", "log:negotiator", ...
    reason: Failure
    text: str  # what went wrong, and its fix when that is known
