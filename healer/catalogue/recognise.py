"""Which entries a message holds. One automaton finds the candidates, and only those are tried."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from healer.catalogue import formats, reasons
from healer.model.entries import Entry

_ANYWHERE = 12  # fixed characters; a shorter wording counts only at the start of a message
_SEARCHED = 24  # characters of a literal; more would only make the automaton larger
_WORTH_A_DFA = 24 << 20  # bytes; it searches faster, but takes a tenth of a second to build

# What makes a line an error, if no entry says otherwise: one of these, as a word of its own.
_STEMS = (
    *("error", "fail", "can't", "cant ", "cannot", "can not ", "could not", "couldn't"),
    *("unable to", "denied", "refused", "refusing", "rejecting", "timed out", "giving up"),
    *("invalid", "illegal", "malformed", "corrupt", "violation", "unexpected", "unrecognized"),
    *("abort", "fatal", "exception", "died", "crashed", "segfault", "segmentation fault"),
    *("no such", "not found", "not allowed", "not authorized", "not supported", "unsupported"),
    *("too long", "too large", "too many", "too old", "warning"),
    *("wrong", "incorrect", "mismatch", "do not match", "inconsistent", "inconsistency"),
    *("missing", "insufficient", "not enough", "exceeds", "exceeded", "overflow", "problem"),
    *("not valid", "not permitted", "not responding", "unreachable", "garbage", "panic"),
)
_ALARMING = re.compile(
    rf"(?i)(?<![\w/.=\"-])(?:{'|'.join(map(str.strip, _STEMS))})(?:ed|ing|ly|ure|(?<=fail)s)?"
    r"(?![\w/-]|\.\w| ?[=:] ?(?:0|false)\b(?![.:]\w)| file\b)"
)
# A stray mark, or a name such as a site gives its slots, before a message's first word.
_PREAMBLE = re.compile(r"[^\w<]{1,4}(?=\w)|[\w.@-]{1,80}: ")
# Another program's line, which that program itself calls no error.
_INFORMATIVE = re.compile(r"\S{0,40}(?: -)? ?\b(?:INFO|DEBUG)\b")
# Windows has numbers of its own for errors.
_ON_WINDOWS = re.compile(r"\b[A-Za-z]:\\|\.exe\b")
_VARIABLE = re.compile(r"<[^<>]*>|\"[^\"]*\"|(?<!\w)'[^']*'|\S*[\d/\\@]\S*|\w+(?:\.[\w-]+)+")

_HTTP_STATUS = r".*?(?:returned|HTTP|status|code|:) ([45]\d\d)\b(?![.:]\d)"
# Where codes stand in a message, by the text that such a message holds.
_CODES = {
    ":": (re.compile(r"\b([A-Z][A-Z_]+):(\d+)"), "{0}:{1}"),
    "rrno": (re.compile(r"[Ee]rrno\W{0,4}(\d+)"), "errno:{0}"),
    "FILETRANSFER": (re.compile(f"FILETRANSFER{_HTTP_STATUS}"), "http:{0}"),
    "files failure": (re.compile(f"files failure{_HTTP_STATUS}"), "http:{0}"),
    "signal ": (re.compile(r"(?:[Cc]aught|died (?:on|due to|with)) signal (\d+)"), "signal:{0}"),
    "(pid ": (re.compile(r"^The \S+ \(pid \d+\) exited with status (\d+)"), "daemon:{0}"),
    "Shadow pid": (re.compile(r"^Shadow pid .* exited with status (\d+)"), "shadow:{0}"),
    "SHADOW)": (re.compile(r"EXITING WITH STATUS (\d+)"), "shadow:{0}"),
    "Starter pid": (re.compile(r"^Starter pid \d+ exited with status (\d+)"), "starter:{0}"),
    "Process exited": (re.compile(r", status=(\d+)"), "job:{0}"),
    "(return value ": (re.compile(r"\(return value (\d+)\)"), "job:{0}"),
    "job proc (": (re.compile(r"\) failed with status (\d+)"), "job:{0}"),
    "ode ": (re.compile(r"(?:was held.* [Cc]ode|Hold state \(code|\bCode(?= \d+ Subcode))"
                        r" (\d+)(?:,| Subcode |)(-?\d*)"),
             "hold:{0}/{1} hold:{0}"),
}  # fmt: skip


class Found(NamedTuple):
    """An entry in a message."""

    entry: Entry
    match: re.Match[str] | None  # None for a code
    weight: int = 0  # the fixed characters of the wording that matched

    @property
    def fields(self) -> dict[str, str]:
        named = self.match.groupdict() if self.match else {}
        return {name: value for name, value in named.items() if value}

    @property
    def opens(self) -> bool:
        """The message begins with the entry's own words."""
        match = self.match
        return match is not None and match.start() == 0 and not match.re.pattern.startswith(".")


def is_alarming(text: str) -> bool:
    """Whether a message reads like an error."""
    alarming = _ALARMING.search(text) or reasons.OWN_ERROR.search(text)
    return bool(alarming) and not _INFORMATIVE.match(text)


def shape(text: str) -> str:
    """A message without its names and numbers, so that its repetitions are equal."""
    return " ".join(_VARIABLE.sub("*", text).split()[:10])


def find(entry: Entry, text: str) -> Found | None:
    """The entry's first wording in a message whose white space is single blanks."""
    for pattern in entry.pattern:
        match = _compiled(pattern).match(text)
        if not match and (preamble := _PREAMBLE.match(text)):
            match = _compiled(pattern).match(text, preamble.end())
        if match:
            return Found(entry, match, len(text) if entry.harmless else 0)
    for wording in () if entry.pattern else entry.wordings:
        literal, weight = _measure(wording)
        if literal in text:
            expression = _compiled(formats.expression(wording))
            if match := expression.search(text) if weight >= _ANYWHERE else expression.match(text):
                return Found(entry, match, weight)
    return None


def holds(entry: Entry, fields: Mapping[str, str]) -> bool:
    """Whether these fields meet the entry's `when`. A field that is missing is empty."""
    return all(_compiled(test).search(fields.get(name, "")) for name, test in entry.when.items())


@cache
def _compiled(expression: str) -> re.Pattern[str]:
    return re.compile(expression)


@cache
def _measure(wording: str) -> tuple[str, int]:
    return formats.literal(wording), sum(map(len, formats.fixed_parts(wording)))


class Recogniser:
    """A catalogue, made ready for searching."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        self._by_code = {code: entry for entry in entries.values() for code in entry.code}
        self._refining = [entry for entry in entries.values() if entry.refines]
        by_literal: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries.values():
            for wording in entry.wordings:
                by_literal[formats.literal(wording)[-_SEARCHED:]].append(entry)
        for stem in _STEMS:
            for spelling in (stem, stem.capitalize(), stem.upper()):
                by_literal.setdefault(spelling, [])
        for code in filter(str.isupper, self._by_code):  # the items of an error stack
            by_literal.setdefault(code[: code.index(":") + 2], [])
        self.literals = list(by_literal)
        self._entries_of = list(by_literal.values())
        self._searched = 0
        self._search = self._automaton(Implementation.ContiguousNFA)

    def places(self, block: bytes) -> list[tuple[int, int, int]]:
        """Where a line may be known, or an error: which literal, its start and its end."""
        before, self._searched = self._searched, self._searched + len(block)
        if before < _WORTH_A_DFA <= self._searched:
            self._search = self._automaton(Implementation.DFA)
        return self._search.find_matches_as_indexes(block)

    def _automaton(self, implementation: Implementation) -> BytesAhoCorasick:
        literals = [literal.encode() for literal in self.literals]
        return BytesAhoCorasick(literals, implementation=implementation)

    def recognise(self, text: str, daemon: str = "") -> list[Found]:
        """The leftmost first, then this daemon's own, then the most exact; codes come last."""
        text = reasons.deciding_part(text)
        hits = self._search.find_matches_as_indexes(text.encode(errors="replace"), overlapping=True)
        candidates = {entry.name: entry for hit in hits for entry in self._entries_of[hit[0]]}
        found = [
            each
            for entry in candidates.values()
            if (each := find(entry, text))
            if not entry.when or holds(entry, {"text": text} | each.fields)
        ]
        if len(found) > 1:
            found.sort(key=lambda each: _precedence(each, daemon))
        if hits or "Subcode" in text:
            names = {each.entry.name for each in found}
            coded = {entry.name: entry for entry in self._coded(text) if entry.name not in names}
            found += [Found(entry, None) for entry in coded.values()]
        return found

    def refinements(self, entries: Iterable[Entry], text: str) -> list[Entry]:
        """Those of these entries that the text alone calls for."""
        names = {entry.name for entry in entries}
        candidates = (entry for entry in self._refining if not names.isdisjoint(entry.refines))
        return [entry for entry in candidates if holds(entry, {"text": text})]

    def _coded(self, text: str) -> Iterator[Entry]:
        for sign, (pattern, form) in _CODES.items():
            if sign == "rrno" and _ON_WINDOWS.search(text):
                continue
            for match in pattern.finditer(text) if sign in text else ():
                codes = form.format(*match.groups()).split()
                yield from (self._by_code[code] for code in codes if code in self._by_code)


def _precedence(found: Found, daemon: str) -> tuple[int, bool, bool, int]:
    assert found.match is not None
    foreign = bool(daemon) and found.entry.daemon not in ("", daemon)
    return found.match.start(), foreign, not found.entry.when, -found.weight
