"""What this pass shows of earlier ones: which attempts worked, and which holds have ended."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from healer.decide.rules import Rulebook
from healer.decide.situation import slots_of
from healer.model.findings import Note
from healer.model.history import Amendment, Attempt, History, Hold, Progress
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import DAY

PENDING = (Progress.INTENDED, Progress.SENT)


@dataclass(frozen=True)
class Review:
    history: History  # with the changes below
    attempts: tuple[Attempt, ...]  # those whose record changes
    lapsed: tuple[tuple[Hold, str], ...]  # holds that ended without healer, and why
    adopted: tuple[Hold, ...]  # healer's marks in the pool, of which it had no record

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(
            Note(f"{hold.action}-dropped", hold.target, f"{hold.target.name}: {why}.")
            for hold, why in self.lapsed
        )


def probes(history: History, snapshot: Snapshot, rules: Rulebook) -> Iterator[Probe]:
    """What `review` will want to know."""
    for attempt in history.attempts:
        if attempt.progress in PENDING and snapshot.time < attempt.time + attempt.wait + DAY:
            yield from rules[attempt.action].watch(attempt, snapshot)
        if rules[attempt.action].may_kill_daemon and awaits_return(attempt, snapshot.time):
            yield _ping(attempt)
    for hold in history.standing:
        yield from rules[hold.action].watch_hold(hold, snapshot)
        yield from rules[hold.action].watch_trial(hold, snapshot)


def review(history: History, snapshot: Snapshot, rules: Rulebook, *, acting: bool) -> Review:
    """`acting`: only a healer that may act takes on marks that it never made."""
    attempts = tuple(_reviewed(attempt, snapshot, rules) for attempt in history.attempts)
    changed = tuple(new for old, new in zip(history.attempts, attempts, strict=True) if new != old)
    lapsed = tuple(
        (replace(hold, released=snapshot.time), why)
        for hold in history.standing
        if (why := rules[hold.action].lapsed(hold, snapshot))
    )
    holds = {hold.key: hold for hold in (*history.holds, *(hold for hold, _ in lapsed))}
    history = replace(history, attempts=attempts, holds=tuple(holds.values()))
    adopted = tuple(
        hold
        for action in rules.values()
        for hold in (() if snapshot.doubts else action.unrecorded(snapshot, history))
        if acting or hold.incident
    )
    return Review(replace(history, holds=history.holds + adopted), changed, lapsed, adopted)


def awaits_return(attempt: Attempt, now: float) -> bool:
    """For an action that may kill a daemon: it has not been heard from since."""
    return not attempt.back and now < attempt.time + DAY


def _ping(attempt: Attempt) -> Probe:
    return Probe(Ask.PING, attempt.target.ad.address)


def _reviewed(attempt: Attempt, snapshot: Snapshot, rules: Rulebook) -> Attempt:
    action = rules[attempt.action]
    if action.may_kill_daemon and awaits_return(attempt, snapshot.time):
        attempt = replace(attempt, back=_is_back(attempt, snapshot))
    if attempt.progress not in PENDING:
        return attempt
    end = attempt.time + attempt.wait
    seen = action.worked(attempt, snapshot)
    if seen is not None and seen <= end:
        return replace(attempt, progress=Progress.WORKED, worked=max(seen, attempt.time))
    if snapshot.time > end and attempt.progress is Progress.SENT:
        return replace(attempt, progress=Progress.UNPROVEN)
    return attempt


def _is_back(attempt: Attempt, snapshot: Snapshot) -> bool:
    """It answers, or its host has started a daemon since, perhaps at a new address."""
    if snapshot.time <= attempt.time + 1:
        return False
    others = (*snapshot.schedds, *snapshot.negotiators, *snapshot.masters)
    here = [ad for ad in others if ad.machine == attempt.target.machine]
    here += slots_of(attempt.target, snapshot)
    restarted = any((ad.moment("DaemonStartTime") or 0) > attempt.time for ad in here)
    return restarted or snapshot.answer(_ping(attempt)) is not None


def amendments(situation: Situation, snapshot: Snapshot, rules: Rulebook) -> list[Amendment]:
    """A healer that may not act changes no hold's terms, so each simply ends at its time."""
    history = situation.history
    if not situation.apply or situation.doubts or history.pause:
        return []
    findings = [each for found in situation.findings for each in found.with_symptoms]
    blamed = {node for each in findings if each.scope for node in each.scope.nodes}

    def amended(hold: Hold) -> Amendment | None:
        action = rules[hold.action]
        is_clear = hold.fence and blamed.isdisjoint(hold.fence.scope.nodes)
        ended = action.without_finding(hold, snapshot) if is_clear else None
        return ended or action.amended(hold, snapshot)

    return list(filter(None, map(amended, history.standing)))


def due(history: History, snapshot: Snapshot, rules: Rulebook, now: float) -> list[Hold]:
    """The holds that healer takes back now."""
    return [
        hold
        for hold in history.standing
        # A probation that ends during this pass gets its trial in the next.
        if (snapshot.time if hold.probation else now) >= hold.until
        or rules[hold.action].is_over(hold, snapshot)
    ]
