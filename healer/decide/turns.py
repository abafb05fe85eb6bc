"""Targets that hold a ladder up: they go to the back of the line, and a person hears of them.

Budgets and a pass's time go to the oldest targets first. If those can never be reached, the others
would wait for ever. So each verdict carries how its step has fared in the passes before.
"""

from collections import defaultdict
from dataclasses import replace

from healer.model.decisions import REFUSALS, Move, Outcome, Reason
from healer.model.findings import Finding, Party
from healer.model.history import History, Verdict
from healer.model.words import HOUR

_CHANGES_BORNE = 2  # a target that has changed is usually gone by the next pass
_PATIENCE = HOUR  # with a step that is held for a reason that should pass


def carried_on(verdict: Verdict, before: Verdict | None, now: float) -> Verdict:
    """This pass's verdict, with the story of the last one for the same step and target."""
    if verdict.outcome in (Outcome.ACTED, Outcome.NONE):
        return verdict
    if before:
        verdict = replace(verdict, refusals=before.refusals, refused=before.refused)
    if verdict.reason in REFUSALS:
        verdict = replace(verdict, refusals=verdict.refusals + 1, refused=now)
    if verdict.outcome is Outcome.WOULD_ACT or verdict.reason in (Reason.PAUSED, Reason.STANDBY):
        return verdict
    return replace(verdict, held_since=(before and before.held_since) or now)


class Turns:
    """What the last pass's verdicts say of each target."""

    def __init__(self, history: History) -> None:
        self._verdicts: dict[tuple[str, str | None, Party], Verdict] = {}
        self._refused: defaultdict[str, float] = defaultdict(float)
        for key, incident in history.incidents.items():
            for verdict in incident.verdicts:
                self._verdicts[key, verdict.action, verdict.target] = verdict
                if verdict.refused:
                    for place in _places(incident.finding, verdict.target):
                        self._refused[place] = max(self._refused[place], verdict.refused)

    def place_in_line(self, finding: Finding, party: Party) -> float:
        """0 for a target whose host has refused nothing; otherwise the last time that it did."""
        places = _places(finding, party) if self._refused else ()
        return max((self._refused.get(place, 0) for place in places), default=0)

    def is_stuck(self, move: Move, now: float) -> bool:
        """Whether the step has been refused so often, or held so long, that a person must hear."""
        verdict = self._verdicts.get((move.finding.key, move.step.action, move.target))
        if verdict is None:
            return False
        if verdict.reason in REFUSALS:
            return verdict.reason is not Reason.CHANGED or verdict.refusals >= _CHANGES_BORNE
        return verdict.held_since is not None and now - verdict.held_since >= _PATIENCE


def _places(finding: Finding, party: Party) -> tuple[str, ...]:
    """One host that refuses stands for all its slots, and a daemon for the subject it serves."""
    return (party.machine,) if party.type == "slot" else (party.machine, finding.subject.machine)
