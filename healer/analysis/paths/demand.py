"""Whether a schedd had a job for a match.

A healthy schedd lets a match go when the job has been removed, or has just started on another
claim, and no other is left. Such a match is *spare*, and says nothing about the node.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from healer.analysis.paths.claims import Claims
from healer.analysis.recurrence import grouped
from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.waits.limits import submitter_of
from healer.model.events import LogEvent
from healer.model.findings import Party
from healer.model.jobs import JobStatus
from healer.model.snapshot import Shape, Snapshot
from healer.parties.pace import cycle_period
from healer.parties.thresholds import CLAIM_SECONDS, UNANSWERED_CLAIM_SECONDS

SURE, LIKELY, SPARE = 1.0, 0.5, 0.0  # what a match counts for, if no claim follows it
_EARLY = 4  # so many matches reach a schedd before a startd can answer its first claim


def submitter_in(match: LogEvent) -> str:
    """Spelled as `submitter_of` a job is."""
    return match.fields["user"].rpartition("@")[0].lower()


class Backlog:
    """The jobs that wait now. This takes no question."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def behind(self, schedd: Party, match: LogEvent) -> bool:
        """Whether a job of that user, which the slot fits, has waited since before the match."""
        shapes = self._fitting.get((schedd.name, submitter_in(match)), ())
        time = match.time + schedd.ad.skew
        older = [shape for shape in shapes if shape.job.count("EnteredCurrentStatus") <= time]
        slot = self._snapshot.view(FreeSlots).named([match.fields["slot"]]) if older else 0
        return any(shape.fits & slot for shape in older)

    def overdue(self, schedd: Party, matches: Iterable[LogEvent]) -> list[LogEvent]:
        """The matches whose job should long have started, and waits."""
        old = self._snapshot.time - UNANSWERED_CLAIM_SECONDS
        return [match for match in matches if match.time <= old and self.behind(schedd, match)]

    @cached_property
    def _fitting(self) -> dict[tuple[str, str], list[Shape]]:
        fitting = (shape for shape in self._snapshot.shapes if shape.fits)
        return grouped(fitting, lambda shape: (shape.schedd, submitter_of(shape.job)))


class Demand:
    """One schedd's, by its answers and by all of its matches."""

    def __init__(
        self, snapshot: Snapshot, schedd: Party, claims: Claims, matches: Sequence[LogEvent]
    ) -> None:
        self._schedd, self._claims, self._backlog = schedd, claims, Backlog(snapshot)
        self._soon = cycle_period(snapshot) + UNANSWERED_CLAIM_SECONDS
        self._by_second = grouped(matches, lambda match: (match.fields["user"], int(match.time)))

    def knows(self, match: LogEvent) -> bool:
        return match.fields["job"] in self._claims.jobs

    def weight(self, match: LogEvent) -> float:
        if self._backlog.behind(self._schedd, match):
            return SURE
        job = self._claims.jobs.get(match.fields["job"])
        run = self._claims.runs.get(match.fields["job"])
        if job is None:
            return SPARE
        if run is None:  # it has never started: it waits still, or was removed or held
            left = job.count("EnteredCurrentStatus") - self._schedd.ad.skew
            waited = job.count("JobStatus") == JobStatus.IDLE or left > match.time + self._soon
            return SURE if waited else SPARE
        if run.time >= match.time + CLAIM_SECONDS:
            return SURE
        if self._claims.made[run.node][run.claim] < int(match.time):
            return SPARE  # a claim that the schedd already had took the job
        # It started at once, on a new claim. The rest of that claim's node goes to the user's
        # other jobs, which may leave none for the later matches of the same moment.
        earlier = self._earlier(match)
        return SURE if earlier == 0 else LIKELY if earlier < _EARLY else SPARE

    def _earlier(self, match: LogEvent) -> int:
        user, second = match.fields["user"], int(match.time)
        same = sum(other.line < match.line for other in self._by_second[user, second])
        return same + len(self._by_second.get((user, second - 1), ()))
