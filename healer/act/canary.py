"""`canary`: run a small test job on one node, to settle a lead or to see that it is mended.

It cures nothing. Its result comes back with all other outcomes, where `analysis/canaries.py` and
the quarantine's trial read it.
"""

import re
import time
from collections.abc import Iterator, Sequence

from healer.act.base import Action, Readiness, look, same, unfit
from healer.analysis import canaries, ends
from healer.condor import attempts, canary, queue_rights, workers
from healer.decide.rules import Aim
from healer.decide.situation import canary_schedd
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.outcomes import End, Outcome
from healer.model.probes import Ask, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot

_AT_A_TIME = 10
_NO_PROGRAM = re.compile(r"Failed to execute '(/[A-Za-z0-9_./+-]+)'.*\(errno=2\b")
_IN_SCRATCH = re.compile(r"/dir_\d+/")


def rights(situation: Situation) -> Iterator[Probe]:
    if situation.canary_schedd:
        yield Probe(Ask.QUEUE_RIGHTS, situation.canary_schedd.ad.address)


def our_account(situation: Situation) -> Ad:
    """What the test job's schedd says of healer; empty if there is none, or it has not answered."""
    return next(map(situation.record, rights(situation)), Ad())


def _on(node: Party) -> str:
    startd = quote(node.ad.name.partition("@")[2] or node.ad.name)
    return f"splitSlotName(TARGET.Name)[1] =?= {startd}"


def _lacking(finding: Finding) -> list[str]:
    """The programs that a node was proven to lack. Of a lead's, the user may have deleted one."""
    named = (_NO_PROGRAM.search(evidence.text) for evidence in finding.evidence if not finding.lead)
    return sorted({found[1] for found in named if found and not _IN_SCRATCH.search(found[1])})


class Canary(Action):
    name = "canary"
    promise = "no running job is touched"
    only_tests = True
    passes_storm = True
    takes_time = True

    def is_set_up(self, limits: Limits) -> bool:
        return bool(limits.canary_schedd)

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        return rights(situation)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        node = situation.host(party).startd_of(party)
        if not situation.canary_schedd:
            return unfit(f"the schedd {situation.limits.canary_schedd} is not in the pool")
        if not node:
            return unfit("the subject is not a node")
        hold = next((hold for hold in situation.history.closures if hold.target == node), None)
        if hold and (hold.admitted or not hold.admits):
            return unfit(
                "it is on trial" if hold.admitted else "its quarantine lets no test job in"
            )
        if not (hold or finding.lead):
            return unfit("the fault is proven, and the node is not closed")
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
            yield Block(Reason.ONE_AT_A_TIME, f"{_AT_A_TIME} test jobs are under way")

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return []

    def recheck(self, move: Move, situation: Situation) -> None:
        same(move.target.ad, look(move.target, move, situation), "DaemonStartTime")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        assert situation.canary_schedd
        schedd, file = situation.canary_schedd.ad.address, situation.limits.canary_submit
        canary.submit(schedd, file, move.target.name, _on(move.target), _lacking(move.finding))
        # Its failure would close the node, so it must be shown that it can pass.
        if move.finding.lead and canaries.CONTROL not in our_account(situation).texts("Canaries"):
            canary.submit(schedd, file, canaries.CONTROL, f"!({_on(move.target)})")

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        ran = canaries.on_node(snapshot, attempt.target.name, attempt.time)
        return ran[0].ended if ran else None

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        if not limits.canary_schedd:
            gain = "would settle suspicions, and open a repaired node within minutes"
            return [Readiness(f"No test job is set up. With `canary_schedd`, one {gain}.")]
        if not (schedd := canary_schedd(snapshot, limits.canary_schedd)):
            text = f"The pool has no schedd named {limits.canary_schedd}."
            return [Readiness(text, "Set `canary_schedd` to a name in `condor_status -schedd`.")]
        if not (account := queue_rights.read(schedd.ad.address)).text("User"):
            return [Readiness(f"healer may not submit to {schedd.name}.", account.text("Lacks"))]
        return [_tried(schedd, limits.canary_submit, account.text("User"))]


def _tried(schedd: Party, file: str, user: str) -> Readiness:
    address = schedd.ad.address
    try:
        cluster = canary.submit(address, file, canaries.CONTROL, "true")
    except workers.CallError as error:
        fix = f"{schedd.name} needs an account for {user}, and its submit rules must admit the job."
        return Readiness(f"The test job could not be submitted: {error}", fix)
    while (result := _result(schedd, cluster)) is None and workers.time_left() > 4:
        time.sleep(1)
    if result and result.end is End.WELL:
        return Readiness(f"A test job from {schedd.name} passed on {result.node}.")
    canary.remove(address, cluster)
    if result:
        text = f"The test job failed on {result.node}: {result.reason or 'it was evicted'}."
        return Readiness(text, "Check `canary_submit`, and that node.")
    text = f"{schedd.name} took a test job, which had not run when `timeout` was over."
    return Readiness(text, "If the pool is not full, try again with HEALER_TIMEOUT=3m.")


def _result(schedd: Party, cluster: int) -> Outcome | None:
    address, since = schedd.ad.address, time.time() + schedd.ad.skew - 600
    queued = attempts.queued(address, f"ClusterId == {cluster}", 1)
    jobs = queued or attempts.finished(address, since, 500) or ()
    for job in (job for job in jobs if job.count("ClusterId") == cluster and ends.slot_of(job)):
        result = ends.outcome(job, schedd.name, ends.slot_of(job), 0)
        return None if result.end is End.RUNNING else result
    return None
