"""Deal faults and look-alikes into rounds. The seed decides everything."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from testbed.binaries import SERIES
from testbed.drill.catalogue import ENTRIES, FAULTS, LOOKALIKES, End
from testbed.drill.timers import MINUTE


@dataclass(frozen=True)
class Injection:
    """Staged `at` seconds into its round; a file is corrected `corrected_after` seconds later."""

    name: str
    on: str
    ap: str
    at: float
    corrected_after: float


@dataclass(frozen=True)
class Round:
    """One fresh cluster. After `horizon` seconds, a person would end a curable fault."""

    number: int
    series: str
    horizon: float
    injections: tuple[Injection, ...]


def deal(seed: int, faults: int, lookalikes: int) -> list[list[str]]:
    """Groups of one fault or two, with look-alikes among them, from shuffled decks."""
    chance = random.Random(seed)
    groups: list[list[str]] = []
    # Orphans have a target of their own, which two cases would not measure.
    deck = _deck([*FAULTS, "orphaned_claim", "orphaned_claim"], faults, chance)
    while deck:
        group = [deck.pop()]
        partner = next((name for name in deck if fits(name, group)), None)
        if partner and chance.random() < 2 / 3:
            deck.remove(partner)
            group.append(partner)
        groups.append(group)
    # The choosiest first. One that fits nowhere gets a pool with no fault.
    deck = _deck(LOOKALIKES, lookalikes, chance)
    for name in sorted(deck, key=lambda name: (not ENTRIES[name].central, ENTRIES[name].settled)):
        hosts = [group for group in groups if fits(name, group)]
        if hosts:
            min(hosts, key=lambda group: (len(LOOKALIKES.keys() & group), chance.random())).append(
                name
            )
        else:
            groups.append([name])
    return groups


def plan(groups: Sequence[Sequence[str]], seed: int, horizon: float) -> list[Round]:
    """Give each injection its hosts and its time, and the rounds each series in turn."""
    chance = random.Random(seed)
    return [
        Round(
            number,
            SERIES[number % len(SERIES)],
            horizon,
            tuple(
                Injection(
                    name,
                    on=f"ep{place}",
                    ap=f"ap{place}" if ENTRIES[name].own_ap else "ap",
                    at=chance.uniform(0, 5 * MINUTE),
                    corrected_after=chance.uniform(0, horizon / 3),
                )
                for place, name in enumerate(group, 2)
            ),
        )
        for number, group in enumerate(groups)
    ]


def fits(name: str, group: Sequence[str]) -> bool:
    """Whether the truth about each stays known when they share a pool."""
    entries = [ENTRIES[each] for each in (name, *group)]
    central = any(entry.central for entry in entries)
    return (
        name not in group
        and not (central and sum(not entry.settled for entry in entries) > 1)
        and sum(entry.manager_files for entry in entries) <= 1
        # healer quarantines only a small share of a pool, which here is one node.
        and sum(entry.end is End.NODE_AVOIDED for entry in entries) <= 1
    )


def _deck(names: Iterable[str], count: int, chance: random.Random) -> list[str]:
    every, deck = list(names), list[str]()
    while len(deck) < count:
        deck += chance.sample(every, len(every))
    return chance.sample(deck[:count], count)
