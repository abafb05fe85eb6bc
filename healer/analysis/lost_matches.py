"""Slots whose matches come to nothing, as the logs show them.

A default pool writes no trace of a lost match into any ad: the slot stays Unclaimed and the job
stays idle. What gives it away is that the negotiator makes the same match again. For jobs that
start elsewhere before it can, see `paths/`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Party
from healer.model.jobs import JobStatus
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import DEFAULTS
from healer.parties.pace import cycle_period
from healer.parties.thresholds import LOST_MATCH_CYCLES, REPEATED_MATCH_CYCLES

MOST_JOBS_ASKED = 2000

CLAIMED = (Event.CLAIM_ACCEPTED, Event.JOB_ASSIGNED, Event.SHADOW_STARTED, Event.RUN_ACCEPTED)


@dataclass(frozen=True)
class Streak:
    """One slot's matches since it was last claimed."""

    slot: Party
    machine: str
    rounds: int
    since: float
    schedds: frozenset[Party] = frozenset()
    events: Sequence[LogEvent] = ()
    evidence: tuple[Evidence, ...] = ()  # from ads
    proven: bool = True

    def joined(self, other: "Streak") -> "Streak":
        """With what another witness says of the same slot."""
        return replace(
            self,
            rounds=max(self.rounds, other.rounds),
            since=min(self.since, other.since),
            schedds=self.schedds | other.schedds,
            events=in_order([*self.events, *other.events]),
            evidence=tuple(dict.fromkeys(self.evidence + other.evidence)),
        )


class Matches:
    """The matches in the logs, and what became of them. Get it with `snapshot.once(Matches)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.directory = snapshot, snapshot.once(Directory)
        # When a log last shows each slot claimed, and each job started.
        self.claimed: dict[str, float] = {}
        self._started: dict[str, float] = {}
        for event in self.snapshot.happened(*CLAIMED, Event.STATE_CHANGED):
            if event.fields.get("new", "Claimed") != "Claimed":
                continue
            self.claimed[self.slot_of(event)] = event.time
            self._started[event.fields.get("job", "")] = event.time
        self._period = cycle_period(self.snapshot)
        self._gap = max(3 * self._period, DEFAULTS["MATCH_TIMEOUT"] + 2 * self._period)
        self._offers = self._repeated_offers()
        self._schedds = {
            address: self.directory.schedd_at(address)
            for address in {
                event.fields["schedd"] for run in self._offers.values() for event in run
            }
        }
        self._repeats = self._repeated_jobs()
        self._questions = self._job_questions()

    def slot_of(self, event: LogEvent) -> str:
        return parent_slot(self.directory.slot_name(event))

    def probes(self) -> Iterator[Probe]:
        return iter(self._questions.values())

    @cached_property
    def repeated_since(self) -> dict[str, float]:
        """By node, when it was first matched with a job that has been matched with it again, or
        first had matches that its ad shows to have brought no claim. It is worth a question."""
        runs = [self._unclaimed(slot, offers) for slot, offers in self._offers.items()]
        for slot, offers in self._offers.items():
            offers = after(offers, self.claimed.get(slot, 0))
            jobs = grouped(
                filter(_for_a_job, offers), lambda e: (e.fields["schedd"], e.fields["job"])
            )
            again = (run for run in jobs.values() if occasions(run) >= REPEATED_MATCH_CYCLES)
            runs += (run for run in again if self._current(slot, run))
        firsts = sorted((run[0] for run in runs if run), key=lambda match: -match.time)
        return {self.directory.node(self.slot_of(match)): match.time for match in firsts}

    @cached_property
    def failed_nodes(self) -> set[str]:
        """Those whose matches are repeated, or whose last claim failed by a schedd's log."""
        failures = grouped(self.snapshot.happened(Event.CLAIM_FAILED), self.slot_of)
        claimed = self.claimed.get
        failed = (s for s, run in failures.items() if self._failures_since(run, claimed(s, 0)))
        return {*self.repeated_since, *map(self.directory.node, failed)}

    @cached_property
    def by_path(self) -> dict[tuple[Party, str], list[LogEvent]]:
        """The matches that should each bring a claim at once, by schedd and node."""
        schedd_at, node_of = cache(self.directory.schedd_at), cache(self.directory.node)
        named = (e for e in self._for_free_slots() if e.fields.get("slot") and _for_a_job(e))
        return grouped(named, lambda e: (schedd_at(e.fields["schedd"]), node_of(e.fields["slot"])))

    def streaks(self, excused: Callable[[LogEvent], bool] = lambda _: False) -> Iterator[Streak]:
        """`excused` tells the matches that are known to say nothing about their slot."""
        never_started, unknown = self._by_job()
        failures = grouped(
            self.snapshot.happened(Event.MATCH_TIMED_OUT, Event.CLAIM_FAILED), self.slot_of
        )
        for slot in sorted(self._offers.keys() | failures.keys()):
            offers = self._offers.get(slot, [])
            claimed = self.claimed.get(slot, 0)
            failed = self._at_present_address(slot, failures.get(slot, []))
            failed = self._failures_since(failed, claimed)
            lost = in_order([*self._unclaimed(slot, offers), *never_started.get(slot, [])])
            lost = [match for match in lost if not excused(match)]
            # One lost match can leave a line in the startd's log and another in the schedd's.
            rounds = max(map(occasions, [[], *grouped(failed, lambda e: e.event).values()]))
            if occasions(lost) >= LOST_MATCH_CYCLES and self._current(slot, lost):
                yield self._streak(slot, occasions(lost), [*lost, *failed])
            elif rounds >= enough(self.snapshot, LOST_MATCH_CYCLES, in_files=2):
                yield self._streak(slot, rounds, [*failed, *after(offers, claimed)])
            elif not self.snapshot.live:
                again = after(unknown.get(slot, []), claimed)
                if occasions(again) >= LOST_MATCH_CYCLES and self._current(slot, again):
                    yield self._streak(slot, occasions(again), again, proven=False)
                elif failed and not self.claimed:  # an excerpt of a single round
                    yield self._streak(slot, rounds, [*failed, *offers], proven=False)

    def _streak(self, slot: str, rounds: int, lines: list[LogEvent], proven: bool = True) -> Streak:
        events = in_order(lines)
        schedds = {self._schedds[e.fields["schedd"]] for e in events if e.event is Event.MATCHED}
        schedds = schedds or {self.directory.writer(e) for e in events if e.daemon == "schedd"}
        party, machine = self.directory.slot(slot), self.directory.node(slot)
        return Streak(
            party, machine, rounds, events[0].time, frozenset(schedds), events, (), proven
        )

    def _for_free_slots(self) -> Iterator[LogEvent]:
        # A preempting claim waits for a job to retire, and an offline slot for its machine to wake.
        return (
            event
            for event in self.snapshot.happened(Event.MATCHED)
            if event.fields["victim"] == "none" and not event.fields.get("offline")
        )

    def _repeated_offers(self) -> dict[str, list[LogEvent]]:
        offers = {}
        for slot, events in grouped(self._for_free_slots(), self.slot_of).items():
            run = last_run(self._at_present_address(slot, events), self._gap)
            # MatchLog repeats NegotiatorLog.
            offers[slot] = [event for event in run if event.log == run[-1].log]
        return offers

    def _at_present_address(self, slot: str, events: list[LogEvent]) -> list[LogEvent]:
        """What failed at an address that a reconfig has since replaced is over."""
        ad = self.snapshot.slot.get(slot, Ad())
        reconfigured = (ad.moment("DaemonLastReconfigTime") or 0) + self._period
        return [
            event
            for event in events
            if event.time > reconfigured
            or endpoint(event.fields.get("startd", ad.address)).host == endpoint(ad.address).host
        ]

    def _repeated_jobs(self) -> dict[tuple[str, str], list[LogEvent]]:
        """The jobs that were matched in several cycles, by their schedd's address and their id."""
        matches = (
            event
            for slot, run in self._offers.items()
            if occasions(run) >= LOST_MATCH_CYCLES and self._current(slot, run)
            for event in run
            if _for_a_job(event)
        )
        jobs = grouped(in_order(matches), lambda e: (e.fields["schedd"], e.fields["job"]))
        return {job: run for job, run in jobs.items() if occasions(run) > 1}

    def _job_questions(self) -> dict[str, Probe]:
        questions = {}
        for address, jobs in grouped(self._repeats, lambda job: job[0]).items():
            if reachable := self._schedds[address].ad.address:
                ids = ", ".join(f'"{job}"' for _, job in sorted(jobs)[:MOST_JOBS_ASKED])
                constraint = f'member(strcat(ClusterId, ".", ProcId), {{{ids}}})'
                questions[address] = Probe(Ask.JOBS, reachable, constraint)
        return questions

    def _by_job(self) -> tuple[dict[str, list[LogEvent]], dict[str, list[LogEvent]]]:
        """By slot, the matches of jobs that are known not to have started, and of jobs unknown."""
        saved = {ad.job_id: ad for ad in self.snapshot.jobs}
        queues = {
            address: {ad.job_id: ad for ad in ads}
            for address, probe in self._questions.items()
            if (ads := self.snapshot.answer(probe)) is not None
        }
        never_started, unknown = [], []
        for (address, job), run in self._repeats.items():
            run = after(run, self._started.get(job, 0))
            ad = queues.get(address, saved).get(job)
            if ad is not None and ad.count("JobStatus") == JobStatus.IDLE:
                never_started += after(run, self._last_start(ad, address))
            elif ad is None and address not in queues and occasions(run) >= LOST_MATCH_CYCLES:
                unknown += run
        return grouped(never_started, self.slot_of), grouped(in_order(unknown), self.slot_of)

    def _last_start(self, job: Ad, schedd: str) -> float:
        # Despite its name, LastMatchTime is written only when a shadow starts.
        started = max(job.count("LastMatchTime"), job.count("JobCurrentStartDate"))
        return started - self._schedds[schedd].ad.skew

    def _unclaimed(self, slot: str, offers: list[LogEvent]) -> list[LogEvent]:
        """The matches that the slot's own ad shows to have brought no claim."""
        ad = self.snapshot.slot.get(slot)
        if ad is None or ad.text("State") not in ("Unclaimed", "Matched", "Owner"):
            return []
        changed = ad.moment("EnteredCurrentState")
        if ad.flag("PartitionableSlot"):
            # A dynamic slot that lives for a moment leaves no trace but this count.
            changed = None if ad.count("RecentJobStarts") or "JobStarts" not in ad else changed
        if changed is None:
            return []
        offers = after(offers, max(changed + 1, self.claimed.get(slot, 0)))
        if not self.snapshot.live:  # the ad may have been saved before the log
            offers = [event for event in offers if event.time <= ad.count("LastHeardFrom")]
        return (
            offers if occasions(offers) >= LOST_MATCH_CYCLES and self._current(slot, offers) else []
        )

    def _failures_since(self, failures: list[LogEvent], claimed: float) -> list[LogEvent]:
        return going_on(self.snapshot, after(failures, claimed), self._gap, self._period)

    def _current(self, slot: str, run: list[LogEvent]) -> bool:
        ad = self.snapshot.slot.get(slot, Ad())
        waiting = ad.text("State") == "Matched" and not ad.flag("PartitionableSlot")
        return waiting or lately(self.snapshot, run[-1].time, self._pace(run))

    def _pace(self, run: list[LogEvent]) -> float:
        return max(self._period, pace(run) * 0.6)


def _for_a_job(match: LogEvent) -> bool:
    """The dedicated scheduler's requests stand for no job."""
    return not match.fields["user"].startswith("DedicatedScheduler")
