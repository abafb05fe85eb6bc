"""`quarantine`: stop new starts on a node, and leave its jobs running.

It sets HealerQuarantine, which the drop-in makes START honour. Where the flag would be ignored, or
might be felt by a running job, it drains instead; and since a drain evicts, only a node that the
startd itself confirms to be idle.
"""

import shlex
import uuid
from collections.abc import Iterator, Sequence

from healer.act import canary
from healer.act.base import Action, Gone, Readiness, Refused, look, same, unfit
from healer.act.quarantine import drop_in, marks, probation, trial
from healer.act.quarantine.drop_in import DropIn
from healer.condor import collector, commands, probes
from healer.condor.workers import CallError
from healer.decide.rules import Aim
from healer.decide.situation import is_claimed, is_silent, slots_of
from healer.model.ad import SHUTTING_DOWN, Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.history import Amendment, Attempt, History, Hold
from healer.model.probes import Ask, Failure, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_IDLE = 'Activity == "Idle" && State != "Claimed" && State != "Preempting"'
_INSTALL = (
    f"Install htcondor-healer-node there, or put {drop_in.FILE} in their config.d; "
    "then condor_reconfig."
)


def _node(party: Party, situation: Situation) -> Party | None:
    node = situation.host(party).startd_of(party)
    return node if node and node.ad.address else None


def _policy(node: Party) -> Probe:
    return Probe(Ask.NODE_POLICY, node.ad.address)


def _sole_offer(node: Party, situation: Situation) -> Probe:
    return Probe(Ask.SOLE_OFFER, situation.collector, names=(node.ad.name,))


def _against_flag(policy: Ad, slots: Sequence[Ad] = ()) -> str:
    """Why the flag must not be set on this node; empty if it may be."""
    installed = drop_in.installed(policy)
    if installed is DropIn.NONE:
        return (
            "its START does not honour HealerQuarantine, and a drain would evict its jobs. "
            f"Install the drop-in {drop_in.FILE} in its config.d"
        )
    felt = drop_in.felt_by_jobs(policy, slots)
    return f"{felt}. Update its {drop_in.FILE}" if felt and installed is DropIn.FIRST else felt


def _uses_flag(node: Party, situation: Situation) -> bool:
    return not _against_flag(situation.record(_policy(node)))


def _reads_terms(node: Party, situation: Situation) -> bool:
    return drop_in.installed(situation.record(_policy(node))) is DropIn.CURRENT


class Quarantine(Action):
    name = "quarantine"
    promise = "no running job is touched"
    contains = True
    while_held = "in quarantine"
    sent_to = ("startd",)
    tools = ("condor_update_machine_ad",)

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        for party in finding.targets or (finding.subject,):
            node = _node(party, situation)
            if node and node.name not in situation.quarantined and not node.ad.foreign:
                yield from (_policy(node), *canary.rights(situation))
                # This one is dear, and of no use while no more nodes may be closed anyway.
                if situation.jobs_wait and not any(_too_many_out(situation, ())):
                    yield _sole_offer(node, situation)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        node = _node(party, situation)
        return Aim(node, f"startd {node.name}") if node else unfit("the subject is not a node")

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        node = move.target
        if node.name in situation.quarantined:
            yield Block(Reason.IN_FORCE, "it is quarantined already")
            return
        for hold in situation.history.holds:
            until = (hold.released or 0) + move.policy.cooldown
            if hold.target == node and hold.by_person and situation.time < until:
                yield Block(Reason.COOLDOWN, "a person has just lifted its quarantine", until)
        yield from _too_many_out(situation, planned)
        yield from _needed_by_jobs(node, situation, planned)
        yield from () if node.ad.foreign else _cannot_be_closed(node, situation)

    def command(self, move: Move, situation: Situation) -> str:
        address, policy = move.target.ad.address, situation.record(_policy(move.target))
        if policy and _against_flag(policy):
            return shlex.join(
                ["condor_drain", "-check", _IDLE, "-reason", marks.why(move), address]
            )
        # On 23.x the tool may not find a startd by a slot's name.
        update = shlex.join(["condor_update_machine_ad", "-name", address])
        return f"echo 'HealerQuarantine = true' | {update} /dev/stdin"

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold:
        node, length = move.target, probation.length(move, situation.history)
        flags = _uses_flag(node, situation)
        # A trial shows only whether jobs fail there, and takes a drop-in that reads its terms.
        tried = flags and _reads_terms(node, situation) and move.finding.kind is Kind.BLACK_HOLE
        return Hold(
            *(self.name, node, incident, now),
            until=now + length,
            how="flag" if flags else "drain",
            id=uuid.uuid4().hex[:12],
            ends=probation.on_node(now + length + probation.grace(length) * tried, node.ad.skew),
            probation=length * tried,
            admits=canary.our_account(situation).text("User") * tried,
            ordered_by=move.order.actor if move.order else "",
            reason=move.order.reason if move.order else "",
        )

    def precheck(self, move: Move, situation: Situation) -> None:
        node = move.target
        if not _uses_flag(node, situation):
            return
        (policy,) = probes.ask(_policy(node))
        if obstacle := _against_flag(policy, probes.ask(Probe(Ask.SLOTS, node.ad.address))):
            raise Refused(Reason.NO_DROP_IN, obstacle)

    def recheck(self, move: Move, situation: Situation) -> None:
        node = move.target
        if move.chosen_for != node:
            look(move.chosen_for, move, situation)
        same(node.ad, look(node, move, situation), "DaemonStartTime")
        if not _uses_flag(node, situation):
            slots = probes.ask(Probe(Ask.SLOTS, node.ad.address))
            if any(map(is_claimed, slots)):
                raise Refused(Reason.NO_DROP_IN, _against_flag(situation.record(_policy(node))))

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        assert hold and hold.ends
        address = move.target.ad.address
        if hold.how == "drain":
            commands.drain_if(address, _IDLE, marks.drain_reason(move, hold.ends))
            return
        current = _reads_terms(move.target, situation)
        commands.update_machine_ad(address, marks.flag(move, hold, self_ending=current))

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        if not is_silent(slots_of(attempt.target, snapshot), snapshot):
            yield probation.own_view(attempt.target, snapshot)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        slots = snapshot.answer(probation.own_view(attempt.target, snapshot))
        return snapshot.time if slots and marks.is_marked(slots[0]) else None

    def watch_hold(self, hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
        return probation.questions(hold, snapshot)

    def lapsed(self, hold: Hold, snapshot: Snapshot) -> str | None:
        return probation.lapsed(hold, snapshot)

    def watch_trial(self, hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
        return trial.questions(hold, snapshot)

    def amended(self, hold: Hold, snapshot: Snapshot) -> Amendment | None:
        return trial.amended(hold, snapshot)

    def amend(self, hold: Hold, situation: Situation) -> None:
        if not hold.probation:
            return  # it has passed, and its undo follows
        address = (_node(hold.target, situation) or hold.target).ad.address
        slots = probes.ask(Probe(Ask.SLOTS, address))
        starts = int(max(slot.count("JobStarts") for slot in slots)) if hold.admitted else None
        commands.update_machine_ad(address, marks.terms(hold, starts))

    def is_over(self, hold: Hold, snapshot: Snapshot) -> bool:
        return probation.is_over(hold, snapshot)

    def unrecorded(self, snapshot: Snapshot, history: History) -> Iterator[Hold]:
        return probation.unrecorded(self.name, snapshot, history)

    def by_hand(self, node: Party, now: float) -> Hold | None:
        return Hold(self.name, node, "", now, now, "flag") if marks.is_marked(node.ad) else None

    def undo(self, hold: Hold, situation: Situation) -> None:
        address = (_node(hold.target, situation) or hold.target).ad.address
        try:
            commands.authorized(address)
        except CallError as error:
            if error.failure is Failure.UNREACHABLE:
                raise Gone(f"nothing answers at its address ({error})") from error
            raise
        slots = probes.ask(Probe(Ask.SLOTS, address))
        if any(slot.flag("HealerQuarantine") for slot in slots):
            commands.update_machine_ad(address, marks.CLEARED)
        # Someone else may have drained the node since; theirs stays.
        for slot in slots:
            if slot.flag("Draining") and slot.text("DrainReason").startswith("healer"):
                commands.cancel_drain(address, slot.text("DrainingRequestId"))
                break

    def after_undo(self, hold: Hold, notes: Sequence[Note]) -> Sequence[Note]:
        text = "Its quarantine has just ended, and it may start jobs again."
        kept = [n for n in notes if not (n.code == "quarantined" and n.subject == hold.target)]
        return [*kept, Note("quarantine-ended", hold.target, text)]

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        if not snapshot.nodes:
            return []
        deaf = _nodes_without("HealerQuarantine", snapshot)
        first = _nodes_without("HealerQuarantineOver", snapshot) - deaf
        hidden = _without_a_start(snapshot)
        deaf, first = deaf - hidden, first - hidden
        having = len(snapshot.nodes) - len(deaf) - len(hidden)
        nodes = amount(len(snapshot.nodes), "node")
        text = f"START honours HealerQuarantine on {having:,} of {nodes}."
        if deaf:
            text += f" Not on {some(sorted(deaf))}: these can be quarantined only while idle."
        if hidden:
            text += f" Out of service, with no START to be seen: {some(sorted(hidden))}."
        results = [Readiness(text, _INSTALL if deaf else "", tuple(sorted(deaf)))]
        if first:
            text = (
                f"Update the drop-in on {some(sorted(first))}. With the old one, a quarantine "
                "lasts until healer ends it, and a busy node whose policy reads START stays open."
            )
            results.append(Readiness(text, _INSTALL, tuple(sorted(first))))
        return results


def _without_a_start(snapshot: Snapshot) -> set[str]:
    """A node that drains or shuts down does not advertise the START that it was given."""
    closing = (s for s in snapshot.slots if s.flag("Draining") or s.flag(SHUTTING_DOWN))
    return {slot.node for slot in closing}


def _nodes_without(word: str, snapshot: Snapshot) -> set[str]:
    """A slot type may have a START of its own, so one slot without it counts against its node."""
    lacking = f'DynamicSlot =!= true && regexp("{word}", unparse(Start), "i") =!= true'
    lacking += ' && unparse(Start) =!= ""'  # as it is while a slot is broken or changes hands
    slots = collector.query(snapshot.answering[0], "Startd", ("Name",), lacking)
    return {snapshot.slot[slot.name].node for slot in slots if slot.name in snapshot.slot}


def _too_many_out(situation: Situation, planned: Sequence[Move]) -> Iterator[Block]:
    share = situation.limits.quarantine_share
    most = max(1 if share else 0, int(share * situation.nodes))
    if len(situation.quarantined) + len(planned) >= most:
        text = f"at most {most:,} of the pool's {amount(situation.nodes, 'node')} may be out"
        yield Block(Reason.POOL_SHARE, text)
    if situation.serving - len(planned) <= 1:
        yield Block(Reason.POOL_SHARE, "no other node of the pool still takes jobs")


def _needed_by_jobs(node: Party, situation: Situation, planned: Sequence[Move]) -> Iterator[Block]:
    offer = situation.answer.get(_sole_offer(node, situation))
    if offer and offer.failure:
        yield Block(Reason.NO_RECHECK, f"it is unknown whether jobs need this node: {offer.text}")
    closing = {move.target.ad.name.partition("@")[2] for move in planned}
    for job in offer.ads if offer else ():
        if set(job.texts("Elsewhere")) <= closing:
            text = f"job {job.job_id} on {job.name} waits for something that no other node offers"
            yield Block(Reason.POOL_SHARE, text)
            break


def _cannot_be_closed(node: Party, situation: Situation) -> Iterator[Block]:
    policy = situation.record(_policy(node))
    if not policy:
        yield Block(Reason.NO_RECHECK, "the startd did not say what its START is")
    elif obstacle := _against_flag(policy):
        if node.ad.flag("Draining"):
            yield Block(Reason.NO_DROP_IN, "someone else is draining it already")
        elif (host := situation.host(node)).busy and node.name not in host.idle_nodes:
            yield Block(Reason.NO_DROP_IN, obstacle)
