"""Snapshot -> findings. Pure: no I/O and no clock.

A detector is a module with `detect(snapshot)`, which yields Findings, Notes and Memos. It may have
`probes(snapshot)`, which yields the questions whose answers `detect` will look for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

from healer.detect.correlate import correlate
from healer.model.findings import Finding, Memo, Note
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot

DETECTORS = tuple(
    import_module(f"{__name__}.{name}")
    for name in (
        "claimed_idle",
        "idle_with_matches",
        "match_cycling",
        "claim_refused",
        "negotiator_stalled",
        "split_pool",
        "bad_address",
        "auth_denied",
        "schedd_unresponsive",
        "daemon_restarting",
        "black_hole",
        "saved_idle_claims",
        "saved_idle_jobs",
        "harmless",
        "daemon_down",
        "transfer_stalled",
        "out_of_service",
        "custom",
    )
)


@dataclass(frozen=True)
class Detected:
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]
    memos: tuple[Memo, ...]


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for detector in DETECTORS:
        if hasattr(detector, "probes"):
            yield from detector.probes(snapshot)


def run(snapshot: Snapshot) -> Detected:
    said = [item for detector in DETECTORS for item in detector.detect(snapshot)]
    findings = correlate([item for item in said if isinstance(item, Finding)], snapshot)
    notes = (*snapshot.doubts, *snapshot.notes, *(n for n in said if isinstance(n, Note)))
    return Detected(
        tuple(findings),
        tuple(dict.fromkeys(notes)),
        tuple(item for item in said if isinstance(item, Memo)),
    )
