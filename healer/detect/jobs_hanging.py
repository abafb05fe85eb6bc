"""Jobs on a node use no processor and do not end, while like jobs on other nodes do.

That is what a hung mount looks like. The schedds name the jobs that are long overdue, and their
startd says whether they are at work, since a queue's figure for that may be 15 minutes old.
"""

import math
from collections.abc import Iterator, Sequence

from healer.analysis.attempts import Attempts, like_jobs
from healer.analysis.contrast import follows
from healer.analysis.durations import Usual, usual
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits
from healer.model.findings import Finding, Kind, Party
from healer.model.jobs import IS_RUNNING
from healer.model.outcomes import End, Outcome
from healer.model.probes import Ask, Probe
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.words import span
from healer.parties import accounts
from healer.parties import job_thresholds as limits
from healer.parties.attribution import as_faults
from healer.parties.proofs import Blame, Proof, only_users

_WORKS, _JOBS, _NODES = 50, 300, 30  # that are asked about in one pass
_USE = ("CPUsUsage", "CondorLoadAvg")  # of a slot
_AT_WORK = "TransferringOutput =!= true && (JobCurrentReconnectAttempt ?: 0) == 0"


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    latest = sorted(snapshot.digest(usual).values(), key=lambda like: -like.jobs[-1].ended)
    for name, own in grouped(latest, lambda like: like.jobs[0].schedd).items():
        if (queue := snapshot.queues.get(name)) and queue.running and name in snapshot.schedd:
            overdue = " || ".join(
                f"JobCurrentStartDate < {queue.time - _allowed(like):.0f} && {like_jobs(like.jobs)}"
                for like in own[:_WORKS]
            )
            constraint = f"{IS_RUNNING} && ({overdue}) && {_AT_WORK}"
            yield Probe(Ask.ATTEMPTS, snapshot.schedd[name].address, constraint, limit=_JOBS)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return (_slots(snapshot, node) for node in _overdue(snapshot))


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    found = (_blame(snapshot, node, jobs) for node, jobs in _overdue(snapshot).items())
    for blame in as_faults(snapshot, [each for each in found if each]):
        summary = (
            f"{accounts.figures(blame, 'have hung')}, for up to "
            f"{span(blame.failures[0].runtime)}: they use no CPU time, and "
            f"{blame.failures[0].reason}."
        )
        advice = (
            f"{accounts.on_the_node(blame)}, run `ps -eo stat,wchan,cmd` to see what the jobs wait "
            "for. It is often a mount or a server that does not answer. healer does not stop them."
        )
        yield accounts.finding(snapshot, blame, Kind.JOBS_HANGING, "no-progress", summary, advice)


def _allowed(like: Usual) -> float:
    return limits.OVERDUE_TIMES * like.longest + limits.OVERDUE_SECONDS


def _slots(snapshot: Snapshot, node: str) -> Probe:
    return Probe(Ask.SLOTS, snapshot.nodes[node][0].address, 'Activity == "Busy"', _USE)


def _late(snapshot: Snapshot) -> list[Outcome]:
    like, running = snapshot.digest(usual), snapshot.once(Attempts).running
    known = (e for e in running if e.ran and e.work in like and e.node in snapshot.nodes)
    late = (each for each in known if each.runtime > _allowed(like[each.work]))
    return sorted(late, key=lambda each: (each.started, each.job))


def _overdue(snapshot: Snapshot) -> dict[str, list[Outcome]]:
    """By node, where there are enough. Jobs whose like both end and stay on one node are left out:
    those differ in length by design."""
    known, ordered = snapshot.once(Attempts), snapshot.once(_late)
    first = {(each.node, each.work): each for each in reversed(ordered)}
    uneven = {
        work
        for (node, work), hung in first.items()
        for each in known.ended.on_node.get(node, ())
        if each.work == work and each.end is End.WELL and each.started > hung.started + 1
    }
    by_node = grouped((each for each in ordered if each.work not in uneven), lambda e: e.node)
    ours = [node for node in by_node if not snapshot.nodes[node][0].foreign]
    enough = [node for node in ours if len(by_node[node]) >= limits.FEW_JOBS]
    return {node: by_node[node] for node in enough[:_NODES]}


def _blame(snapshot: Snapshot, node: str, overdue: Sequence[Outcome]) -> Blame | None:
    like, slots = snapshot.digest(usual), snapshot.answer(_slots(snapshot, node)) or ()
    idle = {s.text("JobId") for s in slots if min(map(s.count, _USE)) < limits.IDLE_CORES}
    hung = [e for e in overdue if f"{e.cluster}.{e.proc}" in idle and like[e.work].beside(node)]
    # Jobs that sleep may have been told to sleep for longer. Not so if their like compute.
    sure = [e for e in hung if like[e.work].has_twin(e) or _computes(like[e.work])]
    sure = hung if _is_no_chance(snapshot, hung) else sure
    is_proven = len(sure) >= limits.FEW_JOBS
    if not is_proven:
        sure = [e for e in hung if any(follows(other, e) for other in like[e.work].beside(node))]
    if len(sure) < limits.FEW_JOBS:
        return None
    reason = f"similar jobs on other nodes end within {span(max(1, like[sure[0].work].longest))}"
    scope = Scope(only_users(sure, limits.WITNESS_JOBS), nodes=(node,))
    proof, victims = (
        Proof.CONTRAST if is_proven else Proof.NONE,
        [e._replace(reason=reason) for e in sure],
    )
    return Blame(Party("startd", node), scope, proof, victims)


def _is_no_chance(snapshot: Snapshot, hung: Sequence[Outcome]) -> bool:
    """Unlike jobs are overdue on this node, and too few are on others for that to be chance."""
    nodes, here = len(snapshot.once(Attempts).ended.on_node), len(hung)
    if len({each.work for each in hung}) < limits.WITNESS_JOBS:
        return False
    ways = math.comb(len(snapshot.once(_late)), here)
    return math.log(ways) - (here - 1) * math.log(nodes) < math.log(limits.BY_CHANCE_SHARE)


def _computes(like: Usual) -> bool:
    cpu, runtime = sum(each.cpu for each in like.jobs), sum(each.runtime for each in like.jobs)
    return cpu > limits.WORKING_CORES * runtime


KIND = Traits(Kind.JOBS_HANGING, causes=("no-progress", accounts.MANY_NODES), depth=110)
