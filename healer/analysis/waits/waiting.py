"""Why idle jobs wait. `idle-with-matches`, the line of cores and `explain` share this one answer.

Waiting(snapshot).verdict(shape).standing
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property, reduce
from operator import or_
from shlex import quote

from healer.analysis.recurrence import after
from healer.analysis.waits import limits, offers, unfit
from healer.analysis.waits.cadence import cadence, knobs_probe
from healer.analysis.waits.exclusions import Exclusions, schedd_probe
from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.waits.limits import Case, Limit
from healer.analysis.waits.reopened import Reopened
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Memo
from healer.model.memory import Remembered
from healer.model.probes import Failure, Probe
from healer.model.snapshot import NEVER, Shape, Snapshot
from healer.model.words import span
from healer.parties.thresholds import LOADED_CLAIM_SECONDS


@dataclass(frozen=True)
class _Wait:
    """What earlier passes saw of one shape. 0 is "never"."""

    limited: float = 0  # when a legitimate limit last held it back
    since: float = 0  # from when it and a slot that fits have both waited
    seen: float = 0  # the first pass that gave that date


_WAITS = Remembered("waiting", dict[str, _Wait])
_REMEMBERED = 2000  # shapes
_NO_MATCH = "no match found"
_READ_THE_LOG = "Look for the job's id in the NegotiatorLog"
_JOB_CHANGES = ("QDate", "EnteredCurrentStatus", "JobCoolDownExpiration", "LastVacateTime")


class Standing(StrEnum):
    LIMITED = auto()  # a legitimate wait
    NO_FIT = auto()  # no free slot fits
    UNKNOWN = auto()  # something that healer cannot see may well explain it
    PENDING = auto()  # a slot fits, and the negotiator has not had its time yet
    STUCK = auto()  # it should be running


@dataclass(frozen=True, slots=True)
class Verdict:
    standing: Standing
    code: str
    text: str  # continues "The job waits because ..."
    remedy: str
    slots: int = 0  # for PENDING and STUCK, the bit set of the slots that it could start on
    since: float = 0  # and since when both it and one of those have been waiting
    unjudged: bool = False  # nobody vouches for this wait; `slots` are those that it may fit


class Waiting:
    """What all the shapes of a snapshot have in common is worked out once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.cadence = cadence(snapshot)
        self._free = snapshot.view(FreeSlots)
        self._exclusions = Exclusions(snapshot)
        self._before = _WAITS.recall(snapshot)
        self._recent: dict[Event, list[LogEvent]] = {}
        self._seen: dict[str, _Wait] = {}

    def verdict(self, shape: Shape) -> Verdict:
        """The first gate that is shut."""
        case = self.case(shape)
        limit = limits.limit_on(case) or offers.withheld_by_schedd(case)
        if unfit.needs_no_turn(shape) and not (limit and limit.code in unfit.NOT_OFFERED):
            return self._unfit(case)
        slots = limit or (shape.fits and self._exclusions.narrow(case))
        if isinstance(slots, Limit):
            if shape.fits:
                self._seen[_key(shape)] = _Wait(limited=self.snapshot.time)
            return Verdict(Standing.LIMITED, *slots)
        if not slots:
            return self._unmatched(case) if shape.unknown else self._unfit(case)
        looked = self.cadence.cycling or self._considered(case, slots)
        fault = self._fault(case, slots) if looked else self._no_negotiation()
        unoffered = fault.code in ("rejected", "passed-over", "offer-limit")
        left = slots & ~self._handed_out if unoffered else slots
        slots = left or slots
        since = self._since(case, slots)
        if not looked:  # Cycles have been missing since the last, however long the job has waited.
            since = max(since, min(self.cadence.last or 0, self.snapshot.time))
        young = not left or self.snapshot.time - since < self.cadence.grace
        young |= unoffered and not self._settled(case, slots)
        # A job that is matched again and again waits for those slots, whatever else fits it. Once
        # they are gone, as into quarantine, it has yet to be offered another, and to claim that.
        given = slots & self._free.named(case.matched_in_vain) if case.matched_with else slots
        young |= self.cadence.starting
        if young or self.snapshot.refilling or (not given and self.cadence.cycling):
            text = "a slot that fits is free, and the negotiator has not looked at the job since"
            remedy = f"It should start with the next cycle; they come every {self._interval}."
            return Verdict(Standing.PENDING, "next-cycle", text, remedy, slots, since)
        if doubt := next(self._doubts(case, looked), None):
            return Verdict(Standing.UNKNOWN, *doubt, slots, since, doubt.code == "cannot-judge")
        return Verdict(Standing.STUCK, *fault, given or slots, since)

    def memo(self) -> Memo:
        """What the verdicts given so far want to know in the next pass."""
        return _WAITS.keep(dict(list(self._seen.items())[:_REMEMBERED]))

    def probes(self) -> Iterator[Probe]:
        """Only a job that a slot fits, and that no limit in the ads explains, is asked about."""
        asked: set[tuple[str, bool]] = set()
        for shape in self.snapshot.shapes:
            key, slots = (shape.schedd, "ProjectName" in shape.job), shape.fits | shape.maybe
            if shape.prospect == NEVER and not shape.route:
                yield offers.knobs_probe(self.case(shape))
            if not slots or key in asked or limits.limit_on(case := self.case(shape)):
                continue
            yield from offers.probes(case)
            yield from map(knobs_probe, self.snapshot.negotiators)
            yield from (limits.users_probe(case.schedd), schedd_probe(case.schedd))
            if case.job.text("ProjectName"):
                yield limits.projects_probe(case.schedd)
            # A history query starts a process on the schedd's host.
            if self.snapshot.time - self._both_waiting(case, slots) > self.cadence.period:
                yield from (
                    limits.history_probe(self.snapshot, case.schedd),
                    offers.knobs_probe(case),
                )
                asked.add(key)

    def case(self, shape: Shape) -> Case:
        user = limits.submitter_of(shape.job)
        schedd = self.snapshot.schedd.get(shape.schedd, Ad())
        submitter = self._submitters.get((schedd.name or shape.schedd, user), Ad())
        account = self._accounts.get(submitter.name.lower()) or self._accounts.get(user, Ad())
        changed = self._free.last_change if "LastRejMatchTime" in shape.job else 0
        return Case(self.snapshot, shape, self.cadence, submitter, account, changed, self._recent)

    def _unmatched(self, case: Case) -> Verdict:
        """Where only the negotiator can tell, its word counts, once it has had its time."""
        shape = case.shape
        text = f"of a reason that healer cannot work out: {shape.unknown}"
        said = (Standing.UNKNOWN, "match-unknown", text)
        if not shape.maybe:
            which = f"-name {quote(case.schedd.name or shape.schedd)} {case.job.job_id}"
            remedy = f"`condor_q -better-analyze {which}` may say more."
            return Verdict(*said, remedy, self._free.all, unjudged=True)
        slots = shape.maybe & ~reduce(or_, self._free.unavailable.values(), 0)
        since = self._both_waiting(case, slots)
        if reason := self._refusal(case, since) or (self.cadence.cycling and case.rejection):
            remedy = "Look for that name in the job's Requirements and the slots' START."
            return Verdict(*said[:2], f'{text}; it says "{reason}"', remedy)
        overdue = bool(slots) and self.snapshot.time - since >= self.cadence.grace
        if overdue:
            text += ", and it has said nothing of this job since a slot that may fit has been free"
        remedy = "The negotiator's own verdict is in the job's LastRejMatchReason."
        return Verdict(*said[:2], text, remedy, slots, since, unjudged=overdue)

    def _unfit(self, case: Case) -> Verdict:
        why = unfit.why(case)
        return Verdict(Standing.LIMITED if why.code == "fenced" else Standing.NO_FIT, *why)

    def _both_waiting(self, case: Case, slots: int) -> float:
        times = [case.moment(attribute) for attribute in _JOB_CHANGES]
        times.append(case.moment("DeferralTime") - case.job.count("DeferralPrepTime"))
        times += [
            case.schedd.moment(f"Daemon{what}Time") or 0 for what in ("Start", "LastReconfig")
        ]
        times.append(self.snapshot.once(Reopened).first_on_offer(slots))
        return min(self.snapshot.time, max(times))

    def _since(self, case: Case, slots: int) -> float:
        now, before = self.snapshot.time, self._before.get(_key(case.shape), _Wait())
        since = max(self._both_waiting(case, slots), before.limited)
        if (self.cadence.last or 0) < before.since:
            since = min(since, before.since)  # slots came and went, but no cycle did
        seen = before.seen if before.seen and before.since == since else now
        self._seen[_key(case.shape)] = _Wait(before.limited, since, seen)
        # START and Requirements can turn true with no trace in any ad, so the negotiator's "no"
        # is believed, unless it was said of the very state in which healer saw the job fit.
        refused = case.moment("LastRejMatchTime")
        if not case.job.text("LastRejMatchReason").startswith(_NO_MATCH) or refused <= since:
            return since
        same_ads = (
            not case.shape.timed
            and "AutoClusterId" in case.job  # editing a job takes this away
            and self._free.heard.lowest(slots) < refused - 1
        )
        return since if same_ads or seen < refused - 1 else min(refused, now)

    def _settled(self, case: Case, slots: int) -> bool:
        """A partitionable slot advertises freed cores at once, but moves NumDynamicSlotsTime only
        at its next poll. So its age is believed once it has outlasted a whole cycle."""
        before = (self.cadence.last or 0) - self.cadence.period
        seen = self._seen[_key(case.shape)].seen
        return bool(slots & self._free.exact) or min(seen, self._free.heard.lowest(slots)) < before

    def _doubts(self, case: Case, looked: bool) -> Iterator[Limit]:
        """What could explain the wait, and cannot be seen from here."""
        snapshot, job = self.snapshot, case.job
        if not case.submitter.count("IdleJobs") and (snapshot.live or snapshot.submitters):
            yield Limit(
                "not-advertised",
                f"{case.shape.schedd} does not tell this pool's collector of this user's idle jobs",
                "A schedd that flocks here widens its search by steps. Otherwise, check its "
                "COLLECTOR_HOST.",
            )
        if not looked:
            return  # whatever else may hold, nobody is looking
        if names := job.text("ConcurrencyLimits"):
            text = f"it is under the concurrency limit {names}, which may be used up"
            yield Limit("concurrency-limit", text, "condor_userprio -long shows the limit's use.")
        if not case.matched:
            yield from limits.over_quota(case, surplus=True)
        unseen = [f"the effect of {knob}" for knob in self._exclusions.unjudged(case)]
        if snapshot.live and not case.account:
            unseen.append("its user's ceiling and quota (the collector has no Accounting ad)")
        asked = [*map(knobs_probe, snapshot.negotiators), schedd_probe(case.schedd)]
        asked += offers.probes(case)
        if any(self._silent(probe) for probe in (*asked, limits.users_probe(case.schedd))):
            unseen.append("the limits set in the negotiator and the schedd, which did not answer")
        if unseen:
            text = f"of something that healer cannot see, such as {unseen[0]}"
            yield Limit("cannot-judge", text, f"{_READ_THE_LOG}, on the central manager.")

    def _silent(self, probe: Probe) -> bool:
        """An old daemon that does not know the question has no such limit either."""
        answer = self.snapshot.answers.get(probe)
        return answer is not None and answer.failure in (Failure.TIMEOUT, Failure.DENIED)

    def _refusal(self, case: Case, since: float) -> str:
        """What the negotiator has said against the job since then."""
        current = case.moment("LastRejMatchTime") > since
        return case.job.text("LastRejMatchReason").strip() if current else ""

    def _considered(self, case: Case, slots: int) -> bool:
        """Cycles are rare or have stopped, but one has had this job and these slots before it."""
        before = self._before.get(_key(case.shape), _Wait())
        since = max(self._both_waiting(case, slots), before.limited)
        if case.shape.timed or "AutoClusterId" not in case.job:  # editing a job takes this away
            # It may have come to fit at any time before healer first saw that it does.
            since = max(since, (before.seen or self.snapshot.time) // 1 - 1)
        passed_over = self.cadence.rare and (self.cadence.last or 0) > since + LOADED_CLAIM_SECONDS
        return bool(self.snapshot.negotiators) and (passed_over or bool(self._refusal(case, since)))

    def _no_negotiation(self) -> Limit:
        if not self.snapshot.negotiators:
            return Limit("no-negotiation", "the pool has no negotiator", "Start the negotiator.")
        text = "no negotiation cycle is known to have run"
        if last := self.cadence.last:
            text = f"the last negotiation cycle was {span(self.snapshot.time - last)} ago"
        remedy = (
            f"NEGOTIATOR_INTERVAL is {self._interval}. Start a cycle with `condor_reschedule -addr "
            f"{quote(self.snapshot.negotiators[0].address)}`, or restart the negotiator. If that "
            "interval is long, lower it: HTCondor's default is 60 seconds."
        )
        return Limit("no-negotiation", text, remedy)

    def _fault(self, case: Case, slots: int) -> Limit:
        """What goes wrong for a job that cycles have considered."""
        if case.named_in("SubmittersFailed", case.submitter.name):
            text = f"the negotiator fails to negotiate with {case.shape.schedd}"
            return Limit("schedd-unreachable", text, "The NegotiatorLog says what goes wrong.")
        if not case.matched and (limit := offers.starved(case)):
            return limit
        reason = case.rejection
        if not self.cadence.cycling:
            reason = self._refusal(case, self._both_waiting(case, slots))
        if reason and not case.matched:
            text = f'the negotiator refused it ("{reason}"), although by their ads a free slot fits'
            remedy = "A restart will not help: the negotiator uses something that no ad shows."
            return Limit("rejected", text, f"{remedy} {_READ_THE_LOG}.")
        if case.matched or case.schedd.count("NumPendingClaims"):
            text = "the schedd's claim on the slot that it is given does not succeed"
            remedy = "Look for REQUEST_CLAIM in the SchedLog and the StartLog."
            return Limit("claim-failing", text, remedy)
        text = "the negotiator's cycles skip it, and the ads do not show why"
        return Limit("passed-over", text, f"{_READ_THE_LOG} and in the SchedLog.")

    @property
    def _interval(self) -> str:
        return span(self.cadence.interval)

    @cached_property
    def _handed_out(self) -> int:
        """The slots that other jobs have just been given, which their ads may not show yet."""
        matches = after(
            self.snapshot.happened(Event.MATCHED), self.snapshot.time - self.cadence.grace
        )
        return self._free.named({event.fields.get("slot", "") for event in matches})

    @cached_property
    def _submitters(self) -> dict[tuple[str, str], Ad]:
        ordered = sorted(self.snapshot.submitters, key=lambda ad: ad.count("IdleJobs"))
        return {(ad.text("ScheddName"), ad.name.rpartition("@")[0].lower()): ad for ad in ordered}

    @cached_property
    def _accounts(self) -> dict[str, Ad]:
        """Users by their full name, and by that without its domain."""
        users = [ad for ad in self.snapshot.accounting if "@" in ad.name]
        short = {ad.name.rpartition("@")[0].lower(): ad for ad in users}
        return short | {ad.name.lower(): ad for ad in users}


def _key(shape: Shape) -> str:
    return f"{shape.schedd} {shape.job.job_id}"
