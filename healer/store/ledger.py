"""Each change of state, written together with its audit record and its notice."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from healer import log
from healer.decide.guards import covers, is_proven
from healer.model.ad import Ad
from healer.model.decisions import Block, Decision, Move, Outcome, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, History, Hold, Incident, Progress, Verdict
from healer.model.report import Notice
from healer.model.words import HOUR, printable, stamp
from healer.present import json
from healer.store import audit, clock, codec
from healer.store.state import Store

_REMEMBERED = ("Name", "Machine", "MyAddress", "PublicClaimId", "Cpus", "JobStarts")


@dataclass(frozen=True)
class Intent:
    move: Move
    attempt: Attempt
    hold: Hold | None
    command: str


def _slim(party: Party) -> Party:
    return replace(party, ad=Ad((name, party.ad[name]) for name in _REMEMBERED if name in party.ad))


def _about(finding: Finding, target: Party | None = None) -> dict[str, Any]:
    evidence = json.evidence(finding.evidence[:5])
    if target and target.type == "slot" and target.since and len(finding.targets) > 1:
        state = f"{target.ad.text('State')}/{target.ad.text('Activity')}"
        text = f"{target.name} {state} since {stamp(target.since)}"
        evidence.insert(0, {"source": "collector", "text": text})
    subject = json.party(finding.subject)
    return {"kind": finding.kind, "cause": finding.cause, "subject": subject, "evidence": evidence}


class Ledger:
    def __init__(self, store: Store, actor: str, *, notify: bool = False) -> None:
        self.store, self.actor, self.notify = store, actor, notify

    def audit(self, event: str, target: Party | None = None, **fields: Any) -> None:
        """Call inside a transaction."""
        named = json.party(target) if target else None
        self.store.audit(audit.line(time.time(), event, self.actor, target=named, **fields))

    def progress(self, attempts: Iterable[Attempt]) -> None:
        with self.store.transaction():
            for attempt in attempts:
                self.store.save(attempt)

    def incidents(
        self, changed: Sequence[Incident], history: History, decisions: Sequence[Decision]
    ) -> None:
        if not changed:
            return
        policies = {decision.finding.key: decision.policy for decision in decisions}
        made = defaultdict(list)
        for attempt in history.attempts:
            made[attempt.incident].append(attempt)
        with self.store.transaction():
            for incident in changed:
                self.store.save(incident)
                finding = incident.finding
                if incident.closed is None and finding.key in history.incidents:
                    continue
                earlier = (verdict.policy for verdict in incident.verdicts)
                policy = policies.get(finding.key) or next(earlier, None)
                fields = {"incident": incident.id, "policy": policy, **_about(finding)}
                if incident.result == "healed":
                    fields |= _cure(incident, made[incident.id])
                event = incident.result or "detected"
                self.audit(event, finding.subject, text=finding.summary, **fields)
                _log(event, incident.id, finding)
                text = f"{fields['action']} cured it." if "action" in fields else ""
                self._tell(incident.result or "opened", incident.id, finding, policy, history, text)

    def _tell(
        self,
        event: str,
        incident: str,
        finding: Finding,
        policy: str | None,
        history: History,
        text: str,
    ) -> None:
        now = time.time()
        quiet = any(now < s.until and covers(s, policy, finding.subject) for s in history.silences)
        if self.notify and not (quiet or finding.quiet):
            self.store.add_notice(Notice(event, now, incident, finding, text))

    @staticmethod
    def intent(move: Move, incident: str, now: float, hold: Hold | None, command: str) -> Intent:
        finding = move.finding
        attempt = Attempt(
            uuid.uuid4().hex[:12],
            now,
            incident,
            move.policy.name,
            move.step.action,
            _slim(move.target),
            move.identity,
            move.step.wait,
            proven=is_proven(move),
            mark=clock.mark(),
            kind=finding.kind,
            subject=None if finding.targets else _slim(finding.subject),
            jobs=tuple(party.name for party in finding.affected[:200] if party.type == "job"),
        )
        return Intent(move, attempt, hold, command)

    def _audit_intent(self, event: str, intent: Intent, **fields: Any) -> None:
        attempt = intent.attempt
        self.audit(
            event,
            attempt.target,
            incident=attempt.incident,
            policy=attempt.policy,
            action=attempt.action,
            command=intent.command,
            **_about(intent.move.finding, intent.move.target),
            **fields,
        )

    def intend(self, intents: Sequence[Intent]) -> None:
        """Once this returns, the intents are on disk and their budget and approvals are spent."""
        if not intents:
            return
        with self.store.transaction():
            approved = {(i.attempt.action, i.attempt.identity) for i in intents if i.move.approved}
            for approval in self.store.history(time.time()).approvals if approved else ():
                if (approval.action, approval.identity) in approved:
                    self.store.delete(approval)
            for intent in intents:
                # A damaged state is rebuilt from these fields.
                rows = {"attempt": intent.attempt} | ({"hold": intent.hold} if intent.hold else {})
                for row in rows.values():
                    self.store.save(row)
                self._audit_intent("intent", intent, **codec.plain(rows))

    def conclude(self, results: Iterable[tuple[Intent, Block | None]]) -> list[Attempt]:
        """Returns the attempts that were sent."""
        sent = []
        with self.store.transaction():
            for intent, block in results:
                attempt = intent.attempt
                if block is None:
                    sent.append(replace(attempt, progress=Progress.SENT))
                    self.store.save(sent[-1])
                    self._audit_intent("sent", intent)
                elif block.reason is Reason.SEND_FAILED:
                    self.store.save(replace(attempt, progress=Progress.FAILED))
                    self._audit_intent("failed", intent, reason=block.reason, text=block.text)
                else:  # nothing left, so nothing was spent
                    self.store.delete(attempt)
                    if intent.hold:
                        self.store.delete(intent.hold)
                    gone = {"hold": replace(intent.hold, released=0)} if intent.hold else {}
                    self._audit_intent(
                        "withdrawn",
                        intent,
                        reason=block.reason,
                        text=block.text,
                        **codec.plain(gone),
                    )
        if sent:
            log.info("sent", actions=sorted({a.action for a in sent}), targets=len(sent))
        return sent

    def escalate(self, decisions: Sequence[Decision]) -> None:
        """Carry out the `notify` steps among them."""
        told = [d for d in decisions if d.action == "notify" and d.outcome is Outcome.ACTED]
        if not told:
            return
        now = time.time()
        history = self.store.history(now)
        tried = defaultdict(list)
        for decision in decisions:
            if decision.action != "notify" and decision.text:
                tried[decision.finding.key].append(f"{decision.action}: {decision.text}.")
        with self.store.transaction():
            for move in filter(None, (decision.move for decision in told)):
                incident = history.incidents.get(move.finding.key)
                if incident is None:
                    continue
                text = " ".join(list(dict.fromkeys(tried[move.finding.key]))[:5])
                intent = self.intent(move, incident.id, now, None, "")
                self.store.save(replace(intent.attempt, progress=Progress.WORKED))
                self._audit_intent(
                    "escalated", intent, text=f"{text} {move.finding.advice}".strip()
                )
                self.store.add_notice(Notice("escalated", now, incident.id, incident.finding, text))
                _log("needs a person", incident.id, move.finding, advice=move.finding.advice)

    def verdicts(self, decisions: Sequence[Decision], history: History) -> None:
        """Remember them, and audit those that differ from the last pass's."""
        by_key = defaultdict(list)
        for decision in decisions:
            by_key[decision.finding.key].append(decision)
        with self.store.transaction():
            for key, group in by_key.items():
                if (incident := history.incidents.get(key)) is None:
                    continue
                before = set(map(_gist, incident.verdicts))
                verdicts = tuple(map(_verdict, group))
                self.store.save(replace(incident, verdicts=verdicts))
                for decision, verdict in zip(group, verdicts, strict=True):
                    # What came of an intent has been recorded with it.
                    told = verdict.outcome is Outcome.ACTED or verdict.reason is Reason.SEND_FAILED
                    if not (told or verdict.outcome is Outcome.NONE or _gist(verdict) in before):
                        self.audit(
                            verdict.outcome,
                            verdict.target,
                            incident=incident.id,
                            policy=verdict.policy,
                            action=verdict.action,
                            reason=verdict.reason,
                            text=verdict.text,
                            command=verdict.command,
                            **_about(decision.finding, decision.target),
                        )

    def release(self, hold: Hold, event: str, text: str) -> None:
        with self.store.transaction():
            self.store.save(hold)
            self.store.set_value(f"undo-failed {hold.target.name}", None)
            self._audit_hold(event, hold, text, hold=codec.plain(hold))

    def not_released(self, hold: Hold, text: str) -> None:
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
        self.audit(
            event, held.target, incident=held.incident, action=held.action, text=text, **fields
        )


def _log(event: str, incident: str, finding: Finding, **more: str) -> None:
    fields = {"subject": finding.subject.name, "summary": finding.summary, **more}
    say = log.warning if more else log.info
    safe = {name: printable(text) for name, text in fields.items()}
    say(event, incident=incident, kind=str(finding.kind), **safe)


def _cure(incident: Incident, made: Sequence[Attempt]) -> dict[str, Any]:
    """The remedy, and how long the cores that it freed had been idle."""
    worked = [attempt for attempt in made if attempt.worked and attempt.action != "notify"]
    claims = [attempt for attempt in worked if attempt.target.type == "slot"]
    since = incident.finding.since
    if claims:
        idle = sum(a.target.ad.count("Cpus") * (a.time - (a.target.since or since)) for a in claims)
    else:
        idle = incident.cores * (worked[-1].time - since)
    return {"action": worked[-1].action, "idle_core_hours": round(max(0, idle) / HOUR, 4)}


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
    )


def _gist(verdict: Verdict) -> tuple[Any, ...]:
    return verdict.action, verdict.target, verdict.identity, verdict.outcome, verdict.reason
