"""Slots that are claimed and run nothing: orphans, a schedd's backlog, and their look-alikes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from shlex import quote

from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.jobs import AWAITS_SHADOW, IS_RUNNING, JobStatus, Universe
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span, stamp

_THROTTLES = ("JOB_START_DELAY", "JOB_START_COUNT", "MAX_NEXT_JOB_START_DELAY")
_TIMER_LAG = 600  # a schedd looks at its kept claims only now and then


@dataclass(frozen=True)
class Questions:
    """What is asked of a schedd about its idle claims."""

    claims: Probe
    assigned: Probe
    delayed: Probe
    finished: Probe
    throttles: Probe

    @classmethod
    def about(cls, schedd: Ad, slots: Sequence[Ad]) -> "Questions":
        names = [slot.name for slot in slots]
        left = one_of("LastPublicClaimId", (slot.text("PublicClaimId") for slot in slots))
        parallel = f"JobUniverse == {Universe.PARALLEL} && {IS_RUNNING}"
        first = min(slot.count("EnteredCurrentActivity") - slot.skew for slot in slots)
        since = max(first + schedd.skew, schedd.count("DaemonStartTime"))
        # A schedd hands a history query to a helper as arguments, which have a size limit.
        ended = left if len(left) < 50_000 else "KeepClaimIdle > 0"
        return cls(
            Probe(Ask.CLAIMS, schedd.address, one_of("Name", names)),
            Probe(
                Ask.JOBS,
                schedd.address,
                f"{one_of('RemoteHost', names)} || {left} || ({parallel})",
                ("RemoteHosts",),
            ),
            Probe(Ask.JOBS, schedd.address, AWAITS_SHADOW, limit=3),
            Probe(Ask.HISTORY, schedd.address, ended, since=since - 120),
            Probe(Ask.KNOBS, schedd.address, names=_THROTTLES),
        )


def _since(slot: Ad, snapshot: Snapshot) -> float:
    return slot.moment("EnteredCurrentActivity") or snapshot.time


def _predates(slot: Ad, schedd: Ad) -> bool:
    idle, started = slot.moment("EnteredCurrentActivity"), schedd.moment("DaemonStartTime")
    return idle is not None and started is not None and idle < started


def _suspects(snapshot: Snapshot) -> dict[str, list[Ad]]:
    """By schedd. Every claim is idle for a moment before and between its jobs."""
    moment = min(60, snapshot.interval("UPDATE_INTERVAL"))
    suspects = defaultdict(list)
    for slot in snapshot.slots:
        if slot.get("Activity") == "Idle" and slot.get("State") == "Claimed":
            name = slot.text("RemoteScheddName")
            old = snapshot.time - _since(slot, snapshot) >= moment
            if old or _predates(slot, snapshot.schedd.get(name, Ad())):
                suspects[name].append(slot)
    return suspects


def standing_reason(slot: Ad) -> str | None:
    """Why this claim is idle by design, as far as its own ad shows."""
    if slot.flag("IsDataSlot") or slot.name.startswith("data"):
        return "data-slot"
    if slot.flag("PartitionableSlot") or slot.get("SlotType") == "Partitionable":
        return "claimed-partitionable-slot"
    if slot.flag("OCU"):
        return "ocu"
    dedicated = "DedicatedScheduler" in slot.text("RemoteUser")
    if dedicated or slot.get("JobUniverse") == Universe.PARALLEL:
        return "parallel-reservation"
    if slot.count("NumCODClaims"):
        return "cod-claim"
    if slot.count("LastFetchWorkSpawned") and not slot.text("RemoteScheddName"):
        return "work-fetch"
    return None


def _doubtful(slots: Sequence[Ad], schedd: Ad) -> list[Ad]:
    """The proof of an orphan overrides a standing reason, unless other slots' jobs lean on it."""
    return [
        slot
        for slot in slots
        if (reason := standing_reason(slot)) is None
        or (_predates(slot, schedd) and reason != "data-slot" and not slot.count("NumDynamicSlots"))
    ]


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for name, slots in _suspects(snapshot).items():
        schedd = snapshot.schedd.get(name)
        if schedd and name in snapshot.queues and (doubtful := _doubtful(slots, schedd)):
            yield from vars(Questions.about(schedd, doubtful)).values()


class _Schedd:
    """A schedd's answers, and what they make of each of its idle claims."""

    def __init__(self, ad: Ad, slots: Sequence[Ad], snapshot: Snapshot) -> None:
        self.ad, self.snapshot = ad, snapshot
        asked = Questions.about(ad, slots)
        claims, jobs = snapshot.answer(asked.claims), snapshot.answer(asked.assigned)
        self.delayed = snapshot.answer(asked.delayed)
        self.history = snapshot.answer(asked.finished)
        self.throttles = snapshot.record(asked.throttles)
        self.answered = None not in (claims, jobs, self.delayed)
        self.listed = {claim.name for claim in claims or ()}
        self.assigned = {
            host.strip(): job
            for job in jobs or ()
            for host in (job.text("RemoteHost"), *job.text("RemoteHosts").split(","))
        }
        ended = sorted((*(jobs or ()), *(self.history or ())), key=_ended)
        self.last_job = {job.text("LastPublicClaimId"): job for job in ended}
        self.last_job.pop("", None)

    def verdict(self, slot: Ad) -> str:
        if not self.answered or not slot.text("PublicClaimId"):
            return "claim-not-judged"
        job, last = self.assigned.get(slot.name), self.last_job.get(slot.text("PublicClaimId"))
        # A claim that reconnected after a restart is never listed, so absence alone is no proof.
        known = slot.name in self.listed or job is not None
        ended_since = last is not None and _ended(last) > self.ad.count("DaemonStartTime")
        if _predates(slot, self.ad) and not known and not ended_since:
            return "orphaned"
        if reason := standing_reason(slot):
            return reason
        if job is not None:
            return "common-files" if job.get("JobStatus") == JobStatus.BLOCKED else "schedd-backlog"
        idle = self.snapshot.time - _since(slot, self.snapshot)
        if last and 0 < last.count("KeepClaimIdle") > idle - _TIMER_LAG:
            return "kept-claim"
        if self.delayed or self.ad.count("NumJobStartsDelayed"):
            return "schedd-backlog"
        if last is None and "TotalTimeClaimedBusy" in slot:
            # Only the record of its last job would show a kept claim.
            return "claim-not-judged" if self.history is None or idle < _TIMER_LAG else "unproven"
        return "unknown"


def _ended(job: Ad) -> float:
    return job.count("CompletionDate") or job.count("EnteredCurrentStatus")


_NOTES = {
    "data-slot": "holding common files for other slots' jobs",
    "claimed-partitionable-slot": "claimed whole, as partitionable slots",
    "ocu": "held as owned capacity units",
    "parallel-reservation": "reserved for a parallel job",
    "cod-claim": "held for computing on demand",
    "work-fetch": "fetching work through a hook",
    "common-files": "waiting for a job's common files",
    "kept-claim": "kept for the next job, as keep_claim_idle asks",
    "claim-not-judged": "not judged: the schedd's word on them could not be had",
}


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    if not snapshot.live and not snapshot.answers:
        return
    for subject, schedd, verdict, slots in _judged(snapshot):
        if verdict in _NOTES:
            names = some([slot.name for slot in slots])
            text = f"{amount(len(slots), 'idle claim')} {_NOTES[verdict]}: {names}."
            yield Note(verdict, subject, text)
        else:
            yield _finding(verdict, subject, slots, schedd, snapshot)


def unjudged(snapshot: Snapshot) -> set[str]:
    """The names of the slots whose idle claim could not be judged."""
    groups = (slots for _, _, verdict, slots in _judged(snapshot) if verdict == "claim-not-judged")
    return {slot.name for slots in groups for slot in slots}


def excuse(slot: Ad, snapshot: Snapshot) -> str | None:
    """What the notes say of this one idle claim; it continues "The claim is ..."."""
    verdicts = (verdict for _, _, verdict, slots in _judged(snapshot) if slot in slots)
    return _NOTES.get(next(verdicts, standing_reason(slot) or ""))


def _judged(snapshot: Snapshot) -> Iterator[tuple[Party, _Schedd | None, str, list[Ad]]]:
    """Each schedd's idle claims, by verdict."""
    for name, slots in _suspects(snapshot).items():
        ad = snapshot.schedd.get(name, Ad())
        doubtful = _doubtful(slots, ad)
        schedd = _Schedd(ad, doubtful, snapshot) if ad and doubtful else None
        judged = {slot.name: schedd.verdict(slot) if schedd else "absent" for slot in doubtful}
        groups = defaultdict(list)
        for slot in slots:
            groups[judged.get(slot.name) or standing_reason(slot) or ""].append(slot)
        subject = Party("schedd", name or slots[0].text("ClientMachine") or "unknown", ad)
        for verdict, group in groups.items():
            yield subject, schedd, verdict, group


def _finding(
    verdict: str, subject: Party, slots: list[Ad], schedd: _Schedd | None, snapshot: Snapshot
) -> Finding:
    slots = sorted(slots, key=lambda slot: _since(slot, snapshot))
    targets = tuple(Party("slot", slot.name, slot, _since(slot, snapshot)) for slot in slots)
    summary, advice, seen, more = _story(verdict, subject, schedd)
    others = f" (+{len(slots) - 1:,} more)" if len(slots) > 1 else ""
    oldest = f"{targets[0].name} Claimed/Idle since {stamp(targets[0].since or 0)}{seen}{others}"
    source = f"schedd:{subject.name}"
    asks = [Ask.CLAIMS, Ask.JOBS]
    if verdict in ("unknown", "unproven") and any("TotalTimeClaimedBusy" in ad for ad in slots):
        asks.append(Ask.HISTORY)  # without it they are not judged, which is not that they are gone
    return Finding(
        Kind.CLAIMED_IDLE,
        verdict if verdict in ("orphaned", "schedd-backlog") else "unknown",
        subject,
        _since(slots[0], snapshot),
        summary,
        advice,
        (Evidence("collector", oldest), *(Evidence(source, text) for text in more)),
        affected=targets,
        targets=targets,
        lead=verdict in ("absent", "unproven"),
        sources=("collector", source, *(f"{source}:{ask}" for ask in asks)),
    )


def _story(verdict: str, subject: Party, schedd: _Schedd | None) -> tuple[str, str, str, list[str]]:
    """The summary, the advice, what is true of each slot, and the schedd's own evidence."""
    log = f"condor_fetchlog {quote(subject.ad.machine or subject.name)} SCHEDD"
    if schedd is None:
        return (
            "The schedd that holds these claims is not in the collector, so it cannot be asked.",
            "If it flocks here from another pool, ask its admin. If it is gone, the claims end "
            f"with their leases. Collect its log: {log}",
            "",
            [],
        )
    if verdict == "orphaned":
        started = stamp(subject.ad.moment("DaemonStartTime") or 0)
        return (
            f"The schedd restarted at {started} and no longer knows these claims.",
            "Release them: no job is assigned to them, and HTCondor leaves them until their "
            "leases end. The schedd's MasterLog says why it restarted.",
            "; not in the schedd's claim list",
            [f"DaemonStartTime is {started}, and no job's RemoteHost names these slots"],
        )
    if verdict == "schedd-backlog":
        return _backlog(schedd, log)
    if verdict == "unproven":
        return (
            "These claims have run jobs and are now idle, but the schedd's history has no record "
            "that shows whether they are kept on purpose.",
            f"Ask the jobs' owner about keep_claim_idle, check HISTORY on the schedd, and "
            f"read: {log}",
            "",
            [],
        )
    return (
        "The schedd holds these claims with no job assigned to them and no reason to keep them.",
        f"Releasing them frees the cores. If it recurs, look for these slots in: {log}",
        "; no job is assigned to it",
        [],
    )


def _backlog(schedd: _Schedd, log: str) -> tuple[str, str, str, list[str]]:
    ad, knobs = schedd.ad, schedd.throttles
    duty = ad.count("RecentDaemonCoreDutyCycle")
    if knobs.text("JOB_START_DELAY") not in ("", "0"):
        limit = (
            f"JOB_START_DELAY = {knobs['JOB_START_DELAY']} lets it start "
            f"{knobs.text('JOB_START_COUNT') or 1} at a time"
        )
        cure = "Lower JOB_START_DELAY or raise JOB_START_COUNT, and restart the schedd"
    elif duty > 0.9:
        limit = f"it is overloaded (duty cycle {duty:.2f})"
        cure = "Lower MAX_JOBS_RUNNING, or move work to another access point"
    else:
        limit = "its shadows are not starting"
        cure = f"Look for next_job_start_delay in the jobs, and for shadow errors in: {log}"
    evidence = [
        f"NumJobStartsDelayed = {ad.count('NumJobStartsDelayed'):.0f}, TotalRunningJobs = "
        f"{ad.count('TotalRunningJobs'):.0f}, ShadowsRunning = {ad.count('ShadowsRunning'):.0f}",
        *(
            f'job {job.job_id} has been "running" for '
            f"{span(job.count('ServerTime') - job.count('EnteredCurrentStatus'))} with no shadow"
            for job in schedd.delayed or ()
        ),
    ]
    return (
        f'The queue says "running", but the schedd has not started the jobs: {limit}.',
        f"{cure}. Do not release these claims: their jobs would be left with no slot.",
        "",
        evidence,
    )
