"""Idle jobs on real pools, each for another reason: `healer explain` beside `-better-analyze`.

    python -m benchmarks.reasons

The tests run the same scenes.
"""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from testbed import Job, Pool, faults, needs, wait_for
from testbed.staging import edit, wait_cycles, wait_slots
from testbed.waiting import WaitTimeout


@dataclass(frozen=True)
class Reason:
    what: str
    job: Job
    verdict: str
    says: str = ""  # in the summary
    proc: int = 0

    @property
    def job_id(self) -> str:
        return f"{self.job.cluster}.{self.proc}"


@dataclass(frozen=True)
class Scene:
    """Each list that `stage` yields holds until the next is asked for."""

    config: Mapping[str, object]
    stage: Callable[[Pool], Iterator[list[Reason]]]


def _limits(pool: Pool) -> Iterator[list[Reason]]:
    pool.tool("condor_userprio", "-setceiling", pool.user("capped"), "1", host="cm")
    shared: dict[str, dict[str, object]] = {
        "concurrency-limit": {"concurrency_limits": "lic"},
        "ceiling": {"accounting_group_user": "capped"},
        "group-quota": {"accounting_group": "physics"},
    }
    running = [pool.submit(commands=commands) for commands in shared.values()]
    wait_slots(pool, "ep1", 'Activity == "Busy"', len(running))

    def job(what: str, verdict: str, says: str = "", **commands: object) -> Reason:
        named = {name.replace("MY_", "MY."): value for name, value in commands.items()}
        return Reason(what, pool.submit(commands=named), verdict, says)

    tomorrow = int(time.time()) + 86400
    reasons = [
        Reason("Running", running[0], "running"),
        job("Held", "held", "submitted on hold", hold=True),
        job("Too much memory", "never-fits", "RequestMemory = 8192, but", request_memory=8192),
        job("Wrong OS", "never-fits", 'OpSys = "LINUX"', requirements='OpSys == "WINDOWS"'),
        job("START refuses it", "refused-by-slots", 'Team = "red"', MY_Team='"red"'),
        job("All cores, some in use", "fits-when-free", "RequestCpus = 8, but", request_cpus=8),
        job("Not before tomorrow", "not-now", requirements=f"time() > {tomorrow}"),
        job("Deferred", "deferral", deferral_time=tomorrow, deferral_prep_time=60),
        job("Cooling down", "cool-down", MY_JobCoolDownExpiration=tomorrow),
        job("Concurrency limit", "concurrency-limit", "lic", **shared["concurrency-limit"]),
        job("User's ceiling", "ceiling", "capped", **shared["ceiling"]),
        job("Group's quota", "group-quota", "physics", **shared["group-quota"]),
        job("Parallel universe", "parallel", universe="parallel", machine_count=9),
        job("Local universe", "not-matched", universe="local"),
        job("Reads user priority", "match-unknown", requirements="SubmitterUserPrio < 0"),
        job("NEGOTIATOR_JOB_CONSTRAINT", "negotiator-constraint", "Skipped", MY_Skipped=True),
        job("START_VANILLA_UNIVERSE", "start-vanilla-universe", "Barred", MY_Barred=True),
    ]
    wait_cycles(pool, 3)
    yield reasons


def _schedd_limits(pool: Pool) -> Iterator[list[Reason]]:
    pool.submit().wait_running()
    waiting = pool.submit()
    yield [Reason("MAX_JOBS_RUNNING", waiting, "max-jobs-running")]
    user = pool.user()
    pool.tool("condor_qusers", user, "-edit", "MaxJobsRunning=1")
    edit(pool, "ap", "schedd", "curb", {"MAX_JOBS_RUNNING": 9})
    yield [Reason("User's MaxJobsRunning", waiting, "user-limit")]
    edit(pool, "ap", "schedd", "curb", {"CURB_MATCHMAKING": True})
    pool.tool("condor_qusers", user, "-edit", "MaxJobsRunning=9")
    yield [Reason("Curbed schedd", waiting, "curbed")]
    pool.tool("condor_drain", "-graceful", pool.host("ep1").fqdn)
    wait_slots(pool, "ep1", "Draining")
    edit(pool, "ap", "schedd", "curb", {"CURB_MATCHMAKING": False})
    yield [Reason("Draining node", waiting, "draining")]


def _faults(pool: Pool) -> Iterator[list[Reason]]:
    for what, recipe, verdict in (
        ("No negotiation cycle", faults.missing_negotiation, "no-negotiation"),
        ("The startd denies claims", faults.cycling_partitionable, "match-cycling"),
        ("Cycles abort", faults.aborting_negotiator, "negotiator-stalled"),
        ("No shadow is started", faults.schedd_backlog, "start-delayed"),
    ):
        staged = recipe(pool)
        unplaced = pool.queue("RemoteHost is undefined", ["ProcId"])
        yield [Reason(what, staged.waiting, verdict, proc=unplaced[-1]["ProcId"])]
        pool.remove(*staged.jobs)
        staged.mend()


SCENES = {
    "limits": Scene(
        {
            "NUM_CPUS": 8,
            "START": "Welcome",
            "Welcome": 'TARGET.Team =!= "red"',
            "STARTD_ATTRS": "Welcome",
            "LIC_LIMIT": 1,
            "GROUP_NAMES": "physics",
            "GROUP_QUOTA_physics": 1,
            "GROUP_ACCEPT_SURPLUS": False,
            "START_LOCAL_UNIVERSE": False,
            "NEGOTIATOR_JOB_CONSTRAINT": "Skipped =!= true",
            "START_VANILLA_UNIVERSE": "JOB.Barred =!= true",
        },
        _limits,
    ),
    "schedd": Scene({"MAX_JOBS_RUNNING": 1, "MAXJOBRETIREMENTTIME": 86400}, _schedd_limits),
    "faults": Scene(needs(faults.cycling_partitionable, faults.aborting_negotiator), _faults),
}


def explained(pool: Pool, reason: Reason, patience: float = 90) -> dict[str, Any]:
    """healer's answer with read access alone, once the daemons' ads have caught up."""
    answer: dict[str, Any] = {}

    def agrees() -> bool:
        answer.update(pool.healer("explain", reason.job_id, token="read").json)
        return bool(answer["verdict"] == reason.verdict)

    with suppress(WaitTimeout):
        wait_for(agrees, patience, every=2)
    return answer


def _analyzed(pool: Pool, reason: Reason) -> str:
    """The lines of condor_q's answer that give a verdict."""
    said = pool.tool("condor_q", "-better-analyze", reason.job_id, check=False)
    verdicts = (
        r"Job is (?:held|running|in cool.*)|Reason for last match failure: .*"
        r"|No machines matched the job.s constraints"
        r"|Job did not match any machines.s constraints|\b[1-9]\d* slots? (?:match|would|rej|are).*"
        r"|Job has not yet been considered.*|This schedd's \w+ evaluates to \w+"
    )
    return "; ".join(dict.fromkeys(line.strip() for line in re.findall(verdicts, said)))


def main() -> int:
    print("| Why the job waits | `healer explain` | `condor_q -better-analyze` |\n|---|---|---|")
    wrong = 0
    for scene in SCENES.values():
        with Pool(config=scene.config) as pool:
            for reason in (reason for reasons in scene.stage(pool) for reason in reasons):
                verdict = explained(pool, reason)["verdict"]
                wrong += verdict != reason.verdict
                print(f"| {reason.what} | `{verdict}` | {_analyzed(pool, reason)} |", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
