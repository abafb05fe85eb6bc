"""The escalation ladder: for each target, the first step of its policy that may still help.

Nothing is carried over between passes. The place on the ladder follows from the attempts on record.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from healer.decide import guards
from healer.decide.choice import Case, cases
from healer.decide.rules import Rules
from healer.model.decisions import Block, Decision, Move, Outcome, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Progress
from healer.model.policies import Policy, Step
from healer.model.probes import Probe
from healer.model.situation import Situation

# These lift by themselves, or at a person's word: the ladder stays where it is.
_STAY = {
    Reason.READY,
    Reason.DRY_RUN,
    Reason.VERIFYING,
    Reason.STALE_EVIDENCE,
    Reason.STANDBY,
    Reason.PAUSED,
    Reason.COOLDOWN,
    Reason.CONFIG_SETTLING,
    Reason.ONE_AT_A_TIME,
}
# These concern one step alone. After any other reason only `notify` is left, because a harsher
# step must not take the place of one that was forbidden.
_MOVE_ON = {
    Reason.NOT_APPLICABLE,
    Reason.NOTHING_CHANGED,
    Reason.TRIED,
    Reason.IN_FORCE,
    Reason.MAX_ATTEMPTS,
    Reason.NEEDS_APPROVAL,
    Reason.POOL_SHARE,
    Reason.NO_DROP_IN,
    Reason.HOST_LOST,
}
REFUSALS = (Reason.NOT_AUTHORIZED, Reason.NO_RECHECK)


def ripe(situation: Situation, policies: Sequence[Policy]) -> list[Case]:
    held = {hold.incident for hold in situation.history.standing}
    keys = (key for key, incident in situation.history.incidents.items() if incident.id in held)
    fading = _fading(situation)
    findings = [finding for finding in situation.findings if finding.key not in fading]
    return cases(findings, policies, situation.time, frozenset(keys))


def _fading(situation: Situation) -> set[str]:
    """The symptoms of a cause that has just been treated and is gone. They get the step's wait."""
    history, present = situation.history, {finding.key for finding in situation.findings}
    treated = {
        attempt.incident
        for attempt in history.attempts
        if attempt.action not in ("notify", "quarantine")
        and situation.time < attempt.time + attempt.wait
    }
    return {
        symptom.key
        for key, incident in history.incidents.items()
        if incident.id in treated and key not in present
        for symptom in incident.finding.symptoms
        if symptom.kind is not Kind.CLAIMED_IDLE and symptom.key not in history.incidents
    }


def questions(
    found: Sequence[Case], situation: Situation, rules: Mapping[str, Rules]
) -> Iterator[Probe]:
    for case in found:
        actions = {step.action for _, p in case.targets if p and p.enabled for step in p.steps}
        for action in () if case.finding.lead else sorted(actions):
            yield from rules[action].questions(case.finding, situation)


def decide(
    found: Sequence[Case], situation: Situation, rules: Mapping[str, Rules]
) -> list[Decision]:
    ladder = _Ladder(found, situation, rules)
    # A step that is aimed at a daemon comes up once for each of the finding's slots.
    decisions = {
        (id(d.finding), d.policy, d.action, d.target, d.move and d.move.identity, d.reason): d
        for case in found
        for party, policy in case.targets
        for d in ladder.climb(case.finding, party, policy)
    }
    return list(decisions.values())


def _subjects(found: Sequence[Case], situation: Situation) -> int:
    return len(
        {
            # Many slots of one node are one fault.
            case.finding.subject.machine
            if case.finding.subject.type == "slot"
            else case.finding.subject
            for case in found
            if not (case.finding.lead or case.finding.orphaned)
            and case.finding.subject.name not in situation.quarantined
            and any(
                step.action not in ("notify", "nudge") and not step.approve
                for policy in {policy for _, policy in case.targets if policy and policy.enabled}
                for step in policy.steps
            )
        }
    )


class _Ladder:
    def __init__(
        self, found: Sequence[Case], situation: Situation, rules: Mapping[str, Rules]
    ) -> None:
        self.situation, self.rules = situation, rules
        self.tally = guards.Tally.of(situation, _subjects(found, situation))
        self.planned: defaultdict[str, list[Move]] = defaultdict(list)
        self.taken: set[tuple[str, str]] = set()
        history = situation.history
        self.approved = {
            (approval.incident, approval.action, approval.identity)
            for approval in history.approvals
            if situation.time < approval.until
        }
        self.refused = {
            (verdict.action, verdict.identity)
            for incident in history.incidents.values()
            for verdict in incident.verdicts
            if verdict.reason in REFUSALS
        }

    def climb(self, finding: Finding, party: Party, policy: Policy | None) -> Iterator[Decision]:
        if policy is None or not policy.enabled or finding.lead:
            name = policy.name if policy else None
            yield Decision(finding, name, None, party, Outcome.NONE, *_inert(finding, policy))
            return
        incident = self.situation.history.incident_id(finding)
        acting, retrying = True, False
        for step in policy.steps:
            if not acting and step.action != "notify":
                continue
            aim = self.rules[step.action].aim(finding, party, self.situation)
            if isinstance(aim, Block):
                reason, text = aim.reason, aim.text
                yield Decision(finding, policy.name, step.action, party, Outcome.NONE, reason, text)
                continue
            identity = aim.identity + _variant(step, policy)
            key = step.action, identity
            approved = (incident, *key) in self.approved
            move = Move(finding, policy, step, party, aim.target, identity, approved, retrying)
            if key in self.taken:  # for another target or finding, earlier in this pass
                if step.action == "notify":
                    continue
                return
            decision = self._judge(move, incident)
            yield decision
            if step.action == "notify":
                if decision.reason is not Reason.SILENCED:  # another target's host may not be
                    self.taken.add(key)
            elif decision.reason in _STAY and key not in self.refused:
                return
            elif decision.reason not in _MOVE_ON or (step.approve and not approved):
                acting, retrying = False, decision.outcome is Outcome.WOULD_ACT

    def _judge(self, move: Move, incident: str) -> Decision:
        action = move.step.action
        rules = self.rules[action]
        base = Decision(
            move.finding,
            move.policy.name,
            action,
            move.target,
            Outcome.NONE,
            Reason.READY,
            move=move,
        )
        if done := self._done(move, incident):
            return replace(base, reason=done.reason, text=done.text, until=done.until)
        base = replace(base, command=rules.command(move, self.situation))
        if block := self._blocked(move, rules):
            outcome = Outcome.NONE if block.reason is Reason.IN_FORCE else Outcome.BLOCKED
            return replace(
                base, outcome=outcome, reason=block.reason, text=block.text, until=block.until
            )
        armed = self._armed(move)
        # A dry run spends too, so that it shows what an armed one would do; but a policy that is
        # not armed must not use up the budget, or the targets, of those that are.
        if action != "notify" and (armed or not self.situation.apply):
            self.taken.add((action, move.identity))
            self.planned[action].append(move)
            self.tally.spend(move.policy.name, self.situation.time, proven=guards.is_proven(move))
        reason = Reason.READY if armed else Reason.DRY_RUN
        text = "" if action == "notify" or self._allowed(move.policy) else "its policy is not armed"
        return replace(base, outcome=Outcome.WOULD_ACT, reason=reason, text=text)

    def _armed(self, move: Move) -> bool:
        if move.step.action == "notify":
            return self.situation.notify
        return self.situation.apply and self._allowed(move.policy)

    def _allowed(self, policy: Policy) -> bool:
        return policy.may_act(self.situation.limits.armed)

    def _blocked(self, move: Move, rules: Rules) -> Block | None:
        if move.step.action == "notify":
            if "collector" in self.situation.unread and not self._opened(move):
                return Block(Reason.STALE_EVIDENCE, "no incident opens until the pool can be read")
            return guards.silenced(move, self.situation, self.tally)
        for guard in guards.COMMON:
            if block := guard(move, self.situation, self.tally):
                return block
        own = rules.guard(move, self.situation, self.planned[move.step.action])
        if own is None or own.reason in (Reason.HARM, Reason.NEEDS_APPROVAL):
            return guards.approval(move) or own
        return own

    def _opened(self, move: Move) -> float | None:
        incident = self.situation.history.incidents.get(move.finding.key)
        return incident.opened if incident else None

    def _done(self, move: Move, incident: str) -> Block | None:
        """Each step is taken once in an incident, for its own sake or for another's: the jobs of
        ten schedds wait for the same negotiator."""
        attempts = self.situation.history.attempts_on(move.step.action, move.identity)
        if not attempts:
            return None
        last, now, opened = attempts[-1], self.situation.time, self._opened(move)
        if last.incident != incident and (opened is None or last.time < opened):
            return None
        if move.step.action == "notify":
            return Block(Reason.NOTIFIED, "a person has been told")
        for hold in self.situation.history.standing:
            if hold.target == move.target and hold.action == last.action == "quarantine":
                text = (
                    "on probation; `healer undo` lifts it"
                    if now < hold.until
                    else "its probation is over"
                )
                return Block(Reason.IN_FORCE, text, hold.until)
        if last.action == "quarantine" and last.progress is not Progress.FAILED:
            return None  # it has ended, and the node is bad again
        if now < last.time + last.wait and last.progress is not Progress.FAILED:
            return Block(Reason.VERIFYING, "waiting for it to work", last.time + last.wait)
        if move.approved:
            return None
        if last.progress is Progress.WORKED and move.finding.since > last.time:
            return None  # it worked, and the state has come anew
        unsent = last.progress in (Progress.INTENDED, Progress.FAILED)
        if unsent and now >= last.time + move.policy.cooldown:
            return None
        return Block(Reason.TRIED, "it may not have been sent" if unsent else "it did not help")


def _variant(step: Step, policy: Policy) -> str:
    """Another command, or a fast vacate after a graceful one, is not the same step again."""
    if step.command:
        return " " + shlex.join(step.command)
    gentler = any(other.action == step.action and not other.fast for other in policy.steps)
    return " fast" if step.fast and gentler else ""


def _inert(finding: Finding, policy: Policy | None) -> tuple[Reason, str]:
    if finding.lead:
        return Reason.LEAD, "a lead is never acted on"
    if policy is None:
        return Reason.NO_POLICY, "no policy selects it"
    return Reason.DISABLED, "the policy is disabled"
