"""From a finding's scope to the fence that is still needed, and the bound on fences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from healer.decide import guards
from healer.matching.fences import is_writable
from healer.model.ad import host_in
from healer.model.decisions import Block, Order, Reason
from healer.model.fences import Fence
from healer.model.findings import Finding, Party
from healer.model.scope import Scope
from healer.model.situation import Host, Situation
from healer.model.words import amount

# A schedd reads at most 64 KiB in one line from a cron job. More nodes get another fence.
_LONGEST_LIST = 40_000  # characters
_OWN_SHARE = 4  # one user's failing jobs must not use up the fences that others need


@dataclass(frozen=True, slots=True)
class FenceOrder(Order):
    """A person's own fence, as yet without a name or an end."""

    fence: Fence


def name(identity: str, time: float = 0) -> str:
    return "f-" + sha256(f"{identity} {time}".encode(errors="replace")).hexdigest()[:8]


def still_open(finding: Finding, situation: Situation) -> Scope | None:
    """The part of its scope that no fence or quarantine covers yet, and that may be fenced."""
    if finding.identity not in situation.plans:
        situation.plans[finding.identity] = _still_open(finding, situation)
    return situation.plans[finding.identity]


def _still_open(finding: Finding, situation: Situation) -> Scope | None:
    """A fence that has ended still answers for the failures from before its end."""
    last = max((victim.ended for victim in finding.victims), default=situation.time)
    holds = situation.history.holds if finding.scope else ()
    fences = (hold.fence for hold in holds if hold.released is None or hold.released > last)
    fenced = [f.scope for f in fences if f and not (f.jobs or f.slots or f.quarantine)]
    fenced.append(Scope(nodes=(*situation.quarantined, "")))
    scope = _outside(finding.scope, fenced, situation)
    if scope and finding.subject.type == "nodes":  # one fault gets one fence, and so one trial
        scope = _outside(finding.scope, [s for s in fenced if len(s.nodes) != 1], situation)
    if not scope or not scope.nodes:
        return scope
    nodes = _fitting([node for node in scope.nodes if not _is_left_alone(node, situation)])
    return replace(scope, nodes=nodes) if nodes else None


def _outside(scope: Scope | None, fenced: Sequence[Scope], situation: Situation) -> Scope | None:
    for other in fenced:
        scope = scope and _without(scope, _by_node(other, scope, situation))
    return scope


def _by_node(other: Scope, scope: Scope, situation: Situation) -> Scope:
    """A fence around a site, as one around those of the scope's nodes that belong to it."""
    if not (other.site and scope.nodes):
        return other
    hosts = (situation.hosts.get(host_in(node), Host()) for node in scope.nodes)
    startds = (startd for host in hosts for startd in host.every("startd"))
    own = [startd.name for startd in startds if startd.ad.text("GLIDEIN_Site") == other.site]
    return replace(other, site="", nodes=tuple(own)) if own else other


def _without(scope: Scope, other: Scope) -> Scope | None:
    """What is left of a scope if another covers all of it, or all but some users or nodes."""
    plain = zip(
        (scope.needs, scope.server, scope.site),
        (other.needs, other.server, other.site),
        strict=True,
    )
    if any(theirs not in ("", own) for own, theirs in plain):
        return scope
    left = {}
    for part in ("users", "schedds", "nodes"):
        own, theirs = getattr(scope, part), set(getattr(other, part))
        if theirs and not own:
            return scope
        if theirs and (rest := tuple(each for each in own if each not in theirs)):
            left[part] = rest
    if len(left) > 1:
        return scope
    return replace(scope, **left) if left else None  # type: ignore[arg-type]


def _is_left_alone(node: str, situation: Situation) -> bool:
    """The guards ask this of one target. A fence may cover many nodes."""
    party = Party("startd", node)
    silences = (quiet for quiet in situation.history.silences if quiet.in_force(situation.time))
    daemons = situation.hosts.get(host_in(node), Host()).daemons
    own = (daemon for daemon in daemons if daemon == party or daemon.type == "master")
    return (
        not is_writable(node)
        or any(guards.covers(quiet, None, party) for quiet in silences)
        or any(guards.opts_out(daemon.ad) for daemon in own)
    )


def _fitting(nodes: Sequence[str]) -> tuple[str, ...]:
    most = _LONGEST_LIST // (10 + max(map(len, nodes), default=0))
    return tuple(sorted(nodes)[:most])


def too_many(scope: Scope, planned: Sequence[Scope], situation: Situation) -> Iterator[Block]:
    most = situation.limits.max_fences
    standing = [hold.fence.scope for hold in situation.history.fences if hold.fence]
    scopes = [*standing, *planned]
    if len(scopes) >= most:
        text = f"at most {amount(most, 'fence')} are allowed at one time (`max_fences`)"
        yield Block(Reason.POOL_SHARE, text, risks=("max_fences",))
    elif len(scope.users) == 1:
        own = max(1, most // _OWN_SHARE)
        if sum(each.users == scope.users for each in scopes) >= own:
            text = f"at most {amount(own, 'fence')} may concern the jobs of {scope.users[0]} alone"
            yield Block(Reason.POOL_SHARE, text, risks=("max_fences",))
