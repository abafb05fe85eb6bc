"""How a kind of finding declares itself, and the list of those that have.

Each kind has one file in this folder, which sets `KIND = Traits(...)`. Nothing else lists them:
the correlator, the policies and the metrics all ask here.
"""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType

from healer.model import attributes
from healer.model.findings import Finding, Kind, Party
from healer.model.snapshot import Snapshot


def any_party(kind: str) -> Party:
    """For `needs`: it counts as stopped when any party of that type is."""
    return Party(kind, "")


def queue_of(schedd: Party) -> Party:
    """The idle jobs of a schedd, which can be held up while the schedd itself works."""
    return Party("queue", schedd.name)


def clock_of(party: Party) -> Party:
    """A host's clock, which can be wrong while its daemons work."""
    return Party("clock", party.machine)


def its_subject(finding: Finding) -> list[Party]:
    """For `stops`."""
    return [finding.subject]


def nothing(finding: Finding, snapshot: Snapshot) -> list[Sequence[Party]]:
    """For `needs`: such a finding is never a symptom."""
    return []


def subject_or_slots(finding: Finding, snapshot: Snapshot) -> Iterator[Sequence[Party]]:
    """For `needs`: it is explained if its subject is stopped, or all of its slots are."""
    yield [finding.subject]
    yield [party for party in finding.affected if party.type == "slot"]


@dataclass(frozen=True)
class Traits:
    """A kind's causes, and how its findings stand to others. All but the first may be left out."""

    kind: Kind
    causes: tuple[str, ...] = ()  # beside "unknown" and the catalogue's; policies are checked on it
    reads: tuple[str, ...] = ()  # attributes of the collector's ads, beside `model/attributes.py`

    depth: int = 200  # a finding can explain only those with a higher number
    depth_of: Callable[[Finding], int | None] = lambda finding: None  # if it differs for some
    stops: Callable[[Finding], Iterable[Party]] = lambda finding: ()  # who cannot work under it
    # Groups of parties. It is a symptom if all the parties of one group are stopped.
    needs: Callable[[Finding, Snapshot], Iterable[Sequence[Party]]] = subject_or_slots

    depth_in_logs: int | None = None  # if it differs among lines that stand side by side
    absorbs_adjacent_lines: bool = False  # whatever is logged beside its lines is its reason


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


def extra_attributes() -> tuple[str, ...]:
    """Those that the kinds have asked for."""
    return tuple(name for traits in declared().values() for name in traits.reads)


@cache
def fetched_attributes() -> frozenset[str]:
    usual = (name for kind in attributes.KINDS.values() for name in kind.names)
    return frozenset((*usual, *extra_attributes()))


def depth_in_logs(kind: str) -> int:
    """The lower, the likelier that it is the cause of the lines beside it."""
    traits = declared().get(kind)
    return 1000 if traits is None else traits.depth_in_logs or traits.depth


def explains_neighbour(kind: str, other: str) -> bool:
    """Whether lines of the other kind, beside a finding's own, belong to that finding."""
    return declared()[kind].absorbs_adjacent_lines or depth_in_logs(kind) <= depth_in_logs(other)
