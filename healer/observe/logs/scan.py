"""Log text -> events. One automaton finds the few lines that matter; only those are parsed.

A line matters if the catalogue knows it, or if it reads like an error.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from healer import catalogue
from healer.catalogue import reasons
from healer.catalogue.recognise import Found, Recogniser, is_alarming
from healer.model.events import Event, LogEvent
from healer.model.secrets import redact
from healer.observe.logs import headers
from healer.observe.logs.clock import Clock

BLOCK = 1 << 18
LONGEST_LINE = 16 << 20
_KEPT = 2000  # characters of one message
_PREFIX = 10  # characters, such as a host's name before a line with no time stamp
_TELLING = 30  # fixed characters of a wording, which no other message holds by chance
# Old releases name the file of an error without its folder.
_SOURCES = {
    "schedd": r"^(?:schedd|qmgmt|dedicated_scheduler)",
    "shadow": r"^(?:NTreceivers|pseudo_ops|remoteresource|baseshadow|shadow)",
    "starter": r"^(?:jic_|os_proc|vanilla_proc|baseStarter|starter)",
    "startd": r"^(?:Res(?:ource|Mgr|State|Attributes)|startd|claim\.|Starter)",
    "negotiator": r"^(?:matchmaker|Accountant)",
    "collector": r"^collector",
    "master": r"^master",
}
# The schedd starts DAGMan under another name, so in a stack dump only its functions show it.
_DAGMANS_CODE = re.compile(r"_ZNK?(?:3Dag|6Dagman)\d|_Z18condor_event_timer|Dag(?:man)?::")
# What word processors and web pages make of quotes and dashes.
_TYPEWRITTEN = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u2013\u2212\u2014", '"""\'\'-- ')
_LOOK_BACK = 8192  # bytes, for the time of a line that has none


@cache
def shipped() -> Recogniser:
    """For a reader that is given no site's catalogue."""
    return Recogniser(catalogue.load())


def tidy(message: str) -> str:
    """A message as the catalogue's wordings expect it, and as it may be shown."""
    text = message[: 2 * _KEPT]
    text = text if text.isascii() else text.translate(_TYPEWRITTEN)
    return redact(" ".join(text.split()))[:_KEPT]


class Scanner:
    """Reads one log, a block of whole lines at a time."""

    def __init__(
        self,
        known: Recogniser,
        log: str,
        clock: Clock,
        daemon: str = "",
        host: str = "",
        *,
        merged: bool = False,
    ) -> None:
        """`merged`: another daemon's log may follow in the same file."""
        self.known, self.log, self.clock, self.daemon, self.host = known, log, clock, daemon, host
        self._merged = merged
        self.lines = 0

    def scan(self, block: bytes) -> Iterator[LogEvent]:
        counted = end = 0
        for _, hit, _ in self.known.places(block):
            if hit < end:
                continue
            start = block.rfind(b"\n", 0, hit) + 1
            end = block.find(b"\n", hit) + 1 or len(block)
            self.lines += block.count(b"\n", counted, start)
            counted = start
            if event := self._event_at(block, start, end):
                if self._merged:
                    self.daemon = event.daemon
                yield event
        self.lines += block.count(b"\n", counted)

    def _event_at(self, block: bytes, start: int, end: int) -> LogEvent | None:
        text = block[start:end].decode(errors="replace")
        if line := headers.parse(text):
            time = self.clock.time(line.stamp) if line.stamp else None
            return None if time is None else self.event(line, time, self.lines + 1)
        # Of the lines with no header, only a dying daemon's and an error stack's are messages.
        dying = "[0x" in text or text.startswith(("Stack dump", "Caught signal"))
        if not dying and not reasons.OWN_ERROR.match(text):
            return None
        stamp = self.last_stamp(block[max(0, start - _LOOK_BACK) : start], _LOOK_BACK)
        time = self.clock.time(stamp) if stamp else self.clock.last
        return self.event(headers.headless(text), time, self.lines + 1) if time else None

    def event(self, line: headers.Line, time: float, number: int) -> LogEvent | None:
        """None for a line that the catalogue lacks, and that reads like no error."""
        text, writer = tidy(line.message), line.daemon or self.daemon
        found = self.known.recognise(text, writer)
        kept = reasons.without_owners_words(text)
        if kept != text and not self._has_known_reason(text, found):
            text, found = kept, self.known.recognise(kept, writer)
        if found and _is_in_passing(found[0], text):
            return None
        joined = next((each for each in found if each.entry.event), None)
        if joined:
            event, fields = joined.entry.event or Event.KNOWN, joined.fields
            writer = line.daemon or joined.entry.daemon or writer
        elif found and found[0].match:
            event = Event.HARMLESS if found[0].entry.harmless else Event.KNOWN
            fields = found[0].fields
        elif is_alarming(text):
            event, fields = Event.UNKNOWN, {}
        else:
            return None
        names = tuple(each.entry.name for each in found)
        daemon = writer or _writer(text, found)
        host = fields.get("on_host") or line.host or self.host
        fields = line.fields | fields
        return LogEvent(time, event, daemon, host, self.log, number, text, fields, entries=names)

    def _has_known_reason(self, text: str, found: list[Found]) -> bool:
        """A site's policy has wordings of its own. They count unless a code names the owner."""
        entries = [each.entry for each in found if each.match]
        if not reasons.has_code(text):
            entries += self.known.refinements(entries, text)
        return any(entry.kind and not entry.vague for entry in entries)

    def last_stamp(self, block: bytes, within: int = 4096) -> re.Match[str] | None:
        """That of a block's last line, whether or not its message is known."""
        lines = block[-within:].decode(errors="replace").split("\n")[len(block) > within :]
        stamps = (line.stamp for text in reversed(lines) if (line := headers.parse(text)))
        return next(stamps, None)


def _is_in_passing(first: Found, text: str) -> bool:
    """A few words of a trouble, in the middle of a line that reports none."""
    inside = first.match is not None and first.match.start() > _PREFIX and first.weight < _TELLING
    return inside and bool(first.entry.kind) and not is_alarming(text)


def _writer(text: str, found: list[Found]) -> str:
    """Who wrote a message, if it shows that itself."""
    if any(each.entry.event is Event.FATAL for each in found):  # it names its source file
        inner = (each.entry.daemon for each in found if each.match and each.match.start() == 7)
        source = text.partition(" in file ")[2]
        by_file = (daemon for daemon, files in _SOURCES.items() if re.search(files, source))
        return headers.daemon_of(source) or next(by_file, "") or next(inner, "")
    if found and found[0].entry.event is Event.STACK_FRAME:
        by_class = "dagman" if _DAGMANS_CODE.match(found[0].fields.get("symbol", "")) else ""
        return headers.daemon_of(found[0].fields.get("file", "")) or by_class
    if found and "program" in found[0].fields:
        return headers.daemon_of(found[0].fields["program"]) or "tool"
    return found[0].entry.daemon if found and found[0].opens else ""
