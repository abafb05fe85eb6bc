"""The negotiator's two-way match of one job against many slots."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import classad2

from healer.matching.ads import TOO_LARGE, Side, consumed_resources, requirements_of, with_requests
from healer.matching.evaluator import Evaluator, Job
from healer.matching.table import Table
from healer.model.words import some

_LONGEST_NAME = 60
_SPECIAL = ("negotiatorrequirements", "consumption")  # attributes that change how a slot is matched


class Fit(NamedTuple):
    slots: int = 0  # bit i is set when slot i matches both ways
    unknown: str = ""  # why no slot is known to match, when one may
    timed: bool = False  # the match reads the clock, so it may be new although the ads are not
    maybe: int = 0  # with `unknown`, the slots of which only the negotiator can tell


class Matcher:
    def __init__(
        self, slots: Mapping[int, Any], names: Iterable[str] = (), *, any_time: bool = False
    ) -> None:
        """`slots` are ClassAds by their bit in the results. `Table` says what the others mean."""
        table = Table(slots, names, any_time=any_time)
        self._evaluator = Evaluator(table)
        self._kinds: dict[tuple[str, tuple[str, ...]], int] = defaultdict(int)
        special = [name for name in table.names if name.startswith(_SPECIAL)]
        if any(name.startswith("consumption") for name in special):
            special += ["partitionableslot", "machineresources"]
        for group in table.groups(frozenset(special)):
            slot = slots[group[0]]
            self._kinds[requirements_of(slot), consumed_resources(slot)] |= group.bits()

    def index(self, names: Iterable[str]) -> None:
        """Read now what the slots' own requirements need, and these attributes of theirs.

        Then no job is charged for that, and a forked worker need not copy the slots to read them.
        """
        self.fit(classad2.ClassAd({"Requirements": True}))
        table = self._evaluator.table
        for name in table.names.intersection(map(str.lower, names)):
            table.literals(name)

    def fit(self, classad: Any) -> Fit:
        try:
            return self._fit(Job(classad))
        except RecursionError:
            return Fit(unknown="its requirements are nested too deeply")

    def where(self, text: str, classad: Any) -> int:
        """The slots on which a part of a job's requirements is true."""
        try:
            return self._evaluator.truth(text, Side.JOB, Job(classad)).true
        except RecursionError:
            return 0

    def _fit(self, job: Job) -> Fit:
        fits, maybe, hidden, timed = 0, 0, set[str](), False
        for (requirements, resources), kind in self._kinds.items():
            sides = (("MY.Requirements", Side.JOB), (f"MY.{requirements}", Side.SLOT))
            for request, slots in self._requests(job, resources, kind):
                mine, theirs = (self._evaluator.truth(*side, request) for side in sides)
                fits |= slots & mine.true & theirs.true
                if possible := slots & (mine.true | mine.unsure) & (theirs.true | theirs.unsure):
                    maybe |= possible
                    for inputs in (self._evaluator.inputs(*side, request) for side in sides):
                        hidden, timed = hidden | inputs.unknowable, timed or inputs.timed
        if fits or not hidden:
            return Fit(fits, timed=timed)
        if TOO_LARGE.removesuffix("()") in hidden:
            return Fit(unknown="the match reads an attribute that is too long or too deeply nested")
        names = some(sorted(name[:_LONGEST_NAME] for name in hidden))
        text = f"the match depends on {names}, which only the negotiator can evaluate"
        return Fit(unknown=text, timed=timed, maybe=maybe)

    def _requests(
        self, job: Job, resources: tuple[str, ...], slots: int
    ) -> Iterator[tuple[Job, int]]:
        """Under a consumption policy, what the job would consume stands in for its requests."""
        if not resources:
            yield job, slots
            return
        asking = Job(with_requests(job.classad, dict.fromkeys(resources, 0), missing=True))
        offers: list[tuple[dict[str, float], int]] = [({}, slots)]
        for name in resources:
            enough = f"MY.Consumption{name} >= 0 && MY.Consumption{name} <= MY.{name}"
            able = self._evaluator.truth(enough, Side.SLOT, asking).true
            taken = self._evaluator.values(f"MY.Consumption{name}", Side.SLOT, asking)
            offers = [
                ({**amounts, name: amount}, these)
                for amounts, those in offers
                for amount in taken.numbers
                if (these := those & able & taken.having(amount))
            ]
        for amounts, these in offers:
            if any(amounts.values()):
                yield Job(with_requests(job.classad, amounts, missing=False)), these
