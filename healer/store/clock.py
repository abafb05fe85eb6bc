"""A clock that nobody can set, so that setting the wall clock refills no budget."""

import time
from functools import cache
from pathlib import Path

from healer.model.history import Mark


@cache
def _boot() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text()[:8] if path.exists() else ""


def mark() -> Mark:
    return _boot(), round(time.clock_gettime(time.CLOCK_BOOTTIME), 3)


def mark_of(then: float) -> Mark:
    """Of an earlier time, as the wall clock has it now."""
    boot, uptime = mark()
    return boot, round(uptime - (time.time() - then), 3)


def moved_since(then: float, marked: Mark | None) -> float:
    """By how much the wall clock has been set since it showed `then`. A reboot hides that."""
    boot, uptime = mark()
    if marked is None or marked[0] != boot or marked[1] > uptime:
        return 0
    moved = time.time() - then - (uptime - marked[1])
    return moved if abs(moved) > 5 else 0
