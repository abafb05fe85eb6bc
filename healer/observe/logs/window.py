"""Keeps a bounded number of events, however many a log holds.

Below the bound nothing is touched. Above it the commonest kinds are thinned: the newest events
stay, and of the older ones those that recur, because a stuck state is what repeats itself.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b

from healer.catalogue.recognise import shape
from healer.model.events import Event, LogEvent

MOST_EVENTS = 10_000
_VOLATILE = frozenset({"pid", "claim"})
_REMEMBERED = 1 << 18


class Window:
    def __init__(self, most: int = MOST_EVENTS) -> None:
        self.events: list[LogEvent] = []
        self.thinned = False
        self._most = most
        # Fingerprints of what was thinned: in a large pool a stuck job is matched again only
        # after thousands of other matches.
        self._dropped = array("q")

    def extend(self, events: Iterable[LogEvent]) -> None:
        for event in events:
            self.events.append(event)
            if len(self.events) > self._most:
                self._thin()

    def forget(self, before: float) -> None:
        self.events = [event for event in self.events if event.time >= before]

    def _thin(self) -> None:
        if not self.thinned:
            self.thinned, self._dropped = True, array("q", bytes(8 * _REMEMBERED))
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, event in enumerate(self.events):
            places[(event.event, *event.entries[:1])].append(place)
        room, kept = self._most // 2, []
        for rank, of_kind in enumerate(sorted(places.values(), key=len)):
            share = max(2, room // (len(places) - rank))
            chosen = of_kind if len(of_kind) <= share else self._choose(of_kind, share)
            room -= len(chosen)
            kept += chosen
        self.events = [self.events[place] for place in sorted(kept)]

    def _choose(self, places: list[int], share: int) -> list[int]:
        cut = len(places) - share // 2
        groups: dict[int, list[int]] = defaultdict(list)
        for place in places[:cut]:
            groups[_identity(self.events[place])].append(place)
        counts: Counter[int] = Counter()
        for identity, group in groups.items():
            again = self._dropped[identity % _REMEMBERED] == identity
            counts[identity] = len(group) - 1 + self.events[group[0]].count + again
            self._dropped[identity % _REMEMBERED] = identity
        first, *others = groups
        others.sort(key=lambda identity: (counts[identity] > 1, groups[identity][-1]), reverse=True)
        chosen = places[cut:]
        for identity in (first, *others):
            group = groups[identity]
            if len(chosen) + min(len(group), 2) > share:
                break
            if len(group) > 2:
                count = sum(self.events[place].count for place in group[:-1])
                self.events[group[0]] = replace(self.events[group[0]], count=count)
            chosen += {group[0], group[-1]}
        return chosen


def _identity(event: LogEvent) -> int:
    lasting = [value for name, value in event.fields.items() if name not in _VOLATILE]
    if event.event is Event.UNKNOWN:
        lasting = [shape(event.text)]
    # Python's own hash differs by process, and with it the events that a collision would cost.
    text = "\0".join((event.event, event.host, event.daemon, *lasting))
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
