"""The last week of the audit log, for the live page. Each look reads only the new lines."""

import contextlib
import json
from collections import deque
from datetime import datetime
from pathlib import Path

from healer.model.passes import Happening
from healer.model.words import DAY
from healer.store import audit

_MOST = 200_000
_LEFT_OUT = ("intent", "rotated", "dropped")


class Recent:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: deque[Happening] = deque(maxlen=_MOST)
        self._read: dict[int, int] = {}  # bytes, by inode: a rotation renames the file

    def happenings(self, now: float) -> list[Happening]:
        """Oldest first. A file that cannot be read adds none."""
        since, read = now - 7 * DAY, {}
        for path in audit.files(self._folder):
            with contextlib.suppress(OSError):
                if (found := path.stat()).st_mtime >= since:
                    read[found.st_ino] = self._read_on(path, self._read.get(found.st_ino, 0))
        self._read = read
        return [each for each in self._kept if each.time >= since]

    def _read_on(self, path: Path, place: int) -> int:
        with path.open("rb") as file:
            file.seek(place)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                place += len(line)
                with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._keep(line)
        return place

    def _keep(self, line: bytes) -> None:
        record = json.loads(line)
        if record["event"] not in _LEFT_OUT:
            self._kept.append(
                Happening(
                    datetime.fromisoformat(record["time"]).timestamp(),
                    str(record["event"]),
                    incident=str(record.get("incident") or ""),
                    action=str(record.get("action") or ""),
                    target=str((record.get("target") or {}).get("name", "")),
                    kind=str(record.get("kind") or ""),
                    text=str(record.get("text") or record.get("reason") or "")[:600],
                    hours=float(record.get("idle_core_hours") or 0),
                )
            )
