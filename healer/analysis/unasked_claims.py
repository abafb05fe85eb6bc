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

# A claim is idle for seconds between jobs, and DAGMan keeps one for 20. Only keep_claim_idle
# gives more, and nothing in a slot's ad shows that.
_BETWEEN_JOBS = 10
_SUSPICIOUS = 300
_TOO_LONG = 900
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
        schedd = directory.daemon("schedd", UNNAMED)
        idle: list[LogEvent] = []
        spells, jobs, known = [], 0, False
        wasted: list[LogEvent] = []  # a claim that ended with no job, and none has run since
        for event in lines:
            new = event.fields.get("new", "")
            if event.event is Event.SHADOW_CALLED:
                schedd = directory.schedd_at(event.fields["peer"])
            elif event.event is Event.ALIVE_FAILED:
                schedd = directory.schedd_at(event.fields["schedd"])
                idle += [event] if idle or not known else []
            elif new in ("Claimed", "Claimed/Idle") or (
                new == "Idle" and event.fields["old"] in ("Busy", "Cleaning")
            ):
                idle, known = [event], True
            else:
                jobs += new == "Busy"
                if new == "Busy" and idle and event.time - idle[0].time >= _TOO_LONG:
                    spells.append([*idle, event])
                expired = any(e.event is Event.ALIVE_FAILED for e in idle) and new != "Busy"
                if expired and _lease_expired(snapshot, event):
                    yield _unacknowledged(directory.slot(slot), schedd, idle, event.time)
                elif new == "Busy":
                    wasted = []
                elif idle and (
                    idle[0].fields.get("new") != "Idle" or _lease_expired(snapshot, event)
                ):
                    wasted = [idle[0], event]
                idle, known = [], True
        party = directory.slot(slot)
        if idle and idle[-1].event is Event.ALIVE_FAILED:
            yield _unacknowledged(party, schedd, idle, idle[-1].time)
        elif spells and 4 * len(spells) >= jobs:
            spell = max(spells, key=lambda spell: spell[-1].time - spell[0].time)
            waited = span(spell[-1].time - spell[0].time)
            seen = [Evidence(spell[-1].source, f"{slot} waited {waited} for its next job")]
            yield _Claim(party, spell[0].time, spell[-1].time, schedd, seen, spell, resumed=True)
        elif wasted and not jobs:
            seen = [Evidence(wasted[-1].source, f"the claim on {slot} ended while it was idle")]
            yield _Claim(party, wasted[0].time, wasted[-1].time, schedd, seen, wasted)


def _lease_expired(snapshot: Snapshot, change: LogEvent) -> bool:
    expiries = after(snapshot.happened(Event.LEASE_EXPIRED), change.time - 2)
    return bool(expiries) and expiries[0].time <= change.time and lately(snapshot, change.time, 0)


def _unacknowledged(slot: Party, schedd: Party, lines: list[LogEvent], until: float) -> _Claim:
    return _Claim(slot, lines[0].time, until, schedd, [], lines, unacknowledged=True)


def _judge(snapshot: Snapshot, schedd: Party, claims: list[_Claim]) -> Iterator[Finding]:
    started = schedd.ad.moment("DaemonStartTime") or 0
    orphans = [claim for claim in claims if claim.unacknowledged or claim.since < started]
    orphans = [claim for claim in orphans if not _assigned(snapshot, claim)]
    long = [claim for claim in claims if claim.idle >= _SUSPICIOUS]
    waiting = [claim for claim in claims if claim.idle >= _BETWEEN_JOBS]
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
            lead=not delayed and max(claim.idle for claim in long) < _TOO_LONG,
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
