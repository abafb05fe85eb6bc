"""Slots by column, so that those which an expression cannot tell apart are evaluated once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from healer.matching.ads import Side, names_of, reads_clock, source, unknowable
from healer.matching.bits import bits
from healer.matching.syntax import mentions

_LITERAL = re.compile(r'-?\d[\d.]*(?:E[-+]\d+)?|"[^"\\]*"')


class Reads(NamedTuple):
    """The attributes that can bear on an expression's value, in lower case."""

    job: tuple[str, ...] = ()
    slot: frozenset[str] = frozenset()
    unknowable: frozenset[str] = frozenset()
    timed: bool = False  # it reads the clock


class Table:
    def __init__(self, slots: Mapping[int, Any]) -> None:
        self.slots = slots
        self.all = bits(slots)
        self._indexes = list(slots)
        self._columns: dict[str, dict[str | None, list[int]]] = {}
        self._groups: dict[frozenset[str], list[list[int]]] = {}
        self._reads: dict[tuple[str, Side], Reads] = {}
        self._expressions: dict[str, list[str]] = {}

    def column(self, name: str) -> dict[str | None, list[int]]:
        """The slots by the text of one attribute; None for those without it."""
        if name not in self._names:
            return {None: self._indexes}
        if name not in self._columns:
            column = defaultdict(list)
            for index, slot in self.slots.items():
                column[source(slot, name)].append(index)
            self._columns[name] = dict(column)
        return self._columns[name]

    def groups(self, names: frozenset[str]) -> list[list[int]]:
        """The slots that are alike in all these attributes."""
        if names not in self._groups:
            groups = [self._indexes] if self._indexes else []
            for name in names:
                if len(column := self.column(name)) > 1:
                    groups = _refine(groups, list(column.values()))
            self._groups[names] = groups
        return self._groups[names]

    def reads(self, text: str, side: Side) -> Reads:
        """What an expression reads, followed through any slot's attributes but not the job's."""
        if (text, side) not in self._reads:
            self._reads[text, side] = self._follow(text, side)
        return self._reads[text, side]

    def literals(self, name: str) -> Iterator[tuple[Any, list[int]]] | None:
        """An attribute's values, if no slot needs a job to work it out."""
        column = self.column(name)
        if None in column or self._formulas(name):
            return None
        return ((self.slots[group[0]][name], group) for group in column.values())

    @cached_property
    def _names(self) -> set[str]:
        return {name.lower() for name in set().union(*map(names_of, self.slots.values()))}

    def _follow(self, text: str, side: Side) -> Reads:
        job, slot, hidden = set[str](), set[str](), set[str]()
        pending, timed = [(text, side)], False
        while pending:
            text, side = pending.pop()
            for reference in mentions(text):
                timed = timed or reads_clock(reference)
                if unknowable(reference):
                    hidden.add(reference.name)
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
            texts = self.column(name)
            self._expressions[name] = [t for t in texts if t and not _LITERAL.fullmatch(t)]
        return self._expressions[name]


def _refine(groups: list[list[int]], parts: list[list[int]]) -> list[list[int]]:
    if len(groups) == 1:
        return parts
    part_of = {index: number for number, part in enumerate(parts) for index in part}
    refined = defaultdict(list)
    for number, group in enumerate(groups):
        for index in group:
            refined[number, part_of[index]].append(index)
    return list(refined.values())
