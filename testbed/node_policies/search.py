"""Tries made-up policies on real startds, each with a job running, a few nodes at a time."""

import contextlib
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

from testbed.config import render, static_slots
from testbed.jobs import Job
from testbed.node_policies import generate
from testbed.node_policies.generate import Case
from testbed.pool import Pool
from testbed.product import DROP_IN
from testbed.waiting import BedError, wait_for

# The last has no made-up policy: healer never closes every node.
_HOSTS = ("cm", "ep1", "ep2", "ep3", "ep4", "ep5")
_NODES, _STATIC = _HOSTS[1:-1], ("ep1", "ep2")
_BRISK = {"POLLING_INTERVAL": 1, "UPDATE_INTERVAL": 2}
_WATCHED = 5  # seconds: two updates, which carry a value from slot to slot
_SUSPENDED = 10  # in a job's event log
_SETTLED = ("sent", "in-force", "no-drop-in")
_NO_LIMITS = {
    "HEALER_QUARANTINE_SHARE": "1",
    "HEALER_STORM_FLOOR": "99",
    "HEALER_MAX_PER_HOUR": "9999",
}
_CLOSE_THEM = """
[close]
kind = "custom"
where = 'SlotID == 1 && DynamicSlot =!= true && !regexp("^ep5", Machine)'
for = 0
cooldown = 0
max_attempts = 9999
max_per_hour = 9999
steps = [{action = "quarantine", wait = "1h"}]
"""


@dataclass(frozen=True)
class Trial:
    case: Case
    series: str
    static: bool
    closed: bool
    disturbed: bool

    def __str__(self) -> str:
        slots = "static" if self.static else "partitionable"
        return f"{self.series}.x, {slots}, drop-in {self.case.drop_in}:\n{render(self.case.knobs)}"


def search(series: str, seed: int, rounds: int) -> Iterator[Trial]:
    """A round tries one policy on each of four nodes."""
    chance = random.Random(f"{series} {seed}")
    layout = {node: static_slots(2) for node in _STATIC}
    with Pool(series, _HOSTS, _BRISK, layout) as pool:
        pool.policies(_CLOSE_THEM)
        jobs = {node: _start_job(pool, node) for node in _NODES}
        for _ in range(rounds):
            cases = {n: generate.case(chance, "slot2" if n in _STATIC else "slot1") for n in _NODES}
            for node, case in cases.items():
                _install(pool, node, case)
            closed = _close(pool, cases)
            time.sleep(_WATCHED)
            for node, case in cases.items():
                disturbed = _is_disturbed(jobs[node])
                yield Trial(case, series, node in _STATIC, node in closed, disturbed)
                if disturbed:
                    jobs[node] = _start_afresh(pool, node, jobs[node])
                elif node in closed:
                    _reopen(pool, node)


def _start_job(pool: Pool, node: str) -> Job:
    return pool.submit(86400, on=node, requirements="TARGET.SlotID == 1").wait_running()


def _is_disturbed(job: Job) -> bool:
    return not job.undisturbed() or any(event.code == _SUSPENDED for event in job.events())


def _install(pool: Pool, node: str, case: Case) -> None:
    folder = pool.host(node).dir / "config.d"
    pool.account.write(folder / "60-policy", render(case.knobs))
    pool.account.write(folder / DROP_IN.name, generate.DROP_INS[case.drop_in])
    pool.reconfig(node, "startd")


def _close(pool: Pool, cases: dict[str, Case]) -> set[str]:
    """Run passes until each node is closed or refused, and return those that are closed."""
    reasons: dict[str, str] = {}

    def settled() -> bool:
        report = pool.healer("run-once", "--apply", env=_NO_LIMITS)
        for decision in (each for finding in report.findings() for each in finding["decisions"]):
            for target in decision["targets"]:
                reasons[target["name"].rpartition("@")[2].partition(".")[0]] = decision["reason"]
        return all(reasons.get(node) in _SETTLED for node in _NODES)

    try:
        wait_for(settled, 120, every=1)
    except BedError as error:
        node = next(node for node in _NODES if reasons.get(node) not in _SETTLED)
        seen = (render(cases[node].knobs), pool.host(node).log("startd")[-2000:])
        report = pool.healer("report", format=None).stdout
        text = "\n".join((f"{node} was neither closed nor refused", *seen, report))
        raise BedError(text) from error
    return {node for node in _NODES if reasons[node] != "no-drop-in"}


def _reopen(pool: Pool, node: str) -> None:
    if (undone := pool.healer("undo", node)).code:
        raise BedError(f"{node} could not be opened: {undone}")
    flagged = f'Machine == "{pool.host(node).fqdn}" && HealerQuarantine =?= true'
    wait_for(lambda: not pool.slots(flagged, ["Name"]), what=f"{node} to open")


def _start_afresh(pool: Pool, node: str, job: Job) -> Job:
    """After a policy that bit, the startd itself may be gone."""
    pool.remove(job)
    with contextlib.suppress(FileNotFoundError):
        (pool.host(node).dir / "config.d/60-policy").unlink()
    pool.start(node)
    fresh = _start_job(pool, node)
    pool.healer("undo", node)
    return fresh
