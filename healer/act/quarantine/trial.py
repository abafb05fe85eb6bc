"""How a node that was closed for failing jobs earns its way back.

When its probation is over, or a test job has passed there, it is let have one job at a time. Two
that do well open it. One that fails closes it again for twice as long, so a relapse costs one job.
The node counts its own starts, so the limit holds however soon healer looks again. If only GPU or
container jobs failed, the trial is of those alone. A restart of the node changes none of this.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.act.quarantine import carriers, marks, probation
from healer.analysis import attempts, canaries
from healer.analysis.attempts import Attempts
from healer.analysis.contrast import did_well, survival_seconds
from healer.analysis.tallies import sort_of
from healer.decide.situation import canary_schedd, slots_of
from healer.model.ad import Ad
from healer.model.history import Amendment, Hold
from healer.model.outcomes import End, Fault, Outcome, failed
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import DAY, span

GOOD_JOBS = 2
_LATEST, _ALIKE = 3, 20
_UNDER_WAY = 60  # seconds that a job must run to have done well, where no failure is remembered
_SAME_PERIOD = 600
_FOR_THE_SCHEDD = 30  # seconds
_AFTER_A_REPAIR = 300  # seconds to the next trial, at least, if the repair has not helped
_FOR_THE_TEST = 120  # seconds after a repair; then a user's job is the test


def questions(hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
    if hold.admitted:
        yield from attempts.running_on(snapshot, [hold.target.name])
    else:
        yield from _who_tests(hold, snapshot)


def amended(hold: Hold, snapshot: Snapshot) -> Amendment | None:
    if not marks.is_kept(hold) or probation.is_over(hold, snapshot):
        return None
    now = snapshot.time
    if probation.is_away(hold, snapshot):
        return _while_away(hold, now) or _copy_anew(hold, snapshot)
    skew = slots_of(hold.target, snapshot)[0].skew
    if probation.has_lost_its_flag(hold, snapshot) and now + skew < (hold.ends or 0):
        closed = replace(hold, admitted=0, passed=0, written=now)
        return Amendment(closed, "the startd had lost it, as in a restart, so healer set it again")
    on_probation = hold.probation and not hold.repair
    return (on_probation and _next_step(hold, snapshot, skew)) or _copy_anew(hold, snapshot)


def _while_away(hold: Hold, now: float) -> Amendment | None:
    """A node that is down cannot be tested, so it is waited for, for a day."""
    last = max(hold.time, hold.relapsed, hold.repaired)
    if hold.repair or not hold.probation or not hold.until <= now < last + hold.probation + DAY:
        return None
    until = now + probation.grace(hold.probation)
    ends = probation.on_node(until + probation.grace(hold.probation), 0)
    return Amendment(replace(hold, until=until, ends=ends, admitted=0, written=now), "")


def _copy_anew(hold: Hold, snapshot: Snapshot) -> Amendment | None:
    due = max(hold.time, hold.written) + carriers.TO_SHOW < snapshot.time < hold.until
    if due and carriers.is_missing(marks.copy(hold), (), snapshot):
        return Amendment(replace(hold, written=snapshot.time), "")
    return None


def _next_step(hold: Hold, snapshot: Snapshot, skew: float) -> Amendment | None:
    now, record = snapshot.time, snapshot.once(Attempts).known.on_node.get(hold.target.name, [])
    earlier = failed([each for each in record if each.started < hold.time])
    if not hold.admitted:
        is_over = now >= hold.until
        if why := "its time in quarantine is over" if is_over else _passed_test(hold, snapshot):
            hold = replace(hold, needs=hold.needs or _needed_by(earlier))
            one = " ".join(filter(None, ("one", hold.needs, "job")))
            return Amendment(_admitting(hold, now, skew), f"{why}; it may start {one}")
        return _for_test_jobs(hold, snapshot)
    tried = [each for each in record if each.started >= int(hold.admitted)]
    for failure in failed(tried):
        if not is_its_own_fault(failure, earlier, snapshot):
            return _relapse(hold, failure, now, skew)
    # The last to start, for the first victims were running already, and so lived longer.
    wait = survival_seconds(earlier[-_LATEST:]) if earlier else _UNDER_WAY
    if good := sum(did_well(each, wait) and hold.needs in ("", each.needs) for each in tried):
        if hold.passed + good >= GOOD_JOBS:
            over = replace(hold, until=now, probation=0)
            return Amendment(over, "it has passed its trial", passed=True, verified=True)
        hold = _admitting(replace(hold, passed=hold.passed + good), now, skew)
        return Amendment(hold, "a job succeeded there; it may start another", passed=True)
    used = [*tried, *canaries.on_node(snapshot, hold.target.name, hold.admitted)]
    if used and all(is_settled(each, now) for each in used):
        return Amendment(
            _admitting(hold, now, skew), "a job ended with no clear result; it may start another"
        )
    return None


def _needed_by(failures: Sequence[Outcome]) -> str:
    """ "GPU" or "container", if all the jobs that failed last were of that kind."""
    kinds = {each.needs for each in failures[-_ALIKE:]}
    return kinds.pop() if len(kinds) == 1 else ""


def kept_until(hold: Hold, until: float, skew: float) -> Hold:
    """Closed for a repair, which renews it for as long as it takes."""
    return replace(hold, admitted=0, passed=0, until=until, ends=probation.on_node(until, skew))


def after_repair(hold: Hold, now: float, skew: float) -> Amendment:
    """The trial begins at once, or as soon as a test job has passed if there is one."""
    hold = replace(hold, repair="", repaired=now)
    if not hold.admits:
        return Amendment(_admitting(hold, now, skew), "it was repaired; it may start one job")
    until = now + _FOR_THE_TEST
    ends = probation.on_node(until + probation.grace(hold.probation), skew)
    return Amendment(replace(hold, until=until, ends=ends), "it was repaired; a test job follows")


def _who_tests(hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
    """A node that was closed while the test job's schedd gave no answer lets no test job in."""
    schedd = canary_schedd(snapshot, snapshot.test_schedd)
    if schedd and hold.probation and not hold.admits:
        yield Probe(Ask.QUEUE_RIGHTS, schedd.ad.address)


def _for_test_jobs(hold: Hold, snapshot: Snapshot) -> Amendment | None:
    account = next(map(snapshot.record, _who_tests(hold, snapshot)), Ad())
    user = account.text("User")
    return Amendment(replace(hold, admits=user), "it now lets test jobs in") if user else None


def is_settled(attempt: Outcome, now: float) -> bool:
    """A startd tells of an attempt's end before the schedd tells that it was a failure."""
    pending = attempt.end is End.OTHER and now < attempt.ended + _FOR_THE_SCHEDD
    return attempt.end is not End.RUNNING and not pending


def _passed_test(hold: Hold, snapshot: Snapshot) -> str:
    """After a relapse, a test job that has not failed since is known to miss the fault."""
    since = max(hold.time, hold.relapsed, hold.repaired)
    tests = canaries.on_node(snapshot, hold.target.name, since)
    trusted = since != hold.relapsed or bool(failed(tests))
    return "a test job has passed" if tests and tests[-1].end is End.WELL and trusted else ""


def _admitting(hold: Hold, now: float, skew: float) -> Hold:
    """If no job comes for as long as a probation lasts, the node simply opens."""
    until = now + hold.probation
    ends = probation.on_node(until, skew)
    ends += ends == hold.ends  # only its end tells new terms on the node from the old ones
    return replace(hold, admitted=now, until=until, ends=ends, written=now)


def _relapse(hold: Hold, failure: Outcome, now: float, skew: float) -> Amendment:
    """A trial after a repair tests that repair, and comes early. So it doubles nothing, and the
    node then waits no longer than it has been closed."""
    times = 1 if hold.repaired > hold.relapsed else 2
    wait = length = min(times * hold.probation, max(probation.LONGEST, hold.probation))
    if hold.repaired:
        wait = min(length, max(_AFTER_A_REPAIR, now - hold.time))
    closed = replace(
        hold,
        until=now + wait,
        ends=probation.on_node(now + wait + probation.grace(length), skew),
        probation=length,
        admitted=0,
        passed=0,
        relapses=hold.relapses + 1,
        relapsed=now,
        written=now,
    )
    job = f"job {failure.cluster}.{failure.proc} failed ({failure.reason})"
    return Amendment(closed, f"{job}; it is closed again for {span(wait)}", passed=False)


def is_its_own_fault(failure: Outcome, earlier: Sequence[Outcome], snapshot: Snapshot) -> bool:
    """It failed in another way than the node's victims, or as its like do elsewhere."""
    if failure.fault is Fault.NODE:
        return False
    if earlier and sort_of(failure.reason) not in {sort_of(each.reason) for each in earlier[-100:]}:
        return True
    others = snapshot.once(Attempts).known.elsewhere([failure], margin=_SAME_PERIOD)
    return 4 * len(failed(others)) > len(others)
