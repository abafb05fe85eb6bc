"""Slots that are Claimed/Idle, or busy without executing, for a good reason."""

import contextlib
import threading
import time

import psutil

from testbed.config import static_slots
from testbed.faults.capacity import ONE_UPLOAD
from testbed.jobs import Code, Job
from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    CLAIMED_BUSY,
    CLAIMED_IDLE,
    LONG_CLAIMS,
    PSLOT,
    edit,
    free_cores,
    in_turn,
    release_idle_claims,
    restart_schedd,
    script,
    wait_slots,
)
from testbed.waiting import wait_for


@recipe(LONG_CLAIMS)
def kept_claim(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A finished job asked for its claim to be kept. A schedd restart would orphan it."""
    job = pool.submit(0, on=on, ap=ap, keep_claim_idle=86400, accounting_group_user=f"keep_{on}")
    return _kept(pool, on, ap, job)


@recipe(LONG_CLAIMS)
def kept_claim_after_reconnect(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The same, from a job that outlived a schedd restart. The schedd never lists this claim."""
    done = pool.dir / f"done-{on}"
    job = pool.submit(
        on=on,
        ap=ap,
        executable=script(pool, f"until-done-{on}", f"until [ -e {done} ]; do /bin/sleep 1; done"),
        keep_claim_idle=86400,
        accounting_group_user=f"reconnect_{on}",
    ).wait_running()
    restart_schedd(pool, ap)
    wait_for(lambda: job.events(Code.RECONNECTED), what="the job to reconnect")
    done.touch()
    return _kept(pool, on, ap, job)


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
    huge = pool.account.write(pool.dir / f"huge-{on}", "")
    with huge.open("r+b") as sparse:
        sparse.truncate(8 << 30)
    upload = {"should_transfer_files": "YES"}
    others = pool.host(on).find("starter")
    job = pool.submit(on=on, ap=ap, commands=upload, transfer_input_files=huge)

    def receiver() -> psutil.Process | None:
        # A starter forks to receive files.
        new = [each for each in pool.host(on).find("starter") if each not in others]
        return new[1] if len(new) > 1 else None

    process = wait_for(receiver, what="the transfer to begin", every=0.1)
    threading.Thread(target=_throttle, args=[process], daemon=True).start()
    small = pool.account.write(pool.dir / f"small-{on}", "data\n" * 1000)
    behind = pool.submit(on=on, ap=ap, commands=upload, transfer_input_files=small)
    queued = f'Name == "{pool.host(ap).fqdn}" && TransferQueueNumWaitingToUpload == 1'
    wait_for(lambda: pool.ads("schedd", queued, ["Name"]), what="a queued transfer", every=1)
    return Staged(
        None,
        pool.host(ap).fqdn,
        mend=in_turn(lambda: pool.remove(job), process.terminate),
        slots=wait_slots(pool, on, f'{CLAIMED_BUSY} && JobId == "{job.id}"'),
        jobs=[job, behind],
    )


def _kept(pool: Pool, on: str, ap: str, job: Job) -> Staged:
    slots = wait_slots(pool, on, f'Name == "{job.wait_finished().slot()}" && {CLAIMED_IDLE}')
    return Staged(
        None, pool.host(ap).fqdn, lambda: release_idle_claims(pool, on), slots=slots, jobs=[job]
    )


def _throttle(receiver: psutil.Process) -> None:
    """Let the receiver write about a megabyte each half second, for as long as it lives."""
    with contextlib.suppress(psutil.Error):
        while True:
            receiver.suspend()
            time.sleep(0.5)
            receiver.resume()
            time.sleep(0.003)
