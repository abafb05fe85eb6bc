"""How often the negotiator cycles, and so how long a job may fairly wait for it."""

from dataclasses import dataclass

from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import timer

CONSTRAINTS = tuple(f"NEGOTIATOR_{what}_CONSTRAINT" for what in ("SUBMITTER", "JOB", "SLOT"))
_TIMERS = ("NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY")
_RARE = 120  # a longer interval is no rhythm that a job could be said to wait for
_CYCLES = 3  # that a job and a slot may miss each other in
CLAIMING = 15  # seconds from a match to a running job, on a loaded host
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
    if interval > _RARE and interval >= period:
        rare = bool(negotiators) and snapshot.time - (last or 0) <= _CYCLES * period
        return Cadence(interval, period, delay + _ADVERTISING, last, cycling=False, rare=rare)
    known_until = snapshot.time
    if not snapshot.accounting and "negotiator" not in snapshot.logs:
        known_until = max((ad.count("LastHeardFrom") for ad in negotiators), default=known_until)
    grace = _CYCLES * period + CLAIMING
    overdue = known_until - last > grace if last else snapshot.live and not negotiators
    starting = snapshot.live and max(last or 0, snapshot.time - grace) < _started(snapshot)
    return Cadence(interval, period, grace, last, cycling=not overdue, starting=starting)


def _started(snapshot: Snapshot) -> float:
    """A negotiator may send its first ad only after a cycle, but its master tells at once."""
    hosts = {ad.machine for ad in snapshot.negotiators} & snapshot.master.keys()
    by_masters = (snapshot.master[host].moment("NEGOTIATOR_StartTime") for host in hosts)
    own = (ad.moment("DaemonStartTime") for ad in snapshot.negotiators)
    return max(filter(None, (*by_masters, *own)), default=0)


def _timer(snapshot: Snapshot, knob: str) -> float:
    """The slowest negotiator's."""
    values = (timer(knob, knobs_of(snapshot, ad), snapshot.knobs) for ad in snapshot.negotiators)
    return max(values, default=snapshot.interval(knob))
