"""The chart of the last week's lost cores, as coordinates from 0 to 100 for an SVG."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from healer.model.passes import Level
from healer.model.stories import Step
from healer.model.words import DAY, figure

_SHORTEST = 60  # seconds; a new service's chart spans only what it has seen
_PLACES = 120  # for marks; actions that would overlap share one
_GAP = 120  # seconds between levels that show as a time without passes


@dataclass(frozen=True)
class Week:
    start: float
    end: float
    most: float  # cores that were lost at once
    total: float  # in the pool at that time
    stuck: str  # a path
    lost: str  # stuck and out of service together
    seen: str  # the times of which there is a record
    marks: Sequence[tuple[float, str]]  # a place, and the actions there


def chart(levels: Sequence[Level], sent: Sequence[Step], now: float) -> Week | None:
    if not levels:
        return None
    start = max(now - 7 * DAY, min(levels[0].start, now - _SHORTEST))
    worst = max(levels, key=_lost)
    top = _lost(worst) or 1

    def place(time: float) -> float:
        return round(100 * (min(max(time, start), now) - start) / (now - start), 2)

    def area(height: Callable[[Level], float]) -> str:
        ends = [
            after.start if after and after.start - level.end < _GAP else level.end
            for level, after in zip(levels, (*levels[1:], None), strict=True)
        ]
        return "".join(
            f"M{place(level.start)} 100v-{100 * height(level) / top:.1f}H{place(end)}V100z"
            for level, end in zip(levels, ends, strict=True)
            if height(level)
        )

    actions: dict[int, Counter[str]] = {}
    for each in sent:
        if each.time >= start:
            slot = round(place(each.time) * _PLACES / 100)
            actions.setdefault(slot, Counter())[each.action] += each.times
    marks = [
        (100 * slot / _PLACES, ", ".join(f"{figure(n)} {name}" for name, n in counts.items()))
        for slot, counts in actions.items()
    ]
    stuck, lost = area(lambda level: level.stuck), area(_lost)
    return Week(start, now, _lost(worst), worst.total, stuck, lost, area(lambda _: top), marks)


def _lost(level: Level) -> float:
    """Earlier releases counted a node twice in the minute in which it was closed."""
    return min(level.stuck + level.out, level.total)
