"""Idle claims in saved ads, tables and logs, where no schedd can be asked about them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from healer.analysis.directory import UNNAMED, Directory
from healer.analysis.idle_claims import standing_reason
from healer.analysis.recurrence import after, cite, grouped, lately, story
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.jobs import JobStatus
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span
from healer.parties.thresholds import (
    BETWEEN_JOBS_SECONDS,
    ODD_IDLE_CLAIM_SECONDS,
    STUCK_IDLE_CLAIM_SECONDS,
)

_EXCEPTION = "4"  # a shadow's exit status


@dataclass
class _Claim:
    slot: Party
    since: float
    until: float
    schedd: Party
    seen: list[Evidence] = field(default_factory=list)
    lines: list[LogEvent] = field(default_factory=list)
    resumed: bool = False  # a job did start on it in the end
    unacknowledged: bool = False

    @property
    def idle(self) -> float:
        return self.until - self.since


def judge(snapshot: Snapshot) -> Iterator[Finding | Note]:
    """What the ages of the claims, and the logs, show without the schedd's word."""
    directory = Directory(snapshot)
    claims = []
    for ad in snapshot.slots:
        if ad.text("State") != "Claimed" or ad.text("Activity") != "Idle":
            continue
        if reason := standing_reason(ad):
            yield Note(reason, directory.slot(ad.name), f"{ad.name} is Claimed/Idle by design.")
        else:
            claims.append(_in_ad(snapshot, directory, ad))
    logged = list(_in_logs(snapshot, directory))
    schedds = {claim.schedd for claim in claims}
    for claim in logged:
        if len(schedds) == 1:  # a log knows the schedd by its address, and an ad by its name
            claim.schedd = next(iter(schedds))
        # The ads are the later word on a claim that is still idle at the end of the log.
        same = [other for other in claims if other.slot == claim.slot and not claim.resumed]
        if same:
            same[0].lines, same[0].unacknowledged = claim.lines, claim.unacknowledged
        elif claim.resumed or claim.unacknowledged or not snapshot.slots:
            claims.append(claim)
    for schedd, held in grouped(claims, lambda claim: claim.schedd).items():
        yield from _judge(snapshot, schedd, held)


def _in_ad(snapshot: Snapshot, directory: Directory, ad: Ad) -> _Claim:
    until = ad.number("LastHeardFrom") or ad.number("MyCurrentTime") or snapshot.time
    since = ad.moment("EnteredCurrentActivity") or until
    name = ad.text("RemoteScheddName") or ad.text("ClientMachine")
    schedd = Party("schedd", name, snapshot.schedd.get(name, Ad()))
    seen = Evidence("collector", f"{ad.name} has been Claimed/Idle for {span(until - since)}")
    schedd = schedd if name else directory.daemon("schedd", UNNAMED)
    return _Claim(directory.slot(ad.name), since, until, schedd, [seen])


def _in_logs(snapshot: Snapshot, directory: Directory) -> Iterator[_Claim]:
    """Each slot's last spell of Claimed/Idle, or its longest that ended in a job."""
    events = snapshot.happened(
        Event.STATE_CHANGED, Event.ACTIVITY_CHANGED, Event.ALIVE_FAILED, Event.SHADOW_CALLED
    )
    for slot, lines in grouped(events, directory.slot_name).items():
        life = _SlotLife(directory.slot(slot), directory.daemon("schedd", UNNAMED))
        for event in lines:
            if event.event is Event.SHADOW_CALLED:
                life.schedd = directory.schedd_at(event.fields["peer"])
            elif event.event is Event.ALIVE_FAILED:
                life.goes_unanswered(event, directory.schedd_at(event.fields["schedd"]))
            elif _begins_to_idle(event):
                life.idle, life.state_is_known = [event], True
            elif event.fields.get("new") == "Busy":
                life.starts_a_job(event)
            else:
                yield from life.loses_its_claim(event, by_lease=_lease_expired(snapshot, event))
        yield from life.at_the_end(slot)


def _begins_to_idle(change: LogEvent) -> bool:
    new = change.fields.get("new", "")
    after_a_job = new == "Idle" and change.fields["old"] in ("Busy", "Cleaning")
    return after_a_job or new in ("Claimed", "Claimed/Idle")


@dataclass
class _SlotLife:
    """One slot's claims, up to the line of its log that is being read."""

    slot: Party
    schedd: Party
    state_is_known: bool = False
    jobs: int = 0
    idle: list[LogEvent] = field(default_factory=list)  # the lines of the spell that it is in
    long_spells: list[list[LogEvent]] = field(default_factory=list)  # that ended in a job
    wasted: list[LogEvent] = field(default_factory=list)  # a claim that ended idle, no job since

    def goes_unanswered(self, failure: LogEvent, schedd: Party) -> None:
        self.schedd = schedd
        if self.idle or not self.state_is_known:
            self.idle.append(failure)

    def starts_a_job(self, change: LogEvent) -> None:
        if self.idle and change.time - self.idle[0].time >= STUCK_IDLE_CLAIM_SECONDS:
            self.long_spells.append([*self.idle, change])
        self.jobs += 1
        self.idle, self.wasted, self.state_is_known = [], [], True

    def loses_its_claim(self, change: LogEvent, *, by_lease: bool) -> Iterator[_Claim]:
        if by_lease and any(line.event is Event.ALIVE_FAILED for line in self.idle):
            yield _unacknowledged(self.slot, self.schedd, self.idle, change.time)
        elif self.idle and (by_lease or self.idle[0].fields.get("new") != "Idle"):
            self.wasted = [self.idle[0], change]
        self.idle, self.state_is_known = [], True

    def at_the_end(self, name: str) -> Iterator[_Claim]:
        if self.idle and self.idle[-1].event is Event.ALIVE_FAILED:
            yield _unacknowledged(self.slot, self.schedd, self.idle, self.idle[-1].time)
        elif self.long_spells and 4 * len(self.long_spells) >= self.jobs:
            spell = max(self.long_spells, key=lambda spell: spell[-1].time - spell[0].time)
            waited = span(spell[-1].time - spell[0].time)
            yield self._claim(spell, f"{name} waited {waited} for its next job", resumed=True)
        elif self.wasted and not self.jobs:
            yield self._claim(self.wasted, f"the claim on {name} ended while it was idle")

    def _claim(self, lines: list[LogEvent], text: str, *, resumed: bool = False) -> _Claim:
        seen = [Evidence(lines[-1].source, text)]
        return _Claim(self.slot, lines[0].time, lines[-1].time, self.schedd, seen, lines, resumed)


def _lease_expired(snapshot: Snapshot, change: LogEvent) -> bool:
    expiries = after(snapshot.happened(Event.LEASE_EXPIRED), change.time - 2)
    return bool(expiries) and expiries[0].time <= change.time and lately(snapshot, change.time, 0)


def _unacknowledged(slot: Party, schedd: Party, lines: list[LogEvent], until: float) -> _Claim:
    return _Claim(slot, lines[0].time, until, schedd, [], lines, unacknowledged=True)


def _judge(snapshot: Snapshot, schedd: Party, claims: list[_Claim]) -> Iterator[Finding]:
    started = schedd.ad.moment("DaemonStartTime") or 0
    orphans = [claim for claim in claims if claim.unacknowledged or claim.since < started]
    orphans = [claim for claim in orphans if not _assigned(snapshot, claim)]
    long = [claim for claim in claims if claim.idle >= ODD_IDLE_CLAIM_SECONDS]
    waiting = [claim for claim in claims if claim.idle >= BETWEEN_JOBS_SECONDS]
    delayed = schedd.ad.count("NumJobStartsDelayed") if waiting else 0
    shadows = [
        e for e in snapshot.happened(Event.SHADOW_EXITED) if e.fields["status"] == _EXCEPTION
    ]
    errors = [event for event in snapshot.happened(Event.FATAL) if event.daemon == "shadow"]
    if orphans:
        deaths = snapshot.happened(Event.DAEMON_DIED)
        yield _finding(
            "orphaned",
            schedd,
            orphans,
            "The schedd has restarted or gone, and no longer acknowledges them.",
            "Proof takes the schedd's own list of claims: run `healer report` in the pool. They "
            "end with their leases, or with `condor_vacate` if they are still the same claims.",
            [event for event in deaths if event.fields["name"] == "SCHEDD"],
            lead=True,
        )
    elif long and (shadows or errors):
        said = f': "{errors[-1].fields["why"]}"' if errors else ""
        yield _finding(
            "shadow-fails",
            schedd,
            long,
            f"The shadow exits with an exception before it starts the job{said}. The job is at "
            "fault, not the node.",
            "Hold or remove the job that the ShadowLog names (`condor_hold`), and correct it.",
            [*shadows, *errors],
            lead=False,
        )
    elif delayed or any(claim.resumed for claim in long) or (long and _unstarted(snapshot, long)):
        queue = f" Its ad counts {amount(delayed, 'delayed start')}." if delayed else ""
        yield _finding(
            "schedd-backlog",
            schedd,
            waiting if delayed else long,
            "The schedd keeps them, but is slow to start jobs on them: it is overloaded or "
            f'throttled, while its queue calls those jobs "running".{queue}',
            "On the access point, see JOB_START_DELAY, JOB_START_COUNT and the schedd's load, and "
            "lower MAX_JOBS_RUNNING to what it can serve. Releasing the claims, or raising "
            "MATCH_TIMEOUT, cures nothing.",
            [],
            lead=not delayed and max(claim.idle for claim in long) < STUCK_IDLE_CLAIM_SECONDS,
        )
    elif long:
        yield _finding(
            "unknown",
            schedd,
            long,
            "Nothing here shows why; keep_claim_idle would look the same.",
            "Run `healer report` in the pool, or collect `condor_status -any -l`, `condor_q -all "
            "-l` and the SchedLog.",
            [],
            lead=True,
        )


def _assigned(snapshot: Snapshot, claim: _Claim) -> bool:
    return any(job.text("RemoteHost") == claim.slot.name for job in snapshot.jobs)


def _unstarted(snapshot: Snapshot, claims: list[_Claim]) -> bool:
    """Whether the queue calls more jobs running than there are slots at work."""
    running = sum(job.count("JobStatus") == JobStatus.RUNNING for job in snapshot.jobs)
    busy = sum(ad.text("Activity") == "Busy" for ad in snapshot.slots)
    return running > busy or any(_assigned(snapshot, claim) for claim in claims)


def _finding(
    cause: str,
    schedd: Party,
    claims: list[_Claim],
    why: str,
    advice: str,
    more: list[LogEvent],
    lead: bool,
) -> Finding:
    slots = list(dict.fromkeys(claim.slot for claim in claims))
    lines = [line for claim in claims for line in claim.lines]
    longest = span(max(claim.idle for claim in claims))
    failures = [line for line in lines if line.event is Event.ALIVE_FAILED]
    return Finding(
        Kind.CLAIMED_IDLE,
        cause,
        schedd,
        min(claim.since for claim in claims),
        f"{some([slot.name for slot in slots])}: claimed and idle for up to {longest}. {why}",
        advice,
        (*(seen for claim in claims[:5] for seen in claim.seen), *cite(failures, more)),
        affected=tuple(slots),
        lead=lead,
        timeline=story(lines, more),
    )
