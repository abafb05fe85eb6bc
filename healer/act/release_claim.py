"""`release-claim`: free one idle claim that no job needs.

That a claim went shows only that the command arrived; a claim that was wrongly taken for an orphan
goes just as well. So before each batch the schedd must disown the claims again, and after it
neither the schedd nor the startd may show a job that lost one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from healer.act.base import Refused, look, same, unfit
from healer.act.recovery import ClaimEnder
from healer.act.vacate import aim_at_claim, guarded_command
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.expressions import one_of, quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Hold
from healer.model.jobs import AWAITS_SHADOW
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.words import DAY

_CLAIM_IDS = ("PublicClaimId", "LastPublicClaimId")
_STARTDS_ASKED = 16  # after a batch; history queries are costly, and the schedd covers the rest


class ReleaseClaim(ClaimEnder):
    name = "release-claim"
    promise = "no running job is touched"
    sent_to = ("startd",)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if party.type == "slot" and party.name not in situation.unwanted_claims:
            return unfit("it is not proven that the claim is unused")
        return aim_at_claim(party)

    def is_proven(self, finding: Finding) -> bool:
        return finding.orphaned

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        for attempt in situation.history.harmful[-1:]:
            if situation.time < (until := attempt.time + DAY):
                text = f"the release of {attempt.target.name} cost a job its slot"
                yield Block(Reason.HARM, text, until)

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
            raise Refused(Reason.CHANGED, "other slots have been made from it")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        commands.vacate(move.target.ad.address, move.target.name)

    def disproved(self, moves: Sequence[Move], timeout: float) -> Mapping[tuple[str, str], Block]:
        asked = {}
        for schedd, own in _by_schedd(moves).items():
            names = [move.target.name for move in own]
            asked[schedd] = (
                Probe(Ask.CLAIMS, schedd, one_of("Name", names)),
                Probe(Ask.JOBS, schedd, one_of("RemoteHost", names)),
            )
        answers = probes.answer_all([probe for pair in asked.values() for probe in pair], timeout)
        blocks = {}
        for schedd, own in _by_schedd(moves).items():
            claims, jobs = (answers[probe] for probe in asked[schedd])
            held = {claim.name for claim in claims.ads} | {j.text("RemoteHost") for j in jobs.ads}
            for move in own:
                if claims.failure or jobs.failure:
                    text = f"its schedd could not be asked again: {claims.text or jobs.text}"
                    blocks[move.key] = Block(Reason.NO_RECHECK, text)
                elif move.target.name in held:
                    blocks[move.key] = Block(Reason.CHANGED, "its schedd holds this slot now")
        return blocks

    def harm_done(
        self, moves: Sequence[Move], since: float, timeout: float
    ) -> Mapping[tuple[str, str], str]:
        witnesses = {}  # each with the time of sending, on its own clock
        for schedd, own in _by_schedd(moves).items():
            claims = [move.target.ad.text("PublicClaimId") for move in own]
            named = f"{one_of('PublicClaimId', claims)} || {one_of('LastPublicClaimId', claims)}"
            witnesses[Probe(Ask.JOBS, schedd, named)] = since + own[0].finding.subject.ad.skew
        for move in moves[:_STARTDS_ASKED]:
            slot = move.target.ad
            witnesses[Probe(Ask.STARTD_HISTORY, slot.address, limit=20)] = since + slot.skew
        by_claim = {move.target.ad.text("PublicClaimId"): move for move in moves}
        return {
            by_claim[claim].key: f"job {job.job_id} was using the claim"
            for probe, answer in probes.answer_all(witnesses, timeout).items()
            for job in answer.ads
            if _last_use(job) >= int(witnesses[probe])
            for claim in by_claim.keys() & {job.text(name) for name in _CLAIM_IDS}
        }


def _by_schedd(moves: Sequence[Move]) -> dict[str, list[Move]]:
    """By address."""
    groups = defaultdict(list)
    for move in moves:
        groups[move.finding.subject.ad.address].append(move)
    return groups


def _last_use(job: Ad) -> float:
    """When the job last had its claim. One that the schedd still shows running has it now."""
    if job.text("RemoteHost") and not job.count("CompletionDate"):
        return job.count("ServerTime")
    return max(job.count("CompletionDate"), job.count("LastVacateTime"))
