"""What the schedds say of the pool's idle claims, and the verdict on each.

An orphan is released with no further thought, so its proof has three parts. The claim was made by
this schedd's host. It has been idle since before this schedd process started. And no process that
could hold it lists it, or has a job that names it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from healer.analysis.claim_holders import Holders
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.jobs import AWAITS_SHADOW, IS_RUNNING, JobStatus, Universe
from healer.model.probes import Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import KEPT_CLAIM_LAG_SECONDS

NOT_JUDGED = "claim-not-judged"
UNPROVEN = ("absent", "unproven", "holder-unknown")  # the verdicts that are only leads
_THROTTLES = ("JOB_START_DELAY", "JOB_START_COUNT", "MAX_NEXT_JOB_START_DELAY")


def claimed_and_idle(slots: tuple[Ad, ...]) -> list[Ad]:
    return [ad for ad in slots if ad.get("Activity") == "Idle" and ad.get("State") == "Claimed"]


def idle_since(slot: Ad, snapshot: Snapshot) -> float:
    return slot.moment("EnteredCurrentActivity") or snapshot.time


def _predates(slot: Ad, schedd: Ad) -> bool:
    idle, started = slot.moment("EnteredCurrentActivity"), schedd.moment("DaemonStartTime")
    return idle is not None and started is not None and idle < started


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


def _needs_asking(slot: Ad, schedd: Ad) -> bool:
    """The proof of an orphan overrides a standing reason, unless other slots' jobs lean on it."""
    reason = standing_reason(slot)
    leaned_on = reason == "data-slot" or slot.count("NumDynamicSlots") > 0
    return reason is None or (_predates(slot, schedd) and not leaned_on)


def _questions(schedd: Ad, slots: Sequence[Ad], holders: Holders) -> list[Probe]:
    """Its claims, the jobs that name these slots, its delayed starts, and its history."""
    names = [slot.name for slot in slots]
    left = one_of("LastPublicClaimId", (slot.text("PublicClaimId") for slot in slots))
    parallel = f"JobUniverse == {Universe.PARALLEL} && {IS_RUNNING}"
    assigned = f"{one_of('RemoteHost', names)} || {left} || ({parallel})"
    since = min(slot.count("EnteredCurrentActivity") - slot.skew for slot in slots) + schedd.skew
    # What ended before a restart matters only to show that a claim was this schedd's.
    if all(holders.is_certain(slot, schedd) for slot in slots):
        since = max(since, schedd.count("DaemonStartTime"))
    # A schedd hands a history query to a helper as arguments, which have a size limit.
    ended = left if len(left) < 50_000 else "KeepClaimIdle > 0"
    return [
        Probe(Ask.CLAIMS, schedd.address, one_of("Name", names)),
        Probe(Ask.JOBS, schedd.address, assigned, ("RemoteHosts",)),
        Probe(Ask.JOBS, schedd.address, AWAITS_SHADOW, limit=3),
        Probe(Ask.HISTORY, schedd.address, ended, since=since - 120),
    ]


class Schedd:
    """What one schedd is asked about the idle claims that it may hold, and what it answers."""

    def __init__(self, snapshot: Snapshot, ad: Ad, slots: Sequence[Ad], holders: Holders) -> None:
        self.ad, self._snapshot = ad, snapshot
        questions = _questions(ad, slots, holders)
        throttles = Probe(Ask.KNOBS, ad.address, names=_THROTTLES)
        # Does another process of its name answer on its host?
        namesakes = [Probe(Ask.PING, address) for address in holders.other_addresses(ad)]
        self.probes = [*questions, throttles, *namesakes]
        claims, jobs, self.delayed, self._history = map(snapshot.answer, questions)
        self.throttles = snapshot.record(throttles)
        self.answered = None not in (claims, jobs, self.delayed)
        # Only a refused connection shows that the process which was there is gone.
        pings = map(snapshot.answers.get, namesakes)
        self.alone = all(ping and ping.failure is Failure.UNREACHABLE for ping in pings)
        self._listed = {claim.name for claim in claims or ()}
        self._assigned = {
            host.strip(): job
            for job in jobs or ()
            for host in (job.text("RemoteHost"), *job.text("RemoteHosts").split(","))
        }
        ended = sorted((*(jobs or ()), *(self._history or ())), key=_ended)
        self._last_job = {job.text("LastPublicClaimId"): job for job in ended}
        self._last_job.pop("", None)

    def has(self, slot: Ad) -> bool:
        """A claim that reconnected after a restart is never listed, but its job names it."""
        return slot.name in self._listed or slot.name in self._assigned

    def remembers(self, slot: Ad) -> bool:
        """Its queue or history has a job that ran under this very claim."""
        return slot.text("PublicClaimId") in self._last_job

    def verdict(self, slot: Ad) -> str:
        """For a claim that is known to be this schedd's."""
        if not self.answered:
            return NOT_JUDGED
        job, last = self._assigned.get(slot.name), self._last_job.get(slot.text("PublicClaimId"))
        used_since_start = last is not None and _ended(last) > self.ad.count("DaemonStartTime")
        if _predates(slot, self.ad) and not self.has(slot) and not used_since_start:
            return "orphaned"
        if reason := standing_reason(slot):
            return reason
        if job is not None:
            return "common-files" if job.get("JobStatus") == JobStatus.BLOCKED else "schedd-backlog"
        return self._without_job(slot, last)

    def _without_job(self, slot: Ad, last: Ad | None) -> str:
        idle = self._snapshot.time - idle_since(slot, self._snapshot)
        if last and 0 < last.count("KeepClaimIdle") > idle - KEPT_CLAIM_LAG_SECONDS:
            return "kept-claim"
        if self.delayed or self.ad.count("NumJobStartsDelayed"):
            return "schedd-backlog"
        if last is None and "TotalTimeClaimedBusy" in slot:
            # Only the record of its last job would show a kept claim.
            is_missing = self._history is not None and idle >= KEPT_CLAIM_LAG_SECONDS
            return "unproven" if is_missing else NOT_JUDGED
        return "unknown"


def _ended(job: Ad) -> float:
    return job.count("CompletionDate") or job.count("EnteredCurrentStatus")


@dataclass(frozen=True)
class Judged:
    """Idle claims that have one holder and one verdict."""

    holder: str  # a schedd's label, or else what the slots call it
    schedd: Schedd | None
    verdict: str
    slots: list[Ad]


class IdleClaims:
    """The claims of one snapshot that have been idle for more than a moment."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._holders = snapshot, Holders(snapshot)
        self._suspects = list(self._with_candidates())
        about = defaultdict(list)
        for slot, candidates in self._suspects:
            for schedd in candidates:
                if _needs_asking(slot, schedd):
                    about[schedd.label].append(slot)
        self._schedds = {
            label: Schedd(snapshot, snapshot.schedd[label], slots, self._holders)
            for label, slots in about.items()
        }

    def _with_candidates(self) -> Iterator[tuple[Ad, list[Ad]]]:
        """Every claim is idle for a moment before and between its jobs."""
        snapshot = self._snapshot
        moment = min(60, snapshot.interval("UPDATE_INTERVAL"))
        for slot in snapshot.view(claimed_and_idle):
            candidates = self._holders.candidates(slot)
            old = snapshot.time - idle_since(slot, snapshot) >= moment
            if old or any(_predates(slot, schedd) for schedd in candidates):
                yield slot, candidates

    def probes(self) -> Iterator[Probe]:
        for label, schedd in self._schedds.items():
            if label in self._snapshot.queues:
                yield from schedd.probes

    @cached_property
    def judged(self) -> list[Judged]:
        groups: dict[tuple[str, str], Judged] = {}
        for slot, candidates in self._suspects:
            asked = [self._schedds[ad.label] for ad in candidates if _needs_asking(slot, ad)]
            schedd, verdict = self._judge(slot, asked)
            named = slot.text("RemoteScheddName") or slot.text("ClientMachine") or "unknown"
            holder = schedd.ad.label if schedd else next((ad.label for ad in candidates), named)
            group = groups.setdefault((holder, verdict), Judged(holder, schedd, verdict, []))
            group.slots.append(slot)
        return list(groups.values())

    def given_up(self) -> Iterator[Ad]:
        """The slots whose claim the schedd no longer has, though it has not restarted."""
        for group in self.judged:
            schedd = group.schedd
            if schedd and schedd.answered and group.verdict in ("unknown", "unproven", NOT_JUDGED):
                yield from (slot for slot in group.slots if not schedd.has(slot))

    def _judge(self, slot: Ad, asked: Sequence[Schedd]) -> tuple[Schedd | None, str]:
        if not asked:
            return None, standing_reason(slot) or "absent"
        if not slot.text("PublicClaimId"):
            return asked[0], NOT_JUDGED
        for knows in (Schedd.has, Schedd.remembers):
            if holder := next((schedd for schedd in asked if knows(schedd, slot)), None):
                return holder, holder.verdict(slot)
        if silent := next((schedd for schedd in asked if not schedd.answered), None):
            return silent, NOT_JUDGED
        # None of them knows it. If one has restarted since, that is the one that forgot it.
        holder = max(asked, key=lambda schedd: _predates(slot, schedd.ad))
        if holder.alone and self._holders.is_certain(slot, holder.ad):
            return holder, holder.verdict(slot)
        return holder, standing_reason(slot) or "holder-unknown"
