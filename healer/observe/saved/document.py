"""Reads one saved text, which may be a log, a tool's output, or a mail with some of each."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, takewhile

from healer.catalogue import reasons
from healer.catalogue.recognise import Recogniser, is_alarming
from healer.model.entries import Entry
from healer.model.events import Event, LogEvent
from healer.observe.logs import headers
from healer.observe.logs.clock import Clock
from healer.observe.logs.scan import BLOCK, Scanner, tidy
from healer.observe.logs.window import Window
from healer.observe.saved import ads, mail, outputs, tables
from healer.observe.saved.analyze import Analysis
from healer.observe.saved.excerpts import Excerpts
from healer.observe.saved.inventory import Inventory
from healer.observe.saved.mail import Row
from healer.observe.saved.phases import Phases
from healer.observe.saved.verbatim import SAMPLE, is_verbatim

_VOCABULARY = re.compile(r"(?i:condor)|DaemonCore|ClassAd|SECMAN|\b(?:schedd|startd)\b")
_OWN_FORM = re.compile(r"ERROR[: ]")  # how the tools begin an error
_SUBJECT = re.compile(r"The \w+ ")  # many of HTCondor's own sentences begin like prose
# What an event says of a job's usage.
_USAGE = re.compile(
    r"\s*(?:Usr \d|\(0\) (?:CPU times|Job was not checkpointed)|[\d.]+  -  |Partitionable Res"
    r"|(?:Cpus|Disk|Memory|G[Pp][Uu]s|Io|Time)\w*(?: \(\w+\))? +:"
    r"|\w+(?: \(\w+\))? +:(?: +[\d.]+(?!\S)|\s*$))"  # a resource that the site has named
)
_ASSIGNMENTS = re.compile(r"^([A-Za-z_]\w*) = (.+)", re.MULTILINE)
# How an error begins that has no time stamp: with its word, perhaps after the name of a program.
_ERROR = re.compile(
    r"[\W\d]*(?:\S+: )*(?:ERROR|FATAL|Error|Failed|Can't|Cannot|Could not|Couldn't|Unable|error:"
    r"|WARNING|Warning:|[\w.]+(?:Error|Exception):"
    r"|[A-Z]+:\d+:)|\S*(?:::|\(\))\S* |\S*[a-z]_[a-z]\S*(?::| failed| error)"
)
_WITH_A_TAIL = (
    Event.CONNECT_FAILED,
    Event.DENIED,
    Event.FATAL,
    Event.CHILD_HUNG,
    Event.SIGNAL_CAUGHT,
)
_OF_A_HOLD = (
    *("holdreason", "holdreasoncode", "holdreasonsubcode", "lastholdreason", "jobstatus"),
    *("owner", "clusterid", "procid", "lastremotehost"),
)
_DUMPED_AT = re.compile(r"Stack dump for process \d+ at timestamp ([12]\d{9})\b")
_UNMISTAKABLE = 30  # fixed characters of a wording
_MOST_PARTS = 40  # of one wrapped line


class Document:
    def __init__(
        self, known: Recogniser, name: str, clock: Clock, inventory: Inventory, window: Window
    ) -> None:
        self.latest = self._dumped = 0.0
        self.tally: Counter[str] = Counter()
        self.is_log = False  # it begins as a daemon wrote it
        self.recognised = False
        self._scanner = Scanner(known, name, clock, merged=True)
        self._inventory, self._window = inventory, window
        self._excerpts = Excerpts(headers.daemon_of(name.rpartition("/")[2]))
        self._analysis = Analysis()
        self._holds = Window()
        self._phases = Phases()
        self._ad: ads.Printed | None = None
        self._columns: list[str] = []
        self._after_log_line = False

    def read(self, block: str) -> None:
        """A long log or dump is not read line by line, once its beginning has been."""
        begun = self._scanner.lines > 0
        if not begun:
            first = headers.parse(block.lstrip("\n").partition("\n")[0])
            self.is_log = first is not None
            if self.is_log and len(block) > BLOCK // 2 and (cut := block.find("\n", SAMPLE) + 1):
                self._study(block[:cut])
                block, begun = block[cut:], True
        if begun and self.recognised and is_verbatim(block):
            self._scan(block)
        elif begun and not (self.recognised or "MyType" in block or _VOCABULARY.search(block)):
            self._scanner.lines += block.count("\n")
        elif self.is_log or not begun or not (self._read_dump(block) or self._read_json(block)):
            self._study(block)

    def close(self) -> Iterator[LogEvent]:
        """The events that have no time of their own; theirs is 0."""
        self._end_ad()
        self.latest = self.latest or self._dumped
        self.tally["lines"] = self._scanner.lines
        yield from map(self._of_a_tool, self._excerpts.undated)
        yield from self._holds.events
        yield from self._analysis.events(self._scanner.log)

    @property
    def logged(self) -> int:
        """The number of lines from logs, known or not."""
        return self._excerpts.logged

    def _of_a_tool(self, event: LogEvent) -> LogEvent:
        """A tool ends with the same last words as a daemon, but gives no time and has no log."""
        entries = (self._scanner.known.entries[name] for name in event.entries)
        if event.event is Event.FATAL and not event.daemon and any(e.kind for e in entries):
            return replace(event, event=Event.KNOWN, daemon="tool")
        return event

    def _scan(self, block: str) -> None:
        scanner, data = self._scanner, block.encode(errors="replace")
        scanner.daemon, scanner.host = self._excerpts.daemon, self._excerpts.host
        events = list(scanner.scan(data))
        self._excerpts.logged += block.count("\n")
        self._phases.forget()
        self._excerpts.resume(scanner.daemon)
        self.tally += tally_of(events)
        self._window.extend(events)
        if stamp := scanner.last_stamp(data):
            self.latest = max(self.latest, scanner.clock.time(stamp) or 0)

    def _read_dump(self, block: str) -> bool:
        texts = block.strip("\n").split("\n\n")
        records = [_ASSIGNMENTS.findall(text) for text in texts]
        if any(
            len(found) != text.count("\n") + 1 for found, text in zip(records, texts, strict=True)
        ):
            return False
        for record in records:
            self._add_attributes(
                {name.lower(): text for name, text in record}, self._scanner.lines + 1
            )
        self._scanner.lines += block.count("\n")
        return True

    def _read_json(self, block: str) -> bool:
        first, lines = self._scanner.lines + 1, block.count("\n")
        found = list(ads.from_json(block, self._scanner.log, range(first, first + lines + 1)))
        if sum(len(places) + 1 for places, _ in found) < lines - 1 or not found:
            return False
        for _, printed in found:
            self._add_ad(printed)
        self._scanner.lines += lines
        return True

    def _study(self, block: str) -> None:
        scanner = self._scanner
        scanner.daemon = scanner.host = ""
        rows = mail.rows(block, scanner.lines + 1)
        scanner.lines += block.count("\n") + (not block.endswith("\n"))
        if not self.is_log:
            rows = self._without_json(rows)
        for blank, group in groupby(rows, key=lambda row: row.blank):
            if not blank:
                self._read_paragraph(outputs.whole_messages(group))
        events = self._excerpts.take()
        if not self.recognised:
            # Any program may crash or fail to log in, so the text around must speak of HTCondor.
            failing = any(map(self._is_trouble, (*events, *self._excerpts.undated)))
            failing |= bool(self._excerpts.undated) and any(
                outputs.is_command(r.text) for r in rows
            )
            self.recognised = any(_VOCABULARY.search(r.text) for r in rows if r.header or failing)
        self.tally += tally_of(events)
        self._window.extend(events)

    def _without_json(self, rows: list[Row]) -> list[Row]:
        taken: set[int] = set()
        text = "\n".join(row.text for row in rows)
        for places, printed in ads.from_json(text, self._scanner.log, [row.number for row in rows]):
            taken.update(places)
            self._add_ad(printed)
        return [row for place, row in enumerate(rows) if place not in taken]

    def _read_paragraph(self, rows: list[Row]) -> None:
        wrapping, place = mail.Wrapping(rows), 0
        while place < len(rows):
            row, following = rows[place], rows[place + 1 : place + _MOST_PARTS]
            if row.header:
                place += self._read_message(row, row.header, following, wrapping)
            elif ads.ASSIGNMENT.match(row.text) and not outputs.is_reason(row.text):
                place += self._read_attributes(rows, place)
            elif used := self._read_output(row, following):
                self._after_log_line = False
                place += used
            else:
                opens = (
                    not place
                    or rows[place - 1].header
                    or rows[place - 1].text.rstrip()[-1] in ":.?!"
                )
                place += self._read_other(row, following, wrapping, bool(opens))

    def _read_message(
        self, row: Row, header: headers.Line, following: Sequence[Row], wrapping: mail.Wrapping
    ) -> int:
        """Returns the number of rows that it took, as do its siblings."""
        time = self._scanner.clock.time(header.stamp) if header.stamp else None
        if time is None:
            return 1
        if header.daemon == "job":
            event, used = self._job_event(row, header, time, following)
        else:
            event, used = self._event(row, time, following, wrapping)
        self._excerpts.add_line(row, time, event)
        self._after_log_line = True
        if header.message or event:
            self.latest = max(self.latest, time)
            self.recognised |= header.native or self._is_htcondors(event)
        return used

    def _job_event(
        self, row: Row, header: headers.Line, time: float, following: Sequence[Row]
    ) -> tuple[LogEvent | None, int]:
        """An event in a job's log runs on to a row of dots, and is read as one message."""
        body = list(takewhile(lambda r: not r.header and r.text.strip() != "...", following))
        said = (r.text for r in body if not (mail.is_personal(r.text) or _USAGE.match(r.text)))
        fields = header.fields | self._phases.follow(header.fields.get("job", ""), row.text)
        whole = header._replace(message=" ".join([header.message, *said]), fields=fields)
        return self._scanner.event(whole, time, row.number), 1 + len(body)

    def _is_htcondors(self, event: LogEvent | None) -> bool:
        """Any program may write "error", or the system's words for one."""
        if event is None:
            return False
        entries = (self._scanner.known.entries[name] for name in event.entries)
        own = (entry for entry in entries if entry.format or entry.old or not entry.any_program)
        return any(entry.wordings for entry in own) or bool(reasons.OWN_ERROR.search(event.text))

    def _is_trouble(self, event: LogEvent) -> bool:
        entries = (self._scanner.known.entries[name] for name in event.entries[:1])
        return any(entry.kind or entry.alone for entry in entries)

    def _event(
        self, row: Row, time: float, following: Sequence[Row], wrapping: mail.Wrapping
    ) -> tuple[LogEvent | None, int]:
        parts = [row]
        for other in following:
            if not wrapping.continues(parts[-1], other) or self._stands_alone(other):
                break
            parts.append(other)
        # A second mail program wraps again, and leaves short lines in the middle of a message.
        further = list(parts)
        for other in following[len(parts) - 1 :]:
            if other.header or self._stands_alone(other):
                break
            further.append(other)
        if len(parts) > 1 and all(map(mail.may_continue, further[1:])):
            at_header = any(other.header for other in following[len(further) - 1 :][:1])
            parts = further if at_header or len(parts[-1].text) < 20 else parts
        best: tuple[LogEvent | None, int] = None, len(parts)
        for end in range(len(parts), min(len(parts) + 3, len(further)) + 1):
            for text in wrapping.joined(further[:end]):
                line = row.header if end == 1 else headers.parse(text) if row.header else None
                event = self._scanner.event(line or headers.headless(text), time, row.number)
                guessed = end > len(parts) and event and not self._begins_in(parts, event)
                if _worth(event) > _worth(best[0]) and not guessed:
                    best = event, end
            if best[0] and best[0].event not in (Event.UNKNOWN, Event.KNOWN):
                break
        return best

    def _begins_in(self, rows: Sequence[Row], event: LogEvent) -> bool:
        """Whether a known message begins in these rows, and not in those that were added."""
        found = self._scanner.known.recognise(event.text)
        match = found[0].match if found else None
        return match is not None and match.start() < sum(len(row.text.strip()) for row in rows)

    def _stands_alone(self, row: Row) -> bool:
        """A row that is whole by itself is no part of the one before."""
        text = row.text
        if text.startswith(("ERROR: ", "WARNING: ")) or outputs.is_pythons(text):
            return True
        if self.is_log and ads.ASSIGNMENT.match(text) and text.lstrip()[0].isupper():
            return True
        found = self._scanner.known.recognise(tidy(headers.headless(text).message))
        return any(each.opens and not each.entry.code for each in found) or tables.is_row(text)

    def _read_other(
        self, row: Row, following: Sequence[Row], wrapping: mail.Wrapping, opens: bool
    ) -> int:
        """Prose, or a message that was pasted without its time."""
        following = list(takewhile(partial(outputs.is_wrapped, row), following))
        if following and self._are_two_troubles(row, following[0]):
            following = []
        quoted = () if self.is_log else outputs.quoted_in(row)
        if sum(self._read_undated(part, (), wrapping, opens=True) for part in quoted):
            return 1
        if used := self._read_undated(row, following, wrapping, opens):
            return used
        heading = row.text.startswith("==>") or row.text.endswith(":")
        if not self.is_log or heading or mail.is_prose(row.text):
            self._excerpts.interrupt(heading=row.text)
            self._scanner.clock.interrupt()
            self._after_log_line = False
        return 1

    def _are_two_troubles(self, row: Row, following: Row) -> bool:
        """A message ends with its cause, so a trouble that comes after one is another message."""

        def troubles(text: str) -> list[Entry]:
            found = (each.entry for each in self._scanner.known.recognise(tidy(text)) if each.match)
            return [entry for entry in found if entry.kind and not entry.any_program]

        begins = following.text.lstrip()[:1].isupper() and troubles(following.text)
        return bool(begins) and any(not entry.vague for entry in troubles(row.text))

    def _read_undated(
        self, row: Row, following: Sequence[Row], wrapping: mail.Wrapping, opens: bool
    ) -> int:
        start = tidy(" ".join(part.text for part in (row, *following[:2])))
        runs_on = self.is_log and self._after_log_line and row.text[0].isspace()
        if not runs_on and (self._scanner.known.places(start.encode()) or is_alarming(row.text)):
            event, used = self._event(row, 0, following, wrapping)
            if event and self._is_message(event, opens):
                if dumped := _DUMPED_AT.match(event.text):
                    self._dumped = max(self._dumped, float(dumped[1]))
                self._excerpts.add_undated(event)
                self.recognised |= self._is_htcondors(event) or bool(_VOCABULARY.search(event.text))
                return used
        return 0

    def _is_message(self, event: LogEvent, opens: bool) -> bool:
        """Whether a row with no time is HTCondor's, and not a sentence that uses its words."""
        found, text = self._scanner.known.recognise(event.text), event.text
        if _OWN_FORM.match(text) or reasons.OWN_ERROR.match(text):
            return True
        match = found[0].match if found else None
        telling = self._is_htcondors(event) or self._is_trouble(event)
        if match is None or (match.start() and not telling):
            in_log = self.is_log and self._after_log_line  # there it is a message's second line
            error = _ERROR.match(text) or reasons.OWN_ERROR.search(text)
            return bool(error) and not in_log and not mail.is_prose(text)
        before, rest = text[: match.start()], text[match.end() :]
        used_in_prose = mail.is_prose(f". {rest}") and found[0].weight < _UNMISTAKABLE
        before = "" if _SUBJECT.fullmatch(before) and found[0].entry.format else before
        if mail.is_prose(before) or used_in_prose or mail.is_personal(text):
            return False
        if not found[0].entry.pattern:
            return True
        goes_on = re.match(r"[^.]*[a-z]{2} [a-z]", rest) and event.event not in _WITH_A_TAIL
        return found[0].opens and not goes_on and (opens or not mail.is_prose(rest))

    def _add_hold(self, number: int, reason: str, fields: dict[str, str]) -> None:
        if event := self._scanner.event(headers.held(reason, fields), 0, number):
            self._holds.extend([event])
            self.recognised = True

    def _read_output(self, row: Row, following: Sequence[Row]) -> int:
        if held := tables.held(row.text):
            rest = list(
                takewhile(lambda r: mail.may_continue(r) and not tables.is_row(r.text), following)
            )
            reason = " ".join([held.pop("reason"), *(r.text for r in rest)])
            self._add_hold(row.number, reason, held)
            return 1 + len(rest)
        if self._analysis.held_job and row.text.lstrip().startswith("Hold reason: "):
            rest = list(takewhile(mail.may_continue, following))
            reason = " ".join([row.text.partition(": ")[2], *(r.text for r in rest)])
            self._add_hold(row.number, reason, {"job": self._analysis.held_job})
            return 1 + len(rest)
        if self._analysis.take(row.text, row.number):
            self.recognised = True
            return 1
        if cells := tables.cells(row.text, self._columns):
            self._add_attributes(cells, row.number)
            return 1
        self._columns = tables.columns(row.text) or self._columns
        if asked := headers.parse(tables.asked_at(row.text) or ""):
            self.latest = max(
                self.latest, (asked.stamp and self._scanner.clock.time(asked.stamp)) or 0
            )
        # A row is a little wider than a mail, so its last column may stand on the next line.
        for used, text in enumerate(
            [row.text, *(f"{row.text} {r.text}" for r in following[:1])], 1
        ):
            if slot := tables.slot(text):
                self._inventory.add_slot_row(slot)
            elif job := tables.job(text):
                self._inventory.add_job_row(job)
            elif used == 1 and tables.is_frame(text):
                self.recognised = True
                return 1
            else:
                continue
            self._count("table rows", True)
            return used
        return 0

    def _read_attributes(self, rows: Sequence[Row], start: int) -> int:
        texts: dict[str, str] = {}
        place = start
        while place < len(rows) and (found := ads.ASSIGNMENT.match(rows[place].text)):
            name, text = found[1].lower(), found[2] or ""
            if name in texts:
                break
            place += 1
            for row in rows[place : place + _MOST_PARTS]:
                if row.header or ads.ASSIGNMENT.match(row.text):
                    break
                if not (ads.unfinished(text) or row.text.lstrip().startswith(("&&", "||"))):
                    break
                text, place = f"{text} {row.text.strip()}".strip(), place + 1
            texts[name] = text
        # At full debug level daemons log whole ads, which are not the pool's present state.
        if not self._after_log_line or texts.keys() & {"lastheardfrom", "servertime"}:
            self._add_attributes(texts, rows[start].number)
        return place - start

    def _add_attributes(self, texts: dict[str, str], number: int) -> None:
        """Mail puts blank lines into an ad, so only a repeated name shows that another begins."""
        if self._ad and self._ad.texts.keys().isdisjoint(texts):
            self._ad.texts |= texts
        else:
            self._end_ad()
            self._ad = ads.Printed(f"{self._scanner.log}:{number}", texts)

    def _end_ad(self) -> None:
        if self._ad:
            self._add_ad(self._ad)
            self.recognised |= "condorversion" in self._ad.texts
        self._ad = None

    def _add_ad(self, printed: ads.Printed) -> None:
        self._count("ads", self._inventory.add(printed))
        texts = {name: printed.texts.get(name, "").strip('"') for name in _OF_A_HOLD}
        if not texts["jobstatus"]:  # a few lines that somebody picked from an ad
            texts["holdreason"] = texts["holdreason"] or texts["lastholdreason"]
        if texts["holdreason"] and texts["jobstatus"] in ("", "5"):
            code = f"Code {texts['holdreasoncode']} Subcode {texts['holdreasonsubcode'] or 0}"
            fields = {"user": texts["owner"], "slot": texts["lastremotehost"]}
            fields["job"] = texts["clusterid"] and "{clusterid}.{procid}".format_map(texts)
            self._add_hold(
                int(printed.place.rpartition(":")[2]),
                f"{texts['holdreason']} {code if texts['holdreasoncode'] else ''}",
                fields,
            )

    def _count(self, what: str, understood: bool) -> None:
        self.tally[what] += understood
        self.recognised |= understood


def tally_of(events: Iterable[LogEvent]) -> Counter[str]:
    """How many are messages that the catalogue has, and how many are errors that it lacks."""
    return Counter("errors" if event.event is Event.UNKNOWN else "messages" for event in events)


def _worth(event: LogEvent | None) -> int:
    """Of several ways to join wrapped rows, the best is the one of which most is understood."""
    if event is None:
        return 0
    return {Event.UNKNOWN: 1, Event.KNOWN: 2, Event.HARMLESS: 2}.get(event.event, 3)
