"""What watching outcomes adds to a pass of the service, with 50 jobs ending each second.

The schedd and its epoch history are real, and the records in it are written here. The passes run in
a process of their own, `python -m benchmarks.outcomes FILE STATE MACHINES SCHEDD_PID`.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks.pools import SLOTS_PER_MACHINE, synthetic
from benchmarks.scale import ROUNDS, SHAPES, Target
from healer import settings
from healer.cycle import Mode, run_pass
from healer.model.snapshot import Snapshot
from healer.observe.outcomes import MOST
from healer.observe.pool import Observer
from healer.site import Site

_A_PASS = 50 * 60
_AT_ONCE = 20_000
# With these a record has about 140 attributes, as a real one does.
_FILLER = "".join(f"Filler{n} = {('0', '0.5', 'false', '7')[n % 4]}\n" for n in range(120))


def against_a_pass(slots: int) -> Iterator[Target]:
    with synthetic() as filled:
        pool = filled.pool
        file = pool.account.write(pool.host("cm").dir / "spool/epoch_history", "")
        filled.advertise(slots)
        filled.submit(SHAPES, slots // SHAPES)
        schedd = pool.host("cm").process("schedd").pid
        given = (file, pool.state_dir, slots // SLOTS_PER_MACHINE, schedd)
        command = [sys.executable, "-m", "benchmarks.outcomes", *map(str, given)]
        found = json.loads(subprocess.check_output(command, env=pool.env))
    for who, (blind, seeing) in found["cpu"].items():
        print(f"A pass's CPU in {who}: {blind:.2f} s without outcomes, {seeing:.2f} s with them")
        yield Target(f"What outcomes add to the CPU of {who}", seeing / blind - 1, 0.2)
    yield Target("Outcomes kept, against their limit", found["kept"] / MOST, 1)


class _Counting(Observer):
    kept, blind = 0, False

    def with_outcomes(self, snapshot: Snapshot, timeout: float, *, holds: bool = True) -> Snapshot:
        if not self.blind:
            snapshot = super().with_outcomes(snapshot, timeout, holds=holds)
            self.kept = len(snapshot.outcomes)
        return snapshot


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


def _measure(file: Path, state: Path, machines: int, schedd: psutil.Process) -> None:
    observer, chance = _Counting(None), random.Random(1)
    given = settings.load(state_dir=state, timeout=120)
    site = replace(Site.open(given, writable=True), observer=observer)

    def one_pass(ended: int, *, blind: bool = False) -> tuple[float, float]:
        _end_jobs(file, chance, ended, machines)
        observer.blind, before = blind, (sum(os.times()[:4]), sum(schedd.cpu_times()[:4]))
        if unread := [u for u in run_pass(site, Mode.DRY_RUN).unread if "outcomes" in u.source]:
            raise SystemExit(f"The outcomes were not read: {unread}")
        time.sleep(1.5)  # the schedd's helper counts once it has been reaped
        return sum(os.times()[:4]) - before[0], sum(schedd.cpu_times()[:4]) - before[1]

    one_pass(0)
    for _ in range(MOST // _AT_ONCE):
        one_pass(_AT_ONCE)
    rounds = [(one_pass(0, blind=True), one_pass(_A_PASS)) for _ in range(ROUNDS)]
    cpu = {
        who: [median(pair[side][place] for pair in rounds) for side in (0, 1)]
        for place, who in enumerate(("healer", "the schedd"))
    }
    print(json.dumps({"cpu": cpu, "kept": observer.kept}))


if __name__ == "__main__":
    _measure(
        Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), psutil.Process(int(sys.argv[4]))
    )
