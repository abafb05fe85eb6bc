"""The state folder itself: its files, its locks and the pause flag."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from healer.errors import StoreError
from healer.model.history import Pause


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._acting: int | None = None

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot write {error.filename or self.path}: {error.strerror}. Without its record "
                "healer sends nothing; mend the folder, or name another with --state-dir"
            ) from error

    def open(self, name: str, flags: int = os.O_RDWR) -> int:
        """What root makes here by hand must stay the service's to write."""
        path = self.path / name
        self.path.mkdir(mode=0o750, parents=True, exist_ok=True)
        if path.parent != self.path and not path.parent.exists():
            path.parent.mkdir(mode=0o750)
            self._hand_over(path.parent)
        new = not path.exists()
        descriptor = os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o640)
        if new:
            self._hand_over(path)
            self.sync(path.parent)
        return descriptor

    def _hand_over(self, path: Path) -> None:
        if os.geteuid() == 0:
            owner = self.path.stat()
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    @staticmethod
    def sync(folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def append(self, name: str, data: bytes) -> None:
        """All of it, on disk, or none."""
        with self.writing(), os.fdopen(self.open(name, os.O_WRONLY | os.O_APPEND), "ab", 0) as file:
            size = os.fstat(file.fileno()).st_size
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    # POSIX locks, because a worker does not inherit them.

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        with self.writing():
            descriptor = self.open(f"{name}.lock")
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def take_turn(self, *, acting: bool) -> bool:
        """False while another process is the acting one. One that acts stays it until it ends."""
        if self._acting is None:
            with self.writing():
                self._acting = self.open("acting.lock")
        try:
            os.lockf(self._acting, os.F_TLOCK if acting else os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return False
        if not acting:
            os.lockf(self._acting, os.F_ULOCK, 0)
        return True

    # A file, so that a worker can read it just before it sends, whatever state the database is in.

    def pause(self, now: float) -> Pause | None:
        try:
            written = json.loads((self.path / "paused").read_text())
            pause = Pause(str(written["actor"]), str(written["reason"]), written.get("until"))
            return pause if pause.until is None or now < pause.until else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, LookupError, TypeError):
            return Pause("someone", f"{self.path / 'paused'} exists, or cannot be read")

    def set_pause(self, pause: Pause | None) -> None:
        with self.writing():
            if pause is None:
                (self.path / "paused").unlink(missing_ok=True)
                return
            os.close(self.open("paused", os.O_WRONLY | os.O_TRUNC))
        self.append("paused", json.dumps({"schema": 1, **asdict(pause)}).encode())
