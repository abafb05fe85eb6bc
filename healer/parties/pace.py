"""How often HTCondor does things, and so when something is overdue or has stopped.

A live pool gives its timers in the configuration. For saved files they are estimated.
"""

from itertools import pairwise
from statistics import median_low

from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.snapshot import Snapshot
from healer.model.timers import UPDATES
from healer.parties.thresholds import UPDATE_SLACK_SECONDS


def cycle_period(snapshot: Snapshot) -> float:
    """The usual time from one negotiation cycle to the next."""
    published = [
        median_low(ad.count(f"LastNegotiationCyclePeriod{age}") for age in range(3))
        for ad in snapshot.negotiators
    ]
    if snapshot.live:
        return max([snapshot.interval("NEGOTIATOR_INTERVAL"), *published])
    starts = snapshot.happened(Event.CYCLE_STARTED)
    gaps = [later.time - earlier.time for earlier, later in pairwise(starts)]
    return max([median_low(gaps) if gaps else 0, *published]) or 300


def update_period(snapshot: Snapshot, ad: Ad, kind: str) -> float:
    """How often a daemon sends its ad. Saved files have no knobs, but the ads are numbered."""
    if snapshot.live:
        return snapshot.interval(UPDATES[kind])
    # Only these send few ads between their timer's.
    witnesses = filter(None, map(_mean_period, (*snapshot.negotiators, *snapshot.masters)))
    mean = max(next(witnesses, 300), _mean_period(ad))
    return 300 if mean > 20 else max(5, 1.5 * mean)


def _mean_period(ad: Ad) -> float:
    updates = ad.count("UpdateSequenceNumber")
    age = ad.count("MyCurrentTime") - ad.count("DaemonStartTime")
    return max(age, 0) / updates if updates >= 3 else 0


def heard_ago(snapshot: Snapshot, ad: Ad) -> float:
    return snapshot.time - (ad.number("LastHeardFrom") or snapshot.time)


def overdue_after(period: float, updates: int = 1) -> float:
    """The age at which an ad has missed so many updates. This is the one formula for that."""
    return updates * period + min(period / 2 + 2, UPDATE_SLACK_SECONDS)


def is_overdue(snapshot: Snapshot, ad: Ad, kind: str, updates: int = 1) -> bool:
    """Whether this daemon has missed so many updates to the collector."""
    return heard_ago(snapshot, ad) > overdue_after(update_period(snapshot, ad, kind), updates)
