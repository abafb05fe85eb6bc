"""Jobs fail in a way that no working node has seen lately, such as with exit code 127.

In an untidy pool it takes many failures to prove a fault, since jobs also fail by themselves. And
when several nodes break together, the failures on each seem to excuse the others. But jobs that
fail by themselves do so on working nodes too. So a reason that only failing nodes have seen is
judged apart: once it has hit several kinds of job in a row on one node, it is the nodes' fault.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from healer.analysis.contrast import Contrast, Controls, between
from healer.analysis.recurrence import grouped
from healer.analysis.tallies import sort_of
from healer.model.findings import Party
from healer.model.outcomes import End, Fault, Outcome, jobs_in, users_in
from healer.model.scope import Scope
from healer.parties import job_thresholds as limits
from healer.parties.proofs import Blame, Proof, decided, only_needs, only_users, recurs

_LATEST = 2000  # failures, whose reasons are compared


def of_rare_reasons(contrast: Contrast, since: Mapping[str, float]) -> Iterator[Blame]:
    """`since`: by node that may be blamed, the time before which nothing is held against it."""
    for failures in grouped(_recent(contrast, since), lambda each: sort_of(each.reason)).values():
        runs = _runs_if_rare(contrast, failures)
        if any(jobs_in(run) >= limits.FAILED_JOBS for run in runs.values()):
            blames = _blames(Controls(contrast, runs), runs)
            yield from (blame for blame in blames if blame.subject.name in since)


def _blames(controls: Controls, runs: Mapping[str, Sequence[Outcome]]) -> Iterator[Blame]:
    """Once one node has proven the reason to be the nodes' fault, two users' jobs convict another.
    Without that proof, a run restricts only the users whom it hit."""
    told = {node: _told(controls, run) for node, run in runs.items()}
    is_proven = any(map(_is_proof, told.values()))
    for node, run in runs.items():
        if is_proven and jobs_in(run) >= limits.WITNESS_JOBS:
            yield _blame(controls, run, only_users(run, 1))
        elif _kinds_in(told[node]) > 1 and jobs_in(told[node]) >= limits.FAILED_JOBS:
            yield _blame(controls, run, users_in(told[node]))


def _recent(contrast: Contrast, since: Mapping[str, float]) -> list[Outcome]:
    """By their starts."""
    latest = contrast.failures[-1].started if contrast.failures else 0
    faults = (Fault.NODE, Fault.UNKNOWN)
    newest_first = (
        failure
        for failure in reversed(between(contrast.failures, latest - limits.SAME_PERIOD_SECONDS))
        if failure.fault in faults and failure.started >= since.get(failure.node, 0)
    )
    return list(islice(newest_first, _LATEST))[::-1]


def _runs_if_rare(contrast: Contrast, failures: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """By node. Empty if more than a few of these nodes went on to run jobs well meanwhile."""
    by_node, runs = grouped(failures, lambda each: each.node), {}
    for seen, (node, own) in enumerate(by_node.items(), 1):
        if not _good_jobs(contrast, own[0], until=failures[-1].started):
            runs[node] = own
        elif seen - len(runs) > limits.RARE_REASON_SHARE * len(by_node):
            return {}
    return runs


def _good_jobs(contrast: Contrast, failure: Outcome, until: float = math.inf) -> int:
    """How many have done well on its node, of those that started after it."""
    later = between(contrast.on_node[failure.node], failure.started, until)
    return sum(each.end is not End.FAILED for each in decided(later))


def _told(controls: Controls, run: Sequence[Outcome]) -> list[Outcome]:
    """Of a long run, the jobs whose like do well elsewhere, if some still did after it began."""
    if jobs_in(run) < limits.FAILED_JOBS or not recurs(run):
        return []
    like = controls.during(run, limits.SAME_PERIOD_SECONDS)
    well = [each for each in like if each.end is not End.FAILED]
    works = {each.work for each in well} if any(e.started > run[0].ended for e in well) else set()
    return [each for each in run if each.work in works]


def _is_proof(told: Sequence[Outcome]) -> bool:
    """Without any one user's jobs, a few must remain. It takes more if there are only two kinds."""
    least = limits.WITNESS_JOBS if _kinds_in(told) >= limits.FEW_JOBS else limits.FAILED_JOBS
    return bool(told) and not only_users(told, least)


def _kinds_in(attempts: Sequence[Outcome]) -> int:
    return len({each.work for each in attempts})


def _blame(controls: Controls, run: Sequence[Outcome], users: tuple[str, ...]) -> Blame:
    node, over = Party("startd", run[0].node), bool(_good_jobs(controls.contrast, run[-1]))
    scope = Scope(users, nodes=(node.name,), needs="" if users else only_needs(run))
    hit = [each for each in run if scope.covers(each)]
    return Blame(node, scope, Proof.ROW, hit, controls=controls.during(hit), over=over)
