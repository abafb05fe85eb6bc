"""Paths -> text, in blocks of whole lines. Content says what a file is; names only order them."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from healer.config.files import ENCODINGS
from healer.errors import BadInput
from healer.observe.logs.scan import BLOCK, LONGEST_LINE
from healer.observe.saved import markup

MOST_UNPACKED = 4 << 30
HIGHEST_RATIO = 500  # of unpacked to packed size, beyond the first 64 MB; logs reach about 100
DEEPEST_PACKING = 4
LONGEST_MAIL = 64 << 20
MOST_FILES = 100_000
_PACKINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_BROKEN = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_STAMPED = re.compile(r"\d")
_ROTATION = re.compile(r"(?:[.-](old|\d{8}(?:T\d{6})?)|\.(\d{1,2}))?(?:\.(?:gz|bz2|xz))?$")


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # as it is shown
    path: Path
    given: str  # the argument that led to it
    written: float
    size: int


@dataclass(frozen=True, slots=True)
class Text:
    """One file's content, or that of one member of an archive."""

    name: str
    written: float
    blocks: Iterator[str]


def log_of(name: str) -> str:
    """The name that a log shares with its rotated files."""
    return _ROTATION.sub("", name, count=1)


def sources(paths: Sequence[str | Path], stack: ExitStack) -> list[Source]:
    found: dict[Path, tuple[Path, str]] = {}
    for given in map(str, paths):
        with _explained(given):
            for shown, path in _walk(given, stack):
                found.setdefault(path.resolve(), (shown, given))
                if len(found) > MOST_FILES:
                    raise BadInput(f"{given}: more than {MOST_FILES:,} files; name fewer.")
    folders = [str(shown.absolute().parent) for path, (shown, _) in found.items() if shown == path]
    common = Path(os.path.commonpath(folders or ["/"]))
    listed = []
    for path, (shown, given) in found.items():
        name = shown.relative_to(common) if shown == path else shown
        with _explained(given):
            status = path.stat()
        listed.append(Source(str(name), path, given, status.st_mtime, status.st_size))
    return sorted(listed, key=_oldest_first)


def _walk(given: str, stack: ExitStack) -> Iterator[tuple[Path, Path]]:
    path = Path(given)
    if given != "-" and path.is_dir():
        for folder, _, names in os.walk(path, onerror=_raise):
            inside = (Path(folder, name) for name in names if not name.startswith("."))
            yield from ((file.resolve(),) * 2 for file in inside if file.is_file())
    elif given != "-" and path.is_file():
        yield path.resolve(), path.resolve()
    elif not path.name.startswith("procd_"):  # the procd's pipes, which nothing ever ends
        spool = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        stream = sys.stdin.buffer if given == "-" else stack.enter_context(path.open("rb"))
        unended = 0
        while data := stream.read(BLOCK):
            spool.write(data)
            unended = 0 if b"\n" in data or b"\r" in data else unended + len(data)
            _check(given, spool.tell(), spool.tell(), unended)
        spool.flush()
        yield Path("stdin" if given == "-" else path.name), Path(spool.name)


def _raise(error: OSError) -> None:
    raise error


def _oldest_first(source: Source) -> tuple[str, int, str]:
    rotation = _ROTATION.search(source.name)
    dated, numbered = rotation.groups() if rotation else (None, None)
    return log_of(source.name), -int(numbered or 0), dated or "~"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except _BROKEN as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise BadInput(f"{name}: {cause}.") from error


def _check(name: str, packed: int, unpacked: int, line: int) -> None:
    if line > LONGEST_LINE:
        raise BadInput(f"{name}: a line is longer than the limit of {LONGEST_LINE >> 20} MB.")
    if unpacked > MOST_UNPACKED:
        raise BadInput(f"{name}: more than the limit of {MOST_UNPACKED >> 30} GB; split it.")
    if unpacked > max(64 << 20, packed * HIGHEST_RATIO):
        raise BadInput(
            f"{name}: unpacks to more than the limit of {HIGHEST_RATIO} times its size; "
            "if it is a log, unpack it first."
        )


class Unpacker:
    """The texts in one file. Each must be used before the next is asked for."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._unpacked = self._members = 0
        self._file: IO[bytes] = io.BytesIO()

    @property
    def position(self) -> int:
        return self._file.tell()

    def texts(self) -> Iterator[Text]:
        source = self._source
        with _explained(source.name), source.path.open("rb") as self._file:
            yield from self._texts(source.name, source.written, self._file, 0)

    def _texts(self, name: str, written: float, stream: Any, depth: int) -> Iterator[Text]:
        head = stream.read(1 << 16)
        stream.seek(0)
        self._members += 1
        if depth > DEEPEST_PACKING:
            raise BadInput(f"{name}: packed more than the limit of {DEEPEST_PACKING} times over.")
        if self._members > MOST_FILES:
            raise BadInput(f"{self._source.name}: holds more than {MOST_FILES:,} files.")
        if unpack := next((f for magic, f in _PACKINGS.items() if head.startswith(magic)), None):
            yield from self._texts(name, written, self._tried(name, unpack(stream)), depth + 1)
        elif head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
            for member, changed, content in (_zip if head[:2] == b"PK" else _tar)(stream):
                inner = f"{name}/{member}"
                content = self._tried(inner, content) if head[:2] == b"PK" else content
                yield from self._texts(inner, changed, content, depth + 1)
        elif unwrap := markup.reader_for(head):
            self._unpacked += len(whole := stream.read(LONGEST_MAIL + 1))
            if len(whole) > LONGEST_MAIL:
                limit = f"the limit of {LONGEST_MAIL >> 20} MB"
                raise BadInput(f"{name}: a mail or web page is longer than {limit}.")
            for part, data in unwrap(name, whole):
                yield from self._texts(part, written, io.BytesIO(data), depth + 1)
        else:
            yield Text(name, written, self._blocks(name, head, stream))

    def _tried(self, name: str, stream: Any) -> Any:
        """Unpacking is far quicker than reading, so what swells is measured before it is read."""
        size = 0
        while data := stream.read(1 << 20):
            size += len(data)
            _check(name, self.position, self._unpacked + size, 0)
            if size > 16 << 20 and size < self.position * 50:
                break
        stream.seek(0)
        return stream

    def _blocks(self, name: str, head: bytes, stream: IO[bytes]) -> Iterator[str]:
        guess = from_bytes(head, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
        text = io.TextIOWrapper(stream, guess.encoding if guess else "utf_8", errors="replace")
        rest, counted = "", 0
        with _explained(name):
            while block := text.read(BLOCK):
                self._unpacked += len(block)
                first_end = block.find("\n")
                unended = len(rest) - rest.rfind("\n") + (first_end + 1 or len(block)) - 2
                unpacked = 0 if stream is self._file else self._unpacked
                _check(name, self.position, unpacked, unended)
                block = rest + (block if counted else block.removeprefix("\ufeff"))
                counted += 1
                cut = _cut(block) if len(block) >= BLOCK - 1 else 0  # else the file ends here
                rest = block[cut:]
                if cut:
                    yield block[:cut]
        if rest:
            yield rest


def _cut(block: str) -> int:
    """Where a block may end: between two ads if there are any, else between two lines."""
    after = len(block) - (1 << 16)
    if _STAMPED.match(block, block.rfind("\n", 0, -200) + 1):
        after = len(block)
    starts = (block.rfind(start, after) for start in ("\n\n", "\n{", "\n  {", "\n    {"))
    return next((start for start in starts if start > 0), block.rfind("\n")) + 1


def _tar(stream: IO[bytes]) -> Iterator[tuple[str, float, IO[bytes] | None]]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if member.isfile():
                yield member.name, member.mtime, archive.extractfile(member)


def _zip(stream: IO[bytes]) -> Iterator[tuple[str, float, IO[bytes] | None]]:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            try:
                content = archive.open(member)
            except RuntimeError as error:  # a password, or a method that Python lacks
                raise zipfile.BadZipFile(error) from error
            yield member.filename, time.mktime((*member.date_time, 0, 0, -1)), content
