"""`cancel-drain`: open a node that somebody drained and forgot.

It harms no job, but it undoes an admin's drain, so it always needs approval.
"""

import shlex
from collections.abc import Iterator, Sequence

from healer.act.base import Action, look, same, unfit
from healer.analysis.withheld import withheld
from healer.condor import commands
from healer.decide.rules import Aim
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot

_REQUEST = "DrainingRequestId"


class CancelDrain(Action):
    name = "cancel-drain"
    promise = "no running job is touched"
    sent_to = ("startd",)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        slot = party.ad
        if party.type not in ("startd", "slot") or withheld(slot) != "drained":
            return unfit("the node was not drained by somebody else")
        if not slot.text(_REQUEST) or not slot.address:
            return unfit("the node does not say which drain it is under")
        # A startd numbers its drains anew when it restarts.
        drain = f"{slot.text(_REQUEST)} {slot.count('LastDrainStartTime'):.0f}"
        return Aim(party, f"{party.node} {drain}")

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        if not move.step.approve:
            yield Block(Reason.NEEDS_APPROVAL, "somebody else started this drain")

    def command(self, move: Move, situation: Situation) -> str:
        slot = move.target.ad
        return shlex.join(
            ["condor_drain", "-cancel", "-request-id", slot.text(_REQUEST), slot.name]
        )

    def recheck(self, move: Move, situation: Situation) -> None:
        now = look(move.target, move, situation)
        same(move.target.ad, now, _REQUEST, "LastDrainStartTime", "DrainReason")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        commands.cancel_drain(move.target.ad.address, move.target.ad.text(_REQUEST))

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        yield Probe(Ask.SLOTS, attempt.target.ad.address, "DynamicSlot =!= true")

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        slots = snapshot.answer(next(self.watch(attempt, snapshot)))
        return snapshot.time if slots and "drained" not in map(withheld, slots) else None
