"""Follows this host's logs from pass to pass, losing and repeating nothing."""

import os
import re
import stat
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from healer.catalogue.recognise import Recogniser
from healer.model.events import Event, LogEvent
from healer.model.findings import Unread
from healer.model.probes import Failure
from healer.model.words import HOUR
from healer.observe.logs.clock import Clock
from healer.observe.logs.scan import BLOCK, LONGEST_LINE, Scanner, shipped
from healer.observe.logs.window import Window

WINDOW = 2 * HOUR
LOOK_BACK = 12 << 20  # bytes of each log; by default one rotates at 10 MB
_COUNTED = 256 << 20  # bytes that are read merely to number the lines
_ROTATED = r"[.-](?:old|\d{8}T\d{6}|\d{1,8})"


@dataclass(frozen=True, slots=True)
class Followed:
    events: tuple[LogEvent, ...]
    logs: frozenset[str]
    unread: tuple[Unread, ...]


class Follower:
    def __init__(self) -> None:
        self._logs: dict[tuple[str, Path], _Log] = {}
        self._match_log: _Log | None = None

    def read(
        self, paths: Mapping[str, Path], host: str, now: float, known: Recogniser | None = None
    ) -> Followed:
        """The trailing window of each daemon's log. The first call looks back."""
        self._known = known or shipped()
        self._logs = {
            key: self._logs.get(key) or _Log(self._known, *key, host) for key in paths.items()
        }
        logs, unread = set(), []
        for (daemon, path), log in self._logs.items():
            try:
                log.advance(now)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                unread.append(_unreadable(daemon, path, error))
            else:
                if log.legible:
                    logs.add(daemon)
                else:
                    text = f"{path} has no time stamps that healer knows: unset DEBUG_TIME_FORMAT."
                    unread.append(Unread(f"log:{daemon}", Failure.ERROR, text))
            log.window.forget(before=now - WINDOW)
        events = tuple(event for log in self._logs.values() for event in log.window.events)
        if "negotiator" in logs:
            events += self._matches(paths["negotiator"].with_name("MatchLog"), events, host, now)
        return Followed(events, frozenset(logs), tuple(unread))

    def _matches(
        self, path: Path, events: tuple[LogEvent, ...], host: str, now: float
    ) -> tuple[LogEvent, ...]:
        """A site that sets NEGOTIATOR_DEBUG loses D_MATCH with it, and only MatchLog has those."""
        verdicts = (e.time for e in reversed(events) if e.event in (Event.MATCHED, Event.REJECTED))
        last = next(verdicts, 0)
        self._match_log = log = self._match_log or _Log(self._known, "negotiator", path, host)
        with suppress(OSError):
            if path.stat().st_mtime > last + 2:
                log.advance(now)
        log.window.forget(before=max(now - WINDOW, last + 2))
        return tuple(log.window.events)


def _unreadable(daemon: str, path: Path, error: OSError) -> Unread:
    text = f"Cannot read {path}: {error.strerror}."
    if isinstance(error, PermissionError):
        fix = "Run healer as the condor account, or give its account read access to that log."
        return Unread(f"log:{daemon}", Failure.DENIED, f"{text} {fix}")
    return Unread(f"log:{daemon}", Failure.ERROR, f"{text} Check {daemon.upper()}_LOG.")


class _File:
    """An open log. Held open, it can be finished even after two rotations have deleted it."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self.fd)
        self.offset = self.lines = 0
        self._tail = b""  # what was read last: if it is no longer there, the file was truncated

    @property
    def status(self) -> os.stat_result:
        return os.fstat(self.fd)

    @property
    def intact(self) -> bool:
        """Not truncated since the last reading. If it was empty then, that cannot be told."""
        return self.continues(self) if self.offset else self.status.st_nlink == 0

    def continues(self, other: "_File") -> bool:
        return os.pread(self.fd, len(other._tail), other.offset - len(other._tail)) == other._tail

    def skip(self, size: int) -> None:
        """To the first line that starts at or after this offset."""
        self.offset = size + os.pread(self.fd, BLOCK, size - 1).find(b"\n")
        if size > _COUNTED:
            self.name = f"{self.name}+{self.offset}"
            return
        for start in range(0, self.offset, BLOCK):
            self.lines += os.pread(self.fd, min(BLOCK, self.offset - start), start).count(b"\n")

    def blocks(self, finished: bool) -> Iterator[bytes]:
        """Whole lines, up to the present end. A line still being written waits for next time."""
        size = self.status.st_size
        while self.offset < size:
            data = os.pread(self.fd, BLOCK, self.offset)
            if b"\n" not in data and len(data) == BLOCK:
                data = os.pread(self.fd, LONGEST_LINE, self.offset)
            whole = data.rfind(b"\n") + 1 or (finished or len(data) == LONGEST_LINE) * len(data)
            if not whole:
                return
            self.offset += whole
            self._tail = data[max(0, whole - 256) : whole]
            yield data[:whole]


class _Log:
    def __init__(self, known: Recogniser, daemon: str, path: Path, host: str) -> None:
        self.window = Window()
        self.legible = True
        self._path = path
        self._scanner = Scanner(known, path.name, Clock(0, recent=True), daemon, host)
        self._file: _File | None = None
        self._finished: set[tuple[int, int]] = set()  # rotated files: inode and time of writing

    def advance(self, now: float) -> None:
        last = self._file
        if last and last.intact:
            self._read(last)
        if not stat.S_ISREG(self._path.stat().st_mode):  # /dev/null, or a container's stdout
            raise FileNotFoundError
        current = _File(self._path)
        if last and os.path.samestat(last.status, current.status) and last.intact:
            return
        rotated = self._rotated(current)
        if last is None:
            files = _look_back([*rotated, current], now)
        else:
            files = [*self._missed(last, rotated), current]
        for file in files:
            self._read(file, finished=file is not current)
        self._file = current
        self._finished = {(file.status.st_ino, file.status.st_mtime_ns) for file in rotated}

    def _missed(self, last: _File, rotated: list[_File]) -> Iterator[_File]:
        truncated = not last.intact
        if not truncated:
            yield last
        for file in rotated:
            status = file.status
            if (status.st_ino, status.st_mtime_ns) in self._finished:
                continue
            if truncated and file.continues(last):  # logrotate's copytruncate
                file.offset, file.lines = last.offset, last.lines
            if truncated or not os.path.samestat(status, last.status):
                yield file

    def _rotated(self, current: _File) -> list[_File]:
        """Oldest first."""
        pattern, files = re.compile(re.escape(self._path.name) + _ROTATED), []
        with suppress(OSError):
            for path in filter(
                lambda path: pattern.fullmatch(path.name), self._path.parent.iterdir()
            ):
                with suppress(OSError):
                    files += [_File(path)] if path.is_file() else []
        files = [file for file in files if not os.path.samestat(file.status, current.status)]
        return sorted(files, key=lambda file: (file.status.st_mtime_ns, file.name))

    def _read(self, file: _File, finished: bool = False) -> None:
        scanner, written = self._scanner, file.status.st_mtime
        scanner.log, scanner.lines, scanner.clock.written = file.name, file.lines, written
        for block in file.blocks(finished):
            if file.lines == 0 or not self.legible:
                self.legible = any(scanner.last_stamp(part) for part in (block[:4096], block))
            self.window.extend(scanner.scan(block))
            file.lines = scanner.lines
        scanner.clock.passed(written)


def _look_back(files: list[_File], now: float) -> list[_File]:
    chosen: list[_File] = []
    room = LOOK_BACK
    for file in reversed(files):
        size = file.status.st_size
        if room <= 0 or (chosen and file.status.st_mtime < now - WINDOW):
            break
        if size > room:
            file.skip(size - room)
        room -= size
        chosen.append(file)
    return chosen[::-1]
