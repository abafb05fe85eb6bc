"""Fair turns, so that one user's or one cluster's many jobs cannot push another's out.

Each item has a path, such as (user, cluster). At every level the branch that has cost the least
so far goes next. Equal branches take turns from both ends, the oldest and the newest, because a
fault shows in the one and a flood of odd jobs rarely covers the other.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

Path = tuple[Hashable, ...]


class Turns(Generic[T]):
    """A queue of items whose paths are of one length. It is true while any is left."""

    def __init__(self, entries: Iterable[tuple[Path, T]]) -> None:
        branches, items = defaultdict(list), []
        for path, item in entries:
            if path:
                branches[path[0]].append((path[1:], item))
            else:
                items.append(item)
        self._items = _from_both_ends(items)[::-1]
        ordered = _from_both_ends(list(branches.values()))
        self._branches = [(0.0, place, Turns(each)) for place, each in enumerate(ordered)]

    def __bool__(self) -> bool:
        return bool(self._items or self._branches)

    def peek(self) -> T:
        """The item whose turn it is."""
        return self._branches[0][2].peek() if self._branches else self._items[-1]

    def take(self, cost: float) -> T:
        """Remove that item, and charge its cost to each branch on its path."""
        if not self._branches:
            return self._items.pop()
        spent, place, branch = heapq.heappop(self._branches)
        item = branch.take(cost)
        if branch:
            heapq.heappush(self._branches, (spent + cost, place, branch))
        return item


def _from_both_ends(items: list[T]) -> list[T]:
    """The first, the last, the second, the last but one, and so on."""
    return [items[~(place // 2) if place % 2 else place // 2] for place in range(len(items))]
