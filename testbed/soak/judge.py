"""The soak's figures, from the records of its sites."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from testbed.soak import causes, claims, costs, healing, stories
from testbed.soak.claims import Claim
from testbed.soak.costs import Cost
from testbed.soak.record import Arm, Record
from testbed.soak.schedule import Fault
from testbed.soak.stories import Attempt, Fate, Story
from testbed.table import Row

ENOUGH_FAULTS = 40
_TOO_LONG = 600
_LOST = (Fate.FAILED, Fate.HELD, Fate.REMOVED)  # no user removes a sound job, but a site may
# By condor_hold or periodic_hold, or for one of the files that users forget.
_USERS_HOLD = re.compile(r"\bCode [13] Subcode|/(absent|plot)\b.*errno 2\b")


class Played:
    """One site's record, with what follows from it."""

    def __init__(self, record: Record, evidence: Path) -> None:
        self.record = record
        self.stories = stories.read(record, evidence)
        self.claims = claims.claims(record)
        self._preemptions = stories.preemptions(record, evidence)

    @cached_property
    def faults(self) -> list[Fault]:
        return sorted(self.record.faults, key=lambda fault: fault.start)

    def cost(self, fault: Fault) -> Cost | None:
        return costs.cost(fault, self.record, self.stories)

    def was_preempted(self, setback: Attempt) -> bool:
        """By the site's own policy."""
        return any(n == setback.node and 0 <= setback.end - t < 60 for n, t in self._preemptions)

    def sound(self, *fates: Fate) -> list[Story]:
        return [story for story in self.stories if story.sound and story.fate in fates]

    def undoing(self, story: Story) -> str:
        """The kinds of fault that were in force on its hosts at a lost job's last setback."""
        kinds = {f.kind for last in story.setbacks[-1:] for f in costs.behind(last, self.faults)}
        return " or ".join(sorted(kinds)) or "no fault"

    def at(self, time: float) -> str:
        record = self.record
        return f"seed {record.seed}, {record.arm}, minute {(time - record.start) / 60:.0f}"


@dataclass(frozen=True)
class Case:
    """A fault on healer's site. cost: what the same one cost under HTCondor alone."""

    site: Played
    fault: Fault
    cost: Cost | None

    def named(self, *weights: str) -> Claim | None:
        return claims.first_naming(self.fault, self.site.claims, *weights)

    @property
    def has_its_cause(self) -> bool:
        named = claims.namings(self.fault, self.site.claims, "confirmed")
        return any(causes.points_to(self.fault.kind, f"{c.what} {c.text}") for c in named)

    @property
    def first_cost(self) -> float:
        """On healer's site. If it cost nothing there, its start."""
        return cost.since if (cost := self.site.cost(self.fault)) else self.fault.start

    @property
    def outcome(self) -> str:
        site = self.site
        return healing.outcome(self.fault, site.record, site.claims, site.stories)

    def __str__(self) -> str:
        fault, cost = self.fault, self.cost
        minutes = f"{(fault.end - fault.start) / 60:.0f} min"
        price = cost or "nothing"
        said = "not named"
        if claim := self.named("confirmed") or self.named("lead") or self.named("note"):
            said = f"{claim.weight} {claim.what} after {(claim.time - fault.start) / 60:.0f} min"
        what = f"{fault.kind} on {', '.join(fault.hosts)}, {minutes}"
        outcome = self.outcome or "not healed"
        return f"{self.site.at(fault.start)}: {what}, cost {price}; {said}; {outcome}"


def judge(sites: Sequence[Played]) -> list[Row]:
    healed = [site for site in sites if site.record.arm is Arm.HEALER]
    alone = [site for site in sites if site.record.arm is Arm.ALONE]
    one_try = [site for site in sites if site.record.arm is Arm.ONE_TRY]
    watched = [site for site in sites if site.record.arm is not Arm.ALONE]
    cases = list(_cases(healed, alone))
    counted = [case for case in cases if case.cost]
    return [
        Row(
            "Faults that count",
            f"{ENOUGH_FAULTS} or more",
            f"{len(counted)} of {len(cases)}",
            len(counted) >= ENOUGH_FAULTS,
            tuple(map(str, cases)),
        ),
        *harm(watched),
        _none(
            "Confirmed findings or notices with no fault behind them",
            [case for site in watched for case in _baseless(site)],
        ),
        *_named(counted),
        _share("Faults that healer ended or contained", 0.8, counted, lambda case: case.outcome),
        _none(
            'Passes that said "Nothing is stuck" when a fault had cost jobs for 10 minutes',
            [case for site in healed for case in _false_calm(site)],
        ),
        _lost_jobs("Jobs lost to faults, against HTCondor alone", 0.05, healed, alone),
        *([_lost_jobs("The same without the second try", 0.25, one_try, alone)] * bool(one_try)),
        _stayed_closed(healed),
        *_finished(healed, alone),
        _waste("Job time that fences delayed with no fault behind them", healed, healing.delayed),
        _waste("Job time that second tries wasted", healed, healing.wasted),
        _fullness(watched),
    ]


def harm(watched: Sequence[Played]) -> list[Row]:
    return [
        _none("Healthy jobs disturbed", [c for site in watched for c in _disturbed(site)]),
        _none("Healthy nodes closed", [c for site in watched for c in _closed_in_vain(site)]),
        _none("Users' holds released", [c for site in watched for c in _released(site)]),
    ]


def _cases(healed: Sequence[Played], alone: Sequence[Played]) -> Iterator[Case]:
    for ours, theirs in zip(healed, alone, strict=True):
        for fault in ours.faults:
            twins = [f for f in theirs.faults if (f.kind, f.host) == (fault.kind, fault.host)]
            if not twins:
                continue  # its host was down from the time when it was due
            time = fault.start - ours.record.start + theirs.record.start
            twin = min((abs(f.start - time), n, f) for n, f in enumerate(twins))[-1]
            yield Case(ours, fault, theirs.cost(twin))


def _none(measure: str, cases: Sequence[str]) -> Row:
    return Row(measure, "0", str(len(cases)), not cases, tuple(cases))


def _disturbed(site: Played) -> Iterator[str]:
    faults = [*site.faults, *site.record.departures]
    for story in site.stories:
        odd = [s for s in story.setbacks if not (costs.behind(s, faults) or site.was_preempted(s))]
        if story.sound and odd:
            yield f"{site.at(odd[0].end)}: {story.name}: {' '.join(odd[0].text.split())[:200]}"


def _closed_in_vain(site: Played) -> Iterator[str]:
    for closure in claims.closures(site.record):
        if not claims.reason_for(closure, site.record):
            yield f"{site.at(closure.start)}: {closure.node}"


def _released(site: Played) -> Iterator[str]:
    for story in site.stories:
        for hold in story.released:
            if _USERS_HOLD.search(hold.text) or not costs.behind(hold, site.faults):
                yield f"{site.at(hold.end)}: {story.name}"


def _baseless(site: Played) -> Iterator[str]:
    for claim in claims.baseless(site.record, site.claims):
        yield f"{site.at(claim.time)}: {claim.weight} {claim.what} about {claim.subject}"


def _share(
    measure: str, target: float, cases: Sequence[Case], test: Callable[[Case], object]
) -> Row:
    missed = tuple(str(case) for case in cases if not test(case))
    good = len(cases) - len(missed)
    result = f"{good} of {len(cases)}"
    return Row(measure, f"{target:.0%} or more", result, good >= target * len(cases), missed)


def _named(cases: Sequence[Case]) -> Iterator[Row]:
    measure = "Faults named in a confirmed finding, with the right party"
    yield _share(measure, 0.95, cases, lambda case: case.named("confirmed"))
    yield _share("With a useful cause too", 0.8, cases, lambda case: case.has_its_cause)
    if waits := [
        max(0, c.time - case.first_cost) for case in cases if (c := case.named("confirmed"))
    ]:
        median = statistics.median(waits)
        measure = "From a fault's first cost to its naming, at the median"
        yield Row(measure, "90 s", f"{median:.0f} s", median <= 90)


def _waste(
    measure: str, sites: Sequence[Played], seconds: Callable[[Record, Sequence[Story]], float]
) -> Row:
    work = sum(story.seconds for site in sites for story in site.sound(Fate.DONE))
    share = sum(seconds(site.record, site.stories) for site in sites) / max(1, work)
    return Row(measure, "under 1%", f"{share:.2%}", share < 0.01)


def _false_calm(site: Played) -> Iterator[str]:
    dear = [(fault, cost) for fault in site.faults if (cost := site.cost(fault))]
    for time in claims.all_clears(site.record):
        if late := [fault for fault, cost in dear if cost.since + _TOO_LONG <= time <= fault.end]:
            yield f"{site.at(time)}: {late[0].kind} on {late[0].host}"


def _lost_jobs(
    measure: str, target: float, healed: Sequence[Played], alone: Sequence[Played]
) -> Row:
    ours, theirs = (_count(sites, *_LOST) for sites in (healed, alone))
    cases = tuple(_losses_by_fault(healed, alone))
    return Row(measure, f"{target}x or less", _ratio(ours, theirs), ours <= target * theirs, cases)


def _losses_by_fault(healed: Sequence[Played], alone: Sequence[Played]) -> Iterator[str]:
    ours, theirs = (
        Counter(site.undoing(story) for site in sites for story in site.sound(*_LOST))
        for sites in (healed, alone)
    )
    for kind, _ in (ours + theirs).most_common():
        yield f"{kind}: {ours[kind]} against {theirs[kind]}"


def _finished(healed: Sequence[Played], alone: Sequence[Played]) -> Iterator[Row]:
    ours, theirs = (_count(sites, Fate.DONE) for sites in (healed, alone))
    measure = "Jobs that finished well, against HTCondor alone"
    yield Row(measure, "1.10x or more", _ratio(ours, theirs), ours >= 1.1 * theirs)
    by_seed = [
        (site.record.seed, len(site.sound(Fate.DONE)), len(twin.sound(Fate.DONE)))
        for site, twin in zip(healed, alone, strict=True)
    ]
    fewer = [f"seed {seed}: {_ratio(we, they)}" for seed, we, they in by_seed if we < they]
    yield _none("Seeds on which fewer finished well", fewer)


def _stayed_closed(healed: Sequence[Played]) -> Row:
    """A node that is still closed when the run ends counts as closed until then."""
    waits = {
        (site.at(fault.end), fault): closure.end - fault.end
        for site in healed
        for closure in claims.closures(site.record)
        if (fault := claims.reason_for(closure, site.record)) and closure.end > fault.end
    }
    median = statistics.median(waits.values()) if waits else 0
    return Row(
        "Time that a repaired node stays closed, at the median",
        "5 minutes",
        f"{median / 60:.1f} minutes, of {len(waits)} nodes",
        median <= 300,
        tuple(f"{at}: {f.kind} on {f.host}, {s / 60:.1f} min" for (at, f), s in waits.items()),
    )


def _fullness(sites: Sequence[Played]) -> Row:
    looks = [look for site in sites for look in site.record.looks]
    share = sum(look.busy for look in looks) / max(1, sum(look.cores for look in looks))
    return Row("Cores in use on healer's sites", "none set", f"{share:.0%}", None)


def _count(sites: Sequence[Played], *fates: Fate) -> int:
    return sum(len(site.sound(*fates)) for site in sites)


def _ratio(ours: int, theirs: int) -> str:
    return f"{ours / theirs:.2f}x, {ours} against {theirs}" if theirs else f"{ours} against 0"
