"""Trying policies on recorded passes: `decide` alone, beside what was decided then."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from healer import expressions
from healer.act import ACTIONS
from healer.decide import ladder
from healer.decide.choice import Case
from healer.model import attributes
from healer.model.policies import Policy, selectors
from healer.store.recordings import Decided, Recording

_RECORDED = {
    name.lower() for name in (*attributes.SLOT, *attributes.SCHEDD, *attributes.NEGOTIATOR)
}
_EFFECTS = (
    "The pool and healer's attempts are as they were recorded. An action that was never taken "
    "shows in every pass. It fixes nothing there, leads to no next step, and counts against no "
    "limit."
)


@dataclass
class Run:
    """The passes in which one decision was made."""

    first: float
    last: float
    passes: int = 0


@dataclass
class Comparison:
    passes: int = 0
    differing: int = 0
    start: float | None = None
    end: float | None = None
    same: dict[Decided, Run] = field(default_factory=dict)
    recorded: dict[Decided, Run] = field(default_factory=dict)  # and no longer decided
    replayed: dict[Decided, Run] = field(default_factory=dict)  # and not decided then
    unknown: dict[str, None] = field(default_factory=dict)


def compare(recordings: Iterable[Recording | str], policies: Sequence[Policy]) -> Comparison:
    result = Comparison()
    for recording in recordings:
        if isinstance(recording, str):
            result.unknown[recording] = None
            continue
        situation, now = recording.situation, recording.situation.time
        found = ladder.ripe(situation, policies, ACTIONS)
        new = set(map(Decided.of, ladder.decide(found, situation, ACTIONS)))
        old = set(recording.decided)
        result.passes += 1
        result.differing += new != old
        result.start, result.end = result.start or now, now
        sides = (result.same, old & new), (result.recorded, old - new), (result.replayed, new - old)
        for runs, decisions in sides:
            for decision in sorted(decisions):
                run = runs.setdefault(decision, Run(now, now))
                run.last, run.passes = now, run.passes + 1
        result.unknown |= dict.fromkeys(_unknown(recording, policies))
        if new != old:
            result.unknown |= dict.fromkeys(_unasked(recording, found))
    if result.differing:
        result.unknown[_EFFECTS] = None
    return result


def _unknown(recording: Recording, policies: Sequence[Policy]) -> Iterator[str]:
    known = _RECORDED | {name.lower() for name in recording.attributes}
    for policy in policies:
        if missing := [n for n in expressions.named_by([policy]) if n.lower() not in known]:
            yield f"[{policy.name}] reads {', '.join(missing)}: not recorded, so undefined here."
    for name, where in selectors(policies).items():
        if where not in recording.selectors:
            yield f"[{name}] has a new `where`: which slots it selected then is unknown."


def _unasked(recording: Recording, found: Sequence[Case]) -> Iterator[str]:
    for probe in ladder.questions(found, recording.situation, ACTIONS):
        if probe not in recording.situation.answer:
            yield f"A step needs a daemon's {probe.ask}, not asked for then: it shows as held."
