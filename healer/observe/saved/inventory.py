"""Collects the ads of all saved files into the parts of a snapshot."""

import marshal
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import classad2

from healer.condor import isolation, workers
from healer.condor.jobs import match_shapes
from healer.errors import BadInput
from healer.matching import Demand, demand_of
from healer.matching.ads import is_free
from healer.matching.shapes import merged
from healer.model.ad import Ad
from healer.model.findings import Unread
from healer.model.jobs import JobStatus
from healer.model.probes import Failure
from healer.model.snapshot import Shape
from healer.model.words import HOUR, some
from healer.observe.saved.ads import Printed
from healer.observe.saved.tables import SlotRow

# Jobs of one cluster differ in these without matching differently.
_PER_JOB = {
    *("procid", "globaljobid", "args", "arguments", "environment", "in", "out", "err", "userlog"),
    *("transferinput", "qdate", "enteredcurrentstatus", "servertime"),
}
_BATCH = 2000  # daemons' ads that one worker evaluates


@dataclass(slots=True)
class _Entry:
    ad: Ad
    time: float
    whole: bytes = b""  # what matching needs, packed: a large pool's ads are gigabytes as objects
    schedd: str = ""
    likeness: int = 0


class Inventory:
    def __init__(self) -> None:
        self.latest = 0.0
        self._pending: list[Printed] = []
        self._unevaluated: list[str] = []  # the places of those ads
        self._entries: dict[str, dict[tuple[str, str], _Entry]] = defaultdict(dict)
        self._slot_rows: dict[str, SlotRow] = {}
        self._job_rows: dict[str, Ad] = {}

    def add(self, printed: Printed) -> bool:
        """Whether it is an ad of a kind that healer reads. Of two of one name, the later counts."""
        if printed.field == "jobs":
            self._enter(printed, printed.literal())  # its expressions wait for the match
        elif printed.field:
            self._pending.append(printed)
        else:
            printed.check_nesting()
        if len(self._pending) >= _BATCH:
            self.settle()
        return bool(printed.field)

    def settle(self) -> None:
        """Evaluate the ads that were added, in a worker. Call it before reading any of them."""
        pending, self._pending = self._pending, []
        results = isolation.each(_reduced, pending, lambda _: ("",), time.monotonic() + HOUR)
        for printed, result in zip(pending, results, strict=True):
            if isinstance(result, BadInput):
                raise result
            if isinstance(result, workers.Failed):
                self._unevaluated.append(printed.place)
            self._enter(printed, result if isinstance(result, Ad) else printed.literal())

    def unread(self) -> tuple[Unread, ...]:
        text = f"The ad at {some(self._unevaluated)} was read in part: {isolation.COSTLY.text}."
        return (Unread("ads", Failure.ERROR, text),) if self._unevaluated else ()

    def _enter(self, printed: Printed, ad: Ad) -> None:
        if not ad.name and "ClusterId" not in ad:
            return
        dated = ad.number("LastHeardFrom") or ad.number("MyCurrentTime") or ad.count("ServerTime")
        entry, field, texts = _Entry(ad, dated), printed.field, printed.texts
        if field == "jobs":
            entry.schedd = texts.get("globaljobid", "").strip('"').partition("#")[0]
            key = (entry.schedd, ad.job_id)
        else:
            key = (ad.text("ScheddName"), ad.name)
        waits = ad.get("JobStatus") == JobStatus.IDLE
        if "requirements" in texts and (waits or is_free(ad)):
            entry.whole = marshal.dumps(texts)
            own = texts["requirements"].lower() if waits else ""
            entry.likeness = waits and hash(
                tuple(
                    item
                    for item in texts.items()
                    if item[0] not in _PER_JOB or f"{item[0]} " in own
                )
            )
        known = self._entries[field].get(key)
        if known is None or dated >= known.time:
            self._entries[field][key] = entry
        self.latest = max(self.latest, dated if dated < 2**32 else 0)

    def add_slot_row(self, row: SlotRow) -> None:
        self._slot_rows[row.ad.name] = row

    def add_job_row(self, ad: Ad) -> None:
        self._job_rows[ad.job_id] = ad

    def ads(self, field: str) -> tuple[Ad, ...]:
        return tuple(entry.ad for entry in self._entries[field].values())

    def slots(self, now: float) -> tuple[Ad, ...]:
        """A table is taken to be of the last moment that the files show."""
        full = self.ads("slots")
        cut = {len(name) for name in self._slot_rows}  # old tables cut names short
        covered = {ad.name[:length] for ad in full for length in cut}
        rows = []
        for name, (ad, age) in self._slot_rows.items():
            since = {} if age is None else {"EnteredCurrentActivity": now - age}
            rows += [] if name in covered else [Ad(ad, MyCurrentTime=now, **since)]
        return (*full, *rows)

    def jobs(self) -> tuple[Ad, ...]:
        full = self.ads("jobs")
        covered = {ad.job_id for ad in full}
        return (*full, *(ad for job, ad in self._job_rows.items() if job not in covered))

    def shapes(self, timeout: float) -> tuple[Shape, ...]:
        """Which slots fit the idle jobs, if both were saved whole."""
        slots = list(self._entries["slots"].values())
        alike = defaultdict(list)
        for job in self._entries["jobs"].values():
            if job.whole:
                alike[job.schedd, job.likeness].append(job)
        if not alike or not any(slot.whole for slot in slots):
            return ()
        free = {index: slot for index, slot in enumerate(slots) if is_free(slot.ad)}
        groups = list(alike.values())
        shapes = workers.Worker(partial(_match, groups, free, timeout), None).result()
        if isinstance(shapes, workers.Failed):
            return merged(_unparsed(jobs, shapes.text).shape for jobs in groups)
        if isinstance(shapes, BadInput):
            raise shapes
        return shapes


def _reduced(printed: Printed) -> Ad | BadInput:
    try:
        return printed.reduced()
    except BadInput as error:
        return error


def _match(
    groups: Sequence[Sequence[_Entry]], free: Mapping[int, _Entry], timeout: float
) -> tuple[Shape, ...] | BadInput:
    """Parsing the jobs and matching them may each take `timeout`."""
    try:
        slots = {index: _classad(slot) for index, slot in free.items()}
    except BadInput as error:
        return error
    parsed = isolation.each(
        lambda jobs: demand_of(jobs[0].schedd, _classad(jobs[0]), len(jobs)),
        groups,
        lambda jobs: (jobs[0].ad.text("User"), jobs[0].ad.count("ClusterId")),
        time.monotonic() + timeout,
    )
    demand = [
        _unparsed(jobs, item.text) if isinstance(item, workers.Failed) else item
        for jobs, item in zip(groups, parsed, strict=True)
    ]
    return match_shapes(demand, slots, time.monotonic() + timeout)


def _unparsed(jobs: Sequence[_Entry], why: str) -> Demand:
    return Demand(Shape(jobs[0].schedd, jobs[0].ad, len(jobs), unknown=why))


def _classad(entry: _Entry) -> object:
    if not entry.whole:
        return classad2.ClassAd()
    return Printed(entry.ad.name or entry.ad.job_id, marshal.loads(entry.whole)).classad()
