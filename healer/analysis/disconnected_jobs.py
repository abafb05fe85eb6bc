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
from healer.model.ad import Ad
from healer.model.findings import Memo
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

_TRIES = "JobCurrentReconnectAttempt"
# The later of these counts: a restarted schedd's shadow is born disconnected, and sets no date.
_DATES = ("JobDisconnectedDate", "ShadowBday")
SIGNS = (_TRIES, *_DATES)
_GRACE = 60  # seconds in which a shadow usually finds its starter again
_MEMO = "disconnected-jobs"
MOST_JOBS, _MOST_NODES = 500, 30  # of one schedd, and of one pass
_DEFAULT_LEASE = 2400
_LONGEST_PAUSE = 300  # between a shadow's tries, by default: RECONNECT_BACKOFF_CEILING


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
        self._snapshot, self._before = snapshot, snapshot.memory.get(_MEMO, {})
        waited = abs(snapshot.time - self._before.get("time", 0))
        self._is_due = waited >= snapshot.interval("UPDATE_INTERVAL")

    def probes(self) -> Iterator[Probe]:
        return (probe for _, probe in self._searches())

    def follow_ups(self) -> Iterator[Probe]:
        return map(_slots_probe, self._asked.values())

    def found(self) -> Iterator[Disconnected]:
        for node, jobs in self._by_node.items():
            asked = self._asked.get(node)
            slots = self._snapshot.answer(_slots_probe(asked)) if asked else None
            claims = {(slot.text("PublicClaimId"), slot.text("JobId")) for slot in slots or ()}
            for schedd, job in jobs:
                if slots is None:
                    where = Whereabouts.UNKNOWN if asked else Whereabouts.UNASKED
                elif (job.text("PublicClaimId"), job.job_id) in claims:
                    where = Whereabouts.RETURNING if node in self._silent else Whereabouts.RUNNING
                else:
                    where = Whereabouts.GONE
                yield Disconnected(schedd, job, node, where)

    def memo(self) -> Memo:
        searched = self._snapshot.time if self._is_due else self._before["time"]
        schedds = {schedd.label for jobs in self._by_node.values() for schedd, _ in jobs}
        return Memo(_MEMO, {"time": searched, "schedds": sorted(schedds), "silent": self._silent})

    @cached_property
    def _silent(self) -> dict[str, float]:
        """By node, when it last gave no answer or was missing from the pool, if that is recent."""
        snapshot, asked = self._snapshot, self._asked
        missing = (node for node in self._by_node if node not in snapshot.nodes)
        mute = (node for node in asked if snapshot.answer(_slots_probe(asked[node])) is None)
        times = self._before.get("silent", {}) | dict.fromkeys((*missing, *mute), snapshot.time)
        recent = snapshot.time - _LONGEST_PAUSE - _GRACE
        return {node: time for node, time in times.items() if time > recent}

    def _searches(self) -> Iterator[tuple[Ad, Probe]]:
        """A large queue is searched rarely, unless it had such jobs in the last pass."""
        for name, queue in self._snapshot.queues.items():
            wanted = queue.is_small or self._is_due or name in self._before.get("schedds", ())
            if wanted and (queue.running or queue.removed) and name in self._snapshot.schedd:
                schedd = self._snapshot.schedd[name]
                old = (f"({date} ?: 0) < {int(queue.time) - _GRACE}" for date in _DATES)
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
