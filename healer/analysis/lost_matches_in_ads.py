"""Slots whose matches come to nothing, as far as ads show it without any log."""

from collections import Counter
from collections.abc import Iterator, Mapping

from healer.analysis.directory import Directory
from healer.analysis.lost_matches import Streak
from healer.analysis.recurrence import lately
from healer.model.ad import Ad
from healer.model.findings import Evidence, Memo, Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import timer
from healer.model.words import span
from healer.parties.pace import cycle_period
from healer.parties.thresholds import LONG_MATCHED_SECONDS, LOST_MATCH_CYCLES

# By slot: its startd's start and its time as Claimed, which mark its last claim; then its time in
# Matched by then, and when that was.
_BASELINES = Remembered("match-cycling.matched", dict[str, list[float]])


def matched_lately(snapshot: Snapshot) -> list[Ad]:
    """Slots that are in the Matched state, or may be between two spells of it."""
    period = cycle_period(snapshot)
    return [
        ad
        for ad in snapshot.slots
        if ad.get("TotalTimeMatchedIdle")
        # A partitionable slot stays Matched after it has been claimed.
        if not (
            ad.flag("PartitionableSlot") and ad.count("JobStarts") + ad.count("NumDynamicSlots")
        )
        if ad.text("State") == "Matched"
        or (
            ad.text("State") == "Unclaimed"
            and lately(snapshot, ad.moment("EnteredCurrentState") or 0, period)
        )
    ]


def long_matched(snapshot: Snapshot) -> list[Ad]:
    """Those worth a question: a healthy slot is claimed within a second or two."""
    known = _BASELINES.recall(snapshot)
    return [
        ad
        for ad in matched_lately(snapshot)
        if ad.count("TotalTimeMatchedIdle") - _baseline(snapshot, ad, known)[2]
        >= LONG_MATCHED_SECONDS
    ]


def _baseline(snapshot: Snapshot, ad: Ad, known: Mapping[str, list[float]]) -> list[float]:
    matched = ad.count("TotalTimeMatchedIdle")
    claimed = ad.count("TotalTimeClaimedBusy") + ad.count("TotalTimeClaimedIdle")
    mark = [ad.count("DaemonStartTime"), claimed]
    if known.get(ad.name, [])[:2] == mark:
        return known[ad.name]
    entered = ad.moment("EnteredCurrentState") or snapshot.time
    return (
        [*mark, matched, entered] if claimed else [*mark, 0, min(entered, snapshot.time - matched)]
    )


def timeout_probe(slot: Ad) -> Probe:
    return Probe(Ask.KNOBS, slot.address, names=("MATCH_TIMEOUT",))


def timing_out(snapshot: Snapshot) -> Iterator[Streak | Memo]:
    """No single ad of such a slot looks old, but its time in Matched grows and no other does."""
    known, kept = _BASELINES.recall(snapshot), {}
    for ad in matched_lately(snapshot):
        kept[ad.name] = _baseline(snapshot, ad, known)
        matched, (baseline, since) = ad.count("TotalTimeMatchedIdle"), kept[ad.name][2:]
        timeout = timer("MATCH_TIMEOUT", snapshot.record(timeout_probe(ad)))
        rounds = int((matched - baseline) / max(timeout, 1))
        if rounds >= 2:
            text = f"{ad.name} has spent {span(matched - baseline)} in Matched, with no claim"
            evidence = (Evidence("collector", text),)
            slot = Party("slot", ad.name, ad)
            yield Streak(slot, ad.node, rounds, since, _only_schedd(snapshot), (), evidence)
    yield _BASELINES.keep(kept)


def fruitless_since(snapshot: Snapshot) -> float | None:
    """When the last three cycles began, if each made matches and no slot has changed since."""
    if "negotiator" in snapshot.logs or len(snapshot.negotiators) != 1 or not snapshot.slots:
        return None
    ad = snapshot.negotiators[0]
    began = ad.moment(f"LastNegotiationCycleTime{LOST_MATCH_CYCLES - 1}")
    if not began or not all(
        ad.count(f"LastNegotiationCycleMatches{n}") for n in range(LOST_MATCH_CYCLES)
    ):
        return None
    for slot in snapshot.slots:
        changed = slot.moment("NumDynamicSlotsTime") or slot.moment("EnteredCurrentState") or 0
        if changed >= began or slot.flag("Offline") or slot.text("Activity") == "Retiring":
            return None
    return began


def start_probes(snapshot: Snapshot, began: float) -> Iterator[Probe]:
    """Has any job started since? Before 25.x a partitionable slot's ad does not say."""
    for ad in snapshot.schedds:
        time = int(began + ad.skew)
        constraint = f"JobCurrentStartDate >= {time}"
        yield Probe(Ask.JOBS, ad.address, constraint, limit=1)
        yield Probe(Ask.HISTORY, ad.address, constraint, limit=1, since=time)


def fruitless(snapshot: Snapshot, directory: Directory) -> Iterator[Streak]:
    """Only the log names the slots, but they are among those that the idle jobs fit."""
    began = fruitless_since(snapshot)
    if began is None:
        return
    if snapshot.live:
        if any(snapshot.answer(probe) != () for probe in start_probes(snapshot, began)):
            return
        slots = list(snapshot.fitting(snapshot.wanted))
    else:
        free = [ad for ad in snapshot.slots if ad.text("State") == "Unclaimed" and ad.count("Cpus")]
        # A dynamic slot that lives for a moment leaves no trace but the count of starts.
        busy = Counter(ad.node for ad in snapshot.slots if ad.text("Activity") == "Busy")
        if any(ad.count("RecentJobStarts") > busy[ad.node] for ad in free):
            return
        slots = free
    counts = [snapshot.negotiators[0].count(f"LastNegotiationCycleMatches{n}") for n in range(3)]
    made = ", ".join(f"{count:.0f}" for count in counts)
    evidence = (Evidence("collector", f"the last cycles made {made} matches, and no job started"),)
    named = len({ad.node for ad in slots}) == 1
    for ad in slots:
        slot = directory.slot(ad.name)
        yield Streak(
            slot, ad.node, LOST_MATCH_CYCLES, began, _only_schedd(snapshot), (), evidence, named
        )


def _only_schedd(snapshot: Snapshot) -> frozenset[Party]:
    """The schedd that the matches were for, if just one has idle jobs."""
    waiting = [ad for ad in snapshot.schedds if ad.count("TotalIdleJobs")]
    return frozenset(Party.daemon("schedd", ad) for ad in waiting if len(waiting) == 1)
