"""How strongly failures go with one node, rather than with the jobs that it happened to get.

Jobs fail all day for their own reasons, and in bursts. Worse, a job that fails at once frees its
slot for the next, so in a full pool a run of bad jobs streams through a single healthy node. Three
rules keep that from counting:

- A failure is weighed against *controls*: like jobs that started on other nodes at about that time.
- Failures of like jobs count once, until a control has started between them.
- A job counts once, however often it is retried.

Each counted attempt adds the logarithm of a likelihood ratio: the chance of its end if the node
fails a share of its jobs, against that if it is like the others. The sum restarts from 0 when it
falls below, as in a CUSUM chart. `benchmarks/blame.py` measures what comes of that.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter

from healer.analysis.recurrence import grouped
from healer.model.outcomes import End, Outcome

_SHARES = (0.95, 0.5)  # of its jobs, that a bad node might fail
_CONTROLS = 12  # on each side of an attempt
_PERIOD = 1800  # seconds on each side
_TOGETHER = 10  # seconds; jobs that a schedd hands out together start in any order
_LEAST_PROOF, _MOST_PROOF = 4.0, 17.0

_started = attrgetter("started")


def patience(failures: Iterable[Outcome]) -> float:
    """How long a job must run to have escaped the fate of these."""
    lives = sorted(failure.lived for failure in failures) or [0]
    return 1.5 * lives[int(0.9 * (len(lives) - 1))] + 8


def did_well(attempt: Outcome, patience: float) -> bool:
    if attempt.end is End.FAILED:
        return False
    return attempt.end is End.WELL or (attempt.ran and attempt.lived > patience)


def follows(later: Outcome, earlier: Outcome) -> bool:
    """Whether the schedd handed it out after the other."""
    if abs(later.started - earlier.started) > _TOGETHER or later.number != earlier.number:
        return later.started > earlier.started
    return later.job > earlier.job


@dataclass(frozen=True)
class Stretch:
    """Consecutive attempts on a node, from a failure to a failure, and the weight of evidence."""

    attempts: tuple[Outcome, ...] = ()
    weight: float = 0
    current: bool = False  # what followed has not outweighed it


class Contrast:
    """The pool's outcomes, arranged for comparing one node with the others."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self.on_node: dict[str, list[Outcome]] = defaultdict(list)  # by their starts
        self.like: dict[int, list[Outcome]] = defaultdict(list)
        for outcome in sorted(outcomes, key=_started):
            self.on_node[outcome.node].append(outcome)
            self.like[outcome.work].append(outcome)

    def with_more(self, outcomes: Iterable[Outcome]) -> "Contrast":
        """A copy that shares every list which these leave as it is."""
        more = Contrast(outcomes)
        if not more.on_node:
            return self
        for node, added in more.on_node.items():
            added[:] = sorted(self.on_node.get(node, []) + added, key=_started)
        for work, added in more.like.items():
            added[:] = sorted(self.like.get(work, []) + added, key=_started)
        more.on_node, more.like = self.on_node | more.on_node, self.like | more.like
        return more

    @cached_property
    def of_program(self) -> dict[int, list[Outcome]]:
        return grouped(chain.from_iterable(self.like.values()), attrgetter("program"))

    def proof_needed(self, node: str, ignored: Collection[str] = ()) -> float:
        """The more that jobs fail by themselves, the more often chance looks like a bad node."""
        runs = self._runs_of_failures
        elsewhere = runs.total() - sum(runs[name] for name in {node, *ignored})
        return min(_LEAST_PROOF + 2 * math.log1p(elsewhere), _MOST_PROOF)

    @cached_property
    def _runs_of_failures(self) -> Counter[str]:
        """By node. Jobs that do well nowhere are left out, since they can accuse nobody."""
        runs: Counter[str] = Counter()
        for like in self.like.values():
            if any(each.end in (End.WELL, End.RUNNING) for each in like):
                failing = set()
                for each in like:
                    if each.end is End.FAILED and each.node not in failing:
                        runs[each.node] += 1
                        failing.add(each.node)
                    elif each.end is not End.FAILED:
                        failing.discard(each.node)
        return runs

    def elsewhere(
        self, attempts: Sequence[Outcome], ignored: Collection[str] = (), margin: float = _TOGETHER
    ) -> list[Outcome]:
        """The like jobs that started on other nodes while these did."""
        first, last = attempts[0].started - margin, attempts[-1].started + margin
        return [
            other
            for work in {attempt.work for attempt in attempts}
            for other in self._between(work, first, last)
            if other.node != attempts[0].node and other.node not in ignored
        ]

    def _between(self, work: int, first: float, last: float) -> list[Outcome]:
        like = self.like.get(work, [])
        return like[bisect_left(like, first, key=_started) : bisect_right(like, last, key=_started)]

    def stretches(
        self, attempts: Sequence[Outcome], wait: float, ignored: Collection[str] = ()
    ) -> Iterator[Stretch]:
        """Those with the most evidence against the node: of all, and of what is still going on.

        `attempts` have each failed or done well; `wait` is their `patience`.
        """
        chances = list(self._chances(attempts, wait, {attempts[0].node, *ignored}))
        for share in _SHARES:
            best, weight, first, last = Stretch(), 0.0, 0, 0
            for index, (attempt, chance) in enumerate(zip(attempts, chances, strict=True)):
                if attempt.end is not End.FAILED:
                    weight += math.log(1 - share)
                else:
                    weight += math.log(1 + share * (1 - chance) / chance)
                    last = index
                if weight <= 0:
                    weight, first = 0, index + 1
                elif weight >= best.weight and last == index:
                    best = Stretch(tuple(attempts[first : index + 1]), weight)
            yield best
            yield Stretch(tuple(attempts[first : last + 1]), weight, current=True)

    def is_interleaved(
        self, failures: Sequence[Outcome], wait: float, ignored: Collection[str] = ()
    ) -> bool:
        """Whether some like job did well elsewhere between two of these failures."""
        controls = self.elsewhere(failures, ignored)
        first, last = failures[0], failures[-1]
        return any(did_well(c, wait) and follows(c, first) and follows(last, c) for c in controls)

    def _chances(
        self, attempts: Sequence[Outcome], wait: float, away_from: Collection[str]
    ) -> Iterator[float]:
        """Of each attempt's failing by itself; 1 for a failure that says nothing."""
        counted: dict[int, Outcome] = {}  # by work: the first of the failures that count as one
        for attempt in attempts:
            if attempt.end is not End.FAILED:
                counted.pop(attempt.work, None)
                yield 1
                continue
            before = counted.get(attempt.work)
            if before and not self._control_between(before, attempt, wait, away_from):
                yield 1
                continue
            counted[attempt.work] = attempt
            controls = self._controls(attempt, wait, away_from)
            failed = sum(control.end is End.FAILED for control in controls)
            yield (failed + 0.5) / (len(controls) + 1) if failed < len(controls) else 1

    def _control_between(
        self, first: Outcome, second: Outcome, wait: float, away_from: Collection[str]
    ) -> bool:
        near = self._between(first.work, first.started - _TOGETHER, second.started + _TOGETHER)
        return any(
            other.node not in away_from
            and did_well(other, wait)
            and follows(other, first)
            and follows(second, other)
            for other in near
        )

    def _controls(self, attempt: Outcome, wait: float, away_from: Collection[str]) -> list[Outcome]:
        like = self.like[attempt.work]
        place = bisect_left(like, attempt.started, key=_started)
        controls: list[Outcome] = []
        for side in (range(place - 1, -1, -1), range(place, len(like))):
            wanted = len(controls) + _CONTROLS
            for other in map(like.__getitem__, side):
                if len(controls) == wanted or abs(other.started - attempt.started) > _PERIOD:
                    break
                known = other.end is End.FAILED or did_well(other, wait)
                if known and other.node not in away_from:
                    controls.append(other)
        return controls
