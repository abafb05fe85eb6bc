"""What a schedd can tell of its claims, and of whether it had a job for a match.

No daemon counts claims by node. But each job names its slot and its claim, in the queue and then
in the history, and the first job on a claim dates it.

A healthy schedd lets a match go when the job has been removed, or has just started on another
claim, and no other is left. Such a match is *spare*, and says nothing about the node.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from healer.analysis.directory import Directory
from healer.analysis.matches.log import JOB_ID, MOST_JOBS, Matches
from healer.analysis.recurrence import grouped
from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.waits.limits import submitter_of
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.events import LogEvent
from healer.model.findings import Party
from healer.model.jobs import JobStatus
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Shape, Snapshot
from healer.parties.pace import cycle_period
from healer.parties.thresholds import CLAIM_SECONDS, UNANSWERED_CLAIM_SECONDS

SURE, LIKELY, SPARE = 1.0, 0.5, 0.0  # what a match counts for, if no claim follows it
_EARLY = 4  # so many matches reach a schedd before a startd can answer its first claim
_SLOT = "ifThenElse(isString(RemoteHost), RemoteHost, LastRemoteHost)"


def questions(
    schedd: Ad, slots: Collection[str], jobs: Collection[str], since: float
) -> list[Probe]:
    """About these jobs, all that have been on these slots' nodes since then, and open requests.

    The queue is asked before the history, so that a job which ends meanwhile is not missed.
    """
    start = int(since + schedd.skew)
    nodes = {slot.partition("@")[2] or slot for slot in slots}
    there = f"({one_of(f'splitSlotName({_SLOT})[1]', nodes)} || {one_of(_SLOT, nodes)}) =?= true"
    clusters = ", ".join(sorted({job.partition(".")[0] for job in jobs}))
    named = f"member(ClusterId, {{{clusters}}}) && {one_of(JOB_ID, jobs)}"
    started = f"JobCurrentStartDate >= {start} && {there}"
    return [
        Probe(Ask.JOBS, schedd.address, f"({named}) || ({started})", limit=MOST_JOBS),
        Probe(Ask.HISTORY, schedd.address, f"({named}) || {there}", limit=MOST_JOBS, since=start),
        Probe(Ask.CLAIMS, schedd.address, f'State =!= "Claimed" && {one_of("Name", slots)}'),
    ]


class Claims:
    """One schedd's answers to its `questions`. Times are by the collector's clock."""

    def __init__(self, snapshot: Snapshot, schedd: Party, asked: Sequence[Probe]) -> None:
        self._snapshot, self._schedd = snapshot, schedd
        queue, history, requests = map(snapshot.answer, asked)
        self.is_whole = all(ads is not None and len(ads) < MOST_JOBS for ads in (queue, history))
        self.jobs = {ad.job_id: ad for ad in (*(queue or ()), *(history or ()))}
        self.requested = {ad.name for ad in requests or ()}  # slots that have not answered
        self.made: dict[str, dict[str, float]] = defaultdict(dict)  # by node, then by claim
        self.completed: dict[str, float] = defaultdict(float)  # by node, the last such job's start
        self.restarts: list[float] = []  # of jobs that had started before, nobody knows where
        self._starts: dict[str, tuple[float, str, str]] = {}  # by job: when, the node and the claim
        for job_id, job in self.jobs.items():
            if slot := job.text("RemoteHost") or job.text("LastRemoteHost"):
                self._add_start(job_id, job, snapshot.once(Directory).node(slot))
        paths = snapshot.once(Matches).by_path.items()
        own = (match for (of, _), matches in paths if of == schedd for match in matches)
        self._by_second = grouped(own, lambda match: (match.fields["user"], int(match.time)))

    def _add_start(self, job_id: str, job: Ad, node: str) -> None:
        # Under JOB_START_DELAY a job has its claim long before its shadow.
        time = job.count("JobCurrentStartDate") or job.count("EnteredCurrentStatus")
        time -= self._schedd.ad.skew
        claim = job.text("PublicClaimId") or job.text("LastPublicClaimId") or job_id
        self._starts[job_id] = time, node, claim
        self.made[node][claim] = min(time, self.made[node].get(claim, time))
        if job.count("CompletionDate"):
            self.completed[node] = max(time, self.completed[node])
        if job.count("NumShadowStarts") > 1:
            self.restarts.append(time)

    def weight(self, match: LogEvent) -> float:
        """How sure it is that the schedd had a job for this match."""
        if has_waiting_job(self._snapshot, self._schedd, match):
            return SURE
        if (job := self.jobs.get(match.fields["job"])) is None:
            return SPARE
        if job.job_id not in self._starts:  # it still waits, or was removed or held
            left = job.count("EnteredCurrentStatus") - self._schedd.ad.skew
            due = match.time + cycle_period(self._snapshot) + UNANSWERED_CLAIM_SECONDS
            return SURE if job.count("JobStatus") == JobStatus.IDLE or left > due else SPARE
        time, node, claim = self._starts[job.job_id]
        if time >= match.time + CLAIM_SECONDS:
            return SURE
        user, second = match.fields["user"], int(match.time)
        if self.made[node][claim] < second:
            return SPARE  # a claim that the schedd already had took the job
        # It started at once, on a new claim. The rest of that claim's node goes to the user's
        # other jobs, which may leave none for the later matches of the same moment.
        earlier = sum(other.line < match.line for other in self._by_second[user, second])
        earlier += len(self._by_second.get((user, second - 1), ()))
        return SURE if earlier == 0 else LIKELY if earlier < _EARLY else SPARE


def has_waiting_job(snapshot: Snapshot, schedd: Party, match: LogEvent) -> bool:
    """A job of that user, which the slot fits, has waited since before the match."""
    shapes = snapshot.once(_fitting).get((schedd.name, submitter_in(match)), ())
    time = match.time + schedd.ad.skew
    older = [shape for shape in shapes if shape.job.count("EnteredCurrentStatus") <= time]
    slot = snapshot.view(FreeSlots).named([match.fields["slot"]]) if older else 0
    return any(shape.fits & slot for shape in older)


def overdue(snapshot: Snapshot, schedd: Party, matches: Iterable[LogEvent]) -> list[LogEvent]:
    """The matches whose job should long have started, and still waits."""
    old = snapshot.time - UNANSWERED_CLAIM_SECONDS
    return [m for m in matches if m.time <= old and has_waiting_job(snapshot, schedd, m)]


def submitter_in(match: LogEvent) -> str:
    """Spelled as `submitter_of` a job is."""
    return match.fields["user"].rpartition("@")[0].lower()


def _fitting(snapshot: Snapshot) -> dict[tuple[str, str], list[Shape]]:
    fitting = (shape for shape in snapshot.shapes if shape.fits)
    return grouped(fitting, lambda shape: (shape.schedd, submitter_of(shape.job)))
