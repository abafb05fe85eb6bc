"""A fault as a finding: the parts that are the same for every kind that rests on jobs' outcomes."""

from collections.abc import Sequence

from healer.analysis import tallies
from healer.model.findings import Finding, Kind, Party
from healer.model.outcomes import Outcome, failed, jobs_in, nodes_in
from healer.model.probes import Ask
from healer.model.scope import Victim
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.job_thresholds import FAILED_JOBS
from healer.parties.proofs import Blame, Proof

MANY_NODES, SITE = "many-nodes", "site"  # the causes of a fault that is not of one node
_MOST_JOBS = 50  # named as affected
_NAMED = 6  # nodes
_SHELL_CODES = {
    "exit code 126": "Exit code 126 usually means that a program could not be executed. ",
    "exit code 127": "Exit code 127 usually means that a command or a library was not found. ",
}


def finding(
    snapshot: Snapshot, blame: Blame, kind: Kind, cause: str, summary: str, advice: str
) -> Finding:
    failures, subject = blame.failures, blame.subject
    startds = [snapshot.nodes[node][0] for node in blame.scope.nodes if node in snapshot.nodes]
    jobs = dict.fromkeys(f"{e.cluster}.{e.proc}" for e in failures[-_MOST_JOBS:] if e.schedd)
    if subject.type in ("nodes", "site"):
        cause = SITE if subject.type == "site" else MANY_NODES
    if blame.earlier:
        summary += f" Before that, jobs failed in the same way on {some(blame.earlier, _NAMED)}."
    if blame.shared:
        summary += f" Unlike the healthy nodes, all these nodes have: {'; '.join(blame.shared)}."
    advice = _SHELL_CODES.get(tallies.sort_of(tallies.commonest_reason(failures)), "") + advice
    return Finding(
        *(kind, cause, subject, failures[0].started, summary, advice),
        evidence=tuple(tallies.evidence(failures)),
        affected=(
            *(Party("slot", ad.name, ad) for ad in startds),
            *(Party("job", j) for j in jobs),
        ),
        targets=tuple(Party.daemon("startd", ad) for ad in startds if subject.type == "nodes"),
        lead=not blame.is_proven,
        sources=(
            "collector",
            *(f"startd:{subject.name}:{Ask.STARTD_HISTORY}",) * (subject.type == "startd"),
            *(source for name in _witnesses(snapshot, blame) for source in _sources(name)),
        ),
        scope=blame.scope if blame.is_proven else None,
        victims=tuple(_victim(each) for each in failures if each.schedd),
    )


def figures(blame: Blame, fate: str = "") -> str:
    """Such as "9 of 9 jobs of 3 users were held on node07 (on other nodes: 0 of 212)"."""
    failures, controls, nodes = blame.failures, blame.controls, nodes_in(blame.failures)
    tried = amount(jobs_in(failures) + blame.spared, f"{blame.scope.needs} job".strip())
    fate = fate or ("were held" if tallies.are_holds(failures) else "failed")
    where = (
        f"on {amount(len(nodes), 'node')}: {some(nodes, _NAMED)}" if nodes[1:] else f"on {nodes[0]}"
    )
    text = f"{jobs_in(failures):,} of {tried}{tallies.of_users(failures)} {fate} {where}"
    elsewhere = f" (on other nodes: {jobs_in(failed(controls)):,} of {jobs_in(controls):,})"
    return text + elsewhere * bool(controls)


def on_the_node(blame: Blame) -> str:
    """Begins a sentence of advice."""
    nodes = nodes_in(blame.failures)
    if (site := blame.failures[0].site) and all(each.site == site for each in blame.failures):
        return f"Send this to the admins of the glidein site {site}. On their nodes"
    return f"On {nodes[0]}" + " and the other nodes" * bool(nodes[1:] or blame.earlier)


def proof(blame: Blame) -> str:
    if blame.proof is Proof.CANARY and blame.test:
        return f"healer's test job failed there too: {blame.test.reason.removesuffix('.')}."
    if blame.proof is Proof.REASON:
        return "That error comes from the node, and not from the job."
    return "Similar jobs succeeded on other nodes at the same time." if blame.is_proven else ""


def _victim(attempt: Outcome) -> Victim:
    job, is_held = f"{attempt.cluster}.{attempt.proc}", attempt.hold > 0
    where = (attempt.schedd, job, attempt.number, attempt.user, attempt.node)
    return Victim(*where, attempt.started, attempt.ended, attempt.reason, is_held)


def _sources(schedd: str) -> tuple[str, ...]:
    return f"schedd:{schedd}", f"outcomes:{schedd}", f"schedd:{schedd}:{Ask.ATTEMPTS}"


def _witnesses(snapshot: Snapshot, blame: Blame) -> Sequence[str]:
    """The schedds that a finding rests on. One that hangs must not keep a bad node open, if the
    others' jobs prove the fault without it."""
    failures = [failure for failure in blame.failures if failure.schedd]
    heard = [failure for failure in failures if failure.schedd in snapshot.queues]
    enough = blame.proof is Proof.REASON and jobs_in(heard) >= FAILED_JOBS
    return sorted({failure.schedd for failure in (heard if enough else failures)})
