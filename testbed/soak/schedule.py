"""Which fault strikes which host, when and for how long; and when glideins come and go."""

import itertools
import random
from dataclasses import dataclass

from testbed.soak.faults import KINDS
from testbed.soak.site import GLIDEINS

LANES = 4  # so many faults can be in force at once, beside those that last
_CALM_AT_FIRST = 180
_CALM_AT_LAST = 420
_REST = 300  # of a host, between two faults


@dataclass(frozen=True)
class Fault:
    """Times are seconds into the run in a schedule, and times of day in a record.

    also: the other hosts that it strikes. mended: it ended before the generator ended it.
    """

    kind: str
    host: str
    start: float
    end: float
    also: tuple[str, ...] = ()
    mended: bool = False

    @property
    def hosts(self) -> tuple[str, ...]:
        return self.host, *self.also


def faults(seed: int, seconds: float) -> list[Fault]:
    """Kinds are dealt like cards, so that each comes once before any comes again."""
    dice = random.Random(f"faults {seed}")
    deck = itertools.chain.from_iterable(
        dice.sample(list(KINDS), len(KINDS)) for _ in itertools.count()
    )
    last = seconds - _CALM_AT_LAST
    lanes = [_CALM_AT_FIRST + dice.uniform(0, 180) for _ in range(LANES)]
    planned: list[Fault] = []
    while (start := min(lanes)) < last - 660:
        kind = KINDS[name := next(deck)]
        length = dice.uniform(20, 60) if kind.brief else dice.uniform(660, 1080)
        resting = {host for fault in planned if fault.end + _REST > start for host in fault.hosts}
        if len(hosts := [host for host in kind.hosts if host not in resting]) >= kind.at_once:
            host, *also = dice.sample(hosts, kind.at_once)
            end = seconds if kind.lasting else min(start + length, last)
            planned.append(Fault(name, host, start, end, tuple(also)))
            lanes[lanes.index(start)] = start + length + dice.uniform(20, 120)
    return planned


@dataclass(frozen=True)
class Visit:
    """A glidein's stay. At its end it shuts down, or is `killed` with no word to the pool."""

    host: str
    start: float
    end: float
    killed: bool


def visits(seed: int, seconds: float) -> list[Visit]:
    dice = random.Random(f"glideins {seed}")
    planned = []
    for host in GLIDEINS:
        start = dice.uniform(0, 120)
        while start < seconds:
            end = start + dice.uniform(360, 900)
            planned.append(Visit(host, start, end, killed=dice.random() < 1 / 3))
            start = end + dice.uniform(90, 300)
    return planned
