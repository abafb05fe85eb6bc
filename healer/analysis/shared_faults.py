"""Failures that go with an access point, a path or a service, and not with any one node.

HTCondor's reason says where to look: at the access point, at the network, or at a URL's server.
Such a fault is proven once it shows on several nodes, and over once a like job has done well.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from healer.analysis import attempts
from healer.analysis.attempts import Attempts
from healer.analysis.blame import FAILURES, recurs
from healer.analysis.contrast import did_well
from healer.analysis.ends import service_in
from healer.analysis.failing_nodes import FailingNodes
from healer.analysis.recurrence import grouped
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.outcomes import Fault, Outcome
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot

_JOBS = 3
_UNDER_WAY = 60  # seconds for which a job must run to show that its start went well
_QUIET = 1200  # seconds without a failure that end a run of them
_LONGEST = 500  # failures


@dataclass(frozen=True)
class SharedFault:
    subject: Party  # a schedd, a path or a service
    failures: Sequence[Outcome]  # by their starts
    proven: bool
    over: bool  # a like job has done well since

    @property
    def nodes(self) -> list[str]:
        return sorted({failure.node for failure in self.failures})

    @property
    def holds_jobs(self) -> bool:
        return 2 * sum(failure.hold > 0 for failure in self.failures) > len(self.failures)

    def goes_on(self, now: float) -> bool:
        return not self.over and now - self.failures[-1].ended <= _QUIET


class SharedFaults:
    """Get it with `snapshot.once(SharedFaults)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._attempts = snapshot, snapshot.once(Attempts)

    def probes(self) -> Iterator[Probe]:
        going = (f for f in self._of_all(self._suspects) if f.goes_on(self._snapshot.time))
        return attempts.running_like(self._snapshot, [e for f in going for e in f.failures[-50:]])

    @cached_property
    def found(self) -> list[SharedFault]:
        nodes = self._snapshot.once(FailingNodes)
        proven = [found for found in (*nodes.now, *nodes.past) if found.is_proven]
        blamed = {found.node for found in proven} | nodes.closed
        others = {
            subject: [failure for failure in failures if failure.node not in blamed]
            for subject, failures in self._suspects.items()
        }
        paths = [
            SharedFault(Party.path(b.failures[0].schedd, b.node), b.failures, True, False)
            for b in nodes.now
            if b.is_proven and nodes.is_of_one_path(b)
        ]
        return [*self._of_all(others), *paths]

    @cached_property
    def _suspects(self) -> dict[Party, list[Outcome]]:
        elsewhere = (Fault.ACCESS_POINT, Fault.NETWORK, Fault.SERVICE)
        return grouped((f for f in self._attempts.failures if f.fault in elsewhere), self._party)

    def _party(self, failure: Outcome) -> Party:
        if failure.fault is Fault.SERVICE:
            return Party("service", service_in(failure.reason))
        return Party("schedd", failure.schedd, self._snapshot.schedd.get(failure.schedd, Ad()))

    def _of_all(self, suspects: dict[Party, list[Outcome]]) -> Iterator[SharedFault]:
        for subject, failures in suspects.items():
            if len(failures) >= _JOBS:
                ordered = sorted(failures, key=lambda failure: failure.started)[-_LONGEST:]
                yield from self._latest(subject, ordered)

    def _latest(self, subject: Party, failures: Sequence[Outcome]) -> Iterator[SharedFault]:
        """The latest run of failures between which no like job did well."""
        known = self._attempts.known
        like = (each for work in {f.work for f in failures} for each in known.like.get(work, ()))
        # Where results cannot be stored every job runs well, so only their ends tell.
        at_the_end = failures[-1].ran and failures[-1].fault is Fault.ACCESS_POINT
        when: Callable[[Outcome], float] = attrgetter("ended" if at_the_end else "started")
        wait = math.inf if at_the_end else _UNDER_WAY
        well = sorted(when(each) for each in like if did_well(each, wait))
        *before, last = sorted(failures, key=when)
        earlier = max((time for time in well if time < when(last) - 1), default=0)
        run = [last]
        for failure in reversed(before):
            if when(failure) <= earlier or when(run[-1]) - failure.ended > _QUIET:
                break
            run.append(failure)
        run.sort(key=attrgetter("started"))
        enough = len({failure.job for failure in run}) >= _JOBS or len(run) >= FAILURES
        if enough and (at_the_end or recurs(run) or not any(failure.ran for failure in run)):
            over = bool(well) and well[-1] > when(last) + 1
            yield SharedFault(subject, run, _is_proven(run, worked_before=earlier > 0), over)


def _is_proven(run: Sequence[Outcome], *, worked_before: bool) -> bool:
    if all(failure.fault is Fault.ACCESS_POINT for failure in run):
        return True
    several_nodes = len({failure.node for failure in run}) > 1
    if run[-1].fault is Fault.SERVICE:  # one user may have misspelt its name
        return several_nodes and (worked_before or len({failure.user for failure in run}) > 1)
    return several_nodes
