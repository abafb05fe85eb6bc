"""The attributes that healer reads. They are the projections, and so the allow-list: nothing
else of an ad reaches a snapshot, except what a policy's own expressions name."""

from typing import NamedTuple


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


DAEMON = _names("""
    Name Machine MyAddress CondorVersion DaemonStartTime DaemonLastReconfigTime
    MyCurrentTime LastHeardFrom HealerOptOut UpdateSequenceNumber
""")

# What the pilots of glideinWMS and its relatives, and HTCondor's annexes, publish.
GLIDEIN = _names("""
    IS_GLIDEIN GLIDEIN_Site GLIDEIN_ResourceName GLIDEIN_Entry_Name GLIDEIN_ToDie GLIDEIN_ToRetire
    IsAnnex AnnexName
""")
_NODE = DAEMON + GLIDEIN

SLOT = _NODE + _names("""
    State Activity EnteredCurrentState EnteredCurrentActivity SlotType PartitionableSlot
    DynamicSlot Cpus Memory Disk GPUs TotalSlotCpus NumDynamicSlots NumDynamicSlotsTime Start
    PublicClaimId RemoteUser RemoteScheddName ClientMachine JobId JobStart JobUniverse
    TotalTimeClaimedBusy TotalTimeMatchedIdle WorkingCM OCU IsDataSlot NumCODClaims
    LastFetchWorkSpawned JobStarts RecentJobStarts RecentNewDSlotNotMatch
    RecentJobBusyTimeCount RecentJobBusyTimeAvg RecentJobDurationCount
    Draining DrainReason DrainingRequestId LastDrainStartTime Offline SlotBrokenReason Healthy
    WantMatching COLLECTOR_HOST_STRING
    HealerQuarantine HealerQuarantineReason HealerQuarantineUntil HealerQuarantineOver
    HealerFences HealerDropIn HealerStartsClosed TotalTimeClaimedIdle RecentClaimRequests
    BackfillSlot HibernationLevel IsOwner PreemptingUser NumPids BrokenSlotCpus DedicatedScheduler
""")

SCHEDD = DAEMON + _names("""
    CollectorHost TotalIdleJobs TotalRunningJobs ShadowsRunning MaxJobsRunning CurbMatchmaking
    NumJobStartsDelayed NumPendingClaims RecentDaemonCoreDutyCycle RecentJobsExited
    TransferQueueMaxUploading TransferQueueNumUploading TransferQueueNumWaitingToUpload
    TransferQueueMaxDownloading TransferQueueNumDownloading TransferQueueNumWaitingToDownload
    FileTransferUploadBytes FileTransferDownloadBytes NumPendingClaimsInQueue HealerFences
    FileTransferUploadBytesPerSecond_1m FileTransferDownloadBytesPerSecond_1m
    FileTransferUploadBytesPerSecond_5m FileTransferDownloadBytesPerSecond_5m
""")

NEGOTIATOR = DAEMON + tuple(
    f"LastNegotiationCycle{statistic}{age}"
    for statistic in _names("""
        Time End Duration Period TotalSlots Matches
        SubmittersFailed SubmittersShareLimit SubmittersOutOfTime ScheddsOutOfTime
    """)
    for age in range(3)
)

MASTER = _NODE + _names("""
    STARTD_StartTime SCHEDD_StartTime NEGOTIATOR_StartTime COLLECTOR_StartTime JOB_ROUTER_StartTime
    HealerRepairs HealerRepairsBesideJobs
""")

COLLECTOR = DAEMON + _names("StatsLifetime StatsLastUpdateTime")

SUBMITTER = DAEMON + _names("ScheddName IdleJobs RunningJobs SkipMatchmaking SubmitterTag")

ACCOUNTING = _names("""
    Name NegotiatorName IsAccountingGroup AccountingGroup Ceiling EffectiveQuota
    SurplusPolicy WeightedResourcesUsed LastHeardFrom
    HierWeightedResourcesUsed SubtreeQuota
""")

JOB = _names("""
    ClusterId ProcId User AccountingGroup JobStatus JobUniverse QDate EnteredCurrentStatus
    ServerTime RequestCpus RequestMemory RequestDisk RequestGPUs ConcurrencyLimits
    DeferralTime DeferralPrepTime JobCoolDownExpiration WantParallelScheduling Managed IsNoopJob
    LastRejMatchReason LastRejMatchTime FirstJobMatchDate LastMatchTime NumJobMatches
    NumShadowStarts NumJobStarts JobCurrentStartDate
    RemoteHost LastRemoteHost PublicClaimId LastPublicClaimId KeepClaimIdle CompletionDate
    ExitCode ExitBySignal RemoteWallClockTime VacateReasonCode LastVacateTime
    AutoClusterId ProjectName GlobalJobId AcctGroupUser FlockTo
    TransferringInput TransferringOutput TransferQueued JobPrio
""")

# Of one attempt. `Work` and `Program` are added as it is read: see `model/outcomes.py`.
ATTEMPT = _names("""
    ClusterId ProcId GlobalJobId User AcctGroupUser JobStatus RemoteHost LastRemoteHost
    NumShadowStarts NumHolds JobCurrentStartDate JobCurrentStartExecutingDate EnteredCurrentStatus
    EpochWriteDate CompletionDate LastVacateTime ServerTime ExitCode ExitBySignal ExitSignal
    JobSuccessExitCode VacateReason VacateReasonCode VacateReasonSubCode
    HoldReason HoldReasonCode HoldReasonSubCode GPUsProvisioned WantContainer WantDocker
    ShouldTransferFiles StarterExitStatus JobPid JobDuration HealerCanary LastHoldReason
    RemoteUserCpu RemoteSysCpu
""")

# The type of each attribute of a job that healer reads: see `matching/job_ads.py`. A "date" is in
# the past, and a "plan" may be in the future. One that only a site's knob reads may have any type.
_JOB_TYPES = {
    "text": """
        User Owner AccountingGroup AcctGroupUser ProjectName GlobalJobId ConcurrencyLimits Managed
        FlockTo RemoteHost LastRemoteHost PublicClaimId LastPublicClaimId StartdIpAddr
        HoldReason LastHoldReason VacateReason LastRejMatchReason ShouldTransferFiles HealerCanary
        RemoveReason Cmd Iwd Err UserLog RoutedToJobId GridResource GridJobStatus
    """,
    "flag": """
        WantParallelScheduling IsNoopJob ExitBySignal WantContainer WantDocker
        TransferringInput TransferringOutput TransferQueued
    """,
    "number": """
        ClusterId ProcId JobStatus JobUniverse JobPrio JobCount AutoClusterId JobPid JobDuration
        RequestCpus RequestMemory RequestDisk RequestGPUs GPUsProvisioned ResidentSetSize
        DeferralPrepTime KeepClaimIdle JobLeaseDuration RemoteWallClockTime StatsLifetimeStarter
        NumJobMatches NumShadowStarts NumJobStarts NumJobCompletions NumHolds NumJobCoolDowns
        RemoteUserCpu RemoteSysCpu JobMaxVacateTime KillSigTimeout
        ExitCode ExitSignal JobSuccessExitCode StarterExitStatus JobCurrentReconnectAttempt
        HoldReasonCode HoldReasonSubCode VacateReasonCode VacateReasonSubCode TransferInputSizeMB
    """,
    "date": """
        QDate ServerTime EpochWriteDate EnteredCurrentStatus CompletionDate ShadowBday
        FirstJobMatchDate LastMatchTime LastRejMatchTime LastVacateTime JobDisconnectedDate
        JobCurrentStartDate JobCurrentStartExecutingDate TransferInStarted TransferOutStarted
        GridResourceUnavailableTime
    """,
    "plan": "DeferralTime JobCoolDownExpiration",
}
JOB_TYPES = {name.lower(): kind for kind, names in _JOB_TYPES.items() for name in names.split()}


class AdKind(NamedTuple):
    field: str  # of a Snapshot
    query: str  # the bindings' AdType
    my_type: str
    names: tuple[str, ...]


_SLOTS = AdKind("slots", "Startd", "Machine", SLOT)
# What the collector holds, by the type of party that it describes.
KINDS = {
    "slot": _SLOTS,
    "startd": _SLOTS,
    "schedd": AdKind("schedds", "Schedd", "Scheduler", SCHEDD),
    "negotiator": AdKind("negotiators", "Negotiator", "Negotiator", NEGOTIATOR),
    "master": AdKind("masters", "Master", "DaemonMaster", MASTER),
    "collector": AdKind("collectors", "Collector", "Collector", COLLECTOR),
    "submitter": AdKind("submitters", "Submitter", "Submitter", SUBMITTER),
    "accounting": AdKind("accounting", "Accounting", "Accounting", ACCOUNTING),
}
