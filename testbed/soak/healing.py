"""What healer's remedies achieved on one site, and what they cost."""

from collections.abc import Iterator, Sequence

from testbed.product import when
from testbed.soak import claims, costs
from testbed.soak.claims import Claim
from testbed.soak.record import Record
from testbed.soak.schedule import Fault
from testbed.soak.stories import Story

_KEEPS_JOBS_OFF = ("fence", "quarantine")
_TAKES_EFFECT = 30  # seconds in which jobs that were matched already may still start
_BETWEEN_PROBES = 120  # seconds


def outcome(fault: Fault, record: Record, said: Sequence[Claim], stories: Sequence[Story]) -> str:
    """ "ended", "contained", or "" if healer did neither."""
    sent = [each for each in claims.actions(record) if each.is_about(fault, slack=0)]
    if fault.mended and any(each.what not in _KEEPS_JOBS_OFF for each in sent):
        return "ended"
    # healer's checks on a node keep jobs off it with no command.
    checks = (c for c in claims.namings(fault, said, "confirmed") if "(check-" in c.what)
    closings = [*(each for each in sent if each.what in _KEEPS_JOBS_OFF), *checks]
    since = min((each.time for each in closings), default=fault.end)
    if since >= fault.end:
        return ""
    later = [
        setback
        for story in stories
        if story.sound
        for setback in story.setbacks
        if setback.start > since + _TAKES_EFFECT and fault in costs.behind(setback, [fault])
    ]
    return "contained" if len(later) <= 1 + (fault.end - since) / _BETWEEN_PROBES else ""


def delayed(record: Record, stories: Sequence[Story]) -> float:
    """At most: every second that a sound job waited for its first start while a fence stood with
    no fault behind it. If the fence names users, only their jobs count."""
    periods = list(_baseless_fences(record))
    return sum(
        max(0, min(end, story.queued[1]) - max(start, story.queued[0]))
        for start, end, text in periods
        for story in stories
        if story.sound and (f"{story.user}@" in text or "@ap" not in text)
    )


def _baseless_fences(record: Record) -> Iterator[tuple[float, float, str]]:
    entries = [entry for entry in record.audit if entry.get("action") == "fence"]
    faults = [*record.faults, *record.departures]
    for entry in (entry for entry in entries if entry["event"] == "sent"):
        if not any(claims.action(entry, record).is_about(fault) for fault in faults):
            start, same = when(entry), (e for e in entries if e["incident"] == entry["incident"])
            ends = (when(e) for e in same if e["event"] == "undo" and when(e) >= start)
            yield start, next(ends, record.end), str(entry)


def wasted(record: Record, stories: Sequence[Story]) -> float:
    """At most: all further runs of the jobs that were bound to fail, their own retries included.

    A run that a fault has held up is that fault's cost.
    """
    runs = (run for story in stories if not story.sound for run in story.setbacks[1:])
    return sum(run.end - run.start for run in runs if not costs.behind(run, record.faults))
