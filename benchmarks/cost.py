"""What a command costs its own host and the daemons that it asks."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import psutil

from testbed import Pool

_MIB = 1 << 20
_SETTLING = 1.5  # a daemon's forked worker counts once it has been reaped


@dataclass(frozen=True)
class Cost:
    client: float  # CPU seconds, of all its processes
    server: float  # CPU seconds of the collector and the schedds
    memory: float  # MiB: the peak of the sum of its processes' PSS
    wall: float
    output: str = ""

    def then(self, other: "Cost") -> "Cost":
        """One after the other."""
        memory = max(self.memory, other.memory)
        return Cost(
            self.client + other.client, self.server + other.server, memory, self.wall + other.wall
        )


def typical(costs: Sequence[Cost]) -> Cost:
    figures = zip(*((c.client, c.server, c.memory, c.wall) for c in costs), strict=True)
    client, server, memory, wall = map(median, figures)
    return Cost(client, server, memory, wall, costs[-1].output)


def measure(pool: Pool, command: Sequence[str]) -> Cost:
    daemons = [h.process(name) for name in ("collector", "schedd") for h in pool.running(name)]
    before, began, peak = _cpu(daemons), time.monotonic(), 0.0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(command, env=pool.env, stdout=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, _pss(process))
            time.sleep(0.03)
        wall, code = time.monotonic() - began, os.waitstatus_to_exitcode(ended[1])
        if code not in (0, 1, 3):
            raise subprocess.CalledProcessError(code, command)
        time.sleep(_SETTLING)
        output.seek(0)
        client = ended[2].ru_utime + ended[2].ru_stime
        return Cost(client, _cpu(daemons) - before, peak, wall, output.read(_MIB * 64))


def _pss(process: psutil.Process) -> float:
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total / _MIB


def _cpu(daemons: Sequence[psutil.Process]) -> float:
    return float(sum(sum(daemon.cpu_times()[:4]) for daemon in daemons))
