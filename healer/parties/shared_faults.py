"""Faults that are wider than one node: of an access point, of a server, or of many nodes at once.

HTCondor's reason says where to look for the first two: at the access point, at the network, or at
a URL's server. Nodes that begin to fail together are told by their times, and by their own ads.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from healer.analysis.contrast import Contrast, between, did_well
from healer.analysis.ends import service_in
from healer.analysis.recurrence import grouped
from healer.analysis.tallies import commonest_reason, sort_of
from healer.model.ad import Ad
from healer.model.fences import carried_by
from healer.model.findings import Party
from healer.model.outcomes import End, Fault, Outcome, jobs_in, nodes_in, users_in
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.words import stamp
from healer.parties import job_thresholds as limits
from healer.parties.accounts import MANY_NODES
from healer.parties.proofs import Blame, Proof, only_users, recurs
from healer.parties.suspects import joined

ELSEWHERE = (Fault.ACCESS_POINT, Fault.NETWORK, Fault.SERVICE)
NODE_TRAITS = ("OpSysAndVer", "KernelVersion", "GLIDEIN_Site")  # attributes of a slot
_MANY = Party("nodes", "many nodes")  # a name that stays the same as nodes are added
_CHANGES = {"DaemonLastReconfigTime": "a reconfig", "DaemonStartTime": "a restart"}


def of_reasons(contrast: Contrast, failures: Sequence[Outcome]) -> Iterator[Blame]:
    """For each access point and server, the latest failures between which no like job did well."""
    for subject, own in grouped((f for f in failures if f.fault in ELSEWHERE), _party).items():
        # Where results cannot be stored every job runs well, so only their ends tell.
        at_the_end = own[-1].ran and own[-1].fault is Fault.ACCESS_POINT
        when, wait = (_end, math.inf) if at_the_end else (_start, limits.CRASH_SECONDS)
        like = (e for work in {f.work for f in own} for e in contrast.like.get(work, ()))
        well = [when(each) for each in like if did_well(each, wait)]
        *before, last = sorted(own, key=when)
        run, earlier = [last], max((time for time in well if time < when(last) - 1), default=0)
        for failure in reversed(before):
            if when(failure) <= earlier or when(run[-1]) - failure.ended > limits.QUIET_SECONDS:
                break
            run.append(failure)
        run.sort(key=_start)
        if _are_enough(run) and (at_the_end or recurs(run) or not any(each.ran for each in run)):
            proof = Proof.REASON if _is_proven(run, worked_before=earlier > 0) else Proof.NONE
            over = max(well, default=0) > when(last) + 1
            yield Blame(subject, _scope(contrast, subject, run), proof, run, over=over)


def _start(attempt: Outcome) -> float:
    return attempt.started


def _end(attempt: Outcome) -> float:
    return attempt.ended


def _party(failure: Outcome) -> Party:
    if failure.fault is Fault.SERVICE:
        return Party("service", service_in(failure.reason))
    return Party("schedd", failure.schedd)


def _are_enough(run: Sequence[Outcome]) -> bool:
    return jobs_in(run) >= limits.FEW_JOBS or len(run) >= limits.FAILED_JOBS


def _is_proven(run: Sequence[Outcome], *, worked_before: bool) -> bool:
    if all(failure.fault is Fault.ACCESS_POINT for failure in run):
        return True
    several_nodes = len(nodes_in(run)) > 1
    if run[-1].fault is Fault.SERVICE:  # one user may have misspelt its name
        return several_nodes and (worked_before or len(users_in(run)) > 1)
    return several_nodes


def _scope(contrast: Contrast, subject: Party, run: Sequence[Outcome]) -> Scope:
    """Only the users who were hit, unless it holds without any one of them and spares nobody."""
    users, hit = only_users(run, limits.FEW_JOBS), users_in(run)
    if subject.type == "service":
        return Scope(users, server=subject.name)
    first, last = min(map(_end, run)), max(map(_end, run))
    others = (like for like in contrast.like.values() if like[0].schedd == subject.name)
    well = (e for like in others for e in like if e.end is End.WELL and e.user not in hit)
    spares_others = any(first < each.started and each.ended < last for each in well)
    return Scope(hit if spares_others else users, schedds=(subject.name,))


def with_onsets_joined(snapshot: Snapshot, contrast: Contrast, found: list[Blame]) -> list[Blame]:
    """These faults, with one in place of those of nodes that began to fail together and alike."""
    of_nodes = [blame for blame in found if blame.subject.type == "startd"]
    by_fence = grouped(of_nodes, lambda blame: _fenced_with_others(snapshot, blame))
    of_nodes = by_fence.pop(None, [])
    waves: list[list[Blame]] = []
    for alike in grouped(of_nodes, lambda b: sort_of(commonest_reason(b.failures))).values():
        began = -math.inf
        for blame in sorted(alike, key=lambda b: b.failures[0].started):
            if blame.failures[0].started - began > limits.ONSET_SECONDS:
                waves.append([])
            waves[-1].append(blame)
            began = blame.failures[0].started
    rest = [blame for blame in found if blame.subject.type != "startd"]
    names = (_MANY.name + f" ({number})" * (number > 1) for number in count(1))
    faults = [_behind(snapshot, contrast, scope, own) for scope, own in by_fence.items() if scope]
    faults += (each for wave in waves for each in _as_one(snapshot, contrast, wave))
    faults.sort(key=lambda blame: blame.failures[0].started)
    return rest + [
        replace(each, subject=Party(_MANY.type, next(names))) if each.subject == _MANY else each
        for each in faults
    ]


def common_fences(snapshot: Snapshot) -> list[Scope]:
    """The scopes of the fences in force for a fault of many nodes, those of all users first.

    Only a schedd is believed: a user may be able to write one into a slot's ad.
    """
    fences = carried_by(snapshot.schedds).values()
    own = (fence for fence in fences if fence.ends > snapshot.time and not fence.ordered_by)
    scopes = (fence.scope for fence in own if fence.why.endswith(f"/{MANY_NODES}"))
    return sorted(scopes, key=lambda scope: len(scope.users))


def _fenced_with_others(snapshot: Snapshot, blame: Blame) -> Scope | None:
    scopes = snapshot.once(common_fences) if blame.is_proven else ()
    return next((scope for scope in scopes if scope.includes(blame.scope)), None)


def _behind(snapshot: Snapshot, contrast: Contrast, fence: Scope, own: list[Blame]) -> Blame:
    """Nodes behind one fence stay one fault. When its trial passes on some of them, the old
    failures of the others are no new fault of each."""
    whole = joined(sorted(own, key=lambda blame: blame.failures[0].started))
    shared = _shared(snapshot, contrast, own) if len(whole.scope.nodes) > 1 else ()
    scope = replace(fence, nodes=whole.scope.nodes)
    earlier = tuple(node for node in fence.nodes if node not in scope.nodes)
    return replace(whole, subject=_MANY, scope=scope, shared=shared, earlier=earlier)


def _as_one(snapshot: Snapshot, contrast: Contrast, wave: Sequence[Blame]) -> Iterator[Blame]:
    """One node's proof is extended to another only by a witness that no one user controls: their
    own ads, or the failures of two users there. It is never extended to a node on which other
    users' jobs end well."""
    several = len({each.subject for each in wave}) > 1
    shared = _shared(snapshot, contrast, wave) if several else ()
    proven = {replace(each.scope, nodes=()) for each in wave if each.is_proven}

    def sort(blame: Blame) -> object:
        since = between(contrast.on_node.get(blame.subject.name, ()), blame.failures[0].started)
        spares = any(each.end is End.WELL and not blame.scope.covers(each) for each in since)
        scope = replace(blame.scope, nodes=())
        if not spares and len(scope.users) > 1 and (wider := replace(scope, users=())) in proven:
            scope = wider
        return None if shared and not spares else (blame.is_proven, scope)

    for part in grouped(wave, sort).values():
        part.sort(key=lambda b: (not b.is_proven, bool(b.scope.users), bool(b.scope.needs)))
        nodes = len({each.subject for each in part})
        if part[0].is_proven and nodes >= (2 if shared else limits.MANY_NODES):
            yield replace(joined(part), subject=_MANY, shared=shared)
        else:
            yield from part


def _shared(snapshot: Snapshot, contrast: Contrast, wave: Sequence[Blame]) -> tuple[str, ...]:
    """What all of these nodes have, and nine in ten of those lack on which jobs still do well."""
    began, names = wave[0].failures[0].started, {each.subject.name for each in wave}
    failing = [snapshot.nodes[name][0] for name in names if name in snapshot.nodes]
    healthy = [
        snapshot.nodes[name][0]
        for name, record in contrast.on_node.items()
        if name in snapshot.nodes and name not in names
        if any(each.end in (End.WELL, End.RUNNING) and each.ended >= began for each in record)
    ]
    if not (failing and healthy):
        return ()
    times = {name: min(ad.moment(name) or 0 for ad in failing) for name in _CHANGES}
    changes = {name: time for name, time in times.items() if time > began - limits.ONSET_SECONDS}

    def traits(ad: Ad) -> Iterator[str]:
        for name, time in changes.items():
            if (ad.moment(name) or 0) >= time - 1:
                yield f"{_CHANGES[name]} at {stamp(time)}"
        yield f"HTCondor {'.'.join(map(str, ad.version))}"
        yield from (f"{name} {ad.text(name)}" for name in NODE_TRAITS if ad.text(name))
        host, dot, domain = ad.machine.partition(".")
        yield f"a name like {re.sub(r'[0-9]+$', '*', host)}{dot}{domain}"

    here, there = (Counter(t for ad in ads for t in traits(ad)) for ads in (failing, healthy))
    return tuple(t for t in here if here[t] == len(failing) and 10 * there[t] <= len(healthy))
