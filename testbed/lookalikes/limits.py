"""Jobs that wait beside free slots because someone wants them to."""

import time
from collections.abc import Callable

from testbed.jobs import Job
from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import edit, submit_alone, wait_advertised, wait_cycles, wait_slots


@recipe()
def concurrency_limit(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """Two jobs want the only licence."""
    limit = edit(pool, "cm", "negotiator", "licence", {"LIC_LIMIT": 1})
    return _one_runs_one_waits(pool, on, ap, limit.undo, concurrency_limits="lic")


@recipe()
def max_jobs_running(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The schedd runs as many jobs as it may."""
    running = len(pool.queue("JobStatus == 2", ["ClusterId"], ap))
    limit = edit(pool, ap, "schedd", "max-jobs", {"MAX_JOBS_RUNNING": running + 1})
    return _one_runs_one_waits(pool, on, ap, limit.undo)


@recipe()
def ceiling(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A submitter has reached a ceiling of one core."""

    def set_ceiling(cores: int) -> None:
        pool.tool("condor_userprio", "-setceiling", pool.user("capped", ap), str(cores), host="cm")

    set_ceiling(1)
    return _one_runs_one_waits(
        pool, on, ap, lambda: set_ceiling(-1), accounting_group_user="capped"
    )


@recipe()
def group_quota(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """An accounting group has used its quota of one core, and may take no surplus."""
    knobs = {"GROUP_NAMES": "physics", "GROUP_QUOTA_physics": 1, "GROUP_ACCEPT_SURPLUS": False}
    quota = edit(pool, "cm", "negotiator", "quota", knobs)
    return _one_runs_one_waits(pool, on, ap, quota.undo, accounting_group="physics")


@recipe()
def deferral(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A job is to start tomorrow."""
    job = submit_alone(pool, on, ap, deferral_time=int(time.time()) + 86400, deferral_prep_time=60)
    return _waiting(pool, ap, lambda: pool.remove(job), job)


@recipe()
def draining(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A node waits for its jobs to finish, and will then take work again by itself."""
    node = pool.host(on).fqdn
    edit(pool, on, "startd", "retirement", {"MAXJOBRETIREMENTTIME": 86400})
    retiring = pool.submit(on=on, ap=ap).wait_running()
    pool.tool("condor_drain", "-graceful", "-resume-on-completion", "-reason", "defrag", node)
    wait_slots(pool, on, 'Draining && Activity == "Retiring"')
    job = submit_alone(pool, on, ap)
    return _waiting(pool, ap, lambda: pool.tool("condor_drain", "-cancel", node), retiring, job)


def _one_runs_one_waits(
    pool: Pool, on: str, ap: str, mend: Callable[[], object], **commands: object
) -> Staged:
    running = pool.submit(on=on, ap=ap, commands=commands).wait_running()
    # The negotiator counts usage from the slots' ads.
    wait_slots(pool, on, f'Name == "{running.slot()}" && Activity == "Busy"')
    return _waiting(pool, ap, mend, running, pool.submit(on=on, ap=ap, commands=commands))


def _waiting(pool: Pool, ap: str, mend: Callable[[], object], *jobs: Job) -> Staged:
    wait_advertised(pool, jobs[-1])
    wait_cycles(pool, 3)
    return Staged(None, pool.host(ap).fqdn, mend, jobs=jobs)
