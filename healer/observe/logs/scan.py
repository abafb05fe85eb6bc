"""Log text -> events. One automaton finds the few lines that matter; only those are parsed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

from healer.model import words
from healer.model.events import Event, LogEvent
from healer.observe.logs import headers
from healer.observe.logs.clock import Clock
from healer.observe.logs.messages import MESSAGES, Message

BLOCK = 1 << 18
LONGEST_LINE = 16 << 20
_KEPT = 2000  # characters of one message


class Table:
    """Messages, compiled."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._rows = [(message, re.compile(message.pattern)) for message in messages]
        rows = defaultdict(set)
        for index, message in enumerate(messages):
            rows[message.literal].add(index)
            rows[re.sub(r"\s+", " ", message.literal)].add(index)
        self._rows_of = list(rows.values())
        literals = [literal.encode() for literal in rows]
        self.find = BytesAhoCorasick(
            literals, implementation=Implementation.DFA
        ).find_matches_as_indexes

    def match(self, text: str, daemon: str = "") -> tuple[Message, re.Match[str]] | None:
        """The first row that fits; where daemons share a wording, this daemon's."""
        hits = self.find(f" {text} ".encode(errors="replace"), overlapping=True)
        if not hits:
            return None
        other = None
        for index in sorted({index for hit in hits for index in self._rows_of[hit[0]]}):
            message, pattern = self._rows[index]
            if found := pattern.match(text):
                if not daemon or message.daemon in ("", daemon):
                    return message, found
                other = other or (message, found)
        return other


@cache
def table() -> Table:
    return Table(MESSAGES)


def tidy(message: str) -> str:
    """A message as the table's patterns expect it, and as it may be shown."""
    return words.redact(" ".join(message[: 2 * _KEPT].split()))[:_KEPT]


class Scanner:
    """Reads one log, a block of whole lines at a time."""

    def __init__(
        self, log: str, clock: Clock, daemon: str = "", host: str = "", *, merged: bool = False
    ) -> None:
        """`merged`: another daemon's log may follow in the same file."""
        self.log, self.clock, self.daemon, self.host = log, clock, daemon, host
        self._merged = merged
        self.lines = 0

    def scan(self, block: bytes) -> Iterator[LogEvent]:
        counted = end = 0
        for _, hit, _ in table().find(block):
            if hit < end:
                continue
            start = block.rfind(b"\n", 0, hit) + 1
            end = block.find(b"\n", hit) + 1 or len(block)
            self.lines += block.count(b"\n", counted, start)
            counted = start
            line = headers.parse(block[start:end].decode(errors="replace"))
            time = self.clock.time(line.stamp) if line and line.stamp else None
            if line and time is not None and (event := self.event(line, time, self.lines + 1)):
                if self._merged:
                    self.daemon = event.daemon
                yield event
        self.lines += block.count(b"\n", counted)

    def event(self, line: headers.Line, time: float, number: int) -> LogEvent | None:
        text, writer = tidy(line.message), line.daemon or self.daemon
        known = table().match(text, writer)
        if known is None:
            return None
        message, found = known
        fields = line.fields | {name: value for name, value in found.groupdict().items() if value}
        if message.harmless:
            fields["why"] = message.harmless
        daemon, host = line.daemon or message.daemon or writer, line.host or self.host
        if not daemon and message.event is Event.FATAL:  # it names its source file
            daemon = headers.daemon_of(text.partition(" in file ")[2])
        return LogEvent(time, message.event, daemon, host, self.log, number, text, fields)

    def last_stamp(self, block: bytes) -> re.Match[str] | None:
        """That of a block's last line, whether or not its message is known."""
        lines = block[-4096:].decode(errors="replace").split("\n")[len(block) > 4096 :]
        stamps = (line.stamp for text in reversed(lines) if (line := headers.parse(text)))
        return next(stamps, None)
