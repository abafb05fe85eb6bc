"""What a fault cost on one site, by the jobs' event logs alone."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from testbed.soak.faults import KINDS
from testbed.soak.record import Record
from testbed.soak.schedule import Fault
from testbed.soak.site import CORES, GLIDEINS, NODES
from testbed.soak.stories import Attempt, Story

# A repair takes a moment to show: a node's ad, for one, is renewed every five minutes.
_AFTERMATH = 120
# In less time, a healthy node may do nothing by chance.
_LONG_ENOUGH = 300


@dataclass(frozen=True)
class Cost:
    """jobs: sound ones that were set back. since: when the first was, or cores were first lost."""

    jobs: int
    cores: bool
    since: float

    def __str__(self) -> str:
        return " and ".join([f"{self.jobs} jobs"] * bool(self.jobs) + ["cores"] * self.cores)


def behind(setback: Attempt, faults: Sequence[Fault]) -> list[Fault]:
    """The faults that were in force on the attempt's node, access point or server meanwhile."""
    return [
        fault
        for fault in faults
        if _is_on_its_way(fault, setback)
        and fault.start <= setback.end
        and setback.start <= fault.end + _AFTERMATH
    ]


def _is_on_its_way(fault: Fault, attempt: Attempt) -> bool:
    if sign := fault.kind in KINDS and KINDS[fault.kind].sign:
        return sign in attempt.text
    return attempt.node in fault.hosts or attempt.access_point in fault.hosts


def cost(fault: Fault, record: Record, stories: Sequence[Story]) -> Cost | None:
    """A setback that two faults could explain is laid to neither."""
    everything = [*record.faults, *record.departures]
    setbacks = [
        (setback.end, story.name)
        for story in stories
        if story.sound
        for setback in story.setbacks
        if behind(setback, everything) == [fault]
    ]
    cores = fault.end - fault.start >= _LONG_ENOUGH and _lost_cores(fault, record, stories)
    if not (setbacks or cores):
        return None
    since = min(setbacks)[0] if setbacks else fault.start
    return Cost(len({name for _, name in setbacks}), cores, since)


def _lost_cores(fault: Fault, record: Record, stories: Sequence[Story]) -> bool:
    """A node is compared with the other nodes, and any other host with the rest of the run."""
    if fault.host in NODES:
        done = {node: _work(stories, node, fault.start, fault.end) for node in NODES}
        own, usual = done.pop(fault.host), statistics.median(done.values())
        return usual >= CORES * (fault.end - fault.start) / 3 and own < usual / 2
    if fault.host in GLIDEINS or KINDS[fault.kind].sign:
        return False  # the first come and go anyway, and the second is not this host's own
    during, length = _work(stories, fault.host, fault.start, fault.end), fault.end - fault.start
    rest = _work(stories, fault.host, record.start, record.end) - during
    return during / length < 2 / 3 * rest / (record.end - record.start - length)


def _work(stories: Sequence[Story], host: str, start: float, end: float) -> float:
    """Core seconds in that time, of the attempts that needed this host and ended well."""
    return sum(
        story.cores * max(0, min(end, run.start + story.seconds) - max(start, run.start))
        for story in stories
        if (run := story.success) and host in ("cm", run.node, run.access_point)
    )
