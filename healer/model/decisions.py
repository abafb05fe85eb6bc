"""What healer decides about a finding, and the stable codes that say why."""

from dataclasses import dataclass
from enum import StrEnum

from healer.model.findings import Finding, Party
from healer.model.policies import NOTIFY, Policy, Step


class Outcome(StrEnum):
    WOULD_ACT = "would-act"
    ACTED = "acted"
    BLOCKED = "blocked"
    FAILED = "failed"
    NONE = "none"


class Reason(StrEnum):
    READY = "ready"
    DRY_RUN = "dry-run"
    SENT = "sent"
    # No step applies.
    LEAD = "lead"
    NO_POLICY = "no-policy"
    DISABLED = "disabled"
    NOT_APPLICABLE = "not-applicable"
    NOTHING_CHANGED = "nothing-changed"
    VERIFYING = "verifying"
    TRIED = "tried"
    NOTIFIED = "notified"
    IN_FORCE = "in-force"
    # The common guards.
    STALE_EVIDENCE = "stale-evidence"
    STANDBY = "standby"
    PAUSED = "paused"
    SILENCED = "silenced"
    FOREIGN = "foreign"
    OPTED_OUT = "opted-out"
    UNLESS = "unless"
    COOLDOWN = "cooldown"
    MAX_ATTEMPTS = "max-attempts"
    POLICY_BUDGET = "policy-budget"
    POOL_BUDGET = "pool-budget"
    STORM = "storm"
    HARM = "harm"
    NEEDS_APPROVAL = "needs-approval"
    # An action's own guards.
    CONFIG_BROKEN = "config-broken"
    CONFIG_SETTLING = "config-settling"
    ONE_AT_A_TIME = "one-at-a-time"
    HOST_LOST = "host-lost"
    POOL_SHARE = "pool-share"
    NO_DROP_IN = "no-drop-in"
    SWITCHED_OFF = "switched-off"
    NOT_EMPTY = "not-empty"
    RELAPSING = "relapsing"
    UNCONFIRMED = "unconfirmed"
    # At the moment of sending.
    CHANGED = "changed"
    NO_RECHECK = "no-recheck"
    NOT_AUTHORIZED = "not-authorized"
    BATCH = "batch"
    LOCKED = "locked"
    SEND_FAILED = "send-failed"


# A step that is held for one of these waits for `healer approve`.
APPROVABLE = (
    Reason.NEEDS_APPROVAL,
    Reason.HARM,
    Reason.STORM,
    Reason.MAX_ATTEMPTS,
    Reason.HOST_LOST,
    Reason.POOL_SHARE,
)
# These end by themselves, but an approval that showed them lifts them too.
LIFTABLE = (*APPROVABLE, Reason.COOLDOWN, Reason.CONFIG_SETTLING)
# The step was ready, and the look before sending stopped it.
REFUSALS = (Reason.NOT_AUTHORIZED, Reason.NO_RECHECK, Reason.CHANGED)


@dataclass(frozen=True, slots=True)
class Block:
    """A guard's objection."""

    reason: Reason
    text: str
    until: float | None = None
    risks: tuple[str, ...] = ()  # the jobs or knobs at stake, where an approval must name each
    guard: str = ""

    @property
    def terms(self) -> frozenset[str]:
        """What an approval must hold to lift it."""
        return frozenset([f"{self.reason} {risk}" for risk in self.risks] or [self.reason.value])


@dataclass(frozen=True, slots=True)
class Order:
    """A person's own command, which no finding led to."""

    actor: str
    reason: str


@dataclass(frozen=True, slots=True)
class Move:
    """One step of a policy, aimed at one target."""

    finding: Finding
    policy: Policy
    step: Step
    chosen_for: Party  # the slot or subject on whose ad `where` and `unless` are judged
    target: Party  # what the command goes to
    # Names the claim or daemon: attempts, cooldowns and approvals belong to it and the action.
    identity: str
    approved: frozenset[str] = frozenset()  # the terms of the objections that a person has lifted
    proven: bool = False  # it cannot harm a job, and there may be thousands: see `Rules.is_proven`
    repeat: bool = False  # the ladder is past this step, which is sent again in case it now helps
    fallback: bool = False  # a notice that is due only if the step before is refused again
    test: bool = False  # see `Rules.only_tests`
    order: Order | None = None

    @property
    def key(self) -> tuple[str, str]:
        """A pass makes each move once, however many findings lead to it."""
        return self.step.action, self.identity

    def is_lifted(self, block: Block) -> bool:
        return bool(self.approved) and block.reason in LIFTABLE and block.terms <= self.approved


@dataclass(frozen=True, slots=True)
class Decision:
    finding: Finding
    policy: str | None
    action: str | None
    target: Party
    outcome: Outcome
    reason: Reason
    text: str = ""  # the reason as a sentence
    until: float | None = None
    command: str = ""  # the condor_* command that does the same, with its own guard
    move: Move | None = None
    objections: tuple[Block, ...] = ()  # of every guard; `reason` is that of one of them
    promise: str = ""  # what the action says of running jobs

    @property
    def is_notice(self) -> bool:
        return self.action == NOTIFY
