"""How long a quarantine lasts, and the ways in which it ends without healer's doing."""

import uuid
from collections.abc import Iterator, Sequence

from healer.act.quarantine import drop_in, marks
from healer.decide.situation import is_silent, slots_of
from healer.model.ad import Ad
from healer.model.decisions import Move
from healer.model.findings import Kind, Party
from healer.model.history import History, Hold
from healer.model.probes import NO_ANSWER, Ask, Probe
from healer.model.situation import same_startd
from healer.model.snapshot import Snapshot
from healer.model.words import DAY

LONGEST = DAY
_SHORTEST = 300  # seconds, for a probation whose record is lost
TRIED = (Kind.BLACK_HOLE, Kind.BAD_MATCH)  # a trial shows only whether jobs fail there


def length(move: Move, history: History) -> float:
    """The step's wait, doubled for each earlier quarantine of healer's own that is on record."""
    step, own = move.step, (hold for hold in history.holds if not (hold.ordered_by or move.order))
    relapses = sum(
        1 + h.relapses for h in own if (h.target, h.action) == (move.target, step.action)
    )
    return float(min(step.wait * 2 ** min(relapses, 30), max(LONGEST, step.wait)))


def grace(length: float) -> float:
    """The time that healer has to begin a trial, before the node opens by itself."""
    return min(length, 300)


def on_node(end: float, skew: float) -> int:
    """The negotiator and the startd each read it by their own clock, and neither may be early."""
    return int(end + max(0, skew)) + 1


def own_view(node: Party, snapshot: Snapshot) -> Probe:
    """The startd's slots as it shows them itself: the collector's copies lag."""
    return Probe(Ask.SLOTS, (slots_of(node, snapshot) or [node.ad])[0].address)


def questions(hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
    slots = slots_of(hold.target, snapshot)
    if slots and is_silent(slots, snapshot):
        yield Probe(Ask.PING, slots[0].address)
    elif slots and not any(marks.showing(hold, slots)):
        yield own_view(hold.target, snapshot)
        yield from [_policy(slots)] if marks.is_kept(hold) else ()


def _policy(slots: Sequence[Ad]) -> Probe:
    return Probe(Ask.NODE_POLICY, slots[0].address)


def has_lost_its_flag(hold: Hold, snapshot: Snapshot) -> bool:
    """By a restart, or because a change did not arrive. One that a person has cleared is false."""
    slots = snapshot.answer(own_view(hold.target, snapshot))
    if not slots or not marks.is_kept(hold) or any(marks.showing(hold, slots)):
        return False
    policy = snapshot.record(_policy(slots_of(hold.target, snapshot) or slots))
    unsafe = policy and drop_in.against_flag(policy)
    return not unsafe and ("HealerQuarantine" not in slots[0] or marks.is_healers(slots[0]))


def is_away(hold: Hold, snapshot: Snapshot) -> bool:
    return is_silent(slots_of(hold.target, snapshot), snapshot)


def lapsed(hold: Hold, snapshot: Snapshot) -> str | None:
    """A node that comes back with its mark is taken on again, by `unrecorded`."""
    if marks.is_kept(hold) and (is_away(hold, snapshot) or has_lost_its_flag(hold, snapshot)):
        return None
    listed = slots_of(hold.target, snapshot)
    if not listed:
        gone = "the startd has left the pool, or is being restarted"
        return gone if _lists_every_node(snapshot) else None
    ping = snapshot.answers.get(Probe(Ask.PING, listed[0].address))
    if ping and ping.failure in NO_ANSWER and is_silent(listed, snapshot):
        return "it sends no updates and does not answer"
    slots = snapshot.answer(own_view(hold.target, snapshot))
    if not slots or any(marks.showing(hold, slots)):
        return None
    # A 23.x startd tells only the collector when it started.
    if any((ad.moment("DaemonStartTime") or 0) > hold.time for ad in (*slots, *listed)):
        return "the startd restarted, which dropped the quarantine"
    return "the startd no longer shows the quarantine"


def _lists_every_node(snapshot: Snapshot) -> bool:
    """After its own restart, a collector hears from each node in that node's own time."""
    age = snapshot.collector_age
    settled = age is None or age > 1.1 * snapshot.interval("UPDATE_INTERVAL")
    return settled and snapshot.was_read("collector") and not snapshot.doubts


def is_over(hold: Hold, snapshot: Snapshot) -> bool:
    """By the node's clock, which nobody has set back with the manager's."""
    slots = marks.showing(hold, slots_of(hold.target, snapshot))
    return hold.ends is not None and any(snapshot.time + s.skew >= hold.ends for s in slots)


def unrecorded(action: str, snapshot: Snapshot, history: History) -> Iterator[Hold]:
    for slots in snapshot.nodes.values():
        slot = slots[0]
        ends, now = marks.is_healers(slot) and marks.end_of(slot), snapshot.time
        if not ends or slot.foreign or is_silent(slots, snapshot):
            continue
        own = [h for h in history.holds if h.action == action and same_startd(h.target, slot)]
        # The collector's copy may be from before the mark was cleared.
        if any(h.released is None or h.released > slot.count("LastHeardFrom") - 1 for h in own):
            continue
        earlier = next((hold for hold in reversed(own) if hold.ends == ends), None)
        ordered_by, reason = marks.order_on(slot)
        fault, left = marks.fault_on(slot), ends - slot.skew - now
        tried = fault.partition("/")[0] in TRIED and left > 0
        yield Hold(
            action,
            Party.daemon("startd", slot),
            incident=earlier.incident if earlier else "",
            time=now,
            until=now + left - grace(left / 2) * tried,
            how="flag" if slot.flag("HealerQuarantine") else "drain",
            id=earlier.key if earlier else uuid.uuid4().hex[:12],
            ends=ends,
            ordered_by=ordered_by,
            reason=reason,
            fault=fault,
            probation=max(left, _SHORTEST) * tried,
        )
