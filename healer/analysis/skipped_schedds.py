"""Schedds that the negotiator keeps failing to negotiate with, by its log or by its ad."""

from collections.abc import Iterator
from dataclasses import dataclass

from healer.analysis.directory import Directory, endpoint
from healer.analysis.recurrence import cite, grouped, in_order, lately, occasions, pace, stream
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Party
from healer.model.snapshot import Snapshot
from healer.parties.pace import cycle_period
from healer.parties.timeline import Timeline

_TROUBLES = (Event.CONNECT_FAILED, Event.TURNED_AWAY)
_ENDS = (Event.SUBMITTER_IGNORED, Event.CYCLE_FINISHED, Event.MATCHED, Event.REJECTED)


@dataclass(frozen=True)
class Skipped:
    since: float
    cycles: int
    evidence: tuple[Evidence, ...]
    address: str
    events: tuple[LogEvent, ...] = ()

    def shows(self, kind: Event) -> bool:
        return any(event.event is kind for event in self.events)


def skipped_schedds(snapshot: Snapshot) -> dict[Party, Skipped]:
    """Get it with `snapshot.once(skipped_schedds)`."""
    return dict(_in_log(snapshot) if "negotiator" in snapshot.logs else _in_ads(snapshot))


def _in_ads(snapshot: Snapshot) -> Iterator[tuple[Party, Skipped]]:
    for negotiator in snapshot.negotiators:
        cycles = (negotiator.text(f"LastNegotiationCycleSubmittersFailed{n}") for n in range(3))
        since = negotiator.moment("LastNegotiationCycleTime2") or snapshot.time
        for user in set.intersection(*(set(text.replace(",", " ").split()) for text in cycles)):
            ads = [ad for ad in snapshot.submitters if ad.name == user and ad.count("IdleJobs")]
            if len(ads) == 1:  # the statistic does not say at which schedd
                text = f"negotiation with {user} failed in each of the last 3 cycles"
                skipped = Skipped(since, 3, (Evidence("collector", text),), ads[0].address)
                yield snapshot.once(Directory).schedd_at(skipped.address), skipped


def _in_log(snapshot: Snapshot) -> Iterator[tuple[Party, Skipped]]:
    turns = list(_turns(snapshot)) if snapshot.happened(Event.SUBMITTER_IGNORED) else []
    failed = (turn for turn in turns if turn[-1].event is Event.SUBMITTER_IGNORED)
    served = {_address(t): t[-1].time for t in turns if t[-1].event is not Event.SUBMITTER_IGNORED}
    for address, own in grouped(failed, _address).items():
        schedd = snapshot.once(Directory).schedd_at(address)
        moved = schedd.ad.address and endpoint(schedd.ad.address) != endpoint(address)
        good = max(served.get(address, 0), snapshot.once(Timeline).started(schedd))
        lines = tuple(in_order(line for turn in own for line in turn if line.time > good))
        ignored = [line for line in lines if line.event is Event.SUBMITTER_IGNORED]
        rhythm = max(cycle_period(snapshot), pace(ignored))
        if ignored and not moved and lately(snapshot, ignored[-1].time, rhythm):
            yield schedd, Skipped(lines[0].time, occasions(ignored), cite(lines), address, lines)


def _turns(snapshot: Snapshot) -> Iterator[list[LogEvent]]:
    """The lines of each negotiation with a submitter, up to the one that shows how it went."""
    present: dict[object, list[LogEvent]] = {}  # by negotiator
    for line in snapshot.happened(Event.NEGOTIATING, *_TROUBLES, *_ENDS):
        if line.event is Event.NEGOTIATING:
            present[stream(line)] = [line]
        elif turn := present.get(stream(line)):
            turn.append(line)
            if line.event in _ENDS:
                yield present.pop(stream(line))


def _address(turn: list[LogEvent]) -> str:
    return turn[0].fields["schedd"]
