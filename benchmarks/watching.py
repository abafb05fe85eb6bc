"""What one minute of the service costs, its watching included, with 50 jobs ending each second.

The service, the schedd and its epoch history are real, and the records in it are written here.
"""

import random
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from benchmarks.pools import SLOTS_PER_MACHINE, synthetic
from benchmarks.scale import SHAPES, Target, cost_of_the_tools
from testbed import wait_for

_A_SECOND, _MINUTES = 50, 3
_AT_ONCE, _TIMES = 10_000, 10  # to fill healer's record of outcomes first
# With these a record has about 140 attributes, as a real one does.
_FILLER = "".join(f"Filler{n} = {('0', '0.5', 'false', '7')[n % 4]}\n" for n in range(120))


def a_minute(slots: int) -> Iterator[Target]:
    with synthetic() as filled:
        pool = filled.pool
        file = pool.account.write(pool.host("cm").dir / "spool/epoch_history", "")
        end_jobs = partial(_end_jobs, file, random.Random(1), machines=slots // SLOTS_PER_MACHINE)
        filled.advertise(slots)
        filled.submit(SHAPES, slots // SHAPES)
        tools = cost_of_the_tools(pool)
        with pool.service("--dry-run", "--format", "json") as service:
            wait_for(pool.passes, 300, "the first pass")
            for _ in range(_TIMES):
                end_jobs(_AT_ONCE)
                time.sleep(20)
            processes = (psutil.Process(service.pid), pool.host("cm").process("schedd"))
            before, passes = [_cpu(each) for each in processes], len(pool.passes())
            for _ in range(60 * _MINUTES):
                end_jobs(_A_SECOND)
                time.sleep(1)
            ours, schedd = (
                (_cpu(p) - t) / _MINUTES for p, t in zip(processes, before, strict=True)
            )
            reports = pool.passes()[passes:]
    if unread := [
        each for report in reports for each in report["unread"] if "outcomes" in each["source"]
    ]:
        raise SystemExit(f"The outcomes were not read: {unread}")
    print(
        f"A minute of the service: {ours:.2f} s CPU and {schedd:.2f} s in the schedd, with "
        f"{len(reports)} passes in {_MINUTES} minutes. The tools: {tools.client:.2f} s CPU"
    )
    yield Target("CPU of a minute of the service, against the tools", ours / tools.client, 0.2)


def _cpu(process: psutil.Process) -> float:
    """With that of the workers that have ended."""
    return float(sum(process.cpu_times()[:4]))


def _end_jobs(file: Path, chance: random.Random, count: int, machines: int) -> None:
    """One job in ten fails, wherever it runs."""
    now = int(time.time())
    with file.open("a") as history:
        for _ in range(count):
            cluster, proc = chance.randrange(1000, 1050), chance.randrange(10**9)
            began, user = now - chance.randrange(60, 3000), f"user{cluster % 20}"
            history.write(
                f'{_FILLER}ClusterId = {cluster}\nProcId = {proc}\nUser = "{user}@pool.test"\n'
                f'Owner = "{user}"\nCmd = "/home/{user}/run"\nJobStatus = 2\nNumShadowStarts = 1\n'
                f'GlobalJobId = "cm.pool.test#{cluster}.{proc}#1"\nRequestCpus = 1\n'
                'Requirements = TARGET.Arch == "X86_64" && TARGET.Memory >= RequestMemory\n'
                f'RemoteHost = "slot1_1@node{chance.randrange(machines):06}.pool.test"\n'
                f"JobCurrentStartDate = {began}\nJobCurrentStartExecutingDate = {began}\n"
                f"ExitCode = {int(chance.random() < 0.1)}\nEpochWriteDate = {now}\n"
                f'*** EPOCH ClusterId={cluster} ProcId={proc} RunInstanceId=0 Owner="{user}" '
                f"CurrentTime={now}\n"
            )
