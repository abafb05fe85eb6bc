"""HTCondor's numbers for a job's state and its universe."""

from enum import IntEnum

from healer.model.ad import Ad


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING_OUTPUT = 6
    SUSPENDED = 7
    BLOCKED = 9  # until its common files have been staged


class Universe(IntEnum):
    VANILLA = 5
    SCHEDULER = 7
    MPI = 8
    GRID = 9
    JAVA = 10
    PARALLEL = 11
    LOCAL = 12
    VM = 13


SLOTLESS = (Universe.SCHEDULER, Universe.GRID, Universe.LOCAL)


def takes_no_slot(job: Ad) -> bool:
    """No negotiator is ever asked about it."""
    elsewhere = job.text("Managed") == "External" or job.flag("IsNoopJob")
    return elsewhere or job.count("JobUniverse") in SLOTLESS


# Constraints on a queue.
IS_IDLE = f"JobStatus == {JobStatus.IDLE}"
IS_RUNNING = f"JobStatus == {JobStatus.RUNNING}"
# A job whose shadow is still to be started is "running", and names no slot. So is one that
# the Job Router has taken, while its copy runs.
AWAITS_SHADOW = (
    f'{IS_RUNNING} && RemoteHost =?= undefined && Managed =!= "External"'
    f" && member(JobUniverse, {{{Universe.VANILLA}, {Universe.JAVA}, {Universe.VM}}})"
)
