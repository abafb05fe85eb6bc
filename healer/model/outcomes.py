"""How attempts to run jobs have ended: the evidence by which a bad node is found.

An *outcome* is one attempt of one job on one node. Outcomes with the same `work` are of *like
jobs*: they should fare alike wherever they run, so a difference says something of the nodes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from healer.model.words import HOUR

WINDOW = 6 * HOUR  # for which outcomes are kept


class End(StrEnum):
    WELL = auto()
    FAILED = auto()
    RUNNING = auto()  # it has not ended
    OTHER = auto()  # evicted, removed, or held for what is plainly its owner's affair


class Fault(StrEnum):
    """Where HTCondor's own reason puts a failure."""

    UNKNOWN = auto()  # such as an exit code: it may be the job's doing
    NODE = auto()
    ACCESS_POINT = auto()
    NETWORK = auto()  # between the two
    SERVICE = auto()  # a server that the job's files come from or go to


class Outcome(NamedTuple):
    schedd: str
    cluster: int
    proc: int
    number: int  # of this attempt among the job's
    node: str
    user: str  # the job's `User`, which the schedd sets. An accounting name is not an identity.
    work: int
    started: float
    ended: float  # for a running job, when it was seen
    end: End
    fault: Fault = Fault.UNKNOWN
    reason: str = ""
    hold: int = 0  # the code, if HTCondor held the job for this failure
    ran: bool = True  # the job's own code had begun
    needs: str = ""  # "GPU" or "container"
    tests: str = ""  # for healer's own test job: the node that it is about
    program: int = 0  # equal for jobs with the same executable, whoever's they are
    site: str = ""  # the GLIDEIN_Site in its node's ad
    overhead: float = 0  # seconds of its life before its own code began
    cpu: float = 0  # seconds of processor time
    arguments: int = 0  # equal for jobs with the same arguments, which it does not reveal

    @property
    def job(self) -> tuple[str, int, int]:
        return self.schedd, self.cluster, self.proc

    @property
    def key(self) -> tuple[str, int, int, int]:
        return self.schedd, self.cluster, self.proc, self.number

    @property
    def lived(self) -> float:
        return self.ended - self.started

    @property
    def runtime(self) -> float:
        return self.ended - self.started - self.overhead


def failed(outcomes: Iterable[Outcome]) -> list[Outcome]:
    end = End.FAILED  # looking it up costs more than the comparison
    return [outcome for outcome in outcomes if outcome.end is end]


def jobs_in(outcomes: Iterable[Outcome]) -> int:
    return len({outcome.job for outcome in outcomes})


def users_in(outcomes: Iterable[Outcome]) -> tuple[str, ...]:
    return tuple(sorted({outcome.user for outcome in outcomes} - {""}))


def nodes_in(outcomes: Iterable[Outcome]) -> tuple[str, ...]:
    return tuple(sorted({outcome.node for outcome in outcomes}))


@dataclass(frozen=True, slots=True)
class NodeOutcomes:
    """A node's recent record, for a person."""

    ended: int
    failed: int
    reason: str  # of its latest failure
