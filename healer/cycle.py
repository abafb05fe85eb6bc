"""One pass: observe, detect, decide, act.

`_judge` is the first three, and writes nothing; a report is no more than that. `_carry_out` is the
rest: it records what was found, sends what is ready, and takes back what is due.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

from healer import detect, log
from healer.act import ACTIONS, undo
from healer.analysis import tallies
from healer.decide import incidents, ladder, repairs, review
from healer.decide.choice import Case, cases
from healer.decide.situation import situation_of
from healer.detect.cores import account
from healer.errors import HealerError, StoreError
from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Note, Unread
from healer.model.history import Undone
from healer.model.policies import Policy
from healer.model.probes import Failure, Probe
from healer.model.report import Report
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import printable
from healer.observe import collectors, leader
from healer.observe.pool import standby
from healer.site import Site
from healer.store.state import Past, Store

if TYPE_CHECKING:  # A report starts sooner without the modules that write and send.
    from healer.lookout import Lookout
    from healer.store.ledger import Ledger


class Mode(Enum):
    REPORT = auto()  # writes nothing
    DRY_RUN = auto()  # records, and sends nothing new to the pool
    APPLY = auto()


@dataclass(frozen=True)
class _Judgement:
    snapshot: Snapshot
    examined: Snapshot  # the same without the guards' answers, with all that detectors worked out
    detected: detect.Detected
    review: review.Review
    situation: Situation
    cases: Sequence[Case]
    decisions: Sequence[Decision]
    notes: tuple[Note, ...]


def run_pass(site: Site, mode: Mode, *, service: Lookout | None = None) -> Report:
    """`service`: the service's lookout, which is told what to watch until the next pass."""
    if mode is Mode.REPORT:
        return _report(_judge(site, site.store.recall(), site.situation()))
    apply = mode is Mode.APPLY
    base = site.situation(apply=apply, notify=apply or service is not None)
    try:
        if not site.store.folder.take_turn(acting=apply):
            return _locked_out(run_pass(_read_only(site), Mode.REPORT))
        with site.store.folder.locked("pass"):
            return _recorded_pass(site, base, service)
    except StoreError:
        _take_back_unrecorded(_read_only(site), base)
        raise


def _recorded_pass(site: Site, base: Situation, lookout: Lookout | None) -> Report:
    from healer.act.repair_cycle import collect_commands
    from healer.store.ledger import Ledger

    deadline = time.monotonic() + max(site.settings.interval, 3 * site.settings.timeout)
    ledger, past = Ledger(site.store, site.actor, notify=base.notify), site.store.recall()
    # A restart that a crash cut short has left a daemon off, and nothing comes before that.
    if switched := undo.switch_on(past.history.owed, site.settings.timeout):
        ledger.undone(switched)
        past = site.store.recall()
    if collect_commands(ledger, past.history):
        past = site.store.recall()
    report = _carry_out(judged := _judge(site, past, base), site, ledger, deadline)
    if lookout:
        lookout.after_pass(judged.snapshot, report.history, site.settings.interval)
    ledger.keep_stories(report, judged.snapshot, site.settings.timeout)
    ledger.sum_up(report, site.settings.interval, site.settings.good_for)
    return report


def _judge(site: Site, past: Past, base: Situation) -> _Judgement:
    snapshot = observe(site, past, partial(review.probes, past.history, rules=ACTIONS))
    detected = detect.run(snapshot)
    if detected.failures:
        snapshot = snapshot.but(unread=snapshot.unread + detected.failures)
    examined = snapshot

    reviewed = review.review(past.history, snapshot, ACTIONS, acting=base.apply)
    base = replace(base, under_had=leader.under_had(snapshot.knobs))
    findings = repairs.with_repairs(detected.findings, reviewed.history, snapshot.time)
    situation = situation_of(base, snapshot, findings, reviewed.history)
    found = ladder.ripe(situation, site.policies, ACTIONS)
    if asked := list(dict.fromkeys(ladder.questions(found, situation, ACTIONS))):
        snapshot = site.observer.probe(snapshot, asked, site.settings)
        situation = replace(situation, answers=tuple((p, snapshot.answers[p]) for p in asked))
    decisions = ladder.decide(found, situation, ACTIONS)
    notes = detected.notes + past.notes + reviewed.notes
    return _Judgement(snapshot, examined, detected, reviewed, situation, found, decisions, notes)


def _carry_out(judged: _Judgement, site: Site, ledger: Ledger, deadline: float) -> Report:
    from healer.act import rollout
    from healer.act.dispatch import Dispatcher
    from healer.act.repair_cycle import RepairCycle

    settings, snapshot, situation = site.settings, judged.snapshot, judged.situation
    ledger.reviewed(judged.review, snapshot.pool)
    changed = incidents.changes(judged.cases, situation, ACTIONS)
    ledger.incidents(changed, situation.history, judged.decisions)
    ledger.record(situation, judged.decisions, site.policies, settings.recording_limit)

    doubts = partial(standby, snapshot, settings.timeout)
    dispatcher = Dispatcher(situation, ledger, settings.timeout, deadline, doubts)
    repairing = RepairCycle(dispatcher, snapshot)
    decisions = repairing.carry_out(judged.decisions)
    rollout.advance(repairing)
    ledger.amended(amended := repairing.sparing(review.amendments(situation, snapshot, ACTIONS)))
    undo.amend(amended, situation, settings.timeout)
    due = review.due(site.store.history(time.time()), snapshot, ACTIONS, time.time())
    ledger.undone(undone := undo.take_back(due, situation, settings.timeout))

    memos = (*judged.detected.memos, collectors.remember(snapshot))
    memory = {memo.key: memo.data for memo in memos} if snapshot.was_read("collector") else None
    history = ledger.finish(decisions, memory, settings.audit_limit)
    judged = replace(judged, decisions=decisions, notes=_after(undone, judged.notes))
    return replace(_report(judged), history=history)


def observe(site: Site, past: Past, also: Callable[[Snapshot], Iterable[Probe]]) -> Snapshot:
    """The survey, then the detectors' questions and those that `also` asks."""
    snapshot = site.observer.survey(site.settings, site.policies, time.time(), past.memory)
    site.store.check_pool(past, snapshot.pool)
    snapshot = site.observer.with_outcomes(snapshot, site.settings.timeout)
    asked = [*detect.first_round(snapshot), *also(snapshot)]
    snapshot = site.observer.probe(snapshot, asked, site.settings)
    return site.observer.probe(snapshot, detect.second_round(snapshot), site.settings)


def _report(judged: _Judgement) -> Report:
    snapshot, findings = judged.snapshot, tuple(case.finding for case in judged.cases)
    return Report(
        snapshot.time,
        snapshot.pool,
        applied=judged.situation.apply,
        findings=findings,
        decisions=tuple(judged.decisions),
        notes=judged.notes,
        unread=snapshot.unread,
        cores=account(judged.examined, findings) if snapshot.slots else None,
        outcomes=tallies.by_node(judged.examined),
        history=judged.situation.history,
        token_expires=snapshot.token_expires or None,
    )


def _after(undone: Sequence[Undone], notes: Sequence[Note]) -> tuple[Note, ...]:
    for hold in (result.hold for result in undone if result.worked):
        notes = ACTIONS[hold.action].after_undo(hold, notes)
    return tuple(notes)


def _read_only(site: Site) -> Site:
    return replace(site, store=Store(site.store.folder.path, writable=False))


def _take_back_unrecorded(site: Site, base: Situation) -> None:
    """Without its record healer sends nothing new, but what it has closed must still open."""
    with contextlib.suppress(HealerError), contextlib.closing(site.store):
        judged = _judge(site, site.store.recall(), base)
        due = review.due(judged.situation.history, judged.snapshot, ACTIONS, time.time())
        for result in undo.take_back(due, judged.situation, site.settings.timeout):
            target = printable(result.hold.target.name)
            log.warning("undo without a record", target=target, worked=result.worked)


def _locked_out(report: Report) -> Report:
    text = "another healer is acting on this state folder, so this pass was only a report"

    def blocked(decision: Decision) -> Decision:
        if decision.outcome is not Outcome.WOULD_ACT:
            return decision
        return replace(decision, outcome=Outcome.BLOCKED, reason=Reason.LOCKED, text=text)

    unread = (*report.unread, Unread("state", Failure.DENIED, text))
    return replace(report, decisions=tuple(map(blocked, report.decisions)), unread=unread)


def examine(snapshot: Snapshot, policies: Sequence[Policy]) -> Report:
    """The first half of a pass, for saved files. An excerpt is short, so `for` is waived."""
    detected = detect.run(snapshot)
    waived = frozenset(finding.key for finding in detected.findings)
    found = cases(detected.findings, policies, snapshot.time, waived)
    findings = tuple(case.finding for case in found)
    return Report(
        snapshot.time,
        snapshot.pool,
        live=False,
        findings=findings,
        notes=detected.notes,
        unread=snapshot.unread + detected.failures,
        cores=account(snapshot, findings) if snapshot.slots else None,
    )
