"""What the access point's file and 200 fences cost a schedd with 100,000 idle jobs.

Three pools run side by side, so that the machine's load is the same for all: one as HTCondor
installs it, one with the file, and one with the file and the fences. They negotiate every 20 s and
start jobs. The cron job that publishes the fences counts too.
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.scale import Target
from healer.condor import fences
from healer.matching.fences import for_schedd
from healer.model.fences import Fence, description
from healer.model.scope import Scope
from testbed import Pool, roles, wait_for

FENCES, JOBS, CLUSTERS = 200, 100_000, 100
_WATCHED, _TO_SETTLE = 180, 20  # seconds
_USERS = ("alice", "bob", "carol")
_CONFIG = {"MAX_JOBS_PER_OWNER": 1_000_000, "NEGOTIATOR_INTERVAL": 20}


def on_a_long_queue(_slots: int) -> Iterator[Target]:
    with _pool(file=False) as plain, _pool(file=True) as ready, _pool(file=True) as fenced:
        pools = [plain, ready, fenced]
        address = fenced.ads("schedd")[0]["MyAddress"]
        users = [fenced.user(name) for name in _USERS]
        command = [sys.executable, "-m", __name__, address, fenced.host("ep1").fqdn, *users]
        subprocess.run(command, env=fenced.env, check=True)
        with ThreadPoolExecutor() as threads:
            list(threads.map(_fill, pools))
        wait_for(lambda: _published(fenced) == FENCES, 120, "the fences")
        time.sleep(_TO_SETTLE)
        no_file, no_fence, with_fences = _cpu_shares(pools)
    print(f"  of one core: {no_file:.2%} without the file, {no_fence:.2%} with it, ", end="")
    print(f"{with_fences:.2%} with the fences too")
    print(f"  the file and the fences together: {with_fences / no_file:.2g} times as much")
    what = f"the schedd's CPU with {FENCES} fences, against the file alone"
    yield Target(what, with_fences / no_fence, 1.2)


def _pool(*, file: bool) -> Pool:
    pool = Pool(hosts=("cm", "ep1", "ep2"), config=_CONFIG, timers={})
    if file:
        roles.apply(pool, "ap", "access-point")
    return pool


def _fill(pool: Pool) -> None:
    for number in range(CLUSTERS):
        user, memory = _USERS[number % len(_USERS)], 128 + number
        pool.submit(10, JOBS // CLUSTERS, user=user, request_memory=memory, log="/dev/null")


def _published(pool: Pool) -> int | None:
    said = pool.tool("condor_status", "-schedd", "-af", "HealerFences").split()
    return None if said == ["undefined"] or not pool.ads("schedd") else len(said)


def _cpu_shares(pools: list[Pool]) -> list[float]:
    began, before = time.monotonic(), [_cpu_time(pool) for pool in pools]
    time.sleep(_WATCHED)
    lasted = time.monotonic() - began
    return [(_cpu_time(pool) - then) / lasted for pool, then in zip(pools, before, strict=True)]


def _cpu_time(pool: Pool) -> float:
    schedd = pool.host("ap").process("schedd")
    seconds = float(sum(schedd.cpu_times()[:2]))
    for child in schedd.children():
        with contextlib.suppress(psutil.NoSuchProcess):  # a shadow that has just ended
            cron = [child, *child.children(recursive=True)] if "publish" in child.name() else []
            seconds += sum(sum(each.cpu_times()[:4]) for each in cron)
    return seconds


def _scopes(node: str, users: list[str]) -> Iterator[Scope]:
    """Every kind. All concern the queue's users, and the first keeps one off a real node."""
    yield Scope(users=(users[0],), nodes=(node,))
    for number in range(1, FENCES):
        nodes, user = (f"node{number}.pool.test",), (users[number % len(users)],)
        kinds = (
            *(Scope(users=user, nodes=nodes), Scope(nodes=nodes)) * 3,
            Scope(needs="container", nodes=nodes),
            Scope(needs="GPU", nodes=nodes),
            Scope(site=f"site{number}"),
            Scope(server=f"data{number}.pool.test"),
        )
        yield kinds[number % len(kinds)]


def _write(address: str, node: str, *users: str) -> None:
    for number, scope in enumerate(_scopes(node, list(users))):
        fence = Fence(f"f-{number}", scope, int(time.time()) + 3600, "bench", admits="healer@x")
        fences.put(address, fence.id, for_schedd(fence, "", 0), description(fence))


if __name__ == "__main__":
    _write(*sys.argv[1:])
