"""Snapshot -> findings. Pure: no I/O and no clock.

A detector is a module in this folder with any of these functions of a snapshot:

    probes        yields the questions whose answers it will look for
    follow_ups    yields those that the first answers raise
    detect        yields Findings, Notes, Unread sources and memos
    detect_live   the same, and is called only on a live pool
    detect_saved  the same, and is called only on saved files

The engine dates the findings, and folds symptoms under causes. `kinds.py` says how a kind declares
itself.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from healer.detect import dating, from_logs, kinds
from healer.detect.correlate import correlate
from healer.detect.foreign import without_departed
from healer.detect.own_host import without_misplaced_blame
from healer.errors import bug
from healer.model.ad import ON_MISSING, Ad
from healer.model.attributes import KINDS
from healer.model.findings import Finding, Memo, Note, Unread
from healer.model.probes import Failure, Probe
from healer.model.snapshot import Snapshot
from healer.parties.timeline import Timeline

T = TypeVar("T")

DETECTORS = kinds.modules()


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
    said: list[object] = []
    for detector in (module for module in DETECTORS if hasattr(module, function)):
        before = ON_MISSING.set(partial(_check_fetched, snapshot))
        try:
            said.extend(getattr(detector, function)(snapshot))
        except Exception as error:
            name = detector.__name__.rpartition(".")[2]
            said.append(Unread(f"detector:{name}", Failure.ERROR, bug(error)))
        finally:
            ON_MISSING.reset(before)
    return iter(said)


def _check_fetched(snapshot: Snapshot, ad: Ad, attribute: str) -> None:
    if attribute not in kinds.fetched_attributes():
        fields = (getattr(snapshot, kind.field) for kind in KINDS.values())
        if any(ad is each for ads in fields for each in ads):
            raise LookupError(f"{attribute} is never fetched: add it to the kind's `reads`")


def _with_logs(snapshot: Snapshot, found: list[Finding], notes: list[Note]) -> list[object]:
    try:
        return list(from_logs.tell(snapshot, found, notes))
    except Exception as error:
        return [*found, Unread("detector:from_logs", Failure.ERROR, bug(error))]


def run(snapshot: Snapshot) -> Detected:
    functions = ("detect", "detect_live" if snapshot.live else "detect_saved")
    said = [item for function in functions for item in _from_all(function, snapshot)]
    told = _with_logs(snapshot, _only(Finding, said), _only(Note, said))
    found = [dating.dated(finding, snapshot) for finding in _only(Finding, told)]
    memos = (dating.remember(found, snapshot), snapshot.once(Timeline).memo())
    found = correlate(list(without_misplaced_blame(found, snapshot)), snapshot)
    judged = list(without_departed(found, snapshot))
    notes = (*snapshot.doubts, *snapshot.notes, *_only(Note, (*said, *told, *judged)))
    return Detected(
        tuple(_only(Finding, judged)),
        tuple(dict.fromkeys(notes)),
        (*_only(Memo, (*said, *told)), *memos),
        tuple(_only(Unread, (*said, *told))),
    )


def _only(kind: type[T], items: Iterable[object]) -> list[T]:
    return [item for item in items if isinstance(item, kind)]
