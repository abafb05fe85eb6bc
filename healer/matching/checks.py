"""The clauses of START that a node fails by itself, and what the node says about that.

Sites run a health check as a startd cron job, which publishes its verdict and often a reason:
`START = NODE_IS_HEALTHY =?= true`, with `NODE_STATUS = "no CVMFS"`. HTCondor marks neither
attribute as a check's, so their names are the first clue.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from healer.expressions import reduce
from healer.matching.ads import NO_JOB, Side, is_literal, names_of, source, unknowable
from healer.matching.blame import Clause, Pair, blame, refuses_every_job
from healer.model.ad import Ad

_LONGEST, _MOST = 300, 3
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_VERDICT = re.compile(r".*health.*|ok|okay|sane|good|ready|usable|mounted|passed|nhc|check(ed|s)?")
_REMARK = re.compile(r"(?i)status|reason|message|msg|error|problem|fail|why|detail|health")
_NOT_A_REMARK = re.compile(r"(?i)healer.*|.*drain.*|health(y|exprs)|slot\d+_.*|.*offline.*")


def sounds_like_check(name: str) -> bool:
    """NODE_IS_HEALTHY, CvmfsOK or scratch_ready."""
    return any(_VERDICT.fullmatch(word.lower()) for word in _WORDS.findall(name))


def describe_checks(classad: Any) -> Ad:
    """For a slot whose START is not true without a job.

    StartFalse has the clauses to blame. StartShut names the slot's attributes in those that no job
    could make true, StartOwn those in the rest, and StartLacks the names that it does not have and
    a job might. StartValues shows them all, and StartRemarks has what may be the node's reason.
    """
    pair = Pair(NO_JOB, classad)
    failing = list(blame(pair, Clause(Side.SLOT, Side.SLOT, (), "MY.Start")))
    shut = [c for c in failing if c.side is Side.SLOT and refuses_every_job(classad, c.text)]
    reads = {clause: list(_names(pair, clause)) for clause in shut or failing}
    # A check goes before a clause that is false for the moment, such as one on the time of day.
    checks = {c: names for c, names in reads.items() if any(map(sounds_like_check, names))}
    reads = checks or {clause: names for clause, names in reads.items() if names or shut}
    names = list(dict.fromkeys(name for each in reads.values() for name in each))
    own = [name for name in names if shut or source(classad, name)]
    return Ad(
        {"StartShut" if shut else "StartOwn": [*own]},
        StartFalse=[clause.text[:_LONGEST] for clause in islice(reads, _MOST)],
        StartLacks=[name for name in names if not source(classad, name)],
        StartValues=[
            f"{n} = {source(classad, n) or 'undefined'}"[:_LONGEST] for n in names[:_MOST]
        ],
        StartRemarks=[*islice(_remarks(classad, names), _MOST)],
    )


def _names(pair: Pair, clause: Clause) -> Iterator[str]:
    """The attributes that lead to a clause or stand in it, unless they are surely a job's."""
    yield from (name for name in clause.path if name.lower() != "start")
    for _, name in pair.reads(clause.text, clause.side):
        if name.scope in ("", "my") and name.key != "start" and not unknowable(name):
            yield name.name


def _remarks(classad: Any, checks: Sequence[str]) -> Iterator[str]:
    """Text under a name such as NODE_STATUS. Those that begin as the check's name does go first."""
    stems = tuple(word.lower() for name in checks for word in _WORDS.findall(name)[:1])
    names = [
        name
        for name in names_of(classad)
        if _REMARK.search(name) and not _NOT_A_REMARK.fullmatch(name) and name not in checks
        if is_literal(source(classad, name) or "")
    ]
    names.sort(key=lambda name: (not name.lower().startswith(stems), name))
    for name, value in reduce(classad, names).items():
        if isinstance(value, str) and value.strip():
            yield f"{name} = {value[:_LONGEST]}"
