"""`canary`: run a small test job on one node, to settle a lead or to see that it is mended.

It cures nothing. Its result comes back with all other outcomes, where `analysis/canaries.py` and
the quarantine's trial read it.
"""

from collections.abc import Iterator, Sequence

from healer.act.base import Action, Readiness, look, same, unfit
from healer.act.canary import checkup, harm, kind
from healer.analysis import canaries
from healer.condor import canary
from healer.decide.rules import Aim
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.parties.job_thresholds import FAILED_JOBS

_AT_A_TIME = 10


def rights(situation: Situation) -> Iterator[Probe]:
    if situation.canary_schedd:
        yield Probe(Ask.QUEUE_RIGHTS, situation.canary_schedd.ad.address)


def our_account(situation: Situation) -> Ad:
    """What the test job's schedd says of healer; empty if there is none, or it has not answered."""
    return next(map(situation.record, rights(situation)), Ad())


def _closure(node: Party | None, situation: Situation) -> Hold | None:
    return next((hold for hold in situation.history.closures if hold.target == node), None)


def _is_busy(node: Party, situation: Situation) -> bool:
    host = situation.host(node)
    return host.busy and node.name not in host.idle_nodes


def _risk(node: Party, situation: Situation) -> Block | None:
    """What a test job on one of the node's free slots might cost the jobs on the others."""
    if not _is_busy(node, situation):
        return None
    if not (policy := situation.record(harm.policy_of(node))):
        return Block(Reason.NO_RECHECK, "the node runs jobs, and healer could not read its policy")
    if felt := harm.felt_by_neighbours(policy):
        return Block(Reason.HARM, f"{felt}, so a test job might stop one of its running jobs")
    return None


def _last_test(node: Party, situation: Situation) -> Attempt | None:
    return next(reversed(situation.history.attempts_on(Canary.name, f"startd {node.name}")), None)


def _is_due(node: Party, situation: Situation) -> bool:
    last = _last_test(node, situation)
    return not last or situation.time >= last.time + last.wait


def _has_passed(node: Party, finding: Finding, situation: Situation) -> bool:
    """The last test job passed, and too few jobs have failed since to call for another."""
    if not (last := _last_test(node, situation)) or not last.passed:
        return False
    since = sum(victim.started >= last.time for victim in finding.victims)
    return bool(finding.victims) and since < FAILED_JOBS


def _misses_the_fault(node: Party, hold: Hold, situation: Situation) -> bool:
    """It has passed since the node failed its trial, and no repair has followed."""
    last = _last_test(node, situation)
    return bool(last and last.passed and last.time >= hold.relapsed > hold.repaired)


class Canary(Action):
    name = "canary"
    promise = "no running job is touched"
    only_tests = True
    passes_storm = True
    takes_time = True

    def is_set_up(self, limits: Limits) -> bool:
        return bool(limits.canary_schedd)

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        yield from rights(situation)
        node = situation.host(finding.subject).startd_of(finding.subject)
        if not node or node.ad.foreign or isinstance(self.aim(finding, node, situation), Block):
            return
        if _is_due(node, situation):
            nodes = (node, *(() if _closure(node, situation) else situation.control_nodes))
            yield from (harm.policy_of(each) for each in nodes if _is_busy(each, situation))

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        node = situation.host(party).startd_of(party)
        if not situation.canary_schedd:
            return unfit(f"the schedd {situation.limits.canary_schedd} is not in the pool")
        if not node:
            return unfit("this problem is not on one node")
        hold = _closure(node, situation)
        if hold and (hold.admitted or not hold.admits):
            return unfit(
                "the node is already being tested with real jobs"
                if hold.admitted
                else "the node is closed to test jobs too"
            )
        if hold and _misses_the_fault(node, hold, situation):
            return unfit("the test job passes there, although real jobs fail")
        if not hold and not canaries.could_settle(finding):
            return unfit("the problem is already proven, and the node is not closed")
        if not hold and _has_passed(node, finding, situation):
            return unfit("a test job has passed there")
        return Aim(node, f"startd {node.name}")

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        account = our_account(situation)
        pending = account.texts("Canaries")
        if not account:
            yield Block(Reason.NO_RECHECK, "the test job's schedd did not answer")
        elif not account.text("User"):
            yield Block(Reason.NOT_AUTHORIZED, f"healer may not submit: {account.text('Lacks')}")
        elif move.target.name in pending:
            yield Block(Reason.ONE_AT_A_TIME, "its last test job has not ended")
        elif len(pending) + len(planned) >= _AT_A_TIME:
            yield Block(
                Reason.ONE_AT_A_TIME, f"{_AT_A_TIME} test jobs are already running or waiting"
            )
        if risk := _risk(move.target, situation):
            yield risk

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return []

    def recheck(self, move: Move, situation: Situation) -> None:
        same(move.target.ad, look(move.target, move, situation), "DaemonStartTime")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        assert situation.canary_schedd
        account, file = our_account(situation), situation.limits.canary_submit
        sender = canary.Sender(situation.canary_schedd.ad.address, account.text("User"), file)
        closure = _closure(move.target, situation)
        needs = kind.needs(move.finding, closure, situation.pool)
        canary.submit(sender, move.target.name, canaries.on([move.target]), needs)
        # Its failure would close the node, so it must be shown that it can pass.
        if not closure and canaries.CONTROL not in account.texts("Canaries"):
            others = [node for node in situation.control_nodes if not _risk(node, situation)]
            if others:
                canary.submit(sender, canaries.CONTROL, canaries.on(others))

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        ran = canaries.on_node(snapshot, attempt.target.name, attempt.time)
        return ran[0].ended if ran else None

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        return [checkup.readiness(snapshot, limits.canary_schedd, limits.canary_submit)]
