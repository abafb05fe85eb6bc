"""The escalation ladder: for each target, the first step of its policy that may still help.

Nothing is carried over between passes. The place on the ladder follows from the attempts on record.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.decide import guards, repairs, steps
from healer.decide.choice import Case, cases
from healer.decide.rules import Aim, Rulebook
from healer.decide.steps import Onward
from healer.decide.turns import Turns
from healer.model.decisions import Block, Decision, Move, Outcome, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.policies import Policy, Step
from healer.model.probes import Probe
from healer.model.situation import Situation

# These lift by themselves, or at a person's word: the ladder stays where it is.
_STAY = {
    Reason.READY,
    Reason.DRY_RUN,
    Reason.STALE_EVIDENCE,
    Reason.STANDBY,
    Reason.PAUSED,
    Reason.COOLDOWN,
    Reason.CONFIG_SETTLING,
    Reason.ONE_AT_A_TIME,
    Reason.UNCONFIRMED,
}
# The step is not needed, so any other may follow.
_NEEDLESS = {Reason.NOTHING_CHANGED, Reason.IN_FORCE}
# These forbid one step alone. After any other reason, only a notice is left.
_MOVE_ON = {
    Reason.NEEDS_APPROVAL,
    Reason.POOL_SHARE,
    Reason.NO_DROP_IN,
    Reason.HOST_LOST,
    Reason.NOT_AUTHORIZED,
}


def ripe(situation: Situation, policies: Sequence[Policy], rules: Rulebook) -> list[Case]:
    """The findings that have lasted long enough. One whose node is closed has done so once."""
    held = {hold.incident for hold in situation.history.standing}
    keys = (key for key, incident in situation.history.incidents.items() if incident.id in held)
    fading = _fading(situation, rules)
    findings = [finding for finding in situation.findings if finding.key not in fading]
    return cases(findings, policies, situation.time, frozenset(keys))


def _fading(situation: Situation, rules: Rulebook) -> set[str]:
    """The symptoms of a cause that has just been treated and is gone. They get the step's wait."""
    history, present = situation.history, {finding.key for finding in situation.findings}
    treated = {
        attempt.incident
        for attempt in history.attempts
        if attempt.is_treatment
        and not rules[attempt.action].contains
        and situation.time < attempt.time + attempt.wait
    }
    return {
        symptom.key
        for key, incident in history.incidents.items()
        if incident.id in treated and key not in present
        for symptom in incident.finding.symptoms
        if symptom.kind is not Kind.CLAIMED_IDLE and symptom.key not in history.incidents
    }


def questions(found: Sequence[Case], situation: Situation, rules: Rulebook) -> Iterator[Probe]:
    """What the actions on these ladders want to know before they are judged."""
    for case in found:
        actions = {step.action for _, p in case.targets if p and p.enabled for step in p.steps}
        for action in (rules[name] for name in sorted(actions)):
            if action.only_tests or not case.finding.lead:
                yield from action.questions(case.finding, situation)


def decide(found: Sequence[Case], situation: Situation, rules: Rulebook) -> list[Decision]:
    """Each target's next step, and the steps that were passed on the way to it."""
    turns = Turns(situation.history)
    ladder = _Ladder(situation, rules, turns, _subjects(found, situation, rules))
    line = [(case.finding, party, policy) for case in found for party, policy in case.targets]
    line.sort(key=lambda entry: turns.place_in_line(*entry[:2]))
    # A step that is aimed at a daemon comes up once for each of the finding's slots.
    decisions = {
        (d.finding.identity, d.policy, d.action, d.target, d.move and d.move.identity, d.reason): d
        for entry in line
        for d in ladder.climb(*entry)
    }
    return list(decisions.values())


def _subjects(found: Sequence[Case], situation: Situation, rules: Rulebook) -> int:
    """How many are at fault in a way that healer would treat by itself, for the storm breaker."""

    def treats(step: Step, finding: Finding) -> bool:
        action = rules[step.action]
        exempt = action.passes_storm or action.is_proven(finding)
        offered = action.is_offered(step, finding.subject, situation)
        return offered and not (step.is_notice or step.approve or exempt)

    subjects = {
        case.finding.subject
        for case in found
        if not case.finding.lead and case.finding.subject.name not in situation.quarantined
        for policy in {policy for _, policy in case.targets if policy and policy.enabled}
        if any(treats(step, case.finding) for step in policy.steps)
    }
    # Many slots of one node are one fault.
    return len({party.machine if party.type == "slot" else party for party in subjects})


class _Ladder:
    """Climbs one target after another, and keeps count of what the pass has planned."""

    def __init__(self, situation: Situation, rules: Rulebook, turns: Turns, subjects: int) -> None:
        self._situation, self._rules, self._turns = situation, rules, turns
        self._tally = guards.Tally.of(situation, subjects, rules)
        self._planned: set[tuple[str, str]] = set()
        self._approved: dict[tuple[str, str, str], frozenset[str]] = {}
        for given in situation.history.approvals:
            if situation.time < given.until:
                key = (given.incident, given.action, given.identity)
                self._approved[key] = frozenset(given.lifts).union(self._approved.get(key, ()))

    def climb(self, finding: Finding, party: Party, policy: Policy | None) -> Iterator[Decision]:
        if policy is None or not policy.enabled or finding.lead:
            name = policy.name if policy else None
            yield Decision(finding, name, None, party, Outcome.NONE, *_inert(finding, policy))
        if policy is None or not policy.enabled:
            return
        onward, retrying, repairing = Onward.ALL, False, False
        for step in self._steps(finding, party, policy):
            if onward < self._needed_for(step) and not (repairing and self._goes_on(step)):
                continue
            aim = self._rules[step.action].aim(finding, party, self._situation)
            if isinstance(aim, Block):
                reason, text = aim.reason, aim.text
                yield Decision(finding, policy.name, step.action, party, Outcome.NONE, reason, text)
                continue
            move = self._move(finding, party, policy, step, aim, fallback=retrying)
            move = self._closing_first(move)
            if move.key in self._planned:  # for another target or finding, earlier in this pass
                onward = onward if step.is_notice or move.repeat or move.test else Onward.NONE
                continue
            decision, after = self._judge(move)
            yield decision
            onward = min(onward, after)
            retrying |= after is Onward.NOTICES and decision.outcome is Outcome.WOULD_ACT
            repairing |= repairs.allows_tests(decision, self._situation)

    def _steps(self, finding: Finding, party: Party, policy: Policy) -> Iterator[Step]:
        for step in policy.steps:
            rules = self._rules[step.action]
            fits = rules.is_set_up(self._situation.limits) and (
                rules.only_tests or not finding.lead
            )
            if fits and rules.is_offered(step, party, self._situation):
                yield step

    def _goes_on(self, step: Step) -> bool:
        """While a repair holds the ladder up: test jobs and fences."""
        rules = self._rules[step.action]
        return rules.only_tests or (rules.contains and rules.passes_storm)

    def _closing_first(self, move: Move) -> Move:
        """A node is closed for a repair only if nothing else stands in the repair's way."""
        situation, rules = self._situation, self._rules[move.step.action]
        step = rules.closing_step(move, situation)
        if step is None or steps.already_taken(move, rules, situation):
            return move
        blocks = guards.objections(guards.Request(move, rules, situation, self._tally))
        aim = self._rules[step.action].aim(move.finding, move.chosen_for, situation)
        others = {block.reason for block in blocks} - {Reason.NOT_EMPTY, Reason.NEEDS_APPROVAL}
        if others or isinstance(aim, Block):
            return move
        return self._move(move.finding, move.chosen_for, move.policy, step, aim, move.fallback)

    def _needed_for(self, step: Step) -> Onward:
        rules = self._rules[step.action]
        if step.is_notice or (rules.contains and rules.passes_storm):
            return Onward.NOTICES
        return Onward.ALL if rules.costs_work else Onward.HARMLESS

    def _move(
        self, finding: Finding, party: Party, policy: Policy, step: Step, aim: Aim, fallback: bool
    ) -> Move:
        identity = aim.identity + _variant(step, policy)
        incident = self._situation.history.incident_id(finding)
        move = Move(
            *(finding, policy, step, party, aim.target, identity),
            approved=self._approved.get((incident, step.action, identity), frozenset()),
            proven=self._rules[step.action].is_proven(finding),
            fallback=fallback,
            test=self._rules[step.action].only_tests,
        )
        return replace(move, repeat=True) if steps.is_repeat(move, aim, self._situation) else move

    def _judge(self, move: Move) -> tuple[Decision, Onward]:
        rules = self._rules[move.step.action]
        if taken := steps.already_taken(move, rules, self._situation):
            return _decision(move, Outcome.NONE, taken.why), taken.onward
        request = guards.Request(move, rules, self._situation, self._tally)
        if move.step.is_notice:
            return self._notice(request), Onward.ALL
        if blocks := guards.objections(request):
            first = guards.foremost(blocks)
            outcome = Outcome.NONE if first.reason is Reason.IN_FORCE else Outcome.BLOCKED
            decision = replace(_decision(move, outcome, first), objections=blocks)
        else:
            decision = replace(self._ready(move), promise=rules.promise)
        command = rules.command(move, self._situation)
        return replace(decision, command=command), self._onward(move, decision.reason)

    def _ready(self, move: Move) -> Decision:
        situation = self._situation
        allowed = move.policy.may_act(situation.limits.armed)
        # A dry run spends too, so that it shows what an armed one would do; but a policy that is
        # not armed must not use up the budget, or the targets, of those that are.
        if allowed or not situation.apply:
            self._planned.add(move.key)
            self._tally.plan(move, situation.time)
        reason = Reason.READY if allowed and situation.apply else Reason.DRY_RUN
        why = "is not in the setting `armed`"
        why = why if move.policy.mode == "apply" else 'has `mode = "dry-run"`'
        text = "" if allowed else f"the policy {why}, so it only watches"
        return _decision(move, Outcome.WOULD_ACT, Block(reason, text))

    def _notice(self, request: guards.Request) -> Decision:
        """Only a silence keeps a person from being told."""
        move, situation = request.move, self._situation
        if silenced := next(guards.silence(request), None):
            return _decision(move, Outcome.BLOCKED, silenced)  # another target's host may not be
        self._planned.add(move.key)
        if "collector" in situation.unread and move.finding.key not in situation.history.incidents:
            unread = Block(Reason.STALE_EVIDENCE, "it cannot read the pool now")
            return _decision(move, Outcome.BLOCKED, unread)
        reason = Reason.READY if situation.notify else Reason.DRY_RUN
        return _decision(move, Outcome.WOULD_ACT, Block(reason, ""))

    def _onward(self, move: Move, reason: Reason) -> Onward:
        if move.repeat or move.test:
            return Onward.ALL
        if reason is Reason.NOT_EMPTY:
            return Onward.NOTICES if repairs.waits_long(move, self._situation) else Onward.NONE
        if reason in _STAY:
            stuck = self._turns.is_stuck(move, self._situation.time)
            return Onward.NOTICES if stuck else Onward.NONE
        if move.step.approve and not move.approved:
            return Onward.NOTICES
        if reason is Reason.MAX_ATTEMPTS:
            return steps.onward_from_spent(move, self._situation)
        if reason in _NEEDLESS:
            return Onward.ALL
        return Onward.HARMLESS if reason in _MOVE_ON else Onward.NOTICES


def _decision(move: Move, outcome: Outcome, why: Block) -> Decision:
    aimed = (move.finding, move.policy.name, move.step.action, move.target)
    return Decision(*aimed, outcome, why.reason, why.text, why.until, move=move)


def _variant(step: Step, policy: Policy) -> str:
    """Another command, or a fast step after a graceful one, is not the same step again."""
    if step.command or step.repair:
        return " " + (step.repair or shlex.join(step.command))
    gentler = any(other.action == step.action and not other.fast for other in policy.steps)
    return " fast" if step.fast and gentler else ""


def _inert(finding: Finding, policy: Policy | None) -> tuple[Reason, str]:
    if finding.lead:
        return Reason.LEAD, "the problem is not proven yet"
    if policy is None:
        return Reason.NO_POLICY, "no policy covers this problem"
    return Reason.DISABLED, "the policy for this problem is disabled"
