"""The measurements of large pools. Each prints its figures, and yields its targets."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import psutil

from benchmarks.cost import Cost, measure, typical
from benchmarks.pools import Synthetic, synthetic
from testbed import Pool, wait_for

SHAPES, ROUNDS = 200, 3
INTERVAL, SCREEN = 60, 50  # seconds and lines
_SLOT = "Name Machine State Activity EnteredCurrentState EnteredCurrentActivity SlotType Cpus"
_SLOT += " Memory Disk RemoteUser RemoteScheddName"
_JOB = "ClusterId ProcId User JobStatus JobUniverse QDate EnteredCurrentStatus RequestCpus"
_JOB += " RequestMemory RequestDisk LastRejMatchReason NumJobStarts"
BASELINE = (
    f"condor_status -af {_SLOT}",
    f"condor_q -allusers -af {_JOB}",
    "condor_q -allusers -better-analyze:summary -constraint ProcId==0",
)


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    most: float


def against_the_tools(slots: int) -> Iterator[Target]:
    """A report on a tenth of the pool and on all of it; then with a fifth of it stuck."""
    with synthetic() as small:
        ours_small, _ = _compare(small, slots // 10)
        yield _truth(small.pool, stride=1)
    with synthetic() as large:
        ours, theirs = _compare(large, slots)
        yield Target("Client CPU, against the tools", ours.client / theirs.client, 0.15)
        yield Target("Daemons' CPU, against the tools", ours.server / theirs.server, 0.5)
        yield Target("Peak memory, against the tools", ours.memory / theirs.memory, 0.6)
        yield Target("CPU, for ten times the pool", ours.client / ours_small.client, 10)
        yield Target("Wall time, for ten times the pool", ours.wall / ours_small.wall, 10)
        yield Target("Memory, for ten times the pool", ours.memory / ours_small.memory, 10)
        yield _truth(large.pool, stride=7)
        large.advertise(slots, stuck=20)
        what = f"{slots // 5:,} stuck slots"
        yield from _bearable(what, large.pool, _orphans(slots // 5))


def many_shapes(slots: int) -> Iterator[Target]:
    with synthetic() as filled:
        filled.advertise(slots)
        filled.submit(slots // 20, 20)
        yield from _bearable(f"{slots // 20:,} shapes", filled.pool, "no-free-slot")
        yield _truth(filled.pool, stride=167)


def hung_schedds(slots: int) -> Iterator[Target]:
    with synthetic(schedds=20) as filled:
        filled.advertise(slots, stuck=0)
        hosts = filled.pool.running("schedd")
        for host in hosts:
            filled.submit(SHAPES // 20, slots // SHAPES, host.name)
        for host in hosts[:2]:
            host.process("schedd").suspend()
        named = (f"could not read .*the schedd {host.fqdn}" for host in hosts[:2])
        yield from _bearable("20 schedds, two hung", filled.pool, *named)


def long_service(slots: int) -> Iterator[Target]:
    with synthetic() as filled:
        filled.advertise(slots)
        filled.submit(SHAPES, slots // SHAPES)
        metrics = filled.pool.dir / "metrics.prom"
        env = {"HEALER_INTERVAL": "0.05s", "HEALER_METRICS_FILE": str(metrics)}

        def passes() -> float:
            text = metrics.read_text() if metrics.exists() else ""
            counts = re.findall(r'passes_total\{result="(?:complete|partial)"\} (\S+)', text)
            return sum(map(float, counts))

        with filled.pool.service("--dry-run", env=env) as service:

            def size_after(count: int) -> float:
                wait_for(lambda: passes() >= count, 7200, f"pass {count}", 0.1)
                size = float(psutil.Process(service.pid).memory_info().rss / (1 << 20))
                print(f"{slots:,} slots, {count:,} passes: {size:.1f} MiB resident", flush=True)
                return size

            sizes = [size_after(count) for count in (10, *range(100, 1001, 100))]
            if not re.search(r'healer_findings\{kind="claimed-idle"\} 1', metrics.read_text()):
                raise SystemExit(f"The last pass lacks the orphans:\n{metrics.read_text()}")
    yield Target("The service's memory, 1,000 passes against 10", sizes[-1] / sizes[0], 1.05)


def _compare(filled: Synthetic, slots: int) -> tuple[Cost, Cost]:
    """In turns, so that a busy spell of the machine hits both."""
    filled.advertise(slots)
    filled.submit(SHAPES, slots // SHAPES)
    pool, ours, theirs = filled.pool, [], []
    wait_for(lambda: "idle-with-matches" in pool.healer("report").stdout, 300, "overdue jobs", 5)
    for _ in range(ROUNDS):
        theirs.append(cost_of_the_tools(pool))
        ours.append(measure(pool, pool.healer_command("report")))
    _show(f"{slots:,} slots and jobs, the tools", typical(theirs))
    _show(f"{slots:,} slots and jobs, healer", typical(ours))
    _expect(ours[-1], _orphans(slots // 100), "idle-with-matches")
    return typical(ours), typical(theirs)


def cost_of_the_tools(pool: Pool) -> Cost:
    return reduce(Cost.then, (measure(pool, line.split()) for line in BASELINE))


def _bearable(what: str, pool: Pool, *expected: str) -> Iterator[Target]:
    cost = measure(pool, pool.healer_command("report"))
    _show(what, cost)
    _expect(cost, *expected)
    yield Target(f"Seconds for {what}", cost.wall, INTERVAL)
    yield Target(f"Lines for {what}", len(cost.output.splitlines()), SCREEN)


def _truth(pool: Pool, stride: int) -> Target:
    command = [sys.executable, "-m", "benchmarks.truth", str(stride)]
    found = json.loads(subprocess.check_output(command, env=pool.env))
    what = f"Wrong answers in {found['pairs']:,} pairs, of which {found['matches']:,} match"
    return Target(what, found["wrong"], 0)


def _orphans(count: int) -> str:
    return rf"\[claimed-idle\].*\n.* {count:,} slots"


def _expect(cost: Cost, *patterns: str) -> None:
    """A report that is quick because it saw nothing proves nothing."""
    for pattern in patterns:
        if not re.search(pattern, cost.output):
            raise SystemExit(f"The report lacks `{pattern}`:\n{cost.output}")


def _show(what: str, cost: Cost) -> None:
    print(
        f"{what}: {cost.client:.2f} s CPU, {cost.server:.2f} s in the daemons, "
        f"{cost.memory:.0f} MiB, {cost.wall:.1f} s in all",
        flush=True,
    )
