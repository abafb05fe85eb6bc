"""What a job's ad says of its last attempt: where it ran, how it ended, and whose fault that is.

The ad may come from a schedd's epoch history, its job history or its queue, or from a startd's
history. Each leaves other traces, and keeps some from the job's earlier attempts.
"""

import re
import zlib
from typing import NamedTuple

from healer.model.ad import Ad
from healer.model.jobs import JobStatus
from healer.model.outcomes import End, Fault, Outcome

# Holds that a person or a policy asked for, or that the job's own limits or files brought about.
_OWN_HOLDS = frozenset(
    {1, 2, 3, 4, 5, 15, 16, 20, 21, 22, 25, 26, 27, 32, 33, 34, 36, 43, 44, 46, 47}
)
# With these holds, the job's own code has not begun. Only the code shows it: a job whose executable
# was missing has NumJobStarts = 1 like any other.
NEVER_RAN = frozenset({6, 7, 8, 13, 14, 19, 23, 35, 45, 48, 49})
_FIRST_VACATE_CODE = 1000  # a job is held for a lower one, and tried again for these
_TRY_AGAIN = -1000  # with this sub-code or a lower one, it is tried again whatever the code
_OF_THE_PLUGIN = range(-1004, -1000)  # sub-codes: a transfer plug-in is missing or does not run
_BY_JOB_POLICY = 3  # on_exit_hold: the exit code tells
_LOST, _STARTER_FAILED = 1008, (1002, 1003, 1007)
_OF_THE_NODE = (1024, 1031, 1036)  # its scratch folder; a broken or an unhealthy slot
_OF_EITHER = (1020, 1021)  # a virtual machine or a container
_OF_THE_ACCESS_POINT = (17, 24, 48)  # its shadow, or the shadow's hook
_FILES_AT_ACCESS_POINT = (9, 10, 14)  # streamed files and the initial folder; the errno is its own
_FILES_OF_THE_JOB = (6, 7, 8)  # the owner chose the path, which may be as bad on every node
_OUTPUT_MISSING = (12, 2)  # code and errno. If the job crashed, that is the reason.
_TRANSFER = (11, 12, 13, 18)
_SICK_SYSTEM = (5, 23, 24, 28, 30, 116)  # errno: I/O, descriptors, no space, read-only, stale NFS
_STOPPED = (9, 15)  # the signals of a removal or an eviction
_AT_ONCE = 20  # seconds; a starter that cannot reach its shadow tries for 30

_NETWORK = re.compile(
    r"(?i)could not initiate file transfer|fail\w* to connect|unable to connect|timed out"
    r"|connection (refused|reset|closed)|broken pipe|disconnected too long|no longer talk"
    r"|failed to (send|receive) (file|goahead)|fails? to (send|receive)"
)
_URL = re.compile(r"\b(?!file:)[a-z][a-z0-9+.-]*://(?:[^/@\s]*@)?([^/\s'\"),?]+)")
_NO_SUCH_OBJECT = re.compile(r"(?i)\b40[0134]\b|not found|no such|denied|unauthorized")
_AT_ACCESS_POINT = re.compile(r"failure at access point|SHADOW at \S+ failed to (write|read)")
_SCRATCH = re.compile(r"/dir_\d+\b|_condor_std")
_SLOT = re.compile(r"^Error from \S+: ")


class _Ending(NamedTuple):
    end: End
    fault: Fault = Fault.UNKNOWN
    reason: str = ""
    hold: int = 0
    ran: bool = True


def slot_of(job: Ad) -> str:
    return job.text("RemoteHost") or job.text("LastRemoteHost")


def submitter(job: Ad) -> str:
    return job.text("AcctGroupUser") or job.text("User")


def service_in(reason: str) -> str:
    """The server that a failed transfer was from or to."""
    found = _URL.search(reason)
    return found[1] if found else ""


def outcome(job: Ad, schedd: str, node: str, skew: float, *, startd: Ad | None = None) -> Outcome:
    """`skew`: how far the clock that dated the ad is ahead of the collector's.

    `startd`: its ad, if the job's ad is from its history.
    """
    ended = (
        job.count("EpochWriteDate")
        or (job.count("ServerTime") if _is_running(job) else 0)
        or job.count("CompletionDate")
        or job.count("EnteredCurrentStatus")
    )
    started = job.count("JobCurrentStartDate") or ended - job.count("JobDuration")
    began = job.count("JobCurrentStartExecutingDate")
    if startd:
        ending, began = _by_startd(job, ended - started, startd), ended - job.count("JobDuration")
    else:
        ending = _by_schedd(job, started, ended)
    cluster, tests = int(job.count("ClusterId")), job.text("HealerCanary")
    if tests and ending.end is End.OTHER and job.count("NumHolds") > 1:
        # It was held, beside its hold for spooling, and has been removed with the reason.
        ending = _Ending(End.FAILED, reason=job.text("LastHoldReason") or "it was held", ran=False)
    return Outcome(
        *(schedd, cluster, int(job.count("ProcId")), int(job.count("NumShadowStarts") or ended)),
        node=node,
        user=job.text("User"),
        work=int(job.count("Work")) or zlib.crc32(f"{schedd} {cluster}".encode()),
        started=started - skew,
        ended=ended - skew,
        **ending._asdict(),
        needs="GPU" if job.count("GPUsProvisioned") else "container" if _is_contained(job) else "",
        tests=tests,
        program=int(job.count("Program")),
        overhead=max(0, began - started),
        cpu=job.count("RemoteUserCpu") + job.count("RemoteSysCpu"),
        arguments=int(job.count("ArgumentsHash")),
    )


def _is_running(job: Ad) -> bool:
    return "EpochWriteDate" not in job and job.count("JobStatus") in (
        JobStatus.RUNNING,
        JobStatus.TRANSFERRING_OUTPUT,
        JobStatus.SUSPENDED,
    )


def _is_contained(job: Ad) -> bool:
    return job.flag("WantContainer") or job.flag("WantDocker")


def _by_schedd(job: Ad, started: float, ended: float) -> _Ending:
    ran = job.count("JobCurrentStartExecutingDate") >= started
    if _is_running(job):
        return _Ending(End.RUNNING, ran=ran)
    code = int(job.count("VacateReasonCode") or job.count("HoldReasonCode"))
    if not code and job.count("LastVacateTime") >= started:  # 23.x gives an eviction no code
        return _Ending(End.OTHER, ran=ran)
    if not code or code == _BY_JOB_POLICY:
        removed = job.count("JobStatus") == JobStatus.REMOVED
        periodic = "Periodic" in job.text("HoldReason") + job.text("VacateReason")
        return _by_exit(job) if ran and not (removed or periodic) else _Ending(End.OTHER, ran=ran)
    which = "Vacate" if job.count("VacateReasonCode") else "Hold"
    reason = _SLOT.sub("", job.text(f"{which}Reason"))[:400]
    if code < _FIRST_VACATE_CODE:
        subcode = int(job.count(f"{which}ReasonSubCode"))
        fault = _fault_of_hold(code, subcode, reason)
        hold, ran = (code if subcode > _TRY_AGAIN else 0), code not in NEVER_RAN
        if (code, subcode) == _OUTPUT_MISSING and fault and (crash := _by_exit(job).reason):
            reason = f"{crash}, so an output file was missing"
    else:
        fault, hold = _fault_of_vacate(code, reason, job, ran, ended - started), 0
        ran &= fault is not Fault.NODE  # a starter reports the start before it tries it
    if fault is None:
        return _Ending(End.OTHER, ran=ran)
    return _Ending(End.FAILED, fault, reason or f"code {code}", hold, ran)


def _by_exit(job: Ad) -> _Ending:
    if job.flag("ExitBySignal"):
        return _Ending(End.FAILED, reason=f"signal {job.count('ExitSignal'):.0f}")
    code = job.number("ExitCode")
    if code is None:
        return _Ending(End.OTHER)
    if code == job.count("JobSuccessExitCode"):
        return _Ending(End.WELL)
    return _Ending(End.FAILED, reason=f"exit code {code:.0f}")


def _fault_of_hold(code: int, errno: int, reason: str) -> Fault | None:
    """None if the hold says nothing of the pool."""
    if code in _OWN_HOLDS:
        return None
    if code in _OF_THE_ACCESS_POINT:
        return Fault.ACCESS_POINT
    if code in _FILES_AT_ACCESS_POINT:
        return Fault.ACCESS_POINT if errno in _SICK_SYSTEM else None
    if code in _FILES_OF_THE_JOB and not _SCRATCH.search(reason):
        return Fault.UNKNOWN
    if errno in _OF_THE_PLUGIN:
        return Fault.NODE
    if code in _TRANSFER and service_in(reason):
        return Fault.UNKNOWN if _NO_SUCH_OBJECT.search(reason) else Fault.SERVICE
    at_access_point = code in _TRANSFER and bool(_AT_ACCESS_POINT.search(reason))
    if errno in _SICK_SYSTEM and code != 19:  # a hook's subcode is its exit status
        return Fault.ACCESS_POINT if at_access_point else Fault.NODE
    if code in _TRANSFER and "(errno" not in reason and _NETWORK.search(reason):
        return Fault.NETWORK
    return None if at_access_point else Fault.UNKNOWN


def _fault_of_vacate(code: int, reason: str, job: Ad, ran: bool, lived: float) -> Fault | None:
    """None for an eviction, which is no failure."""
    if code in _OF_THE_NODE:
        return Fault.NODE
    if code in _OF_EITHER:
        return Fault.UNKNOWN
    if code != _LOST and code not in _STARTER_FAILED:
        return None
    if "StreamHandler" in reason:  # 23.x gives these no code of their own
        return Fault.ACCESS_POINT
    if _NETWORK.search(reason):
        return Fault.NETWORK
    # A starter that dies at once was not killed by its job, though a bad container can defeat it.
    early = lived < _AT_ONCE if code == _LOST else not ran and code == 1007
    return Fault.NODE if early and not _is_contained(job) else Fault.UNKNOWN


def _by_startd(job: Ad, lived: float, startd: Ad) -> _Ending:
    """A startd records every activation, but no reason."""
    if "JobPid" in job or job.count("JobDuration"):
        # An evicted job may catch the signal and exit. 23.x marks only those that were left alone.
        marked = "VacateReasonCode" in job or (
            startd.version[:1] == (23,) and not job.flag("LeftAlone")
        )
        killed = job.flag("ExitBySignal") and job.count("ExitSignal") in _STOPPED
        return _Ending(End.OTHER) if marked or killed else _by_exit(job)
    # A job that is at fault itself is held, and not tried again.
    retried = job.count("NumShadowStarts") > 1 and not job.count("NumHolds")
    if not (retried or job.count("StarterExitStatus")):
        return _Ending(End.OTHER, ran=False)
    if lived >= _AT_ONCE and job.text("ShouldTransferFiles") != "NO":
        return _Ending(End.FAILED, Fault.NETWORK, "its input never arrived", ran=False)
    fault = Fault.UNKNOWN if _is_contained(job) else Fault.NODE
    return _Ending(End.FAILED, fault, "the starter did not execute the job", ran=False)
