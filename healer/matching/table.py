"""Slots by column, so that those which an expression cannot tell apart are evaluated once."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from healer.matching.ads import Side, is_passing, names_of, reads_clock, source, unknowable
from healer.matching.bits import Group, bits, union
from healer.matching.syntax import mentions

_LITERAL = re.compile(r'-?\d[\d.]*(?:E[-+]\d+)?|"[^"\\]*"')


class Reads(NamedTuple):
    """The attributes that can bear on an expression's value, in lower case."""

    job: tuple[str, ...] = ()
    slot: frozenset[str] = frozenset()
    unknowable: frozenset[str] = frozenset()
    timed: bool = False  # it reads the clock


class Table:
    def __init__(
        self, slots: Mapping[int, Any], names: Iterable[str] = (), *, any_time: bool = False
    ) -> None:
        """`names`, if known, are those of all the slots' attributes.

        `any_time` takes the clock, the keyboard and the load to be unknowable too.
        """
        self._any_time = any_time
        self.slots = slots
        spellings = set(names) or set(chain.from_iterable(map(names_of, slots.values())))
        self.names = {name.lower() for name in spellings}
        self.all = bits(slots)
        self._indexes = Group(slots)
        self._columns: dict[str, dict[str | None, Group]] = {}
        self._literals: dict[str, dict[Any, Group] | None] = {}
        self._groups: dict[frozenset[str], list[Group]] = {}
        self._reads: dict[tuple[str, Side], Reads] = {}
        self._expressions: dict[str, list[str]] = {}

    def column(self, name: str) -> dict[str | None, Group]:
        """The slots by the text of one attribute; None for those without it."""
        if name not in self.names:
            return {None: self._indexes}
        if name not in self._columns:
            if literals := self.literals(name):
                column = {source(self.slots[group[0]], name): group for group in literals.values()}
            else:
                column = self._by(self._texts(name))
            self._columns[name] = column
        return self._columns[name]

    def literals(self, name: str) -> dict[Any, Group] | None:
        """The slots by an attribute's value, if all have one, and of the same plain type."""
        if name not in self._literals:
            self._literals[name] = None
            with contextlib.suppress(LookupError, ValueError, SystemError):
                if type(self.slots[self._indexes[0]][name]) in (int, str, bool):
                    values = [slot[name] for slot in self.slots.values()]
                    if len(set(map(type, values))) == 1:
                        self._literals[name] = self._by(values)
        return self._literals[name]

    def groups(self, names: frozenset[str]) -> list[Group]:
        """The slots that are alike in all these attributes."""
        if names not in self._groups:
            groups = [self._indexes] if self._indexes else []
            for name in names:
                if len(column := self.literals(name) or self.column(name)) > 1:
                    groups = _refine(groups, list(column.values()))
            self._groups[names] = groups
        return self._groups[names]

    def reads(self, text: str, side: Side) -> Reads:
        """What an expression reads, followed through any slot's attributes but not the job's."""
        if (text, side) not in self._reads:
            self._reads[text, side] = self._follow(text, side)
        return self._reads[text, side]

    def unknowable_in(self, text: str) -> set[str]:
        """The names in this very expression whose values only the negotiator has."""
        return {
            reference.name
            for reference in mentions(text)
            if unknowable(reference) or (self._any_time and is_passing(reference))
        }

    def hiding(self, names: Iterable[str]) -> int:
        """The slots on which one of these attributes has such a name in it."""
        return union(
            self.column(name)[text]
            for name in names
            for text in self._formulas(name)
            if self.unknowable_in(text)
        )

    def _texts(self, name: str) -> Iterator[str | None]:
        """Comparing a long expression with the last slot's costs less than printing it."""
        last = text = None
        for slot in self.slots.values():
            try:
                tree = slot.lookup(name)
            except KeyError:
                yield None
                continue
            if last is None or tree != last:
                last, text = tree, repr(tree)
            yield text

    def _by(self, keys: Iterable[Any]) -> dict[Any, Group]:
        groups = defaultdict[Any, Group](Group)
        for index, key in zip(self._indexes, keys, strict=True):
            groups[key].append(index)
        return dict(groups)

    def _follow(self, text: str, side: Side) -> Reads:
        job, slot, hidden = set[str](), set[str](), set[str]()
        pending, timed = [(text, side)], False
        while pending:
            text, side = pending.pop()
            hidden |= self.unknowable_in(text)
            for reference in mentions(text):
                timed = timed or reads_clock(reference)
                if reference.scope == "()":
                    continue
                owner = {"my": side, "target": side.other}.get(reference.scope)
                if owner is not Side.SLOT:
                    job.add(reference.key)
                if owner is not Side.JOB and reference.key not in slot:
                    slot.add(reference.key)
                    pending += [(inner, Side.SLOT) for inner in self._formulas(reference.key)]
        return Reads(tuple(sorted(job)), frozenset(slot), frozenset(hidden), timed)

    def _formulas(self, name: str) -> list[str]:
        if name not in self._expressions:
            texts = () if self.literals(name) else self.column(name)
            self._expressions[name] = [t for t in texts if t and not _LITERAL.fullmatch(t)]
        return self._expressions[name]


def _refine(groups: list[Group], parts: list[Group]) -> list[Group]:
    if len(groups) == 1:
        return parts
    part_of = {index: number for number, part in enumerate(parts) for index in part}
    refined = defaultdict[Any, Group](Group)
    for number, group in enumerate(groups):
        for index in group:
            refined[number, part_of[index]].append(index)
    return list(refined.values())
