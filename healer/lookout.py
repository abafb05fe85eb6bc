"""Between the service's passes: a look, every few seconds, at what changes fastest.

A bad node eats jobs by the second, and a pass comes once a minute. A look reads the attempts that
have just ended, the new lines of this host's logs, and now and then the ads that are overdue. It
judges them beside the last pass's ads, and decides nothing but whether a pass is due now.
"""

import os
import time
from collections.abc import Hashable, Iterator

from healer.act import ACTIONS
from healer.analysis.recurrence import after, grouped, occasions
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.history import History
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties import attribution
from healer.parties.pace import cycle_period, overdue_after, update_period
from healer.parties.thresholds import LOST_MATCH_CYCLES
from healer.parties.timeline import Timeline
from healer.site import Site

_BETWEEN_LOOKS = 3  # seconds, at least
_OUTCOMES_A_SECOND = 20_000  # judging a full record of them takes a rest of 5 s
_BETWEEN_AD_LOOKS = 15  # seconds; the collector has to walk through all its ads
_SECOND_TRY = 10  # seconds until a daemon that has just failed to answer is asked again
_REST = 10  # after a look or a pass, this many times the processor time that it took
_TROUBLE = (
    *(Event.CYCLE_ABORTED, Event.SUBMITTER_IGNORED, Event.MATCH_UNDELIVERED),
    *(Event.DAEMON_DIED, Event.AUTHENTICATION_FAILED),
)


class Lookout:
    """Times are on the monotonic clock, except that of the last pass."""

    def __init__(self) -> None:
        self._history = History()
        self._seen: set[Hashable] = set()  # the signs that the last pass had before it
        self._judged: Hashable = None  # marks the outcomes that the last look judged
        self._last_pass = self._ads_due = self._rested = 0.0
        self.forget()

    def forget(self) -> None:
        """Call it before a pass: a large pool's snapshot must not be kept beside the next."""
        self._snapshot: Snapshot | None = None
        self.due = self._pass_due = float("inf")
        self._cpu_before_pass = _cpu_time()

    def after_pass(self, snapshot: Snapshot, history: History, interval: float) -> None:
        if not snapshot.answering or not snapshot.was_read("collector"):
            return
        now, self._last_pass = time.monotonic(), snapshot.time
        self._snapshot, self._history = snapshot.but(answers={}, events=()), history
        self._seen, self._judged = {*self._job_signs(snapshot), *_log_signs(snapshot)}, None
        self.due, self._ads_due = now + _BETWEEN_LOOKS, now + _BETWEEN_AD_LOOKS
        self._rested = now + _REST * (_cpu_time() - self._cpu_before_pass)
        if snapshot.once(Timeline).has_new_outage:
            self._pass_due = now + _SECOND_TRY

    def sees_news(self, site: Site) -> bool:
        """Failing jobs start a pass at once. Weaker signs wait until the last pass has rested."""
        if self._snapshot is None:
            return False
        began = _cpu_time()
        snapshot = self._snapshot.but(time=time.time(), unread=(), notes=())
        news = self._has_job_news(snapshot, site) or (
            time.monotonic() >= self._rested and self._has_other_news(snapshot, site)
        )
        for_outcomes = len(snapshot.outcomes) / _OUTCOMES_A_SECOND
        rest = max(_BETWEEN_LOOKS, for_outcomes, _REST * (_cpu_time() - began))
        self.due = time.monotonic() + rest
        return news

    def _has_job_news(self, snapshot: Snapshot, site: Site) -> bool:
        snapshot = site.observer.with_outcomes(snapshot, site.settings.timeout, holds=False)
        silent = {each.source.removeprefix("outcomes:") for each in snapshot.unread}
        # That is for a pass to judge. Until then, a slow schedd must not hold up each look.
        queues = {name: queue for name, queue in snapshot.queues.items() if name not in silent}
        self._snapshot = snapshot.but(queues=queues)
        if silent:
            self._pass_due = time.monotonic()
        judged, self._judged = self._judged, (len(snapshot.outcomes), snapshot.outcomes[-1:])
        asked = [
            p for h in self._history.standing for p in ACTIONS[h.action].watch_trial(h, snapshot)
        ]
        if judged == self._judged and not asked and not attribution.is_in_doubt(snapshot):
            return False
        asked += attribution.probes(snapshot)
        snapshot = site.observer.probe(snapshot, asked, site.settings)
        return not self._seen.issuperset(self._job_signs(snapshot))

    def _has_other_news(self, snapshot: Snapshot, site: Site) -> bool:
        if time.monotonic() >= self._pass_due:
            return True
        if snapshot.logs and not self._seen.issuperset(
            _log_signs(site.observer.with_logs(snapshot))
        ):
            return True
        if time.monotonic() < self._ads_due:
            return False
        self._ads_due = time.monotonic() + _BETWEEN_AD_LOOKS
        probe = _newly_overdue(snapshot, self._last_pass)
        overdue = site.observer.probe(snapshot, [probe], site.settings).answer(probe) or ()
        return any(
            ad.name in snapshot.slot and not snapshot.slot[ad.name].foreign for ad in overdue
        )

    def _job_signs(self, snapshot: Snapshot) -> Iterator[Hashable]:
        """What a pass would act on."""
        yield from attribution.signs(snapshot)
        for hold in self._history.standing:
            if ACTIONS[hold.action].amended(hold, snapshot):
                yield hold.key, hold.until


def _log_signs(snapshot: Snapshot) -> Iterator[Hashable]:
    """A job that is matched with the same slot again, and a daemon's repeated trouble."""
    period = cycle_period(snapshot)
    lines = after(snapshot.happened(Event.MATCHED, *_TROUBLE), snapshot.time - 10 * period)
    for (event, party, _), alike in grouped(lines, _what_repeats).items():
        first = 1 if event is Event.DAEMON_DIED else 2
        for times in range(first, min(occasions(alike), LOST_MATCH_CYCLES) + 1):
            yield event, party, times
    cycles = snapshot.happened(Event.CYCLE_STARTED, Event.CYCLE_FINISHED)
    if cycles and snapshot.time - cycles[-1].time > overdue_after(period, 2):
        yield Event.CYCLE_STARTED


def _what_repeats(line: LogEvent) -> tuple[Event, str, str]:
    peer = line.fields.get("peer", "").rpartition(":")[0]  # without its port, which changes
    party = line.fields.get("slot") or line.fields.get("name") or peer
    return line.event, party, line.fields.get("job", "")


def _newly_overdue(snapshot: Snapshot, last_pass: float) -> Probe:
    """The slots that have missed their first update since the last pass."""
    allowed = overdue_after(update_period(snapshot, Ad(), "startd"))
    oldest = allowed + snapshot.time - last_pass
    late = f"time() - LastHeardFrom > {allowed:.0f} && time() - LastHeardFrom < {oldest:.0f}"
    constraint = f"{late} && DynamicSlot =!= true && Offline =!= true"
    return Probe(Ask.WHOLE_SLOTS, snapshot.answering[0], constraint)


def _cpu_time() -> float:
    """The workers' too."""
    return sum(os.times()[:4])
