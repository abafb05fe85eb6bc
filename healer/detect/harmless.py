"""Alarming lines that mean nothing, explained to whoever brings a log."""

from collections.abc import Iterator

from healer.detect.clues.parties import Directory
from healer.detect.clues.signs import grouped, total
from healer.model.events import Event
from healer.model.findings import Note
from healer.model.snapshot import Snapshot
from healer.model.words import amount


def detect(snapshot: Snapshot) -> Iterator[Note]:
    if snapshot.live:
        return
    directory = Directory(snapshot)
    for why, events in grouped(
        snapshot.happened(Event.HARMLESS), lambda e: e.fields["why"]
    ).items():
        last = events[-1]
        text = f'Harmless: "{last.text[:100]}" ({last.source}, {amount(total(events), "line")}). '
        yield Note("harmless", directory.writer(last), text + why)
    if events := snapshot.happened(Event.SESSION_UNKNOWN):
        text = (
            f'"attempt to open invalid session" ({events[-1].source}, '
            f"{amount(total(events), 'line')}) is no security fault: a peer used a session that "
            "this daemon has forgotten. It makes a new one, unless the session was a claim's; "
            "then the claim is stale, as after a restart or from an outdated ad."
        )
        yield Note("forgotten-session", directory.writer(events[-1]), text)
