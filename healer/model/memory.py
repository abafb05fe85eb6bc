"""What one pass tells the next. Each memory has a key and a type, and is stored as plain JSON."""

from functools import cached_property
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from healer.model.findings import Memo
from healer.model.snapshot import Snapshot

T = TypeVar("T")


class Remembered(Generic[T]):
    """`kind()` must give the empty value, as `dict[str, float]` or a dataclass with defaults do."""

    def __init__(self, key: str, kind: type[T]) -> None:
        self.key, self._kind = key, kind

    def recall(self, snapshot: Snapshot) -> T:
        """What the last pass kept. Empty if it kept nothing, or a shape of another release."""
        return snapshot.once(self._read)

    def keep(self, value: T) -> Memo:
        """A detector yields this."""
        return Memo(self.key, self._adapter.dump_python(value, mode="json") if value else None)

    def _read(self, snapshot: Snapshot) -> T:
        stored = snapshot.memory.get(self.key)
        try:
            return self._kind() if stored is None else self._adapter.validate_python(stored)
        except ValidationError:
            return self._kind()

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self._kind)
