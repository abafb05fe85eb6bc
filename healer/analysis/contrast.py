"""How strongly failures go with one node, rather than with the jobs that it happened to get.

Jobs fail all day for their own reasons, and in bursts. Worse, a job that fails at once frees its
slot for the next, so in a full pool a run of bad jobs streams through a single healthy node. Three
rules keep that from counting:

- A failure is weighed against *controls*: like jobs that started on other nodes at about that time.
- Failures of like jobs count once, until a control has started between them.
- A job counts once, however often it is retried. If it then does well elsewhere, it always counts.

Each counted attempt adds the logarithm of a likelihood ratio: the chance of its end if the node
fails a share of its jobs, against that if it is like the others. The sum restarts from 0 when it
falls below, as in a CUSUM chart. `benchmarks/blame.py` measures what comes of that.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import TypeVar

from healer.analysis.recurrence import grouped
from healer.model.outcomes import End, Outcome, failed, nodes_in
from healer.parties import job_thresholds as limits

K = TypeVar("K")

_started = attrgetter("started")


def survival_seconds(failures: Iterable[Outcome]) -> float:
    """How long a job must run on the same node to have escaped the fate of these."""
    lives = sorted(failure.lived for failure in failures) or [0]
    return 1.5 * lives[int(0.9 * (len(lives) - 1))] + limits.UNDER_WAY_SECONDS


def margin(failures: Sequence[Outcome]) -> float:
    """The same on another node, which may be much slower and so reach the same end much later."""
    runtimes = sorted(failure.runtime for failure in failures if failure.ran) or [0]
    slower = limits.SLOWER_NODE_TIMES * runtimes[len(runtimes) // 4] + limits.UNDER_WAY_SECONDS
    return max(survival_seconds(failures), slower)


def did_well(attempt: Outcome, survival: float) -> bool:
    if attempt.end is End.FAILED:
        return False
    return attempt.end is End.WELL or (attempt.ran and attempt.lived > survival)


def follows(later: Outcome, earlier: Outcome) -> bool:
    """Whether the schedd handed it out after the other."""
    if (
        abs(later.started - earlier.started) > limits.TOGETHER_SECONDS
        or later.number != earlier.number
    ):
        return later.started > earlier.started
    return later.job > earlier.job


def between(attempts: Sequence[Outcome], first: float, last: float = math.inf) -> Sequence[Outcome]:
    """Of attempts in the order of their starts, those that started in this period."""
    start, end = (
        bisect_left(attempts, first, key=_started),
        bisect_right(attempts, last, key=_started),
    )
    return attempts[start:end]


def _merged(index: dict[K, list[Outcome]], more: dict[K, list[Outcome]]) -> dict[K, list[Outcome]]:
    merged = index.copy()
    for key, added in more.items():
        merged[key] = _inserted(index.get(key, []), added)
    return merged


def _inserted(ordered: list[Outcome], added: list[Outcome]) -> list[Outcome]:
    both = ordered[:]
    for outcome in added:
        insort(both, outcome, key=_started)
    return both


class Contrast:
    """The pool's outcomes, arranged for comparing one node with the others."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self.on_node: dict[str, list[Outcome]] = defaultdict(list)  # by their starts
        self.like: dict[int, list[Outcome]] = defaultdict(list)
        self._doomed: dict[int, bool] = {}
        self._runs: dict[str, int] = {}
        for outcome in (ordered := sorted(outcomes, key=_started)):
            self.on_node[outcome.node].append(outcome)
            self.like[outcome.work].append(outcome)
        self.failures = failed(ordered)
        self.failed_on = grouped(self.failures, attrgetter("node"))
        self.failed_like = grouped(self.failures, attrgetter("work"))

    def with_more(self, outcomes: Iterable[Outcome]) -> "Contrast":
        """A copy that shares every list which these leave as it is."""
        more = Contrast(outcomes)
        if not more.on_node:
            return self
        more.on_node, more.like = _merged(self.on_node, more.on_node), _merged(self.like, more.like)
        more.failures = _inserted(self.failures, more.failures)
        more.failed_on = _merged(self.failed_on, more.failed_on)
        more.failed_like = _merged(self.failed_like, more.failed_like)
        return more

    @cached_property
    def of_program(self) -> dict[int, list[Outcome]]:
        return grouped(chain.from_iterable(self.like.values()), attrgetter("program"))

    def is_doomed(self, work: int) -> bool:
        """Such jobs have failed on several nodes, and done well on none: the fault is their own."""
        if work not in self._doomed:
            failures, like = self.failed_like.get(work, []), self.like[work]
            if not (spared := any(each.end is End.WELL for each in like)):
                wait = margin(failures)
                spared = any(did_well(each, wait) for each in like)
            self._doomed[work] = not spared and len(nodes_in(failures)) > 1
        return self._doomed[work]

    def proof_needed(self, nodes: Collection[str]) -> float:
        """The more that jobs fail by themselves, the more often chance looks like a bad node."""
        runs, enough = 0, math.expm1((limits.MOST_WEIGHT - limits.LEAST_WEIGHT) / 2)
        for node in self.failed_on:
            runs += 0 if node in nodes else self._runs_of_failures(node)
            if runs >= enough:
                return limits.MOST_WEIGHT
        return limits.LEAST_WEIGHT + 2 * math.log1p(runs)

    def _runs_of_failures(self, node: str) -> int:
        """Among like jobs. Those that do well nowhere are left out: they can accuse nobody."""
        if node not in self._runs:
            runs, failing = 0, set[int]()
            for each in self.on_node[node]:
                if each.end is not End.FAILED:
                    failing.discard(each.work)
                elif each.work not in failing and each.work in self._doing_well:
                    runs += 1
                    failing.add(each.work)
            self._runs[node] = runs
        return self._runs[node]

    @cached_property
    def _doing_well(self) -> set[int]:
        good = (End.WELL, End.RUNNING)
        return {work for work in self.failed_like if any(e.end in good for e in self.like[work])}

    def elsewhere(self, attempts: Sequence[Outcome], margin: float) -> list[Outcome]:
        """The like jobs that started on other nodes while these did, give or take `margin`."""
        first, last = attempts[0].started - margin, attempts[-1].started + margin
        like = (self.like.get(work, []) for work in {attempt.work for attempt in attempts})
        near = chain.from_iterable(between(each, first, last) for each in like)
        return [other for other in near if other.node != attempts[0].node]


class Controls:
    """For the failures on some nodes: the like jobs on other nodes that failed or did well."""

    def __init__(self, contrast: Contrast, nodes: Collection[str]) -> None:
        self.contrast, self.nodes = contrast, frozenset(nodes)
        self.needed = contrast.proof_needed(self.nodes)
        self._here = [each for node in self.nodes for each in contrast.failed_on.get(node, ())]

    @cached_property
    def _of_work(self) -> dict[int, list[Outcome]]:
        found, decided = {}, (End.WELL, End.FAILED)
        for work, own in grouped(self._here, attrgetter("work")).items():
            first, wait = min(map(_started, own)), margin(own)
            found[work] = [
                other
                for other in between(self.contrast.like[work], first - limits.SAME_PERIOD_SECONDS)
                if other.node not in self.nodes and (other.end in decided or did_well(other, wait))
            ]
        return found

    @cached_property
    def _well(self) -> dict[int, list[Outcome]]:
        failure = End.FAILED
        return {
            work: [other for other in others if other.end is not failure]
            for work, others in self._of_work.items()
        }

    @cached_property
    def _ends(self) -> dict[tuple[str, int, int], Outcome]:
        """By job, of those that have failed on these nodes."""
        procs = {each.proc for each in self._here}
        others = chain.from_iterable(self._of_work.values())
        return {other.job: other for other in others if other.proc in procs}

    def during(self, failures: Sequence[Outcome], before: float = 0) -> list[Outcome]:
        """Those that started while these did, or up to `before` seconds earlier."""
        slack = limits.TOGETHER_SECONDS
        first, last = failures[0].started - before - slack, failures[-1].started + slack
        works = {failure.work for failure in failures}
        return [other for work in works for other in between(self._of_work[work], first, last)]

    def second_try(self, failure: Outcome) -> End | None:
        """How the very same job fared on another node, the last time that it ran on one."""
        other = self._ends.get(failure.job)
        return None if other is None else End.FAILED if other.end is End.FAILED else End.WELL

    def next_after(self, failure: Outcome) -> Outcome | None:
        """The first that was handed out after this failure, and did well."""
        well = self._well[failure.work]
        place = bisect_left(well, failure.started, key=_started)
        later = bisect_right(well, failure.started + limits.TOGETHER_SECONDS, key=_started)
        near = well[max(0, place - limits.CONTROLS) : place + limits.CONTROLS]
        return next((e for e in (*near, *well[later : later + 1]) if follows(e, failure)), None)

    def chances(self, attempts: Sequence[Outcome]) -> dict[Outcome, float]:
        """For each failure that counts, the chance that such a job fails by itself."""
        chances, after = {}, dict[int, Outcome | None]()  # by work, while its failures count as one
        for attempt in attempts:
            if attempt.end is not End.FAILED:
                after.pop(attempt.work, None)
                continue
            control = after.get(attempt.work)
            is_apart = attempt.work not in after or (control and follows(attempt, control))
            if is_apart or self.second_try(attempt) is End.WELL:
                after[attempt.work] = self.next_after(attempt)
                chances[attempt] = chance_of_failing(self._near(attempt))
        return chances

    def _near(self, failure: Outcome) -> Sequence[Outcome]:
        others, period = self._of_work[failure.work], limits.SAME_PERIOD_SECONDS
        place = bisect_left(others, failure.started, key=_started)
        near = others[max(0, place - limits.CONTROLS) : place + limits.CONTROLS]
        return between(near, failure.started - period, failure.started + period)


def chance_of_failing(controls: Sequence[Outcome]) -> float:
    failures = len(failed(controls))
    return (failures + 0.5) / (len(controls) + 1) if failures < len(controls) else 1


def latest_stretch(
    attempts: Sequence[Outcome], chances: dict[Outcome, float], needed: float
) -> slice | None:
    """The last attempts, from a failure to a failure, whose weight of evidence reached `needed`.

    The weight is capped, so that jobs which do well after a repair soon outweigh a long fault.
    """
    found = []
    for share in limits.BAD_NODE_SHARES:
        weight, first, stretch = 0.0, 0, slice(0, 0)
        for index, attempt in enumerate(attempts):
            has_failed = attempt.end is End.FAILED
            chance = chances.get(attempt, 1) if has_failed else 1
            weight += math.log(1 + share * (1 - chance) / chance if has_failed else 1 - share)
            weight = min(weight, needed + limits.SURPLUS_WEIGHT)
            if weight <= 0:
                weight, first = 0, index + 1
            elif has_failed and weight >= needed and (chance < 1 or stretch.stop == index):
                stretch = slice(first, index + 1)
        found += [stretch] if stretch.stop else []
    return max(found, key=lambda each: (each.stop, -each.start), default=None)
