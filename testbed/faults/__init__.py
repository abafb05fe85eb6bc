"""Stuck states, made on real daemons.

Each is called as `fault(pool, on="ep1", ap="ap")`, returns a `Staged` once the state is really
there, and lasts until it is mended. Start the pool with `needs(fault)` and at least `fault.hosts`.
"""

from testbed.faults.black_holes import (
    broken_starter,
    exiting_wrapper,
    missing_wrapper,
    unwritable_scratch,
)
from testbed.faults.capacity import forgotten_drain, stalled_transfer, start_typo
from testbed.faults.claims import orphaned_claim, schedd_backlog, stuck_preempting
from testbed.faults.daemons import dead_startd, hung_schedd, restarting_schedd, vanished_host
from testbed.faults.matching import claim_refused, cycling_partitionable, cycling_static, late_claim
from testbed.faults.negotiation import (
    aborting_negotiator,
    absent_negotiator,
    hung_negotiator,
    missing_negotiation,
    rival_negotiators,
)
from testbed.faults.network import (
    auth_denied,
    bad_schedd_address,
    bad_startd_address,
    schedd_on_another_collector,
)
from testbed.recipe import Recipe

ALL: tuple[Recipe[...], ...] = (
    exiting_wrapper,
    missing_wrapper,
    unwritable_scratch,
    broken_starter,
    forgotten_drain,
    start_typo,
    stalled_transfer,
    orphaned_claim,
    schedd_backlog,
    stuck_preempting,
    hung_schedd,
    restarting_schedd,
    dead_startd,
    vanished_host,
    cycling_partitionable,
    cycling_static,
    claim_refused,
    late_claim,
    missing_negotiation,
    aborting_negotiator,
    hung_negotiator,
    absent_negotiator,
    rival_negotiators,
    bad_startd_address,
    bad_schedd_address,
    schedd_on_another_collector,
    auth_denied,
)

__all__ = [
    "ALL",
    "aborting_negotiator",
    "absent_negotiator",
    "auth_denied",
    "bad_schedd_address",
    "bad_startd_address",
    "broken_starter",
    "claim_refused",
    "cycling_partitionable",
    "cycling_static",
    "dead_startd",
    "exiting_wrapper",
    "forgotten_drain",
    "hung_negotiator",
    "hung_schedd",
    "late_claim",
    "missing_negotiation",
    "missing_wrapper",
    "orphaned_claim",
    "restarting_schedd",
    "rival_negotiators",
    "schedd_backlog",
    "schedd_on_another_collector",
    "stalled_transfer",
    "start_typo",
    "stuck_preempting",
    "unwritable_scratch",
    "vanished_host",
]
