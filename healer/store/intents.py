"""A move that is about to be sent, as the records that must be on disk first."""

import uuid
from dataclasses import dataclass, replace

from healer.analysis.victims import job_in
from healer.model.ad import NAMESAKE, Ad
from healer.model.decisions import Move
from healer.model.findings import Party
from healer.model.history import Attempt, Hold
from healer.store import clock

_REMEMBERED = ("Name", "Machine", "MyAddress", "PublicClaimId", "Cpus", "JobStarts", NAMESAKE)


@dataclass(frozen=True)
class Intent:
    move: Move
    attempt: Attempt
    hold: Hold | None
    command: str

    @classmethod
    def of(
        cls, move: Move, incident: str, now: float, hold: Hold | None = None, command: str = ""
    ) -> "Intent":
        finding = move.finding
        attempt = Attempt(
            *(uuid.uuid4().hex[:12], now, incident, move.policy.name, move.step.action),
            target=_slim(move.target),
            identity=move.identity,
            wait=move.step.wait,
            proven=move.proven,
            mark=clock.mark(),
            kind=finding.kind,
            subject=None if finding.targets else _slim(finding.subject),
            jobs=_jobs(move),
            repeat=move.repeat,
            test=move.test,
        )
        return cls(move, attempt, hold and replace(hold, mark=attempt.mark), command)


def _jobs(move: Move) -> tuple[str, ...]:
    """Those that it should help. A release may be for only some of its finding's."""
    chosen = [job_in(name) for name in move.target.ad.texts("HealerVictims")]
    affected = [party.name for party in move.finding.affected if party.type == "job"]
    return tuple((chosen or affected)[:200])


def _slim(party: Party) -> Party:
    return replace(party, ad=Ad((name, party.ad[name]) for name in _REMEMBERED if name in party.ad))
