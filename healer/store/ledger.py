"""Every change of the state, each written in one transaction with its audit record and notice.

A pass that is only a report has no ledger, and so cannot write.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from healer import expressions, log
from healer.decide.aftermath import Aftermath
from healer.decide.guards import covers
from healer.decide.review import Review
from healer.decide.turns import carried_on
from healer.errors import HealerError, StoreError, bug
from healer.model.decisions import Block, Decision, Outcome, Reason
from healer.model.findings import Party, Severity
from healer.model.history import (
    Amendment,
    Approval,
    Attempt,
    History,
    Hold,
    Incident,
    Progress,
    Silence,
    Undone,
    Verdict,
)
from healer.model.outcomes import End
from healer.model.passes import Level
from healer.model.policies import Policy, selectors
from healer.model.repairs import Repair, Rollout
from healer.model.report import Notice, Report
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount, printable, stamp
from healer.present import json
from healer.present.glossary import fixed_by
from healer.present.summary import summarise
from healer.store import audit, clock, codec, follow_up, passes, rebuild, recordings
from healer.store.intents import Intent
from healer.store.state import Store
from healer.store.told import Told
from healer.store.wording import about, by_finding, cure, log_event, what_healer_does


class Ledger:
    def __init__(self, store: Store, actor: str, *, notify: bool = False) -> None:
        """Makes the state fit for writing, or raises StoreError."""
        rebuild.prepare(store)
        self.store, self.actor, self.notify = store, actor, notify

    def _audit(self, event: str, target: Party | None = None, **fields: Any) -> None:
        named = json.party(target) if target else None
        self.store.audit(audit.line(time.time(), event, self.actor, target=named, **fields))

    # What a pass has seen

    def reviewed(self, review: Review, pool: str) -> None:
        for hold, why in review.lapsed:
            self._release(hold, "lapsed", why)
        with self.store.transaction():
            if pool and pool != self.store.value("pool"):
                self.store.set_value("pool", pool)
            for attempt in review.attempts:
                self.store.save(attempt)
            for hold in review.adopted:
                self.store.save(hold)
                text = "the node was closed by healer, but healer had no record of that"
                self._audit_hold("adopted", hold, text, hold=codec.plain(hold))

    def progress(self, attempts: Sequence[Attempt]) -> None:
        with self.store.transaction():
            for attempt in attempts:
                self.store.save(attempt)

    def incidents(
        self, changed: Sequence[Incident], history: History, decisions: Sequence[Decision]
    ) -> None:
        if not changed:
            return
        policies = {decision.finding.key: decision.policy for decision in decisions}
        made, planned = defaultdict(list), by_finding(decisions)
        for attempt in history.attempts:
            made[attempt.incident].append(attempt)
        with self.store.transaction():
            told, now = Told(self.store, history), time.time()
            for incident in changed:
                finding, before = incident.finding, incident.gravest
                gravest = Severity.gravest((finding.severity, before or Severity.INFO))
                self.store.save(incident := replace(incident, gravest=gravest))
                earlier = (verdict.policy for verdict in incident.verdicts)
                policy = policies.get(finding.key) or next(earlier, None)
                quiet = self._is_quiet(incident, policy, history)
                plan = partial(what_healer_does, planned.get(finding.key, ()), now, incident.id)
                if incident.result:
                    cured = cure(incident, made[incident.id]) if incident.result == "healed" else {}
                    self._audit_incident(incident, policy, **cured)
                    text = fixed_by(cured["action"]) if cured else ""
                    told.ended(_notice(incident.result, now, incident, text), quiet=quiet)
                elif finding.key not in history.incidents:
                    self._audit_incident(incident, policy)
                    if not quiet:
                        told.going_on(_notice("opened", now, incident, plan()))
                elif before and gravest is not before and not quiet:
                    told.going_on(_notice("worsened", now, incident, f"Its severity was {before}."))
                elif told.is_overdue(incident, now) and not (quiet or incident.missed):
                    told.remind(_notice("opened", now, incident, plan()))
            told.save()

    def _audit_incident(self, incident: Incident, policy: str | None, **more: Any) -> None:
        """Its start or its end."""
        event, finding = incident.result or "detected", incident.finding
        fields = {"incident": incident.id, "policy": policy, **about(finding), **more}
        self._audit(event, finding.subject, text=finding.summary, **fields)
        log_event(event, incident.id, finding)

    def _is_quiet(self, incident: Incident, policy: str | None, history: History) -> bool:
        now, finding = time.time(), incident.finding
        silenced = any(
            s.in_force(now) and covers(s, policy, finding.subject) for s in history.silences
        )
        return not self.notify or silenced or finding.quiet

    def record(
        self,
        situation: Situation,
        decisions: Sequence[Decision],
        policies: Sequence[Policy],
        limit: int,
    ) -> None:
        """For `healer replay`."""
        if not (situation.findings and limit):
            return
        recording = recordings.Recording(
            recordings.FORMAT,
            situation,
            tuple(map(recordings.Decided.of, decisions)),
            expressions.named_by(policies),
            tuple(selectors(policies).values()),
        )
        if dropped := recordings.write(self.store.folder, recording, limit):
            self.event("dropped", text=f"recordings/{', '.join(dropped)} exceeded recording_limit")

    # What it sends

    def _audit_intent(self, event: str, intent: Intent, **fields: Any) -> None:
        attempt = intent.attempt
        if intent.hold and intent.hold.ordered_by:
            fields = {"text": intent.hold.reason, "until": stamp(intent.hold.until), **fields}
        self._audit(
            event,
            attempt.target,
            incident=attempt.incident or None,
            policy=attempt.policy,
            action=attempt.action,
            command=intent.command,
            **_if_test(attempt.test),
            **about(intent.move.finding, intent.move.target),
            **fields,
        )

    def intend(self, intents: Sequence[Intent]) -> None:
        """Once this returns, the intents are on disk and their budget and approvals are spent."""
        if not intents:
            return
        with self.store.transaction():
            approved = {intent.move.key for intent in intents if intent.move.approved}
            for approval in self.store.history(time.time()).approvals if approved else ():
                if (approval.action, approval.identity) in approved:
                    self.store.delete(approval)
            for intent in intents:
                # A damaged state is rebuilt from these fields.
                rows = {"attempt": intent.attempt} | ({"hold": intent.hold} if intent.hold else {})
                for row in rows.values():
                    self.store.save(row)
                self._audit_intent("intent", intent, **codec.plain(rows))

    def conclude(self, results: Sequence[tuple[Intent, Block | None]]) -> list[Intent]:
        """Returns those that were sent."""
        sent = []
        with self.store.transaction():
            for intent, block in results:
                if block is None:
                    sent.append(self._advanced(intent, Progress.SENT, "sent"))
                elif block.reason is Reason.SEND_FAILED:
                    why = {"reason": block.reason, "text": block.text}
                    self._advanced(intent, Progress.FAILED, "failed", **why)
                else:
                    self._withdraw(intent, block)
        if sent:
            log.info("sent", actions=sorted({i.attempt.action for i in sent}), targets=len(sent))
        return sent

    def harmed(self, losses: Sequence[tuple[Intent, str]]) -> None:
        """Moves that were held to be harmless, each with what it cost."""
        with self.store.transaction():
            for intent, text in losses:
                self._advanced(intent, Progress.HARMED, "failed", reason=Reason.HARM, text=text)
                log_event("harmed a job", intent.attempt.incident, intent.move.finding, harm=text)

    def _advanced(self, intent: Intent, progress: Progress, event: str, **fields: Any) -> Intent:
        intent = replace(intent, attempt=replace(intent.attempt, progress=progress))
        self.store.save(intent.attempt)
        self._audit_intent(event, intent, **fields)
        return intent

    def _withdraw(self, intent: Intent, block: Block) -> None:
        """Nothing left, so nothing was spent."""
        self.store.delete(intent.attempt)
        if intent.hold:
            self.store.delete(intent.hold)
        gone = codec.plain({"hold": replace(intent.hold, released=0)} if intent.hold else {})
        self._audit_intent("withdrawn", intent, reason=block.reason, text=block.text, **gone)

    def escalate(self, decisions: Sequence[Decision]) -> None:
        """Carry out the notices among them."""
        due = [d.move for d in decisions if d.is_notice and d.outcome is Outcome.ACTED and d.move]
        if not due:
            return
        now = time.time()
        history = self.store.history(now)
        tried = by_finding(decisions)
        again = {attempt.incident for attempt in history.attempts if attempt.is_notice}
        with self.store.transaction():
            told = Told(self.store, history)
            for move in due:
                if (incident := history.incidents.get(move.finding.key)) is None:
                    continue
                text = what_healer_does(tried[move.finding.key], now, incident.id)
                whole = f"{text} {move.finding.advice}".strip()
                intent = Intent.of(move, incident.id, now)
                self._advanced(intent, Progress.WORKED, "escalated", text=whole)
                # An incident's second notice has news, such as a repair that has failed.
                told.going_on(
                    _notice("escalated", now, incident, text), always=incident.id in again
                )
                log_event("needs a person", incident.id, move.finding, advice=move.finding.advice)
            told.save()

    # What it takes back

    def undone(
        self, results: Sequence[Undone], *, by_person: bool = False, because: str = ""
    ) -> None:
        for result in results:
            hold = replace(result.hold, released=time.time(), by_person=by_person)
            if result.failure:
                self._not_released(result.hold, result.failure)
            elif result.gone:
                self._release(hold, "lapsed", result.gone)
            else:
                why = "a person asked" if by_person else because or _why_it_ended(hold)
                self._release(hold, "undo", why)

    def amended(self, amendments: Sequence[Amendment]) -> None:
        with self.store.transaction():
            for each in amendments:
                hold = replace(each.hold, mark=clock.mark_of(each.hold.time))
                self.store.save(hold)
                if not each.why:  # a lease that is renewed
                    continue
                fields: dict[str, Any] = {"until": stamp(hold.until), "hold": codec.plain(hold)}
                fields |= {} if each.passed is None else {"passed": each.passed}
                fields |= {"verified": True} if each.verified else {}
                self._audit_hold("amended", hold, each.why, **fields)

    def repairs(
        self, rows: Sequence[Repair | Rollout], records: Sequence[Mapping[str, Any]]
    ) -> None:
        """The repair cycle's changes, each record with the fields of its audit line."""
        with self.store.transaction():
            for row in rows:
                self.store.save(row)
            for fields in records:
                self._audit("repair", **fields)

    def _release(self, hold: Hold, event: str, text: str) -> None:
        with self.store.transaction():
            self.store.save(hold)
            self.store.set_value(f"undo-failed {hold.target.name}", None)
            self._audit_hold(event, hold, text, hold=codec.plain(hold))

    def _not_released(self, hold: Hold, text: str) -> None:
        """It is tried again in every pass, and recorded once."""
        key = f"undo-failed {hold.target.name}"
        log.error(
            "could not undo", action=hold.action, target=printable(hold.target.name), error=text
        )
        with self.store.transaction():
            if self.store.value(key) != hold.time:
                self.store.set_value(key, hold.time)
                self._audit_hold("failed", hold, f"undo: {text}")

    def _audit_hold(self, event: str, held: Hold, text: str, **fields: Any) -> None:
        self._audit(
            event, held.target, incident=held.incident, action=held.action, text=text, **fields
        )

    # Its end

    def finish(
        self, decisions: Sequence[Decision], memory: Mapping[str, Any] | None, audit_limit: int
    ) -> History:
        """Returns the history that the pass leaves. `memory` is None to keep the last pass's."""
        now = time.time()
        history = self.store.history(now)
        by_key = defaultdict(list)
        for decision in decisions:
            by_key[decision.finding.key].append(decision)
        with self.store.transaction():
            for key in filter(history.incidents.__contains__, by_key):
                self._verdicts(history.incidents[key], by_key[key], now)
            if memory is not None:
                self.store.set_value("memory", memory)
            self.store.set_value("last-pass", now)
            self.store.forget_expired(now)
            self.store.forget_attempts(history, now)
        self.store.rotate_audit(audit_limit, now)
        return self.store.history(time.time())

    def _verdicts(self, incident: Incident, decisions: Sequence[Decision], now: float) -> None:
        """Remember them, and audit those that differ from the last pass's."""
        before = {(verdict.action, verdict.target): verdict for verdict in incident.verdicts}
        known = set(map(_gist, incident.verdicts))
        verdicts = tuple(
            carried_on(_verdict(d), before.get((d.action, d.target)), now) for d in decisions
        )
        self.store.save(replace(incident, verdicts=verdicts))
        for decision, verdict in zip(decisions, verdicts, strict=True):
            # What came of an intent has been recorded with it.
            told = verdict.outcome is Outcome.ACTED or verdict.reason is Reason.SEND_FAILED
            if not (told or verdict.outcome is Outcome.NONE or _gist(verdict) in known):
                self._audit_verdict(verdict, incident.id, decision)

    def _audit_verdict(self, verdict: Verdict, incident: str | None, decision: Decision) -> None:
        self._audit(
            verdict.outcome,
            verdict.target,
            incident=incident,
            policy=verdict.policy,
            action=verdict.action,
            reason=verdict.reason,
            text=verdict.text,
            command=verdict.command,
            objections=json.objections([verdict]),
            **_if_test(bool(decision.move and decision.move.test)),
            **about(decision.finding, decision.target),
        )

    def keep_stories(self, report: Report, snapshot: Snapshot, timeout: float) -> None:
        """The pass has done its work whatever comes of this."""
        try:
            self._record_tests(report.history, Aftermath(snapshot.outcomes))
            if dropped := follow_up.keep(self.store, report, snapshot, timeout):
                text = f"stories.db is full, so {amount(dropped, 'old incident')} had to go"
                self.event("dropped", text=text)
        except HealerError as error:
            log.error("cannot keep the stories", error=str(error).partition(". Without")[0])
        except Exception as error:
            log.error("cannot keep the stories", error=printable(bug(error)))

    def _record_tests(self, history: History, aftermath: Aftermath) -> None:
        """Each test job's result, once."""
        for attempt in history.attempts:
            if attempt.test and attempt.passed is None and (test := aftermath.test_of(attempt)):
                passed = test.end is End.WELL
                with self.store.transaction():
                    self.store.save(replace(attempt, passed=passed))
                    self._audit(
                        "tested",
                        attempt.target,
                        incident=attempt.incident or None,
                        policy=attempt.policy,
                        action=attempt.action,
                        passed=passed,
                        ended=stamp(max(test.ended, attempt.time)),
                        text="the test job passed"
                        if passed
                        else f"the test job failed: {test.reason}",
                    )

    def sum_up(self, report: Report, interval: float, good_for: float) -> None:
        """For `healer check` and the live page. The pass has done its work whatever comes of it."""
        now, folder = time.time(), self.store.folder
        try:
            passes.save_last(folder, last := summarise(report, now, good_for))
            if (cores := report.cores) and not last.blind:
                lost = (cores.stuck, sum(cores.out_of_service.values()), cores.total)
                passes.add_level(folder, Level(round(report.time), round(now + interval), *lost))
        except StoreError as error:
            log.error("cannot keep the pass's verdict", error=str(error).partition(". Without")[0])

    # What a person does

    def event(self, event: str, **fields: Any) -> None:
        """One that changes nothing in the database."""
        with self.store.transaction():
            self._audit(event, **fields)

    def silence(self, quiet: Silence, event: str) -> None:
        with self.store.transaction():
            self.store.save(quiet)
            target = Party(quiet.scope, ", ".join(quiet.names))
            self._audit(event, target, text=quiet.reason, silence=codec.plain(quiet))

    def refused(self, decisions: Sequence[Decision]) -> None:
        """A person's orders that were not sent."""
        with self.store.transaction():
            for decision in decisions:
                self._audit_verdict(_verdict(decision), None, decision)

    def replaced(self, hold: Hold) -> None:
        """A person's order has taken this hold's place on its node."""
        self._release(
            replace(hold, released=time.time()), "lapsed", "a person's new quarantine replaced it"
        )

    def approve(self, given: Sequence[tuple[Approval, Verdict]]) -> None:
        """Each verdict has the objections that its approval lifts."""
        with self.store.transaction():
            for approval, verdict in given:
                self.store.save(approval)
                self._audit(
                    "approve",
                    verdict.target,
                    incident=approval.incident,
                    policy=verdict.policy,
                    action=verdict.action,
                    command=verdict.command,
                    until=stamp(approval.until),
                    text="; ".join(block.text for block in verdict.objections),
                    lifts=json.objections([verdict]),
                )


def _if_test(is_test: bool) -> dict[str, bool]:
    return {"test": True} if is_test else {}


def _notice(event: str, now: float, incident: Incident, text: str) -> Notice:
    finding = incident.finding
    return Notice(event, now, incident.id, finding, text, incident.gravest or finding.severity)


def _verdict(decision: Decision) -> Verdict:
    return Verdict(
        decision.policy,
        decision.action,
        Party(decision.target.type, decision.target.name),
        decision.move.identity if decision.move else "",
        decision.outcome,
        decision.reason,
        decision.text,
        decision.until,
        decision.command,
        decision.objections,
        decision.promise,
    )


def _gist(verdict: Verdict) -> tuple[Any, ...]:
    reasons = frozenset((verdict.reason, *(block.reason for block in verdict.objections)))
    return verdict.action, verdict.target, verdict.identity, verdict.outcome, reasons


def _why_it_ended(hold: Hold) -> str:
    if hold.fence and not (hold.probation or hold.ordered_by):  # the record before says why
        return "it is no longer needed"
    if hold.admitted:
        return "its trial is over"
    return "switched on again" if hold.owed else "its time is over"
