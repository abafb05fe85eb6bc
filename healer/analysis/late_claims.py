"""Claims that reach a startd after it has given up waiting for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from healer.analysis.directory import UNNAMED, Directory, parent_slot
from healer.model.events import Event, LogEvent
from healer.model.findings import Party
from healer.model.snapshot import Snapshot

_OF_MATCHES = (Event.MATCHED, Event.MATCH_RECEIVED, Event.STATE_CHANGED, Event.MATCH_TIMED_OUT)
_OF_SENDERS = (Event.COMMAND_SENDER, Event.CLAIM_REQUESTED)
_COMPLAINTS = (Event.CLAIM_UNKNOWN, Event.SESSION_UNKNOWN)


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
    def match_timeout(self) -> float:
        return self.timeout.time - self.match.time


def late_claims(snapshot: Snapshot, directory: Directory) -> Iterator[LateClaim]:
    """The startd's complaint names no slot, so it is joined to the match on the claim's id."""
    if not snapshot.happened(Event.MATCH_TIMED_OUT):
        return
    offers = _Offers(directory, saved=not snapshot.live)
    for event in snapshot.happened(*_OF_MATCHES, *_OF_SENDERS, *_COMPLAINTS):
        if event.event in _OF_MATCHES:
            offers.follow_match(event)
        elif event.event in _OF_SENDERS:
            offers.note_sender(event)
        elif late := offers.refused_in(event):
            yield late


class _Expired(NamedTuple):
    slot: str
    match: LogEvent
    timeout: LogEvent
    address: str  # the schedd's, if a log tells


class _Offers:
    """The matches in a log, up to the line that is being read."""

    def __init__(self, directory: Directory, *, saved: bool) -> None:
        self._directory, self._saved = directory, saved
        self._offered: dict[str, str] = {}  # by slot, the schedd's address
        self._waiting: dict[str, tuple[LogEvent, str]] = {}  # by slot
        self._expired: dict[str, _Expired] = {}  # by claim id, or by slot
        self._sender: dict[str, LogEvent] = {}  # by log
        self._asked = 0.0  # when a claim was last requested

    def follow_match(self, event: LogEvent) -> None:
        slot = parent_slot(self._directory.slot_name(event))
        offered = self._offered.get(slot, "")
        match event.event:
            case Event.MATCHED:
                self._offered[slot] = event.fields["schedd"]
            case Event.MATCH_RECEIVED:
                self._waiting[slot] = (event, offered)
            case Event.STATE_CHANGED if event.fields["new"] == "Matched":
                if slot not in self._waiting or event.time - self._waiting[slot][0].time > 2:
                    self._waiting[slot] = (event, offered)
            case Event.MATCH_TIMED_OUT if slot in self._waiting:
                match, address = self._waiting.pop(slot)
                expired = _Expired(slot, match, event, address or offered)
                self._expired[match.fields.get("claim", slot)] = expired

    def note_sender(self, event: LogEvent) -> None:
        if event.event is Event.CLAIM_REQUESTED:
            self._asked = event.time
        if event.fields.get("peer"):
            self._sender[event.log] = event

    def refused_in(self, complaint: LogEvent) -> LateClaim | None:
        key = self._key_of(complaint)
        if key not in self._expired or not _is_request(complaint, self._expired[key].timeout):
            return None
        slot, match, timeout, address = self._expired.pop(key)
        return LateClaim(slot, self._schedd(complaint, address), match, timeout, complaint)

    def _key_of(self, complaint: LogEvent) -> str:
        claim = complaint.fields.get("claim", "")
        if claim in self._expired or not (self._saved and complaint.event is Event.CLAIM_UNKNOWN):
            return claim
        # The sender has masked or left out the id, so only a single timeout can be its own.
        unnumbered = [key for key, expired in self._expired.items() if key == expired.slot]
        of_a_request = complaint.time == self._asked or "command" in complaint.fields
        return unnumbered[0] if len(unnumbered) == 1 and of_a_request else claim

    def _schedd(self, complaint: LogEvent, offered_to: str) -> Party:
        last = self._sender.get(complaint.log)
        just_now = last.fields["peer"] if last and complaint.time - last.time <= 1 else ""
        if address := offered_to or complaint.fields.get("peer") or just_now:
            return self._directory.schedd_at(address)
        return self._directory.daemon("schedd", UNNAMED)


def _is_request(complaint: LogEvent, timeout: LogEvent) -> bool:
    """A negotiator that has not yet seen the slot's new ad sends the expired id too."""
    if command := complaint.fields.get("command"):
        return command == "REQUEST_CLAIM"
    if complaint.event is Event.CLAIM_UNKNOWN and "?addrs=" in complaint.text:
        return False  # a release this new names REQUEST_CLAIM
    from_negotiator = "negotiator" in complaint.text.lower()
    return complaint.time - timeout.time > 2 and not from_negotiator
