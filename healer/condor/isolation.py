"""Work on users' ads, in which an item that crashes or stalls a worker costs only itself.

One worker takes item after item, each under a limit of processor time, which a busy host does not
use up. When the worker dies, the item whose turn it was is to blame, and a new worker goes on with
the next. A healthy queue therefore costs one fork.
"""

import math
import os
import resource
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path as File
from typing import TypeVar

from healer.condor.workers import Failed, stream_all
from healer.matching.turns import Path, Turns
from healer.model.probes import Failure

T = TypeVar("T")
R = TypeVar("R")

QUICK = 0.025  # seconds of processor time for a first try; an ordinary job needs a fiftieth
THOROUGH = 40  # times as much for the second
_STRIKES = 3  # failed second tries, after which an owner gets no more
_MEMORY = 2 << 30  # bytes that a worker may add to what it was forked with

LATE = Failed(Failure.TIMEOUT, "healer ran out of time before it came to it")
COSTLY = Failed(Failure.ERROR, "its expressions take too long, or crash the ClassAd library")


def each(
    work: Callable[[T], R],
    items: Sequence[T],
    path: Callable[[T], Path],
    stop: float,
    quick: float = QUICK,
) -> list[R | Failed]:
    """A result, COSTLY or LATE for each item. `stop` is on the monotonic clock.

    All get a quick try before any gets a thorough one. A path begins with the item's owner.
    """
    results: list[R | Failed] = [LATE] * len(items)
    strikes = Counter[object]()

    def on(index: int) -> R | Failed:
        return COSTLY if strikes[path(items[index])[0]] >= _STRIKES else work(items[index])

    turns = Turns((path(item), index) for index, item in enumerate(items))
    for index, result in in_turns(on, turns, lambda _: quick, stop):
        results[index] = COSTLY if isinstance(result, Failed) else result
    turns = Turns((path(items[i]), i) for i, result in enumerate(results) if result is COSTLY)
    for index, result in in_turns(on, turns, lambda _: THOROUGH * quick, stop):
        if isinstance(result, Failed):
            strikes[path(items[index])[0]] += 1
        else:
            results[index] = result
    return results


def alone(task: Callable[[], R], seconds: float, stop: float) -> R | Failed:
    """One task, which may take `seconds` of processor time."""
    results = in_turns(lambda _: task(), Turns([((), None)]), lambda _: seconds, stop)
    return next((result for _, result in results), LATE)


def in_turns(
    work: Callable[[T], R], turns: Turns[T], seconds: Callable[[T], float], stop: float
) -> Iterator[tuple[T, R | Failed]]:
    """Each item with its result, until `stop`. Those that there was no time for stay in `turns`."""
    while turns and (left := stop - time.monotonic()) > 0:
        task = partial(_serve, work, turns, seconds, stop)
        # The worker has its own copy of the turns. The same costs keep this one in step.
        for said in stream_all({0: task}, left)[0]:
            if not isinstance(said, Failed):
                cost, result = said
                yield turns.take(cost), result
            elif turns and time.monotonic() < stop:
                yield turns.take(seconds(turns.peek())), said


def _serve(
    work: Callable[[T], R], turns: Turns[T], seconds: Callable[[T], float], stop: float
) -> Iterator[tuple[float, R]]:
    _confine()
    while turns:
        item, began = turns.peek(), time.process_time()
        # No item may take most of the time that is left to the others.
        allowed = min(seconds(item), max(QUICK, (stop - time.monotonic()) / 3))
        signal.setitimer(signal.ITIMER_PROF, allowed)  # its signal ends the process
        result = work(item)
        signal.setitimer(signal.ITIMER_PROF, 0)
        cost = time.process_time() - began
        turns.take(cost)
        yield cost, result


def _confine() -> None:
    """A crash is expected here: it leaves neither a core file nor words on the terminal."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    size = int(File("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    most = min(size + _MEMORY, math.inf if soft == resource.RLIM_INFINITY else soft)
    resource.setrlimit(resource.RLIMIT_AS, (int(most), hard))
