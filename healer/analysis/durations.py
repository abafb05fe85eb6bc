"""How long like jobs usually take, so that one which takes far longer stands out.

Jobs of one cluster may differ in length by design, and neighbours in it are handed out together.
So a few long ones on one node prove nothing, unless something shows that they should be short.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from statistics import median_high

from healer.analysis.recurrence import grouped
from healer.model.outcomes import End, Outcome
from healer.parties.job_thresholds import FEW_JOBS

_SAMPLE = 200  # of the latest


@dataclass(frozen=True)
class Usual:
    """The latest jobs of one `work` that have ended well."""

    jobs: Sequence[Outcome]

    @cached_property
    def longest(self) -> float:
        """In seconds, but for the longest tenth."""
        return sorted(each.runtime for each in self.jobs)[round(0.9 * (len(self.jobs) - 1))]

    @cached_property
    def _by_node(self) -> dict[str, float]:
        by_node = grouped(self.jobs, lambda each: each.node)
        return {node: median_high(each.runtime for each in own) for node, own in by_node.items()}

    @cached_property
    def _ordered(self) -> list[float]:
        return sorted(self._by_node.values())

    def seconds_beside(self, node: str) -> float | None:
        """On the middle one of the other nodes. One fast node runs most jobs, but counts once."""
        others = self._ordered
        if node in self._by_node:
            place = bisect_left(others, self._by_node[node])
            others = others[:place] + others[place + 1 :]
        return others[len(others) // 2] if others else None

    def beside(self, node: str) -> list[Outcome]:
        return [each for each in self.jobs if each.node != node]

    def has_twin(self, attempt: Outcome) -> bool:
        """A job with the same arguments has run on another node."""
        return any(each.arguments == attempt.arguments for each in self.beside(attempt.node))


def usual(outcomes: Sequence[Outcome]) -> dict[int, Usual]:
    """By work, where enough jobs have ended well. Get it with `snapshot.digest(usual)`."""
    end = End.WELL
    well = grouped([e for e in outcomes if e.end is end and not e.tests], attrgetter("work"))
    return {work: Usual(own[-_SAMPLE:]) for work, own in well.items() if len(own) >= FEW_JOBS}
