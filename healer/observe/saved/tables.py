"""The default tables of condor_status and condor_q. A row is known by its shape, not by the
heading, which people leave out."""

import re
from typing import NamedTuple

from healer.expressions import quote
from healer.model.ad import Ad

_STATES = ("Owner", "Unclaimed", "Matched", "Claimed", "Preempting", "Backfill", "Drained")
_ACTIVITIES = ("Idle", "Busy", "Suspended", "Retiring", "Vacating", "Killing", "Benchmarking")
_SPAN = r"(?:(?P<days>\d{1,3})\+(?P<hours>\d\d):(?P<minutes>\d\d):(?P<seconds>\d\d)|\[\S+\])"
_SUBMITTED = r"\d\d?/\d\d? +\d\d?:\d\d"
# Before 8.x the columns are cut to a fixed width.
_STATE = rf"(?P<state>{'|'.join(name[:5] for name in _STATES)})[a-z]*"
_ACTIVITY = rf"(?P<activity>{'|'.join(name[:4] for name in _ACTIVITIES)})[a-z]*"
_SLOT = re.compile(
    rf"\s*(?P<name>\S+) +\S+ +\S+ +{_STATE} +{_ACTIVITY} +\S+ +(?P<memory>\d+|\[\S+\]) +{_SPAN}\s*$"
)
# A three-digit number of days runs into the memory; -state has other columns.
_OTHER_SLOT = re.compile(
    rf"\s*(?P<name>\S+) +(?:\S+ +){{2,4}}{_STATE} +(?:\S+ +)?{_ACTIVITY} +(?:\S+ +\d*?)?{_SPAN}\s*$"
)
_JOB = re.compile(
    rf"\s*(?P<cluster>\d+)\.(?P<proc>\d+) +(?P<user>\S+) +{_SUBMITTED} +{_SPAN} +"
    r"(?:(?P<status>[IRXCHS<>]) +-?\d+ |(?P<host>\S+)\s*$)"
)
_BATCH = re.compile(
    rf"\s*(?P<user>\S+) +.*? {_SUBMITTED} +(?P<counts>(?:[\d_]+ +){{4,5}})"
    r"(?P<cluster>\d+)\.(?P<proc>\d+)"
)
_HELD = re.compile(
    rf"\s*(?P<job>\d+\.\d+) +(?P<user>\S+) +{_SUBMITTED} +(?!\d+\+\d\d:)(?P<reason>\S.*)"
)
_STATUS = {"I": 1, "R": 2, "<": 2, "X": 3, "C": 4, "H": 5, ">": 6, "S": 7}
_FRAME = re.compile(
    r"\s*(?:Name +OpSys +Arch +State|ID +OWNER +SUBMITTED|OWNER +BATCH_NAME"
    r"|(?:Total|Machines) +Owner +Claimed|-- (?:Schedd|Submitter): \S+ : <"
    r"|(?:Total for .*: )?\d+ jobs; \d+ (?:completed|idle)"
    r"|ID +OWNER +HELD_SINCE"
    # Output that is not judged: other tables, condor_version, and a submission that worked.
    r"|\d+ job\(s\) submitted to cluster|Last Priority Update: |Sent \"[\w-]+\" command to "
    r"|Name +Machine +(?:Total)?Running|MyType +TargetType +Name|\$CondorVersion: \d)"
)
_LITERAL = re.compile(r"-?\d+(?:\.\d+)?|true|false|undefined")
_ASKED_AT = re.compile(r"\s*-- Schedd: .* @ (.+)")


class SlotRow(NamedTuple):
    ad: Ad
    age: int | None  # of its activity; a table does not say when it was printed


def slot(text: str) -> SlotRow | None:
    row = _SLOT.match(text) or _OTHER_SLOT.match(text)
    if row is None:
        return None
    ad = Ad(
        Name=row["name"],
        State=next(name for name in _STATES if name.startswith(row["state"])),
        Activity=next(name for name in _ACTIVITIES if name.startswith(row["activity"])),
    )
    if row.re is _SLOT and row["memory"].isdecimal():
        ad["Memory"] = int(row["memory"][:18])
    if re.match(r"slot\d+_\d+", ad.name):
        ad["DynamicSlot"] = True
    if row["days"] is None:
        return SlotRow(ad, None)
    days, hours, minutes, seconds = map(int, row.group("days", "hours", "minutes", "seconds"))
    return SlotRow(ad, ((days * 24 + hours) * 60 + minutes) * 60 + seconds)


def job(text: str) -> Ad | None:
    """A job's row, or the first job of a batch."""
    row = _JOB.match(text) or _BATCH.match(text)
    if row is None:
        return None
    ad = Ad(ClusterId=int(row["cluster"][:18]), ProcId=int(row["proc"][:18]), User=row["user"])
    if row.re is _BATCH:
        counts = row["counts"].split()[1:-1]
        states = [state for state, count in zip("RIH", counts, strict=False) if count != "_"]
        if len(states) == 1:  # otherwise the row does not say which job is in which state
            ad["JobStatus"] = _STATUS[states[0]]
    elif row["host"]:
        ad.update(JobStatus=_STATUS["R"], RemoteHost=row["host"])
    else:
        ad["JobStatus"] = _STATUS[row["status"]]
    return ad


def held(text: str) -> dict[str, str] | None:
    """The job, user and reason in a row of `condor_q -hold`."""
    row = _HELD.match(text)
    return row.groupdict() if row else None


def columns(text: str) -> list[str]:
    """The attributes that head a table of `-af:h`."""
    names = text.lower().split()
    is_heading = {"name", "state", "activity"} <= set(names) and "loadav" not in names
    return names if is_heading and all(map(str.isidentifier, names)) else []


def cells(text: str, names: list[str]) -> dict[str, str] | None:
    """A row of such a table, as expressions."""
    row = dict(zip(names, text.split(), strict=False))
    if len(text.split()) != len(names) or row.get("state") not in _STATES:
        return None
    return {name: cell if _LITERAL.fullmatch(cell) else quote(cell) for name, cell in row.items()}


def is_row(text: str) -> bool:
    return bool(_SLOT.match(text) or _JOB.match(text) or _HELD.match(text) or is_frame(text))


def is_frame(text: str) -> bool:
    """A heading or a total: all that an empty queue prints."""
    return bool(_FRAME.match(text))


def asked_at(text: str) -> str | None:
    found = _ASKED_AT.match(text)
    return f"{found[1]} " if found else None
