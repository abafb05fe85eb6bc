"""runs/: what each `run` command printed, and how it ended. The files are kept for 30 days."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from dataclasses import dataclass

from healer.model.repairs import REMEMBERED
from healer.model.secrets import redact
from healer.store.folder import Folder

_KEPT, _SHOWN = 1 << 20, 8000  # bytes from the end of the output, in its file and in the record


@dataclass(frozen=True, slots=True)
class Ended:
    status: int | None  # None if it was killed, or never started
    output: str


@contextlib.contextmanager
def files(folder: Folder, name: str) -> Iterator[tuple[int, int]]:
    """For the output and the status. The second stays locked for as long as anybody has it open."""
    with contextlib.ExitStack() as stack:
        flags = os.O_WRONLY | os.O_TRUNC
        output, status = (folder.open(f"runs/{name}.{end}", flags) for end in ("log", "status"))
        stack.callback(os.close, output)
        stack.callback(os.close, status)
        fcntl.flock(status, fcntl.LOCK_EX)
        yield output, status


def result(folder: Folder, name: str) -> Ended | None:
    """None while it runs."""
    log = folder.path / f"runs/{name}.log"
    try:
        with log.with_suffix(".status").open(errors="replace") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            words = file.read().split()
        with log.open("rb") as output:
            size = output.seek(0, os.SEEK_END)
            output.seek(max(0, size - _KEPT))
            tail = output.read(_KEPT)
    except BlockingIOError:
        return None
    except FileNotFoundError:
        return Ended(None, "")
    if size > _KEPT:
        with folder.writing():
            log.write_bytes(tail)
    status = int(words[-1]) if words and words[-1].isdigit() else None
    return Ended(status, redact(tail.decode(errors="replace"))[-_SHOWN:].strip())


def forget_old(folder: Folder, now: float) -> None:
    with folder.writing():
        for path in folder.path.glob("runs/*"):
            if path.stat().st_mtime < now - REMEMBERED:
                path.unlink()
