"""A real collector and real schedds, filled with synthetic slots and real idle jobs."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from testbed import Pool, overlays

SLOTS_PER_MACHINE = 10
# The daemons are idle but for what is measured, and no synthetic ad grows stale.
_CONFIG = {
    "CLASSAD_LIFETIME": 86400,
    "MAX_JOBS_PER_OWNER": 1_000_000,
    "UPDATE_INTERVAL": 86400,
    "SCHEDD_INTERVAL": 300,
    "PERIODIC_EXPR_INTERVAL": 0,
}


@dataclass(frozen=True)
class Synthetic:
    pool: Pool
    port: int  # in the slots' addresses; it is ours, and nothing listens on it

    def advertise(self, slots: int, stuck: int = 1) -> None:
        """`stuck` slots in a hundred hold a claim that their schedd does not know."""
        machines = slots // SLOTS_PER_MACHINE
        self._fill("cm", self.pool.host("cm").dir / "tokens.d", "slots", machines, self.port, stuck)

    def submit(self, shapes: int, each: int, ap: str = "ap") -> None:
        self._fill(ap, self.pool.tokens("user", ap), "jobs", shapes, each)
        self.pool.reconfig(ap, "schedd")  # which has it advertise the jobs now

    def _fill(self, host: str, tokens: Path, *arguments: object) -> None:
        # A token's file must belong to the account that uses it.
        ours = self.pool.dir / f"tokens/{arguments[0]}"
        ours.mkdir(0o700, exist_ok=True)
        (ours / "token").touch(0o600)
        (ours / "token").write_text((tokens / "token").read_text())
        env = self.pool.healer_env(host=host) | {"_CONDOR_SEC_TOKEN_DIRECTORY": str(ours)}
        command = [sys.executable, "-m", "benchmarks.synthetic", *map(str, arguments)]
        subprocess.run(command, env=env, check=True)


@contextlib.contextmanager
def synthetic(schedds: int = 1) -> Iterator[Synthetic]:
    """There is no negotiator, which would match the jobs with slots that do not exist."""
    hosts = ("cm", *(f"ap{number}" for number in range(1, schedds + 1) if schedds > 1))
    pool = Pool(hosts=hosts, config=_CONFIG)
    pool.policies(overlays.quick())  # the jobs have not waited for ten minutes
    manager = pool.host("cm")
    manager.daemons = tuple(name for name in manager.daemons if name in ("collector", "schedd"))
    pool.configure("cm", {"DAEMON_LIST": " ".join(("master", *manager.daemons)).upper()})
    with socket.socket() as reserved, pool:
        reserved.bind(("", 0))
        yield Synthetic(pool, reserved.getsockname()[1])
