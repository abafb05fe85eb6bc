"""Claims that reach a startd after it has given up waiting for them.

The startd's complaint names no slot, so it is joined to its match by the claim's id.
"""

from collections import defaultdict
from typing import NamedTuple

from healer.analysis.directory import UNNAMED, Directory, parent_slot
from healer.model.events import Event, LogEvent
from healer.model.findings import Party
from healer.model.snapshot import Snapshot

_OF_MATCHES = (Event.MATCHED, Event.MATCH_RECEIVED, Event.STATE_CHANGED, Event.MATCH_TIMED_OUT)
_OF_SENDERS = (Event.COMMAND_SENDER, Event.CLAIM_REQUESTED)
_COMPLAINTS = (Event.CLAIM_UNKNOWN, Event.SESSION_UNKNOWN)


class Expired(NamedTuple):
    """A match that has timed out."""

    slot: str
    match: LogEvent
    timeout: LogEvent
    address: str  # the schedd's, if a log tells


def late_claims(snapshot: Snapshot) -> dict[Party, list[tuple[Expired, LogEvent]]]:
    """By schedd, each late claim's match and the startd's complaint."""
    if not snapshot.happened(Event.MATCH_TIMED_OUT):
        return {}
    offers, late = _Offers(snapshot), defaultdict(list)
    for line in snapshot.happened(*_OF_MATCHES, *_OF_SENDERS, *_COMPLAINTS):
        if line.event in _OF_MATCHES:
            offers.follow_match(line)
        elif line.event in _OF_SENDERS:
            offers.note_sender(line)
        elif expired := offers.refused_in(line):
            late[offers.sender_of(line, expired)].append((expired, line))
    return late


class _Offers:
    """The matches in a log, up to the line that is being read."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._directory, self._may_be_masked = snapshot.once(Directory), not snapshot.live
        self._offered: dict[str, str] = {}  # by slot, the schedd's address
        self._waiting: dict[str, tuple[LogEvent, str]] = {}  # by slot
        self._expired: dict[str, Expired] = {}  # by claim id, or by slot
        self._sender: dict[str, LogEvent] = {}  # by log
        self._asked = 0.0  # when a claim was last requested

    def follow_match(self, line: LogEvent) -> None:
        slot = parent_slot(self._directory.slot_name(line))
        offered = self._offered.get(slot, "")
        match line.event:
            case Event.MATCHED:
                self._offered[slot] = line.fields["schedd"]
            case Event.MATCH_RECEIVED:
                self._waiting[slot] = (line, offered)
            case Event.STATE_CHANGED if line.fields["new"] == "Matched":
                if slot not in self._waiting or line.time - self._waiting[slot][0].time > 2:
                    self._waiting[slot] = (line, offered)
            case Event.MATCH_TIMED_OUT if slot in self._waiting:
                match, address = self._waiting.pop(slot)
                expired = Expired(slot, match, line, address or offered)
                self._expired[match.fields.get("claim", slot)] = expired

    def note_sender(self, line: LogEvent) -> None:
        if line.event is Event.CLAIM_REQUESTED:
            self._asked = line.time
        if line.fields.get("peer"):
            self._sender[line.log] = line

    def refused_in(self, complaint: LogEvent) -> Expired | None:
        key = complaint.fields.get("claim", "")
        if self._may_be_masked and complaint.event is Event.CLAIM_UNKNOWN:
            # If whoever sent the log has hidden the id, only a single timeout can be its own.
            unnumbered = [name for name, expired in self._expired.items() if name == expired.slot]
            of_a_request = complaint.time == self._asked or "command" in complaint.fields
            if key not in self._expired and len(unnumbered) == 1 and of_a_request:
                key = unnumbered[0]
        is_late = key in self._expired and _is_request(complaint, self._expired[key].timeout)
        return self._expired.pop(key) if is_late else None

    def sender_of(self, complaint: LogEvent, expired: Expired) -> Party:
        last = self._sender.get(complaint.log)
        just_now = last.fields["peer"] if last and complaint.time - last.time <= 1 else ""
        if address := expired.address or complaint.fields.get("peer") or just_now:
            return self._directory.schedd_at(address)
        return self._directory.daemon("schedd", UNNAMED)


def _is_request(complaint: LogEvent, timeout: LogEvent) -> bool:
    """A negotiator that has not yet seen the slot's new ad sends the expired id too."""
    if command := complaint.fields.get("command"):
        return command == "REQUEST_CLAIM"
    if complaint.event is Event.CLAIM_UNKNOWN and "?addrs=" in complaint.text:
        return False  # a release this new names REQUEST_CLAIM
    return complaint.time - timeout.time > 2 and "negotiator" not in complaint.text.lower()
