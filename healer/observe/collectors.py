"""Which collector to believe, and when to believe none enough to act."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from healer.condor import workers
from healer.condor.collector import CLOCK_TOLERANCE, Daemons, read_daemons
from healer.model.ad import Ad
from healer.model.findings import Memo, Note, Party, Unread
from healer.model.memory import Remembered
from healer.model.probes import Failure
from healer.model.snapshot import Snapshot
from healer.model.words import amount, span
from healer.settings import Settings

_OWN_AD_DUE = 2  # seconds
_ENOUGH = 0.9  # of the daemons that another collector has, or that this one had


@dataclass(frozen=True)
class _PoolSize:
    time: float = 0
    size: tuple[int, int, int] = (0, 0, 0)


_LAST_SIZE = Remembered("pool-size", _PoolSize)


@dataclass(frozen=True)
class View:
    address: str | None = None
    daemons: Daemons = field(default_factory=Daemons)
    unread: tuple[Unread, ...] = ()
    doubts: tuple[Note, ...] = ()


def addresses(text: str) -> list[str]:
    """HOST:PORT for each entry of a COLLECTOR_HOST."""
    hosts = (host if "?" in host else host.lower() for host in re.findall(r"[^\s,]+", text))
    return [host if re.search(r":\d+(\?.*)?>?$|\?", host) else f"{host}:9618" for host in hosts]


def read(
    listed: Sequence[str], extra: tuple[str, ...], settings: Settings, snapshot: Snapshot
) -> View:
    """Each is asked by itself: given a list, the bindings return whichever answers first."""
    task = partial(read_daemons, extra=extra, schedd_constraint=settings.schedd_constraint)
    tasks = {address: partial(task, address, with_nodes=len(listed) > 1) for address in listed}
    results = workers.run_all(tasks, settings.timeout)
    answered = {address: got for address, got in results.items() if isinstance(got, Daemons)}
    unread = tuple(
        Unread(
            f"collector:{address}" if answered else "collector",
            got.failure,
            f"{address}: {got.text}",
        )
        for address, got in results.items()
        if isinstance(got, workers.Failed)
    )
    if not answered:
        return View(unread=unread)
    heard = {address: _heard(got, snapshot) for address, got in answered.items()}
    best = max(heard, key=lambda address: len(heard[address]))
    known = {address: _heard(got, None) for address, got in answered.items()}
    everyone = set().union(*heard.values())
    doubts = tuple(
        Note(
            "collectors-disagree",
            Party("collector", address),
            f"{address} lacks {len(everyone - names)} of the {len(everyone)} schedds and nodes "
            "that report to the pool's collectors. Nothing is acted on until they agree.",
        )
        for address, names in known.items()
        if len(everyone & names) < _ENOUGH * len(everyone)
    )
    return View(best, answered[best], unread, doubts)


def _own_ad(daemons: Daemons) -> Ad:
    """A collector has no start time in its ad, but its statistics are dated by the last update that
    it got. So its own is the one that is no older than anything that it has heard."""
    ads = (*daemons.collectors, *daemons.schedds, *daemons.negotiators, *daemons.masters)
    heard = max((ad.count("LastHeardFrom") for ad in ads), default=0)
    newest = max(daemons.collectors, key=lambda ad: ad.count("StatsLastUpdateTime"), default=Ad())
    return newest if newest.count("StatsLastUpdateTime") >= heard - CLOCK_TOLERANCE else Ad()


def collector_age(daemons: Daemons) -> float | None:
    """For its first second a collector has no ad of its own, and none that is older than that."""
    if daemons.collectors:
        own = _own_ad(daemons)
        quiet = daemons.asked[0] - own.count("StatsLastUpdateTime")
        age = own.number("StatsLifetime")
        return age + max(quiet, 0) if age is not None and daemons.shares_our_clock else age
    ads = (*daemons.masters, *daemons.schedds, *daemons.negotiators, *daemons.accounting)
    oldest = daemons.asked[0] - min((ad.count("LastHeardFrom") for ad in ads), default=0)
    return max(oldest, 0) if oldest <= _OWN_AD_DUE else None


def on_our_clock(ads: Iterable[Ad], view: View) -> None:
    """Ages are reckoned from LastHeardFrom, which is wrong by any gap between the collector's clock
    and healer's."""
    theirs = _own_ad(view.daemons).count("StatsLastUpdateTime")
    before, after = view.daemons.asked
    if view.daemons.shares_our_clock:
        return
    if not theirs or before - CLOCK_TOLERANCE <= theirs <= after + CLOCK_TOLERANCE:
        return
    for ad in ads:
        if heard := ad.number("LastHeardFrom"):
            ad["LastHeardFrom"] = round(heard + (before + after) / 2 - theirs)


def redate_idle_slots(snapshot: Snapshot) -> None:
    """A startd with no claim reads its clock once in an update interval, so an ad that it sends in
    between looks as if that clock were behind. Its master's ads are dated as they leave."""
    longest = snapshot.interval("UPDATE_INTERVAL") + CLOCK_TOLERANCE
    for slot in snapshot.slots:
        if slot.get("State") == "Claimed":
            continue
        if master := snapshot.master.get(slot.machine):
            sent = slot.count("LastHeardFrom") + master.skew
        else:
            sent = slot.count("DaemonLastReconfigTime")
        if 1 < sent - slot.count("MyCurrentTime") <= longest:
            slot["MyCurrentTime"] = sent


def _heard(daemons: Daemons, snapshot: Snapshot | None) -> set[str]:
    """With a snapshot, only those heard lately: a dead host lingers in one collector alone."""
    after = snapshot.time - 2 * _update_interval(snapshot) if snapshot else 0
    ads = (*daemons.schedds, *daemons.nodes)
    return {ad.name for ad in ads if ad.count("LastHeardFrom") >= after}


def _update_interval(snapshot: Snapshot) -> float:
    return max(snapshot.interval("UPDATE_INTERVAL"), snapshot.interval("SCHEDD_INTERVAL"))


def _size(snapshot: Snapshot) -> tuple[int, int, int]:
    # A negotiator sends its accounting after every cycle, and its own ad only now and then.
    negotiators = len(snapshot.negotiators) or int(bool(snapshot.accounting))
    return len(snapshot.nodes), len(snapshot.schedds), negotiators


def check_refilled(snapshot: Snapshot) -> Snapshot:
    """A collector forgets everything when it restarts, and each daemon reports in its own time."""
    size = _size(snapshot)
    before = _LAST_SIZE.recall(snapshot)
    age = snapshot.collector_age
    # A collector whose own ad has expired is not new.
    young = age is not None and age < snapshot.interval("CLASSAD_LIFETIME")
    started = snapshot.time - (age or 0)
    if not any(size):
        half_empty = True
    elif young and 0 < before.time <= started + 1:
        half_empty = any(now < _ENOUGH * then for now, then in zip(size, before.size, strict=True))
    else:
        # When the whole pool has just started, every daemon has reported at its start.
        ads = (*snapshot.schedds, *snapshot.negotiators, *snapshot.slots)
        older = ((ad.moment("DaemonStartTime") or started) < started - 30 for ad in ads)
        half_empty = age is not None and age < _update_interval(snapshot) and any(older)
    if not half_empty:
        return snapshot
    nodes, schedds, negotiators = map(amount, size, ("node", "schedd", "negotiator"))
    text = f"The collector knows {nodes}, {schedds} and {negotiators}"
    text += f"; it started {span(age)} ago and may still be refilling." if young and age else "."
    return snapshot.but(
        doubts=(*snapshot.doubts, Note("collector-refilling", Party("pool", snapshot.pool), text)),
        unread=(*snapshot.unread, Unread("collector", Failure.STALE, text)),
    )


def remember(snapshot: Snapshot) -> Memo:
    """The pool's size when it was last seen whole."""
    return _LAST_SIZE.keep(_PoolSize(snapshot.time, _size(snapshot)))
