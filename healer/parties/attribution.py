"""Whose fault it is that jobs fail: the one account, which detectors ask and do not repeat.

A fault lies with the smallest thing that the failures share, and that no success of the same time
went through: some jobs on a node, a node, a path, a site, many nodes, an access point or a server.
`proofs.py` weighs the evidence. This adds what a live pool has beside it: outages, which excuse a
failure; restarts and quarantines, which wipe a node's slate; and test jobs, which settle a doubt.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from healer.analysis import attempts, canaries
from healer.analysis.attempts import Attempts
from healer.analysis.contrast import Contrast
from healer.analysis.recurrence import grouped
from healer.analysis.withheld import all_withheld
from healer.model.ad import Ad
from healer.model.findings import Memo, Party
from healer.model.memory import Remembered
from healer.model.outcomes import WINDOW, End, Fault, Outcome, failed
from healer.model.probes import Probe
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.parties import job_thresholds as limits
from healer.parties import shared_faults
from healer.parties.proofs import Blame, Proof
from healer.parties.suspects import NODES_A_PASS, Suspects, of_sites
from healer.parties.timeline import Timeline

_CLOSED = Remembered("closed-nodes", dict[str, float])  # when each was last seen closed
_FENCED = Remembered("fenced-nodes", dict[str, float])  # and last seen fenced off with others
_ASKED_ABOUT = 50  # of a suspect's latest failures


@dataclass(frozen=True)
class Attribution:
    """Get it with `snapshot.once(attribute)`."""

    now: Sequence[Blame]  # the faults that go on, with or without proof
    holding: Sequence[Blame]  # the proven faults for which jobs were held, over or not


def attribute(snapshot: Snapshot) -> Attribution:
    known, failures = snapshot.once(Attempts).known, snapshot.once(Attempts).failures
    current, holders = snapshot.once(_suspects)
    sites = list(of_sites(known, failures))
    of_nodes = [_settled(snapshot, each) for each in current.blames(known) if not each.over]
    going = [each for each in (*sites, *of_nodes) if _goes_on(snapshot, each)]
    past = [_settled(snapshot, each, aged=False) for each in holders.blames(known)]
    past = [each for each in (*sites, *past) if each.is_proven]

    explained = {f.node for b in (*going, *past) if b.is_proven for f in b.failures[-_ASKED_ABOUT:]}
    explained |= snapshot.once(closed_nodes)
    shared = list(shared_faults.of_reasons(known, [f for f in failures if f.node not in explained]))

    now = [*_widest(going), *(each for each in shared if _goes_on(snapshot, each))]
    holding = [*_widest(past), *(each for each in shared if each.is_proven)]
    return Attribution(as_faults(snapshot, now), _with_ads(snapshot, holding))


def as_faults(snapshot: Snapshot, blames: list[Blame]) -> list[Blame]:
    """Those of nodes that began together become one, and each subject gets its ad."""
    known = snapshot.once(Attempts).known
    return _with_ads(snapshot, shared_faults.with_onsets_joined(snapshot, known, blames))


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    """For the jobs that still run, since failures end sooner than successes."""
    known = snapshot.once(Attempts)
    yield from map(attempts.history_probe, attempts.churning(snapshot))
    nodes = sorted({node for suspects in snapshot.once(_suspects) for node in suspects.nodes})
    latest = [f for node in nodes for f in failed(known.ended.on_node[node])[-_ASKED_ABOUT:]]
    wide = [f for f in known.failures if f.site or f.fault in shared_faults.ELSEWHERE]
    latest += (f for f in wide[-_ASKED_ABOUT:] if snapshot.time - f.ended < limits.QUIET_SECONDS)
    yield from attempts.running_on(snapshot, nodes)
    yield from attempts.running_like(snapshot, latest)


def signs(snapshot: Snapshot) -> set[Hashable]:
    """What a pass would act on."""
    return {(each.subject, each.scope, each.is_proven) for each in snapshot.once(attribute).now}


def is_in_doubt(snapshot: Snapshot) -> bool:
    """Jobs have just failed, so `signs` may change with time alone, as like jobs run on."""
    latest = failed(snapshot.outcomes[-_ASKED_ABOUT:])[-limits.FEW_JOBS :]
    return len(latest) == limits.FEW_JOBS and snapshot.time - latest[0].ended < limits.CRASH_SECONDS


def memos(snapshot: Snapshot) -> Iterator[Memo]:
    for memory, nodes in ((_CLOSED, closed_nodes), (_FENCED, _fenced_nodes)):
        kept = {n: t for n, t in memory.recall(snapshot).items() if snapshot.time - t < WINDOW}
        yield memory.keep(kept | dict.fromkeys(snapshot.once(nodes), snapshot.time))


def _fenced_nodes(snapshot: Snapshot) -> set[str]:
    """One fence keeps all jobs off them. Its trial on some of them will speak for all."""
    scopes = snapshot.once(shared_faults.common_fences)
    return {node for scope in scopes if scope.is_every_job for node in scope.nodes}


def closed_nodes(snapshot: Snapshot) -> set[str]:
    """The nodes that a quarantine, its trial or a drain keeps jobs from."""
    out = snapshot.view(all_withheld)
    slots = [snapshot.slot[name] for name, why in out.items() if why in ("quarantined", "drained")]
    flagged = snapshot.view(_flagged)
    slots += (s for s in flagged if snapshot.time + s.skew < s.count("HealerQuarantineUntil"))
    return {slot.node for slot in slots}


def is_contained(snapshot: Snapshot, blame: Blame, schedd: Ad) -> bool:
    """It can hit no more of this schedd's jobs: it is over, or its nodes are out of their reach.

    A fence counts only if this schedd or a node carries it. An old schedd carries none.
    """
    fences = [f.scope for f in snapshot.fences_at(schedd) if not (f.jobs or f.slots)]
    closed = snapshot.once(closed_nodes)
    rest = [n for n in blame.scope.nodes if n in snapshot.nodes and n not in closed]
    parts = [replace(blame.scope, nodes=(n,)) for n in rest] if blame.scope.nodes else [blame.scope]
    return blame.over or all(any(fence.includes(part) for fence in fences) for part in parts)


def has_gone_quiet(snapshot: Snapshot, blame: Blame) -> bool:
    """It has failed no job for a while, and nothing says that its nodes have been repaired."""
    nodes = set(blame.scope.nodes)
    going = (each for each in snapshot.once(attribute).now if each.is_proven)
    return not (
        _has_failed_within(snapshot, blame, limits.FRESH_SECONDS)
        or any(nodes.intersection(each.scope.nodes) for each in going)
        or any(since > blame.failures[-1].started for since in slates(snapshot, nodes).values())
    )


def slates(snapshot: Snapshot, nodes: Iterable[str]) -> dict[str, float]:
    """For each of these that is open, since when its jobs count: it may have been repaired."""
    timeline, found = snapshot.once(Timeline), {}
    closed, fenced = _CLOSED.recall(snapshot), _FENCED.recall(snapshot)
    still_fenced = snapshot.once(_fenced_nodes)
    for node in (snapshot.nodes.keys() & nodes) - snapshot.once(closed_nodes):
        reconfig = snapshot.nodes[node][0].moment("DaemonLastReconfigTime") or 0
        lifted = 0 if node in still_fenced else fenced.get(node, 0)
        sound = timeline.sound_since(Party("startd", node))
        found[node] = max(closed.get(node, 0), lifted, reconfig, sound)
    return found


def _with_ads(snapshot: Snapshot, blames: Iterable[Blame]) -> list[Blame]:
    """An action reaches a party only through its ad."""

    def subject(blame: Blame) -> Party:
        party, scope = blame.subject, blame.scope
        if party.type == "startd" and scope.schedds:
            return Party.path(scope.schedds[0], party.name)
        ads = snapshot.nodes.get(party.name, [Ad()]) if party.type == "startd" else [Ad()]
        return replace(party, ad=snapshot.schedd.get(party.name, Ad()) if scope.schedds else ads[0])

    return [replace(blame, subject=subject(blame)) for blame in blames]


def _flagged(slots: tuple[Ad, ...]) -> list[Ad]:
    return [slot for slot in slots if slot.flag("HealerQuarantine")]


def _suspects(snapshot: Snapshot) -> tuple[Suspects, Suspects]:
    """The open nodes that may be failing jobs, and any that may have put jobs on hold."""
    ended, failures = snapshot.once(Attempts).ended, snapshot.once(Attempts).failures
    codes = {(ad.text("ScheddName"), ad.count("HoldReasonCode")) for ad in snapshot.holds}
    held = (f for f in failures if (f.schedd, f.hold) in codes and _may_be_the_nodes(ended, f))
    by_node = grouped(held, lambda failure: failure.node)
    holders = [node for node, own in by_node.items() if len(own) >= limits.WITNESS_JOBS]
    holders.sort(key=lambda node: -len(by_node[node]))
    failing = [node for node, own in ended.failed_on.items() if len(own) >= limits.WITNESS_JOBS]
    closed = sorted(snapshot.once(closed_nodes).intersection(failing))
    return (
        replace(Suspects.among(ended, slates(snapshot, failing)), closed=closed),
        Suspects(dict.fromkeys(holders, 0), holders[:NODES_A_PASS], holders),
    )


def _may_be_the_nodes(contrast: Contrast, failure: Outcome) -> bool:
    return failure.fault is not Fault.ACCESS_POINT and not contrast.is_doomed(failure.work)


def _has_failed_within(snapshot: Snapshot, blame: Blame, seconds: float) -> bool:
    """Or within three of its usual gaps, if it fails jobs slowly."""
    last = max(failure.ended for failure in blame.failures)
    pace = (last - blame.failures[0].started) / len(blame.failures)
    return snapshot.time - last <= max(seconds, 3 * pace)


def _goes_on(snapshot: Snapshot, blame: Blame) -> bool:
    """A mere suspicion of a node is dropped if HTCondor's reasons point beyond the node."""
    lies_elsewhere = blame.scope.nodes and blame.fault in shared_faults.ELSEWHERE
    is_open = not blame.over and (blame.is_proven or not lies_elsewhere)
    return is_open and _has_failed_within(snapshot, blame, limits.QUIET_SECONDS)


def _settled(snapshot: Snapshot, blame: Blame, *, aged: bool = True) -> Blame:
    """By its age, and by the latest test job that ran there. That is a witness for all users."""
    if aged and not _has_failed_within(snapshot, blame, limits.FRESH_SECONDS):
        blame = replace(blame, proof=Proof.NONE)
    tests = canaries.on_node(snapshot, blame.subject.name, blame.failures[0].started)
    if not tests or (blame.is_proven and not blame.scope.users):
        return blame
    # A container's image is some user's choice, so its test is no witness against other users.
    convicting = [t for t in tests if t.needs != "container" and canaries.convicts(snapshot, t)]
    if convicting and (tests[-1].end is End.FAILED or not aged):
        scope = Scope(needs=convicting[-1].needs, nodes=blame.scope.nodes)
        return replace(blame, scope=scope, proof=Proof.CANARY, test=convicting[-1])
    # A test that has passed says nothing of another sort of job, or of what has happened since.
    test, since = tests[-1], [f for f in blame.failures if f.started >= tests[-1].started]
    is_like = test.needs == blame.failures[-1].needs
    excuses = test.end is End.WELL and is_like and len(since) < limits.FAILED_JOBS
    return replace(blame, test=test) if excuses else blame


def _widest(blames: Sequence[Blame]) -> Iterator[Blame]:
    """Without those of glideins whose whole site is at fault, and with each scope once."""
    sites = [each.scope for each in blames if each.subject.type == "site"]
    for blame in {(each.scope, each.over): each for each in blames}.values():
        at_site = replace(blame.scope, site=blame.failures[-1].site)
        if blame.subject.type == "site" or not any(site.includes(at_site) for site in sites):
            yield blame
