"""Jobs fail in a way that no working node has seen lately, such as with exit code 127.

In an untidy pool it takes many failures to prove a fault, since jobs also fail by themselves. And
when several nodes break together, the failures on each seem to excuse the others. But jobs that
fail by themselves do so on working nodes too. So a reason that only failing nodes have seen is
judged apart: once it has hit several kinds of job in a row on one node, it is the nodes' fault.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from healer.analysis.contrast import Contrast, Controls, between
from healer.analysis.recurrence import grouped
from healer.analysis.tallies import sort_of
from healer.model.findings import Party
from healer.model.outcomes import End, Fault, Outcome, jobs_in
from healer.model.scope import Scope
from healer.parties import job_thresholds as limits
from healer.parties.proofs import Blame, Proof, decided, only_users, recurs

_LATEST = 2000  # failures, whose reasons are compared


def of_rare_reasons(contrast: Contrast, since: Mapping[str, float]) -> Iterator[Blame]:
    """`since`: by node that may be blamed, the time before which nothing is held against it."""
    for failures in grouped(_recent(contrast, since), lambda each: sort_of(each.reason)).values():
        runs = _runs_if_rare(contrast, failures)
        if long := [run for run in runs.values() if jobs_in(run) >= limits.FAILED_JOBS]:
            controls = Controls(contrast, runs)
            if any(_is_proof(controls, run) for run in long):
                hit = (runs[node] for node in runs if node in since)
                yield from (_blame(controls, r) for r in hit if jobs_in(r) >= limits.WITNESS_JOBS)


def _recent(contrast: Contrast, since: Mapping[str, float]) -> list[Outcome]:
    """By their starts."""
    latest = max((own[-1].started for own in contrast.failed_on.values()), default=0)
    first = latest - limits.SAME_PERIOD_SECONDS
    failures = (
        failure
        for node, own in contrast.failed_on.items()
        for failure in between(own, max(first, since.get(node, 0)))
        if failure.fault in (Fault.NODE, Fault.UNKNOWN)
    )
    return sorted(failures, key=lambda each: each.started)[-_LATEST:]


def _runs_if_rare(contrast: Contrast, failures: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """By node. Empty if more than a few of these nodes went on to run jobs well meanwhile."""
    by_node, runs = grouped(failures, lambda each: each.node), {}
    for seen, (node, own) in enumerate(by_node.items(), 1):
        if not _good_jobs(contrast, own[0], until=failures[-1].started):
            runs[node] = own
        elif seen - len(runs) > limits.CLEAN_SHARE * len(by_node):
            return {}
    return runs


def _good_jobs(contrast: Contrast, failure: Outcome, until: float = math.inf) -> int:
    """How many have done well on its node, of those that started after it."""
    later = between(contrast.on_node[failure.node], failure.started, until)
    return sum(each.end is not End.FAILED for each in decided(later))


def _is_proof(controls: Controls, run: Sequence[Outcome]) -> bool:
    """Such jobs do well on other nodes, and still did after the first had failed here."""
    like = controls.during(run, limits.SAME_PERIOD_SECONDS)
    well = [each for each in like if each.end is not End.FAILED]
    works = {each.work for each in well}
    return (
        len(works) >= limits.FEW_JOBS
        and not only_users([each for each in run if each.work in works], limits.WITNESS_JOBS)
        and any(each.started > run[0].ended for each in well)
        and recurs(run)
    )


def _blame(controls: Controls, run: Sequence[Outcome]) -> Blame:
    node, over = Party("startd", run[0].node), bool(_good_jobs(controls.contrast, run[-1]))
    scope = Scope(only_users(run, limits.WITNESS_JOBS), nodes=(node.name,))
    return Blame(node, scope, Proof.ROW, run, controls=controls.during(run), over=over)
