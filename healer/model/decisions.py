"""What healer decides about a finding, and the stable codes that say why."""

from dataclasses import dataclass
from enum import StrEnum

from healer.model.findings import Finding, Party
from healer.model.policies import Policy, Step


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
    # At the moment of sending.
    CHANGED = "changed"
    NO_RECHECK = "no-recheck"
    NOT_AUTHORIZED = "not-authorized"
    BATCH = "batch"
    LOCKED = "locked"
    SEND_FAILED = "send-failed"


# What `healer approve` lifts.
APPROVABLE = (
    Reason.NEEDS_APPROVAL,
    Reason.HARM,
    Reason.STORM,
    Reason.MAX_ATTEMPTS,
    Reason.HOST_LOST,
)


@dataclass(frozen=True, slots=True)
class Block:
    """A guard's refusal."""

    reason: Reason
    text: str
    until: float | None = None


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
    approved: bool = False
    fallback: bool = False  # a notice that is due only if the step before is refused again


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
