"""What faults and look-alikes have in common: a recipe, and the truth about its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec

from testbed.config import Knobs
from testbed.jobs import Job
from testbed.pool import ONE_HOST, Pool
from testbed.waiting import BedError, NotStaged, WaitTimeout

P = ParamSpec("P")


@dataclass
class Staged:
    """A state that is now on a pool.

    kind, cause: what healer should call it; `kind` is None for a look-alike.
    subject: the full name of the host at fault, or of the one that looks it.
    slots: the slots that are stuck, or look it.
    jobs: every job submitted for it; `waiting` is the one that it holds up.
    since: when it began, if that was not when its job was submitted.
    correct_file: for a fault in a file, corrects that and tells no daemon.
    mend: ends the state as an admin would, and leaves the jobs to run.
    """

    kind: str | None
    subject: str
    mend: Callable[[], object]
    cause: str | None = None
    slots: Sequence[str] = ()
    jobs: Sequence[Job] = ()
    since: float | None = None
    correct_file: Callable[[], object] = field(default=lambda: _no_file())

    @property
    def waiting(self) -> Job:
        return self.jobs[-1]

    def is_named_by(self, finding: Mapping[str, Any]) -> bool:
        """Whether a finding has the right kind, and blames this host or a part of it."""
        blamed = str(finding["subject"]["name"]).rpartition("@")[2]
        return bool(finding["kind"] == self.kind and blamed == self.subject)


@dataclass(frozen=True)
class Recipe(Generic[P]):
    """A function that stages a state, with what it needs from the pool's start."""

    stage: Callable[Concatenate[Pool, P], Staged]
    needs: Knobs
    hosts: Sequence[str]

    @property
    def __name__(self) -> str:
        return self.stage.__name__

    def __call__(self, pool: Pool, *args: P.args, **kwargs: P.kwargs) -> Staged:
        try:
            return self.stage(pool, *args, **kwargs)
        except WaitTimeout as timeout:
            if pool.healer_may_have_acted:
                raise
            raise NotStaged(f"{self.__name__}: {timeout}") from timeout


def recipe(
    needs: Knobs | None = None, hosts: Sequence[str] = ONE_HOST
) -> Callable[[Callable[Concatenate[Pool, P], Staged]], Recipe[P]]:
    """`needs` is start-up configuration, and `hosts` the smallest pool that will do."""
    return lambda stage: Recipe(stage, needs or {}, hosts)


def needs(*recipes: Recipe[...]) -> dict[str, object]:
    """The start-up configuration for all of these."""
    merged: dict[str, object] = {}
    for each in recipes:
        for name, value in each.needs.items():
            if merged.setdefault(name, value) != value:
                raise BedError(f"{each.__name__} needs another {name} than the recipes before it")
    return merged


def _no_file() -> None:
    raise BedError("this state does not come from a configuration file")
