"""`quarantine`: stop new starts on a node, and leave its jobs running.

It sets HealerQuarantine, which the drop-in makes START honour. Without the drop-in it drains, and
since a drain evicts, only a node that the startd itself confirms to be idle.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

from healer.act.base import Action, Refused, look, same, unfit
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.decide.situate import is_claimed, is_quarantined
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import DAY, amount

LONGEST_PROBATION = DAY
_IDLE = 'Activity == "Idle" && State != "Claimed" && State != "Preempting"'
# A slot or a slot type may have a START of its own, which the drop-in does not reach.
_STARTS = (
    "START",
    "STARTD.START",
    *(f"SLOT{t}{n}_START" for t in ("", "_TYPE_") for n in range(1, 11)),
)
_EVICTIONS = tuple(
    f"{own}{knob}" for knob in ("PREEMPT", "SUSPEND", "WANT_HOLD") for own in ("", "STARTD.")
)
_FOLLOWS_START = re.compile(r"(?i)(?<!target\.)\b(start|requirements|healerquarantine)\b")


def _node(party: Party, situation: Situation) -> Party | None:
    node = situation.host(party).daemon("startd") if party.type in ("startd", "slot") else None
    return node if node and node.ad.address else None


def _policy(node: Party) -> Probe:
    return Probe(Ask.KNOBS, node.ad.address, names=(*_STARTS, *_EVICTIONS))


def _knobs(node: Party, situation: Situation) -> Ad:
    return situation.record(_policy(node))


def _honours_flag(knobs: Ad) -> bool:
    starts = {knob: knobs.text(knob).lower() for knob in _STARTS if knobs.text(knob)}
    if "STARTD.START" in starts:
        starts.pop("START", None)
    return bool(starts) and all("healerquarantine" in start for start in starts.values())


def _obstacle(knobs: Ad) -> str:
    """Why a quarantine would touch this node's jobs, if it has any."""
    if not _honours_flag(knobs):
        return (
            "its START does not honour HealerQuarantine, and a drain would evict its jobs. "
            "Install the drop-in 99-healer-quarantine.conf in its config.d"
        )
    for knob in _EVICTIONS:
        if _FOLLOWS_START.search(knobs.text(knob)):
            return f"its {knob} depends on START, so the flag would stop its running jobs too"
    return ""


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
                yield _policy(node)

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
        most = max(1 if share else 0, int(share * situation.nodes))
        if taken >= most:
            text = f"at most {most:,} of the pool's {amount(situation.nodes, 'node')} may be out"
            return Block(Reason.POOL_SHARE, text)
        if situation.serving - len(planned) <= 1:
            return Block(Reason.POOL_SHARE, "no other node of the pool still takes jobs")
        knobs = _knobs(node, situation)
        if not knobs:
            return Block(Reason.NO_RECHECK, "the startd did not say what its START is")
        if not _honours_flag(knobs) and node.ad.flag("Draining"):
            return Block(Reason.NO_DROP_IN, "someone else is draining it already")
        if situation.host(node).busy and (obstacle := _obstacle(knobs)):
            return Block(Reason.NO_DROP_IN, obstacle)
        return None

    def command(self, move: Move, situation: Situation) -> str:
        knobs = _knobs(move.target, situation)
        if knobs and not _honours_flag(knobs):
            drain = ["condor_drain", "-check", _IDLE, "-reason", _why(move)]
            return shlex.join([*drain, move.target.ad.address])
        # On 23.x the tool may not find a startd by a slot's name.
        update = shlex.join(["condor_update_machine_ad", "-name", move.target.ad.address])
        return f"echo 'HealerQuarantine = true' | {update} /dev/stdin"

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold:
        relapses = sum(
            hold.target == move.target and hold.action == self.name
            for hold in situation.history.holds
        )
        longest = max(LONGEST_PROBATION, move.step.wait)
        probation = min(move.step.wait * 2 ** min(relapses, 30), longest)
        how = "flag" if _honours_flag(_knobs(move.target, situation)) else "drain"
        return Hold(self.name, move.target, incident, now, now + probation, how)

    def recheck(self, move: Move, situation: Situation) -> None:
        node = move.target
        if move.chosen_for != node:
            look(move.chosen_for, move, situation)
        same(node.ad, look(node, move, situation), "DaemonStartTime")
        obstacle = _obstacle(_knobs(node, situation))
        if obstacle and any(map(is_claimed, probes.ask(Probe(Ask.SLOTS, node.ad.address)))):
            raise Refused(Reason.NO_DROP_IN, obstacle)

    def send(self, move: Move, situation: Situation) -> None:
        address = move.target.ad.address
        if _honours_flag(_knobs(move.target, situation)):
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
        # A 23.x startd tells only the collector when it started.
        ads = (*slots, *snapshot.nodes.get(hold.target.name, ()))
        if any((ad.moment("DaemonStartTime") or 0) > hold.time for ad in ads):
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
