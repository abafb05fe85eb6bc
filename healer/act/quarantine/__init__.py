"""`quarantine`: stop new starts on a node, and leave its jobs running.

It sets HealerQuarantine, which the drop-in makes START honour. Where the flag would be ignored, or
might be felt by a running job, it drains instead; and since a drain evicts, only a node that the
startd itself confirms to be idle. A quarantine is also the fence for all jobs on one node, so the
access points that can carry fences get a copy of it.
"""

import contextlib
import shlex
import time
import uuid
from collections.abc import Iterator, Sequence

from healer.act import canary
from healer.act.base import Action, Gone, Readiness, Refused, look, same, unfit
from healer.act.quarantine import carriers, marks, probation, trial
from healer.act.quarantine.drop_in import against_flag
from healer.condor import collector, commands, probes
from healer.condor.workers import CallError
from healer.decide.repair_stages import is_of_a_check
from healer.decide.rules import Aim
from healer.decide.situation import is_claimed, is_silent, slots_of
from healer.model.ad import SHUTTING_DOWN
from healer.model.decisions import Block, Move, Reason
from healer.model.fences import PUBLISHED
from healer.model.findings import Finding, Note, Party
from healer.model.history import Amendment, Attempt, History, Hold
from healer.model.probes import Ask, Failure, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_IDLE = 'Activity == "Idle" && State != "Claimed" && State != "Preempting"'
_INSTALL = (
    "On those nodes, run `healer setup --role node --arm` as root, or install the package "
    "htcondor-healer-node."
)


def _node(party: Party, situation: Situation) -> Party | None:
    node = situation.host(party).startd_of(party)
    return node if node and node.ad.address else None


def _policy(node: Party) -> Probe:
    return Probe(Ask.NODE_POLICY, node.ad.address)


def _sole_offer(node: Party, situation: Situation) -> Probe:
    return Probe(Ask.SOLE_OFFER, situation.collector, names=(node.ad.name,))


def _uses_flag(node: Party, situation: Situation) -> bool:
    return not against_flag(situation.record(_policy(node)))


def _copy(hold: Hold, situation: Situation) -> None:
    """The node's own flag does not depend on it, and a later pass sends what is missing."""
    if marks.is_kept(hold):
        with contextlib.suppress(CallError):
            carriers.put(marks.copy(hold), (), situation)


class Quarantine(Action):
    name = "quarantine"
    promise = "no running job is touched"
    contains = True
    takes_time = True  # for the access points; the node gets its command first
    while_held = "in quarantine"
    sent_to = ("startd",)
    tools = ("condor_update_machine_ad",)

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        for party in finding.targets or (finding.subject,):
            node = _node(party, situation)
            if node and node.name not in situation.quarantined and not node.ad.foreign:
                yield from (_policy(node), *canary.rights(situation))
                if situation.jobs_wait:
                    yield _sole_offer(node, situation)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        node = _node(party, situation)
        return (
            Aim(node, f"startd {node.name}") if node else unfit("this problem is not on one node")
        )

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        node = move.target
        if node.name in situation.quarantined:
            yield Block(Reason.IN_FORCE, "the node is closed to new jobs already")
            return
        if _is_fenced_off(move, situation):
            yield Block(Reason.IN_FORCE, "a fence already keeps these jobs off the node")
            return
        for hold in situation.history.holds:
            until = (hold.released or 0) + move.policy.cooldown
            if hold.target == node and hold.by_person and situation.time < until:
                yield Block(Reason.COOLDOWN, "a person has just opened this node", until)
        # Closing costs no core where the node's own check already keeps every job off.
        if situation.host(node).takes_jobs or not is_of_a_check(move.finding):
            yield from _too_many_out(move, situation, planned)
        yield from _needed_by_jobs(node, situation, planned)
        yield from () if node.ad.foreign else _cannot_be_closed(move, situation)

    def command(self, move: Move, situation: Situation) -> str:
        address, policy = move.target.ad.address, situation.record(_policy(move.target))
        if policy and against_flag(policy):
            return shlex.join(
                ["condor_drain", "-check", _IDLE, "-reason", marks.why(move), address]
            )
        # On 23.x the tool may not find a startd by a slot's name.
        update = shlex.join(["condor_update_machine_ad", "-name", address])
        return f"echo 'HealerQuarantine = true' | {update} /dev/stdin"

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold:
        node, length = move.target, probation.length(move, situation.history)
        flags = _uses_flag(node, situation)
        tried = flags and move.finding.kind in probation.TRIED
        scope, user = move.finding.scope, canary.our_account(situation).text("User")
        return Hold(
            *(self.name, node, incident, now),
            until=now + length,
            how="flag" if flags else "drain",
            id=uuid.uuid4().hex[:12],
            ends=probation.on_node(now + length + probation.grace(length) * tried, node.ad.skew),
            probation=length * tried,
            admits=user * (tried or (flags and bool(move.order))),
            ordered_by=move.order.actor if move.order else "",
            reason=move.order.reason if move.order else "",
            fault="" if move.order else f"{move.finding.kind}/{move.finding.cause}",
            needs=scope.needs if scope else "",
        )

    def precheck(self, move: Move, situation: Situation) -> None:
        node = move.target
        if not _uses_flag(node, situation):
            return
        (policy,) = probes.ask(_policy(node))
        if obstacle := against_flag(policy, probes.ask(Probe(Ask.SLOTS, node.ad.address))):
            raise Refused(Reason.NO_DROP_IN, obstacle)

    def recheck(self, move: Move, situation: Situation) -> None:
        node = move.target
        if move.chosen_for != node:
            look(move.chosen_for, move, situation)
        same(node.ad, look(node, move, situation), "DaemonStartTime")
        if not _uses_flag(node, situation):
            slots = probes.ask(Probe(Ask.SLOTS, node.ad.address))
            if any(map(is_claimed, slots)):
                raise Refused(Reason.NO_DROP_IN, against_flag(situation.record(_policy(node))))

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        assert hold and hold.ends
        address = move.target.ad.address
        if hold.how == "drain":
            commands.drain_if(address, _IDLE, marks.drain_reason(move, hold.ends))
            return
        commands.update_machine_ad(address, marks.flag(hold, time.time() + move.target.ad.skew))
        _copy(hold, situation)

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
        if hold.how != "flag" or (hold.until <= situation.time and not hold.probation):
            return  # a drain has no terms, and a node that has passed is opened next
        try:
            if (node := _node(hold.target, situation)) and node.name in situation.quarantined:
                _flag_anew(hold, node)
        finally:
            _copy(hold, situation)

    def is_over(self, hold: Hold, snapshot: Snapshot) -> bool:
        return probation.is_over(hold, snapshot)

    def unrecorded(self, snapshot: Snapshot, history: History) -> Iterator[Hold]:
        return probation.unrecorded(self.name, snapshot, history)

    def by_hand(self, node: Party, now: float) -> Hold | None:
        return Hold(self.name, node, "", now, now, "flag") if marks.is_marked(node.ad) else None

    def undo(self, hold: Hold, situation: Situation) -> None:
        with contextlib.suppress(CallError):  # a copy that is left over is removed later
            carriers.remove(marks.copy(hold), (), situation)
        node = _node(hold.target, situation) or hold.target
        address = node.ad.address
        try:
            commands.authorized(address)
        except CallError as error:
            if error.failure is Failure.UNREACHABLE:
                raise Gone(f"nothing answers at its address ({error})") from error
            raise
        slots = probes.ask(Probe(Ask.SLOTS, address))
        if any(slot.flag("HealerQuarantine") or slot.flag("HealerStartsClosed") for slot in slots):
            commands.update_machine_ad(address, marks.cleared(time.time() + node.ad.skew))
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
        hidden = _without_a_start(snapshot)
        deaf = _nodes_without("HealerQuarantineOver", snapshot) - hidden
        older = _nodes_without("HealerFenced", snapshot) - deaf - hidden
        having = len(snapshot.nodes) - len(deaf) - len(hidden)
        nodes = amount(len(snapshot.nodes), "node")
        text = (
            "healer can close a bad node to new jobs, while its running jobs go on, on "
            f"{having:,} of {nodes}."
        )
        if deaf:
            text += (
                f" Not on {some(sorted(deaf))}, where healer's configuration file is missing or "
                "too old. These can be closed only while they run no job."
            )
        if hidden:
            text += f" Not checked, because they are out of service: {some(sorted(hidden))}."
        results = [Readiness(text, _INSTALL if deaf else "", tuple(sorted(deaf)))]
        if older:
            text = (
                f"Update healer's configuration file on {some(sorted(older))}. With the old "
                "one, fences do not work on the node, and a closed node takes jobs for a while "
                "after a restart."
            )
            results.append(Readiness(text, _INSTALL, tuple(sorted(older))))
        return results


def _flag_anew(hold: Hold, node: Party) -> None:
    slots = probes.ask(Probe(Ask.SLOTS, node.ad.address))
    if hold.admitted and any(marks.showing(hold, slots)):
        return  # the same terms again would let a second job in
    if not any(slot.flag("HealerQuarantine") for slot in slots):  # a new startd, with new files
        (policy,) = probes.ask(_policy(node))
        if obstacle := against_flag(policy, slots):
            raise CallError(Failure.ERROR, obstacle)
    starts = int(max(slot.count("JobStarts") for slot in slots)) if hold.admitted else None
    values = marks.flag(hold, time.time() + node.ad.skew, starts)
    commands.update_machine_ad(node.ad.address, values)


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


def _is_fenced_off(move: Move, situation: Situation) -> bool:
    """Behind a fence the evidence grows old. The fence's trial notices when the fault is over,
    while this quarantine would have no trial."""
    scope = move.finding.scope
    if not scope or move.order or move.finding.kind in probation.TRIED:
        return False
    fences = (hold.fence for hold in situation.history.fences if hold.probation)
    return any(fence and fence.scope.includes(scope) for fence in fences)


def _too_many_out(move: Move, situation: Situation, planned: Sequence[Move]) -> Iterator[Block]:
    """The nodes that people have closed and those that healer has closed each have that share."""
    share = situation.limits.quarantine_share
    most = max(1 if share else 0, int(share * situation.nodes))
    ordered = {hold.target.name for hold in situation.history.closures if hold.ordered_by}
    out = situation.quarantined & ordered if move.order else situation.quarantined - ordered
    if len(out) + len(planned) >= most:
        text = (
            f"at most {most:,} of the pool's {amount(situation.nodes, 'node')} may be closed at "
            "one time"
        )
        yield Block(Reason.POOL_SHARE, text, risks=("quarantine_share",))
    if situation.serving - len(planned) <= 1:
        text = "no other node of the pool still takes jobs"
        yield Block(Reason.POOL_SHARE, text, risks=("the last node",))


def _needed_by_jobs(node: Party, situation: Situation, planned: Sequence[Move]) -> Iterator[Block]:
    offer = situation.answer.get(_sole_offer(node, situation))
    if offer and offer.failure:
        yield Block(Reason.NO_RECHECK, f"it is unknown whether jobs need this node: {offer.text}")
    closing = {move.target.ad.name.partition("@")[2] for move in planned}
    for job in offer.ads if offer else ():
        if set(job.texts("Elsewhere")) <= closing:
            text = f"job {job.job_id} on {job.name} waits for something that no other node offers"
            yield Block(Reason.POOL_SHARE, text, risks=("waiting jobs",))
            break


def _cannot_be_closed(move: Move, situation: Situation) -> Iterator[Block]:
    node = move.target
    policy = situation.record(_policy(node))
    if not policy:
        yield Block(Reason.NO_RECHECK, "the startd did not say what its START is")
    elif obstacle := against_flag(policy):
        if node.ad.flag("Draining"):
            yield Block(Reason.NO_DROP_IN, "someone else is already draining the node")
        elif (host := situation.host(node)).busy and node.name not in host.idle_nodes:
            yield Block(Reason.NO_DROP_IN, obstacle)
        elif _has_a_fence_next(move, situation):
            yield Block(
                Reason.NO_DROP_IN,
                "healer's flag cannot close this node, and a fence is safer than a drain",
            )


def _has_a_fence_next(move: Move, situation: Situation) -> bool:
    able = situation.schedds and all(PUBLISHED in schedd.ad for schedd in situation.schedds)
    return bool(able and move.finding.scope) and any(s.action == "fence" for s in move.policy.steps)
