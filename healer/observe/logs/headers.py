"""Takes a log line apart: what grep or a journal put first, the daemon's header, the message."""

import re
from functools import lru_cache
from typing import NamedTuple

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DATE = (
    r"\d{1,4}[/.-]\d{1,2}(?:[/.-]\d{1,4})?"
    rf"|{_WEEKDAY}(?:{_MONTH} +\d\d?(?:,? \d{{4}})?|\d\d?[ /-]{_MONTH}(?:[ /-]\d{{2,4}})?"
    r"|\d{4}-\d\d-\d\d)|20\d{6}"
)
# DEBUG_TIME_FORMAT takes any strftime format; D_TIMESTAMP writes the epoch, in 7.x in brackets.
# A job's event log counts bytes, and 1 to 3 GB of them look like an epoch.
# D_SUB_SECOND adds its digits after the whole format, even after a blank that ends it.
_STAMP = (
    rf"\[?(?:(?P<date>{_DATE})[\sT_:-]+)?(?P<time>\d\d?:\d\d:\d\d|(?<=\d{{8}}[T_-])\d{{6}})"
    r"(?P<fraction>[.,]\d+| \.\d{3})?(?P<half> [AP]M\b)?"
    r"(?P<zone>Z\b| ?[+-][01]\d:?[0134][05]\b| (?:UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJK]ST)\b)?"
    r"(?P<year> 20\d\d(?= ))?\]?"
    r"|\(?(?P<epoch>[12]\d{9}(?:\.\d+)?)\)?(?=\s)(?!\s+-\s+(?:Run|Total) Bytes|  -  )"
)
# grep, pdsh and docker end their prefix with one of : - |, and some people write [StartLog].
_LEAD = r"(?P<lead>(?:\S{1,200}?[:|-]\s*|\S+ +\| +|\S*Log\S*\s+|[{\[]\S+[}\]]\s*){0,3}?"
_LEAD += r"|\s*(?:[^\w\s]{1,4}\s*){1,3}|\d{1,9}\s+)"  # a comment's mark, a bullet, a line's number
_HEAD = re.compile(rf"\s*{_LEAD}(?<![\w/.])(?:{_STAMP})(?(fraction)|(?![\d:]\d))")
_BARE = re.compile(rf"(?P<lead>)(?:{_STAMP})(?=\s)")
_JOURNAL = re.compile(r"\s+(?:(?P<host>[\w.-]+) (?P<unit>[\w./-]+)(?:\[\d+\])?:|std(?:out|err) F) ")
_REST = re.compile(
    r"\s*(?:\.\d{3} +|: )?(?:\{(?P<tag>[\w.]+)\}\s*)?"
    r"(?P<marks>(?:\((?:pid:(?P<pid>\d+)|(?:fd|tid|cid|bt):[\w:]+|D_[\w:|]+)\)\s*)*)"
    r"(?:\((?:(?P<job>\d+\.\d+)|\?\.\?)\) \((?P<shadow>\d+)(?:>\d+)?\):\s*)?"
    r"(?:(?P<slot>(?:slot|vm|data|backfill)\d+(?:[_.]\d+)?)(?:\[[\d.]+\])?:\s+)?"
)
# The first line of an event in a job's own log.
_JOB_EVENT = re.compile(r"\s*0\d\d \(0*(\d+)\.0*(\d+)\.\d+\) ")
_CLOCK = re.compile(r"\d:\d\d:\d\d|\d{6}")
_STEMS = (
    "starter|start|sched(?!univ)|negotiator|collector|master|shadow|shared_?port|job_?router|gridmanager"
    "|dagman|credmon|cred(?=d)|proc(?=d|log)"
)
_LOG_NAME = re.compile(rf"(?i)(match|{_STEMS})d? ?_?log|condor_({_STEMS})")
_DAEMONS = {
    "start": "startd",
    "sched": "schedd",
    "match": "negotiator",
    "proc": "procd",
    "cred": "credd",
    "sharedport": "shared_port",
    "jobrouter": "job_router",
}
_MAIL_HEADER = re.compile(r"(?i)(?:[\w-]*date|sent|time|posted|created|received):")
_HOST = re.compile(r"([A-Za-z][\w.-]*)\s*(?::\s|\|)")


class Line(NamedTuple):
    stamp: re.Match[str] | None  # for Clock.time
    message: str
    fields: dict[str, str]  # slot, job and pid, as far as the header has them
    daemon: str = ""  # when the line itself says so
    host: str = ""
    native: bool = False  # only HTCondor writes such a header
    label: str = ""  # where several logs were merged, the name of this line's


def parse(text: str) -> Line | None:
    """None for a line without a header, such as the second line of a message."""
    stamp = _BARE.match(text)
    if not stamp and (job := _JOB_EVENT.match(text)) and (stamp := _BARE.match(text, job.end())):
        return Line(stamp, text[stamp.end() :], {"job": f"{job[1]}.{job[2]}"}, "job", native=True)
    if (stamp := stamp or _prefixed(text)) is None:
        return None
    daemon, host, label = _origin(stamp["lead"])
    end, native = stamp.end(), "/" in (stamp["date"] or "")[:3]
    if not native and (journal := _JOURNAL.match(text, end)):
        unit = journal["unit"] or ""
        inner = _BARE.match(text, journal.end())
        if inner or "condor" in unit.lower():
            daemon, host = daemon_of(unit) or daemon, journal["host"] or host
            # The daemon's own stamp has a year, where the journal's short form has none.
            stamp, end, native = inner or stamp, (inner or journal).end(), "condor" in unit.lower()
    elif not native and (inner := _BARE.match(text, end + 1)):
        stamp, end = inner, inner.end()
    line = headless(text, end)
    daemon, native = line.daemon or daemon, native or line.native or bool(daemon)
    return Line(stamp, line.message, line.fields, daemon, host, native, line.label or label)


def headless(text: str, start: int = 0) -> Line:
    """The part of a line that follows the time."""
    rest = _REST.match(text, start)
    assert rest is not None  # every part is optional
    tag, marks, pid, job, shadow, slot = rest.groups()
    fields = {}
    if pid or shadow:
        fields["pid"] = pid or shadow
    if job:
        fields["job"] = job
    if slot:
        fields["slot"] = slot
    daemon = daemon_of(tag) if tag else "shadow" if shadow else "startd" if slot else ""
    return Line(None, text[rest.end() :], fields, daemon, "", bool(marks or daemon), tag or "")


def held(reason: str, fields: dict[str, str]) -> Line:
    """A hold that a table or an ad shows, in the words of a job's event log."""
    return Line(None, f"Job was held. {reason}", {k: v for k, v in fields.items() if v}, "job")


@lru_cache(maxsize=256)
def daemon_of(name: str) -> str:
    """The writer of a log with this name, or the daemon with this program name."""
    found = _LOG_NAME.search(name)
    stem = (found[1] or found[2]).lower() if found else ""
    return _DAEMONS.get(stem, stem)


def _prefixed(text: str) -> re.Match[str] | None:
    found = _HEAD.match(text, 0, 400) if _CLOCK.search(text, 0, 400) else None
    if found is None or (found["lead"] and not (found["date"] or found["epoch"])):
        return None
    return None if _MAIL_HEADER.match(found["lead"]) else found


def _origin(lead: str) -> tuple[str, str, str]:
    if not lead:
        return "", "", ""
    host = _HOST.match(lead)
    # "StartLog: " and "mail.txt: " are files; "node07: " is how pdsh names a host.
    named = host[1] if host and not re.search(r"(?i)log|\.(txt|old|gz)$", host[1]) else ""
    label = re.sub(r"(?:[:-]\d+)?[:|\s-]*$", "", lead)
    return daemon_of(lead), named, label
