"""Matches that never become a running job."""

import signal

from testbed.config import Knobs, static_slots
from testbed.pool import CLUSTER, Pool
from testbed.recipe import Staged, recipe
from testbed.staging import (
    NO_FAMILY_SESSION,
    PSLOT,
    edit,
    log_watch,
    slot_names,
    submit_and_see_matched,
    wait_slots,
)

# The session that comes with a match would bypass DENY_DAEMON.
DENIABLE: Knobs = {**NO_FAMILY_SESSION, "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": False}
# By default no slot ever enters the Matched state.
MATCHED_STATE: Knobs = {**static_slots(4), "NEGOTIATOR_INFORM_STARTD": True, "MATCH_TIMEOUT": 6}


@recipe(DENIABLE)
def cycling_partitionable(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The startd denies every claim, while its slot looks healthy and is matched each cycle."""
    return _denied_claims(pool, on, ap)


@recipe({**DENIABLE, **MATCHED_STATE})
def cycling_static(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """The startd denies every claim, and its slots go from Matched back to Unclaimed."""
    timed_out = log_watch(pool, on, "startd", "match timed out")
    staged = _denied_claims(pool, on, ap)
    timed_out(3)
    return staged


@recipe()
def claim_refused(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """START holds for the partitionable slot, and not for a dynamic slot cut from it."""
    start = edit(pool, on, "startd", "refuse", {"START": f"($(START)) && {PSLOT}"})
    refused = log_watch(pool, ap, "schedd", "Request was NOT accepted")
    job = submit_and_see_matched(pool, on, ap)
    refused(3)
    return Staged(
        "claim-refused",
        pool.host(on).fqdn,
        mend=start.undo,
        slots=slot_names(pool, on, PSLOT),
        jobs=[job],
        correct_file=start.correct_file,
    )


@recipe({**MATCHED_STATE, "MAX_PENDING_STARTD_CONTACTS": 1}, CLUSTER)
def late_claim(
    pool: Pool, on: str = "ep1", ap: str = "ap", hung: str = "ep2", slots: int = 3
) -> Staged:
    """A schedd, held up by one hung startd, claims another's slots after the matches expired.

    This is an event, not a lasting state: the jobs start a few seconds later.
    """
    # With no session yet, several match notices at once block the negotiator and the startd.
    for name in (on, hung):
        pool.submit(0, on=name, ap=ap).wait_finished()
    wait_slots(pool, on, 'State == "Unclaimed"', slots)
    timed_out = log_watch(pool, on, "startd", "match timed out")
    too_late = log_watch(pool, on, "startd", "can't find resource with ClaimId")
    first, rest = (f'TARGET.Machine == "{pool.host(name).fqdn}"' for name in (hung, on))
    pool.signal(hung, "startd", signal.SIGSTOP)
    try:
        requirements = f"ifThenElse($(Process) == 0, {first}, {rest})"
        jobs = pool.submit(count=1 + slots, ap=ap, requirements=requirements)
        timed_out(slots)
    finally:
        pool.signal(hung, "startd", signal.SIGCONT)
    too_late(slots)
    return Staged(
        "match-cycling", pool.host(ap).fqdn, mend=lambda: None, cause="late-claim", jobs=[jobs]
    )


def _denied_claims(pool: Pool, on: str, ap: str) -> Staged:
    deny = edit(pool, on, "startd", "deny", {"STARTD.DENY_DAEMON": "*"})
    denied = log_watch(pool, on, "startd", r"PERMISSION DENIED.*REQUEST_CLAIM")
    job = submit_and_see_matched(pool, on, ap)
    denied(3)
    return Staged(
        "match-cycling",
        pool.host(on).fqdn,
        mend=deny.undo,
        cause="denied",
        slots=slot_names(pool, on, 'State != "Claimed"'),
        jobs=[job],
        correct_file=deny.correct_file,
    )
