"""Reading a large audit log quickly: only the records that are wanted are parsed."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import click

from healer.errors import BadInput
from healer.store import audit

Record = dict[str, Any]

_BLOCK = 4 << 20
_SLOW = 32 << 20  # bytes, from which a person is shown a progress bar
_TAIL, _TIME = 1 << 16, re.compile(rb'"time": "([^"]+)", "event"')
_HEAD = 64  # bytes of a file's first record, which hold its random id


class Place(NamedTuple):
    """How far the log has been read. A file is known by its first bytes, since it is renamed."""

    head: str = ""
    offset: int = 0


def has_more(folder: Path, place: Place) -> bool:
    return any(offset < size for _, _, offset, size in _unread(folder, place))


def read_on(
    folder: Path, place: Place, since: float, *, progress: bool = False
) -> Iterator[tuple[Record, Place]]:
    """The whole lines after `place`, each with the place after it."""
    left = [each for each in _unread(folder, place) if _changed(each[0]) >= since]
    with _bar(sum(size - offset for _, _, offset, size in left) * progress) as advance:
        for path, head, offset, _ in left:
            with _opened(path) as file:
                file.seek(offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    advance(len(line))
                    yield audit.parse(line, path.name), Place(head, file.tell())


def _unread(folder: Path, place: Place) -> Iterator[tuple[Path, str, int, int]]:
    """Each file from `place` on: its path, its head, the offset to go on from, and its size."""
    found = []
    for path in reversed(audit.files(folder)):
        with _opened(path) as file:
            head = file.read(_HEAD).hex()
            size = file.seek(0, os.SEEK_END)
        found.append((path, head, place.offset if head == place.head else 0, size))
        if head and head == place.head:
            break
    return reversed(found)


def search(
    folder: Path, pattern: bytes, since: float = 0, *, newest_first: bool = False
) -> Iterator[Record]:
    """The records whose line matches `pattern`, from the files that changed after `since`."""
    paths = [path for path in audit.files(folder) if _changed(path) >= since]
    wanted = re.compile(pattern)
    with _bar(_total(paths)) as advance:
        for path in reversed(paths) if newest_first else paths:
            with _opened(path) as file:
                for block in _blocks(file, backwards=newest_first):
                    lines = list(_matching(block, wanted))
                    for line in reversed(lines) if newest_first else lines:
                        yield audit.parse(line, f"a line of {path.name}")
                    advance(len(block))


def _matching(block: bytes, wanted: re.Pattern[bytes]) -> Iterator[bytes]:
    end = 0
    while end < len(block) and (found := wanted.search(block, end)):
        start = block.rfind(b"\n", 0, found.start()) + 1
        end = block.find(b"\n", found.start()) + 1 or len(block)
        if (line := block[start:end]).strip():
            yield line


def _blocks(file: BinaryIO, *, backwards: bool) -> Iterator[bytes]:
    """Each holds whole lines."""
    size, bounds = file.seek(0, os.SEEK_END), [0]
    while bounds[-1] < size:
        file.seek(bounds[-1] + _BLOCK)
        file.readline()
        bounds.append(min(file.tell(), size))
    spans = list(pairwise(bounds))
    for start, end in reversed(spans) if backwards else spans:
        file.seek(start)
        yield file.read(end - start)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """A file that has just been dropped is an empty one."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except (FileNotFoundError, NotADirectoryError):
            file = stack.enter_context(Path(os.devnull).open("rb"))
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from error
        yield file


def _changed(path: Path) -> float:
    """No record in the file is later than this, even if a copy has lost its date."""
    with _opened(path) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
        times = [os.fstat(file.fileno()).st_mtime]
        for stamp in _TIME.findall(file.read())[-1:]:
            with contextlib.suppress(ValueError):
                times.append(datetime.fromisoformat(stamp.decode()).timestamp() + 1)
    return max(times)


def _total(paths: Sequence[Path]) -> int:
    total = 0
    for path in paths:
        with _opened(path) as file:
            total += os.fstat(file.fileno()).st_size
    return total


@contextlib.contextmanager
def _bar(size: int) -> Iterator[Callable[[int], None]]:
    with click.progressbar(
        length=size,
        label="Reading the audit log",
        file=sys.stderr,
        hidden=size < _SLOW or not sys.stderr.isatty(),
        update_min_steps=_BLOCK,
    ) as bar:
        yield bar.update
