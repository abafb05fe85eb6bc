"""Taking nodes through the repair cycle: close, wait until empty, repair, test, reopen.

It stands between a pass's decisions and the dispatcher. It writes a repair's stage before the
command leaves, reads how each repair is going, and keeps the node's quarantine in step with that.
`decide/repair_stages.py` has the transitions, and `rollout.py` the repairs that a person orders.
"""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from healer.act import ACTIONS, undo
from healer.act.dispatch import Dispatcher
from healer.act.mending import CLOSED_FOR, Mending
from healer.act.quarantine import marks, probation, trial
from healer.act.repair import has_repairs, node_state
from healer.analysis import canaries
from healer.condor import probes
from healer.decide import repair_stages, repairs
from healer.decide.repair_stages import Seen
from healer.decide.situation import is_silent, slots_of
from healer.model.ad import Ad
from healer.model.decisions import Decision, Move, Outcome, Reason
from healer.model.findings import Party
from healer.model.history import Amendment, History, Hold, Progress
from healer.model.probes import Answer, Ask, Probe
from healer.model.repairs import RUN, UNDER_WAY, Repair, Rollout, Stage, describe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import DAY
from healer.store import runs
from healer.store.ledger import Ledger

_SENT = (Stage.REPAIRING, Stage.NOT_BACK, Stage.TESTING)
_WAITS = (Reason.NOT_EMPTY, Reason.ONE_AT_A_TIME, Reason.BATCH)


def collect_commands(ledger: Ledger, history: History) -> bool:
    """Record the `run` commands that have ended. True if there were any."""
    folder, now, changes = ledger.store.folder, time.time(), []
    for each in history.repairs:
        running = each.action == RUN and each.stage is Stage.REPAIRING and not each.ended
        if running and (ended := runs.result(folder, each.id)):
            changes.append(
                (each, repair_stages.command_ended(each, ended.status, ended.output, now))
            )
    if changes:
        record(ledger, changes)
        runs.forget_old(folder, now)
    return bool(changes)


def record(ledger: Ledger, changes: Sequence[tuple[Repair | None, Repair]]) -> None:
    """Each change with what follows from it for its attempt and its rollout, in one transaction."""
    if not (changes := [(old, new) for old, new in changes if old != new]):
        return
    history = ledger.store.history(time.time())
    moved = [new for old, new in changes if not old or old.stage is not new.stage]
    rows: list[Any] = [new for _, new in changes]
    for each in moved:
        rows += [*_attempt_after(each, history), *_stopped_by(each, history)]
    ledger.repairs(rows, [_audited(each) for each in moved if each.stage is not Stage.QUEUED])


def _attempt_after(repair: Repair, history: History) -> list[Any]:
    for last in history.attempts_on(repair.action, repair.identity)[-1:]:
        if repair.stage is Stage.FAILED:
            return [replace(last, progress=Progress.FAILED)]
        if repair.stage is Stage.DONE and (repair.hold or repair.checks):
            wait = max(last.wait, repair.since - last.time + 60)
            return [replace(last, progress=Progress.WORKED, worked=repair.since, wait=wait)]
    return []


def _stopped_by(repair: Repair, history: History) -> list[Rollout]:
    if repair.stage not in (Stage.FAILED, Stage.NOT_BACK):
        return []
    why = describe(repair, repair.since).removesuffix(".")
    own = (each for each in history.rollouts if each.id == repair.rollout and not each.ended)
    return [replace(each, paused=why, stopped=True) for each in own]


def _audited(repair: Repair) -> dict[str, Any]:
    fields: dict[str, Any] = {"target": repair.node, "action": repair.action, "stage": repair.stage}
    fields |= {"incident": repair.incident or None, "text": describe(repair, repair.since)}
    if repair.checks and repair.stage is Stage.DONE:
        fields |= {"passed": True, "verified": True}
    return fields | ({"output": repair.output} if repair.output else {})


@dataclass
class RepairCycle:
    dispatcher: Dispatcher
    snapshot: Snapshot
    touched: set[str] = field(default_factory=set)  # the holds that it has changed in this pass

    @property
    def ledger(self) -> Ledger:
        return self.dispatcher.ledger

    def history(self) -> History:
        return self.ledger.store.history(time.time())

    @property
    def may_act(self) -> bool:
        situation = self.dispatcher.situation
        return situation.apply and not situation.doubts and "collector" not in situation.unread

    def carry_out(self, decisions: Sequence[Decision]) -> list[Decision]:
        """A pass's decisions, as the dispatcher returns them."""
        done = self.send(decisions, self.dispatcher.situation)
        if self.may_act:
            self._wait(done)
            history = self.dispatcher.situation.history
            if _under_way(history) or any(hold.repair for hold in history.closures):
                self._follow()
        return done

    def send(self, decisions: Sequence[Decision], situation: Situation) -> list[Decision]:
        ready = [d.move for d in decisions if d.reason is Reason.READY and d.move and _mends(d)]
        starts = {move.key: self._start(move, situation) for move in ready}
        if starts:
            record(self.ledger, list(starts.values()))
            self.keep_closed([new for _, new in starts.values()])
            history = replace(situation.history, repairs=self.history().repairs)
            situation = replace(situation, history=history)
        done = replace(self.dispatcher, situation=situation).carry_out(decisions)
        for each in done:
            if each.move and each.move.key in starts and each.outcome is not Outcome.ACTED:
                self._not_sent(starts.pop(each.move.key)[1], each)
        return done

    def _start(self, move: Move, situation: Situation) -> tuple[Repair | None, Repair]:
        old, now = _waiting(move, situation), time.time()
        hold, state = _hold_for(move, situation), node_state(move.target, situation)
        slots = slots_of(hold.target if hold else move.target, self.snapshot)
        new = replace(
            (old or _new(move, situation, now)).at(Stage.REPAIRING, now),
            hold=hold.key if hold else "",
            relapses=hold.relapses if hold else 0,
            sent=now,
            sends=(old.sends if old else 0) + 1,
            last_run=state.text("run"),
            startd_started=slots[0].count("DaemonStartTime") if slots else 0,
            checks=repair_stages.checks_behind(move.finding, state),
            failed_before=repair_stages.checks_in(state),
        )
        return old, new

    def _not_sent(self, repair: Repair, decision: Decision) -> None:
        now = time.time()
        if decision.reason is not Reason.SEND_FAILED:
            unsent = replace(repair, sent=0, sends=repair.sends - 1)
            stage = Stage.EMPTYING if repair.hold or repair.rollout else Stage.DROPPED
            record(self.ledger, [(repair, unsent.at(stage, now, decision.text))])
        elif repair.action == RUN:  # whether a named repair has arrived, its node will say
            record(self.ledger, [(repair, repair.at(Stage.FAILED, now, decision.text))])

    def _wait(self, decisions: Sequence[Decision]) -> None:
        """The policies' repairs that wait for an empty node, and those that no longer do."""
        situation, now = self.dispatcher.situation, time.time()
        mending = {d.move.key: (d.move, d) for d in decisions if d.move and _mends(d)}
        if not (mending or _under_way(situation.history)):
            return
        situation = replace(situation, history=self.history())
        changes: list[tuple[Repair | None, Repair]] = []
        for move, decision in mending.values():
            hold, old = _hold_for(move, situation), _waiting(move, situation)
            if hold and _has_recovered(move, hold, situation):
                self.reopen([hold] * (hold.key not in self.touched), "its check passes again")
            elif hold and decision.reason in _WAITS and move.policy.may_act(situation.limits.armed):
                new = (old or _new(move, situation, now)).at(Stage.EMPTYING, now, decision.text)
                changes.append((old, replace(new, hold=hold.key)))
        kept = {new.id for _, new in changes}
        for each in situation.history.repairs:
            if each.stage is Stage.EMPTYING and not each.rollout and each.id not in kept:
                _, held = mending.get((each.action, each.identity), (None, None))
                stands = any(hold.key == each.hold for hold in situation.history.closures)
                stage = Stage.EMPTYING if held and stands else Stage.DROPPED
                changes.append((each, each.at(stage, now, held.text if held else "")))
        record(self.ledger, changes)
        self.keep_closed([new for _, new in changes if new.id in kept])

    def _follow(self) -> None:
        history = self.history()
        sent = [each for each in history.repairs if each.stage in _SENT]
        asked = [probe for each in sent for probe in self._questions(each)]
        answers = probes.answer_all(asked, self.dispatcher.timeout) if asked else {}
        changes = [
            (each, repair_stages.advanced(each, self._seen(each, history, answers)))
            for each in sent
        ]
        record(self.ledger, changes)
        # From the stored state, so that a crash between the two leaves nothing undone.
        self.keep_closed([new for _, new in changes if new.stage in _SENT])
        self._let_go(self.history())

    def _questions(self, repair: Repair) -> list[Probe]:
        slots = slots_of(repair.node, self.snapshot)
        if not slots or is_silent(slots, self.snapshot):
            return []
        masters = (ad for ad in self.snapshot.masters if ad.machine == repair.node.machine)
        asked = [Probe(Ask.REPAIRS, ad.address) for ad in masters if has_repairs(ad)]
        state = [] if repair.action == RUN else asked[:1]
        return [probation.own_view(repair.node, self.snapshot), *state]

    def _seen(self, repair: Repair, history: History, answers: dict[Probe, Answer]) -> Seen:
        own, state = (*(answers[probe] for probe in self._questions(repair)), Answer(), Answer())[
            :2
        ]
        tests = canaries.on_node(self.snapshot, repair.node.name, repair.ended)
        return Seen(
            time.time(),
            hold=next((hold for hold in history.holds if hold.key == repair.hold), None),
            slot=slots_of(repair.node, self.snapshot)[0] if own.ads else Ad(),
            closed=bool(own.ads) and all(map(marks.is_marked, own.ads)),
            state=state.record,
            test=tests[-1] if tests and repair.ended else None,
        )

    def keep_closed(self, active: Sequence[Repair]) -> None:
        """Renew their quarantines. A node that only waits is not kept from its trial."""
        holds = {hold.key: hold for hold in self.history().closures} if active else {}
        amendments, now = [], time.time()
        for each, hold in ((each, holds[each.hold]) for each in active if each.hold in holds):
            waits, skew = each.stage is Stage.EMPTYING, self._skew(hold)
            if each.stage is Stage.TESTING and hold.repaired >= each.sent:
                continue
            if each.stage is Stage.TESTING and hold.probation:
                amendments.append(trial.after_repair(hold, now, skew))
                continue
            if waits and hold.probation and not each.rollout:
                continue
            marked = hold if waits else replace(hold, repair=each.id)
            if hold.how == "drain":  # whose end is part of the drain, and cannot be moved
                amendments += [Amendment(marked, "")] * (marked != hold)
            elif marked != hold or hold.admitted or hold.until < now + CLOSED_FOR / 2:
                until = max(hold.until, now + CLOSED_FOR + each.timeout * (not waits))
                amendments.append(Amendment(trial.kept_until(marked, until, skew), ""))
        self._amend(amendments)

    def keep_failed_closed(self, failed: Sequence[Repair]) -> None:
        """A node that has failed in a rollout stays closed for as long as that rollout lasts."""
        keys, now = {each.hold for each in failed}, time.time()
        holds = (hold for hold in self.history().closures if hold.key in keys) if keys else ()
        ending = [hold for hold in holds if hold.how != "drain" and hold.until < now + DAY / 2]
        self._amend([Amendment(trial.kept_until(h, now + DAY, self._skew(h)), "") for h in ending])

    def _let_go(self, history: History) -> None:
        """The quarantines of repairs that have ended, or that have turned out not to have run."""
        by_id, now = {each.id: each for each in history.repairs}, time.time()
        passed, amendments = [], []
        for hold in (hold for hold in history.closures if hold.repair):
            repair, free = by_id.get(hold.repair), replace(hold, repair="")
            if repair and repair.stage in _SENT:
                continue
            if repair and repair.stage is Stage.DONE and is_closed_for(repair, hold):
                passed.append(hold)
                continue
            if repair and repair.stage is Stage.FAILED and repair.rollout:
                free = trial.kept_until(free, max(hold.until, now + DAY), self._skew(hold))
            amendments.append(Amendment(free, ""))
        self._amend(amendments)
        self.reopen(passed, "its repair is done")

    def sparing(self, amendments: Sequence[Amendment]) -> list[Amendment]:
        """Without those that were worked out before a repair changed their hold."""
        return [each for each in amendments if each.hold.key not in self.touched]

    def reopen(self, holds: Sequence[Hold], why: str) -> None:
        if holds:
            self.touched |= {hold.key for hold in holds}
            situation, timeout = self.dispatcher.situation, self.dispatcher.timeout
            self.ledger.undone(undo.take_back(holds, situation, timeout), because=why)

    def _amend(self, amendments: Sequence[Amendment]) -> None:
        if amendments:
            self.touched |= {each.hold.key for each in amendments}
            self.ledger.amended(amendments)
            there = [each for each in amendments if slots_of(each.hold.target, self.snapshot)]
            undo.amend(there, self.dispatcher.situation, self.dispatcher.timeout)

    def _skew(self, hold: Hold) -> float:
        return (slots_of(hold.target, self.snapshot) or [hold.target.ad])[0].skew


def is_closed_for(repair: Repair, hold: Hold) -> bool:
    """Any other quarantine stays: a person's, or that of a fault which a command may not mend."""
    if repair.rollout:
        return repair.rollout in hold.reason
    return hold.incident == repair.incident and repair.action != RUN


def _has_recovered(move: Move, hold: Hold, situation: Situation) -> bool:
    """It was closed for a check, which no longer fails."""
    state, finding = node_state(move.target, situation), move.finding
    ours = hold.incident == situation.history.incident_id(finding) and not hold.repair
    passes = state and not repair_stages.checks_behind(finding, state)
    return bool(ours and passes and repair_stages.is_of_a_check(finding))


def _under_way(history: History) -> bool:
    return any(each.stage in UNDER_WAY for each in history.repairs)


def _mends(decision: Decision) -> bool:
    return bool(decision.action) and ACTIONS[decision.action or ""].mends_node


def _waiting(move: Move, situation: Situation) -> Repair | None:
    own = repairs.record_of(move, situation)
    return own if own and own.stage is Stage.EMPTYING else None


def _hold_for(move: Move, situation: Situation) -> Hold | None:
    """The quarantine under which it runs, unless another repair has that."""
    action, history = ACTIONS[move.step.action], situation.history
    if not (isinstance(action, Mending) and action.needs_empty(move, situation)):
        return None
    taken = {each.id for each in history.repairs if each.stage in _SENT}
    holds = [
        hold for hold in repairs.closures_on(move.target, situation) if hold.repair not in taken
    ]
    return min(holds, key=lambda hold: hold.target.name != move.target.node, default=None)


def _new(move: Move, situation: Situation, now: float) -> Repair:
    hold, step = _hold_for(move, situation), move.step
    node = hold.target if hold else move.target
    known = Ad((name, node.ad[name]) for name in ("Name", "Machine") if name in node.ad)
    return Repair(
        *(uuid.uuid4().hex[:12], Party(node.type, node.name, known), *move.key),
        name=step.repair or step.command[0].rpartition("/")[2],
        stage=Stage.EMPTYING,
        since=now,
        incident=situation.history.incident_id(move.finding),
        timeout=step.timeout,
        wait=step.wait,
    )
