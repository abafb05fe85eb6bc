"""Which clause keeps one job from one slot, followed through references such as START."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from healer.matching.ads import (
    NO_JOB,
    Side,
    consumed_resources,
    requirements_of,
    source,
    truth,
    unknowable,
    value,
    with_requests,
)
from healer.matching.syntax import Form, Reference, mentions, outline


@dataclass(frozen=True, slots=True)
class Clause:
    """A part of one side's requirements that is not true, and must be."""

    refuser: Side  # whose requirements it belongs to
    side: Side  # the ad that it stands in
    path: tuple[str, ...]  # the attributes that lead to it: Requirements, Start
    text: str


@dataclass(frozen=True, slots=True)
class Pair:
    job: Any
    slot: Any

    def ad(self, side: Side) -> Any:
        return self.job if side is Side.JOB else self.slot

    def value(self, text: str, side: Side) -> Any:
        return value(text, side, self.job, self.slot)

    def owner(self, reference: Reference, side: Side) -> Side:
        """The ad in which a name is found. A bare name is the other ad's if its own lacks it."""
        if reference.scope:
            return side if reference.scope == "my" else side.other
        return side if source(self.ad(side), reference.name) else side.other

    def reads(self, text: str, side: Side) -> list[tuple[Side, Reference]]:
        """Everything that an expression names, then what those name."""
        found: dict[tuple[Side, str], tuple[Side, Reference]] = {}
        pending = [(text, side)]
        for text, side in pending:
            for reference in mentions(text):
                owner = self.owner(reference, side)
                key = (owner, reference.key + "()" * (reference.scope == "()"))
                if key not in found:
                    found[key] = (owner, reference)
                    if reference.scope != "()":
                        pending.append((source(self.ad(owner), reference.name) or "", owner))
        return list(found.values())


def failing(job: Any, slot: Any) -> tuple[Pair, list[Clause]]:
    """The pair as the negotiator sees it, and every clause that fails: none if they match."""
    pair, clauses = Pair(job, slot), list[Clause]()
    if resources := consumed_resources(slot):
        pair = Pair(with_requests(job, dict.fromkeys(resources, 0), missing=True), slot)
        tests = [f"MY.Consumption{r} >= 0 && MY.Consumption{r} <= MY.{r}" for r in resources]
        tests.append(" || ".join(f"MY.Consumption{name} > 0" for name in resources))
        for test in tests:
            clauses += blame(pair, Clause(Side.SLOT, Side.SLOT, ("consumption policy",), test))
        if clauses:
            return pair, clauses
        amounts = {name: pair.value(f"MY.Consumption{name}", Side.SLOT) for name in resources}
        pair = Pair(with_requests(job, amounts, missing=False), slot)
    for side, name in ((Side.JOB, "Requirements"), (Side.SLOT, requirements_of(slot))):
        clauses += blame(pair, Clause(side, side, (), f"MY.{name}"))
    return pair, clauses


def refuses_every_job(slot: Any, text: str = "MY.Start", path: tuple[str, ...] = ()) -> bool:
    """Without a job, `TARGET.WantGPU =?= true` is false too; that does not count."""
    pair, shape = Pair(NO_JOB, slot), outline(text)
    if shape.form in (Form.AND, Form.OR):
        verdicts = (refuses_every_job(slot, part, path) for part in shape.parts)
        return any(verdicts) if shape.form is Form.AND else all(verdicts)
    if shape.form is Form.REFERENCE and shape.text not in path:
        (reference,) = mentions(shape.text)
        if reference.scope != "target" and (inner := source(slot, reference.name)):
            return refuses_every_job(slot, inner, (*path, shape.text))
    return not truth(pair.value(text, Side.SLOT)) and not any(
        unknowable(name) or (owner is Side.JOB and name.scope != "()" and name.key != "currenttime")
        for owner, name in pair.reads(text, Side.SLOT)
    )


def blame(pair: Pair, clause: Clause) -> Iterator[Clause]:
    """The parts of this clause that keep it from being true."""
    if truth(pair.value(clause.text, clause.side)):
        return
    shape = outline(clause.text)
    if shape.form is Form.AND:
        for part in shape.parts:
            yield from blame(pair, Clause(clause.refuser, clause.side, clause.path, part))
        return
    if shape.form is Form.REFERENCE:
        (reference,) = mentions(shape.text)
        owner = pair.owner(reference, clause.side)
        inner = source(pair.ad(owner), reference.name)
        circular = clause.path.count(reference.name) > 1  # both ads may have the name
        if inner and not circular and any(name.scope != "()" for name in mentions(inner)):
            path = (*clause.path, reference.name)
            yield from blame(pair, Clause(clause.refuser, owner, path, inner))
            return
    yield Clause(clause.refuser, clause.side, clause.path, shape.text)
