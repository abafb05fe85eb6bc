"""`quarantine`: stop new starts on a node, and leave its jobs running.

It sets HealerQuarantine, which the drop-in makes START honour. Without the drop-in it drains, and
since a drain evicts, only a node that the startd itself confirms to be idle.
"""

import shlex
from collections.abc import Iterator, Sequence

from healer.act.base import Action, Refused, look, same, unfit
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.decide.situate import is_claimed, is_quarantined
from healer.expressions import quote
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount

LONGEST_PROBATION = 86400
_IDLE = 'Activity == "Idle" && State != "Claimed" && State != "Preempting"'


def _node(party: Party, situation: Situation) -> Party | None:
    node = situation.host(party).daemon("startd") if party.type in ("startd", "slot") else None
    return node if node and node.ad.address else None


def _start(node: Party) -> Probe:
    return Probe(Ask.KNOBS, node.ad.address, names=("START",))


def _honours_flag(node: Party, situation: Situation) -> bool | None:
    answer = situation.answer.get(_start(node))
    if answer is None or not answer.ads:
        return None
    return "healerquarantine" in answer.ads[0].text("START").lower()


def _slots(node: Party, snapshot: Snapshot) -> Probe:
    return Probe(Ask.SLOTS, snapshot.nodes.get(node.name, [node.ad])[0].address)


def _why(move: Move) -> str:
    return f"healer: {move.finding.kind}/{move.finding.cause}"


class Quarantine(Action):
    name = "quarantine"

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        for party in finding.targets or (finding.subject,):
            node = _node(party, situation)
            if node and node.name not in situation.quarantined:
                yield _start(node)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        node = _node(party, situation)
        return Aim(node, f"startd {node.name}") if node else unfit("the subject is not a node")

    def guard(self, move: Move, situation: Situation, planned: Sequence[Move]) -> Block | None:
        node = move.target
        if node.name in situation.quarantined:
            return Block(Reason.IN_FORCE, "it is quarantined already")
        for hold in situation.history.holds:
            until = (hold.released or 0) + move.policy.cooldown
            if hold.target == node and hold.by_person and situation.time < until:
                return Block(Reason.COOLDOWN, "a person has just lifted its quarantine", until)
        taken = len(situation.quarantined) + len(planned)
        share = situation.limits.quarantine_share
        most = min(situation.nodes - 1, max(1 if share else 0, int(share * situation.nodes)))
        if taken >= most:
            text = f"at most {most:,} of the pool's {amount(situation.nodes, 'node')} may be out"
            return Block(Reason.POOL_SHARE, text)
        honours = _honours_flag(node, situation)
        if honours is None:
            return Block(Reason.NO_RECHECK, "the startd did not say what its START is")
        if not honours and (situation.host(node).busy or node.ad.flag("Draining")):
            return Block(
                Reason.NO_DROP_IN,
                "its START does not honour HealerQuarantine, and a drain would evict its jobs. "
                "Install the drop-in 99-healer-quarantine.conf in its config.d",
            )
        return None

    def command(self, move: Move) -> str:
        update = shlex.join(["condor_update_machine_ad", "-name", move.target.ad.name])
        return f"echo 'HealerQuarantine = true' | {update} /dev/stdin"

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold:
        relapses = sum(
            hold.target == move.target and hold.action == self.name
            for hold in situation.history.holds
        )
        longest = max(LONGEST_PROBATION, move.step.wait)
        probation = min(move.step.wait * 2 ** min(relapses, 30), longest)
        how = "flag" if _honours_flag(move.target, situation) else "drain"
        return Hold(self.name, move.target, incident, now, now + probation, how)

    def recheck(self, move: Move, situation: Situation) -> None:
        node = move.target
        if move.chosen_for != node:
            look(move.chosen_for, move, situation)
        same(node.ad, look(node, move, situation), "DaemonStartTime")
        if not _honours_flag(node, situation) and any(
            map(is_claimed, probes.ask(Probe(Ask.SLOTS, node.ad.address)))
        ):
            raise Refused(Reason.NO_DROP_IN, "it has a claim, which a drain would evict")

    def send(self, move: Move, situation: Situation) -> None:
        address = move.target.ad.address
        if _honours_flag(move.target, situation):
            values = {"HealerQuarantine": "true", "HealerQuarantineReason": quote(_why(move))}
            commands.update_machine_ad(address, values)
        else:
            commands.drain_if(address, _IDLE, _why(move))

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        yield _slots(attempt.target, snapshot)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        slots = snapshot.answer(_slots(attempt.target, snapshot))
        return snapshot.time if slots and is_quarantined(slots[0]) else None

    def watch_hold(self, hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
        if not any(map(is_quarantined, snapshot.nodes.get(hold.target.name, ()))):
            yield _slots(hold.target, snapshot)

    def lapsed(self, hold: Hold, snapshot: Snapshot) -> str | None:
        slots = snapshot.answer(_slots(hold.target, snapshot))
        if not slots or any(map(is_quarantined, slots)):
            return None
        if slots[0].get("DaemonStartTime") != hold.target.ad.get("DaemonStartTime"):
            return "the startd restarted, which dropped the quarantine"
        return "the startd no longer shows the quarantine"

    def undo(self, hold: Hold, situation: Situation) -> None:
        address = (_node(hold.target, situation) or hold.target).ad.address
        commands.authorized(address)
        slots = probes.ask(Probe(Ask.SLOTS, address))
        if any(slot.flag("HealerQuarantine") for slot in slots):
            values = {"HealerQuarantine": "false", "HealerQuarantineReason": "undefined"}
            commands.update_machine_ad(address, values)
        # Someone else may have drained the node since; theirs stays.
        for slot in slots:
            if slot.flag("Draining") and slot.text("DrainReason").startswith("healer"):
                commands.cancel_drain(address, slot.text("DrainingRequestId"))
                break
