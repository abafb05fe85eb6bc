"""Slots that are Claimed and do no work."""

import time

from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    CLAIMED_IDLE,
    LONG_CLAIMS,
    edit,
    free_cores,
    in_turn,
    release_idle_claims,
    restart_schedd,
    script,
    slot_names,
    submit_alone,
    wait_advertised,
    wait_slots,
)
from testbed.waiting import wait_for


@recipe(LONG_CLAIMS)
def orphaned_claim(
    pool: Pool, on: str = "ep1", ap: str = "ap", claims: int = 1, lease: int = 86400
) -> Staged:
    """A restarted schedd forgets kept claims that hold all of the node's free cores.

    Start any bystander on that node first.
    """
    cores = free_cores(pool, on)
    sizes = [cores - claims + 1] + [1] * (claims - 1)
    keepers = [
        pool.submit(
            *(0, 1, on, ap),
            request_cpus=size,
            keep_claim_idle=86400,
            job_lease_duration=lease,
            accounting_group_user=f"orphan{number}_{on}",
        )
        for number, size in enumerate(sizes)
    ]
    slots = [str(job.wait_finished().slot()) for job in keepers]
    wait_for(lambda: set(slots) <= set(slot_names(pool, on, CLAIMED_IDLE)), what="kept claims")
    time.sleep(3)  # Ads give whole seconds, and the claims must be older than the new schedd.
    # A restarted schedd hangs up on the negotiator for a submitter that it has not announced,
    # so an old ad with jobs would spoil every cycle until it expired.
    stale = f'regexp("^orphan[0-9]+_{on}@", Name) && IdleJobs + RunningJobs > 0'
    wait_for(lambda: not pool.ads("submitters", stale, ["Name"]), what="fresh submitters' ads")
    restarted = restart_schedd(pool, ap)
    waiting = submit_alone(pool, on, ap)
    wait_advertised(pool, waiting)
    return Staged(
        "claimed-idle",
        pool.host(ap).fqdn,
        mend=lambda: release_idle_claims(pool, on),
        cause="orphaned",
        slots=slots,
        jobs=[*keepers, waiting],
        since=restarted,
    )


@recipe()
def schedd_backlog(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The schedd holds two claims and calls their jobs running, but starts no shadows."""
    knobs = {"JOB_START_DELAY": 86400, "JOB_START_COUNT": 1}
    throttle = edit(pool, ap, "schedd", "backlog", knobs)
    jobs = pool.submit(count=3, on=on, ap=ap, accounting_group_user=f"backlog_{on}")
    jobs.wait_running(count=1)
    running = f'Name == "{jobs.slot()}"'
    wait_slots(pool, on, f'{running} && Activity == "Busy"')
    slots = wait_slots(pool, on, CLAIMED_IDLE, 2)
    delayed = f'Name == "{pool.host(ap).fqdn}" && NumJobStartsDelayed >= 2'
    wait_for(lambda: pool.ads("schedd", delayed, ["Name"]), what="delayed starts", every=1)
    return Staged(
        "claimed-idle",
        pool.host(ap).fqdn,
        # A reconfig does not shorten a delay that has begun, and the restart leaves orphans.
        mend=in_turn(
            throttle.correct_file,
            lambda: restart_schedd(pool, ap),
            lambda: release_idle_claims(pool, on),
        ),
        cause="schedd-backlog",
        slots=slots,
        jobs=[jobs],
        correct_file=throttle.correct_file,
    )


@recipe()
def stuck_preempting(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A preempted job ignores SIGTERM, on a node that waits a day before it kills."""
    knobs = {
        "PREEMPT": "TARGET.Stubborn =?= true && time() - EnteredCurrentActivity > 2",
        "WANT_VACATE": True,
        "MachineMaxVacateTime": 86400,
    }
    policy = edit(pool, on, "startd", "preempt", knobs)
    stubborn = script(pool, f"stubborn-{on}", "trap '' TERM; exec /bin/sleep 86400")
    job = pool.submit(on=on, ap=ap, executable=stubborn, commands={"MY.Stubborn": True})
    slots = wait_slots(pool, on, 'State == "Preempting"')
    return Staged(
        "custom",
        pool.host(on).fqdn,
        mend=policy.undo,
        slots=slots,
        jobs=[job],
        correct_file=policy.correct_file,
    )
