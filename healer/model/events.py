"""What a daemon's log said, in healer's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto


class Event(StrEnum):
    """The part that a message plays in a detector's join. The catalogue holds the wordings."""

    # The messages that no detector joins: only the catalogue says what they mean, if anything does.
    KNOWN = auto()
    HARMLESS = auto()
    UNKNOWN = auto()  # it reads like an error

    # Any daemon. The comments name an event's fields.
    STARTING_UP = auto()  # name ("SCHEDD")
    LISTENING = auto()  # address
    RECONFIGURED = auto()
    FATAL = auto()  # why
    DENIED = auto()  # user, peer, command, level, reason
    AUTHENTICATION_FAILED = auto()  # peer, reason
    TURNED_AWAY = auto()  # the client's side of those two: peer and command, or user
    NOT_AUTHENTICATED = auto()  # either side's, naming neither peer nor command
    TOKEN_APPROVED = auto()
    UPDATE_FAILED = auto()  # collector
    CHILD_HUNG = auto()
    SIGNAL_CAUGHT = auto()  # signal
    CRASHED = auto()  # the first line of a stack dump
    STACK_FRAME = auto()  # file, symbol
    VERSION = auto()  # version
    SESSION_UNKNOWN = auto()  # claim and startd, when the session was a claim's; peer
    CONNECT_FAILED = auto()  # address, reason
    COMMAND_SENDER = auto()  # peer; before 7.2 the command stands on the next line
    CLAIM_REQUESTED = auto()  # peer, from 7.2 on
    # The collector.
    AD_EXPIRED = auto()  # name
    # The negotiator.
    CYCLE_STARTED = auto()
    CYCLE_FINISHED = auto()
    CYCLE_ABORTED = auto()
    FETCHING = auto()  # what
    FETCH_FAILED = auto()  # reason
    NEGOTIATING = auto()  # user, schedd
    SUBMITTER_IGNORED = auto()
    MATCHED = auto()  # job, user, schedd, victim, startd, slot, offline
    REJECTED = auto()  # job, user, schedd, reason
    MATCH_UNDELIVERED = auto()  # slot or startd
    MATCH_LIST_EMPTY = auto()
    CEILING_REACHED = auto()  # user
    QUOTA_REACHED = auto()  # group
    OUT_OF_TIME = auto()  # user
    # The schedd.
    MAX_JOBS_RUNNING = auto()
    SWAP_EXHAUSTED = auto()
    CLAIM_FAILED = auto()  # slot, startd, reason
    CLAIM_NOT_ACCEPTED = auto()  # slot, startd
    SHADOW_STARTED = auto()  # job, slot, startd, pid
    SHADOW_EXITED = auto()  # pid, job, status
    NEGOTIATION_REFUSED = auto()
    NEGOTIATOR_UNKNOWN = auto()
    STARTUP_BLOCKED = auto()
    # The startd; "slot" is the line's prefix.
    STATE_CHANGED = auto()  # old, new
    ACTIVITY_CHANGED = auto()  # old, new
    MATCH_RECEIVED = auto()  # claim, startd
    MATCH_TIMED_OUT = auto()
    CLAIM_UNKNOWN = auto()  # claim, command
    CLAIM_ACCEPTED = auto()
    CLAIM_REFUSED = auto()
    UNWILLING = auto()  # whose
    STARTER_INVALID = auto()
    NO_STARTER = auto()
    NOT_SPLIT = auto()
    CLAIMED_BY = auto()  # user
    SHADOW_CALLED = auto()  # peer
    JOB_ASSIGNED = auto()  # job
    STARTER_EXITED = auto()  # pid, and status or signal
    ALIVE_FAILED = auto()  # schedd
    LEASE_EXPIRED = auto()
    # Shadows and starters.
    RUN_ACCEPTED = auto()  # slot, startd
    RUN_REFUSED = auto()  # slot, startd; the startd writes it too
    STARTER_GAVE_UP = auto()
    STARTER_LOST = auto()
    RECONNECTED = auto()
    JOB_BEGUN = auto()  # job
    JOB_PROCESS_EXITED = auto()  # status or signal
    JOB_WRAPPED = auto()  # wrapper
    JOB_SETUP_FAILED = auto()
    # The master.
    DAEMON_STARTED = auto()  # path, pid
    DAEMON_EXITED = auto()  # name ("SCHEDD"), pid, status: 0, or 99 for "do not restart me"
    DAEMON_DIED = auto()  # name, pid, how; also "hung" when the master killed it for that
    DAEMON_SIGNALLED = auto()  # name, pid, signal: the master is stopping it on purpose
    DAEMON_UNSTARTABLE = auto()  # path
    RESTART_PLANNED = auto()  # path, delay
    SHUTDOWN_TIMED_OUT = auto()  # name
    # A job's event log, a shadow, `condor_q -hold` or a job's ad.
    JOB_HELD = auto()  # job, user
    # No log's: what condor_q prints when it gets no answer, and the summary of its -analyze.
    QUERY_FAILED = auto()  # schedd
    ANALYZED = auto()  # job, available, unknown


# What a pool writes only while it does its work.
WORK = (Event.CYCLE_FINISHED, Event.CLAIM_ACCEPTED, Event.SHADOW_STARTED, Event.RUN_ACCEPTED)


@dataclass(frozen=True, slots=True)
class LogEvent:
    time: float
    event: Event
    daemon: str  # "startd", "schedd", "negotiator", ...; "" when nothing shows who wrote it
    host: str  # the machine that wrote it; "" when nothing shows it
    log: str  # the file, as it is named to the reader
    line: int
    text: str  # the message without its header, and without secrets
    fields: Mapping[str, str] = field(default_factory=dict)  # "slot", "job", the pattern's groups
    count: int = 1  # above 1 when it stands for like events that were dropped to bound memory
    entries: tuple[str, ...] = ()  # the catalogue's that the message holds, the leading one first

    @property
    def source(self) -> str:
        return f"{self.log}:{self.line}"
