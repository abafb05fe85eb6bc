"""Questions to single daemons, asked in the second round of a pass about suspects."""

from dataclasses import dataclass
from enum import StrEnum, auto

from healer.model.ad import Ad


class Ask(StrEnum):
    CLAIMS = auto()  # a schedd's match records: ads with a slot's Name
    JOBS = auto()  # a schedd's queue: attributes.JOB
    HISTORY = auto()  # a schedd's finished jobs, newest first: attributes.JOB
    USERS = auto()  # a schedd's user records: User, MaxJobsRunning, Enabled
    PROJECTS = auto()  # a schedd's project records: Name, MaxJobsRunning, NumRunning
    ATTEMPTS = auto()  # a schedd's queue: attributes.ATTEMPT
    RELEASABLE = auto()  # as ATTEMPTS, without the held jobs that their site or owner wants held
    STARTD_HISTORY = auto()  # the jobs that ended on a startd, newest first: attributes.ATTEMPT
    QUEUE_RIGHTS = auto()  # one ad: healer's `User` at a schedd, and what it `Lacks` to release
    SLOTS = auto()  # a startd's own view of its slots: attributes.SLOT
    KNOBS = auto()  # one ad with the running values of `names`, as text; unset ones left out
    PING = auto()  # no ads: does anything answer at this address?
    PORT = auto()  # one ad: how plain TCP connections to HOST:PORT fare
    DRIFT = auto()  # one ad: how the files differ from what a local daemon (`names[0]`) runs with
    NODE_POLICY = auto()  # one ad: a startd's START, what can stop its jobs, and all that they read
    DAEMONS = auto()  # one ad: a master's word on each of its daemons, and their addresses
    SOLE_OFFER = auto()  # of a collector: waiting jobs that only the startd of slot `names[0]` fits
    WHOLE_SLOTS = auto()  # of a collector: as SLOTS, with what only a whole ad tells of its START
    BREAKAGES = auto()  # of a collector: an ad for each slot that has broken: Name, Reason, Time
    RIGHT = auto()  # one ad: whether the daemon has `Granted` healer the level `names[0]`
    REPAIRS = auto()  # one ad, of a master: its node's last repair and last checks
    LOG = auto()  # no ads: fetch the logs `names` ("STARTD") into the events, if that is allowed


@dataclass(frozen=True, slots=True)
class Probe:
    ask: Ask
    address: str
    constraint: str = "true"  # write pool text into it with `expressions.quote`
    names: tuple[str, ...] = ()  # knobs, logs, or attributes beside the usual ones
    limit: int = -1
    since: float = 0  # history is not read back beyond this time


class Failure(StrEnum):
    """Why a source could not be read."""

    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    DENIED = "denied"
    STALE = "stale"
    ERROR = "error"


NO_ANSWER = (Failure.UNREACHABLE, Failure.TIMEOUT)


@dataclass(frozen=True, slots=True)
class Answer:
    ads: tuple[Ad, ...] = ()
    failure: Failure | None = None
    text: str = ""

    @property
    def record(self) -> Ad:
        """The one ad of an answer about knobs or drift; empty when it is unknown."""
        return self.ads[0] if self.ads else Ad()
