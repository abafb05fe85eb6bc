"""The result of a pass, as every kind of output receives it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from healer.model.decisions import Decision
from healer.model.findings import Finding, Note, Severity, Unread
from healer.model.history import History, Incident
from healer.model.outcomes import NodeOutcomes


@dataclass(frozen=True, slots=True)
class Cores:
    """Where every core of the pool is; the parts add up to `total`."""

    working: float = 0
    free: float = 0  # nothing that waits fits
    waiting: float = 0  # legitimately
    stuck: float = 0
    out_of_service: Mapping[str, float] = field(default_factory=dict)  # by reason
    unjudged: float = 0  # held by a claim, or perhaps wanted by a job, that could not be judged
    # The same for each node: its cores by the name of a part, or by the reason that they are out.
    by_node: Mapping[str, Mapping[str, float]] = field(default_factory=dict, compare=False)

    @property
    def by_state(self) -> dict[str, float]:
        in_service = ("working", "free", "waiting", "stuck", "unjudged")
        parts = {state: getattr(self, state) for state in in_service}
        return parts | {"out-of-service": sum(self.out_of_service.values())}

    @property
    def total(self) -> float:
        return sum(self.by_state.values())


@dataclass(frozen=True, slots=True)
class Notice:
    """One thing to tell a person, once."""

    event: str  # opened, worsened, escalated, healed, cleared or superseded
    time: float
    incident: str
    finding: Finding
    text: str = ""  # what healer tried, and what is left for a person
    # The gravest that the incident has been, so that who heard of its start hears of its end.
    severity: Severity = Severity.WARNING


@dataclass(frozen=True)
class Report:
    time: float
    pool: str = ""
    live: bool = True
    applied: bool = False  # decisions were carried out
    findings: tuple[Finding, ...] = ()
    decisions: tuple[Decision, ...] = ()
    notes: tuple[Note, ...] = ()
    unread: tuple[Unread, ...] = ()
    cores: Cores | None = None
    outcomes: Mapping[str, NodeOutcomes] = field(default_factory=dict)  # by `Ad.node`
    history: History = field(default_factory=History)  # after the pass
    token_expires: float | None = None  # healer's own, if it ever does
    has_receivers: bool = True  # a notice can reach somebody
    service_acts: bool = False  # another healer is armed, and acts on this state folder

    @property
    def is_blind(self) -> bool:
        """The pool as a whole could not be seen."""
        return any(u.source == "collector" or u.source.startswith("host:") for u in self.unread)

    def incident(self, finding: Finding) -> str:
        return self.history.incident_id(finding)

    @cached_property
    def contained(self) -> list[Incident]:
        """Open, but not found in this pass: their fence or quarantine has stopped the failures."""
        holding = {hold.incident for hold in self.history.standing}
        holding -= set(map(self.incident, self.findings))
        return [each for each in self.history.incidents.values() if each.id in holding]

    def decisions_on(self, finding: Finding) -> list[Decision]:
        return self._decisions.get(finding.identity, [])

    @cached_property
    def _decisions(self) -> Mapping[object, list[Decision]]:
        decisions: dict[object, list[Decision]] = defaultdict(list)
        for decision in self.decisions:
            decisions[decision.finding.identity].append(decision)
        return decisions
