"""Whether the failures of some jobs in some place are that place's doing, and how far that goes.

A place is a node, or all the glideins of a site. There are four proofs, each a method of `_Judge`;
`rare_reasons.py` has a fifth. A scope is never wider than its proof. One that covers other users'
jobs must still be proven when the jobs of any one user are left out, since an owner can write
anything into a job's ad.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import groupby

from healer.analysis import contrast
from healer.analysis.contrast import Controls, between, did_well, follows, margin, survival_seconds
from healer.analysis.recurrence import grouped
from healer.analysis.tallies import commonest_reason, sort_of
from healer.model.findings import Party
from healer.model.outcomes import End, Fault, Outcome, failed, jobs_in, nodes_in, users_in
from healer.model.scope import Scope
from healer.parties import job_thresholds as limits

_CANNOT_EXECUTE = 6  # a hold code
_BATCH, _LULL = 2, 60  # seconds: in which jobs are handed out together; with no start before that
_WITNESSES_AMONG = 500  # latest attempts


class Proof(Enum):
    CONTRAST = auto()
    ROW = auto()
    REASON = auto()
    CANARY = auto()
    NONE = auto()  # jobs fail in a row, and nothing shows whose fault that is


@dataclass(frozen=True)
class Blame:
    """One fault."""

    subject: Party
    scope: Scope
    proof: Proof
    failures: Sequence[Outcome]  # all that it has cost, by their starts
    spared: int = 0  # jobs of its scope that did well between them
    controls: Sequence[Outcome] = ()  # like jobs elsewhere meanwhile, that failed or did well
    over: bool = False  # jobs of its scope have done well since
    test: Outcome | None = None  # the test job that has settled it, either way
    shared: tuple[str, ...] = ()  # what its nodes have, and the healthy ones lack
    earlier: tuple[str, ...] = ()  # further nodes that failed like this, and are behind its fence

    @property
    def is_proven(self) -> bool:
        return self.proof is not Proof.NONE

    @property
    def lies_beyond_nodes(self) -> bool:
        """With an access point, a path or a server."""
        return bool(self.scope.schedds or self.scope.server)

    @property
    def fault(self) -> Fault:
        """Where the reasons of most of its failures lie."""
        return Counter(failure.fault for failure in self.failures).most_common(1)[0][0]


@dataclass(frozen=True)
class _Case:
    proof: Proof
    failures: Sequence[Outcome]
    over: bool


def judge(
    controls: Controls, subject: Party, record: Sequence[Outcome], since: float = 0
) -> list[Blame]:
    """The proven faults in a place. `record`: its attempts, of which those after `since` count.

    If `controls` leaves out other nodes too, they are failing as well and must not excuse this one.
    """
    return _Judge(controls, subject, record, since).blames()


def decided(record: Sequence[Outcome]) -> list[Outcome]:
    """The attempts in one place that have failed or done well."""
    wait = survival_seconds(failed(record)[-20:])
    return [each for each in record if each.end is End.FAILED or did_well(each, wait)]


def runs(attempts: Sequence[Outcome]) -> Iterator[tuple[list[Outcome], bool]]:
    """Failures in a row among decided attempts, the latest first, and whether a success follows."""
    for has_failed, group in groupby(reversed(attempts), lambda each: each.end is End.FAILED):
        if has_failed:
            run = list(group)[::-1]
            yield run, run[-1] is not attempts[-1]


def recurs(failures: Sequence[Outcome]) -> bool:
    """Jobs that all died of one event, such as a reboot, say nothing of the node's state now."""
    return failures[-1].started >= min(failure.ended for failure in failures) - 1


def only_users(failures: Sequence[Outcome], least: int) -> tuple[str, ...]:
    """For a scope: the users who were hit, or none if `least` jobs remain without any one's."""
    jobs = Counter(user for user, _ in {(each.user, each.job) for each in failures})
    return () if jobs.total() - max(jobs.values()) >= least else users_in(failures)


def only_needs(failures: Sequence[Outcome], well: Sequence[Outcome] = ()) -> str:
    """For a scope: what all these jobs need, such as a GPU. `well`: the successes among them.

    A fault that HTCondor puts in the node is taken to hit all jobs, until others do well.
    """
    needs = failures[0].needs
    is_of_node = any(each.fault is Fault.NODE for each in failures)
    is_narrow = not is_of_node or any(each.needs != needs for each in well)
    return needs if is_narrow and all(each.needs == needs for each in failures) else ""


class _Judge:
    def __init__(
        self, controls: Controls, subject: Party, record: Sequence[Outcome], since: float
    ) -> None:
        self._controls, self._subject, self._record = controls, subject, record
        self._is_site = subject.type == "site"
        self._has_peers = not self._is_site and len(controls.nodes) > 1
        telling = (each for each in decided(record) if not controls.contrast.is_doomed(each.work))
        self._attempts = [each for each in telling if each.started >= since]
        self._counted = _countable(self._attempts)

    @cached_property
    def _chances(self) -> dict[Outcome, float]:
        return self._controls.chances([e for e in self._attempts if e.key in self._counted])

    def blames(self) -> list[Blame]:
        """The widest scopes first. Each is judged on the attempts that these leave unexplained."""
        found: list[Blame] = []
        rest = self._attempts
        for scope in self._shared_scopes():
            attempts = [each for each in rest if scope.covers(each)]
            if (case := self._case(attempts, scope)) and self._is_witnessed(case, attempts):
                found.append(blame := self._blame(case, self._narrowed(case, scope)))
                rest = [each for each in rest if blame.over or not blame.scope.covers(each)]
        for user, own in grouped(rest, lambda each: each.user).items():
            scope, works = Scope(users=(user,)), grouped(own, lambda each: each.work).values()
            choices = (own, *works) if len(works) > 1 else (own,)
            if case := _best([self._case(attempts, scope) for attempts in choices]):
                found.append(self._blame(case, self._narrowed(case, scope)))
        return [*found, *self._like_them([each for each in found if not each.over])]

    def _like_them(self, proven: Sequence[Blame]) -> Iterator[Blame]:
        """Another user's jobs fail in a row in the same way, and have run nowhere else. That takes
        no controls, but it is no witness: it restricts only that user."""
        for blame in [each for each in proven if each.scope.users][:1]:
            reason = sort_of(commonest_reason(blame.failures))
            since = between(decided(self._record), blame.failures[0].started - _LULL)
            rest = (each for each in since if not any(b.scope.covers(each) for b in proven))
            for user, own in grouped(rest, lambda each: each.user).items():
                run, over = next(runs(own), ([], True))
                if over or len(run) < limits.FAILED_JOBS or self._has_healthy_twin(run):
                    continue
                controls = self._controls.during(run, limits.SAME_PERIOD_SECONDS)
                if not controls and sort_of(commonest_reason(run)) == reason:
                    scope = replace(blame.scope, users=(user,))
                    yield Blame(self._subject, scope, Proof.ROW, run)

    def _shared_scopes(self) -> Iterator[Scope]:
        """All jobs, and then the sorts that a node may fail while it runs the others."""
        failures = failed(self._attempts)
        yield Scope()
        yield from (Scope(needs=needs) for needs in sorted({e.needs for e in failures} - {""}))
        lost = {each.schedd for each in failures if each.fault is Fault.NETWORK}
        if len({each.schedd for each in self._attempts}) > 1:
            yield from (Scope(schedds=(schedd,)) for schedd in sorted(lost))

    def _is_witnessed(self, case: _Case, attempts: Sequence[Outcome]) -> bool:
        """Attempts with no user are from a daemon's own log, which no user writes."""
        last = case.failures[-1].started
        attempts = between(attempts, 0, last)[-_WITNESSES_AMONG:]
        for user in users_in(case.failures):
            others = [each for each in attempts if each.user != user]
            witness = self._case(others, Scope(), without=user)
            if not witness or witness.failures[-1].started < case.failures[0].started:
                return False
        return True

    def _narrowed(self, case: _Case, scope: Scope) -> Scope:
        """To what all the failures share and the successes of the same time lack."""
        failures = case.failures
        meanwhile = between(self._attempts, failures[0].started, failures[-1].started + _LULL)
        well = [each for each in meanwhile if each.end is not End.FAILED]
        first, faults = failures[0], {each.fault for each in failures}
        if not scope.users:
            scope = replace(scope, needs=only_needs(failures, well) or scope.needs)
        if Fault.NETWORK in faults and {each.schedd for each in failures} == {first.schedd}:
            is_of_path = any(each.schedd != first.schedd for each in well)
            scope = replace(scope, schedds=(first.schedd,) * is_of_path)
        spared, users = [each for each in well if scope.covers(each)], users_in(failures)
        are_others = not {each.work for each in spared} & {each.work for each in failures}
        if are_others and len(spared) >= limits.FEW_JOBS >= len(users):
            scope = replace(scope, users=users)
        return scope

    def _blame(self, case: _Case, scope: Scope) -> Blame:
        """Its victims reach back while jobs failed alike, and leave out any that fail elsewhere."""
        works = {each.work for each in case.failures}
        attempts = between(self._attempts, 0, case.failures[-1].started)
        attempts = [e for e in attempts if scope.covers(e) and (not scope.users or e.work in works)]
        reason = sort_of(commonest_reason(case.failures))
        earliest = next((e for e in case.failures if sort_of(e.reason) == reason), None)
        first = attempts.index(earliest) if earliest and earliest in attempts else 0
        while first and (before := attempts[first - 1]).end is End.FAILED:
            is_apart = attempts[first].started - before.ended > limits.QUIET_SECONDS
            if is_apart or sort_of(before.reason) != reason:
                break
            first -= 1
        attempts = _without_stragglers(attempts[first:], reason)
        hit = failed(attempts)
        victims = [each for each in hit if self._controls.second_try(each) is not End.FAILED] or hit
        name = self._subject.name
        scope = replace(scope, site=name) if self._is_site else replace(scope, nodes=(name,))
        spared, controls = len(attempts) - len(hit), self._controls.during(victims)
        over = case.over or self._is_mended(scope, hit)
        return Blame(self._subject, scope, case.proof, victims, spared, controls, over)

    def _is_mended(self, scope: Scope, hit: Sequence[Outcome]) -> bool:
        """A user's jobs with another program may never have needed what is missing there."""
        programs = {each.program for each in hit}
        later = (e for e in between(self._attempts, hit[-1].started + 1) if scope.covers(e))
        like = (each for each in later if not scope.users or each.program in programs)
        return sum(each.end is not End.FAILED for each in like) >= limits.MENDED_AFTER_JOBS

    def _case(self, attempts: Sequence[Outcome], scope: Scope, without: str = "") -> _Case | None:
        """`without`: the user whose jobs are left out, when a proven case needs a witness."""
        least = limits.WITNESS_JOBS if without else limits.FAILED_JOBS
        if len(failed(attempts)) < min(least, limits.FEW_JOBS):
            return None
        cases = [
            self._by_reason(attempts, least),
            self._by_program(attempts, least, without),
            self._by_contrast(attempts, least),
        ]
        # A row may be a burst of bad jobs. Where bursts occur, it restricts only their own user.
        if scope.users or self._controls.needed == limits.LEAST_WEIGHT:
            cases.append(self._by_row(attempts, least, retries=bool(scope.users)))
        return _best([case for case in cases if case and self._fits_place(case)])

    def _fits_place(self, case: _Case) -> bool:
        """A site is at fault only if most of its glideins that were tried have failed."""
        if not self._is_site:
            return True
        failing = set(nodes_in(case.failures))
        near = between(self._attempts, case.failures[0].started, case.failures[-1].started)
        works = {each.work for each in case.failures}
        tried = nodes_in(each for each in near if each.work in works)
        return len(failing) > max(1, 0.75 * len(tried))

    def _by_reason(self, attempts: Sequence[Outcome], least: int) -> _Case | None:
        """Jobs fail in a row for a reason that HTCondor puts in the node."""
        works = {each.work for each in failed(attempts) if each.fault is Fault.NODE}
        like = [e for e in attempts if e.work in works]
        telling = [e for e in like if e.fault is Fault.NODE or e.end is not End.FAILED]
        for run, over in runs(telling):
            if len(run) >= least and jobs_in(run) >= min(least, limits.FEW_JOBS) and recurs(run):
                return _Case(Proof.REASON, run, over)
        return None

    def _by_program(self, attempts: Sequence[Outcome], least: int, without: str) -> _Case | None:
        """One executable cannot be started here, while it is started elsewhere.

        No job's input bears on that, so every job with that program is a control, and one will do.
        It must have started between two failures, or together with the first: a program that its
        owner has deleted is gone everywhere.
        """
        programs = {each.program for each in attempts if each.hold == _CANNOT_EXECUTE} - {0}
        telling = (each for each in attempts if each.end is not End.FAILED or not each.ran)
        for program, own in grouped(telling, lambda each: each.program).items():
            run, over = next(runs(own), ([], False))
            if program not in programs or jobs_in(run) < least:
                continue
            first, last, wait = run[0].started, run[-1].started, margin(run)
            since = first - (limits.FRESH_SECONDS if without else _LULL)
            others = [
                each
                for each in self._controls.contrast.of_program[program]
                if each.node not in self._controls.nodes and each.user != without
                if each.started > since and (each.end is End.FAILED or did_well(each, wait))
            ]
            controls = [each for each in others if without or first + 1 < each.started < last - 1]
            if not controls and len(run) == len(own):
                controls = _handed_out_with(run, others)
            if controls and not any(control.hold == _CANNOT_EXECUTE for control in controls):
                return _Case(Proof.CONTRAST, run, over)
        return None

    def _by_contrast(self, attempts: Sequence[Outcome], least: int) -> _Case | None:
        """Jobs fail here, while like jobs that start elsewhere in between do well."""
        counted = [each for each in attempts if each.key in self._counted]
        if len(failed(counted)) < least:
            return None
        stretch = contrast.latest_stretch(counted, self._chances, self._controls.needed)
        failures = failed(counted[stretch]) if stretch else []
        if not stretch or len(failures) < least or not recurs(failures):
            return None
        after = (self._controls.next_after(each) for each in failures if each in self._chances)
        is_interleaved = any(control and follows(failures[-1], control) for control in after)
        if not (is_interleaved or self._did_well_elsewhere(failures) >= limits.FEW_JOBS):
            return None
        if self._has_peers and not _is_clean(self._controls.during(failures), has_peers=True):
            return None
        failed_all = len(failures) == len(counted[stretch])
        over = failed_all and any(each.end is not End.FAILED for each in counted[stretch.stop :])
        return _Case(Proof.CONTRAST, failures, over)

    def _by_row(self, attempts: Sequence[Outcome], least: int, retries: bool) -> _Case | None:
        """Jobs fail in a row here, while like jobs that run elsewhere at that time do well.

        None need have started in between, so this comes within seconds even in a full pool.
        `retries` count half: a job that is tried again keeps its claim, so no other job comes.
        """
        run, over = next(runs(attempts), ([], False))
        tried_again = self._did_well_elsewhere(run)
        is_sure = tried_again >= min(least, limits.FEW_JOBS)
        run = [e for e in run if is_sure or e.hold != _CANNOT_EXECUTE]  # see `_by_program`
        if not run or not (is_sure or (recurs(run) and not self._has_healthy_twin(run))):
            return None
        first = run[0].started
        controls = self._controls.during(run, 0 if self._has_peers else limits.SAME_PERIOD_SECONDS)
        latest = [each for each in controls if each.started >= first - _BATCH]
        if not _is_clean(latest if self._has_peers else controls, self._has_peers):
            return None
        running = [e for e in controls if e.end is not End.FAILED and e.ended > first - _LULL]
        if len(running) + tried_again < 2 or 4 * len(failed(latest)) > len(latest):
            return None
        works = {each.work for each in running}
        told = [e for e in run if e.work in works or self._controls.second_try(e) is End.WELL]
        count = jobs = len({each.job for each in told if each.key in self._counted})
        count += min((len(told) - jobs) // 2, least) if retries and jobs > 1 else 0
        chance = (len(failed(controls)) + 0.5) / (len(controls) + tried_again + 1)
        needed = max(
            limits.ROW_WEIGHT * min(count, least) / limits.FAILED_JOBS, self._controls.needed
        )
        is_proof = (is_sure or count >= least) and -count * math.log(chance) >= needed
        return _Case(Proof.ROW, run, over) if is_proof else None

    def _did_well_elsewhere(self, failures: Sequence[Outcome]) -> int:
        return jobs_in(each for each in failures if self._controls.second_try(each) is End.WELL)

    def _has_healthy_twin(self, run: Sequence[Outcome]) -> bool:
        """A like job that was handed out with the first failure has outlived them all here."""
        first, longest = run[0], max(each.lived for each in run)
        near = between(self._record, first.started - limits.TOGETHER_SECONDS, first.started + 1)
        twins = (each for each in near if each.work == first.work and each.end is not End.FAILED)
        return any(did_well(each, longest + 1) for each in twins)


def _without_stragglers(attempts: list[Outcome], reason: str) -> list[Outcome]:
    """A job or two that fail for another reason, after one has done well, are no relapse."""
    own = [n for n, e in enumerate(attempts) if e.end is End.FAILED and sort_of(e.reason) == reason]
    good = (n for n, e in enumerate(attempts) if own and n > own[-1] and e.end is not End.FAILED)
    end = next(good, len(attempts))
    return attempts[:end] if len(failed(attempts[end:])) < limits.FEW_JOBS else attempts


def _best(cases: Sequence[_Case | None]) -> _Case | None:
    proven = (case for case in cases if case)
    return max(proven, key=lambda case: (not case.over, jobs_in(case.failures)), default=None)


def _is_clean(controls: Sequence[Outcome], has_peers: bool) -> bool:
    few_fail = len(failed(controls)) <= limits.CLEAN_SHARE * len(controls)
    return few_fail and len(controls) >= limits.PEER_CONTROLS * has_peers


def _handed_out_with(run: Sequence[Outcome], others: list[Outcome]) -> list[Outcome]:
    """The starts elsewhere of a batch that a fast node has eaten before any more could start.

    They count if the batch is the program's first for a while, and has jobs of the same cluster on
    both sides. It would have had to be deleted in the very seconds of the handing out.
    """
    first, works = run[0].started, {failure.work for failure in run}
    together = [e for e in others if abs(e.started - first) <= _BATCH and e.work in works]
    is_first = all(each.started >= first - _BATCH for each in others)
    return others if is_first and len(together) > 1 else []


def _countable(attempts: Sequence[Outcome]) -> set[tuple[str, int, int, int]]:
    """Each job's last failure or its success, and one of the jobs that a crash took together."""
    latest = {(each.job, each.end is End.FAILED): each for each in attempts}.values()
    keys, last = {each.key for each in latest}, None
    for failure in sorted(failed(latest), key=lambda each: each.ended):
        together = last and failure.ended - last.ended < limits.TOGETHER_SECONDS
        if together and failure.lived > limits.CRASH_SECONDS:
            keys.discard(failure.key)
        last = failure
    return keys
