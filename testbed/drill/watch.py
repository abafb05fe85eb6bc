"""Follow one injection from its staging to its end, in job event logs and ads alone."""

import time
from collections.abc import Iterator

from testbed.drill import timers
from testbed.drill.catalogue import CAUSES, ENTRIES, End
from testbed.drill.facts import Truth
from testbed.drill.schedule import Injection
from testbed.jobs import HARM, Code, Job
from testbed.pool import Ad, Pool
from testbed.recipe import Staged

# Beyond a policy's `for`, for a fault that only has to be named.
TIME_TO_NAME = 15 * timers.MINUTE
FEED_INTERVAL = 3 * timers.MINUTE


class Watch:
    """Stages an injection when it is made."""

    def __init__(self, pool: Pool, injection: Injection, truth: Truth, horizon: float) -> None:
        self.pool, self.truth, self.injection = pool, truth, injection
        self.entry, self.node = ENTRIES[injection.name], pool.host(injection.on).fqdn
        self.staged: Staged = self.entry.stage(pool, injection.on, injection.ap)
        self.jobs, self.fed = list(self.staged.jobs), time.time()
        self.claims = self._claims()
        truth.kind, truth.subject = self.staged.kind, self.staged.subject
        truth.cause = CAUSES.get(injection.name, "")
        truth.curable, truth.corrected = self.entry.curable, self.entry.corrected
        self._correct_at = time.time() + injection.corrected_after if truth.corrected else None
        if truth.curable:
            truth.until = (self._correct_at or self._onset()) + horizon
        else:
            truth.until = time.time() + timers.threshold(self.entry.policy) + TIME_TO_NAME

    def look(self) -> None:
        """Note the end of a fault, the first time that it shows."""
        if self.truth.ended is None:
            self.truth.ended = self._end()

    def correct(self) -> None:
        """Be the admin who corrects the file, when the time has come."""
        if self._correct_at and self._correct_at <= time.time():
            self._correct_at = None
            self.staged.correct_file()

    def feed(self) -> None:
        """Keep new jobs coming, for a fault that would otherwise run out of victims."""
        if self.entry.feed and self.fed + FEED_INTERVAL <= time.time() < self.truth.until:
            self.fed = time.time()
            self.jobs.append(self.entry.feed(self.pool, self.injection.on, self.injection.ap))

    def close(self) -> None:
        self.look()
        truth = self.truth
        if truth.kind is None:
            now = self._claims()
            truth.claims_lost = [ad["Name"] for id, ad in self.claims.items() if id not in now]
        if truth.curable:
            truth.waited = sum(self._waits())
        if self.entry.end is End.CLAIM_GONE and self.staged.since:
            held = min(truth.ended or truth.until, truth.until) - self.staged.since
            truth.idle_core_seconds = held * self.staged.jobs[0].cores()

    def _end(self) -> float | None:
        match self.entry.end:
            case End.JOB_STARTS:
                return min(filter(None, good_starts(self.staged.waiting)), default=None)
            case End.CLAIM_GONE:
                # A slot's name is reused within seconds, but not with this submitter.
                over = not self._ask("slot", 'regexp("^orphan", AccountingGroup ?: "")')
            case End.NODE_AVOIDED:
                over = all(all(good_starts(job)) for job in self.staged.jobs) and bool(
                    self._ask("slot", "HealerQuarantine =?= true || Draining =?= true")
                )
            case End.MASTER_HEARD:
                fresh = f"time() - LastHeardFrom <= {timers.CONDOR['MASTER_UPDATE_INTERVAL']}"
                over = bool(self._ask("master", fresh))
            case End.NEVER:
                over = False
        return time.time() if over else None

    def _waits(self) -> Iterator[float]:
        """A job that a node has failed waits from that failure; any other, from the onset."""
        if self.entry.kills_jobs:
            spells = [spell for job in self.jobs for spell in _setbacks(job)]
        else:
            spells = [(self._onset(), start) for start in good_starts(self.staged.waiting)]
        until = self.truth.until
        return (max(0, min(start or until, until) - since) for since, start in spells)

    def _onset(self) -> float:
        return max(self.staged.waiting.events(Code.SUBMIT)[0].time, self.staged.since or 0)

    def _claims(self) -> dict[str, Ad]:
        if self.staged.kind is not None or not self.staged.slots:
            return {}
        claimed = self._ask("slot", 'State == "Claimed"')
        return {ad["PublicClaimId"]: ad for ad in claimed if ad["Name"] in self.staged.slots}

    def _ask(self, kind: str, constraint: str) -> list[Ad]:
        here = f'Machine == "{self.node}" && ({constraint})'
        return self.pool.ads(kind, here, ["Name", "PublicClaimId"])


def good_starts(job: Job) -> list[float | None]:
    """For each job of a cluster, the time of the start that no failure has followed."""
    starts: list[float | None] = [None] * job.count
    for event in job.events(Code.EXECUTE, *HARM):
        starts[event.proc] = event.time if event.code == Code.EXECUTE else None
    return starts


def _setbacks(job: Job) -> list[tuple[float, float | None]]:
    """For each job of a cluster that has failed, its first failure and its good start."""
    first = {event.proc: event.time for event in reversed(job.events(*HARM))}
    starts = good_starts(job)
    return [(failed, starts[proc]) for proc, failed in first.items()]
