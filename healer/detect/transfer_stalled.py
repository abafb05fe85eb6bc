"""One frozen file transfer at the head of a schedd's queue holds up every slot behind it.

All of those slots are Claimed/Busy, and run nothing. Only the schedd's count of bytes tells a
frozen transfer from a slow one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import timer
from healer.model.words import amount, figure, span
from healer.parties.thresholds import (
    STALLED_TRANSFER_REPORTS,
    STILL_BYTES_A_SECOND,
    TRANSFER_BURST_SECONDS,
)

# By lane and schedd: the bytes moved, and since when that count has stood still.
_COUNTERS = Remembered("transfer-stalled", dict[str, tuple[float, float]])
_REPORTS = "TRANSFER_IO_REPORT_INTERVAL"
_BYPASS_MB = 100  # smaller sandboxes do not queue, by default


@dataclass(frozen=True, slots=True)
class _Lane:
    """A schedd uploads its jobs' input and downloads their output, in separate queues."""

    verb: str
    files: str
    started: str

    def waiting(self, schedd: Ad) -> float:
        return schedd.count(f"TransferQueueNumWaitingTo{self.verb}")

    def moved(self, schedd: Ad) -> float:
        return schedd.count(f"FileTransfer{self.verb}Bytes")


_LANES = (
    _Lane("Upload", "input", "TransferInStarted"),
    _Lane("Download", "output", "TransferOutStarted"),
)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for schedd, _, still_since in _backlogs(snapshot):
        if still_since < schedd.count("LastHeardFrom"):
            yield _transfers(schedd)
            yield _reporting(schedd)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    counters = {}
    for schedd, lane, still_since in _backlogs(snapshot):
        counters[f"{lane.verb} {schedd.name}"] = lane.moved(schedd), still_since
        if finding := _stall(snapshot, schedd, lane, still_since):
            yield finding
        else:
            waiting = amount(lane.waiting(schedd), f"{lane.files} transfer")
            text = f"{waiting} in the transfer queue. Nothing shows that this queue is stuck."
            yield Note("transfer-queue", Party.daemon("schedd", schedd), text)
    yield _COUNTERS.keep(counters)


def _backlogs(snapshot: Snapshot) -> Iterator[tuple[Ad, _Lane, float]]:
    """Each queue in which transfers wait, and since when no byte has moved in it."""
    counters = _COUNTERS.recall(snapshot)
    for schedd in snapshot.schedds:
        for lane in _LANES:
            if not lane.waiting(schedd):
                continue
            heard = schedd.count("LastHeardFrom")
            if before := counters.get(f"{lane.verb} {schedd.name}"):
                yield schedd, lane, before[1] if before[0] == lane.moved(schedd) else heard
            else:
                yield schedd, lane, heard - _silence(schedd, lane)


def _silence(schedd: Ad, lane: _Lane) -> float:
    """For how long no byte has moved, as far as one ad can tell."""
    uptime = max(1, schedd.count("MyCurrentTime") - schedd.count("DaemonStartTime"))
    rate = f"FileTransfer{lane.verb}BytesPerSecond"
    short, long = schedd.number(f"{rate}_1m"), schedd.count(f"{rate}_5m")
    if short is None:  # an average is published once the schedd is as old as its horizon
        short = lane.moved(schedd) / uptime
    if short >= STILL_BYTES_A_SECOND:
        return 0
    if short <= 0 or long < STILL_BYTES_A_SECOND:
        return uptime
    # Since the last byte, the averages have decayed as exp(-t/60) and exp(-t/300).
    return min(uptime, 75 * math.log(long / short))


def _transfers(schedd: Ad) -> Probe:
    names = (*(lane.started for lane in _LANES), "TransferInputSizeMB", "StartdIpAddr")
    moving = "TransferringInput =?= true || TransferringOutput =?= true"
    return Probe(Ask.JOBS, schedd.address, moving, names)


def _reporting(schedd: Ad) -> Probe:
    return Probe(Ask.KNOBS, schedd.address, names=(_REPORTS,))


def _stall(snapshot: Snapshot, schedd: Ad, lane: _Lane, still_since: float) -> Finding | None:
    transfers = snapshot.answer(_transfers(schedd)) or snapshot.jobs
    mark = f"Transferring{lane.files.title()}"
    jobs = [job for job in transfers if job.flag(mark) and job.text("RemoteHost")]
    queued = [job for job in jobs if job.flag("TransferQueued")]
    active = [job for job in jobs if not job.flag("TransferQueued")]
    every = timer(_REPORTS, snapshot.record(_reporting(schedd)))
    if not (queued and active and every):  # with no reports, every transfer looks frozen
        return None

    def began(job: Ad) -> float:
        started = max(job.count(lane.started), job.count("JobCurrentStartDate"))
        return started - schedd.skew if started else snapshot.time

    large = [job for job in active if job.count("TransferInputSizeMB") > _BYPASS_MB]
    blocker = min(large if large and lane.files == "input" else active, key=began)
    since = max(still_since, began(blocker))
    allowed = STALLED_TRANSFER_REPORTS * max(every, TRANSFER_BURST_SECONDS)
    if schedd.count("LastHeardFrom") - since < allowed:
        return None
    return _finding(snapshot, schedd, lane, blocker, queued, since)


def _finding(
    snapshot: Snapshot, schedd: Ad, lane: _Lane, job: Ad, queued: Sequence[Ad], since: float
) -> Finding:
    slot = _slot(job, snapshot)
    limit = f"MAX_CONCURRENT_{lane.verb.upper()}S"
    places = figure(schedd.count(f"TransferQueueMax{lane.verb}ing"))
    cost = (
        "the job has not begun to run, so it loses only the time of this transfer"
        if lane.files == "input"
        else "the job would lose its output and run again"
    )
    return Finding(
        Kind.TRANSFER_STALLED,
        lane.files,
        slot,
        since,
        f"The {lane.files} transfer of job {job.job_id} on {slot.name} does not move, and holds "
        f"up {amount(len(queued), 'slot')} in the transfer queue of {schedd.name}.",
        f"To unblock the queue, vacate only {slot.name}, with a fast vacate: {cost}. Then check "
        f"the disks and the network between {schedd.name} and {slot.ad.machine}. {limit} sets how "
        "many transfers may run at once.",
        (
            Evidence(
                f"schedd:{schedd.label}",
                f"job {job.job_id} of {job.text('User')} is transferring its {lane.files}; "
                f"{amount(len(queued), 'job')} with TransferQueued",
            ),
            Evidence(
                "collector",
                f"FileTransfer{lane.verb}Bytes has stood at {figure(lane.moved(schedd))} for "
                f"{span(schedd.count('LastHeardFrom') - since)}; {limit} = {places}",
            ),
        ),
        affected=(
            slot,
            *(_slot(waiter, snapshot) for waiter in queued),
            Party.daemon("schedd", schedd),
        ),
        targets=(slot,),
        sources=("collector", f"schedd:{schedd.label}"),
    )


def _slot(job: Ad, snapshot: Snapshot) -> Party:
    """Busy dynamic slots are not read, so make the ad from the node's and the job's."""
    name = job.text("RemoteHost")
    if name in snapshot.slot:
        return Party("slot", name, snapshot.slot[name])
    node = snapshot.nodes.get(snapshot.node_of(name), [Ad()])[0]
    ad = Ad(node)
    ad.update(
        Name=name,
        MyAddress=job.text("StartdIpAddr") or node.address,
        PublicClaimId=job.text("PublicClaimId"),
        JobId=job.job_id,
        RemoteUser=job.text("User"),
        State="Claimed",
        Activity="Busy",
        Cpus=job.number("RequestCpus") or 1,
        SlotType="Dynamic",
        DynamicSlot=True,
    )
    for parents in ("PartitionableSlot", "EnteredCurrentState", "EnteredCurrentActivity"):
        ad.pop(parents, None)
    return Party("slot", name, ad)


KIND = Traits(
    Kind.TRANSFER_STALLED,
    causes=("input", "output"),
    depth=80,
    stops=lambda it: [party for party in it.affected if party.type == "schedd"],
)
