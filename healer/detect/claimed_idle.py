"""Slots that are claimed and run nothing: orphans, a schedd's backlog, and their look-alikes.

`analysis/idle_claims.py` reaches the verdicts. This module puts them into words.
"""

from collections.abc import Iterator

from healer.analysis import unasked_claims
from healer.analysis.directory import fetch_command
from healer.analysis.idle_claims import (
    NOT_JUDGED,
    UNPROVEN,
    IdleClaims,
    Judged,
    Schedd,
    idle_since,
    standing_reason,
)
from healer.detect.kinds import Traits, subject_or_slots
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Note, Party, Unread
from healer.model.probes import Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span, stamp

# By verdict: the summary, the advice, and the schedd's own evidence.
_FAULTS = {
    "orphaned": (
        "The schedd restarted at {started} and no longer knows these claims.",
        "It is safe to release these claims, because no job uses them. Otherwise the slots stay "
        "blocked until the claims' leases end. To see why the schedd restarted: {master_log}.",
        "DaemonStartTime is {started}, and no job's RemoteHost names these slots",
    ),
    "unknown": (
        "The schedd holds these claims with no job assigned to them and no reason to keep them.",
        "Release these claims to free the cores: healer does that, except in a dry run. If it "
        "happens again, look for these slots in {log}.",
        "no job is assigned to these slots",
    ),
    "absent": (
        "The schedd that holds these claims is not in the collector, so it cannot be asked.",
        "If it flocks here from another pool, ask its admin. If it is gone, the claims end with "
        "their leases. To read its log: {log}.",
    ),
    "holder-unknown": (
        "This schedd does not know these claims, and another process may hold them.",
        "The claims came from {client}. See whether a second schedd runs there, and give each a "
        "SCHEDD_NAME of its own. If none does, the claims end with their leases.",
    ),
    "unproven": (
        "These claims have run jobs and are now idle. They may be kept on purpose: the schedd's "
        "history has no record of their last jobs.",
        "Ask the jobs' owner about keep_claim_idle, check HISTORY on the schedd, and read {log}.",
    ),
}
_NOTES = {
    "data-slot": "holding common files for other slots' jobs",
    "claimed-partitionable-slot": "on a whole partitionable slot, which is normal",
    "ocu": "held as owned capacity units",
    "parallel-reservation": "reserved for a parallel job",
    "cod-claim": "held for computing on demand",
    "work-fetch": "fetching work through a hook",
    "common-files": "waiting for a job's common files",
    "kept-claim": "kept for the next job, as keep_claim_idle asks",
    NOT_JUDGED: "not checked, because the schedd did not answer",
}


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(IdleClaims).probes()


def detect_saved(snapshot: Snapshot) -> Iterator[Finding | Note]:
    return unasked_claims.judge(snapshot)


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Note | Unread]:
    for group in snapshot.once(IdleClaims).judged:
        subject = Party("schedd", group.holder, snapshot.schedd.get(group.holder, Ad()))
        if group.verdict not in _NOTES:
            yield _finding(group, subject, snapshot)
            continue
        names = some([slot.name for slot in group.slots])
        text = f"{amount(len(group.slots), 'idle claim')} {_NOTES[group.verdict]}: {names}."
        yield Note(group.verdict, subject, text)
        if group.verdict == NOT_JUDGED:
            yield Unread(f"claims:{group.holder}", Failure.STALE, text)


def excuse(slot: Ad, snapshot: Snapshot) -> str | None:
    """What the notes say of this one idle claim; it continues "The claim is ..."."""
    verdicts = (group.verdict for group in snapshot.once(IdleClaims).judged if slot in group.slots)
    return _NOTES.get(next(verdicts, standing_reason(slot) or ""))


def _finding(group: Judged, subject: Party, snapshot: Snapshot) -> Finding:
    verdict, schedd = group.verdict, group.schedd
    slots = sorted(group.slots, key=lambda slot: idle_since(slot, snapshot))
    targets = tuple(Party("slot", slot.name, slot, idle_since(slot, snapshot)) for slot in slots)
    started = stamp(subject.ad.moment("DaemonStartTime") or 0)
    log = fetch_command(subject, "SCHEDD")
    if schedd and verdict == "schedd-backlog":
        summary, advice, *more = _backlog(schedd, log)
    else:
        client = slots[0].text("ClientMachine") or "a host that the slot does not name"
        facts = {"started": started, "client": client, "log": log}
        facts["master_log"] = fetch_command(subject, "MASTER")
        summary, advice, *more = (text.format(**facts) for text in _FAULTS[verdict])
    unlisted = "; not in the schedd's claim list" * (verdict in ("orphaned", "holder-unknown"))
    others = f" (+{len(slots) - 1:,} more)" if len(slots) > 1 else ""
    since = idle_since(slots[0], snapshot)
    oldest = f"{slots[0].name} Claimed/Idle since {stamp(since)}{unlisted}{others}"
    source = f"schedd:{subject.name}"
    asks = [Ask.CLAIMS, Ask.JOBS]
    if verdict in ("unknown", "unproven") and any("TotalTimeClaimedBusy" in ad for ad in slots):
        asks.append(Ask.HISTORY)  # without it they are not judged, which is not that they are gone
    return Finding(
        Kind.CLAIMED_IDLE,
        verdict if verdict in ("orphaned", "schedd-backlog") else "unknown",
        subject,
        since,
        summary,
        advice,
        (Evidence("collector", oldest), *(Evidence(source, text) for text in more)),
        affected=targets,
        targets=targets,
        lead=verdict in UNPROVEN,
        sources=("collector", source, *(f"{source}:{ask}" for ask in asks)),
    )


def _backlog(schedd: Schedd, log: str) -> tuple[str, ...]:
    """As in `_FAULTS`, with the limit that holds the schedd back."""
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
        cure = (
            f"Run {log}, and look for errors about shadows. Also ask whether the jobs set "
            "next_job_start_delay"
        )
    return (
        f'The queue says "running", but the schedd has not started the jobs: {limit}.',
        f"{cure}. Do not release these claims: their jobs would be left with no slot.",
        f"NumJobStartsDelayed = {ad.count('NumJobStartsDelayed'):.0f}, TotalRunningJobs = "
        f"{ad.count('TotalRunningJobs'):.0f}, ShadowsRunning = {ad.count('ShadowsRunning'):.0f}",
        *(
            f'job {job.job_id} has been "running" for '
            f"{span(job.count('ServerTime') - job.count('EnteredCurrentStatus'))} with no shadow"
            for job in schedd.delayed or ()
        ),
    )


KIND = Traits(
    Kind.CLAIMED_IDLE,
    causes=("orphaned", "schedd-backlog", "shadow-fails"),
    depth=110,
    # It is the more telling sign of a schedd that is overloaded.
    depth_of=lambda it: 86 if it.cause == "schedd-backlog" else None,
    stops=lambda it: [it.subject] if it.cause == "schedd-backlog" else [],
    needs=lambda it, snapshot: [] if it.orphaned else subject_or_slots(it, snapshot),
)
