"""Sets of slots as integers, and an index that answers a comparison for all slots at once."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, chain
from operator import or_
from typing import Any

import classad2

_STRIDE = 64  # one set for every value would take memory in the square of the slots


def bits(indexes: Iterable[int]) -> int:
    indexes = list(indexes)
    if len(indexes) < 4:
        return sum(1 << index for index in indexes)
    flags = bytearray(max(indexes) // 8 + 1)
    for index in indexes:
        flags[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(flags, "little")


def members(slots: int) -> Iterator[int]:
    digits = f"{slots:b}"[::-1]
    index = digits.find("1")
    while index >= 0:
        yield index
        index = digits.find("1", index + 1)


class Values:
    """What one expression comes to on each slot."""

    def __init__(self, results: Iterable[tuple[Any, Sequence[int]]]) -> None:
        self.numbers: dict[float, list[int]] = defaultdict(list)
        self.strings: dict[str, list[int]] = defaultdict(list)
        self._sets: dict[float | str, int] = {}
        undefined: list[int] = []
        for result, indexes in results:
            if type(result) in (int, float) and math.isfinite(result):
                self.numbers[result] += indexes
            elif type(result) is str:
                self.strings[result] += indexes
            elif result is classad2.Value.Undefined:
                undefined += indexes
        self.undefined = bits(undefined)
        self.numeric = bits(chain.from_iterable(self.numbers.values()))
        self.textual = bits(chain.from_iterable(self.strings.values()))

    def __len__(self) -> int:
        return len(self.numbers) + len(self.strings)

    def compared(self, operator: str, number: float) -> int:
        """The slots for which `value OPERATOR number` holds."""
        below, equal = self._first(bisect_left(self._order, number)), self.having(number)
        chosen = (below if "<" in operator else 0) | (equal if "=" in operator else 0)
        return chosen | (self.numeric & ~below & ~equal if ">" in operator else 0)

    def having(self, value: float | str) -> int:
        """The slots with exactly this value."""
        indexes = self.strings.get(value) if isinstance(value, str) else self.numbers.get(value)
        if indexes is None or len(indexes) < _STRIDE:
            return bits(indexes or ())
        if value not in self._sets:
            self._sets[value] = bits(indexes)
        return self._sets[value]

    def like(self, text: str) -> int:
        """The slots for which `value == text` holds."""
        return reduce(or_, map(self.having, self._spellings.get(_fold(text), ())), 0)

    def lowest(self, slots: int) -> float:
        """The least number that one of these slots has, or 0 if none has one."""
        stride = bisect_left(self._running, True, key=lambda low: bool(low & slots)) - 1
        candidates = self._order[stride * _STRIDE : (stride + 1) * _STRIDE]
        return next((number for number in candidates if self.having(number) & slots), 0)

    def _first(self, count: int) -> int:
        """The slots that have one of the `count` lowest values."""
        whole = count // _STRIDE
        return self._running[whole] | self._any_of(self._order[whole * _STRIDE : count])

    def _any_of(self, numbers: Sequence[float]) -> int:
        rare = [self.numbers[n] for n in numbers if len(self.numbers[n]) < _STRIDE]
        common = (n for n in numbers if len(self.numbers[n]) >= _STRIDE)
        return reduce(or_, map(self.having, common), bits(chain.from_iterable(rare)))

    @cached_property
    def _order(self) -> list[float]:
        return sorted(self.numbers)

    @cached_property
    def _running(self) -> list[int]:
        starts = range(0, len(self._order), _STRIDE)
        steps = (self._any_of(self._order[start : start + _STRIDE]) for start in starts)
        return list(accumulate(steps, or_, initial=0))

    @cached_property
    def _spellings(self) -> dict[bytes, list[str]]:
        spellings = defaultdict(list)
        for text in self.strings:
            spellings[_fold(text)].append(text)
        return spellings


def _fold(text: str) -> bytes:
    return text.encode().lower()  # `==` ignores the case of ASCII letters alone
