"""A person's order to repair many nodes, a few at a time, as for a rolling reboot.

Each pass that acts moves it on, so it outlives the process that started it. Its commands pass the
same guards as a policy's, but its only budget is `at_once`.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.act import ACTIONS
from healer.act.mending import CLOSED_FOR
from healer.act.repair_cycle import RepairCycle, is_closed_for, record
from healer.condor import probes
from healer.decide import guards, repairs
from healer.decide.situation import is_claimed, situation_of, slots_of
from healer.model.decisions import Block, Decision, Move, Order, Outcome, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History
from healer.model.policies import Policy, Step
from healer.model.repairs import ROLLING, Repair, Rollout, Stage, describe_rollout
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot

_OUT = (Stage.EMPTYING, Stage.REPAIRING, Stage.TESTING)
_FOR_GOOD = (
    Reason.OPTED_OUT,
    Reason.FOREIGN,
    Reason.NO_DROP_IN,
    Reason.HARM,
    Reason.NOT_APPLICABLE,
)
_TEST_AGAIN = 60  # seconds
_POLICY = Policy(
    ROLLING, Kind.CUSTOM, cooldown=0, max_attempts=sys.maxsize, max_per_hour=sys.maxsize
)


def advance(cycle: RepairCycle) -> None:
    if cycle.may_act:
        for rollout in cycle.dispatcher.situation.history.rollouts:
            if not rollout.ended:
                _advance(cycle, rollout.id)


def _advance(cycle: RepairCycle, name: str) -> None:
    history, now = cycle.history(), time.time()
    rollout = next(each for each in history.rollouts if each.id == name)
    own = _own(rollout, history)
    cycle.keep_failed_closed([each for each in own if each.stage is Stage.FAILED])
    if rollout.paused or rollout.cancelled:
        _set_aside(cycle, rollout, history)
    elif not history.pause:
        record(cycle.ledger, list(_next_in_line(rollout, own, history, cycle.snapshot, now)))
    _send(cycle, rollout)
    own = _own(rollout, cycle.history())
    left = [each for each in own if each.stage in (Stage.QUEUED, *_OUT)]
    if not left and (rollout.cancelled or not rollout.stopped):
        ended = replace(rollout, ended=now)
        cycle.ledger.repairs([ended], [{"text": f"It has ended. {describe_rollout(ended, own)}"}])


def _own(rollout: Rollout, history: History) -> list[Repair]:
    return [each for each in history.repairs if each.rollout == rollout.id]


def _set_aside(cycle: RepairCycle, rollout: Rollout, history: History) -> None:
    """Nodes that only wait are opened again. Those that are being repaired go on to their test."""
    waiting = [r for r in _own(rollout, history) if r.stage in (Stage.QUEUED, Stage.EMPTYING)]
    holds = {hold.target: hold for hold in history.closures}
    closed = ((each, holds[each.node]) for each in waiting if each.node in holds)
    ours = [hold for each, hold in closed if is_closed_for(each, hold)]
    cycle.reopen(ours, "the rolling repair does not go on")
    stage, now = Stage.DROPPED if rollout.cancelled else Stage.QUEUED, time.time()
    record(cycle.ledger, [(each, replace(each, hold="").at(stage, now)) for each in waiting])


def _next_in_line(
    rollout: Rollout, own: Sequence[Repair], history: History, snapshot: Snapshot, now: float
) -> Iterator[tuple[Repair, Repair]]:
    """Idle nodes go first. One that is not in the pool has until all others are done."""
    out = [each for each in own if each.stage in _OUT]
    opened = {hold.key for hold in history.holds if hold.by_person}
    for each in (each for each in out if each.stage is Stage.EMPTYING and each.hold in opened):
        yield each, each.at(Stage.DROPPED, now, "a person has opened the node")
    queued = [each for each in own if each.stage is Stage.QUEUED]
    there = [each for each in queued if slots_of(each.node, snapshot)]
    there.sort(key=lambda each: any(map(is_claimed, slots_of(each.node, snapshot))))
    for each in there[: max(0, rollout.at_once - len(out))]:
        yield each, each.at(Stage.EMPTYING, now)
    for each in () if out or there else queued:
        yield each, each.at(Stage.DROPPED, now, "it is not in the pool")


def _send(cycle: RepairCycle, rollout: Rollout) -> None:
    history, snapshot, base = cycle.history(), cycle.snapshot, cycle.dispatcher.situation
    due = [r for r in _own(rollout, history) if r.stage in (Stage.EMPTYING, Stage.TESTING)]
    if not due:
        return
    findings = [_finding(each, snapshot) for each in due]
    situation = situation_of(base, snapshot, (*base.findings, *findings), history)
    order = Order(rollout.actor, f"{rollout.name}, rolling repair {rollout.id}: {rollout.reason}")
    moves = {each: _move(each, f, order, situation) for each, f in zip(due, findings, strict=True)}
    wanted = {each: move for each, move in moves.items() if move}
    asked = [
        q for m in wanted.values() for q in ACTIONS[m.step.action].questions(m.finding, situation)
    ]
    answers = probes.answer_all(asked, cycle.dispatcher.timeout)
    situation = replace(situation, answers=tuple(answers.items()))
    waived = {Reason.POOL_SHARE, *[Reason.SILENCED] * rollout.despite_silence}
    tally = guards.Tally.of(situation, subjects=0)
    judged = [_judged(move, situation, tally, waived) for move in wanted.values()]
    done = dict(zip(wanted, cycle.send(judged, situation), strict=True))
    _note(cycle, {each.id: decision for each, decision in done.items()})


def _finding(repair: Repair, snapshot: Snapshot) -> Finding:
    slots = slots_of(repair.node, snapshot)
    node = replace(repair.node, ad=slots[0]) if slots else repair.node
    return Finding(Kind.CUSTOM, ROLLING, node, repair.since, repair.name, "", ())


def _move(repair: Repair, finding: Finding, order: Order, situation: Situation) -> Move | None:
    """The node's next command: its quarantine, its repair, or a test job."""
    node: Party = finding.subject

    def move(step: Step, identity: str) -> Move:
        return Move(finding, _POLICY, step, node, node, identity, order=order)

    identity = f"startd {node.name}"
    if repair.stage is Stage.TESTING:
        sent = situation.history.attempts_on("canary", identity)
        waits = sent and sent[-1].time > max(repair.ended, situation.time - _TEST_AGAIN)
        admitted = any(hold.admits for hold in repairs.closures_on(node, situation))
        wanted = situation.canary_schedd and admitted and not waits
        return replace(move(Step("canary"), identity), test=True) if wanted else None
    step = Step(repair.action, repair.wait, timeout=repair.timeout, repair=repair.name)
    main = move(step, repair.identity)
    if closing := ACTIONS[repair.action].closing_step(main, situation):
        return move(replace(closing, wait=CLOSED_FOR), identity)
    return main


def _judged(move: Move, situation: Situation, tally: guards.Tally, waived: set[Reason]) -> Decision:
    ready = Decision(
        move.finding, ROLLING, move.step.action, move.target, Outcome.WOULD_ACT, Reason.READY
    )
    blocks: Sequence[Block] = [Block(Reason.NOT_APPLICABLE, "it is not in the pool")]
    if move.target.ad.address:
        request = guards.Request(move, ACTIONS[move.step.action], situation, tally)
        blocks = [block for block in guards.objections(request) if block.reason not in waived]
    if blocks:
        return replace(ready, outcome=Outcome.BLOCKED, reason=blocks[0].reason, text=blocks[0].text)
    tally.plan(move, situation.time)
    return replace(ready, move=move)


def _note(cycle: RepairCycle, decisions: dict[str, Decision]) -> None:
    """Why each node still waits, and the quarantine under which it does."""
    history, now, changes = cycle.history(), time.time(), []
    holds = {hold.target: hold for hold in history.closures}
    for each in (r for r in history.repairs if r.id in decisions and r.stage is Stage.EMPTYING):
        decision, hold = decisions[each.id], holds.get(each.node)
        is_there = bool(decision.target.ad.address)
        hopeless = decision.reason in _FOR_GOOD if is_there else now > each.since + each.timeout
        stage = Stage.DROPPED if hopeless else Stage.EMPTYING
        new = replace(each, hold=hold.key if hold else "").at(stage, now, decision.text)
        if hold and new.is_over and is_closed_for(each, hold):
            cycle.reopen([hold], "it cannot be repaired")
        changes.append((each, new))
    record(cycle.ledger, changes)
    cycle.keep_closed([new for _, new in changes if not new.is_over])
