"""What one line says: its entries, the entry that names its cause, and the values in it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from healer.catalogue import reasons
from healer.catalogue.recognise import find, holds
from healer.model.entries import Entry
from healer.model.events import LogEvent

STARTING = "starting"  # the `phase` of an event that befell a job before its program began

_IN_ANY_LINE = {
    "path": re.compile(r"(?:(?<![\w:/>])/|\b[A-Za-z]:\\)[\w.@+-]+(?:[/\\][\w.@+-]*[\w@+-])*"),
    "knob": re.compile(r"\b(?!DC_|CONDOR_)[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b"),
    "address": re.compile(r"<[^\s<>?]+:(?!0\b)\d+[^\s<>]*>"),  # nothing listens at port 0
    "slot": re.compile(r"\b(?:slot(?:_\w+_)?|vm|glidein_)\d+(?:_\d+)*@[\w.@-]*\w"),
}
_JOB = re.compile(r"\d+\.\d+")


def job_of(line: LogEvent) -> str:
    """Empty if the line names none, or if its sender put a word in place of the id."""
    job = line.fields.get("job", "")
    return job if _JOB.fullmatch(job) else ""


def values(entry: Entry, line: LogEvent) -> dict[str, str]:
    """What the entry's wording names, and what can be seen in any line."""
    text = line.text.partition('" at line ')[0].lstrip('"').removeprefix('ERROR "')
    seen = {name: found[0] for name, form in _IN_ANY_LINE.items() if (found := form.search(text))}
    reason = reasons.innermost(text)
    if inner := _IN_ANY_LINE["path"].search(reason):  # a wrapper may name a file of its own
        seen["path"] = inner[0]
    seen |= {"text": text, "daemon": line.daemon, "DAEMON": line.daemon.upper()}
    seen["methods"] = ", ".join(reasons.methods(text))
    worded = find(entry, text)
    seen |= {**line.fields, **(worded.fields if worded else {}), "job": job_of(line)}
    seen["reason"] = reason or seen.get("reason", "")
    seen["folder"] = re.sub(r"[/\\]?[^/\\]*$", "", seen.get("path", ""))
    return {name: value for name, value in seen.items() if value}


def unknown_reason(text: str, entries: Iterable[Entry]) -> str:
    """What a message's reason says beyond the words of these entries."""
    entries = list(entries)
    reason = reasons.innermost(text) or _after_wording(text, entries[0])
    for entry in entries:
        if (found := find(entry, reason)) and found.opens and found.match and not found.fields:
            reason = reason[found.match.end() :].lstrip(" .:|")
            reason = re.sub(r"^-?\d+:(?=[A-Za-z])", "", reason)  # the code of a stack's item
    return reason if " " in reason else ""


def _after_wording(text: str, entry: Entry) -> str:
    """What follows the entry's own sentence on the same line."""
    found = find(entry, text)
    rest = text[found.match.end() :] if found and found.match else ""
    return rest.lstrip(".: ").removeprefix("ERROR: ") if rest.startswith((".", ":")) else ""


def _only_explains_errno(entry: Entry) -> bool:
    return not entry.kind and any(code.startswith("errno:") for code in entry.code)


class Meanings:
    """The entries of one catalogue, as they apply to lines."""

    def __init__(self, catalogue: Mapping[str, Entry]) -> None:
        self.catalogue = catalogue
        self._refinements = defaultdict(list)
        for entry in catalogue.values():
            for name in entry.refines:
                self._refinements[name].append(entry)
        self._candidates: dict[tuple[str, ...], list[Entry]] = {}

    def all_in(self, line: LogEvent) -> list[Entry]:
        """The outermost first, and codes last. A refinement comes before what it refines."""
        if (entries := self._candidates.get(line.entries)) is None:
            entries = self._candidates[line.entries] = self._find_candidates(line.entries)
        if not any(entry.refines for entry in entries):
            return entries
        fields = {**line.fields, "daemon": line.daemon, "log": line.log, "text": line.text}
        entries = [entry for entry in entries if not entry.refines or holds(entry, fields)]
        beaten = {name for entry in entries for name in entry.instead_of}
        return [entry for entry in entries if entry.name not in beaten]

    def telling(self, line: LogEvent) -> list[Entry]:
        """Those that say what the line means, as markers do not."""
        return [entry for entry in self.all_in(line) if entry.means or entry.harmless]

    def cause(self, line: LogEvent, rank: Callable[[Entry], tuple[int, ...]]) -> Entry | None:
        """The trouble with the lowest rank, and of equals the innermost. Else the best detail."""
        entries = self.telling(line)
        if entries and (entries[0].harmless or entries[0].note) and not entries[0].vague:
            return entries[0]
        worded = [entry for entry in entries if not entry.code or find(entry, line.text)]
        # Each wrapper stands before its reason. Refinements and codes keep their own order.
        inner = [entry for entry in reversed(worded) if not entry.is_joined]
        if troubles := [entry for entry in (*inner, *entries) if entry.kind or entry.note]:
            return min(troubles, key=rank)
        return min(entries, key=lambda entry: (not entry.alone, entry.vague), default=None)

    def _find_candidates(self, names: tuple[str, ...]) -> list[Entry]:
        known = (name for name in names if name in self.catalogue)
        entries = [e for name in known for e in (*self._refinements[name], self.catalogue[name])]
        beaten = {name for entry in entries if not entry.refines for name in entry.instead_of}
        if any(entry.relays for entry in entries):
            beaten |= {entry.name for entry in entries if _only_explains_errno(entry)}
        return [entry for entry in entries if entry.name not in beaten]
