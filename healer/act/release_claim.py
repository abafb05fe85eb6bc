"""`release-claim`: free one idle claim that no job needs."""

from healer.act.base import Refused, look, same, unfit
from healer.act.recovery import ClaimEnder
from healer.act.vacate import aim_at_claim, guarded_command
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.expressions import quote
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.jobs import AWAITS_SHADOW
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation


class ReleaseClaim(ClaimEnder):
    name = "release-claim"

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if party.type == "slot" and party.name not in situation.unwanted_claims:
            return unfit("the claim is not known to be idle with no job and no reason to be kept")
        return aim_at_claim(party)

    def command(self, move: Move, situation: Situation) -> str:
        return guarded_command(move.target, 'Activity == "Idle"')

    def recheck(self, move: Move, situation: Situation) -> None:
        slot = move.target
        found = situation.unwanted_claims[slot.name]
        # A schedd can never come to use a claim that it has forgotten.
        if not found.orphaned:
            wanting = f"RemoteHost == {quote(slot.name)} || ({AWAITS_SHADOW})"
            if probes.ask(Probe(Ask.JOBS, found.subject.ad.address, wanting, limit=1)):
                raise Refused(Reason.CHANGED, "the schedd is about to start a job, perhaps here")
        # Dynamic slot names are reused within seconds, so only the claim id says "the same claim".
        now = look(slot, move, situation)
        same(slot.ad, now, "PublicClaimId", "State", "Activity", "EnteredCurrentActivity")
        if now.count("NumDynamicSlots"):
            raise Refused(Reason.CHANGED, "other slots have been carved from it")

    def send(self, move: Move, situation: Situation) -> None:
        commands.vacate(move.target.ad.address, move.target.name)
