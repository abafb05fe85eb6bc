"""How a kind of finding declares itself, and the list of those that have.

Each kind has one file in this folder, which sets `KIND = Traits(...)`. Nothing else lists them:
the correlator, the policies and the metrics all ask here.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from healer.model.findings import Finding, Kind

if TYPE_CHECKING:
    from healer.detect.correlate import Causes


@dataclass(frozen=True)
class Traits:
    """A kind's causes, and how its findings stand to others. All but the first may be left out."""

    kind: Kind
    causes: tuple[str, ...] = ()  # beside "unknown" and the catalogue's; policies are checked on it
    depth: int = 200  # of two findings that could explain each other, the lower number does
    depth_in_logs: int | None = None  # if it differs among lines that stand side by side
    takes_neighbours: bool = False  # whatever is logged beside its lines is its reason

    # As a cause.
    explains: tuple[Kind, ...] = ()  # these kinds, about its own subject
    explains_for_affected: tuple[Kind, ...] = ()  # and these, about the parties that it affects
    accounts_for: Callable[[Finding, Finding], bool] = lambda cause, symptom: True
    fells_host: Callable[[Finding], bool] = lambda cause: False  # if it is of a host or a master
    spoils: Callable[[Finding], Iterable[str]] = lambda cause: ()  # the nodes that it makes useless

    # As a symptom.
    suspects: Callable[[Finding, Causes], Iterable[Finding]] = lambda it, causes: causes.near(it)
    yields_to: Callable[[Finding, Finding], bool] = lambda symptom, cause: True


# What a schedd suffers when it is cut off, or not running.
OF_A_SCHEDD = (
    Kind.IDLE_WITH_MATCHES,
    Kind.MATCH_CYCLING,
    Kind.SCHEDD_UNRESPONSIVE,
    Kind.CLAIMED_IDLE,
    Kind.TRANSFER_STALLED,
)


def own_node(finding: Finding) -> list[str]:
    """For `spoils`: the subject, if that is a node."""
    return [finding.subject.node] if finding.subject.type == "startd" else []


@cache
def modules() -> tuple[ModuleType, ...]:
    """Every file in this folder."""
    package = import_module(__package__ or "")
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    return tuple(import_module(f"{package.__name__}.{name}") for name in names)


@cache
def declared() -> Mapping[str, Traits]:
    """By the kind's name."""
    return {module.KIND.kind: module.KIND for module in modules() if hasattr(module, "KIND")}


def depth_in_logs(kind: str) -> int:
    """The lower, the likelier that it is the cause of the lines beside it."""
    traits = declared().get(kind)
    return 1000 if traits is None else traits.depth_in_logs or traits.depth


def explains_neighbour(kind: str, other: str) -> bool:
    """Whether lines of the other kind, beside a finding's own, belong to that finding."""
    return declared()[kind].takes_neighbours or depth_in_logs(kind) <= depth_in_logs(other)
