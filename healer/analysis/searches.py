"""A search costs a schedd a walk through its queue, so without a hint it is made rarely."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from healer.model.findings import Memo
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot


@dataclass(frozen=True)
class _LastSearch:
    time: float = 0  # when all schedds were last searched
    schedds: list[str] = field(default_factory=list)  # those that had such jobs in the last pass


class Search:
    """One sort of search, with the key of its memory."""

    def __init__(self, key: str) -> None:
        self._memory = Remembered(key, _LastSearch)

    def is_due(self, snapshot: Snapshot, schedd: str = "") -> bool:
        last = self._memory.recall(snapshot)
        waited = abs(snapshot.time - last.time) >= snapshot.interval("UPDATE_INTERVAL")
        return waited or schedd in last.schedds

    def memo(self, snapshot: Snapshot, found_at: Iterable[str]) -> Memo:
        time = snapshot.time if self.is_due(snapshot) else self._memory.recall(snapshot).time
        return self._memory.keep(_LastSearch(time, sorted(set(found_at))))
