"""Sets of slots as integers, and an index that answers a comparison for all slots at once."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import accumulate, chain
from operator import or_
from typing import Any

import classad2

_STRIDE = 64  # one set for every value would take memory in the square of the slots


class Group(list[int]):
    """Slots that are alike in something. Thousands of results may share one, and its bit set."""

    __slots__ = ("_bits",)
    _bits: int

    def bits(self) -> int:
        if not hasattr(self, "_bits"):
            self._bits = bits(self)
        return self._bits


def bits(indexes: Iterable[int]) -> int:
    indexes = list(indexes)
    if len(indexes) < 8:
        return sum(1 << index for index in set(indexes))
    flags = bytearray(max(indexes) // 8 + 1)
    for index in indexes:
        flags[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(flags, "little")


def union(groups: Iterable[Sequence[int]]) -> int:
    large, small = 0, list[int]()
    for group in groups:
        if len(group) >= _STRIDE and isinstance(group, Group):
            large |= group.bits()
        else:
            small += group
    return large | bits(small)


class Values:
    """What one expression comes to on each slot."""

    def __init__(self, results: Iterable[tuple[Any, Sequence[int]]]) -> None:
        self.numbers: dict[float, list[Sequence[int]]] = {}
        self.strings: dict[str, list[Sequence[int]]] = {}
        undefined = []
        for result, group in results:
            if type(result) is int or (type(result) is float and math.isfinite(result)):
                self.numbers.setdefault(result, []).append(group)
            elif type(result) is str:
                self.strings.setdefault(result, []).append(group)
            elif result is classad2.Value.Undefined:
                undefined.append(group)
        self.undefined = union(undefined)
        self.numeric = union(chain.from_iterable(self.numbers.values()))
        self.textual = union(chain.from_iterable(self.strings.values()))

    def __len__(self) -> int:
        return len(self.numbers) + len(self.strings)

    def compared(self, operator: str, number: float) -> int:
        """The slots for which `value OPERATOR number` holds."""
        below, equal = self._first(bisect_left(self._order, number)), self.having(number)
        chosen = (below if "<" in operator else 0) | (equal if "=" in operator else 0)
        return chosen | (self.numeric & ~below & ~equal if ">" in operator else 0)

    def having(self, value: float | str) -> int:
        """The slots with exactly this value."""
        groups = self.strings.get(value) if isinstance(value, str) else self.numbers.get(value)
        if groups and len(groups) > 1:  # joined once, since it may be asked for again and again
            groups[:] = [Group(chain.from_iterable(groups))]
        return union(groups or ())

    def like(self, text: str) -> int:
        """The slots for which `value == text` holds."""
        lower = _fold(text)
        return reduce(or_, map(self.having, self._capitalised.get(lower, ())), self.having(lower))

    def lowest(self, slots: int) -> float:
        """The least number that one of these slots has, or 0 if none has one."""
        stride = bisect_left(self._running, True, key=lambda low: bool(low & slots)) - 1
        candidates = self._order[stride * _STRIDE : (stride + 1) * _STRIDE]
        flags = (slots & self.numeric).to_bytes(self.numeric.bit_length() // 8 + 1, "little")
        for number in candidates:
            if any(flags[i >> 3] >> (i & 7) & 1 for group in self.numbers[number] for i in group):
                return number
        return 0

    def _first(self, count: int) -> int:
        """The slots that have one of the `count` lowest values."""
        whole = count // _STRIDE
        return self._running[whole] | self._any_of(self._order[whole * _STRIDE : count])

    def _any_of(self, numbers: Sequence[float]) -> int:
        return union(chain.from_iterable(self.numbers[number] for number in numbers))

    @cached_property
    def _order(self) -> list[float]:
        return sorted(self.numbers)

    @cached_property
    def _running(self) -> list[int]:
        starts = range(0, len(self._order), _STRIDE)
        steps = (self._any_of(self._order[start : start + _STRIDE]) for start in starts)
        return list(accumulate(steps, or_, initial=0))

    @cached_property
    def _capitalised(self) -> dict[str, list[str]]:
        """The strings that have capitals, by their lower case."""
        spellings = defaultdict(list)
        for text in self.strings:
            if (lower := _fold(text)) != text:
                spellings[lower].append(text)
        return spellings


def _fold(text: str) -> str:
    return text.encode().lower().decode()  # `==` ignores the case of ASCII letters alone
