"""What the jobs' outcomes show of an incident, beyond what its finding says.

A finding names its victims while it lasts. Jobs that were already on a node when it was closed
fail later, test jobs pass or fail, and other jobs run elsewhere in the meantime. All of it belongs
in the incident's story.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from healer.analysis.recurrence import grouped
from healer.analysis.tallies import sort_of
from healer.model.findings import Finding
from healer.model.history import Attempt, Hold
from healer.model.outcomes import End, Outcome
from healer.model.scope import Scope, Victim
from healer.model.snapshot import Snapshot
from healer.model.stories import Hit, Story

_LATE = 30  # seconds by which a schedd's record of a failure may follow the failure
_SHORTEST = 60  # seconds over which a rate of failures is taken, so that a burst is no rate


class Aftermath:
    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes

    def test_of(self, attempt: Attempt) -> Outcome | None:
        """How the test job of this attempt ended, if it has."""
        ended = self._tests.get(attempt.target.name, ())
        return next((test for test in ended if test.started >= attempt.time - 1), None)

    def failed_since(self, time: float) -> bool:
        return self._last_failure >= time - _LATE

    def stragglers(self, story: Story, scope: Scope | None, hits: Sequence[Hit]) -> list[Victim]:
        """The jobs that failed there in the same way, after the finding last counted."""
        sorts = {sort_of(reason) for reason in {hit.reason for hit in hits}}
        nodes = {hit.node for hit in hits}
        late = [
            failure
            for node in nodes
            for failure in self._failures.get(node, ())
            if failure.ended >= story.counted - _LATE
            and failure.started >= story.began
            and (scope is None or _is_among_jobs(failure, scope))
            and sort_of(failure.reason) in sorts
            and self._failing_on[failure.work] <= nodes  # or the job itself is at fault
        ]
        return list(map(_victim, late))

    def jobs_saved(
        self, story: Story, users: Sequence[str], holds: Sequence[Hold], now: float
    ) -> int:
        """An estimate, and the lower of two numbers: the jobs that would have failed if failures
        had gone on at their earlier rate, and the jobs that these users have finished since."""
        start = min(hold.time for hold in holds)
        end = max(hold.released or now for hold in holds)
        rate = (story.jobs - story.jobs_after) / max(_SHORTEST, start - story.began)
        starts = (self._good_starts.get(user, ()) for user in users)
        finished = sum(bisect_left(own, end) - bisect_left(own, start) for own in starts)
        return min(int(rate * (end - start)), finished)

    @cached_property
    def _tests(self) -> dict[str, list[Outcome]]:
        ended = (e for e in self._outcomes if e.tests and e.end in (End.WELL, End.FAILED))
        return grouped(sorted(ended, key=lambda test: test.started), lambda test: test.tests)

    @cached_property
    def _failures(self) -> dict[str, list[Outcome]]:
        failed = (each for each in self._outcomes if each.end is End.FAILED and not each.tests)
        return grouped(failed, lambda failure: failure.node)

    @cached_property
    def _last_failure(self) -> float:
        return max((failure.ended for failure in self._every_failure()), default=0)

    @cached_property
    def _failing_on(self) -> dict[int, set[str]]:
        nodes = defaultdict(set)
        for failure in self._every_failure():
            nodes[failure.work].add(failure.node)
        return nodes

    def _every_failure(self) -> Iterator[Outcome]:
        return (failure for own in self._failures.values() for failure in own)

    @cached_property
    def _good_starts(self) -> dict[str, list[float]]:
        good = grouped((e for e in self._outcomes if e.end is End.WELL), lambda e: e.user)
        return {user: sorted(each.started for each in own) for user, own in good.items()}


def victims_of(finding: Finding, snapshot: Snapshot) -> Sequence[Victim]:
    """Its failed attempts, or else the jobs that it keeps on a slot, such as stranded ones."""
    jobs = (party.ad for party in finding.affected if party.type == "job")
    return finding.victims or [
        Victim(
            schedd=job.text("GlobalJobId").partition("#")[0],
            job=job.job_id,
            number=int(job.count("NumShadowStarts")),
            user=job.text("User"),
            node=snapshot.node_of(slot),
            started=job.count("JobCurrentStartDate"),
            ended=finding.since,
            reason=finding.summary,
        )
        for job in jobs
        if (slot := job.text("RemoteHost"))
    ]


def _is_among_jobs(outcome: Outcome, scope: Scope) -> bool:
    return (
        (not scope.users or outcome.user in scope.users)
        and (not scope.schedds or outcome.schedd in scope.schedds)
        and scope.needs in ("", outcome.needs)
    )


def _victim(failure: Outcome) -> Victim:
    job = f"{failure.cluster}.{failure.proc}"
    return Victim(
        *(failure.schedd, job, failure.number, failure.user, failure.node),
        *(failure.started, failure.ended, failure.reason, failure.hold > 0),
    )
