"""What healer would have found in a schedd's saved history, by the same attribution as in a pool.

The records may come in any order, so they are sorted on disk and then judged a few hours at a time.
"""

import marshal
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain

from healer.analysis.attempts import for_contrast
from healer.analysis.contrast import Contrast
from healer.analysis.tallies import commonest_reason
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.outcomes import WINDOW, End, Fault, Outcome, failed, jobs_in
from healer.model.snapshot import Snapshot
from healer.model.words import amount, stamp
from healer.observe import histories
from healer.observe.saved import files
from healer.parties import accounts, shared_faults
from healer.parties import job_thresholds as limits
from healer.parties.proofs import Blame, decided, runs
from healer.parties.suspects import NODES_A_PASS, Suspects, joined

_AT_ONCE = 25_000  # attempts that are judged, together with those before them
_END, _REST = Outcome._fields.index("end"), Outcome._fields.index("reason")
_REACTION = 15  # seconds from the fifth failure to a fence


def are_histories(sources: Sequence[files.Source]) -> bool:
    """Whether one of these files is long, and the rest are histories too or empty."""
    starts = (next(text.blocks, "") for s in sources for text in files.Unpacker(s).texts())
    found = False
    for start in starts:
        if start.strip("[] \n") and "JobCurrentStartDate" not in start:
            return False
        found = found or histories.is_history(start)
    return found


def read(sources: Sequence[files.Source], progress: Callable[[int, int], None]) -> Snapshot:
    with closing(sqlite3.connect("")) as store:  # a temporary file
        store.execute("CREATE TABLE attempts (key TEXT PRIMARY KEY, started REAL, attempt BLOB)")
        rows = ((str(e.key), e.started, _packed(e)) for e in _all(sources, progress))
        store.executemany("INSERT OR IGNORE INTO attempts VALUES (?, ?, ?)", rows)
        totals = "SELECT count(*), ifnull(min(started), 0), ifnull(max(started), 0) FROM attempts"
        count, first, last = store.execute(totals).fetchone()
        ordered = store.execute("SELECT attempt FROM attempts ORDER BY started")
        faults = _faults(_unpacked(row) for (row,) in ordered)
    saved = sum(map(_saved, faults))
    text = (
        f"Read {amount(count, 'attempt')} from {stamp(first)} to {stamp(last)}. They show "
        f"{amount(len(faults), 'fault')}. Fences would have saved about {amount(saved, 'job')}."
    )
    snapshot = Snapshot(
        last, live=False, notes=(Note("history", Party("pool", "saved files"), text),)
    )
    return snapshot.but(past=tuple(_finding(snapshot, blame) for blame in faults))


def _packed(attempt: Outcome) -> bytes:
    """With its two enumerations as plain text, which is many times quicker to store."""
    return marshal.dumps((*attempt[:_END], str(attempt.end), str(attempt.fault), *attempt[_REST:]))


def _unpacked(packed: bytes) -> Outcome:
    fields = marshal.loads(packed)
    end, fault = fields[_END:_REST]
    return Outcome._make((*fields[:_END], End(end), Fault(fault), *fields[_REST:]))


def _all(
    sources: Sequence[files.Source], progress: Callable[[int, int], None]
) -> Iterator[Outcome]:
    done, total = 0, sum(source.size for source in sources)
    for source in sources:
        unpacker = files.Unpacker(source)
        attempts = chain.from_iterable(histories.outcomes(text.blocks) for text in unpacker.texts())
        for number, attempt in enumerate(attempts):
            if number % 1000 == 0:
                progress(done + unpacker.position, total)
            yield attempt
        done += source.size


def _periods(attempts: Iterable[Outcome]) -> Iterator[list[Outcome]]:
    """Each overlaps the one before by half, so that no fault is cut in two in both."""
    before, latest = list[Outcome](), list[Outcome]()
    for attempt in attempts:
        if latest and (len(latest) == _AT_ONCE or attempt.started > latest[0].started + WINDOW / 2):
            yield before + latest
            before, latest = latest, []
        latest.append(attempt)
    yield before + latest


def _faults(attempts: Iterable[Outcome]) -> list[Blame]:
    """The same fault is seen in several periods, and is known by its failures."""
    found: list[Blame] = []
    for period in _periods(attempts):
        for blame in (each for each in _judged(period) if each.is_proven):
            own = set(blame.failures)
            same = [
                each
                for each in found
                if each.subject == blame.subject and not own.isdisjoint(each.failures)
            ]
            found = [each for each in found if not any(each is other for other in same)]
            parts = sorted([*same, blame], key=lambda each: bool(each.scope.users))
            found.append(replace(joined(parts), spared=max(each.spared for each in parts)))
    return sorted(found, key=lambda blame: -len(blame.failures))


def _judged(period: Sequence[Outcome]) -> Iterator[Blame]:
    contrast = Contrast(for_contrast(period))
    longest = {}
    for node, record in contrast.on_node.items():
        if len(failed(record)) >= limits.FEW_JOBS:
            telling = [each for each in decided(record) if not contrast.is_doomed(each.work)]
            longest[node] = max((len(run) for run, _ in runs(telling)), default=0)
    nodes = sorted(longest, key=longest.__getitem__, reverse=True)
    peers = [node for node in nodes if longest[node] >= limits.FAILED_JOBS]
    blames = list(Suspects(dict.fromkeys(nodes, 0), nodes[:NODES_A_PASS], peers).blames(contrast))
    blamed = {blame.subject.name for blame in blames if blame.is_proven}
    yield from blames
    yield from shared_faults.of_reasons(
        contrast, [f for f in failed(period) if f.node not in blamed]
    )


def _saved(blame: Blame) -> int:
    fenced = blame.failures[: limits.FAILED_JOBS][-1].ended + _REACTION
    return jobs_in(each for each in blame.failures if each.started > fenced)


def _finding(snapshot: Snapshot, blame: Blame) -> Finding:
    failures, scope = blame.failures, blame.scope
    if blame.lies_beyond_nodes:
        kind = Kind.JOBS_DISCONNECTING if blame.fault is Fault.NETWORK else Kind.JOBS_HELD
        cause = "unknown"
    elif scope.is_every_job:
        kind, cause = Kind.BLACK_HOLE, "jobs-fail" if failures[-1].ran else "starter-fails"
    else:
        kind, cause = Kind.BAD_MATCH, "users" if scope.users else scope.needs.lower()
    summary = (
        f"From {stamp(failures[0].started)} to {stamp(failures[-1].ended)}, "
        f"{accounts.figures(blame)}: {commonest_reason(failures)}."
    )
    advice = f"A fence would have saved about {_saved(blame):,} of these jobs."
    return accounts.finding(snapshot, blame, kind, cause, summary, advice)
