"""Claims that reach a startd after it has given up waiting for them."""

from collections.abc import Iterator
from dataclasses import dataclass

from healer.analysis.directory import UNNAMED, Directory, parent_slot
from healer.model.events import Event, LogEvent
from healer.model.findings import Party
from healer.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class LateClaim:
    slot: str
    schedd: Party
    match: LogEvent
    timeout: LogEvent
    claim: LogEvent

    @property
    def delay(self) -> float:
        return self.claim.time - self.match.time

    @property
    def patience(self) -> float:
        return self.timeout.time - self.match.time


def late_claims(snapshot: Snapshot, directory: Directory) -> Iterator[LateClaim]:
    """The startd's complaint names no slot, so it is joined to the match on the claim's id."""
    if not snapshot.happened(Event.MATCH_TIMED_OUT):
        return
    offered: dict[str, str] = {}  # by slot, the schedd's address
    waiting: dict[str, tuple[LogEvent, str]] = {}  # by slot
    expired: dict[str, tuple[str, LogEvent, LogEvent, str]] = {}  # by claim id, or by slot
    sender: dict[str, LogEvent] = {}  # by log
    asked = 0.0
    for event in snapshot.happened(
        Event.MATCHED,
        Event.MATCH_RECEIVED,
        Event.STATE_CHANGED,
        Event.MATCH_TIMED_OUT,
        Event.COMMAND_SENDER,
        Event.CLAIM_REQUESTED,
        Event.CLAIM_UNKNOWN,
        Event.SESSION_UNKNOWN,
    ):
        slot = parent_slot(directory.slot_name(event))
        claim = event.fields.get("claim", "")
        if event.event is Event.CLAIM_UNKNOWN and claim not in expired and not snapshot.live:
            # The sender has masked or left out the id, so only a single timeout can be its own.
            unnumbered = [key for key, (name, *_) in expired.items() if key == name]
            if len(unnumbered) == 1 and (event.time == asked or "command" in event.fields):
                claim = unnumbered[0]
        if event.event is Event.CLAIM_REQUESTED:
            asked = event.time
        match event.event:
            case Event.MATCHED:
                offered[slot] = event.fields["schedd"]
            case Event.MATCH_RECEIVED:
                waiting[slot] = (event, offered.get(slot, ""))
            case Event.STATE_CHANGED if event.fields["new"] == "Matched":
                if slot not in waiting or event.time - waiting[slot][0].time > 2:
                    waiting[slot] = (event, offered.get(slot, ""))
            case Event.MATCH_TIMED_OUT if slot in waiting:
                match, address = waiting.pop(slot)
                key = match.fields.get("claim", slot)
                expired[key] = (slot, match, event, address or offered.get(slot, ""))
            case Event.COMMAND_SENDER | Event.CLAIM_REQUESTED if event.fields.get("peer"):
                sender[event.log] = event
            case Event.CLAIM_UNKNOWN | Event.SESSION_UNKNOWN if claim in expired:
                if not _is_request(event, expired[claim][2]):
                    continue
                slot, match, timeout, address = expired.pop(claim)
                last = sender.get(event.log)
                just_now = last.fields["peer"] if last and event.time - last.time <= 1 else ""
                address = address or event.fields.get("peer") or just_now
                schedd = (
                    directory.schedd_at(address) if address else directory.daemon("schedd", UNNAMED)
                )
                yield LateClaim(slot, schedd, match, timeout, event)


def _is_request(complaint: LogEvent, timeout: LogEvent) -> bool:
    """A negotiator that has not yet seen the slot's new ad sends the expired id too."""
    if command := complaint.fields.get("command"):
        return command == "REQUEST_CLAIM"
    if complaint.event is Event.CLAIM_UNKNOWN and "?addrs=" in complaint.text:
        return False  # a release this new names REQUEST_CLAIM
    from_negotiator = "negotiator" in complaint.text.lower()
    return complaint.time - timeout.time > 2 and not from_negotiator
