"""Jobs that the queue shows as running, though their shadows have lost their starters.

A shadow tries to reconnect until the job's lease ends, 40 minutes by default. It does so even if
the node has restarted and the job is long gone, since the new startd rejects its session. So the
schedds name such jobs, and their startds are asked whether they still have them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from healer.analysis.job_search import JobSearch, LastSearch
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Queue
from healer.parties.thresholds import RECONNECT_PAUSE_SECONDS, RECONNECT_SECONDS
from healer.parties.timeline import Timeline

_TRIES = "JobCurrentReconnectAttempt"
# The later of these counts: a restarted schedd's shadow is born disconnected, and sets no date.
_DATES = ("JobDisconnectedDate", "ShadowBday")
SIGNS, LEASE = (_TRIES, *_DATES), "JobLeaseDuration"
MOST_JOBS = 500  # of one schedd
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
    return job.count(LEASE) or _DEFAULT_LEASE


def is_disconnected(job: Ad) -> bool:
    """The count of tries may be left from an earlier run of the job, so the dates must agree."""
    lost, born = map(job.count, _DATES)
    inherited = born > job.count("JobCurrentStartDate") + 1
    return job.count(_TRIES) > 0 and (lost >= born or inherited)


class DisconnectedJobs(JobSearch):
    memory = Remembered("disconnected-jobs", LastSearch)
    slots_asked = "JobId =!= undefined", ()

    def questions(self, schedd: Ad, queue: Queue, is_due: bool) -> Iterator[Probe]:
        if (queue.is_small or is_due) and (queue.running or queue.removed):
            old = (f"({date} ?: 0) < {int(queue.time) - RECONNECT_SECONDS}" for date in _DATES)
            constraint = " && ".join((f"{_TRIES} > 0", "RemoteHost =!= undefined", *old))
            yield Probe(Ask.JOBS, schedd.address, constraint, (*SIGNS, LEASE), MOST_JOBS)

    def is_suspect(self, job: Ad) -> bool:
        return is_disconnected(job)

    def found(self) -> Iterator[Disconnected]:
        timeline = self.snapshot.once(Timeline)
        for schedd, job in self.suspects:
            node, slot = (
                Party("startd", self.snapshot.node_of(job.text("RemoteHost"))),
                self.slot(job),
            )
            if slot is None:  # a startd that refuses healer says nothing of its network
                silent = timeline.answers(node) is False and self.startd(job) in self.startds
                where = Whereabouts.UNKNOWN if silent else Whereabouts.UNASKED
            elif slot:
                ends = node, Party.daemon("schedd", schedd)
                back = timeline.is_settling(*ends, retry=RECONNECT_PAUSE_SECONDS)
                back &= any(timeline.outages(party) for party in ends)
                where = Whereabouts.RETURNING if back else Whereabouts.RUNNING
            else:
                where = Whereabouts.GONE
            yield Disconnected(schedd, job, node.name, where)
