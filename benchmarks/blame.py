"""A simulation of the blame alone: a full pool, a week of untidy work, and some bad nodes.

    python -m benchmarks.blame --nodes 1000 --days 7 --seed 1

A slot that is free takes the next job of some user's current cluster, so jobs that fail at once
stream through single nodes, as they do in a real pool. A node that is blamed is mended at once.

Some healthy nodes are much faster or slower than the rest, and some lack what one user's jobs need.
One user lies: that user's jobs claim to fail on a few healthy nodes, for a fault of the node.
"""

import heapq
import random
import sys
from collections import deque
from dataclasses import dataclass, field

import click

from healer.analysis.contrast import Contrast
from healer.model.outcomes import WINDOW, End, Fault, Outcome
from healer.model.words import DAY, HOUR, span
from healer.observe.outcomes import MOST
from healer.parties.suspects import Suspects

_CORES, _USERS = 8, 25
_LOOK_EVERY = 900
_FAULT_LASTS = 12 * HOUR  # unless it is found
_PACES = (1 / 15, 4, *[1] * 18)  # how long a node takes for a job, against the usual
_LIAR, _FUSSY = "user0", "user1"
_LIED_ABOUT, _LACKING = 7, 13  # every so many nodes


@dataclass
class _Cluster:
    id: int
    user: str
    left: int
    single: bool  # a DAG: each job is a cluster of its own
    lasts: float
    fails_after: float
    calm: float  # the share of its jobs that fail outside a burst
    bursts: float  # the chance that a burst begins at a job
    burst: int = 0  # jobs left in the present one
    in_burst: float = 1
    proc: int = 0
    retries: deque[tuple[int, int]] = field(default_factory=deque)


@dataclass(frozen=True)
class _Fault:
    began: float
    share: float
    after: float  # seconds until a job fails


@dataclass
class Result:
    jobs: int = 0
    own_failures: int = 0
    wrongly_blamed: list[str] = field(default_factory=list)
    users_fenced: int = 0  # times that an honest user was kept off a node that was good for them
    faults: int = 0
    found_after: list[float] = field(default_factory=list)


class _Pool:
    def __init__(self, nodes: int, seed: int, own_share: float, faults: dict[str, _Fault]) -> None:
        self._chance, self._own_share, self.faults = random.Random(seed), own_share, faults
        self._ids, self._pace = 0, {f"node{n}": self._chance.choice(_PACES) for n in range(nodes)}
        self._clusters = [self._cluster(f"user{n}") for n in range(_USERS)]
        self._free = [
            (self._chance.uniform(1, HOUR), f"node{n}", core, -1)
            for n in range(nodes)
            for core in range(_CORES)
        ]
        heapq.heapify(self._free)
        self.attempts: deque[Outcome] = deque()
        self.result = Result(faults=len(faults))

    def _cluster(self, user: str) -> _Cluster:
        chance, self._ids = self._chance, self._ids + 1
        share = min(0.95, self._own_share * chance.choice([0, 0.2, 0.5, 1, 1, 3.3]))
        lasts = chance.choice([300, 900, 1800, 3600, 7200])
        return _Cluster(
            *(self._ids, user, chance.choice([10, 50, 200, 1000, 3000]), chance.random() < 0.2),
            lasts=lasts,
            fails_after=chance.choice([1, 5, 30, 120, lasts / 2]),
            calm=share / 3,
            bursts=share * 2 / 3 / 24,
        )

    def run_until(self, end: float) -> None:
        while self._free[0][0] < end:
            now, node, core, user = heapq.heappop(self._free)
            if user < 0 or self._chance.random() < 0.3:  # else the claim is used again
                user = self._chance.randrange(_USERS)
            attempt = self._start(user, node, now)
            self.attempts.append(attempt)
            heapq.heappush(self._free, (attempt.ended + 1, node, core, user))

    def _start(self, user: int, node: str, now: float) -> Outcome:
        chance, cluster = self._chance, self._clusters[user]
        if not (cluster.left or cluster.retries):
            cluster = self._clusters[user] = self._cluster(cluster.user)
        if cluster.retries:
            (proc, number), own = cluster.retries.popleft(), True
        else:
            proc, number, own = cluster.proc, 1, self._is_bad(cluster)
            cluster.proc, cluster.left = proc + 1, cluster.left - 1
            self.result.jobs += 1
            self.result.own_failures += own
        if own and cluster.id % 4 == 0 and number < 4:
            cluster.retries.append((proc, number + 1))
        fault = self.faults.get(node)
        hit = fault and 0 < now - fault.began < _FAULT_LASTS and chance.random() < fault.share
        life = (cluster.fails_after if own else cluster.lasts) * self._pace[node]
        life = fault.after if fault and hit else 2 if fails_there(cluster.user, node) else life
        job = (cluster.id * 10_000 + proc, 0) if cluster.single else (cluster.id, proc)
        end = End.FAILED if own or hit or fails_there(cluster.user, node) else End.WELL
        why = Fault.NODE if cluster.user == _LIAR and end is End.FAILED else Fault.UNKNOWN
        ended = now + life * chance.uniform(0.5, 1.5)
        return Outcome("ap", *job, number, node, cluster.user, cluster.id, now, ended, end, why)

    def _is_bad(self, cluster: _Cluster) -> bool:
        chance = self._chance
        if not cluster.burst and chance.random() < cluster.bursts:
            cluster.burst = chance.choice([5, 15, 30, 70])
            cluster.in_burst = chance.choice([0.6, 0.9, 1, 1])
        if cluster.burst:
            cluster.burst -= 1
            return chance.random() < cluster.in_burst
        return chance.random() < cluster.calm

    def record(self, now: float) -> list[Outcome]:
        """What healer would know: the attempts that have ended, and those that run."""
        while self.attempts[0].ended < now - WINDOW or len(self.attempts) > MOST:
            self.attempts.popleft()
        return [
            each if each.ended <= now else each._replace(end=End.RUNNING, ended=now)
            for each in self.attempts
        ]


def fails_there(user: str, node: str) -> bool:
    every = {_LIAR: _LIED_ABOUT, _FUSSY: _LACKING}.get(user)
    return bool(every and int(node.removeprefix("node")) % every == 0)


def simulate(nodes: int, days: float, seed: int, own_share: float, bad: int) -> Result:
    """`own_share` of the jobs fail by their own fault, and `bad` nodes break once each."""
    chance = random.Random(f"faults {seed}")
    faults = {
        f"node{n}": _Fault(
            chance.uniform(2 * HOUR, days * DAY - _FAULT_LASTS),
            chance.choice([0.5, 0.6, 0.8, 1]),
            chance.choice([1, 10, 35, 300]),
        )
        for n in chance.sample(range(nodes), bad)
    }
    pool, since = _Pool(nodes, seed, own_share, faults), {f"node{n}": 0.0 for n in range(nodes)}
    fenced = set()
    for now in range(HOUR, int(days * DAY), _LOOK_EVERY):
        pool.run_until(now)
        record = pool.record(now)
        ended = Contrast(each for each in record if each.end is not End.RUNNING)
        known = ended.with_more(each for each in record if each.end is End.RUNNING)
        for found in Suspects.among(ended, since).blames(known):
            node = found.subject.name
            is_bad = node in faults and faults[node].began < now
            if not found.is_proven or found.over:
                continue
            if users := found.scope.users:
                honest = (user for user in users if user != _LIAR and not fails_there(user, node))
                fenced |= {(user, node) for user in honest if not is_bad}
                continue
            since[node] = now
            if is_bad:
                pool.result.found_after.append(now - faults.pop(node).began)
            else:
                pool.result.wrongly_blamed.append(f"{node} at {now}")
    pool.result.users_fenced = len(fenced)
    return pool.result


@click.command()
@click.option("--nodes", default=1000, show_default=True)
@click.option("--days", default=7.0, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--own-share", default=0.3, show_default=True)
@click.option("--bad", default=100, show_default=True, help="Nodes that break.")
def main(nodes: int, days: float, seed: int, own_share: float, bad: int) -> None:
    """Exits 1 if a healthy node was blamed, or fewer than 95% of the bad ones."""
    result = simulate(nodes, days, seed, own_share, bad)
    found = sorted(result.found_after)
    click.echo(f"{result.jobs:,} jobs, {result.own_failures / result.jobs:.0%} bad by themselves")
    click.echo(f"healthy nodes blamed: {len(result.wrongly_blamed)} {result.wrongly_blamed[:5]}")
    click.echo(f"an honest user was kept off a healthy node: {result.users_fenced} times")
    median = f", after {span(found[len(found) // 2])} at the median" if found else ""
    click.echo(f"bad nodes blamed: {len(found)} of {result.faults}{median}")
    sys.exit(bool(result.wrongly_blamed) or len(found) < 0.95 * result.faults)


if __name__ == "__main__":
    main()
