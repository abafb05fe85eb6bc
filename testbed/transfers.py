"""An input transfer caught in flight, and others queued behind it."""

import os
from dataclasses import dataclass

import psutil

from testbed.config import Knobs
from testbed.jobs import Job
from testbed.pool import Pool
from testbed.staging import CLAIMED_BUSY, wait_slots
from testbed.waiting import wait_for

ONE_UPLOAD: Knobs = {
    "MAX_CONCURRENT_UPLOADS": 1,
    # Small sandboxes would skip the queue.
    "BYTES_REQUIRED_TO_QUEUE_FOR_TRANSFER": 0,
    "TRANSFER_IO_REPORT_INTERVAL": 2,
}
UPLOAD: Knobs = {"should_transfer_files": "YES"}


@dataclass(frozen=True)
class Upload:
    pool: Pool
    job: Job
    slot: str
    receiver: psutil.Process

    def abort(self) -> None:
        vacate = ("condor_vacate_job", "-fast", self.job.id)
        self.pool.tool(*vacate, host=self.job.ap, token="user", check=False)


def freeze_upload(pool: Pool, on: str, ap: str) -> Upload:
    """Start sending a huge file, and stop the process that receives it."""
    huge = pool.account.write(pool.dir / f"huge-{on}", "")
    with huge.open("r+b") as sparse:
        sparse.truncate(8 << 30)
    job = pool.submit(on=on, ap=ap, commands=UPLOAD, transfer_input_files=huge)
    node = pool.host(on)

    def receiving() -> psutil.Process | None:
        # Not rglob, which raises when another job's sandbox goes away under it.
        if not any(huge.name in files for _, _, files in os.walk(node.dir / "execute")):
            return None
        # A starter forks to receive files.
        starters = node.find("starter")
        return next((each for each in starters if each.parent() in starters), None)

    receiver = wait_for(receiving, what="the transfer to begin", every=0.05)
    receiver.suspend()
    pool.account.write(huge, "A second attempt finds a small file.\n")
    here = f'RemoteScheddName == "{pool.host(ap).fqdn}" && JobId == "{job.id}"'
    return Upload(pool, job, wait_slots(pool, on, f"{CLAIMED_BUSY} && {here}")[0], receiver)


def queue_uploads(pool: Pool, on: str, ap: str, count: int) -> Job:
    small = pool.account.write(pool.dir / f"small-{on}", "data\n" * 1000)
    jobs = pool.submit(count=count, on=on, ap=ap, commands=UPLOAD, transfer_input_files=small)
    queued = f'Name == "{pool.host(ap).fqdn}" && TransferQueueNumWaitingToUpload == {count}'
    wait_for(lambda: pool.ads("schedd", queued, ["Name"]), what="queued transfers", every=1)
    return jobs
