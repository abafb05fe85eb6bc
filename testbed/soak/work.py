"""What the site's users submit, and when: a seeded plan that keeps the pool mostly full."""

import itertools
import random
from dataclasses import dataclass
from enum import StrEnum

from testbed.soak.site import ACCESS_POINTS, CORES, NODES, USERS

LOAD = 0.8  # of the nodes' cores; defrag and the gaps between jobs take most of the rest


class Style(StrEnum):
    PLAIN = "plain"  # brings its own program
    SWEEP = "sweep"  # runs the program on the software mount; some inputs are bad
    WRAPPED = "wrapped"  # a script that calls that program, with retries; some inputs are bad
    SHORT = "short"  # many jobs of a few seconds, which a bad node eats quickly
    CONTAINER = "container"
    REMOTE = "remote"  # fetches an input from the storage server
    DAG = "dag"
    WIDE = "wide"  # two cores
    GPU = "gpu"
    NEVER_FITS = "never-fits"
    NO_INPUT = "no-input"  # held, for a file that the user did not make
    NO_OUTPUT = "no-output"  # held, for a file that the job does not make
    OVERRUNS = "overruns"  # held by its own periodic_hold
    HELD = "held"  # by condor_hold
    REMOVED = "removed"  # by condor_rm


@dataclass(frozen=True)
class _Habit:
    weight: float
    users: tuple[str, ...]
    most_jobs: int
    bad_inputs: float = 0
    sound: bool = True
    seconds: tuple[float, float] = (70, 200)  # a batch's usual length of a job lies in between


_ANYONE = tuple(USERS)
_HABITS = {
    Style.PLAIN: _Habit(4, ("daemon", "games"), 10),
    Style.SWEEP: _Habit(3, ("lp",), 16, bad_inputs=0.15),
    Style.WRAPPED: _Habit(3, ("mail",), 12, bad_inputs=0.1),
    Style.SHORT: _Habit(2, _ANYONE, 40, seconds=(8, 20)),
    Style.CONTAINER: _Habit(2, ("daemon", "lp"), 8),
    Style.REMOTE: _Habit(2, ("mail", "games"), 8),
    Style.DAG: _Habit(1.5, ("games",), 6),
    Style.WIDE: _Habit(0.7, ("daemon",), 2),
    Style.GPU: _Habit(0.7, ("mail",), 2),
    Style.NEVER_FITS: _Habit(0.3, _ANYONE, 3, sound=False),
    Style.NO_INPUT: _Habit(0.4, _ANYONE, 6, sound=False),
    Style.NO_OUTPUT: _Habit(0.4, _ANYONE, 6, sound=False),
    Style.OVERRUNS: _Habit(0.3, _ANYONE, 3, sound=False),
    Style.HELD: _Habit(0.4, _ANYONE, 6, sound=False),
    Style.REMOVED: _Habit(0.4, _ANYONE, 6, sound=False),
}


@dataclass(frozen=True)
class Batch:
    """One submission, `at` seconds into the run.

    seconds: how long each of its jobs works.
    bad: the jobs, by number, whose input is bad.
    """

    name: str
    at: float
    style: Style
    user: str
    access_point: str
    seconds: tuple[int, ...]
    bad: tuple[int, ...]

    @property
    def cores(self) -> int:
        """Of each of its jobs."""
        return 2 if self.style is Style.WIDE else 1

    def is_sound(self, job: int) -> bool:
        """Whether this job ends well on a healthy pool."""
        return _HABITS[self.style].sound and job not in self.bad


def plan(seed: int, seconds: float) -> list[Batch]:
    """Batches in order of time. The first few come at once, and fill the pool."""
    dice = random.Random(f"work {seed}")
    cores = len(NODES) * CORES
    batches, work = [], -150.0 * cores
    for number in itertools.count():
        if (at := max(0, work / cores / LOAD)) > seconds:
            break
        batch = _draw(dice, f"batch{number:03}", at)
        batches.append(batch)
        work += batch.cores * sum(s for job, s in enumerate(batch.seconds) if batch.is_sound(job))
    return batches


def _draw(dice: random.Random, name: str, at: float) -> Batch:
    (style,) = dice.choices(list(_HABITS), [habit.weight for habit in _HABITS.values()])
    habit = _HABITS[style]
    count = dice.randint(max(1, habit.most_jobs // 2), habit.most_jobs)
    usual = dice.uniform(*habit.seconds)
    return Batch(
        name,
        at,
        style,
        dice.choice(habit.users),
        dice.choice(ACCESS_POINTS),
        tuple(round(usual * dice.uniform(0.7, 1.3)) for _ in range(count)),
        tuple(job for job in range(count) if dice.random() < habit.bad_inputs),
    )
