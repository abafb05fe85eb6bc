"""Why idle jobs wait: one answer for `idle-with-matches`, the line of cores and `explain`."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property, partial
from shlex import quote

from healer.analysis.waits import exclusions, limits, offers, unfit
from healer.analysis.waits.cadence import cadence, knobs_probe
from healer.analysis.waits.free_slots import FreeSlots, closed_memo
from healer.analysis.waits.limits import Case, Limit
from healer.analysis.waits.visitors import visiting
from healer.model.events import Event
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
# These gates say more than a mismatch does: the job is not being matched at all.
_NOT_OFFERED = ("not-matched", "parallel", "deferral", "cool-down")
# The waits that this pool's negotiator or slots are behind, or may be.
_OUR_DOING = (
    *("ceiling", "group-quota", "concurrency-limit", "fair-share", "out-of-time", "draining"),
    *("slot-unavailable", "ip-family", "negotiator-constraint", "cannot-judge", "match-unknown"),
)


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
    """Get it with `snapshot.once(Waiting)`, so that each shape is judged once a pass."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.cadence = snapshot.once(cadence)
        self._before = _WAITS.recall(snapshot)
        self._seen: dict[str, _Wait] = {}

    @cached_property
    def judged(self) -> list[tuple[Shape, Verdict]]:
        """Each shape that concerns this pool, with its verdict."""
        visitors = visiting(self.snapshot)
        judged = ((shape, self.verdict(shape)) for shape in self.snapshot.shapes)
        return [(s, v) for s, v in judged if s.schedd not in visitors or self._is_ours(s, v)]

    def verdict(self, shape: Shape) -> Verdict:
        """The first gate that is shut."""
        case = self.case(shape)
        limit = limits.limit_on(case) or offers.withheld_by_schedd(case)
        # No limit of this pool's is why such a job waits: it would not start here without them.
        if (shape.route or shape.prospect == NEVER) and not (limit and limit.code in _NOT_OFFERED):
            return _unfit(case)
        slots = limit or (shape.fits and exclusions.narrow(case))
        if isinstance(slots, Limit):
            if shape.fits:
                self._seen[_key(shape)] = _Wait(limited=self.snapshot.time)
            return Verdict(Standing.LIMITED, *slots)
        if not slots:
            return _unmatched(case) if shape.unknown else _unfit(case)
        return self._with_slots(case, slots)

    def _with_slots(self, case: Case, slots: int) -> Verdict:
        """No limit is known to keep the job from these slots. Has it had the time to start?"""
        now = self.snapshot.time
        looked = self.cadence.cycling or self._considered(case, slots)
        fault = _fault(case, slots) if looked else _no_negotiation(case)
        unoffered = fault.code in ("rejected", "passed-over", "offer-limit")
        left = slots & ~self.snapshot.once(_handed_out) if unoffered else slots
        slots = left or slots
        since = self._since(case, slots)
        if not looked:  # Cycles have been missing since the last, however long the job has waited.
            since = max(since, min(self.cadence.last or 0, now))
        young = not left or now - since < self.cadence.grace or self.cadence.starting
        young |= unoffered and not self._settled(case, slots)
        # A job that is matched again and again waits for those slots, whatever else fits it. Once
        # they are gone, as into quarantine, it has yet to be offered another, and to claim that.
        in_vain = [s for s, at in case.matched_with.items() if at <= now - LOADED_CLAIM_SECONDS]
        given = slots & case.free.named(in_vain) if case.matched_with else slots
        if young or self.snapshot.refilling or (not given and self.cadence.cycling):
            every = span(self.cadence.interval)
            text = "the negotiator has not yet looked at it, though a slot that fits is free"
            remedy = f"It should start with the next cycle; they come every {every}."
            return Verdict(Standing.PENDING, "next-cycle", text, remedy, slots, since)
        if doubt := next(_doubts(case, looked), None):
            return Verdict(Standing.UNKNOWN, *doubt, slots, since, doubt.code == "cannot-judge")
        return Verdict(Standing.STUCK, *fault, given or slots, since)

    def memos(self) -> tuple[Memo, Memo]:
        """What the verdicts given so far want to know in the next pass."""
        return _WAITS.keep(dict(list(self._seen.items())[:_REMEMBERED])), closed_memo(self.snapshot)

    def probes(self) -> Iterator[Probe]:
        """Only a job that a slot fits, and that no limit in the ads explains, is asked about."""
        asked: set[tuple[str, bool]] = set()
        for shape in self.snapshot.shapes:
            key, slots = (shape.schedd, "ProjectName" in shape.job), shape.fits | shape.maybe
            if shape.prospect == NEVER and not shape.route:
                yield offers.knobs_probe(self.case(shape))
            if not slots or key in asked or limits.limit_on(case := self.case(shape)):
                continue
            yield from _limit_probes(case)
            if case.job.text("ProjectName"):
                yield limits.projects_probe(case.schedd)
            # A history query starts a process on the schedd's host.
            if self.snapshot.time - case.both_waiting(slots) > self.cadence.period:
                yield limits.history_probe(self.snapshot, case.schedd)
                yield offers.knobs_probe(case)
                asked.add(key)

    def case(self, shape: Shape) -> Case:
        return Case(self.snapshot, shape)

    def _is_ours(self, shape: Shape, verdict: Verdict) -> bool:
        """A visiting schedd's whole queue is read, but most of it is its own pool's business. Ours
        is a job that is offered here, and that this pool could run or holds back."""
        if verdict.standing is Standing.STUCK:
            return True
        held_back = verdict.code in _OUR_DOING and verdict.standing is not Standing.NO_FIT
        offered = self.case(shape).submitter.count("IdleJobs") > 0
        return offered and (held_back or verdict.standing is Standing.PENDING)

    def _since(self, case: Case, slots: int) -> float:
        now, before = self.snapshot.time, self._before.get(_key(case.shape), _Wait())
        since = max(case.both_waiting(slots), before.limited)
        if (self.cadence.last or 0) < before.since:
            since = min(since, before.since)  # slots came and went, but no cycle did
        seen = before.seen if before.seen and before.since == since else now
        self._seen[_key(case.shape)] = _Wait(before.limited, since, seen)
        # START and Requirements can turn true with no trace in any ad, so the negotiator's "no"
        # is believed, unless it was said of the very state in which healer saw the job fit.
        refused = case.moment("LastRejMatchTime")
        if not case.job.text("LastRejMatchReason").startswith(_NO_MATCH) or refused <= since:
            return since
        same_ads = _is_steady(case.shape) and case.free.heard.lowest(slots) < refused - 1
        return since if same_ads or seen < refused - 1 else min(refused, now)

    def _settled(self, case: Case, slots: int) -> bool:
        """A partitionable slot advertises freed cores at once, but moves NumDynamicSlotsTime only
        at its next poll. So its age is believed once it has outlasted a whole cycle."""
        before = (self.cadence.last or 0) - self.cadence.period
        seen = self._seen[_key(case.shape)].seen
        return bool(slots & case.free.exact) or min(seen, case.free.heard.lowest(slots)) < before

    def _considered(self, case: Case, slots: int) -> bool:
        """Cycles are rare or have stopped, but one has had this job and these slots before it."""
        before = self._before.get(_key(case.shape), _Wait())
        since = max(case.both_waiting(slots), before.limited)
        if not _is_steady(case.shape):
            # It may have come to fit at any time before healer first saw that it does.
            since = max(since, (before.seen or self.snapshot.time) // 1 - 1)
        passed_over = self.cadence.rare and (self.cadence.last or 0) > since + LOADED_CLAIM_SECONDS
        return bool(self.snapshot.negotiators) and (passed_over or bool(case.refusal(since)))


def _is_steady(shape: Shape) -> bool:
    """Its match does not read the clock, and no edit has taken the job's AutoClusterId away."""
    return not shape.timed and "AutoClusterId" in shape.job


def _handed_out(snapshot: Snapshot) -> int:
    """The slots that other jobs have just been given, which their ads may not show yet."""
    matches = snapshot.once(limits.logged_lately)[Event.MATCHED]
    return snapshot.view(FreeSlots).named({event.fields.get("slot", "") for event in matches})


def _key(shape: Shape) -> str:
    return f"{shape.schedd} {shape.job.job_id}"


def _limit_probes(case: Case) -> Iterator[Probe]:
    """The questions about limits that no ad shows."""
    yield from offers.probes(case)
    yield from map(knobs_probe, case.snapshot.negotiators)
    yield from (limits.users_probe(case.schedd), exclusions.schedd_probe(case.schedd))


def _unfit(case: Case) -> Verdict:
    why = unfit.why(case)
    return Verdict(Standing.LIMITED if why.code == "fenced" else Standing.NO_FIT, *why)


def _unmatched(case: Case) -> Verdict:
    """Where only the negotiator can tell, its word counts, once it has had its time."""
    shape, unknown = case.shape, partial(Verdict, Standing.UNKNOWN, "match-unknown")
    text = f"of a reason that healer cannot work out: {shape.unknown}"
    which = f"-name {quote(case.schedd.name or shape.schedd)} {case.job.job_id}"
    analyze = f"`condor_q -better-analyze {which}` may say more."
    if not shape.maybe:
        return unknown(text, analyze, case.free.all, unjudged=True)
    slots = shape.maybe & ~sum(case.free.unavailable.values())
    since = case.both_waiting(slots)
    if reason := case.refusal(since) or (case.cadence.cycling and case.rejection):
        remedy = f"Compare the job's Requirements with the slots' START. {analyze}"
        return unknown(f'{text}; it says "{reason}"', remedy)
    if overdue := bool(slots) and case.snapshot.time - since >= case.cadence.grace:
        text += ", and it has said nothing of this job since a slot that may fit has been free"
    remedy = "The negotiator's own verdict is in the job's LastRejMatchReason."
    return unknown(text, remedy, slots, since, unjudged=overdue)


def _doubts(case: Case, looked: bool) -> Iterator[Limit]:
    """What could explain the wait, and cannot be seen from here."""
    snapshot, job = case.snapshot, case.job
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
    unseen = [f"the effect of {knob}" for knob in exclusions.unjudged(case)]
    if snapshot.live and not case.account:
        unseen.append("its user's ceiling and quota (the collector has no Accounting ad)")
    # An old daemon that does not know the question has no such limit either.
    answers = filter(None, map(snapshot.answers.get, _limit_probes(case)))
    if any(answer.failure in (Failure.TIMEOUT, Failure.DENIED) for answer in answers):
        unseen.append("the limits set in the negotiator and the schedd, which did not answer")
    if unseen:
        text = f"of something that healer cannot see, such as {unseen[0]}"
        yield Limit("cannot-judge", text, f"{_READ_THE_LOG}, on the central manager.")


def _no_negotiation(case: Case) -> Limit:
    snapshot, interval = case.snapshot, span(case.cadence.interval)
    if not snapshot.negotiators:
        return Limit("no-negotiation", "the pool has no negotiator", "Start the negotiator.")
    text = "no negotiation cycle is known to have run"
    if last := case.cadence.last:
        text = f"the last negotiation cycle was {span(snapshot.time - last)} ago"
    remedy = (
        f"NEGOTIATOR_INTERVAL is {interval}. Start a cycle with `condor_reschedule -addr "
        f"{quote(snapshot.negotiators[0].address)}`, or restart the negotiator. If that "
        "interval is long, lower it: HTCondor's default is 60 seconds."
    )
    return Limit("no-negotiation", text, remedy)


def _fault(case: Case, slots: int) -> Limit:
    """What goes wrong for a job that cycles have considered."""
    if case.named_in("SubmittersFailed", case.submitter.name):
        text = f"the negotiator fails to negotiate with {case.shape.schedd}"
        return Limit("schedd-unreachable", text, "The NegotiatorLog says what goes wrong.")
    if not case.matched and (limit := offers.starved(case)):
        return limit
    reason = case.rejection if case.cadence.cycling else case.refusal(case.both_waiting(slots))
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
