"""An idle job as it waits to be matched: text of a bounded size, of which nothing is evaluated."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from healer.matching import job_ads
from healer.matching.ads import TOO_LARGE, names_of, source
from healer.matching.routes import Route
from healer.matching.syntax import mentions
from healer.matching.turns import Path
from healer.model.snapshot import Shape

LONGEST_ATTRIBUTE, LONGEST_AD = 100_000, 1_000_000  # characters
MOST_NAMES, _LONGEST_NAME = 1000, 200  # of a slot's attributes, that a query lists one by one
RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
IDENTITY = ("ClusterId", "ProcId", "User", "EnteredCurrentStatus")
_VALUE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(?<== )\d+(?=;)')
_REQUEST = re.compile(r" Request(\w+) = ")


@dataclass(frozen=True, slots=True)
class Demand:
    """A shape that is yet to be matched. Its job's whole ad is private: it is never output."""

    shape: Shape  # its job has only `IDENTITY`; with `unknown`, it will not be matched
    classad: str = ""
    reads: tuple[str, ...] | None = ()  # what it may read of a slot; None if too much to list
    pattern: int = 0  # equal for jobs whose ads name the same attributes and functions
    routes: tuple[Route, ...] = ()  # of the Job Router beside its schedd

    @property
    def path(self) -> Path:
        """The jobs that it shares its turns with. Those of one pattern tend to cost alike."""
        job = self.shape.job
        return job.text("User"), self.pattern, (self.shape.schedd, job.count("ClusterId"))

    def unjudged(self, why: str) -> Shape:
        """Its shape, when it could not be matched."""
        return replace(self.shape, unknown=self.shape.unknown or why)


def demand_of(schedd: str, job: Any, count: int = 1) -> Demand:
    """`job` is the ClassAd of an idle job that stands for `count` of them."""
    shape, text = Shape(schedd, job_ads.plain(job, IDENTITY), count), repr(job)
    if len(text) > LONGEST_ATTRIBUTE:
        text = _trimmed(job)
    if len(text) > LONGEST_AD:
        return Demand(replace(shape, unknown=f"its ad is longer than {LONGEST_AD:,} characters"))
    # Most jobs differ only in their values. A quoted name could be taken for part of a string.
    return Demand(shape, text, *_reads(text if "'" in text else _VALUE.sub("0", text)))


@lru_cache(maxsize=32)
def _reads(text: str) -> tuple[tuple[str, ...] | None, int]:
    """A Demand's `reads` and `pattern`."""
    named = mentions(text)
    reads = {each.name for each in named if each.scope in ("", "target")}
    reads.update(_with_consumption(_REQUEST.findall(text)))
    listable = len(reads) <= MOST_NAMES and all(len(name) <= _LONGEST_NAME for name in reads)
    names = tuple(sys.intern(name) for name in reads if name.isidentifier()) if listable else None
    return names, hash(frozenset(named))


def read_by(demand: Sequence[Demand]) -> set[str] | None:
    """What these jobs may read of a slot; None if it costs less to ask for whole ads."""
    names = set(_with_consumption(RESOURCES))
    for item in demand:
        names.update(item.reads or ())
        if item.reads is None or len(names) > MOST_NAMES:
            return None
    return names


def _with_consumption(resources: Iterable[str]) -> list[str]:
    return [prefix + name for name in resources for prefix in ("", "Consumption")]


def _trimmed(job: Any) -> str:
    """An attribute that is too long matters only if the match reads it."""
    texts = ((name, source(job, name) or "undefined") for name in names_of(job))
    parts = (
        f"{name if name.isidentifier() else repr(name)} = "
        + (text if len(text) <= LONGEST_ATTRIBUTE else TOO_LARGE)
        for name, text in texts
    )
    return f"[ {'; '.join(parts)} ]"
