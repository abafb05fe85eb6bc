"""Healthy nodes that look broken or gone."""

import os
import signal
import time
from collections.abc import Callable, Sequence

from testbed.faults.black_holes import STATISTICS
from testbed.pool import CLUSTER, Pool
from testbed.recipe import Staged, recipe
from testbed.staging import edit, in_turn, log_watch, submit_alone, wait_slots
from testbed.waiting import wait_for


@recipe(STATISTICS)
def short_jobs(pool: Pool, on: str = "ep1", ap: str = "ap", count: int = 200) -> Staged:
    """A node is matched in every cycle, and each job succeeds within a moment."""
    one_job_a_claim = edit(pool, on, "startd", "worklife", {"CLAIM_WORKLIFE": 0})
    matched = log_watch(pool, "cm", "negotiator", rf"matched with \S+@{pool.host(on).fqdn}")
    jobs = pool.submit(0, count, on, ap, request_cpus=2, accounting_group_user=f"short_{on}")
    jobs.wait_finished(count=8)
    matched(4)
    mend = in_turn(lambda: pool.remove(jobs), one_job_a_claim.undo)
    return Staged(None, pool.host(on).fqdn, mend, jobs=[jobs])


@recipe(STATISTICS, CLUSTER)
def failing_user(pool: Pool, on: str = "ep1", ap: str = "ap", nodes: Sequence[str] = ()) -> Staged:
    """One submitter's jobs have just failed at once, fifteen on each of `nodes` or of all."""
    jobs = [
        pool.submit(0, 15, node, ap, executable="/bin/false", accounting_group_user="clumsy")
        for node in nodes or [host.name for host in pool.running("startd")]
    ]
    for job in jobs:
        job.wait_finished()
    wait_slots(pool, on, "RecentJobStarts >= 15")
    return Staged(None, pool.host(on).fqdn, mend=lambda: None, jobs=jobs)


@recipe()
def desktop_in_use(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A desktop refuses every job while its owner types."""
    # The startd takes a device's access time for the last key press, and a future one for now.
    keyboard = pool.account.write(pool.dir / f"keyboard-{on}", "")
    os.utime(keyboard, (time.time() + 86400, time.time()))
    knobs = {
        "CONSOLE_DEVICES": os.path.relpath(keyboard, "/dev"),
        "SLOTS_CONNECTED_TO_KEYBOARD": 1,
        "START": "($(START)) && KeyboardIdle > 15 * 60",
        "IS_OWNER": "START =?= false",
    }
    desktop = edit(pool, on, "startd", "desktop", knobs)
    slots = wait_slots(pool, on, 'State == "Owner" && KeyboardIdle < 60')
    job = submit_alone(pool, on, ap)
    return Staged(None, pool.host(on).fqdn, desktop.undo, slots=slots, jobs=[job])


@recipe({"CLASSAD_LIFETIME": 15}, CLUSTER)
def departed_glidein(
    pool: Pool, on: str = "ep1", ap: str = "ap", before: Callable[[], object] = lambda: None
) -> Staged:
    """A batch system has killed a glidein. `before` runs while it is still there."""
    names = "IS_GLIDEIN GLIDEIN_Site GLIDEIN_ToDie"
    knobs = {
        "IS_GLIDEIN": True,
        "GLIDEIN_Site": '"Elsewhere"',
        "GLIDEIN_ToDie": int(time.time()) + 3600,
        "STARTD_ATTRS": f"$(STARTD_ATTRS) {names}",
        "MASTER_ATTRS": f"$(MASTER_ATTRS) {names}",
    }
    edit(pool, on, "master", "glidein", knobs)
    wait_slots(pool, on, "IS_GLIDEIN")
    before()
    pool.host(on).stop()
    return _gone(pool, on)


@recipe(hosts=CLUSTER)
def clean_shutdown(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A node was shut down in good order, and withdrew its ads."""
    pool.signal(on, "master", signal.SIGTERM)
    return _gone(pool, on)


def _gone(pool: Pool, on: str) -> Staged:
    here = f'Machine == "{pool.host(on).fqdn}"'
    wait_for(lambda: not pool.ads("any", here, ["Name"]), 150, "the ads to go", every=2)
    return Staged(None, pool.host(on).fqdn, mend=lambda: pool.start(on))
