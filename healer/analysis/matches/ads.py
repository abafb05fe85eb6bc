"""Slots whose matches bring no claim, as far as ads show it without any log."""

from collections import Counter
from collections.abc import Iterator

from healer.analysis.matches.log import Loss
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
from healer.parties.timeline import Timeline

# By slot: its startd's start and its time as Claimed, which mark its last claim; then its time in
# Matched by then, and when that was.
_BASELINES = Remembered("match-cycling.matched", dict[str, list[float]])


def suspects(snapshot: Snapshot) -> list[Ad]:
    """The slots that are worth a question."""
    long = [ad for ad, seconds, _ in _in_matched(snapshot) if seconds >= LONG_MATCHED_SECONDS]
    return [*long, *snapshot.fitting(snapshot.wanted if _fruitless_since(snapshot) else 0)]


def timeout_probe(slot: Ad) -> Probe:
    return Probe(Ask.KNOBS, slot.address, names=("MATCH_TIMEOUT",))


def start_probes(snapshot: Snapshot) -> Iterator[Probe]:
    """Has any job started in those cycles? Before 25.x a partitionable slot's ad does not say."""
    began = _fruitless_since(snapshot)
    for ad in snapshot.schedds if began else ():
        constraint = f"JobCurrentStartDate >= {(time := int(began + ad.skew))}"
        yield Probe(Ask.JOBS, ad.address, constraint, limit=1)
        yield Probe(Ask.HISTORY, ad.address, constraint, limit=1, since=time)


def losses(snapshot: Snapshot) -> Iterator[Loss]:
    waiting = [ad for ad in snapshot.schedds if ad.count("TotalIdleJobs")]
    schedds = frozenset(Party.daemon("schedd", ad) for ad in waiting if len(waiting) == 1)
    if began := _fruitless_since(snapshot):
        slots, timeline = _matched_in_vain(snapshot), snapshot.once(Timeline)
        seen = (Evidence("collector", "Each of the last 3 cycles made matches; no job started"),)
        is_named = len({ad.node for ad in slots}) == 1
        for ad in (ad for ad in slots if timeline.unsettled_until(ad.node) < began):
            yield Loss(ad.name, ad.node, LOST_MATCH_CYCLES, began, schedds, (), seen, is_named)
    for ad, seconds, since in _in_matched(snapshot):
        timeout = timer("MATCH_TIMEOUT", snapshot.record(timeout_probe(ad)))
        if (cycles := int(seconds / max(timeout, 1))) >= 2:
            text = f"{ad.name} has spent {span(seconds)} in the Matched state, with no claim"
            yield Loss(ad.name, ad.node, cycles, since, schedds, (), (Evidence("collector", text),))


def memo(snapshot: Snapshot) -> Memo:
    return _BASELINES.keep(snapshot.once(_baselines))


def _in_matched(snapshot: Snapshot) -> Iterator[tuple[Ad, float, float]]:
    """Slots, with their time in Matched since their last claim, and when that time began."""
    for name, (_, _, before, since) in snapshot.once(_baselines).items():
        yield snapshot.slot[name], snapshot.slot[name].count("TotalTimeMatchedIdle") - before, since


def _baselines(snapshot: Snapshot) -> dict[str, list[float]]:
    """Of the slots that are in the Matched state, or may be between two spells of it."""
    known, period, found = _BASELINES.recall(snapshot), cycle_period(snapshot), {}
    for ad in (ad for ad in snapshot.slots if ad.get("TotalTimeMatchedIdle")):
        entered, state = ad.moment("EnteredCurrentState") or 0, ad.text("State")
        if ad.flag("PartitionableSlot") and ad.count("JobStarts") + ad.count("NumDynamicSlots"):
            continue  # it stays Matched after it has been claimed
        if state == "Matched" or (state == "Unclaimed" and lately(snapshot, entered, period)):
            matched, entered = ad.count("TotalTimeMatchedIdle"), entered or snapshot.time
            claimed = ad.count("TotalTimeClaimedBusy") + ad.count("TotalTimeClaimedIdle")
            mark, old = [ad.count("DaemonStartTime"), claimed], known.get(ad.name, [])
            new = [matched, entered] if claimed else [0, min(entered, snapshot.time - matched)]
            found[ad.name] = old if old[:2] == mark else mark + new
    return found


def _fruitless_since(snapshot: Snapshot) -> float:
    """When the last three cycles began, if each made matches and no slot has changed since."""
    if "negotiator" in snapshot.logs or len(snapshot.negotiators) != 1 or not snapshot.slots:
        return 0
    negotiator = snapshot.negotiators[0]
    began = negotiator.moment(f"LastNegotiationCycleTime{LOST_MATCH_CYCLES - 1}") or 0
    if not all(negotiator.count(f"LastNegotiationCycleMatches{n}") for n in range(3)):
        return 0
    for slot in snapshot.slots:
        changed = slot.moment("NumDynamicSlotsTime") or slot.moment("EnteredCurrentState") or 0
        if changed >= began or slot.flag("Offline") or slot.text("Activity") == "Retiring":
            return 0
    return began


def _matched_in_vain(snapshot: Snapshot) -> list[Ad]:
    """Only the log names the slots, but they are among the free ones. None if a job has started."""
    if snapshot.live:
        none_started = all(snapshot.answer(probe) == () for probe in start_probes(snapshot))
        return list(snapshot.fitting(snapshot.wanted if none_started else 0))
    free = [ad for ad in snapshot.slots if ad.text("State") == "Unclaimed" and ad.count("Cpus")]
    # A dynamic slot that lives for a moment leaves no trace but the count of starts.
    busy = Counter(ad.node for ad in snapshot.slots if ad.text("Activity") == "Busy")
    return [] if any(ad.count("RecentJobStarts") > busy[ad.node] for ad in free) else free
