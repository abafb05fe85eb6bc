"""Capacity that is gone while every signal looks legitimate."""

import os

from testbed.config import Knobs
from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import CLAIMED_BUSY, edit, submit_alone, wait_slots
from testbed.waiting import wait_for

ONE_UPLOAD: Knobs = {
    "MAX_CONCURRENT_UPLOADS": 1,
    # Small sandboxes would skip the queue.
    "BYTES_REQUIRED_TO_QUEUE_FOR_TRANSFER": 0,
    "TRANSFER_IO_REPORT_INTERVAL": 2,
}


@recipe()
def forgotten_drain(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """Someone drained a node and never came back. The drain evicts what runs there."""
    node = pool.host(on).fqdn
    pool.tool("condor_drain", "-reason", "kernel upgrade", node)
    slots = wait_slots(pool, on, 'State == "Drained" && Activity == "Idle"')
    return Staged(
        "out-of-service",
        node,
        mend=lambda: pool.tool("condor_drain", "-cancel", node),
        slots=slots,
        jobs=[submit_alone(pool, on, ap)],
    )


@recipe()
def start_typo(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A slip of the finger makes START false for every job."""
    typo = edit(pool, on, "startd", "typo", {"START": '($(START)) && OpSys == "LINXU"'})
    slots = wait_slots(pool, on, 'State != "Claimed" && regexp("LINXU", unparse(Start))')
    return Staged(
        "out-of-service",
        pool.host(on).fqdn,
        mend=typo.undo,
        slots=slots,
        jobs=[submit_alone(pool, on, ap)],
        correct_file=typo.correct_file,
    )


@recipe(ONE_UPLOAD)
def stalled_transfer(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """One frozen input transfer holds the schedd's only upload place; two more jobs queue.

    `jobs[0]` and `slots[0]` are the frozen ones. A second attempt at that transfer succeeds.
    """
    data = pool.account.write(pool.dir / f"input-{on}", "data\n" * 1000)
    pipe = pool.dir / f"frozen-{on}"
    os.mkfifo(pipe)
    pipe.chmod(0o644)
    upload: Knobs = {"should_transfer_files": "YES", "skip_filechecks": True}
    frozen = pool.submit(on=on, ap=ap, commands=upload, transfer_input_files=pipe)
    mine = f'RemoteScheddName == "{pool.host(ap).fqdn}"'
    slots = wait_slots(pool, on, f'{CLAIMED_BUSY} && {mine} && JobId == "{frozen.id}"')
    _wait_transfer_queue(pool, ap, "TransferQueueNumUploading == 1")
    behind = pool.submit(count=2, on=on, ap=ap, commands=upload, transfer_input_files=data)
    _wait_transfer_queue(pool, ap, "TransferQueueNumWaitingToUpload == 2")
    # The shadow stays blocked in opening the pipe, even once the name means a plain file.
    hidden = pipe.with_suffix(".pipe")
    hidden.hardlink_to(pipe)
    pool.account.write(pipe, "data\n")
    return Staged(
        "transfer-stalled",
        pool.host(on).fqdn,
        mend=lambda: os.close(os.open(hidden, os.O_RDWR)),
        slots=slots,
        jobs=[frozen, behind],
    )


def _wait_transfer_queue(pool: Pool, ap: str, constraint: str) -> None:
    here = f'Name == "{pool.host(ap).fqdn}" && {constraint}'
    wait_for(lambda: pool.ads("schedd", here, ["Name"]), what=constraint, every=1)
