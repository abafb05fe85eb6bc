"""A report's notes, sorted by who must act, each with what to do."""

from collections.abc import Iterator, Sequence
from enum import Enum

from healer.analysis.directory import UNNAMED
from healer.model.findings import OWN_FAULT, PASSED, Finding, Note
from healer.model.report import Report

OF_THE_READING = "understood"  # the note that counts the lines of saved files


class Reader(Enum):
    """Who must act on a note. The value is the heading."""

    OWNER = "Notes for the jobs' owners"
    ADMIN = "Notes for the admin"
    NOBODY = "Notes that need no action"


_FOR_OWNERS = {
    *(OWN_FAULT, "held", "never-fits", "failing-jobs", "submit-warning", "unused-line"),
    "waiting-job",
}
_FOR_NOBODY = {
    *("ceiling", "group-quota", "concurrency-limit", "fair-share", "out-of-time", "draining"),
    *("no-free-slot", "max-jobs-running", "transfer-queue", "harmless", "usual", "evicted"),
    *(PASSED, "standby", "foreign-gone", "late-claim", "thinned", "quarantine-ended"),
    *("disconnected", "deferral", "cool-down", "next-cycle", "fits-when-free"),
}
_WHY_CLOSED = "For the problem behind this, and how to fix it: `healer status`"
_WHAT_TO_DO = {
    "check-unknown": "This is not urgent. To find the check's script and run it by hand, use "
    "`condor_config_val -dump STARTD_CRON` on that node.",
    "daemon-died": "If it happens again, read the end of that daemon's log.",
    "daemon-off": "If that was not intended, start it with condor_on.",
    "claim-not-judged": "If this lasts, check that schedd with `healer doctor`.",
    "fenced": _WHY_CLOSED,
    "quarantined": _WHY_CLOSED,
}


def reader(note: Note) -> Reader:
    if note.code in _FOR_OWNERS:
        return Reader.OWNER
    return Reader.NOBODY if note.code in _FOR_NOBODY else Reader.ADMIN


def beside(report: Report, told: Sequence[Finding]) -> list[Note]:
    """Without those on a fence or a closed node that one of the `told` findings shows already."""
    incidents = set(map(report.incident, told))
    holds = [hold for hold in report.history.standing if hold.incident in incidents]
    shown = {("fenced", h.id) if h.fence else ("quarantined", h.target.name) for h in holds}
    return [note for note in report.notes if (note.code, note.subject.name) not in shown]


def most_telling(notes: Sequence[Note], most: int) -> Sequence[Note]:
    """Where there are too many: the users' own failures, and then one of each other sort."""
    if len(notes) <= most:
        return notes
    own = [note for note in notes if note.code == OWN_FAULT]
    others = {note.code: note for note in reversed(notes) if note.code != OWN_FAULT}
    in_order = list(others.values())[::-1]
    calm_last = sorted(in_order, key=lambda note: reader(note) is Reader.NOBODY)
    return (*own, *calm_last)[:most]


def sections(notes: Sequence[Note]) -> Iterator[tuple[str, list[Note]]]:
    for whose in Reader:
        if own := [n for n in notes if reader(n) is whose and n.code != OF_THE_READING]:
            yield whose.value, own


def parts(note: Note, *, live: bool) -> tuple[str, Sequence[tuple[str, str]]]:
    """What it says, and the labelled rows below that."""
    name, rows = note.subject.name, note.rows
    if note.code != OWN_FAULT:
        rows = rows or (("Advice", _WHAT_TO_DO.get(note.code, "")),)
        rows = rows if live and reader(note) is not Reader.NOBODY else ()
    is_named = name in note.text.replace(f"({name}/", "")  # a log's path does not count
    is_known = is_named or name in (UNNAMED, "a user") or note.subject.type == "pool"
    return f"{'' if is_known else f'{name}: '}{note.headline or note.text} [{note.code}]", rows
