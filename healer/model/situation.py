"""All that `decide` is given. It is small enough to record, so that a pass can be replayed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.history import History
from healer.model.probes import Answer, Probe
from healer.model.scope import Scope


def same_startd(party: Party, slot: Ad) -> bool:
    """By the name after "slot1@", which outlasts a restart and the coming of a second startd."""
    name = party.ad.name or (party.name if party.type == "slot" else "")
    if "@" in name and "@" in slot.name:
        return name.partition("@")[2] == slot.name.partition("@")[2]
    return party.node == slot.node


@dataclass(frozen=True, slots=True)
class Limits:
    """The settings that bear on decisions."""

    armed: tuple[str, ...] | None = None
    config_settle: float = 300
    max_per_hour: int = 100
    storm_floor: int = 5
    storm_share: float = 0.02
    quarantine_share: float = 0.05
    max_fences: int = 200
    canary_schedd: str = ""
    canary_submit: str = ""


@dataclass(frozen=True, slots=True)
class Host:
    daemons: tuple[Party, ...] = ()
    busy: bool = False  # it has a claim or a shadow
    local: bool = False
    idle_nodes: tuple[str, ...] = ()  # those of its startds that have no claim
    takes_jobs: bool = True  # one of its slots does, now or when its owner has left

    def every(self, kind: str) -> list[Party]:
        return [daemon for daemon in self.daemons if daemon.type == kind]

    def daemon(self, kind: str) -> Party | None:
        """Its one daemon of this kind; None if it has none, or several."""
        daemons = self.every(kind)
        return daemons[0] if len(daemons) == 1 else None

    def startd_of(self, party: Party) -> Party | None:
        """The startd that a party is, or is a slot of."""
        own = [startd for startd in self.every("startd") if same_startd(party, startd.ad)]
        return own[0] if own and party.type in ("startd", "slot") else None


@dataclass(frozen=True)
class Situation:
    time: float
    findings: tuple[Finding, ...] = ()  # young ones too: `for` is a policy's
    history: History = field(default_factory=History)
    limits: Limits = Limits()
    apply: bool = False
    notify: bool = False  # the service tells people in a dry run too
    pool: str = ""
    unread: frozenset[str] = frozenset()
    awaited: frozenset[str] = frozenset()  # incidents with a host that has yet to report again
    doubts: tuple[Note, ...] = ()
    nodes: int = 0
    serving: int = 0  # of them, those that still take jobs
    quarantined: frozenset[str] = frozenset()
    jobs_wait: bool = False
    collector: str = ""  # the address of one that answered
    negotiators: tuple[Party, ...] = ()
    schedds: tuple[Party, ...] = ()  # the pool's own, with as much of their ads as a fence needs
    canary_schedd: Party | None = None  # if one is set up, and has answered
    control_nodes: tuple[Party, ...] = ()  # where a lead's test job is tried too, for comparison
    under_had: bool = False
    hosts: Mapping[str, Host] = field(default_factory=dict)  # those that findings name
    answers: tuple[tuple[Probe, Answer], ...] = ()  # to the actions' own probes

    def host(self, party: Party) -> Host:
        return self.hosts.get(party.machine, Host())

    def record(self, probe: Probe) -> Ad:
        return self.answer.get(probe, Answer()).record

    @cached_property
    def answer(self) -> Mapping[Probe, Answer]:
        return dict(self.answers)

    @cached_property
    def plans(self) -> dict[tuple[str, str, bool], Scope | None]:
        """What is left to fence of each finding, which is asked once for each of its nodes."""
        return {}

    @cached_property
    def unwanted_claims(self) -> Mapping[str, Finding]:
        """The slots whose idle claim is known to have no job and no reason to be kept."""
        return {
            slot.name: finding
            for finding in self.findings
            if finding.kind is Kind.CLAIMED_IDLE
            and finding.cause != "schedd-backlog"
            and not finding.lead
            for slot in finding.targets
        }
