"""One pass: observe, detect, decide, act. A report and a dry run are the same pass, cut shorter."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from healer import detect
from healer.act import ACTIONS
from healer.act.dispatch import Dispatcher, switch_on, take_back
from healer.decide import ladder, review
from healer.decide.choice import cases
from healer.decide.situate import situate
from healer.detect.cores import account
from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Note, Unread
from healer.model.history import Hold
from healer.model.policies import Policy
from healer.model.probes import Failure, Probe
from healer.model.report import Report
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.observe import collectors, leader
from healer.observe.pool import standby
from healer.site import Site
from healer.store.journal import Journal
from healer.store.ledger import Ledger


class Mode(Enum):
    REPORT = auto()  # writes nothing
    DRY_RUN = auto()  # records, and sends nothing new to the pool
    APPLY = auto()


def run_pass(site: Site, mode: Mode, *, service: bool = False) -> Report:
    apply = mode is Mode.APPLY
    if mode is Mode.REPORT:
        return _pass(site, Journal(site.store), site.situation())
    if not site.store.folder.take_turn(acting=apply):
        return _locked_out(run_pass(site, Mode.REPORT))
    with site.store.folder.locked("pass"):
        notify = apply or service
        journal = Journal(site.store, Ledger(site.store, site.actor, notify=notify))
        return _pass(site, journal, site.situation(apply=apply, notify=notify))


def _pass(site: Site, journal: Journal, base: Situation) -> Report:
    settings, policies = site.settings, site.policies
    deadline = time.monotonic() + max(settings.interval, 3 * settings.timeout)
    history = journal.history
    if journal.ledger:
        switch_on(history, journal.ledger, settings.timeout)

    snapshot = observe(site, journal, partial(review.probes, history, rules=ACTIONS))
    detected = detect.run(snapshot)
    snapshot = snapshot.but(unread=snapshot.unread + detected.failures)

    history = journal.reviewed(
        review.attempts(history, snapshot, ACTIONS), review.lapsed(history, snapshot, ACTIONS)
    )
    base = replace(base, under_had=leader.under_had(snapshot.knobs))
    situation = situate(base, snapshot, detected.findings, history)
    found = ladder.ripe(situation, policies)
    if asked := list(dict.fromkeys(ladder.questions(found, situation, ACTIONS))):
        snapshot = site.observer.probe(snapshot, asked, settings)
        situation = replace(situation, answers=tuple((p, snapshot.answers[p]) for p in asked))
    decisions = ladder.decide(found, situation, ACTIONS)

    notes = detected.notes + journal.notes
    if ledger := journal.ledger:
        ledger.incidents(review.incidents(found, situation), history, decisions)
        journal.record(situation, decisions, policies, settings.recording_limit)
        timeout = settings.timeout
        doubts = partial(standby, snapshot, timeout)
        decisions = Dispatcher(situation, ledger, timeout, deadline, doubts).carry_out(decisions)
        due = review.due(site.store.history(time.time()), time.time())
        notes = _with_lifted(notes, due, take_back(due, situation, ledger, timeout))
        whole = snapshot.was_read("collector")
        memos = (*detected.memos, collectors.remember(snapshot)) if whole else ()
        history = journal.end(decisions, memos, settings.audit_limit)

    findings = tuple(case.finding for case in found)
    return Report(
        snapshot.time,
        snapshot.pool,
        applied=situation.apply,
        findings=findings,
        decisions=tuple(decisions),
        notes=notes,
        unread=snapshot.unread,
        cores=account(snapshot, findings) if snapshot.slots else None,
        history=history,
    )


def observe(site: Site, journal: Journal, also: Callable[[Snapshot], Iterable[Probe]]) -> Snapshot:
    """The survey, then the detectors' questions and those that `also` asks."""
    snapshot = site.observer.survey(site.settings, site.policies, time.time(), journal.memory())
    journal.belongs_to(snapshot.pool)
    return site.observer.probe(snapshot, [*detect.probes(snapshot), *also(snapshot)], site.settings)


def _with_lifted(
    notes: tuple[Note, ...], due: Sequence[Hold], failures: Collection[str]
) -> tuple[Note, ...]:
    """The snapshot is from before these quarantines ended."""
    lifted = {hold.target for hold in due if not hold.owed and hold.target.name not in failures}
    text = "Its quarantine has just ended, and it may start jobs again."
    return (
        *(note for note in notes if not (note.code == "quarantined" and note.subject in lifted)),
        *(Note("quarantine-ended", node, text) for node in sorted(lifted, key=lambda n: n.name)),
    )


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
