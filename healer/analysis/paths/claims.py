"""What a schedd can tell of the claims that it has made, and of the jobs that were matched.

No daemon counts claims by node. But each job names its slot and its claim, in the queue and then
in the history, and the first job on a claim dates it.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from healer.analysis.directory import Directory
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

MOST_JOBS = 2000  # an answer of this length may have been cut short, and is not used
_SLOT = "ifThenElse(isString(RemoteHost), RemoteHost, LastRemoteHost)"


@dataclass(frozen=True)
class Questions:
    """To one schedd. The queue is asked first, so that a job which ends meanwhile is not missed."""

    queue: Probe
    history: Probe
    requests: Probe  # the claims that it has asked for and not been given


def questions(schedd: Ad, slots: Collection[str], jobs: Collection[str], since: float) -> Questions:
    """About these jobs, and all that have been on the nodes of these slots since then."""
    start = int(since + schedd.skew)
    nodes = _listed({slot.partition("@")[2] or slot for slot in slots})
    there = f"(member(splitSlotName({_SLOT})[1], {nodes}) || member({_SLOT}, {nodes})) =?= true"
    clusters = ", ".join(sorted({job.partition(".")[0] for job in jobs}))
    named = f"member(ClusterId, {{{clusters}}})"
    named += f' && member(strcat(ClusterId, ".", ProcId), {_listed(jobs)})'
    started = f"JobCurrentStartDate >= {start} && {there}"
    return Questions(
        Probe(Ask.JOBS, schedd.address, f"({named}) || ({started})", limit=MOST_JOBS),
        Probe(Ask.HISTORY, schedd.address, f"({named}) || {there}", limit=MOST_JOBS, since=start),
        Probe(Ask.CLAIMS, schedd.address, f'State =!= "Claimed" && member(Name, {_listed(slots)})'),
    )


def _listed(texts: Iterable[str]) -> str:
    return f"{{{', '.join(map(quote, sorted(texts)))}}}"


@dataclass(frozen=True, slots=True)
class Run:
    """A job's latest start."""

    node: str
    time: float
    claim: str
    completed: bool
    again: bool  # it had started before, and nothing says where


@dataclass
class Claims:
    """One schedd's answers. Times are by the collector's clock."""

    jobs: dict[str, Ad]  # by id
    unanswered: frozenset[str]  # slots
    runs: dict[str, Run] = field(default_factory=dict)  # by job
    made: dict[str, dict[str, float]] = field(default_factory=dict)  # by node, then claim


def claims_of(
    snapshot: Snapshot, directory: Directory, schedd: Ad, asked: Questions
) -> Claims | None:
    """None when the schedd has not told all."""
    queue, history = snapshot.answer(asked.queue), snapshot.answer(asked.history)
    if queue is None or history is None or max(len(queue), len(history)) >= MOST_JOBS:
        return None
    unanswered = frozenset(ad.name for ad in snapshot.answer(asked.requests) or ())
    claims = Claims({ad.job_id: ad for ad in (*queue, *history)}, unanswered)
    for job_id, job in claims.jobs.items():
        slot = job.text("RemoteHost") or job.text("LastRemoteHost")
        if not slot:
            continue
        # Under JOB_START_DELAY a job has its claim long before its shadow.
        time = job.count("JobCurrentStartDate") or job.count("EnteredCurrentStatus")
        claims.runs[job_id] = run = Run(
            directory.node(slot),
            time - schedd.skew,
            job.text("PublicClaimId") or job.text("LastPublicClaimId") or job_id,
            completed=job.count("CompletionDate") > 0,
            again=job.count("NumShadowStarts") > 1,
        )
        on_node = claims.made.setdefault(run.node, {})
        on_node[run.claim] = min(run.time, on_node.get(run.claim, run.time))
    return claims
