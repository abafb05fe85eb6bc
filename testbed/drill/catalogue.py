"""Everything that the drill can inject, and what each needs from its round."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from testbed import faults, lookalikes
from testbed.config import DOMAIN
from testbed.drill import timers
from testbed.faults.black_holes import submit_victims
from testbed.jobs import Job
from testbed.pool import Pool
from testbed.recipe import Recipe, Staged

# The steady mix of jobs runs here. Every injection has another node to itself.
HEALTHY_NODE = "ep1"


class End(Enum):
    """How job event logs or ads show that a fault is over."""

    JOB_STARTS = auto()
    CLAIM_GONE = auto()
    NODE_AVOIDED = auto()  # it is quarantined, and its jobs have started elsewhere
    MASTER_HEARD = auto()
    NEVER = auto()  # nothing but a person ends it, and none comes


Stage = Callable[[Pool, str, str], Staged]


@dataclass(frozen=True)
class Entry:
    """policy: the shipped policy that should find it, or that it could deceive.
    curable: healer is expected to end it, alone unless it is `corrected`.
    corrected: an admin corrects its file at some time, and tells no daemon.
    own_ap: it gets a schedd of its own, because it disturbs or configures it, or because its jobs'
        waiting is measured: a busy schedd advertises a new job only with its next update.
    central: it changes how the whole pool negotiates; its round has only `settled` others.
    settled: once staged, it no longer depends on the negotiator.
    manager_files: it changes the central manager's files. A round has one such at most, because
        healer rightly sends no reconfig that would bring in someone else's change too.
    kills_jobs: its own jobs fail or are evicted by design.
    feed: submits more jobs for it, again and again.
    """

    recipe: Recipe[...]
    policy: str
    end: End = End.NEVER
    curable: bool = False
    corrected: bool = False
    own_ap: bool = False
    central: bool = False
    settled: bool = False
    manager_files: bool = False
    kills_jobs: bool = False
    node_config: Mapping[str, object] = field(default_factory=dict)
    variant: Stage | None = None
    feed: Callable[[Pool, str, str], Job] | None = None

    def stage(self, pool: Pool, on: str, ap: str) -> Staged:
        return (self.variant or self.recipe)(pool, on, ap)


def _either_node(on: str) -> str:
    return " || ".join(f'TARGET.Machine == "{node}.{DOMAIN}"' for node in (on, HEALTHY_NODE))


def _orphan(pool: Pool, on: str, ap: str) -> Staged:
    return faults.orphaned_claim(pool, on, ap, lease=timers.CONDOR["JOB_DEFAULT_LEASE_DURATION"])


def _refusing_node(pool: Pool, on: str, ap: str) -> Staged:
    """The job would run on the healthy node too, but the negotiator prefers the tighter fit."""
    staged = faults.claim_refused(pool, on, ap)
    qedit = ("condor_qedit", staged.waiting.id, "Requirements", _either_node(on))
    pool.tool(*qedit, host=ap, token="user")
    return staged


def _glidein(pool: Pool, on: str, ap: str) -> Staged:
    return lookalikes.departed_glidein(pool, on, ap, before=lambda: time.sleep(4 * timers.MINUTE))


def _failing_user(pool: Pool, on: str, ap: str) -> Staged:
    return lookalikes.failing_user(pool, on, ap, nodes=(on, HEALTHY_NODE))


def _old_ad(pool: Pool, on: str, ap: str) -> Staged:
    every = timers.CONDOR["NEGOTIATOR_UPDATE_INTERVAL"]
    return lookalikes.old_negotiator_ad(pool, on, ap, age=every * 2 // 3, every=every)


def _corrected(recipe: Recipe[...], policy: str) -> Entry:
    return Entry(recipe, policy, End.JOB_STARTS, curable=True, corrected=True, own_ap=True)


def _black_hole(recipe: Recipe[...]) -> Entry:
    def stage(pool: Pool, on: str, ap: str) -> Staged:
        # These few may all find the healthy node, so wait for no failure: the feed brings more.
        return recipe(pool, on, ap, count=3, seconds=3, requirements=_either_node(on), failures=0)

    def feed(pool: Pool, on: str, ap: str) -> Job:
        return submit_victims(pool, f"carol_{on}", ap, 2, 3, _either_node(on))

    entry = Entry(recipe, "black-hole", End.NODE_AVOIDED, curable=True, kills_jobs=True)
    return replace(entry, own_ap=True, variant=stage, feed=feed)


def _named(*entries: Entry) -> dict[str, Entry]:
    return {entry.recipe.__name__: entry for entry in entries}


_STARTS = End.JOB_STARTS
_KEPT = {"CLAIM_WORKLIFE": -1}

FAULTS = {
    **_named(
        Entry(
            faults.orphaned_claim,
            "orphaned-claim",
            End.CLAIM_GONE,
            curable=True,
            own_ap=True,
            variant=_orphan,
        ),
        Entry(faults.missing_negotiation, "idle-with-matches", _STARTS, curable=True, central=True),
        _corrected(faults.cycling_partitionable, "match-cycling"),
        _corrected(faults.cycling_static, "match-cycling"),
        _corrected(faults.claim_refused, "claim-refused"),
        _corrected(faults.bad_startd_address, "bad-address"),
        _corrected(faults.bad_schedd_address, "bad-address"),
        _corrected(faults.schedd_on_another_collector, "split-pool"),
        replace(_corrected(faults.aborting_negotiator, "negotiator-stalled"), central=True),
        replace(
            _corrected(faults.auth_denied, "auth-denied"), end=End.MASTER_HEARD, manager_files=True
        ),
        _black_hole(faults.exiting_wrapper),
        _black_hole(faults.missing_wrapper),
        _black_hole(faults.unwritable_scratch),
        _black_hole(faults.broken_starter),
        Entry(faults.hung_negotiator, "negotiator-stalled", _STARTS, curable=True, central=True),
        Entry(faults.absent_negotiator, "negotiator-stalled", _STARTS, curable=True, central=True),
        Entry(faults.rival_negotiators, "split-pool", central=True),
        Entry(faults.schedd_backlog, "schedd-backlog", own_ap=True, settled=True),
        Entry(faults.hung_schedd, "schedd-unresponsive", own_ap=True, settled=True),
        Entry(faults.restarting_schedd, "daemon-restarting", own_ap=True, settled=True),
        Entry(faults.dead_startd, "daemon-down", _STARTS, settled=True),
        Entry(faults.vanished_host, "daemon-down", _STARTS),
        Entry(faults.forgotten_drain, "out-of-service", _STARTS, settled=True),
        Entry(faults.start_typo, "out-of-service", _STARTS, settled=True),
        Entry(faults.stalled_transfer, "transfer-stalled", _STARTS, own_ap=True, settled=True),
        Entry(faults.stuck_preempting, "stuck-preempting", settled=True, kills_jobs=True),
    ),
    "refusing_node": Entry(
        faults.claim_refused,
        "claim-refused",
        End.NODE_AVOIDED,
        curable=True,
        own_ap=True,
        variant=_refusing_node,
    ),
}

# What each fault really is, in the words of docs/findings.md.
CAUSES = {
    "orphaned_claim": "orphaned",
    "missing_negotiation": "no-negotiation",
    "cycling_partitionable": "denied",
    "cycling_static": "denied",
    "claim_refused": "dynamic-slot",
    "refusing_node": "dynamic-slot",
    "bad_startd_address": "unreachable",
    "bad_schedd_address": "unreachable",
    "schedd_on_another_collector": "other-collector",
    "aborting_negotiator": "aborting",
    "auth_denied": "authorization",
    "exiting_wrapper": "jobs-fail",
    "missing_wrapper": "starter-fails",
    "unwritable_scratch": "starter-fails",
    "broken_starter": "starter-fails",
    "hung_negotiator": "hung",
    "absent_negotiator": "absent",
    "rival_negotiators": "rival-negotiators",
    "schedd_backlog": "schedd-backlog",
    "hung_schedd": "hung",
    "restarting_schedd": "killed",
    "dead_startd": "died",
    "vanished_host": "vanished",
    "forgotten_drain": "drained",
    "start_typo": "refusing",
    "stalled_transfer": "input",
    "stuck_preempting": "stuck-preempting",
}

LOOKALIKES = _named(
    Entry(lookalikes.kept_claim, "claimed-idle", settled=True, node_config=_KEPT),
    Entry(
        lookalikes.kept_claim_after_reconnect,
        "claimed-idle",
        own_ap=True,
        settled=True,
        node_config=_KEPT,
    ),
    # Its dedicated scheduler keeps asking for cycles.
    Entry(lookalikes.parallel_reservation, "claimed-idle", own_ap=True),
    Entry(lookalikes.claimed_pslot, "claimed-idle", own_ap=True, settled=True),
    Entry(lookalikes.slow_transfer, "transfer-stalled", own_ap=True, settled=True),
    Entry(lookalikes.concurrency_limit, "idle-with-matches", manager_files=True),
    Entry(lookalikes.max_jobs_running, "idle-with-matches", own_ap=True, settled=True),
    Entry(lookalikes.ceiling, "idle-with-matches"),
    Entry(lookalikes.group_quota, "idle-with-matches", manager_files=True),
    Entry(lookalikes.deferral, "idle-with-matches", settled=True),
    Entry(lookalikes.draining, "out-of-service", settled=True),
    Entry(lookalikes.desktop_in_use, "out-of-service", settled=True),
    Entry(lookalikes.short_jobs, "match-cycling"),
    Entry(lookalikes.failing_user, "black-hole", settled=True, variant=_failing_user),
    Entry(lookalikes.departed_glidein, "daemon-down", variant=_glidein),
    Entry(lookalikes.clean_shutdown, "daemon-down", settled=True),
    Entry(lookalikes.divided_pool, "split-pool", central=True),
    Entry(lookalikes.old_negotiator_ad, "negotiator-stalled", central=True, variant=_old_ad),
)

ENTRIES = FAULTS | LOOKALIKES
