"""Like jobs take several times as long on one node as on the others.

A node that is merely older is not slow: it is allowed what its benchmark says.
"""

from collections.abc import Iterator
from itertools import takewhile
from statistics import median_high, median_low

from healer.analysis.attempts import Attempts
from healer.analysis.contrast import follows
from healer.analysis.durations import usual
from healer.analysis.recurrence import grouped
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Party
from healer.model.outcomes import End, Outcome
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.words import span
from healer.parties import accounts
from healer.parties import job_thresholds as limits
from healer.parties.attribution import as_faults, slates
from healer.parties.proofs import Blame, Proof, only_users

_ADVICE = (
    "On the node, run `top` and `vmstat 1 5`, and look for other processes, swapping and slow "
    "disks or mounts. Also check the CPU's temperature and frequency."
)


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    nodes = snapshot.once(Attempts).ended.on_node.keys() & snapshot.nodes.keys()
    found = (_blame(snapshot, node) for node in sorted(nodes))
    for blame in as_faults(snapshot, [each for each in found if each]):
        summary = f"{accounts.figures(blame, 'were slow')}. The last {blame.failures[-1].reason}."
        yield accounts.finding(snapshot, blame, Kind.SLOW_NODE, "long-runtimes", summary, _ADVICE)


def _blame(snapshot: Snapshot, node: str) -> Blame | None:
    like, record = snapshot.digest(usual), snapshot.once(Attempts).ended.on_node[node]
    mips = snapshot.nodes[node][0].count("Mips")
    times = limits.SLOW_TIMES * max(1, snapshot.view(_usual_mips) / mips if mips else 1)

    def seconds(job: Outcome) -> float:
        return like[job.work].seconds_beside(node) or 0

    def is_slow(job: Outcome) -> bool:
        return job.runtime > times * seconds(job) + limits.UNDER_WAY_SECONDS

    well = (e for e in reversed(record) if e.end is End.WELL and e.work in like)
    known = (e for e in well if like[e.work].seconds_beside(node) is not None)
    slow = list(takewhile(is_slow, known))[::-1]
    if len(slow) < limits.FEW_JOBS:
        return None
    since = slates(snapshot, [node]).get(node, snapshot.time)
    beside = {work: like[work].beside(node) for work in {each.work for each in slow}}
    # Where some like jobs are as long on other nodes, they differ by design.
    even = {w for w, jobs in beside.items() if len(jobs) >= limits.FEW_JOBS and _are_even(jobs)}
    slow = [each for each in slow if each.ended > since and each.work in even]
    if not slow or snapshot.time - slow[-1].ended > max(limits.QUIET_SECONDS, 2 * slow[-1].lived):
        return None
    twins = [each for each in slow[-limits.FAILED_JOBS :] if like[each.work].has_twin(each)]
    apart = any(follows(e, slow[0]) and follows(slow[-1], e) for e in beside[slow[0].work])
    if len(twins) < limits.FEW_JOBS and not (apart and len(slow) >= limits.FAILED_JOBS):
        return None
    victims = [
        e._replace(reason=f"took {span(e.runtime)}, against {span(seconds(e))} on other nodes")
        for e in slow
    ]
    scope = Scope(only_users(slow, limits.WITNESS_JOBS), nodes=(node,))
    return Blame(Party("startd", node), scope, Proof.CONTRAST, victims)


def _are_even(jobs: list[Outcome]) -> bool:
    """On each node that has run several, so that another slow node does not hide this one."""
    for own in grouped(jobs, lambda each: each.node).values():
        runtimes = [each.runtime for each in own]
        if max(runtimes) > limits.SLOW_TIMES * median_low(runtimes) + limits.UNDER_WAY_SECONDS:
            return False
    return True


def _usual_mips(slots: tuple[Ad, ...]) -> float:
    return median_high([slot.count("Mips") for slot in slots if "Mips" in slot] or [0])


KIND = Traits(Kind.SLOW_NODE, causes=("long-runtimes", accounts.MANY_NODES), reads=("Mips",))
