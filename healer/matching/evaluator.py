"""An expression's truth on all slots at once, without evaluating each pair of job and slot.

Logic becomes operations on sets of slots, and comparisons become look-ups in an index. The
ClassAd library evaluates the rest, once for each combination of the values that it reads.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import classad2

from healer.matching.ads import Side, source, truth, value
from healer.matching.bits import Group, Values, union
from healer.matching.syntax import Form, Outline, mentions, outline
from healer.matching.table import Table
from healer.model.snapshot import members

_MIRROR = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_VARIANTS = 256  # of one attribute; with more, the slots are better taken one by one
_DEEPEST = 40  # beyond this it is a circular reference, which the library reports as Error


class Truth(NamedTuple):
    """Sets of slots. On those in none of the first three, the value is Error."""

    true: int = 0
    false: int = 0
    undefined: int = 0
    unsure: int = 0  # among the undefined: the negotiator may find it true


class Job:
    """A job's ad, with each attribute's text read once."""

    def __init__(self, classad: Any) -> None:
        self.classad = classad
        self._texts: dict[str, str | None] = {}

    def text(self, name: str) -> str | None:
        if name not in self._texts:
            self._texts[name] = source(self.classad, name)
        return self._texts[name]


class Inputs(NamedTuple):
    """Two jobs with equal inputs to an expression give it equal values on every slot."""

    key: Hashable
    of_job: tuple[str | None, ...]  # the texts of the job's attributes that it reads
    slot: frozenset[str]
    unknowable: frozenset[str]
    timed: bool


class Evaluator:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._truths: dict[Hashable, Truth] = {}
        self._values: dict[Hashable, Values] = {}
        self._variants: dict[str, list[tuple[str | None, int]]] = {}

    def inputs(self, text: str, side: Side, job: Job) -> Inputs:
        names, slot, hidden, timed = self.table.reads(text, side)
        texts = {name: job.text(name) for name in names}
        pending = [inner for inner in texts.values() if inner and not inner.isdecimal()]
        while pending:
            more = self.table.reads(pending.pop(), Side.JOB)
            slot, hidden, timed = slot | more.slot, hidden | more.unknowable, timed or more.timed
            for name in more.job:
                if name not in texts:
                    texts[name] = inner = job.text(name)
                    pending += [inner] if inner else []
        of_job = tuple(texts.values())
        return Inputs((text, side, of_job), of_job, slot, hidden, timed)

    def truth(self, text: str, side: Side, job: Job, depth: int = 0) -> Truth:
        inputs = self.inputs(text, side, job)
        if (known := self._truths.get(inputs.key)) is None:
            known = self._truths[inputs.key] = self._judge(outline(text), side, job, inputs, depth)
        return known

    def values(self, text: str, side: Side, job: Job) -> Values:
        if (known := self._plain_values(text, side)) is not None:
            return known
        inputs = self.inputs(text, side, job)
        if inputs.key not in self._values:
            groups = self.table.groups(inputs.slot)
            self._values[inputs.key] = Values(self._results(text, side, job, groups))
        return self._values[inputs.key]

    def _plain_values(self, text: str, side: Side) -> Values | None:
        """For `TARGET.Disk` in a job or `MY.Disk` in a slot, nothing has to be evaluated."""
        scope, _, name = text.lower().partition(".")
        if scope != ("target" if side is Side.JOB else "my") or not name.isidentifier():
            return None
        if name not in self._values and (literals := self.table.literals(name)):
            self._values[name] = Values(literals.items())
        return self._values.get(name)

    def _judge(self, shape: Outline, side: Side, job: Job, inputs: Inputs, depth: int) -> Truth:
        everywhere = self.table.all
        if depth < _DEEPEST and shape.form in (Form.AND, Form.OR):
            join = _both if shape.form is Form.AND else _either
            result = self.truth(shape.parts[0], side, job, depth + 1)
            for part in shape.parts[1:]:
                if (result.false if shape.form is Form.AND else result.true) == everywhere:
                    break
                result = join(result, self.truth(part, side, job, depth + 1))
            return result
        if depth < _DEEPEST and shape.form is Form.REFERENCE:
            followed = self._follow(shape.text, side, job, inputs, depth + 1)
            if followed is not None:
                return followed
        if inputs.unknowable:
            return self._where_knowable(shape.text, side, job, inputs)
        if shape.form is Form.COMPARISON:
            return self._compare(shape, side, job, inputs)
        return _sort(self._results(shape.text, side, job, self.table.groups(inputs.slot)))

    def _where_knowable(self, text: str, side: Side, job: Job, inputs: Inputs) -> Truth:
        """What only one slot's own attribute hides must not leave all the others in doubt."""
        own = (text, *filter(None, inputs.of_job))
        is_own = any(map(self.table.unknowable_in, own))
        unsure = self.table.all if is_own else self.table.hiding(inputs.slot)
        doubt = Truth(undefined=unsure, unsure=unsure)
        if unsure == self.table.all:
            return doubt
        groups = [group for group in self.table.groups(inputs.slot) if not unsure >> group[0] & 1]
        return _combine([(doubt, unsure), (_sort(self._results(text, side, job, groups)), ~unsure)])

    def _follow(self, text: str, side: Side, job: Job, inputs: Inputs, depth: int) -> Truth | None:
        """The truth of what a name stands for: if it is bare, in its own ad or else the other."""
        (reference,) = mentions(text)
        if reference.name in inputs.unknowable or len(self.table.column(reference.key)) > _VARIANTS:
            return None
        owners = {"my": (side,), "target": (side.other,)}.get(reference.scope, (side, side.other))
        pieces, rest = [], self.table.all
        for owner in owners:
            own = [(job.text(reference.key), rest)]
            for inner, slots in own if owner is Side.JOB else self._variants_of(reference.key):
                if inner is not None and slots & rest:
                    pieces.append((self.truth(inner, owner, job, depth), slots & rest))
                    rest &= ~slots
        if rest:
            groups = self.table.groups(inputs.slot)
            pieces.append((_sort(self._results(text, side, job, groups)), rest))
        return _combine(pieces)

    def _variants_of(self, name: str) -> list[tuple[str | None, int]]:
        if name not in self._variants:
            column = self.table.column(name)
            self._variants[name] = [(text, union([indexes])) for text, indexes in column.items()]
        return self._variants[name]

    def _compare(self, shape: Outline, side: Side, job: Job, inputs: Inputs) -> Truth:
        many, few = (self.values(part, side, job) for part in shape.parts)
        operator = shape.operator
        if len(many) < len(few):
            many, few, operator = few, many, _MIRROR.get(operator, operator)
        result = _by_index(many, operator, few)
        odd = self.table.all & ~(result.true | result.false | result.undefined)
        if not odd:
            return result
        groups = self.table.groups(inputs.slot)
        if odd.bit_count() < len(groups):
            groups = [Group([index]) for index in members(odd)]
        return _combine(
            [(result, ~odd), (_sort(self._results(shape.text, side, job, groups)), odd)]
        )

    def _results(
        self, text: str, side: Side, job: Job, groups: Sequence[Group]
    ) -> Iterator[tuple[Any, Group]]:
        for group in groups:
            yield value(text, side, job.classad, self.table.slots[group[0]]), group


def _by_index(left: Values, operator: str, right: Values) -> Truth:
    """Numbers with numbers, strings with strings, and Undefined; other slots are left out."""
    strict = operator in ("is", "isnt")
    holds = judged = undefined = 0
    if not strict:
        judged = left.numeric & right.numeric
        test = "=" if operator in ("==", "!=") else operator
        for number in right.numbers:
            holds |= right.having(number) & left.compared(test, number)
    if operator not in _MIRROR:
        judged |= left.textual & right.textual
        for text in right.strings:
            holds |= right.having(text) & (left.having(text) if strict else left.like(text))
    plain = [side.numeric | side.textual | side.undefined for side in (left, right)]
    missing = (left.undefined | right.undefined) & plain[0] & plain[1]
    if strict:
        judged, holds = judged | missing, holds | (left.undefined & right.undefined)
    else:
        undefined = missing
    if operator in ("!=", "isnt"):
        holds = judged & ~holds
    return Truth(holds, judged & ~holds, undefined)


def _both(left: Truth, right: Truth) -> Truth:
    """`&&`: false wins over Undefined, and an Error on the left over everything."""
    goes_on = left.true | left.undefined
    true = left.true & right.true
    undefined = goes_on & (right.true | right.undefined) & ~true
    unsure = (left.true | left.unsure) & (right.true | right.unsure) & ~true
    return Truth(true, left.false | (goes_on & right.false), undefined, unsure)


def _either(left: Truth, right: Truth) -> Truth:
    goes_on = left.false | left.undefined
    false = left.false & right.false
    undefined = goes_on & (right.false | right.undefined) & ~false
    unsure = (left.unsure | right.unsure) & undefined
    return Truth(left.true | (goes_on & right.true), false, undefined, unsure)


def _sort(results: Iterable[tuple[Any, Group]]) -> Truth:
    found: dict[bool | None, list[Group]] = {True: [], False: [], None: []}
    for result, indexes in results:
        if (holds := truth(result)) is not None or result is classad2.Value.Undefined:
            found[holds].append(indexes)
    return Truth(union(found[True]), union(found[False]), union(found[None]))


def _combine(pieces: Iterable[tuple[Truth, int]]) -> Truth:
    """Each truth on its own slots."""
    true = false = undefined = unsure = 0
    for piece, slots in pieces:
        true |= piece.true & slots
        false |= piece.false & slots
        undefined |= piece.undefined & slots
        unsure |= piece.unsure & slots
    return Truth(true, false, undefined, unsure)
