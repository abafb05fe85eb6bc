"""What the records of the repair cycle mean for a ladder, and for the pool's findings."""

from collections.abc import Iterator, Sequence

from healer.model.decisions import Decision, Move, Reason
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.history import Attempt, History, Hold
from healer.model.repairs import Repair, Stage, describe
from healer.model.situation import Situation
from healer.model.words import DAY

_OUTPUT_SHOWN = 300  # characters; the audit log has more
_OF_A_RESTART = (Kind.DAEMON_DOWN, Kind.DAEMON_RESTARTING)


def record_of(move: Move, situation: Situation) -> Repair | None:
    """The newest for this step: one that is under way, or one of the same incident."""
    history = situation.history
    incident = "" if move.order else history.incident_id(move.finding)
    own = (
        each
        for each in history.repairs
        if (each.action, each.identity) == move.key and bool(each.rollout) == bool(move.order)
        if not each.is_over or (incident and each.incident == incident)
    )
    return max(own, key=lambda each: (not each.is_over, each.since), default=None)


def closures_on(party: Party, situation: Situation) -> list[Hold]:
    """Of the whole machine, since a repair touches all of it."""
    return [hold for hold in situation.history.closures if hold.target.machine == party.machine]


def account(repair: Repair, now: float) -> str:
    """How it stands, and the end of what it printed."""
    said = " ".join(repair.output.split())
    if len(said) > _OUTPUT_SHOWN:
        said = "... " + said[-_OUTPUT_SHOWN:].split(" ", 1)[-1]
    return (describe(repair, now) + f" Its output: {said}" * bool(said)).removesuffix(".")


def allows_tests(decision: Decision, situation: Situation) -> bool:
    """Test jobs go on before and after a repair, and never during one."""
    if decision.reason is not Reason.VERIFYING or not decision.move:
        return decision.reason is Reason.NOT_EMPTY
    own = record_of(decision.move, situation)
    return own is not None and own.stage is Stage.TESTING


def waits_long(move: Move, situation: Situation) -> bool:
    own = record_of(move, situation)
    return own is not None and situation.time > own.since + DAY


def failed_since(notice: Attempt, situation: Situation) -> bool:
    return any(
        each.incident == notice.incident and each.hold and each.since > notice.time
        for each in situation.history.repairs
        if each.stage is Stage.FAILED
    )


def with_repairs(findings: Sequence[Finding], history: History, now: float) -> tuple[Finding, ...]:
    """A restart that healer has asked for is no fault. A node that does not come back is one,
    and is told once."""
    restarting = {
        each.node.machine
        for each in history.repairs
        if each.stage in (Stage.REPAIRING, Stage.NOT_BACK) and each.hold
    }
    known = history.incidents
    kept = (
        each
        for each in findings
        if each.kind not in _OF_A_RESTART
        or each.key in known
        or each.subject.machine not in restarting
    )
    return (*kept, *_left_out(history, now))


def _left_out(history: History, now: float) -> Iterator[Finding]:
    stopped = {each.id for each in history.rollouts if each.stopped and not each.ended}
    for each in history.repairs:
        if each.stage is Stage.NOT_BACK:
            cause, advice = "not-back", "Look at its console and its MasterLog."
            advice += f" If it is gone for good, run `healer undo {each.node.name}`."
        elif each.stage is Stage.FAILED and each.rollout in stopped:
            cause, advice = (
                "repair-failed",
                f"Fix the node, then run `healer undo {each.node.name}`.",
            )
        elif each.stage is Stage.EMPTYING and each.rollout and now > each.since + DAY:
            cause = "repair-failed"
            advice = (
                "If its jobs are only long, wait. Otherwise remove the obstacle that is named "
                f"above, or leave this node out with `healer undo {each.node.name}`."
            )
        else:
            continue
        if each.rollout in stopped:
            advice += (
                " The repair of the other nodes has stopped. To continue it: `healer repair "
                "--resume`"
            )
        evidence = (Evidence("healer", f"{account(each, now)}."),)
        host, summary = Party("host", each.node.machine), describe(each, now)
        yield Finding(Kind.OUT_OF_SERVICE, cause, host, each.since, summary, advice, evidence)
