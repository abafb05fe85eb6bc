"""Waiting with a deadline, so that a pool that misbehaves fails a test and never hangs it."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class BedError(Exception):
    """The test bed could not do what it was asked to."""


class WaitTimeout(BedError, TimeoutError):
    """A condition did not come true in time."""


class NotStaged(WaitTimeout):
    """The daemons did not get into a recipe's state, and healer cannot be the cause.

    This is the only failure for which `make test` tries a test again.
    """


def wait_for(
    predicate: Callable[[], T | None], timeout: float = 90, what: str = "", every: float = 0.5
) -> T:
    """Return the first true value that `predicate` gives, or raise `WaitTimeout`."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() >= deadline:
            raise WaitTimeout(f"waited {timeout:g} s for {what or predicate}")
        time.sleep(every)
    return value


def holds_for(predicate: Callable[[], object], seconds: float, every: float = 0.5) -> bool:
    """Whether `predicate` is true at every look for that long."""
    deadline = time.monotonic() + seconds
    while predicate():
        if time.monotonic() >= deadline:
            return True
        time.sleep(every)
    return False
