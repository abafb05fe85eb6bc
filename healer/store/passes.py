"""last-pass.json and week.json: the last verdict, and a week of lost cores.

They are files beside the database, each replaced in one step. So `healer check` and the live page
read them without a lock, and can never hold up a pass.
"""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, astuple
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from healer.errors import BadInput
from healer.model.findings import Severity
from healer.model.passes import Headline, LastPass, Level
from healer.model.words import DAY, HOUR
from healer.store.folder import Folder

SCHEMA = 1
LAST, WEEK = "last-pass.json", "week.json"
_FINE, _COARSE = 60, 900  # seconds in a level
_FINE_FOR = 6 * HOUR


def save_last(folder: Folder, last: LastPass) -> None:
    _replace(folder, LAST, asdict(last))


def last(folder: Path) -> LastPass | None:
    """None if no pass has been recorded."""
    try:
        stored = _read(folder / LAST)
        headlines = (
            each | {"severity": Severity(each["severity"])} for each in stored["headlines"]
        )
        stored["headlines"] = tuple(Headline(**each) for each in headlines)
        return LastPass(**stored)
    except FileNotFoundError:
        return None
    except PermissionError:
        raise BadInput(
            f"{folder / LAST}: Permission denied. Run this with sudo -u healer"
        ) from None
    except OSError as error:
        raise BadInput(f"{folder / LAST}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise BadInput(f"{folder / LAST} cannot be read: {error}") from error


def is_acting(folder: Path) -> bool:
    """Whether an armed healer holds this folder. Not for that healer itself to ask: closing the
    file would drop its lock."""
    with contextlib.suppress(OSError), (folder / "acting.lock").open() as lock:
        try:
            os.lockf(lock.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


def add_level(folder: Folder, new: Level) -> None:
    def period(level: Level) -> tuple[float, float]:
        length = _FINE if level.start > new.start - _FINE_FOR else _COARSE
        return length, level.start // length

    # What lies ahead is from before the clock was set back.
    kept = [each for each in week(folder.path) if new.start - 7 * DAY < each.start <= new.start]
    levels = (_merged(list(alike)) for _, alike in groupby([*kept, new], period))
    _replace(folder, WEEK, {"levels": list(map(astuple, levels))})


def week(folder: Path) -> list[Level]:
    """Oldest first. Nothing depends on it but a chart, so a damaged file counts as an empty one."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return [Level(*map(float, row)) for row in _read(folder / WEEK)["levels"]]
    return []


def unseen(levels: Sequence[Level], since: float) -> list[tuple[float, float]]:
    """The long stretches between two passes that saw the pool."""
    gaps = ((before.end, after.start) for before, after in pairwise(levels))
    return [(start, end) for start, end in gaps if end > since and end - start > _COARSE]


def _merged(levels: Sequence[Level]) -> Level:
    if len(levels) == 1:
        return levels[0]
    # The same cores may be stuck in one pass and out of service in the next.
    stuck, lost = max(each.stuck for each in levels), max(each.stuck + each.out for each in levels)
    end, total = max(each.end for each in levels), max(each.total for each in levels)
    return Level(levels[0].start, end, stuck, lost - stuck, total)


def _read(path: Path) -> dict[str, Any]:
    stored = dict(json.loads(path.read_bytes()))
    if (schema := stored.pop("schema")) != SCHEMA:
        raise ValueError(f"it has format {schema}, from a newer healer")
    return stored


def _replace(folder: Folder, name: str, document: dict[str, Any]) -> None:
    draft = f"{name}.new"
    with folder.writing():
        os.close(folder.open(draft, os.O_WRONLY | os.O_TRUNC))
        folder.append(draft, json.dumps({"schema": SCHEMA, **document}).encode())
        (folder.path / draft).replace(folder.path / name)
