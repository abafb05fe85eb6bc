"""Finds the whole messages in what a tool has printed, and in the sentences that quote it."""

import re
from collections.abc import Iterable, Iterator

from healer.catalogue.reasons import OWN_ERROR, STACK_ITEM, innermost
from healer.catalogue.recognise import is_alarming
from healer.observe.logs import headers
from healer.observe.saved.mail import Row, is_personal, is_prose

_LONGEST = 4000  # characters of one message
_WIDEST = 250  # characters; no terminal or mail program wraps at more
_ALIKE = 12  # characters; two rows that begin alike are two messages
_NUMBERS = re.compile(r"^\s*(?:\d+(?:\.\d+)? )+")  # a count or a job's id, before a row's text
_BULLET = re.compile(r"\s*[-*] ")
_CODES = re.compile(r"Code -?\d+ Subcode -?\d+")
_SUBMITTING = re.compile(r"Submitting job\(s\)\.*$")
# condor_submit prints the schedd's reason for these on the next line.
_REFUSED = re.compile(r"ERROR: Failed to (?:commit job submission into the queue|create \w+)\.?$")
_COMMAND = re.compile(r"\s*(?:(?:\[.{1,80}\]|\S*)[$#%>] +condor_[a-z_]+\b(?!:)|condor_[a-z_]+ +-)")
# A prompt of Python or its debugger, a frame of a traceback, or the exception that ends one.
_PYTHON = re.compile(
    r'\s*(?:\(Pdb\)|In \[\d+\]:|Traceback \(most recent|File "[^"]+", line \d'
    r"|(?:\*\*\* )?[\w.]+(?:Error|Exception): )"
)
_REASON = re.compile(r'\s*(?:Remove|(?:Last)?Vacate)Reason = "')
# No message ends with these, so a line that does was wrapped.
_DANGLING = re.compile(r"(?: (?:to|from|at|of|for|with|(?:to|from) file)|: \(errno(?: \d+\))?)$")
_OPENINGS = (
    "...",
    "Error from ",
    "Transfer input ",
    "Transfer output ",
    "Hold reason",
    "HoldReason",
)
_CODE_SPAN = re.compile(r"`+([^`]{12,})`")


def whole_messages(paragraph: Iterable[Row]) -> list[Row]:
    """A tool prints a failure, its reason and each item of its error stack on separate lines."""
    found: list[Row] = []
    for row in paragraph:
        short = found and not row.header and len(found[-1].text) < _LONGEST
        if short and (joint := _joint(found[-1].text.rstrip(), row.text.strip())):
            text = f"{found[-1].text.rstrip()}{joint}{row.text.strip()}"
            if _CODES.fullmatch(row.text.strip()) and len(found) == 1 and not innermost(text):
                text = text if found[0].header else f"Hold reason: {text.lstrip()}"
            found[-1] = Row(found[-1].number, text, row.indent, row.width, headers.parse(text))
        else:
            found.append(row)
    return found


def quoted_in(row: Row) -> Iterator[Row]:
    """What a sentence quotes: the parts that are set as code, or else an error of HTCondor's."""
    own = OWN_ERROR.search(row.text)
    rest = [row.text[own.start() :]] if own and is_prose(row.text[: own.start()]) else []
    for text in _CODE_SPAN.findall(row.text) or rest:
        yield Row(row.number, text, 0, len(text), None)


def is_wrapped(row: Row, following: Row) -> bool:
    """Whether a row with no time may go on in the next. A list of like rows does not."""
    alike = _NUMBERS.sub("", row.text)[:_ALIKE] == _NUMBERS.sub("", following.text)[:_ALIKE]
    numbered = _NUMBERS.match(row.text) and _NUMBERS.match(following.text)
    listed = numbered or (_BULLET.match(row.text) and _BULLET.match(following.text))
    return not (alike or listed or is_command(row.text) or len(row.text) > _WIDEST)


def is_command(text: str) -> bool:
    return bool(_COMMAND.match(text))


def is_pythons(text: str) -> bool:
    """Python begins a new line with this, so it is never the rest of a wrapped one."""
    return bool(_PYTHON.match(text))


def is_reason(text: str) -> bool:
    """An attribute of a job that is a message: why it was removed or evicted."""
    return bool(_REASON.match(text))


def _joint(before: str, text: str) -> str:
    """What goes between two lines of one message; empty if they are two messages."""
    if STACK_ITEM.match(text):
        failed = is_alarming(before) and (STACK_ITEM.search(before) or not is_prose(before))
        return "|" if failed else ""
    if _REFUSED.search(before):
        # A refused commit has its reason in an ERROR line; the others have it in plain words.
        prose = is_personal(text) or ("commit" in before and is_prose(text))
        return "" if prose or _COMMAND.match(text) or " " not in text else " Reason: "
    failed_submit = _SUBMITTING.search(before) and text.startswith("ERROR")
    open_code = before.count("`") % 2 and "`" in text and "``" not in before + text
    return " " if failed_submit or open_code or _is_broken_off(before, text) else ""


def _is_broken_off(before: str, text: str) -> bool:
    """The codes of a hold, or the rest of a wrapped reason, whatever that begins with."""
    if _CODES.fullmatch(text):
        return True
    dangles = _DANGLING.search(before[-20:]) and innermost(before)
    # A listing cuts its rows off at any word.
    next_row = _NUMBERS.match(text) or _BULLET.match(text) or text.startswith(_OPENINGS)
    return bool(dangles) and not (next_row or is_prose(text) or is_command(text))
