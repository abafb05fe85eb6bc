"""Idle claims in saved ads, tables and logs, where no schedd can be asked about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from healer.analysis.directory import UNNAMED, Directory
from healer.analysis.idle_claims import claimed_and_idle, standing_reason
from healer.analysis.recurrence import after, cite, grouped, lately, story
from healer.model.ad import Ad, host_in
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
_CHANGES = (Event.STATE_CHANGED, Event.ACTIVITY_CHANGED)
_WORDS = {  # by cause: the reason, and the advice
    "orphaned": (
        "Their schedd has restarted or is gone, and no longer acknowledges them.",
        "To prove this, run `healer report` in the pool: it asks the schedd for its claims. They "
        "end with their leases, or with `condor_vacate` if they are still the same claims.",
    ),
    "shadow-fails": (
        "The shadow exits with an exception before it starts the job. The job is at fault, not "
        "the node.",
        "Hold or remove the job that the ShadowLog names (`condor_hold`), and correct it.",
    ),
    "schedd-backlog": (
        "The schedd is slow to start jobs on them: it is overloaded or throttled. Its queue "
        'already shows those jobs as "running".',
        "On the access point, check JOB_START_DELAY, JOB_START_COUNT and the schedd's load, and "
        "lower MAX_JOBS_RUNNING to what it can serve. Releasing the claims, or raising "
        "MATCH_TIMEOUT, does not help.",
    ),
    "unknown": (
        "These files do not show why. It is normal if the jobs use keep_claim_idle.",
        "Run `healer report` in the pool, or collect `condor_status -any -l`, `condor_q -all -l` "
        "and the SchedLog.",
    ),
}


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
    """What the ages of the claims, and the logs, show without an answer from the schedd."""
    directory = snapshot.once(Directory)
    claims = []
    for ad in snapshot.view(claimed_and_idle):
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
    events = snapshot.happened(*_CHANGES, Event.ALIVE_FAILED, Event.SHADOW_CALLED)
    for name, lines in grouped(events, directory.slot_name).items():
        jobs = sum(line.fields.get("new") == "Busy" for line in lines)
        yield from _telling_spells(snapshot, list(_idle_spells(directory, name, lines)), jobs)


def _idle_spells(directory: Directory, slot: str, lines: list[LogEvent]) -> Iterator[_Claim]:
    """Each time that one slot was Claimed/Idle: its first line, failed keep-alives, and its end."""
    schedd = directory.daemon("schedd", UNNAMED)
    idle: list[LogEvent] | None = []  # an excerpt may begin in the middle of a spell

    def spell(own: list[LogEvent]) -> _Claim:
        resumed = own[-1].fields.get("new") == "Busy"
        return _Claim(directory.slot(slot), own[0].time, own[-1].time, schedd, [], own, resumed)

    for line in lines:
        if line.event not in _CHANGES:
            schedd = directory.schedd_at(line.fields.get("peer") or line.fields["schedd"])
            if line.event is Event.ALIVE_FAILED and idle is not None:
                idle.append(line)
        elif _begins_to_idle(line):
            idle = [line]
        else:
            yield from [spell([*idle, line])] if idle else ()
            idle = None
    if idle and idle[-1].event is Event.ALIVE_FAILED:
        yield spell(idle)


def _begins_to_idle(change: LogEvent) -> bool:
    new = change.fields.get("new", "")
    after_a_job = new == "Idle" and change.fields["old"] in ("Busy", "Cleaning")
    return after_a_job or new in ("Claimed", "Claimed/Idle")


def _telling_spells(snapshot: Snapshot, spells: list[_Claim], jobs: int) -> Iterator[_Claim]:
    """Of one slot: those that its schedd did not acknowledge, and a long or a wasted one."""
    unused = []
    for spell in (spell for spell in spells if not spell.resumed):
        first, last = spell.lines[0], spell.lines[-1]
        if last.event is Event.ALIVE_FAILED:  # the log ends in this spell
            yield replace(spell, unacknowledged=True)
            return
        expired = _lease_expired(snapshot, last)
        if expired and any(line.event is Event.ALIVE_FAILED for line in spell.lines):
            yield replace(spell, unacknowledged=True)
        elif expired or first.fields.get("new") != "Idle":
            unused.append(spell)
    long = [spell for spell in spells if spell.resumed and spell.idle >= STUCK_IDLE_CLAIM_SECONDS]
    if long and 4 * len(long) >= jobs:
        spell = max(long, key=lambda spell: spell.idle)
        text = f"{spell.slot.name} waited {span(spell.idle)} for its next job"
    elif unused and not jobs:
        spell, text = unused[-1], f"the claim on {unused[-1].slot.name} ended while it was idle"
    else:
        return
    yield replace(spell, seen=[Evidence(spell.lines[-1].source, text)])


def _lease_expired(snapshot: Snapshot, change: LogEvent) -> bool:
    expiries = after(snapshot.happened(Event.LEASE_EXPIRED), change.time - 2)
    return bool(expiries) and expiries[0].time <= change.time and lately(snapshot, change.time, 0)


def _judge(snapshot: Snapshot, schedd: Party, claims: list[_Claim]) -> Iterator[Finding]:
    started = schedd.ad.moment("DaemonStartTime") or 0
    orphans = [claim for claim in claims if claim.unacknowledged or claim.since < started]
    orphans = [claim for claim in orphans if not _assigned(snapshot, claim)]
    long = [claim for claim in claims if claim.idle >= ODD_IDLE_CLAIM_SECONDS]
    waiting = [claim for claim in claims if claim.idle >= BETWEEN_JOBS_SECONDS]
    exits = [e for e in snapshot.happened(Event.SHADOW_EXITED) if e.fields["status"] == _EXCEPTION]
    errors = [event for event in snapshot.happened(Event.FATAL) if event.daemon == "shadow"]
    exits, errors = _written_at(snapshot, schedd, exits), _written_at(snapshot, schedd, errors)
    if orphans:
        deaths = [e for e in snapshot.happened(Event.DAEMON_DIED) if e.fields["name"] == "SCHEDD"]
        yield _finding("orphaned", orphans, lead=True, more=_written_at(snapshot, schedd, deaths))
    elif long and (exits or errors):
        said = f' Its error: "{errors[-1].fields["why"]}".' if errors else ""
        yield _finding("shadow-fails", long, lead=False, detail=said, more=[*exits, *errors])
    elif waiting and (delayed := schedd.ad.count("NumJobStartsDelayed")):
        said = f" Its ad counts {amount(delayed, 'delayed start')}."
        yield _finding("schedd-backlog", waiting, lead=False, detail=said)
    elif long and _is_backlog(snapshot, long):
        lead = max(claim.idle for claim in long) < STUCK_IDLE_CLAIM_SECONDS
        yield _finding("schedd-backlog", long, lead=lead)
    elif long:
        yield _finding("unknown", long, lead=True)


def _written_at(snapshot: Snapshot, schedd: Party, lines: list[LogEvent]) -> list[LogEvent]:
    """Without the lines of other hosts. An address and a name may be of one host."""
    directory = snapshot.once(Directory)
    own = directory.host_at(schedd.ad.machine or host_in(schedd.name))

    def may_be_own(host: str) -> bool:
        if UNNAMED in (host, own) or _is_address(host) != _is_address(own):
            return True
        return host == own or host == own.partition(".")[0] or own == host.partition(".")[0]

    return [line for line in lines if may_be_own(directory.host(line))]


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def _assigned(snapshot: Snapshot, claim: _Claim) -> bool:
    return any(job.text("RemoteHost") == claim.slot.name for job in snapshot.jobs)


def _is_backlog(snapshot: Snapshot, claims: list[_Claim]) -> bool:
    """A job did start in the end, or the queue calls more jobs running than slots are at work."""
    running = sum(job.count("JobStatus") == JobStatus.RUNNING for job in snapshot.jobs)
    busy = sum(ad.text("Activity") == "Busy" for ad in snapshot.slots)
    return running > busy or any(claim.resumed or _assigned(snapshot, claim) for claim in claims)


def _finding(
    cause: str, claims: list[_Claim], *, lead: bool, detail: str = "", more: Sequence[LogEvent] = ()
) -> Finding:
    why, advice = _WORDS[cause]
    slots = list(dict.fromkeys(claim.slot for claim in claims))
    lines = [line for claim in claims for line in claim.lines]
    names, longest = some([slot.name for slot in slots]), span(max(claim.idle for claim in claims))
    failures = [line for line in lines if line.event is Event.ALIVE_FAILED]
    return Finding(
        Kind.CLAIMED_IDLE,
        cause,
        claims[0].schedd,
        min(claim.since for claim in claims),
        f"{names}: claimed and idle for up to {longest}. {why}{detail}",
        advice,
        (*(seen for claim in claims[:5] for seen in claim.seen), *cite(failures, more)),
        affected=tuple(slots),
        lead=lead,
        timeline=story(lines, more),
    )
