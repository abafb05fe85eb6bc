"""Jobs wait while a free slot fits them, and no legitimate limit says why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import or_

from healer.analysis.directory import explain_command
from healer.analysis.waits import unjudged
from healer.analysis.waits.unjudged import Judged
from healer.analysis.waits.waiting import Standing, Verdict, Waiting
from healer.detect.kinds import Traits, any_party, queue_of
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party, Unread
from healer.model.probes import Probe
from healer.model.snapshot import Shape, Snapshot
from healer.model.words import amount, some, span

_JOBS, _SLOTS, _NOTES = 200, 20, 3  # shown for one schedd
# These are another daemon's fault. Saved ads, which leave most limits unseen, give leads too.
_NO_CYCLE_HELPS = ("claim-failing", "schedd-unreachable")


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    yield from dict.fromkeys(Waiting(snapshot).probes())


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo | Unread]:
    waiting = snapshot.once(Waiting)
    verdicts = waiting.judged
    stuck = defaultdict(list)
    explained: dict[tuple[str, str], dict[str, list[Shape]]] = defaultdict(dict)
    for shape, verdict in verdicts:
        if verdict.standing is Standing.STUCK:
            stuck[shape.schedd].append((shape, verdict))
        elif verdict.standing is not Standing.PENDING:
            explained[shape.schedd, verdict.code].setdefault(verdict.text, []).append(shape)
    for judged in stuck.values():
        judged.sort(key=_precedence)
        yield _finding(waiting, judged)
    for (_, code), reasons in explained.items():
        yield from (_note(code, *reason) for reason in islice(reasons.items(), _NOTES))
    blind = [(shape, verdict) for shape, verdict in verdicts if verdict.unjudged]
    yield from unjudged.named(snapshot, blind)
    yield from unjudged.lost_from_sight(snapshot, stuck, blind)
    yield from waiting.memos()


def _precedence(judged: tuple[Shape, Verdict]) -> tuple[bool, bool, float]:
    """The oldest of the jobs that a cycle is most likely to help."""
    verdict = judged[1]
    return verdict.code in _NO_CYCLE_HELPS, verdict.code != "no-negotiation", verdict.since


def _finding(waiting: Waiting, judged: Judged) -> Finding:
    snapshot, (first, verdict) = waiting.snapshot, judged[0]
    fits = reduce(or_, (verdict.slots for _, verdict in judged))
    slots = list(islice(snapshot.fitting(fits), _SLOTS))
    jobs = amount(sum(shape.count for shape, _ in judged), "idle job")
    names = [slot.name for slot in islice(snapshot.fitting(verdict.slots), 2)]
    idle = snapshot.time - waiting.case(first).moment("EnteredCurrentStatus")
    evidence = [
        Evidence(
            f"schedd:{first.schedd}",
            f"job {first.job.job_id} of {first.job.text('User')} has been idle for "
            f"{span(idle)}, and matches {some(names)} in both directions",
        )
    ]
    if last := waiting.cadence.last:
        text = f"the last negotiation cycle ended {span(snapshot.time - last)} ago"
        evidence.append(Evidence("collector", text))
    return Finding(
        Kind.IDLE_WITH_MATCHES,
        verdict.code if verdict.code in KIND.causes else "unknown",
        Party("schedd", first.schedd, snapshot.schedd.get(first.schedd, Ad())),
        verdict.since,
        f"{jobs} could start on {amount(fits.bit_count(), 'free slot')}, but {verdict.text}.",
        verdict.remedy,
        tuple(evidence),
        affected=(
            *(Party("job", s.job.job_id, s.job, v.since) for s, v in judged[:_JOBS]),
            *(Party("slot", slot.name, slot) for slot in slots),
        ),
        lead=verdict.code in _NO_CYCLE_HELPS or (not snapshot.live and waiting.cadence.cycling),
        sources=("collector", f"schedd:{first.schedd}", unjudged.stuck_source(first.schedd)),
    )


def _note(code: str, reason: str, shapes: list[Shape]) -> Note:
    job, schedd, others = shapes[0].job, shapes[0].schedd, sum(shape.count for shape in shapes) - 1
    text = f"Job {job.job_id} on {schedd} waits because {reason}."
    if others:
        rest = f"{others:,} more jobs wait" if others > 1 else "One more job waits"
        text += f" {rest} for the same reason."
    subject, command = Party("job", job.job_id, job), explain_command(job.job_id, schedd)
    if code == "never-fits":
        return Note(code, subject, f"{text} {command} says why.")
    return Note(
        code, subject, text, rows=(("Advice", f"For the cause, and what to do: {command}"),)
    )


def _needs(finding: Finding, snapshot: Snapshot) -> Iterator[Sequence[Party]]:
    # Where negotiators divide the pool, one that works may be the one in charge of a job.
    negotiators = [Party.daemon("negotiator", ad) for ad in snapshot.negotiators]
    yield negotiators if len(negotiators) > 1 else [any_party("negotiator")]
    yield from ([any_party("collector")], [finding.subject])
    if finding.cause == "no-negotiation":
        return  # a nudge is worth trying, whatever is wrong with the nodes
    slots = [party for party in finding.affected if party.type == "slot"]
    yield from (slots or [any_party("startd")] * finding.lead, [queue_of(finding.subject)])


KIND = Traits(
    Kind.IDLE_WITH_MATCHES,
    causes=("no-negotiation", "cached-match-list", "offer-limit"),
    needs=_needs,
)
