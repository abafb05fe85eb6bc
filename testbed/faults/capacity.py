"""Capacity that is gone while every signal looks legitimate."""

from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import edit, submit_alone, wait_slots
from testbed.transfers import ONE_UPLOAD, freeze_upload, queue_uploads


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
    frozen = freeze_upload(pool, on, ap)
    behind = queue_uploads(pool, on, ap, 2)
    return Staged(
        "transfer-stalled",
        pool.host(on).fqdn,
        mend=frozen.abort,
        slots=[frozen.slot],
        jobs=[frozen.job, behind],
    )
