"""Jobs that the queue shows as running, though their shadows have lost their starters.

A shadow tries to reconnect until the job's lease ends, 40 minutes by default. It does so even if
the node has restarted and the job is long gone, since the new startd rejects its session. So the
schedds name such jobs, and their startds are asked whether they still have them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from healer.analysis.recurrence import grouped
from healer.analysis.searches import Search
from healer.model.ad import Ad
from healer.model.findings import Memo, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import RECONNECT_PAUSE_SECONDS, RECONNECT_SECONDS
from healer.parties.timeline import Timeline

_TRIES = "JobCurrentReconnectAttempt"
# The later of these counts: a restarted schedd's shadow is born disconnected, and sets no date.
_DATES = ("JobDisconnectedDate", "ShadowBday")
SIGNS = (_TRIES, *_DATES)
_SEARCH = Search("disconnected-jobs")
MOST_JOBS, _MOST_NODES = 500, 30  # of one schedd, and of one pass
_DEFAULT_LEASE = 2400


class Whereabouts(Enum):
    GONE = auto()  # its startd answers, and does not have it
    RUNNING = auto()  # its startd answers, and has it
    RETURNING = auto()  # likewise, but only of late: its shadow has yet to try again
    UNKNOWN = auto()  # its startd does not answer healer either
    UNASKED = auto()  # its node is foreign, has left the pool, or is one too many for this pass


@dataclass(frozen=True, slots=True)
class Disconnected:
    schedd: Ad
    job: Ad
    node: str
    whereabouts: Whereabouts

    @property
    def since(self) -> float:
        return max(map(self.job.count, _DATES)) - self.schedd.skew

    @property
    def lease_ends(self) -> float:
        return self.since + lease_of(self.job)


def lease_of(job: Ad) -> float:
    return job.count("JobLeaseDuration") or _DEFAULT_LEASE


def is_disconnected(job: Ad) -> bool:
    """The count of tries may be left from an earlier run of the job, so the dates must agree."""
    lost, born = map(job.count, _DATES)
    inherited = born > job.count("JobCurrentStartDate") + 1
    return job.count(_TRIES) > 0 and (lost >= born or inherited)


def _slots_probe(node: Ad) -> Probe:
    return Probe(Ask.SLOTS, node.address, "JobId =!= undefined")


class DisconnectedJobs:
    """Get it with `snapshot.once(DisconnectedJobs)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def probes(self) -> Iterator[Probe]:
        return (probe for _, probe in self._searches())

    def follow_ups(self) -> Iterator[Probe]:
        return map(_slots_probe, self._asked.values())

    def found(self) -> Iterator[Disconnected]:
        timeline = self._snapshot.once(Timeline)
        for node, jobs in self._by_node.items():
            asked = self._asked.get(node)
            slots = self._snapshot.answer(_slots_probe(asked)) if asked else None
            claims = {(slot.text("PublicClaimId"), slot.text("JobId")) for slot in slots or ()}
            for schedd, job in jobs:
                if slots is None:  # a startd that refuses healer says nothing of its network
                    silent = asked and timeline.answers(Party("startd", node)) is False
                    where = Whereabouts.UNKNOWN if silent else Whereabouts.UNASKED
                elif (job.text("PublicClaimId"), job.job_id) in claims:
                    ends = Party("startd", node), Party.daemon("schedd", schedd)
                    back = timeline.is_settling(*ends, retry=RECONNECT_PAUSE_SECONDS)
                    back &= any(timeline.outages(party) for party in ends)
                    where = Whereabouts.RETURNING if back else Whereabouts.RUNNING
                else:
                    where = Whereabouts.GONE
                yield Disconnected(schedd, job, node, where)

    def memo(self) -> Memo:
        schedds = (schedd.label for jobs in self._by_node.values() for schedd, _ in jobs)
        return _SEARCH.memo(self._snapshot, schedds)

    def _searches(self) -> Iterator[tuple[Ad, Probe]]:
        """A large queue is searched rarely, unless it had such jobs in the last pass."""
        for name, queue in self._snapshot.queues.items():
            wanted = queue.is_small or _SEARCH.is_due(self._snapshot, name)
            if wanted and (queue.running or queue.removed) and name in self._snapshot.schedd:
                schedd = self._snapshot.schedd[name]
                old = (f"({date} ?: 0) < {int(queue.time) - RECONNECT_SECONDS}" for date in _DATES)
                constraint = " && ".join((f"{_TRIES} > 0", "RemoteHost =!= undefined", *old))
                names = (*SIGNS, "JobLeaseDuration")
                yield schedd, Probe(Ask.JOBS, schedd.address, constraint, names, MOST_JOBS)

    @cached_property
    def _by_node(self) -> dict[str, list[tuple[Ad, Ad]]]:
        snapshot = self._snapshot
        jobs = ((ad, job) for ad, probe in self._searches() for job in snapshot.answer(probe) or ())
        jobs = (pair for pair in jobs if is_disconnected(pair[1]))
        return grouped(jobs, lambda pair: snapshot.node_of(pair[1].text("RemoteHost")))

    @cached_property
    def _asked(self) -> dict[str, Ad]:
        """By node, one of its slots."""
        nodes = self._snapshot.nodes
        ours = [node for node in self._by_node if node in nodes and not nodes[node][0].foreign]
        return {node: nodes[node][0] for node in sorted(ours)[:_MOST_NODES]}
