"""Collects the ads of all saved files into the parts of a snapshot."""

import marshal
from collections import defaultdict
from dataclasses import dataclass

import classad2

from healer.matching import demand_of, match_shapes
from healer.matching.ads import is_free
from healer.model.ad import Ad
from healer.model.jobs import JobStatus
from healer.model.snapshot import Shape
from healer.observe.saved.ads import Printed
from healer.observe.saved.tables import SlotRow

# Jobs of one cluster differ in these without matching differently.
_PER_JOB = {
    *("procid", "globaljobid", "args", "arguments", "environment", "in", "out", "err", "userlog"),
    *("transferinput", "qdate", "enteredcurrentstatus", "servertime"),
}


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
        self._entries: dict[str, dict[tuple[str, str], _Entry]] = defaultdict(dict)
        self._slot_rows: dict[str, SlotRow] = {}
        self._job_rows: dict[str, Ad] = {}

    def add(self, printed: Printed) -> bool:
        """Whether it is an ad of a kind that healer reads. Of two of one name, the later counts."""
        reduced = printed.reduced()
        if reduced is None:
            return False
        field, ad = reduced
        time = ad.number("LastHeardFrom") or ad.number("MyCurrentTime") or ad.count("ServerTime")
        entry, texts = _Entry(ad, time), printed.texts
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
        if known is None or time >= known.time:
            self._entries[field][key] = entry
        self.latest = max(self.latest, time if time < 2**32 else 0)
        return True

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

    def shapes(self) -> tuple[Shape, ...]:
        """Which slots fit the idle jobs, if both were saved whole."""
        slots = list(self._entries["slots"].values())
        alike = defaultdict(list)
        for job in self._entries["jobs"].values():
            if job.whole:
                alike[job.schedd, job.likeness].append(job)
        if not alike or not any(slot.whole for slot in slots):
            return ()
        demand = [
            demand_of(jobs[0].schedd, _classad(jobs[0]), len(jobs)) for jobs in alike.values()
        ]
        free = {index: _classad(slot) for index, slot in enumerate(slots) if is_free(slot.ad)}
        return match_shapes(demand, free)


def _classad(entry: _Entry) -> object:
    if not entry.whole:
        return classad2.ClassAd()
    return Printed(entry.ad.name or entry.ad.job_id, marshal.loads(entry.whole)).classad()
