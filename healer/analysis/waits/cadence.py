"""How often the negotiator cycles, and so how long a job may fairly wait for it."""

from dataclasses import dataclass

from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.findings import Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import timer
from healer.parties.thresholds import LOADED_CLAIM_SECONDS, LOST_MATCH_CYCLES, RARE_CYCLE_SECONDS
from healer.parties.timeline import Timeline

CONSTRAINTS = tuple(f"NEGOTIATOR_{what}_CONSTRAINT" for what in ("SUBMITTER", "JOB", "SLOT"))
_TIMERS = ("NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY")
_ADVERTISING = 5  # seconds from a change to its arrival at the collector


@dataclass(frozen=True, slots=True)
class Cadence:
    interval: float
    period: float  # the interval, or what long cycles stretch it to
    grace: float  # a shorter wait is normal
    last: float | None  # when the latest cycle that is known of ended
    cycling: bool  # no evidence that cycles are rare, overdue or missing
    rare: bool = False  # they come as configured, but minutes apart
    starting: bool = False  # a new negotiator is in its first cycle, which a hung schedd prolongs


def knobs_probe(negotiator: Ad) -> Probe:
    return Probe(Ask.KNOBS, negotiator.address, names=(*_TIMERS, *CONSTRAINTS))


def knobs_of(snapshot: Snapshot, negotiator: Ad) -> Ad:
    """Its running values, or else this host's."""
    answer = snapshot.answer(knobs_probe(negotiator))
    return answer[0] if answer else snapshot.knobs


def cadence(snapshot: Snapshot) -> Cadence:
    negotiators = snapshot.negotiators
    interval, delay = (_timer(snapshot, knob) for knob in _TIMERS)
    durations = [ad.count(f"LastNegotiationCycleDuration{n}") for ad in negotiators for n in "012"]
    period = max(interval, max(durations, default=0) + delay)
    # The negotiator's own ad lags by up to 5 minutes, but it sends Accounting ads in every cycle.
    ends = [ad.moment("LastNegotiationCycleEnd0") or 0 for ad in negotiators]
    ends += [ad.count("LastHeardFrom") for ad in snapshot.accounting]
    ends += [event.time for event in snapshot.happened(Event.CYCLE_FINISHED)[-1:]]
    last = max(ends, default=0) or None
    if interval > RARE_CYCLE_SECONDS and interval >= period:
        rare = bool(negotiators) and snapshot.time - (last or 0) <= LOST_MATCH_CYCLES * period
        return Cadence(interval, period, delay + _ADVERTISING, last, cycling=False, rare=rare)
    known_until = snapshot.time
    if not snapshot.accounting and "negotiator" not in snapshot.logs:
        known_until = max((ad.count("LastHeardFrom") for ad in negotiators), default=known_until)
    grace = LOST_MATCH_CYCLES * period + LOADED_CLAIM_SECONDS
    overdue = known_until - last > grace if last else snapshot.live and not negotiators
    starts = (snapshot.once(Timeline).started(Party.daemon("negotiator", ad)) for ad in negotiators)
    starting = snapshot.live and max(last or 0, snapshot.time - grace) < max(starts, default=0)
    return Cadence(interval, period, grace, last, cycling=not overdue, starting=starting)


def _timer(snapshot: Snapshot, knob: str) -> float:
    """The slowest negotiator's."""
    values = (timer(knob, knobs_of(snapshot, ad), snapshot.knobs) for ad in snapshot.negotiators)
    return max(values, default=snapshot.interval(knob))
