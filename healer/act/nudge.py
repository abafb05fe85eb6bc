"""`nudge`: get a negotiation cycle going for a schedd's jobs."""

import shlex

from healer.act.base import Refused, look, same, unfit
from healer.act.recovery import DaemonCure
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Hold
from healer.model.jobs import IS_IDLE
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation

_GONE = 900  # an ad this much older than another negotiator's is a dead one's


def live_negotiators(situation: Situation) -> list[Party]:
    negotiators = [party for party in situation.negotiators if party.ad.address]
    if situation.under_had:  # healer acts only beside the active one
        return [party for party in negotiators if situation.host(party).local]
    newest = max((party.ad.count("LastHeardFrom") for party in negotiators), default=0)
    return [party for party in negotiators if party.ad.count("LastHeardFrom") > newest - _GONE]


class Nudge(DaemonCure):
    name = "nudge"
    promise = "no running job is touched"
    passes_storm = True
    sent_to = ("negotiator",)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if finding.subject.type not in ("schedd", "negotiator"):
            return unfit("it applies to a schedd's waiting jobs")
        if not live_negotiators(situation):
            return unfit("the pool has no negotiator")
        return Aim(finding.subject, f"{finding.subject.type} {finding.subject.name}")

    def command(self, move: Move, situation: Situation) -> str:
        listing = shlex.join(["condor_status", "-negotiator", "-af", "MyAddress"])
        return f"{listing} | xargs -r -n1 condor_reschedule -addr"

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return [negotiator.ad.address for negotiator in live_negotiators(situation)]

    def recheck(self, move: Move, situation: Situation) -> None:
        target = move.target
        same(target.ad, look(target, move, situation), "DaemonStartTime")
        if target.type == "schedd" and not probes.ask(
            Probe(Ask.JOBS, target.ad.address, IS_IDLE, limit=1)
        ):
            raise Refused(Reason.CHANGED, "no job waits any more")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        for address in self.receivers(move, situation):
            commands.reschedule(address)
