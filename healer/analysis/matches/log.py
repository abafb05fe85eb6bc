"""The matches in the logs, and those that the logs show to have brought no claim.

In a default pool a lost match changes no ad: the slot stays Unclaimed and the job stays idle. Its
sign is that the negotiator makes the same match again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from healer.analysis.directory import Directory, endpoint, parent_slot
from healer.analysis.recurrence import (
    after,
    enough,
    going_on,
    grouped,
    in_order,
    last_run,
    lately,
    occasions,
    pace,
)
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Party
from healer.model.jobs import JobStatus
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import DEFAULTS
from healer.parties.pace import cycle_period
from healer.parties.thresholds import LOST_MATCH_CYCLES, REPEATED_MATCH_CYCLES
from healer.parties.timeline import Timeline

MOST_JOBS = 2000  # in one question to a schedd, or in its answer
JOB_ID = 'strcat(ClusterId, ".", ProcId)'
_CLAIMED = (Event.CLAIM_ACCEPTED, Event.JOB_ASSIGNED, Event.SHADOW_STARTED, Event.RUN_ACCEPTED)


@dataclass(frozen=True)
class Loss:
    """What one witness says of one slot's matches since its last claim."""

    slot: str
    node: str
    cycles: int
    since: float
    schedds: frozenset[Party]  # those that the matches were for, if that is known
    lines: Sequence[LogEvent] = ()
    evidence: tuple[Evidence, ...] = ()  # beside the lines
    is_proven: bool = True


class Matches:
    """Get it with `snapshot.once(Matches)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._directory = snapshot, snapshot.once(Directory)
        self._schedd_at = cache(self._directory.schedd_at)
        self._period = cycle_period(snapshot)
        self._gap = max(3 * self._period, DEFAULTS["MATCH_TIMEOUT"] + 2 * self._period)
        lines = snapshot.happened(*_CLAIMED, Event.STATE_CHANGED)
        claims = [line for line in lines if line.fields.get("new", "Claimed") == "Claimed"]
        self.claimed = {self.slot_of(line): line.time for line in claims}  # when it last was
        self._started = {line.fields.get("job"): line.time for line in claims}
        # A preempting claim waits for a job to retire, and an offline slot for its machine to wake.
        self._all = [
            match
            for match in snapshot.happened(Event.MATCHED)
            if match.fields["victim"] == "none" and not match.fields.get("offline")
        ]

    def slot_of(self, line: LogEvent) -> str:
        return parent_slot(self._directory.slot_name(line))

    def node_of(self, line: LogEvent) -> str:
        return self._directory.node(self._directory.slot_name(line))

    @cached_property
    def by_slot(self) -> dict[str, list[LogEvent]]:
        """Each slot's latest run of matches."""
        runs = {}
        for slot, matches in grouped(self._all, self.slot_of).items():
            run = last_run(self._relevant(slot, matches), self._gap)
            runs[slot] = [match for match in run if match.log == run[-1].log]  # not MatchLog's too
        return runs

    @cached_property
    def by_path(self) -> dict[tuple[Party, str], list[LogEvent]]:
        """The matches that should each bring a claim at once, by schedd and node."""
        schedd_at, node_of = self._schedd_at, cache(self._directory.node)
        named = (match for match in self._all if match.fields.get("slot") and _is_for_a_job(match))
        return grouped(named, lambda m: (schedd_at(m.fields["schedd"]), node_of(m.fields["slot"])))

    def failures(self, *kinds: Event) -> dict[str, list[LogEvent]]:
        """By slot, the lines of these kinds since its last claim, if they go on."""
        runs = {}
        for slot, lines in grouped(self._snapshot.happened(*kinds), self.slot_of).items():
            lines = after(self._relevant(slot, lines), self.claimed.get(slot, 0))
            runs[slot] = going_on(self._snapshot, lines, self._gap, self._period)
        return runs

    @cached_property
    def failing_since(self) -> dict[str, float]:
        """By node, the first sign that HTCondor cannot claim it. It is no proof yet."""
        runs = list(self.failures(Event.CLAIM_FAILED).values())
        for slot, matches in self.by_slot.items():
            jobs = grouped(filter(_is_for_a_job, after(matches, self.claimed.get(slot, 0))), _job)
            runs += (run for run in jobs.values() if self._recurs(slot, run, REPEATED_MATCH_CYCLES))
            runs.append(self._unclaimed(slot, matches))
        firsts = sorted((run[0] for run in runs if run), key=lambda line: -line.time)
        return {self.node_of(line): line.time for line in firsts}

    @cached_property
    def in_silence(self) -> dict[str, list[LogEvent]]:
        """By node, the matches of several cycles that no update of its startd has followed."""
        snapshot, found = self._snapshot, {}
        for name in sorted(self.by_slot.keys() & snapshot.slot.keys()):
            slots = snapshot.nodes[node := snapshot.slot[name].node]
            matches = after(self.by_slot[name], max(ad.count("LastHeardFrom") for ad in slots) + 1)
            if occasions(matches) >= LOST_MATCH_CYCLES:
                found[node] = matches
        return found

    @cached_property
    def questions(self) -> dict[str, Probe]:
        """About the jobs that were matched again, by their schedd's address in the log."""
        questions = {}
        for logged, jobs in grouped(self._repeats, lambda job: job[0]).items():
            if address := self._schedd_at(logged).ad.address:
                named = one_of(JOB_ID, sorted(job for _, job in jobs)[:MOST_JOBS])
                questions[logged] = Probe(Ask.JOBS, address, named)
        return questions

    def losses(self, is_excused: Callable[[LogEvent], bool] = lambda _: False) -> Iterator[Loss]:
        """`is_excused` tells the matches that are known to say nothing about their slot."""
        failures = self.failures(Event.MATCH_TIMED_OUT, Event.CLAIM_FAILED)
        never_started, unknown = self._by_job()
        for slot in sorted(self.by_slot.keys() | failures.keys()):
            matches, failed = self.by_slot.get(slot, []), failures.get(slot, [])
            lost = in_order([*self._unclaimed(slot, matches), *never_started.get(slot, [])])
            lost = [match for match in lost if not is_excused(match)]
            claimed = self.claimed.get(slot, 0)
            # One lost match can leave a line in the startd's log and another in the schedd's.
            cycles = max(map(occasions, grouped(failed, lambda e: e.event).values()), default=0)
            if self._recurs(slot, lost):
                yield self._loss(slot, occasions(lost), [*lost, *failed])
            elif cycles >= enough(self._snapshot, LOST_MATCH_CYCLES, in_files=2):
                yield self._loss(slot, cycles, [*failed, *after(matches, claimed)])
            elif self._snapshot.live:
                continue  # a live pool will give proof, and saved files never will
            elif self._recurs(slot, again := after(unknown.get(slot, []), claimed)):
                yield self._loss(slot, occasions(again), again, is_proven=False)
            elif failed and not self.claimed:  # an excerpt of a single cycle
                yield self._loss(slot, cycles, [*failed, *matches], is_proven=False)

    def _loss(self, slot: str, cycles: int, lines: list[LogEvent], is_proven: bool = True) -> Loss:
        lines, node = in_order(lines), self._directory.node(slot)
        schedds = {self._schedd_at(e.fields["schedd"]) for e in lines if e.event is Event.MATCHED}
        schedds = schedds or {self._directory.writer(e) for e in lines if e.daemon == "schedd"}
        return Loss(slot, node, cycles, lines[0].time, frozenset(schedds), lines, (), is_proven)

    def _relevant(self, slot: str, lines: list[LogEvent]) -> list[LogEvent]:
        """Without those that healer has caused, or that went to an address since replaced."""
        ad = self._snapshot.slot.get(slot, Ad())
        reconfigured = (ad.moment("DaemonLastReconfigTime") or 0) + self._period
        return [
            line
            for line in after(lines, self._snapshot.once(Timeline).unsettled_until(ad.node))
            if line.time > reconfigured
            or endpoint(line.fields.get("startd", ad.address)).host == endpoint(ad.address).host
        ]

    @cached_property
    def _repeats(self) -> dict[tuple[str, str], list[LogEvent]]:
        """The jobs that were matched in several cycles, with slots that keep being matched."""
        runs = (run for slot, run in self.by_slot.items() if self._recurs(slot, run))
        jobs = grouped(in_order(m for run in runs for m in run if _is_for_a_job(m)), _job)
        return {job: run for job, run in jobs.items() if occasions(run) > 1}

    def _by_job(self) -> tuple[dict[str, list[LogEvent]], dict[str, list[LogEvent]]]:
        """By slot, the matches of jobs that are known not to have started, and of unknown jobs."""
        saved = {ad.job_id: ad for ad in self._snapshot.jobs}
        queues = {
            logged: {ad.job_id: ad for ad in self._snapshot.answer(probe) or ()}
            for logged, probe in self.questions.items()
        }
        never_started, unknown = [], []
        for (logged, job_id), run in self._repeats.items():
            run = after(run, self._started.get(job_id, 0))
            job = (queues.get(logged) or saved).get(job_id)
            if job is None:
                unknown += run if occasions(run) >= LOST_MATCH_CYCLES else []
            elif job.count("JobStatus") == JobStatus.IDLE:
                # Despite its name, LastMatchTime is written only when a shadow starts.
                started = max(job.count("LastMatchTime"), job.count("JobCurrentStartDate"))
                never_started += after(run, started - self._schedd_at(logged).ad.skew)
        return grouped(never_started, self.slot_of), grouped(in_order(unknown), self.slot_of)

    def _unclaimed(self, slot: str, matches: list[LogEvent]) -> list[LogEvent]:
        """The matches that the slot's own ad shows to have brought no claim."""
        ad = self._snapshot.slot.get(slot, Ad())
        changed = ad.moment("EnteredCurrentState")
        if changed is None or ad.text("State") not in ("Unclaimed", "Matched", "Owner"):
            return []
        if ad.flag("PartitionableSlot") and (ad.count("RecentJobStarts") or "JobStarts" not in ad):
            return []  # a dynamic slot that lives for a moment leaves no trace but this count
        matches = after(matches, max(changed + 1, self.claimed.get(slot, 0)))
        if not self._snapshot.live:  # the ad may have been saved before the log
            matches = [match for match in matches if match.time <= ad.count("LastHeardFrom")]
        return matches if self._recurs(slot, matches) else []

    def _recurs(self, slot: str, run: list[LogEvent], cycles: int = LOST_MATCH_CYCLES) -> bool:
        """These matches span so many cycles, and have not stopped."""
        if occasions(run) < cycles:
            return False
        ad = self._snapshot.slot.get(slot, Ad())
        waiting = ad.text("State") == "Matched" and not ad.flag("PartitionableSlot")
        return waiting or lately(self._snapshot, run[-1].time, max(self._period, 0.6 * pace(run)))


def _job(match: LogEvent) -> tuple[str, str]:
    return match.fields["schedd"], match.fields["job"]


def _is_for_a_job(match: LogEvent) -> bool:
    """The dedicated scheduler's requests stand for no job."""
    return not match.fields["user"].startswith("DedicatedScheduler")
