"""Undoes what mail programs, terminals and other programs do to pasted output."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from healer.observe.logs import headers

_QUOTE = re.compile(r"(?:[ \t\xa0]*(?:>|\|(?= )))+ ?")
_GLUED = re.compile(
    r"(?<!touched )(?<!/)(?=(\d\d?/\d\d?(?:/\d\d)?) \d\d:\d\d:\d\d(?:\.\d+)?(?!\S))"
)
_SPLIT_STAMP = re.compile(r" (\d\d?/\d\d?(?:/\d\d)?) ?\n([> ]*)(?=\d\d:\d\d:\d\d\b)")
# Of a line that is set as code, or is the first or last of such lines.
_AS_CODE = re.compile(r"`[^`]+`?|[^`]+`")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_NOT_WRAPPED = re.compile(
    r"\s*(?:[A-Za-z_]\w* = \S+$|[$#%] |==> |```|[-=_*~.]{2,}\s*$"
    r"|[\[<(]+(?:\.\.\.|snip)|\S+@\S+[$#] )"
)
_PERSONAL = re.compile(r"\b(?:I|[Ww]e|[Mm]y|[Oo]ur) (?:see|saw|get|got|never|keep|think)\b")
_PROSE = re.compile(
    r"\?(?:\s|$)|\b(?:I|[Ww]e|[Mm]y|[Oo]ur|[Tt]hanks?|[Rr]egards|[Cc]heers|please)(?=[ ,'!]|$)"
    r"(?! am acting)|^\s*(?:Please|The|This|These|That|Then|And|But|So|Here|On|In|As|It|If"
    r"|Any|After|Also|Note|Now|When|While|From|Is|Does|Hi|Best|There|They|Since|Because"
    r"|(?:[A-Z][a-z]+ly|However|Furthermore|Moreover|Also|Instead|Otherwise|Therefore)(?=,))[ ,]"
)
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\|\\\\\w+\\")
_ATTRIBUTE = re.compile(r'\s*(?:\w+ = |"\w+": )')  # of an ad, where the escapes must stay
_NARROWEST = 40
_TERMINALS = (80, 100, 120, 132)


@dataclass(slots=True)
class Row:
    number: int
    text: str  # without its quote marks
    indent: int  # the width of those marks
    width: int  # of the line up to this row's end
    header: headers.Line | None

    @property
    def blank(self) -> bool:
        return not self.text.strip()


def rows(text: str, first: int) -> list[Row]:
    """The lines of a block, numbered from `first`, unquoted and single-spaced."""
    found: list[Row] = []
    date = ""  # of this paragraph's last log line
    text = _SPLIT_STAMP.sub(r" \n\2\1 ", text)
    for number, line in enumerate(text.removesuffix("\n").split("\n"), first):
        line = _uncoloured(line).replace("\xa0", " ").replace("\0", "").lstrip("\ufeff")
        line = line.strip("`") if _AS_CODE.fullmatch(line) else line
        width = indent = quote.end() if (quote := _QUOTE.match(line)) else 0
        date = date if line[indent:].strip() else ""
        for part in (p for text in _unescaped(line[indent:]) for p in _unglued(text, date)):
            width += len(part)
            found.append(row := Row(number, part, indent, width, headers.parse(part)))
            date = row.header.stamp["date"] if row.header and row.header.stamp else date
    filled = [not row.blank for row in found]
    if sum(a and b for a, b in pairwise(filled)) * 10 >= sum(filled):
        return found
    runs = (list(run) for _, run in groupby(found, key=lambda row: row.blank))
    return [row for run in runs for row in run[run[0].blank :]]


def _unescaped(line: str) -> list[str]:
    """The lines of a tool's output that another program has quoted as one string."""
    if "\\n" not in line or _WINDOWS_PATH.search(line) or _ATTRIBUTE.match(line):
        return [line]
    plain = re.sub(r"\\+(['\"])", r"\1", re.sub(r"\\+[tr]", " ", line))
    return re.split(r"\\+n", plain)


def _uncoloured(line: str) -> str:
    """grep --color marks its prefix and its matches. Any other escape stays, as text."""
    return _COLOURS.sub("", line) if "\x1b[K" in line else line


def _unglued(line: str, date: str) -> list[str]:
    """Log lines that lost the line ends between them."""
    stamps = list(_GLUED.finditer(line)) if "/" in line else []
    if not stamps:
        return [line]
    own = headers.parse(line)
    if own and own.stamp and own.stamp.start("date") == stamps[0].start():
        date = own.stamp["date"]
        stamps = [found for found in stamps if found.start() > own.stamp.end()]
    cuts = [found.start() for found in stamps if found[1] == date]
    return [line[start:end] for start, end in pairwise([0, *cuts, len(line)])]


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(text))


def is_personal(text: str) -> bool:
    """Surely the writer's: HTCondor's messages may well ask a question, or begin with "The"."""
    return bool(_PERSONAL.search(text))


class Wrapping:
    """How the lines of one paragraph were broken."""

    def __init__(self, paragraph: Sequence[Row]) -> None:
        stamped = [row for row in paragraph if row.header]
        broken = [a for a, b in pairwise(paragraph) if a.header and not b.header]
        # A single long word, such as an address, runs over any margin.
        self._width = max((_margin(row) for row in stamped), default=0)
        widths = {row.width for row in broken if not row.text.endswith(" ")}
        longest = max((row.width for row in paragraph), default=0)
        exact = bool(widths) and min(widths) >= longest - 1
        unlike = len({row.text[-12:] for row in broken}) > 3
        self._cut = longest if exact and (longest in _TERMINALS or unlike) else 0

    def continues(self, row: Row, following: Row) -> bool:
        """Would the next line's first word have fitted on this one?"""
        if not may_continue(following):
            return False
        needed = row.width + 1 + len(following.text.split(None, 1)[0])
        return row.text.endswith(" ") or needed > max(_NARROWEST, self._width - 8)

    def joined(self, parts: Sequence[Row]) -> Iterator[str]:
        """The ways to put a message together again, the likeliest first."""
        by_words, by_column = parts[0].text, parts[0].text
        for before, row in pairwise(parts):
            in_address = re.search(r"<[^\s<>]+$", by_words) and re.match(r"[^\s<>]*>", row.text)
            by_words += row.text if in_address else f" {row.text}"
            by_column += f" {row.text}" if before.width < self._cut else row.text
        yield from (by_column, by_words) if self._cut else (by_words, by_column)


def may_continue(row: Row) -> bool:
    return not (row.header or row.blank or _NOT_WRAPPED.match(row.text) or is_prose(row.text))


def _margin(row: Row) -> int:
    text = row.text.rstrip()
    last = len(text) - text.rfind(" ")
    return row.width - (last if last > 30 else 0)
