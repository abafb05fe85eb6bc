"""Daemons that cannot find, reach or trust each other."""

from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    NO_FAMILY_SESSION,
    edit,
    in_turn,
    log_watch,
    second_daemon,
    submit_alone,
    submit_and_see_matched,
    wait_advertised,
    wait_slots,
)
from testbed.waiting import wait_for


# A daemon behind a shared port advertises that port's address, whatever it is told itself.
# Without one, a 23.x daemon on loopback takes the collector for one of its own family.
@recipe({**NO_FAMILY_SESSION, "STARTD.USE_SHARED_PORT": False})
def bad_startd_address(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The startd advertises an address at which nothing listens; its master's is right."""
    nowhere = _unused_address(pool)
    forward = edit(pool, on, "startd", "forward", {"STARTD.TCP_FORWARDING_HOST": nowhere})
    slots = wait_slots(pool, on, f'State == "Unclaimed" && regexp("{nowhere}", MyAddress)')
    job = submit_and_see_matched(pool, on, ap)
    return Staged(
        "bad-address",
        pool.host(on).fqdn,
        mend=forward.undo,
        slots=slots,
        jobs=[job],
        correct_file=forward.correct_file,
    )


@recipe({**NO_FAMILY_SESSION, "SCHEDD.USE_SHARED_PORT": False})
def bad_schedd_address(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The schedd advertises an address at which nothing listens. Submitting fails too."""
    gate = edit(pool, on, "startd", "gate", {"START": "($(START)) && TARGET.Gated =!= true"})
    wait_slots(pool, on, 'regexp("Gated", unparse(Start))')
    job = submit_alone(pool, on, ap, **{"MY.Gated": True})
    wait_advertised(pool, job)
    nowhere = _unused_address(pool)
    failed = log_watch(pool, "cm", "negotiator", rf"Failed to connect to \S+ \(<{nowhere}")
    forward = edit(pool, ap, "schedd", "forward", {"SCHEDD.TCP_FORWARDING_HOST": nowhere})
    failed(1)
    gate.undo()
    failed(3)
    return Staged(
        "bad-address",
        pool.host(ap).fqdn,
        mend=forward.undo,
        jobs=[job],
        correct_file=forward.correct_file,
    )


@recipe()
def schedd_on_another_collector(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The schedd reports to a collector of its own; its old ad lingers with no idle jobs."""
    host = pool.host(ap)
    port = host.port + 100
    elsewhere = f"{host.ip}:{port}"
    knobs = {
        "COLL2_ARGS": f"-f -local-name COLL2 -p {port}",
        "COLL2.USE_SHARED_PORT": False,
        "COLL2.COLLECTOR_HOST": elsewhere,
    }
    collector = second_daemon(pool, ap, "COLL2", "collector", knobs)
    moved = edit(pool, ap, "schedd", "elsewhere", {"SCHEDD.COLLECTOR_HOST": elsewhere})
    job = submit_alone(pool, on, ap)
    asking = ("condor_status", "-pool", elsewhere, "-submitters", "-af", "Name")
    wait_for(lambda: pool.tool(*asking, check=False).strip(), what="the other collector", every=1)
    fresh = f'Name == "{host.fqdn}" && time() - LastHeardFrom < 12'
    wait_for(lambda: not pool.ads("schedd", fresh, ["Name"]), what="a stale ad", every=1)
    return Staged(
        "split-pool",
        host.fqdn,
        mend=in_turn(moved.undo, collector.undo),
        jobs=[job],
        correct_file=moved.correct_file,
    )


@recipe(NO_FAMILY_SESSION)
def auth_denied(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The collector denies one node's master its updates. Jobs still run."""
    denied = log_watch(pool, "cm", "collector", r"PERMISSION DENIED.*UPDATE_MASTER_AD")
    knobs = {"COLLECTOR.DENY_ADVERTISE_MASTER": f"*/{pool.host(on).ip}"}
    deny = edit(pool, "cm", "collector", "deny-master", knobs)
    job = submit_alone(pool, on, ap).wait_running()
    denied(3)
    return Staged(
        "auth-denied",
        pool.host("cm").fqdn,
        mend=deny.undo,
        jobs=[job],
        correct_file=deny.correct_file,
    )


def _unused_address(pool: Pool) -> str:
    """In the pool's own corner of loopback."""
    return pool.host("cm").ip.rpartition(".")[0] + ".250"
