"""The idle jobs to which each fence applies."""

from collections import defaultdict
from collections.abc import Mapping

from healer.model.snapshot import Shape, Snapshot


def shapes_of(fence: str, snapshot: Snapshot) -> list[Shape]:
    return snapshot.once(_by_fence).get(fence, [])


def _by_fence(snapshot: Snapshot) -> Mapping[str, list[Shape]]:
    found = defaultdict(list)
    for shape in snapshot.shapes:
        for name in shape.fences:
            found[name].append(shape)
    return found
