"""Healthy states that resemble a fault, and must give no finding.

They are called like the faults, and their `Staged.kind` is None.
"""

from testbed.lookalikes.claims import (
    claimed_pslot,
    kept_claim,
    kept_claim_after_reconnect,
    parallel_reservation,
    slow_transfer,
)
from testbed.lookalikes.limits import (
    ceiling,
    concurrency_limit,
    deferral,
    draining,
    group_quota,
    max_jobs_running,
)
from testbed.lookalikes.negotiators import divided_pool, old_negotiator_ad
from testbed.lookalikes.nodes import (
    clean_shutdown,
    departed_glidein,
    desktop_in_use,
    failing_user,
    short_jobs,
)
from testbed.recipe import Recipe

ALL: tuple[Recipe[...], ...] = (
    kept_claim,
    kept_claim_after_reconnect,
    parallel_reservation,
    claimed_pslot,
    slow_transfer,
    concurrency_limit,
    max_jobs_running,
    ceiling,
    group_quota,
    deferral,
    draining,
    divided_pool,
    old_negotiator_ad,
    short_jobs,
    failing_user,
    desktop_in_use,
    departed_glidein,
    clean_shutdown,
)

__all__ = [
    "ALL",
    "ceiling",
    "claimed_pslot",
    "clean_shutdown",
    "concurrency_limit",
    "deferral",
    "departed_glidein",
    "desktop_in_use",
    "divided_pool",
    "draining",
    "failing_user",
    "group_quota",
    "kept_claim",
    "kept_claim_after_reconnect",
    "max_jobs_running",
    "old_negotiator_ad",
    "parallel_reservation",
    "short_jobs",
    "slow_transfer",
]
