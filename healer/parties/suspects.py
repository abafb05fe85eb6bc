"""Which nodes and sites to judge, and the verdict on each, from the outcomes alone.

Judging costs time, and questions to the schedds, so only the likeliest nodes get it in one pass.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

from healer.analysis.contrast import Contrast, Controls, between
from healer.analysis.recurrence import grouped
from healer.model.findings import Party
from healer.model.outcomes import End, Outcome, nodes_in, users_in
from healer.model.scope import Scope
from healer.parties import job_thresholds as limits
from healer.parties.proofs import Blame, Proof, decided, judge, runs
from healer.parties.rare_reasons import of_rare_reasons

NODES_A_PASS = 20
_WORTH_JUDGING = 0.55  # three failures in a row, of jobs that fail everywhere


@dataclass(frozen=True)
class Suspects:
    since: Mapping[str, float]  # by node, the time before which nothing is held against it
    nodes: Sequence[str]  # those that fail most, beyond what their jobs do everywhere
    peers: Sequence[str]  # all those on which the latest jobs, or some user's, have all failed
    closed: Sequence[str] = ()  # those that were closed after failures, which must excuse no other

    @classmethod
    def among(cls, contrast: Contrast, since: Mapping[str, float]) -> "Suspects":
        """The nodes in `since`."""

        @cache
        def usual(work: int) -> float:
            """One node that has all of a cluster's failures must not pass for average."""
            failures = contrast.failed_like.get(work, ())
            return min(len(failures) / len(contrast.like[work]), 0.7) + 0.1

        rank, peers = {}, []
        for node in since.keys() & contrast.failed_on.keys():
            if len(failures := between(contrast.failed_on[node], since[node])) < limits.FEW_JOBS:
                continue
            record, excess = between(contrast.on_node[node], since[node]), 0.0
            for each in (each for each in record if each.end is not End.OTHER):
                excess = max(0, excess + (each.end is End.FAILED) - usual(each.work))
            if in_a_row := len(failures) >= limits.FAILED_JOBS and _fails_in_a_row(record):
                peers.append(node)
            if in_a_row or excess >= _WORTH_JUDGING:
                # One user's failures, however many, must not crowd out those that several share.
                rank[node] = (excess > 2 and len(users_in(failures[-20:])) > 1, excess, node)
        return cls(since, sorted(rank, key=rank.__getitem__, reverse=True)[:NODES_A_PASS], peers)

    def blames(self, contrast: Contrast) -> Iterator[Blame]:
        """A node has one fault for each scope, or a suspicion if its latest jobs all failed."""
        failing = (*self.peers, *self.closed) if self.peers else ()
        together = Controls(contrast, failing) if len(failing) > 1 else None
        rare = {each.subject.name: each for each in of_rare_reasons(contrast, self.since)}
        for node in dict.fromkeys((*self.nodes, *sorted(self.peers), *rare)):
            subject, record, since = Party("startd", node), contrast.on_node[node], self.since[node]
            alone = Controls(contrast, [node]) if node in self.nodes else None
            found = judge(alone, subject, record, since) if alone else []
            if together and node in together.nodes and not _fails_all(found):
                # Other failing nodes spoil its controls, which hides a fault or makes it narrower.
                again = judge(together, subject, record, since)
                if _fails_all(again) or all(each.over for each in found):
                    found = again or found
            if node in rare and not any(_outranks(each, rare[node]) for each in found):
                found = [rare[node]]
            yield from _by_scope(found)
            run = _last_run(decided(between(record, since)))
            if alone and len(run) >= limits.FAILED_JOBS and all(each.over for each in found):
                scope = Scope(users=users_in(run), nodes=(node,))
                yield Blame(subject, scope, Proof.NONE, run, controls=alone.during(run))


def of_sites(contrast: Contrast, failures: Sequence[Outcome]) -> Iterator[Blame]:
    """A glidein may be gone before it has failed many jobs, so those of a site count together."""
    by_site = grouped((each for each in failures if each.site), lambda each: each.site)
    sites = {site for site, own in by_site.items() if len(nodes_in(own)) > 1}
    everything = chain.from_iterable(contrast.on_node.values()) if sites else ()
    for site, record in grouped(
        (e for e in everything if e.site in sites), lambda e: e.site
    ).items():
        record.sort(key=lambda each: each.started)
        yield from _by_scope(
            judge(Controls(contrast, nodes_in(record)), Party("site", site), record)
        )


def _fails_in_a_row(record: Sequence[Outcome]) -> bool:
    attempts = decided(record)
    by_user = grouped(attempts, lambda each: each.user).values()
    return any(len(_last_run(own)) >= limits.FAILED_JOBS for own in (attempts, *by_user))


def _outranks(blame: Blame, other: Blame) -> bool:
    """It goes on while the other is over, or else it covers the other."""
    if blame.over != other.over:
        return other.over
    return blame.scope.includes(other.scope)


def _fails_all(found: Sequence[Blame]) -> bool:
    return any(each.scope.is_every_job and not each.over for each in found)


def _last_run(attempts: Sequence[Outcome]) -> list[Outcome]:
    """The failures since a job last did well."""
    run, over = next(runs(attempts), ([], False))
    return [] if over else run


def _by_scope(found: Sequence[Blame]) -> Iterator[Blame]:
    """Faults in one place that differ only in their users are one."""
    alike = grouped(found, lambda b: (b.over, bool(b.scope.users), replace(b.scope, users=())))
    return map(joined, alike.values())


def joined(faults: Sequence[Blame]) -> Blame:
    """The first, with the users, nodes and attempts of all."""
    first = faults[0]
    users = sorted({user for each in faults for user in each.scope.users})
    nodes = sorted({node for each in faults for node in each.scope.nodes})
    failures = {failure for each in faults for failure in each.failures}
    return replace(
        first,
        scope=replace(first.scope, users=(*users,) if first.scope.users else (), nodes=(*nodes,)),
        failures=sorted(failures, key=lambda each: (each.started, each.key)),
        spared=sum(each.spared for each in faults),
        controls=[*{control for each in faults for control in each.controls}],
    )
