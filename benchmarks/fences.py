"""What fences cost a schedd with 100,000 idle jobs, while it negotiates and starts jobs.

The schedd has HTCondor's default timers but a negotiation cycle every 20 s. It is measured without
the access point's file, with the file, and with 200 fences. Its children count too, except the
shadows.
"""

import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.scale import Target
from healer.condor import fences
from healer.matching.fences import for_schedd
from healer.model.fences import Fence, description
from healer.model.scope import Scope
from testbed import Pool, roles, wait_for

FENCES, JOBS, CLUSTERS = 200, 100_000, 100
_WATCHED = 80  # seconds, for each of the three
_USERS = ("alice", "bob", "carol")
_CONFIG = {"MAX_JOBS_PER_OWNER": 1_000_000, "NEGOTIATOR_INTERVAL": 20}


def on_a_long_queue(_slots: int) -> Iterator[Target]:
    with Pool(hosts=("cm", "ep1", "ep2"), config=_CONFIG, timers={}) as pool:
        for number in range(CLUSTERS):
            user, memory = _USERS[number % len(_USERS)], 128 + number
            pool.submit(10, JOBS // CLUSTERS, user=user, request_memory=memory, log="/dev/null")
        plain = _cpu_share(pool)
        roles.apply(pool, "ap", "access-point")
        pool.start("cm")
        wait_for(lambda: _published(pool) == 0, 300, "the schedd's cron job")
        ready = _cpu_share(pool)
        address = pool.ads("schedd")[0]["MyAddress"]
        users = [pool.user(name) for name in _USERS]
        command = [sys.executable, "-m", __name__, address, pool.host("ep1").fqdn, *users]
        subprocess.run(command, env=pool.env, check=True)
        wait_for(lambda: _published(pool) == FENCES, 120, "the fences")
        fenced = _cpu_share(pool)
    print(f"  of one core: {plain:.1%} without the file, {ready:.1%} with it, {fenced:.1%} fenced")
    yield Target(f"the schedd's CPU with {FENCES} fences, against none", fenced / ready, 1.2)


def _published(pool: Pool) -> int | None:
    said = pool.tool("condor_status", "-schedd", "-af", "HealerFences").split()
    return None if said == ["undefined"] or not pool.ads("schedd") else len(said)


def _cpu_share(pool: Pool) -> float:
    def used() -> float:
        schedd = pool.host("ap").process("schedd")
        crons = [child for child in schedd.children() if "publish" in child.name()]
        return float(sum(schedd.cpu_times()[:2]) + sum(sum(c.cpu_times()[:4]) for c in crons))

    time.sleep(20)
    before = used()
    time.sleep(_WATCHED)
    return (used() - before) / _WATCHED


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
