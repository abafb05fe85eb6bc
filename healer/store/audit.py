"""audit.jsonl: the append-only record, one object a line."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from healer.errors import BadInput
from healer.model.words import stamp
from healer.present.json import dumps
from healer.store.folder import Folder

SCHEMA = 1
NAME = "audit.jsonl"
EVENTS = (
    *("detected", "would-act", "blocked", "intent", "sent", "failed", "withdrawn", "escalated"),
    *("healed", "cleared", "superseded", "undo", "lapsed", "adopted", "amended"),
    *("tested", "delivered", "repair"),
    *("pause", "resume", "silence", "approve"),
    *("rotated", "dropped", "state-rebuilt", "unreadable"),
)
_SEGMENTS = 10
_ALWAYS = ("incident", "policy", "action", "target", "command")


def line(time: float, event: str, actor: str, **fields: Any) -> str:
    head = {"schema": SCHEMA, "id": uuid.uuid4().hex[:12], "time": stamp(time), "event": event}
    record = {**head, **dict.fromkeys(_ALWAYS), "actor": actor, "evidence": [], **fields}
    return dumps(record, indent=None)


def append(folder: Folder, lines: Sequence[str]) -> None:
    """Write those that are not there yet: a crash may have come between writing and noting it."""
    last, whole = _last_line(folder.path / NAME)
    new = lines[lines.index(last) + 1 :] if last in lines else lines
    if new:
        folder.append(NAME, (("" if whole else "\n") + "\n".join(new) + "\n").encode())


def _last_line(path: Path) -> tuple[str, bool]:
    """Also whether the file ends with its line, as it may not after a power cut."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 18)))
            tail = file.read().decode(errors="replace")
    except OSError:
        return "", True
    return tail.rstrip("\n").rpartition("\n")[2], not tail or tail.endswith("\n")


def _older(folder: Path) -> list[Path]:
    return sorted(folder.glob("audit-[0-9]*.jsonl"))


def files(folder: Path) -> list[Path]:
    """Oldest first."""
    return [*_older(folder), folder / NAME]


def rotate(folder: Folder, limit: int, now: float) -> list[str]:
    """Keep the record within `limit`. Returns the lines that say what was moved and dropped."""
    path = folder.path / NAME
    if not path.is_file() or path.stat().st_size < limit / _SEGMENTS:
        return []
    older = _older(folder.path)
    number = int(older[-1].stem.rpartition("-")[2]) + 1 if older else 1
    with folder.writing():
        older.append(path.rename(folder.path / f"audit-{number:06}.jsonl"))
        lines = [line(now, "rotated", "healer", text=f"earlier records are in {older[-1].name}")]
        while len(older) > 1 and sum(old.stat().st_size for old in older) > limit:
            oldest = older.pop(0)
            until = stamp(oldest.stat().st_mtime)
            text = f"{oldest.name}, with the records up to {until}, exceeded audit_limit"
            oldest.unlink()
            lines.append(line(now, "dropped", "healer", text=text))
    return lines


def read(folder: Path) -> Iterator[dict[str, Any]]:
    """Every record, oldest first. A line that is none comes as the event "unreadable"."""
    for path in files(folder):
        try:
            with path.open(errors="replace") as file:
                for number, text in enumerate(file, 1):
                    if text.strip():
                        yield parse(text, f"{path.name}:{number}")
        except FileNotFoundError:
            continue
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from error


def parse(text: str | bytes, place: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    if isinstance(record, dict) and isinstance(record.get("time"), str) and "event" in record:
        return record
    return {"schema": SCHEMA, "time": "", "event": "unreadable", "text": f"{place} is damaged"}
