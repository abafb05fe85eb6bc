"""Daemons that hang, die or vanish."""

import signal

from testbed.pool import CLUSTER, Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    edit,
    freeze,
    in_turn,
    log_watch,
    script,
    slot_names,
    submit_alone,
    submit_and_see_matched,
)
from testbed.waiting import wait_for


@recipe()
def hung_schedd(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The schedd is stopped. Every call to it, `pool.submit` too, blocks until it is mended."""
    return Staged("schedd-unresponsive", pool.host(ap).fqdn, mend=freeze(pool, ap, "schedd"))


@recipe()
def restarting_schedd(pool: Pool, on: str = "ep1", ap: str = "ap", lives: int = 6) -> Staged:
    """The schedd is killed `lives` seconds after each start. Returns after three deaths."""
    real = pool.binaries.release / "sbin/condor_schedd"
    body = f'(sleep {lives}; kill -KILL $$) &\nexec {real} "$@"'
    knobs = {
        "SCHEDD": script(pool, f"schedd-{ap}", body),
        "MASTER_SCHEDD_BACKOFF_FACTOR": 1,
        "MASTER_NEW_BINARY_DELAY": 1,
    }
    died = log_watch(pool, ap, "master", r"The SCHEDD \(pid \d+\) died")
    doomed = edit(pool, ap, "master", "doomed", knobs)
    pool.signal(ap, "schedd", signal.SIGKILL)
    died(3)
    return Staged(
        "daemon-restarting",
        pool.host(ap).fqdn,
        mend=in_turn(doomed.correct_file, lambda: pool.signal(ap, "master", signal.SIGHUP)),
        correct_file=doomed.correct_file,
    )


@recipe()
def dead_startd(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The startd has crashed and its master backs off, while its ad is still matched."""
    backoff = edit(pool, on, "master", "backoff", {"MASTER_STARTD_BACKOFF_CONSTANT": 3600})
    slots = slot_names(pool, on)
    pool.signal(on, "startd", signal.SIGKILL)
    job = submit_and_see_matched(pool, on, ap)
    off = f'Machine == "{pool.host(on).fqdn}" && STARTD_StartTime == 0'
    wait_for(lambda: pool.ads("master", off, ["Name"]), what="the master's ad", every=1)
    return Staged(
        "daemon-down",
        pool.host(on).fqdn,
        mend=in_turn(backoff.undo, lambda: pool.tool("condor_on", "-daemon", "startd", host=on)),
        slots=slots,
        jobs=[job],
    )


@recipe({"CLASSAD_LIFETIME": 15}, CLUSTER)
def vanished_host(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A node has lost power, and its ads have expired. Let healer record a pass first."""
    host = pool.host(on)
    host.stop()
    job = submit_alone(pool, on, ap)
    here = f'Machine == "{host.fqdn}"'
    wait_for(lambda: not pool.ads("any", here, ["Name"]), 150, "the ads to expire", every=2)
    return Staged("daemon-down", host.fqdn, mend=lambda: pool.start(on), jobs=[job])
