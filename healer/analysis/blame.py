"""Which nodes are at fault for the jobs that fail on them.

A node is blamed on one of two proofs: a contrast with like jobs elsewhere in the same period, or
HTCondor's own reason. Anything less is a suspicion, which a test job can settle.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from healer.analysis.contrast import Contrast, did_well, patience
from healer.analysis.recurrence import grouped
from healer.model.outcomes import End, Fault, Outcome

FAILURES = 5  # distinct jobs, for a contrast; attempts, where HTCondor's reason lies in the node
_JOBS_WITH_A_REASON = 3
_CANNOT_EXECUTE = 6  # a hold code
_BATCH, _LULL = 2, 60  # seconds: in which jobs are handed out together; with no start before that
_AROUND = 600  # seconds
_CRASH = 60  # seconds within which jobs that have run for longer die of one event
_MENDED_AFTER = 4  # jobs that do well in a row, on a node that failed only some
_CONTROLS_WITHOUT_PEERS = 6
_WORTH_JUDGING = 0.99  # five failures in a row, of jobs that fail everywhere


class Proof(Enum):
    CONTRAST = auto()
    REASON = auto()
    CANARY = auto()
    NONE = auto()  # its latest jobs have all failed, and nothing shows whose fault that is


@dataclass(frozen=True)
class Blame:
    proof: Proof
    attempts: Sequence[Outcome]  # on the node, from its first failure to its last
    controls: Sequence[Outcome]  # like jobs elsewhere meanwhile, that failed or did well
    over: bool = False  # jobs have done well there since
    only: str = ""  # the kind of job, if the others do well
    test: Outcome | None = None  # the test job that has settled it, either way

    @property
    def is_proven(self) -> bool:
        return self.proof is not Proof.NONE

    @property
    def node(self) -> str:
        return self.attempts[0].node

    @property
    def failures(self) -> list[Outcome]:
        return failed(self.attempts)

    @property
    def fault(self) -> Fault:
        """Where the reasons of most of its failures lie."""
        return Counter(failure.fault for failure in self.failures).most_common(1)[0][0]


def failed(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.end is End.FAILED]


def suspects(
    contrast: Contrast, forgiven: Mapping[str, float], most: int, among: Collection[str]
) -> list[str]:
    """The nodes that fail most beyond what their jobs do everywhere: those worth judging."""

    @cache
    def usual(work: int) -> float:
        """One node that has all of a cluster's failures must not pass for average."""
        like = contrast.like[work]
        return min(len(failed(like)) / len(like), 0.7) + 0.1

    excess = {}
    for node in contrast.on_node.keys() & among:
        if len(failed(attempts := contrast.on_node[node])) < FAILURES:
            continue
        since, total = forgiven.get(node, 0), 0.0
        for attempt in attempts:
            if attempt.started > since and attempt.end is not End.OTHER:
                total = max(0, total + (attempt.end is End.FAILED) - usual(attempt.work))
        if total >= _WORTH_JUDGING:
            excess[node] = total
    return sorted(excess, key=lambda node: (-excess[node], node))[:most]


def judge(
    contrast: Contrast, nodes: Sequence[str], forgiven: Mapping[str, float]
) -> Iterator[Blame]:
    """`forgiven`: by node, the time before which nothing is held against it."""
    records = {
        node: [each for each in contrast.on_node[node] if each.started > forgiven.get(node, 0)]
        for node in nodes
    }
    failing = {node for node, record in records.items() if len(_last_run(record)) >= FAILURES}
    for node, record in records.items():
        proofs = (_by_reason, _by_program, _by_contrast)
        found = [blame for proof in proofs for blame in proof(contrast, record)]
        if not found and node in failing and len(failing) > 1:
            found += _by_contrast(contrast, record, peers=failing)
        if current := [blame for blame in found if not blame.over]:
            yield max(current, key=lambda blame: len(blame.failures))
        elif node in failing:
            run = _last_run(record)
            yield Blame(Proof.NONE, run, _known(contrast.elsewhere(run), patience(run)))
        elif found:
            yield max(found, key=lambda blame: len(blame.failures))


def _known(attempts: Sequence[Outcome], wait: float) -> list[Outcome]:
    return [each for each in attempts if each.end is End.FAILED or did_well(each, wait)]


def _last_run(record: Sequence[Outcome]) -> list[Outcome]:
    """The failures since a job last did well there."""
    wait = patience(failed(record)[-20:])
    well = max((each.started for each in record if did_well(each, wait)), default=0)
    return [failure for failure in failed(record) if failure.started > well]


def jobs_in(attempts: Sequence[Outcome]) -> int:
    return len({attempt.job for attempt in attempts})


def recurs(failures: Sequence[Outcome]) -> bool:
    """Jobs that all died of one event, such as a reboot, say nothing of the node's state now."""
    return failures[-1].started >= min(failure.ended for failure in failures) - 1


def _by_reason(contrast: Contrast, record: Sequence[Outcome]) -> Iterator[Blame]:
    """Jobs fail in a row for a reason that HTCondor puts in the node."""
    named = [each for each in failed(record) if each.fault is Fault.NODE]
    if len(named) < FAILURES:
        return
    wait = patience(named)
    # Jobs that defeat every node, as an enormous input does, prove nothing of this one.
    works = {work for work in {each.work for each in named} if not _doomed(contrast, work, wait)}
    runs: list[list[Outcome]] = [[]]
    for attempt in (each for each in record if each.work in works):
        if attempt.end is End.FAILED and attempt.fault is Fault.NODE:
            runs[-1].append(attempt)
        elif did_well(attempt, wait):
            runs.append([])
    for run in runs:
        if len(run) >= FAILURES and jobs_in(run) >= _JOBS_WITH_A_REASON and recurs(run):
            controls = _known(contrast.elsewhere(run), wait)
            yield Blame(Proof.REASON, run, controls, over=run is not runs[-1])


def _doomed(contrast: Contrast, work: int, wait: float) -> bool:
    like = contrast.like[work]
    on_several = len({each.node for each in failed(like)}) > 1
    return on_several and not any(did_well(each, wait) for each in like)


def _by_program(contrast: Contrast, record: Sequence[Outcome]) -> Iterator[Blame]:
    """One executable cannot be started here, while it is started elsewhere.

    No job's input bears on that, so every job with that program is a control, and one will do. It
    must have started between two failures, or together with the first: a program that its owner has
    deleted is gone everywhere.
    """
    unstarted = (each for each in failed(record) if each.hold == _CANNOT_EXECUTE and each.program)
    for program, run in grouped(unstarted, lambda failure: failure.program).items():
        if jobs_in(run) < FAILURES:
            continue
        wait, node = patience(run), run[0].node
        known = _known(contrast.of_program.get(program, ()), wait)
        ran_here = [e.started for e in known if e.node == node and e.end is not End.FAILED]
        before = max((time for time in ran_here if time < run[-1].started), default=0)
        run = [failure for failure in run if failure.started > before]
        if jobs_in(run) < FAILURES:
            continue
        first, last = run[0].started, run[-1].started
        controls = [e for e in known if e.node != node and first + 1 < e.started < last - 1]
        if not (controls or ran_here):
            controls = _handed_out_with(run, known)
        if controls and not any(control.hold == _CANNOT_EXECUTE for control in controls):
            yield Blame(Proof.CONTRAST, run, controls, over=max(ran_here, default=0) > last)


def _handed_out_with(run: Sequence[Outcome], known: Sequence[Outcome]) -> list[Outcome]:
    """The starts elsewhere of a batch that a fast node has eaten before any more could start.

    They count if the batch is the program's first for a while, and has jobs of the same cluster on
    both sides. It would have had to be deleted in the very seconds of the handing out.
    """
    first, node = run[0].started, run[0].node
    since = [each for each in known if each.node != node and each.started > first - _LULL]
    together = [each for each in since if abs(each.started - first) <= _BATCH]
    works = {failure.work for failure in run}
    is_first = all(each.started >= first - _BATCH for each in since)
    return since if is_first and sum(each.work in works for each in together) > 1 else []


def _by_contrast(
    contrast: Contrast, record: Sequence[Outcome], peers: Collection[str] = ()
) -> Iterator[Blame]:
    """`peers`: other nodes that fail every job. Two bad nodes must not excuse each other."""
    if jobs_in(failures := failed(record)) < FAILURES:
        return
    wait = patience(failures)
    needed = contrast.proof_needed(record[0].node, peers)
    for only, attempts in _selections(contrast, _countable(record, wait)):
        for stretch in contrast.stretches(attempts, wait, peers) if attempts else ():
            failures = failed(stretch.attempts)
            if stretch.weight < needed or len(failures) < FAILURES:
                continue
            if not (recurs(failures) and contrast.is_interleaved(failures, wait, peers)):
                continue
            controls = _known(contrast.elsewhere(stretch.attempts, peers), wait)
            if peers and (failed(controls) or len(controls) < _CONTROLS_WITHOUT_PEERS):
                continue
            since = len(attempts) - 1 - attempts.index(failures[-1])
            enough = 1 if len(failures) == len(stretch.attempts) else _MENDED_AFTER
            over = not stretch.current or since >= enough
            yield Blame(Proof.CONTRAST, stretch.attempts, controls, over, only)


def _countable(record: Sequence[Outcome], wait: float) -> list[Outcome]:
    """Each job's last failure or its success, and one of the jobs that a crash took together."""
    latest = {(each.job, each.end is End.FAILED): each for each in _known(record, wait)}
    crashed, last = set(), None
    for failure in sorted(failed(list(latest.values())), key=lambda each: each.ended):
        if last and failure.lived > _CRASH and failure.ended - last.ended < _CRASH / 6:
            crashed.add(failure.key)
        last = failure
    kept = {id_ for each in latest.values() if (id_ := each.key) not in crashed}
    return [each for each in record if each.key in kept]


def _selections(contrast: Contrast, attempts: list[Outcome]) -> Iterator[tuple[str, list[Outcome]]]:
    """All jobs, and then the sorts that a node may fail while it runs the others."""
    yield "", attempts
    for needs in sorted({each.needs for each in failed(attempts)} - {""}):
        if len(chosen := [each for each in attempts if each.needs == needs]) < len(attempts):
            yield needs, chosen
    spared = {each.work: each.started for each in attempts if each.end is not End.FAILED}
    latest = [each for each in failed(attempts) if each.started > spared.get(each.work, 0)]
    # Picking the worst of many sorts favours chance, so these must fail nowhere else.
    sorts = grouped(latest, lambda each: each.work).values()
    works = {own[0].work for own in sorts if len(own) > 2 and _only_here(contrast, own)}
    if len(chosen := [each for each in latest if each.work in works]) < len(attempts):
        yield "certain", chosen


def _only_here(contrast: Contrast, failures: Sequence[Outcome]) -> bool:
    return not failed(contrast.elsewhere(failures, margin=_AROUND))
