"""A schedd's saved job history or epoch history, as outcomes.

It may be the files themselves, or the output of `condor_history -long` or `-json`. Weeks of it come
to gigabytes, so only the lines that healer needs are picked out, and no ClassAd is built.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from healer.analysis import ends
from healer.condor import attempts
from healer.matching.job_ads import Source
from healer.model import attributes
from healer.model.ad import host_in
from healer.model.outcomes import Outcome

_READ = sorted((*attempts.PROJECTION, "QDate", "EpochAdType", "Env", "Environment"))
# By their first letter, so that a line is compared with few of them.
_NAMES = "|".join(
    f"{letter}(?:{'|'.join(name[1:] for name in names)})"
    for letter, names in groupby(_READ, itemgetter(0))
)
# An attribute with its value, or the end of a record, for which both groups are empty.
_LONG = re.compile(rf"\n(?:({_NAMES}) = (.*)|(?=\n|\*\*\* ))")
_JSON = re.compile(rf'\n(?:  "({_NAMES})": (.*[^,\n])|\}})')
_SIMPLE_STRING = re.compile(r'"([^"\\]*)"')
_KEPT = frozenset(attributes.ATTEMPT)
_LEAST = 20  # attempts at a file's start; fewer are ads of single jobs, which somebody asks about


class _Text(str):
    __slots__ = ()
    __repr__ = str.__str__


class _Record(dict[str, str]):
    """Attributes as they are written. It stands in for a ClassAd in `matching/job_ads.py`."""

    def lookup(self, name: str) -> _Text:
        return _Text(super().__getitem__(name))

    def __getitem__(self, name: str) -> Any:
        text = super().__getitem__(name)
        if text.isdecimal():
            return int(text)
        if simple := _SIMPLE_STRING.fullmatch(text):
            return simple[1]
        try:
            return json.loads(text)
        except (ValueError, RecursionError):  # an expression, or a string with a backslash
            return text[1:-1] if text.startswith('"') else None


def is_history(start: str) -> bool:
    """`start`: a file's first block. A queue's ads are told by their ServerTime."""
    records = [record for record in _records([start]) if "JobCurrentStartDate" in record]
    return len(records) >= _LEAST and not any("ServerTime" in record for record in records)


def outcomes(blocks: Iterable[str]) -> Iterator[Outcome]:
    """Without healer's own test jobs, and the epoch history's records of transfers."""
    for record in _records(blocks):
        if record.get("EpochAdType", '"EPOCH"') == '"EPOCH"' and "HealerCanary" not in record:
            origin = Source.EPOCHS if "EpochWriteDate" in record else Source.HISTORY
            job = attempts.reduced(record, origin, record.keys() & _KEPT)
            if slot := ends.slot_of(job):
                schedd = job.text("GlobalJobId").partition("#")[0] or "the schedd"
                yield ends.outcome(job, schedd, host_in(slot), 0)


def _records(blocks: Iterable[str]) -> Iterator[_Record]:
    record, pattern = _Record(), None
    for block in blocks:
        pattern = pattern or (_JSON if block.lstrip().startswith(("[", "{")) else _LONG)
        for name, value in pattern.findall(f"\n{block}"):
            if name:
                record[name] = value
            elif record:
                yield record
                record = _Record()
    if record:
        yield record
