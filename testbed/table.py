"""The table of measures and targets that the drill and the soak print."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """`met` is None with no target, or nothing to count. `cases` are listed under the table."""

    measure: str
    target: str
    result: str
    met: bool | None
    cases: Sequence[str] = ()


def markdown(rows: Collection[Row]) -> str:
    return "\n".join(_lines(rows))


def _lines(rows: Collection[Row]) -> Iterator[str]:
    yield "| Measure | Target | Result | |\n|---|---|---|---|"
    for row in rows:
        verdict = {True: "met", False: "**missed**", None: ""}[row.met]
        yield f"| {row.measure} | {row.target} | {row.result} | {verdict} |"
    for row in rows:
        if row.cases:
            yield f"\n{row.measure}:"
            yield from (f"- {case}" for case in row.cases)
