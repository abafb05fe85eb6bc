"""Snapshot -> findings. Pure: no I/O and no clock.

A detector is a module with `detect(snapshot)`, which yields Findings, Notes and Memos. It may have
`probes(snapshot)`, which yields the questions whose answers `detect` will look for, and
`follow_ups(snapshot)` for those that the first answers raise. A kind declares itself in its own
file too: see `kinds.py`.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

from healer.analysis.lost_hosts import behind_symptoms
from healer.analysis.own_host import without_misplaced_blame
from healer.detect import from_logs, kinds
from healer.detect.correlate import correlate
from healer.detect.foreign import without_departed
from healer.errors import bug
from healer.model.findings import Finding, Memo, Note, Unread
from healer.model.probes import Failure, Probe
from healer.model.snapshot import Snapshot

DETECTORS = tuple(module for module in kinds.modules() if hasattr(module, "detect"))


@dataclass(frozen=True)
class Detected:
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]
    memos: tuple[Memo, ...]
    failures: tuple[Unread, ...] = ()  # of detectors, which leave the pool partly unjudged


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return _asked("probes", snapshot)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """`snapshot` has the answers to `probes`."""
    return _asked("follow_ups", snapshot)


def _asked(function: str, snapshot: Snapshot) -> Iterator[Probe]:
    for detector in DETECTORS:
        # Without its answers, it will find the state unknown or fail again in `run`.
        with contextlib.suppress(Exception):
            yield from getattr(detector, function)(snapshot) if hasattr(detector, function) else ()


def _said(detector: ModuleType, snapshot: Snapshot) -> Iterator[object]:
    try:
        yield from detector.detect(snapshot)
    except Exception as error:
        yield Unread(f"detector:{detector.__name__.rpartition('.')[2]}", Failure.ERROR, bug(error))


def _with_logs(snapshot: Snapshot, found: list[Finding], notes: list[Note]) -> list[object]:
    try:
        return list(from_logs.tell(snapshot, found, notes))
    except Exception as error:
        return [*found, Unread("detector:from_logs", Failure.ERROR, bug(error))]


def run(snapshot: Snapshot) -> Detected:
    said = [item for detector in DETECTORS for item in _said(detector, snapshot)]
    found = [item for item in said if isinstance(item, Finding)]
    said = [item for item in said if not isinstance(item, Finding)]
    said += _with_logs(snapshot, found, [item for item in said if isinstance(item, Note)])
    found = [item for item in said if isinstance(item, Finding)]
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
