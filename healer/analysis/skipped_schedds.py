"""Schedds that the negotiator keeps failing to negotiate with, by its log or by its ad."""

from dataclasses import dataclass

from healer.analysis.directory import Directory, endpoint
from healer.analysis.recurrence import after, cite, in_order, lately, occasions, pace, stream
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Party
from healer.model.snapshot import Snapshot
from healer.parties.pace import cycle_period
from healer.parties.timeline import Timeline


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
    directory = snapshot.once(Directory)
    if "negotiator" in snapshot.logs:
        return _in_log(snapshot, directory)
    skipped = {}
    for negotiator in snapshot.negotiators:
        cycles = (negotiator.text(f"LastNegotiationCycleSubmittersFailed{n}") for n in range(3))
        always = set.intersection(*(set(text.replace(",", " ").split()) for text in cycles))
        for user in always:
            ads = [ad for ad in snapshot.submitters if ad.name == user and ad.count("IdleJobs")]
            if len(ads) == 1:  # the statistic does not say at which schedd
                text = f"negotiation with {user} failed in each of the last 3 cycles"
                skipped[directory.schedd_at(ads[0].address)] = Skipped(
                    negotiator.moment("LastNegotiationCycleTime2") or snapshot.time,
                    3,
                    (Evidence("collector", text),),
                    ads[0].address,
                )
    return skipped


def _in_log(snapshot: Snapshot, directory: Directory) -> dict[Party, Skipped]:
    if not snapshot.happened(Event.SUBMITTER_IGNORED):
        return {}
    failures: dict[str, list[LogEvent]] = {}  # by the schedd's address
    served: dict[str, float] = {}
    turns: dict[object, list[LogEvent]] = {}  # by negotiator, the lines of the present turn
    for event in snapshot.happened(
        Event.NEGOTIATING,
        Event.CONNECT_FAILED,
        Event.TURNED_AWAY,
        Event.SUBMITTER_IGNORED,
        Event.CYCLE_FINISHED,
        Event.MATCHED,
        Event.REJECTED,
    ):
        turn = turns.get(stream(event))
        if event.event is Event.NEGOTIATING:
            turns[stream(event)] = [event]
        elif event.event in (Event.CONNECT_FAILED, Event.TURNED_AWAY) and turn:
            turn.append(event)
        elif event.event is Event.SUBMITTER_IGNORED and turn:
            failures.setdefault(turn[0].fields["schedd"], []).extend([*turn, event])
            del turns[stream(event)]
        elif turn:
            served[turn[0].fields["schedd"]] = event.time
            del turns[stream(event)]
    skipped = {}
    for address, lines in failures.items():
        schedd = directory.schedd_at(address)
        moved = schedd.ad.address and endpoint(schedd.ad.address) != endpoint(address)
        good = max(served.get(address, 0), snapshot.once(Timeline).started(schedd))
        events = in_order(after(lines, good))
        ignored = [event for event in events if event.event is Event.SUBMITTER_IGNORED]
        rhythm = max(cycle_period(snapshot), pace(ignored))
        if ignored and not moved and lately(snapshot, ignored[-1].time, rhythm):
            cycles = occasions(ignored)
            skipped[schedd] = Skipped(events[0].time, cycles, cite(events), address, tuple(events))
    return skipped
