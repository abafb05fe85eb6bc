"""Negotiators that do not do their work."""

import signal
import time

from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    NO_FAMILY_SESSION,
    edit,
    freeze,
    in_turn,
    log_watch,
    second_negotiator,
    submit_alone,
    wait_advertised,
    wait_cycles,
    wait_slots,
)
from testbed.waiting import wait_for


@recipe()
def missing_negotiation(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A job was rejected, a slot now fits it, and the next cycle is an hour away.

    Start any bystander first: a submission can set off a cycle.
    """
    gate = edit(pool, on, "startd", "gate", {"START": "($(START)) && TARGET.Gated =!= true"})
    wait_slots(pool, on, 'regexp("Gated", unparse(Start))')
    job = submit_alone(pool, on, ap, **{"MY.Gated": True})
    wait_advertised(pool, job)
    wait_cycles(pool)
    interval = edit(pool, "cm", "negotiator", "interval", {"NEGOTIATOR_INTERVAL": 3600})
    _wait_until_cycles_stop(pool)
    gate.undo()
    since = time.time()
    wait_slots(pool, on, 'State == "Unclaimed" && !regexp("Gated", unparse(Start))')
    return Staged(
        "idle-with-matches",
        pool.host(ap).fqdn,
        mend=in_turn(interval.undo, lambda: _reschedule(pool)),
        cause="no-negotiation",
        jobs=[job],
        since=since,
        correct_file=interval.correct_file,
    )


@recipe(NO_FAMILY_SESSION)
def aborting_negotiator(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The collector denies the negotiator the private ads, so that every cycle aborts."""
    aborted = log_watch(pool, "cm", "negotiator", "Aborting negotiation cycle")
    deny = edit(pool, "cm", "collector", "deny", {"COLLECTOR.DENY_NEGOTIATOR": "*"})
    aborted(1)
    job = submit_alone(pool, on, ap)
    wait_advertised(pool, job)
    aborted(4)
    return Staged(
        "negotiator-stalled",
        pool.host("cm").fqdn,
        mend=deny.undo,
        cause="aborting",
        jobs=[job],
        correct_file=deny.correct_file,
    )


@recipe()
def hung_negotiator(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The negotiator is stopped. Its master would notice after an hour."""
    thaw = freeze(pool, "cm", "negotiator")
    job = submit_alone(pool, on, ap)
    wait_advertised(pool, job)
    _wait_until_ad_is_stale(pool)
    return Staged(
        "negotiator-stalled",
        pool.host("cm").fqdn,
        mend=thaw,
        cause="hung",
        jobs=[job],
    )


@recipe()
def absent_negotiator(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The negotiator has crashed, and its master backs off for an hour. Its ad lingers."""
    backoff = edit(pool, "cm", "master", "backoff", {"MASTER_NEGOTIATOR_BACKOFF_CONSTANT": 3600})
    pool.signal("cm", "negotiator", signal.SIGKILL)
    job = submit_alone(pool, on, ap)
    wait_advertised(pool, job)
    _wait_until_ad_is_stale(pool)
    return Staged(
        "negotiator-stalled",
        pool.host("cm").fqdn,
        mend=in_turn(
            backoff.undo, lambda: pool.tool("condor_on", "-daemon", "negotiator", host="cm")
        ),
        cause="absent",
        jobs=[job],
    )


@recipe()
def rival_negotiators(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """A second negotiator, NEG2, hands out the same slots. Jobs still run."""
    rival = second_negotiator(pool, {})
    job = submit_alone(pool, on, ap).wait_running()
    return Staged(
        "split-pool",
        pool.host("cm").fqdn,
        mend=rival.undo,
        jobs=[job],
        correct_file=rival.correct_file,
    )


def _reschedule(pool: Pool) -> None:
    """Sent to the negotiator itself, because a 25.14 schedd does not pass it on."""
    address = pool.ads("negotiator", attributes=["MyAddress"])[0]["MyAddress"]
    pool.tool("condor_reschedule", "-addr", address)


def _wait_until_cycles_stop(pool: Pool, quiet: float = 6) -> None:
    """The cycle that was already timed when the interval changed still runs."""

    def stopped() -> bool:
        before = pool.host("cm").log("negotiator").count("Started Negotiation Cycle")
        time.sleep(quiet)
        return pool.host("cm").log("negotiator").count("Started Negotiation Cycle") == before

    wait_for(stopped, what="negotiation to stop")


def _wait_until_ad_is_stale(pool: Pool, age: int = 12) -> None:
    fresh = f"time() - LastHeardFrom < {age}"
    wait_for(lambda: not pool.ads("negotiator", fresh, ["Name"]), what="a stale ad", every=1)
