"""Between the service's passes: a quick look at the outcomes alone, while a node is in doubt.

A bad node eats jobs by the second, and a pass comes once a minute. A glance asks only the schedds,
judges what they say beside the last pass's ads, and decides nothing but whether a pass is due now.
"""

import os
import time
from collections.abc import Hashable

from healer.act import ACTIONS
from healer.analysis.attempts import Attempts
from healer.analysis.failing_nodes import FailingNodes
from healer.model.history import History
from healer.model.snapshot import Snapshot
from healer.site import Site

_SOONEST = 5  # seconds between glances
_REST = 30  # times as long as the last one kept a core busy


class Lookout:
    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._history = History()
        self._seen: set[Hashable] = set()
        self.due = float("inf")  # on the monotonic clock

    def forget(self) -> None:
        """A large pool's snapshot must not be kept beside the next."""
        self._snapshot, self.due = None, float("inf")

    def after_pass(self, snapshot: Snapshot, history: History, interval: float) -> None:
        failures = snapshot.once(Attempts).failures
        tested = any(hold.probation for hold in history.standing)
        if tested or any(failure.ended > snapshot.time - 2 * interval for failure in failures):
            self._snapshot, self._history = snapshot.but(answers={}, events=()), history
            self._seen = self._signs(snapshot)
            self.due = time.monotonic() + _SOONEST

    def sees_news(self, site: Site) -> bool:
        if self._snapshot is None:
            return False
        began, settings = _cpu_time(), site.settings
        self.due = time.monotonic() + _SOONEST
        snapshot = self._snapshot.but(time=time.time(), unread=(), notes=())
        snapshot = site.observer.with_outcomes(snapshot, settings.timeout, holds=False)
        asked = [*snapshot.once(FailingNodes).probes()]
        for hold in self._history.standing:
            asked += ACTIONS[hold.action].watch_trial(hold, snapshot)
        signs = self._signs(site.observer.probe(snapshot, asked, settings))
        self.due = time.monotonic() + max(_SOONEST, _REST * (_cpu_time() - began))
        if any(unread.source.startswith("outcomes:") for unread in snapshot.unread):
            self.forget()  # a schedd that is slow must not hold the passes up as well
        return not signs <= self._seen

    def _signs(self, snapshot: Snapshot) -> set[Hashable]:
        """What a pass would act on."""
        signs: set[Hashable] = {(b.node, b.is_proven) for b in snapshot.once(FailingNodes).now}
        for hold in self._history.standing:
            if ACTIONS[hold.action].amended(hold, snapshot):
                signs.add((hold.key, hold.until))
        return signs


def _cpu_time() -> float:
    """The workers' too."""
    return sum(os.times()[:4])
