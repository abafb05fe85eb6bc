"""Whether one step of a ladder is due, given the attempts on record.

A step is taken once in an incident, for its own sake or for another's: the jobs of ten schedds
wait for the same negotiator. This module has the exceptions, and says how far a ladder may go on
after each state of a step.
"""

import shlex
from dataclasses import dataclass, replace
from enum import IntEnum

from healer.decide import repairs
from healer.decide.rules import Aim, Rules
from healer.model.decisions import Block, Move, Reason
from healer.model.history import Attempt, Progress
from healer.model.repairs import Stage
from healer.model.situation import Situation
from healer.model.words import HOUR

_LONGEST_GAP = 4 * HOUR  # between the repeats of a blind step


class Onward(IntEnum):
    """Which of the later steps may be taken."""

    NONE = 0
    NOTICES = 1  # a harsher step must not take the place of one that was forbidden
    HARMLESS = 2
    ALL = 3


@dataclass(frozen=True, slots=True)
class Taken:
    """A step that is not due now."""

    why: Block
    onward: Onward


def last_attempt(move: Move, situation: Situation) -> Attempt | None:
    """The latest attempt that counts as this incident's."""
    history = situation.history
    incident = history.incidents.get(move.finding.key)
    for last in history.attempts_on(*move.key)[-1:]:
        meanwhile = incident is not None and last.time >= incident.opened
        if meanwhile or last.incident == history.incident_id(move.finding):
            return last
    return None


def is_repeat(move: Move, aim: Aim, situation: Situation) -> bool:
    """A blind step that has been sent and has had its wait. Someone may have mended the cause
    since, so it is sent again now and then, while the ladder goes on without it."""
    last = last_attempt(move, situation) if aim.blind else None
    if last is None:
        return False
    return last.repeat or (_was_sent(last) and situation.time >= last.time + last.wait)


def already_taken(move: Move, rules: Rules, situation: Situation) -> Taken | None:
    """None if the step is due."""
    if move.test:
        return _until_next_test(move, situation)
    if rules.mends_node:
        return _in_the_cycle(move, rules, situation)
    return _by_attempts(move, rules, situation)


def _by_attempts(move: Move, rules: Rules, situation: Situation) -> Taken | None:
    last, now = last_attempt(move, situation), situation.time
    if last is None:
        return None
    if move.step.is_notice:
        if repairs.failed_since(last, situation):
            return None  # the person was told of the wait, and has yet to hear how it ended
        return Taken(Block(Reason.NOTIFIED, "the notice has been written"), Onward.ALL)
    if rules.contains:
        if standing := _in_force(move, situation):
            return standing
        if last.progress is not Progress.FAILED:
            return None  # it has ended, and the node is bad again
    if move.repeat:
        return _until_repeat(move, last, situation)
    if last.progress is not Progress.FAILED and now < last.time + last.wait:
        waiting = Block(Reason.VERIFYING, "the result is not known yet", last.time + last.wait)
        return Taken(waiting, Onward.NONE)
    came_anew = last.progress is Progress.WORKED and move.finding.since > last.time
    if move.approved or came_anew:
        return None
    if _was_sent(last):
        return Taken(Block(Reason.TRIED, "it did not help"), Onward.ALL)
    return _until_retry(move, last, now)


def _in_the_cycle(move: Move, rules: Rules, situation: Situation) -> Taken | None:
    own, now = repairs.record_of(move, situation), situation.time
    if own is None or own.stage in (Stage.EMPTYING, Stage.DROPPED):
        return _by_attempts(move, rules, situation) if move.step.command else None
    said = repairs.account(own, now)
    if own.stage in (Stage.REPAIRING, Stage.TESTING):
        return Taken(Block(Reason.VERIFYING, said), Onward.NONE)
    if not (own.hold or move.step.repair):  # a command like any other, once it has ended
        taken = _by_attempts(move, rules, situation)
        failed = taken and own.stage is Stage.FAILED
        return replace(taken, why=replace(taken.why, text=said)) if taken and failed else taken
    if own.stage is not Stage.DONE:
        return Taken(Block(Reason.TRIED, said), Onward.ALL)
    closed_anew = any(hold.time > own.since for hold in repairs.closures_on(own.node, situation))
    if now < own.since + own.wait and not closed_anew:
        return Taken(Block(Reason.VERIFYING, said, own.since + own.wait), Onward.NONE)
    return Taken(Block(Reason.TRIED, f"the problem is still there after `{own.name}`"), Onward.ALL)


def onward_from_spent(move: Move, situation: Situation) -> Onward:
    """After a step that has used up its attempts, perhaps without one of them arriving."""
    made = situation.history.attempts_on(*move.key)
    return Onward.ALL if not made or any(map(_was_sent, made)) else Onward.HARMLESS


def _was_sent(attempt: Attempt) -> bool:
    return attempt.progress not in (Progress.INTENDED, Progress.FAILED)


def _in_force(move: Move, situation: Situation) -> Taken | None:
    for hold in situation.history.closures:
        if hold.target == move.target and hold.action == move.step.action:
            undo = f"`healer undo {shlex.quote(hold.target.name)}`"
            if hold.admitted:
                text = (
                    f"The node is on trial: it starts one job at a time. To open it fully: {undo}"
                )
            elif situation.time >= hold.until:
                text = "The node's time in quarantine is over"
            else:
                text = "healer has closed the node to new jobs. "
                text += f"When it is fixed, you can open it with {undo}"
            return Taken(Block(Reason.IN_FORCE, text, hold.until), Onward.ALL)
    return None


def _until_next_test(move: Move, situation: Situation) -> Taken | None:
    for last in situation.history.attempts_on(*move.key)[-1:]:
        if situation.time < (due := last.time + move.step.wait):
            if last.progress is Progress.FAILED:
                text = "the test job could not be submitted; `healer doctor` says what to add"
                return Taken(Block(Reason.SEND_FAILED, text, due), Onward.ALL)
            return Taken(
                Block(Reason.VERIFYING, "it repeats this test now and then", due), Onward.ALL
            )
    return None


def _until_repeat(move: Move, last: Attempt, situation: Situation) -> Taken | None:
    made = situation.history.attempts_on(*move.key)
    repeats = sum(attempt.repeat and attempt.incident == last.incident for attempt in made)
    gap = (last.wait + move.policy.cooldown) * 2 ** min(repeats, 30)
    due = last.time + min(gap, _LONGEST_GAP)
    if move.approved or situation.time >= due:
        return None
    text = "it did not help. It will be sent again, in case someone has fixed the cause"
    return Taken(Block(Reason.TRIED, text, due), Onward.ALL)


def _until_retry(move: Move, last: Attempt, now: float) -> Taken | None:
    """After a command that failed, or whose fate a crash has hidden. It may have arrived all the
    same, so it gets its wait."""
    retry = last.time + move.policy.cooldown
    if now >= retry:
        return None
    onward = Onward.NOTICES if now < last.time + last.wait else Onward.HARMLESS
    return Taken(Block(Reason.TRIED, "the command may not have arrived", retry), onward)
