"""When each finding began. The engine remembers when it first saw one, so a detector need not.

A detector gives the earliest date that its evidence shows, or else the time of the snapshot. If it
dates the parties of a finding one by one, as with idle claims, those dates stand.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from healer.model.findings import Finding, Kind, Memo, Party
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot


@dataclass(frozen=True)
class _Dates:
    time: float = 0  # of the pass
    since: dict[str, dict[str, float]] = field(default_factory=dict)  # by kind, then by party


_DATES = Remembered("first-seen", _Dates)


def dated(finding: Finding, snapshot: Snapshot) -> Finding:
    seen = _first_seen(snapshot, finding.kind, finding.subject)
    if seen is None or seen >= finding.since or any(p.since for p in finding.parties):
        return finding
    return replace(finding, since=seen)


def estimated(snapshot: Snapshot, kind: Kind, party: Party, earliest: float) -> float:
    """The start of a state that no ad dates, and that cannot have begun before `earliest`.

    If the last pass did not see it, it began after that pass.
    """
    return _first_seen(snapshot, kind, party) or max(earliest, _DATES.recall(snapshot).time)


def remember(findings: Iterable[Finding], snapshot: Snapshot) -> Memo:
    since: dict[str, dict[str, float]] = {}
    for found in (each for finding in findings for each in finding.with_symptoms):
        dates = since.setdefault(str(found.kind), {})
        dates[_key(found.subject)] = min(found.since, dates.get(_key(found.subject), found.since))
        dates.update({_key(slot): slot.since for slot in found.targets if slot.since})
    return _DATES.keep(_Dates(snapshot.time, since))


def _first_seen(snapshot: Snapshot, kind: Kind, party: Party) -> float | None:
    """None if the last pass had no such finding."""
    return _DATES.recall(snapshot).since.get(kind, {}).get(_key(party))


def _key(party: Party) -> str:
    return f"{party.type} {party.name}"
