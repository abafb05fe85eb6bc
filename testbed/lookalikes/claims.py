"""Slots that are Claimed/Idle, or busy without executing, for a good reason."""

import contextlib
import threading
import time
from dataclasses import replace

import psutil

from testbed.config import static_slots
from testbed.jobs import Code
from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    CLAIMED_IDLE,
    LONG_CLAIMS,
    PSLOT,
    edit,
    free_cores,
    in_turn,
    release_idle_claims,
    restart_schedd,
    wait_slots,
)
from testbed.transfers import ONE_UPLOAD, freeze_upload, queue_uploads
from testbed.waiting import wait_for


@recipe(LONG_CLAIMS)
def kept_claim(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A finished job asked for its claim to be kept. A schedd restart would orphan it."""
    job = pool.submit(0, on=on, ap=ap, keep_claim_idle=86400, accounting_group_user=f"keep_{on}")
    slots = wait_slots(pool, on, f'Name == "{job.wait_finished().slot()}" && {CLAIMED_IDLE}')
    return Staged(
        None, pool.host(ap).fqdn, lambda: release_idle_claims(pool, on), slots=slots, jobs=[job]
    )


@recipe(LONG_CLAIMS)
def kept_claim_after_reconnect(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A kept claim, beside one that is older than its schedd and that the schedd never lists.

    That one's job has reconnected after a restart and still runs. It cannot be made idle: a schedd
    forgets keep_claim_idle when it reconnects, and releases the claim as soon as the job ends.
    """
    survivor = pool.submit(
        on=on, ap=ap, keep_claim_idle=86400, accounting_group_user=f"reconnect_{on}"
    ).wait_running()
    restart_schedd(pool, ap)
    wait_for(lambda: survivor.events(Code.RECONNECTED), what="the job to reconnect")
    kept = kept_claim(pool, on, ap)
    return replace(kept, jobs=[survivor, *kept.jobs])


@recipe({**static_slots(4), "UNUSED_CLAIM_TIMEOUT": 86400})
def parallel_reservation(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The dedicated scheduler holds a node's free slots for a job that needs one more."""
    knobs = {
        "DedicatedScheduler": f'"DedicatedScheduler@{pool.host(ap).fqdn}"',
        "STARTD_ATTRS": "$(STARTD_ATTRS) DedicatedScheduler",
    }
    dedicated = edit(pool, on, "startd", "dedicated", knobs)
    wait_slots(pool, on, "DedicatedScheduler =!= undefined", 4)
    in_the_way = pool.submit(on=on, ap=ap, accounting_group_user=f"serial_{on}").wait_running()
    free = free_cores(pool, on)
    gang = pool.submit(on=on, ap=ap, universe="parallel", machine_count=4)
    slots = wait_slots(pool, on, f"{CLAIMED_IDLE} && JobUniverse == 11", free)
    return Staged(
        None,
        pool.host(ap).fqdn,
        mend=in_turn(lambda: pool.remove(gang), dedicated.undo),
        slots=slots,
        jobs=[in_the_way, gang],
    )


@recipe({"ENABLE_CLAIMABLE_PARTITIONABLE_SLOTS": True, "CLAIM_PARTITIONABLE_SLOT": True})
def claimed_pslot(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A schedd has claimed a whole partitionable slot, and runs one job in it."""
    job = pool.submit(on=on, ap=ap).wait_running()
    slots = wait_slots(pool, on, f"{CLAIMED_IDLE} && {PSLOT}")
    return Staged(None, pool.host(ap).fqdn, mend=lambda: pool.remove(job), slots=slots, jobs=[job])


@recipe(ONE_UPLOAD)
def slow_transfer(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A huge input file trickles to a node, and another job queues behind it."""
    transfer = freeze_upload(pool, on, ap)
    threading.Thread(target=_throttle, args=[transfer.receiver], daemon=True).start()
    behind = queue_uploads(pool, on, ap, 1)
    return Staged(
        None, pool.host(ap).fqdn, transfer.abort, slots=[transfer.slot], jobs=[transfer.job, behind]
    )


def _throttle(receiver: psutil.Process) -> None:
    """Let the receiver write about a megabyte each half second, for as long as it lives."""
    with contextlib.suppress(psutil.Error):
        while True:
            receiver.suspend()
            time.sleep(0.5)
            receiver.resume()
            time.sleep(0.003)
