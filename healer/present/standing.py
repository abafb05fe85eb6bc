"""Where an open problem stands: whether jobs are kept away from it, and what healer does next.

What protects the jobs may belong to another incident, or to the node itself. A reader who sees
only that healer did not close the node cannot tell whether jobs still fail there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from healer.model.decisions import Decision, Reason
from healer.model.findings import Finding, Kind
from healer.model.history import History, Hold, Incident, Verdict
from healer.model.scope import Scope
from healer.present import steps
from healer.present.glossary import fails_a_check
from healer.present.json import D

_ROUTINE = (Reason.SENT, Reason.VERIFYING, Reason.ONE_AT_A_TIME, Reason.STALE_EVIDENCE)
_MOST_NODES = 10  # whose own fences are told for a problem of many nodes
_OWN_CHECK = "The node's own check keeps the affected jobs away, until the check passes."
_EXPOSED = "healer does not keep jobs away from this problem, so more jobs may fail."


@dataclass(frozen=True)
class Standing(Generic[D]):
    finding: Finding
    incident: str
    made: Sequence[D]
    history: History
    now: float
    everything: bool = False  # also the steps that were left out, and that no job suffers from
    recovering: bool = False
    missed: bool = False  # the last pass did not find it, and nothing keeps jobs away from it

    @staticmethod
    def of(
        incident: Incident, history: History, now: float, *, everything: bool = False
    ) -> "Standing[Verdict]":
        """By the last pass that found it. What was in force then may have ended since."""
        is_held = any(hold.incident == incident.id for hold in history.standing)
        made = [each for each in incident.verdicts if is_held or each.reason is not Reason.IN_FORCE]
        states = incident.recovering, incident.missed and not is_held
        return Standing(incident.finding, incident.id, made, history, now, everything, *states)

    def rows(self) -> Iterator[tuple[str, str]]:
        if self.recovering:
            yield "Now", steps.NO_LONGER_HELD if self._is_released else steps.SEEMS_OVER
            return
        if self.missed:
            yield "Now", steps.MISSED
        made = self.worth_telling()
        groups = steps.actions(made)
        in_force = [group for group in groups if group[0].reason is Reason.IN_FORCE]
        own = [steps.in_full(group, self.now) for group in in_force]
        # Without an undo, a step only says that another incident's hold has made it needless.
        is_ours = any("`healer undo" in said for said in own)
        for said in own if is_ours or (own and not self._holds()) else self._protection():
            yield "Now", said
        for group in groups:
            if group not in in_force:
                yield "Action", steps.in_full(group, self.now)

    def advice(self, said: str = "") -> str:
        """`said`: in place of the finding's own."""
        said = said or self.finding.advice
        if self._is_released:
            return ""
        if self.missed and not self.recovering:
            return f"If it is still there: {said}"
        if self.is_half_tested:
            return f"Only if the next test fails: {said}"
        return steps.advice(said, self.made, recovering=self.recovering)

    @property
    def _is_released(self) -> bool:
        """The advice on held jobs was about those jobs, and would not suit later ones."""
        return self.recovering and self.finding.kind is Kind.JOBS_HELD

    @property
    def own_holds(self) -> list[Hold]:
        return [hold for hold in self.history.standing if hold.incident == self.incident]

    @property
    def is_half_tested(self) -> bool:
        """One job has succeeded in its trial, and a second will end its fence or quarantine."""
        return any(hold.passed for hold in self.own_holds)

    @property
    def is_due(self) -> bool:
        """A person should follow its advice now."""
        can_wait = self.recovering or self.is_half_tested or steps.can_wait(self.made)
        return steps.needs_a_person(self.finding) and not can_wait

    def next_step(self) -> str:
        """Empty where the advice says it all."""
        if self.recovering or self.is_half_tested:
            return steps.HALF_TESTED * self.is_half_tested
        more = f"To see the progress: `healer explain {self.incident}`"
        said = steps.next_step(self.worth_telling(), self.incident)
        return said or f"{steps.ONLY_KEPT_AWAY} {more}" * (self.is_due and bool(self._holds()))

    def worth_telling(self) -> Sequence[D]:
        if self.everything:
            return self.made
        if self.missed:
            return []  # they were decided for a state that may have passed
        is_safe = bool(self._holds()) or self._is_closed_by_its_check()
        return [
            each
            for each in self.made
            if not (is_safe and (_is_unclosed(each) or _is_unfenced(each)))
            and not (is_safe and each.action == "canary" and each.reason in _ROUTINE)
        ]

    def _protection(self) -> list[str]:
        if holds := self._holds():
            return list(dict.fromkeys(map(_what_it_does, holds)))
        if self._is_closed_by_its_check():
            return [_OWN_CHECK] * any(map(_is_unclosed, self.made))
        name = self.finding.subject.name
        in_part = any(h.fence and name in h.fence.scope.nodes for h in self.history.fences)
        is_fenced = in_part or any(each.action == "fence" for each in self.made)
        is_exposed = self.finding.scope and any(map(_is_unclosed, self.made)) and not is_fenced
        return [_EXPOSED] * bool(is_exposed)

    def _is_closed_by_its_check(self) -> bool:
        return fails_a_check(self.finding.kind, self.finding.cause)

    def _holds(self) -> list[Hold]:
        """Those that keep all of this problem's jobs away from it."""
        subject, scope = self.finding.subject, self.finding.scope
        closures = [hold for hold in self.history.closures if hold.target == subject]
        whole = closures or self._fences(subject.name, scope)
        if whole or not (scope and scope.nodes[1:]):
            return whole
        each_node = [self._fences(n, replace(scope, nodes=(n,))) for n in scope.nodes[:_MOST_NODES]]
        is_covered = all(each_node) and not scope.nodes[_MOST_NODES:]
        return [hold for holds in each_node for hold in holds] * is_covered

    def _fences(self, node: str, scope: Scope | None) -> list[Hold]:
        return [
            hold
            for hold in self.history.fences
            if (fence := hold.fence) and not (fence.jobs or fence.slots)
            if (scope and fence.scope.includes(scope))
            or (fence.scope.is_every_job and node in fence.scope.nodes)
        ]


def _is_unclosed(step: Decision | Verdict) -> bool:
    return step.action == "quarantine" and step.reason is Reason.POOL_SHARE


def _is_unfenced(step: Decision | Verdict) -> bool:
    return step.action == "fence" and step.reason is Reason.STALE_EVIDENCE


def _what_it_does(hold: Hold) -> str:
    if hold.fence:
        tests = ", except for a test now and then" * (not hold.ordered_by)
        return f"healer keeps {hold.fence.in_words}{tests}."
    if hold.admitted:
        return f"{hold.target.name} starts only one job at a time, as a test."
    return f"{hold.target.name} is closed to new jobs."
