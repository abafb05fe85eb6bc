"""The legitimate reasons for a job to wait although a slot is free, in the order it meets them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from healer.analysis.waits.cadence import cadence
from healer.analysis.waits.free_slots import FreeSlots, on_offer
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.jobs import SLOTLESS, Universe
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Shape, Snapshot
from healer.model.words import amount, figure, span, stamp

_SHARE_REASONS = ("submitter limit", "insufficient priority", "PREEMPTION_REQUIREMENTS")
_JOB_CHANGES = ("QDate", "EnteredCurrentStatus", "JobCoolDownExpiration", "LastVacateTime")
_LOGGED = (Event.MATCHED, Event.REJECTED, Event.SWAP_EXHAUSTED, Event.CEILING_REACHED)
_STARTING = 10  # seconds in which slots change because of the cycle itself


class Limit(NamedTuple):
    code: str
    text: str  # continues "The job waits because ..."
    remedy: str


class Case:
    """One shape, with the ads that bear on it. An ad is empty if the collector lacks it."""

    def __init__(self, snapshot: Snapshot, shape: Shape) -> None:
        self.snapshot, self.shape, self.job = snapshot, shape, shape.job
        self.cadence, self.free = snapshot.once(cadence), snapshot.view(FreeSlots)
        self.schedd = snapshot.schedd.get(shape.schedd, Ad())
        user, accounts = submitter_of(shape.job), snapshot.once(_accounts)
        schedd_name = self.schedd.name or shape.schedd
        self.submitter = snapshot.once(_submitters).get((schedd_name, user), Ad())
        self.account = accounts.get(self.submitter.name.lower()) or accounts.get(user, Ad())

    def moment(self, attribute: str) -> float:
        """A time in the job's ad on the collector's clock, or 0."""
        value = self.job.count(attribute)
        return value - self.schedd.skew if value else 0

    def both_waiting(self, slots: int) -> float:
        """Since when both the job and one of these slots have been waiting."""
        times = [self.moment(attribute) for attribute in _JOB_CHANGES]
        times.append(self.moment("DeferralTime") - self.job.count("DeferralPrepTime"))
        times += [self.schedd.moment(f"Daemon{x}Time") or 0 for x in ("Start", "LastReconfig")]
        times.append(self.snapshot.once(on_offer).lowest(slots))
        return min(self.snapshot.time, max(times))

    def refusal(self, since: float) -> str:
        """What the negotiator has said against the job since then."""
        current = self.moment("LastRejMatchTime") > since
        return self.job.text("LastRejMatchReason").strip() if current else ""

    @cached_property
    def rejection(self) -> str:
        """The negotiator's reason, which stays in the job's ad long after it has ceased to hold."""
        said = self.moment("LastRejMatchTime")
        if self.cadence.cycling:
            current = said >= (self.cadence.last or self.snapshot.time) - self.cadence.grace
        else:
            changed = self.free.last_change if "LastRejMatchTime" in self.job else 0
            current = said >= changed - _STARTING
        return self.job.text("LastRejMatchReason").strip() if current else ""

    @property
    def last_refusal(self) -> str:
        """What the negotiator's log has lately said to this cluster. Only the job that was asked
        about is told, and that one may have started since, on a claim that was used again."""
        ours = (f"{self.job.count('ClusterId'):.0f}", self.submitter.name)
        for event in reversed(self.logged(Event.REJECTED)):
            if (event.fields.get("job", "").partition(".")[0], event.fields.get("user")) == ours:
                return event.fields.get("reason", "").strip()
        return ""

    @property
    def just_finished(self) -> tuple[Ad, ...]:
        """Jobs whose place under a cap is not filled until the next cycle."""
        return self.snapshot.answer(history_probe(self.snapshot, self.schedd)) or ()

    @cached_property
    def matched_with(self) -> dict[str, float]:
        """The slots that the negotiator's log has lately given this job, and when it first did."""
        job = (self.job.job_id, self.submitter.name)
        return {
            event.fields.get("slot", ""): event.time
            for event in reversed(self.logged(Event.MATCHED))
            if (event.fields.get("job"), event.fields.get("user")) == job
        }

    @property
    def matched(self) -> bool:
        """The negotiator has found the job a slot, and yet it is idle."""
        if "negotiator" in self.snapshot.logs:
            return bool(self.matched_with)
        # The date belongs to the cluster, so it may be a sibling's that is running.
        first = self.job.count("ProcId") == 0 and not self.job.count("NumJobMatches")
        return first and bool(self.job.count("FirstJobMatchDate"))

    def logged(self, kind: Event) -> list[LogEvent]:
        return self.snapshot.once(logged_lately)[kind][-200:]

    def named_in(self, statistic: str, name: str) -> bool:
        lists = (ad.text(f"LastNegotiationCycle{statistic}0") for ad in self.snapshot.negotiators)
        return bool(name) and any(name in text.replace(",", " ").split() for text in lists)


def logged_lately(snapshot: Snapshot) -> dict[Event, list[LogEvent]]:
    """The events of the last few cycles that bear on a wait. Get it with `snapshot.once`."""
    start = snapshot.time - snapshot.once(cadence).grace
    return {kind: [e for e in snapshot.happened(kind) if e.time >= start] for kind in _LOGGED}


def _submitters(snapshot: Snapshot) -> dict[tuple[str, str], Ad]:
    ordered = sorted(snapshot.submitters, key=lambda ad: ad.count("IdleJobs"))
    return {(ad.text("ScheddName"), ad.name.rpartition("@")[0].lower()): ad for ad in ordered}


def _accounts(snapshot: Snapshot) -> dict[str, Ad]:
    """The negotiator's records of users, by their full name and by that without its domain."""
    users = {ad.name.lower(): ad for ad in snapshot.accounting if "@" in ad.name}
    return {name.rpartition("@")[0]: ad for name, ad in users.items()} | users


def submitter_of(job: Ad) -> str:
    """The name that a job is negotiated under, without its domain."""
    return (job.text("AccountingGroup") or job.text("User").rpartition("@")[0]).lower()


def users_probe(schedd: Ad) -> Probe:
    return Probe(Ask.USERS, schedd.address, "MaxJobsRunning isnt undefined", ("NumRunning",))


def projects_probe(schedd: Ad) -> Probe:
    return Probe(Ask.PROJECTS, schedd.address, "MaxJobsRunning isnt undefined")


def history_probe(snapshot: Snapshot, schedd: Ad) -> Probe:
    since = snapshot.time + schedd.skew - 2 * snapshot.interval("NEGOTIATOR_INTERVAL") - 15
    return Probe(Ask.HISTORY, schedd.address, limit=500, since=max(since, snapshot.time - 600))


def limit_on(case: Case) -> Limit | None:
    gates = (_time, _universe, _schedd, _ceiling, over_quota, _negotiator)
    return next((limit for gate in gates for limit in gate(case)), None)


def _universe(case: Case) -> Iterator[Limit]:
    universe = int(case.job.count("JobUniverse"))
    if universe in SLOTLESS:
        name = Universe(universe).name
        decides = (
            "Such a job normally starts at once. If not, its RequestMemory or RequestDisk may be "
            "more than the access point has: lower them with condor_qedit. Otherwise, check "
            f"START_{name}_UNIVERSE there."
        )
        starter = "the gridmanager" if universe == Universe.GRID else "its schedd"
        yield Limit(
            "not-matched",
            f"{starter} has not started it. As a {name.lower()} universe job, it needs no node",
            "Read the GridmanagerLog." if universe == Universe.GRID else decides,
        )
    if case.job.text("Managed") == "External" or case.job.flag("IsNoopJob"):
        yield Limit(
            "not-matched",
            "it is a no-op, or is managed outside the schedd, as by a job router",
            "Ask whatever manages it.",
        )
    if universe in (Universe.MPI, Universe.PARALLEL) or case.job.flag("WantParallelScheduling"):
        yield Limit(
            "parallel",
            "it is a parallel job, for which the dedicated scheduler gathers all slots at once",
            "It starts when enough slots that name this schedd as DedicatedScheduler are free.",
        )


def _time(case: Case) -> Iterator[Limit]:
    now = case.snapshot.time
    if (until := case.moment("JobCoolDownExpiration")) >= now:
        yield Limit(
            "cool-down",
            f"it is cooling down after {_last_try(case.job)}, until {stamp(until)}",
            f"It is offered again in {span(until - now)}.",
        )
    start = case.moment("DeferralTime")
    if start - case.job.count("DeferralPrepTime") > now and not case.shape.fits:
        yield Limit(
            "deferral",
            f"it is deferred until {stamp(start)}",
            "It is matched shortly before then; condor_qedit can change its DeferralTime.",
        )


def _last_try(job: Ad) -> str:
    """A schedd cools its own jobs, such as DAGMan, down when they fail and stay in the queue."""
    if job.count("JobUniverse") in SLOTLESS and job.count("ExitCode"):
        return f"it exited with code {job.count('ExitCode'):.0f}"
    return "a failed start"


def _schedd(case: Case) -> Iterator[Limit]:
    schedd = case.schedd
    queue = case.snapshot.queues.get(schedd.label)
    running = queue.running if queue else schedd.count("TotalRunningJobs")
    most = schedd.number("MaxJobsRunning")
    if most is not None and running + len(case.just_finished) >= most:
        yield Limit(
            "max-jobs-running",
            f"{schedd.name} runs as many jobs as MAX_JOBS_RUNNING = {most:.0f} allows",
            "It starts when others end, or when MAX_JOBS_RUNNING is raised on the schedd.",
        )
    yield from _cap(case, "user", "User", "User", users_probe(schedd))
    yield from _cap(case, "project", "ProjectName", "Name", projects_probe(schedd))
    if schedd.flag("CurbMatchmaking"):
        yield Limit(
            "curbed",
            f"{schedd.name} is overloaded or behind with file transfers, and takes no matches",
            "It resumes by itself; see the schedd's CURB_MATCHMAKING and its transfer queue.",
        )
    if any(event.host in ("", schedd.machine) for event in case.logged(Event.SWAP_EXHAUSTED)):
        yield Limit(
            "swap-exhausted",
            "the schedd has too little swap for another shadow",
            "Add swap, or set RESERVED_SWAP = 0 on the schedd.",
        )
    if case.submitter.flag("SkipMatchmaking"):
        yield Limit(
            "skipped-submitter",
            f"the schedd has set SkipMatchmaking for {case.submitter.name}",
            "Ask the schedd's admin.",
        )


def _cap(case: Case, noun: str, in_job: str, in_record: str, probe: Probe) -> Iterator[Limit]:
    name = case.job.text(in_job)
    for record in case.snapshot.answer(probe) or ():
        if not name or record.text(in_record).lower() != name.lower():
            continue
        cap = record.count("MaxJobsRunning")
        ended = sum(job.text(in_job) == name for job in case.just_finished)
        if record.count("NumRunning") + ended >= cap:
            yield Limit(
                f"{noun}-limit",
                f"the schedd lets {noun} {name} run {amount(cap, 'job')} at a time",
                f"It starts when others end; condor_qusers can raise the {noun}'s MaxJobsRunning.",
            )


def _ceiling(case: Case) -> Iterator[Limit]:
    account = case.account
    ceiling, used = account.number("Ceiling"), account.count("WeightedResourcesUsed")
    if ceiling is None or ceiling < 0:
        return
    skipped = (event.fields.get("user") for event in case.logged(Event.CEILING_REACHED))
    if used + max(1, case.job.count("RequestCpus")) > ceiling or account.name in skipped:
        yield Limit(
            "ceiling",
            f"{account.name} uses {amount(used, 'core')} under a ceiling of {figure(ceiling)}",
            "It starts when the user's other jobs end; condor_userprio -setceiling raises it.",
        )


def over_quota(case: Case, *, surplus: bool = False) -> Iterator[Limit]:
    """With `surplus`, also of groups that may take what others leave, if others leave any; and of
    those with too little left for a job of each user, since the negotiator shares that out."""
    path = f"{case.account.text('AccountingGroup').lower()}."
    for group in case.snapshot.accounting if path not in (".", "<none>.") else ():
        if not group.flag("IsAccountingGroup") or not path.startswith(f"{group.name.lower()}."):
            continue
        used = max(group.count("WeightedResourcesUsed"), group.count("HierWeightedResourcesUsed"))
        quota = max(group.count("EffectiveQuota"), group.count("SubtreeQuota"))
        users = _waiting_users(case.snapshot, group) if surplus else 1
        wanted = users * max(1, case.job.count("RequestCpus"))
        if used + wanted > quota and (surplus or group.text("SurplusPolicy") == "no"):
            yield Limit(
                "group-quota",
                f"group {group.name} uses {amount(used, 'core')} of its quota of {figure(quota)}",
                "It starts when the group's other jobs end, or with a higher GROUP_QUOTA or "
                "GROUP_ACCEPT_SURPLUS on the negotiator.",
            )


def _waiting_users(snapshot: Snapshot, group: Ad) -> int:
    waiting = {ad.name.lower() for ad in snapshot.submitters if ad.count("IdleJobs")}
    return max(1, sum(name.startswith(f"{group.name.lower()}.") for name in waiting))


def _negotiator(case: Case) -> Iterator[Limit]:
    if case.rejection.startswith("concurrency limit"):
        yield Limit(
            "concurrency-limit",
            f"the negotiator says: {case.rejection}",
            "It starts when a job that holds the limit ends, or when the negotiator's "
            "NAME_LIMIT is raised.",
        )
    if not case.shape.fits:
        return  # a full pool turns everybody down for their share
    user = case.submitter.name
    # A user is listed as limited even in a cycle that hands the job a slot.
    listed = case.cadence.cycling and case.named_in("SubmittersShareLimit", user)
    refused = any(said.startswith(_SHARE_REASONS) for said in (case.rejection, case.last_refusal))
    if not case.matched and (refused or listed):
        yield Limit(
            "fair-share",
            f"other users come before {user or 'its user'} for now (fair share)",
            "No action is needed: it starts when other users have had their share. "
            "condor_userprio shows the priorities.",
        )
    if case.cadence.cycling and (
        case.named_in("SubmittersOutOfTime", user)
        or case.named_in("ScheddsOutOfTime", case.schedd.name)
    ):
        yield Limit(
            "out-of-time",
            "the negotiator ran out of time before it came to this job",
            "See NEGOTIATOR_MAX_TIME_PER_SUBMITTER, _PER_SCHEDD and _PER_CYCLE.",
        )
