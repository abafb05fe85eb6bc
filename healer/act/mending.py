"""What `repair` and `run` share: neither may touch a node that has a job, or could get one."""

from collections.abc import Iterator, Sequence

from healer.act.base import Action, Refused
from healer.act.quarantine import Quarantine, marks
from healer.condor import collector, probes
from healer.decide import repairs
from healer.decide.situation import is_claimed
from healer.expressions import quote
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.policies import Step
from healer.model.probes import Ask, Probe
from healer.model.repairs import RELAPSES, Repair, Stage, faults_repaired, relapsing
from healer.model.situation import Situation

CLOSED_FOR = 1800  # seconds; the cycle renews it, so a node opens by itself if healer is gone
_QUARANTINE = Quarantine()


class Mending(Action):
    mends_node = True

    def needs_empty(self, move: Move, situation: Situation) -> bool:
        raise NotImplementedError

    def closes(self, step: Step) -> bool:
        """Whether it closes an open node by itself."""
        raise NotImplementedError

    def failed_checks(self, move: Move, situation: Situation) -> tuple[str, ...]:
        """The node's checks that led to it."""
        return ()

    def closing_step(self, move: Move, situation: Situation) -> Step | None:
        needed = self.closes(move.step) and self.needs_empty(move, situation)
        if not needed or repairs.closures_on(move.target, situation):
            return None
        return Step(_QUARANTINE.name, CLOSED_FOR, approve=move.step.approve)

    def closing_questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        return iter(_QUARANTINE.questions(finding, situation))

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        if not self.needs_empty(move, situation):
            return
        yield from () if move.order else _left_to_a_person(move, situation)
        yield from _another_under_way(move, situation, planned)
        if not _is_dead(move.target, situation):
            yield from self._not_empty(move, situation)

    def _not_empty(self, move: Move, situation: Situation) -> Iterator[Block]:
        host, holds = situation.host(move.target), repairs.closures_on(move.target, situation)
        startds, closed = host.every("startd"), {hold.target for hold in holds}
        if not holds and startds and self.closes(move.step):
            closed = {host.startd_of(move.target) or startds[0]}  # it would close only that one
        if not closed:
            yield Block(Reason.NOT_APPLICABLE, "the node is not closed, so it may start a job")
        elif others := [each.name for each in startds if each not in closed]:
            yield Block(Reason.NOT_APPLICABLE, f"{others[0]} is on the same host, and is open")
        elif not holds:
            yield Block(Reason.NOT_EMPTY, "the node has to be closed first")
        elif any(hold.admitted for hold in holds):
            yield Block(Reason.NOT_EMPTY, "the node is being tested with real jobs")
        elif host.busy:
            yield Block(Reason.NOT_EMPTY, "jobs are still running there")

    def precheck(self, move: Move, situation: Situation) -> None:
        if self.needs_empty(move, situation) and _is_dead(move.target, situation):
            _ask_the_schedds(move.target.machine, situation)

    def recheck_empty(self, move: Move, situation: Situation) -> None:
        """By the startd's own word: the collector's lags."""
        if not self.needs_empty(move, situation) or _is_dead(move.target, situation):
            return
        for startd in situation.host(move.target).every("startd"):
            slots = probes.ask(Probe(Ask.SLOTS, startd.ad.address))
            if not slots or any(map(is_claimed, slots)):
                raise Refused(Reason.NOT_EMPTY, "jobs are still running there")
            if not all(map(marks.is_marked, slots)):
                raise Refused(Reason.NOT_EMPTY, "the startd does not show yet that it is closed")


def _left_to_a_person(move: Move, situation: Situation) -> Iterator[Block]:
    history, machine = situation.history, move.target.machine
    for hold in repairs.closures_on(move.target, situation):
        if hold.ordered_by and not hold.repair:
            yield Block(Reason.NOT_APPLICABLE, f"{hold.ordered_by} has closed the node by hand")
    faults = faults_repaired(history.repairs, machine, situation.time)
    if len(faults) >= RELAPSES and history.incident_id(move.finding) not in faults:
        yield Block(Reason.RELAPSING, f"{machine} {relapsing(len(faults))}")


def _another_under_way(
    move: Move, situation: Situation, planned: Sequence[Move]
) -> Iterator[Block]:
    busy = (
        each.node
        for each in situation.history.repairs
        if each.stage in (Stage.REPAIRING, Stage.TESTING) or _is_back_late(each, situation)
    )
    if move.target.machine in {each.machine for each in (*busy, *(m.target for m in planned))}:
        yield Block(Reason.ONE_AT_A_TIME, "another repair of this node is under way")


def _is_back_late(repair: Repair, situation: Situation) -> bool:
    """Its node has a new startd, and the record will say so only at the end of this pass."""
    if repair.stage is not Stage.NOT_BACK:
        return False
    startd = situation.host(repair.node).startd_of(repair.node)
    return bool(startd and startd.ad.count("DaemonStartTime") != repair.startd_started)


def _is_dead(party: Party, situation: Situation) -> bool:
    down = (each.subject for each in situation.findings if each.not_running)
    lost = (each.node for each in situation.history.repairs if each.stage is Stage.NOT_BACK)
    gone = party.type in ("startd", "host") and not situation.host(party).every("startd")
    return gone or any(
        each.machine == party.machine and each.type in ("startd", "host") for each in (*down, *lost)
    )


def _ask_the_schedds(machine: str, situation: Situation) -> None:
    """A node that does not answer may only be cut off, and its jobs may yet reconnect."""
    there = f"splitSlotName(RemoteHost)[1] =?= {quote(machine)}"
    there += f" || splitSlotName(splitSlotName(RemoteHost)[1])[1] =?= {quote(machine)}"
    for schedd in collector.query(situation.pool, "Schedd", ("Name", "MyAddress")):
        for job in probes.ask(Probe(Ask.JOBS, schedd.address, there, limit=1)):
            text = f"the node does not answer, and {schedd.name} still has job {job.job_id} there"
            raise Refused(Reason.NOT_EMPTY, text)
