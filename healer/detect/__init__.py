"""Snapshot -> findings. Pure: no I/O and no clock.

A detector is a module with `detect(snapshot)`, which yields Findings, Notes and Memos. It may have
`probes(snapshot)`, which yields the questions whose answers `detect` will look for, and
`follow_ups(snapshot)` for those that the first answers raise. A kind declares itself in its own
file too: see `kinds.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from healer.analysis.lost_hosts import behind_symptoms
from healer.analysis.own_host import without_misplaced_blame
from healer.detect import dating, from_logs, kinds
from healer.detect.correlate import correlate
from healer.detect.foreign import without_departed
from healer.errors import bug
from healer.model.findings import Finding, Memo, Note, Unread
from healer.model.probes import Failure, Probe
from healer.model.snapshot import Snapshot
from healer.parties.timeline import Timeline

DETECTORS = tuple(module for module in kinds.modules() if hasattr(module, "detect"))


@dataclass(frozen=True)
class Detected:
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]
    memos: tuple[Memo, ...]
    failures: tuple[Unread, ...] = ()  # of detectors, which leave the pool partly unjudged


def first_round(snapshot: Snapshot) -> Iterator[Probe | Unread]:
    """The questions to ask, and the detectors that failed to say what theirs are."""
    return _from_all("probes", snapshot)


def second_round(snapshot: Snapshot) -> Iterator[Probe | Unread]:
    """`snapshot` has the answers of the first round."""
    return _from_all("follow_ups", snapshot)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return (item for item in first_round(snapshot) if isinstance(item, Probe))


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return (item for item in second_round(snapshot) if isinstance(item, Probe))


def _from_all(function: str, snapshot: Snapshot) -> Iterator[Any]:
    """A detector that fails costs only itself, and leaves the pass incomplete."""
    for detector in (module for module in DETECTORS if hasattr(module, function)):
        try:
            yield from getattr(detector, function)(snapshot)
        except Exception as error:
            name = detector.__name__.rpartition(".")[2]
            yield Unread(f"detector:{name}", Failure.ERROR, bug(error))


def _with_logs(snapshot: Snapshot, found: list[Finding], notes: list[Note]) -> list[object]:
    try:
        return list(from_logs.tell(snapshot, found, notes))
    except Exception as error:
        return [*found, Unread("detector:from_logs", Failure.ERROR, bug(error))]


def run(snapshot: Snapshot) -> Detected:
    said = list(_from_all("detect", snapshot))
    found = [item for item in said if isinstance(item, Finding)]
    said = [item for item in said if not isinstance(item, Finding)]
    said += _with_logs(snapshot, found, [item for item in said if isinstance(item, Note)])
    found = [dating.dated(item, snapshot) for item in said if isinstance(item, Finding)]
    said += (dating.remember(found, snapshot), snapshot.once(Timeline).memo())
    found += behind_symptoms(found, snapshot)
    found = correlate(list(without_misplaced_blame(found, snapshot)), snapshot)
    judged = list(without_departed(found, snapshot))
    findings = [item for item in judged if isinstance(item, Finding)]
    said += (item for item in judged if isinstance(item, Note))
    notes = (*snapshot.doubts, *snapshot.notes, *(n for n in said if isinstance(n, Note)))
    return Detected(
        tuple(findings),
        tuple(dict.fromkeys(notes)),
        tuple(item for item in said if isinstance(item, Memo)),
        tuple(item for item in said if isinstance(item, Unread)),
    )
