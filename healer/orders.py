"""A quarantine or a fence that a person asks for, with no finding behind it.

It takes the road of any other: the pool is read, every guard is asked, and the dispatcher looks
again, writes the intent and sends. Only the policy is made up, since none applies.
"""

import math
import re
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

from healer import detect
from healer.act import ACTIONS
from healer.act.base import Action
from healer.act.dispatch import Dispatcher
from healer.act.fence import FenceOff, without_carrier
from healer.act.fence.plan import FenceOrder
from healer.act.quarantine import Quarantine, carriers
from healer.analysis.waits.visitors import visiting
from healer.condor import collector, fences, probes, workers
from healer.config import windows
from healer.cycle import observe
from healer.decide import guards, review
from healer.decide.rules import Aim
from healer.decide.situation import situation_of
from healer.errors import BadInput, HealerError
from healer.model.decisions import Block, Decision, Move, Order, Outcome, Reason
from healer.model.fences import PUBLISHED, Fence, carried_by
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Hold, Progress
from healer.model.policies import Policy, Step
from healer.model.situation import Situation, same_startd
from healer.model.snapshot import Snapshot
from healer.model.words import is_typed_as, some
from healer.observe import leader
from healer.observe.pool import standby
from healer.site import Site
from healer.store.ledger import Ledger

BY_HAND = "by-hand"  # the policy and the cause, in the audit log
_ACTION, _FENCE = ACTIONS[Quarantine.name], FenceOff()


@dataclass(frozen=True)
class Closure:
    """What came of the order for one node, or for a fence."""

    decision: Decision
    hold: Hold | None = None  # if the command has left
    seen: bool = False  # the daemons show it


@dataclass(frozen=True)
class Reach:
    """What a fence would cover now. Dynamic slots are not counted."""

    jobs: int
    idle: int
    slots: int
    all_slots: int
    nodes: list[str]
    unread: list[str]  # the schedds that did not answer
    unbound: list[str]  # those that carry no fence


def close(
    site: Site, names: Sequence[str], order: Order, lasting: float, waived: Collection[Reason]
) -> list[Closure]:
    """`waived`: the objections that the person has set aside."""

    def findings_for(snapshot: Snapshot) -> list[Finding]:
        nodes = dict.fromkeys(node for name in names for node in meant(name, snapshot))
        return [_finding(node, order, snapshot.time) for node in nodes]

    with site.store.folder.locked("pass"):  # so that no pass spends the same share meanwhile
        ledger = Ledger(site.store, site.actor)
        snapshot, situation, findings = _look(site, ledger, findings_for)
        earlier, situation = _in_force(findings, situation), _as_if_open(situation, findings)
        snapshot, situation = _asked(site, _ACTION, snapshot, situation, findings)
        aims = [(finding, _ACTION.aim(finding, finding.subject, situation)) for finding in findings]
        decisions = _judged(aims, _policy(site, _ACTION, lasting), order, situation, waived)
        decisions = _sent(decisions, site, ledger, snapshot, situation)
        for decision in decisions:
            if decision.outcome is Outcome.ACTED and decision.target in earlier:
                ledger.replaced(earlier[decision.target])
        return _confirmed(decisions, snapshot, ledger, site.settings.timeout)


def reach(site: Site, wanted: Fence) -> Reach:
    timeout, snapshot = site.settings.timeout, site.observer.survey(site.settings, (), time.time())
    _check_read(snapshot)
    chosen = f"DynamicSlot =!= true && ({wanted.slots or 'true'})"
    ask = partial(collector.query, snapshot.answering[0], "Startd", ("Name",), chosen)
    if isinstance(found := workers.run(ask, timeout), workers.Failed):
        raise HealerError(f"nothing was sent, since the slots cannot be counted: {found.text}")
    slots = [snapshot.slot[slot.name] for slot in found if slot.name in snapshot.slot]
    schedds = [ad for ad in snapshot.schedds if ad.label not in snapshot.once(visiting)]
    count = partial(fences.count_jobs, constraint=wanted.jobs or "true")
    counts = workers.run_all({ad.label: partial(count, ad.address) for ad in schedds}, timeout)
    totals = [each for each in counts.values() if not isinstance(each, workers.Failed)]
    return Reach(
        jobs=sum(jobs for jobs, _ in totals),
        idle=sum(idle for _, idle in totals),
        slots=len(slots),
        all_slots=sum(not slot.flag("DynamicSlot") for slot in snapshot.slots),
        nodes=sorted({slot.node for slot in slots}),
        unread=[name for name, each in counts.items() if isinstance(each, workers.Failed)],
        unbound=[ad.label for ad in schedds if PUBLISHED not in ad],
    )


def fence(
    site: Site, wanted: Fence, nodes: Sequence[str], lasting: float, waived: Collection[Reason]
) -> Closure:
    """`nodes`: those whose slots it covers."""
    order = FenceOrder(wanted.ordered_by, wanted.why, wanted)
    subject = Party("fence", wanted.in_words)

    def findings_for(snapshot: Snapshot) -> list[Finding]:
        slots = (snapshot.nodes[node][0] for node in nodes if node in snapshot.nodes)
        targets = tuple(Party.daemon("startd", slot) for slot in slots)
        return [replace(_finding(subject, order, snapshot.time), targets=targets)]

    with site.store.folder.locked("pass"):
        ledger = Ledger(site.store, site.actor)
        snapshot, situation, findings = _look(site, ledger, findings_for)
        snapshot, situation = _asked(site, _FENCE, snapshot, situation, findings)
        aim = without_carrier(wanted, findings[0], situation) or Aim(subject, subject.name)
        policy = _policy(site, _FENCE, lasting)
        decisions = _judged([(findings[0], aim)], policy, order, situation, waived)
        (decision,) = _sent(decisions, site, ledger, snapshot, situation)
        holds = [h for h in site.store.history(time.time()).fences if h.target == subject]
    if decision.outcome is not Outcome.ACTED:
        return Closure(decision)
    return Closure(decision, holds[-1], _is_shown(holds[-1], situation, site.settings.timeout))


def _is_shown(hold: Hold, situation: Situation, timeout: float) -> bool:
    """A schedd takes some seconds. A node has it as soon as the command returns."""
    assert hold.fence
    schedds = carriers.schedds_for(hold.fence, situation)
    ask = partial(collector.query, ad_type="Schedd", wanted=("Name", PUBLISHED))
    end = min(time.time() + carriers.TO_SHOW, hold.until)
    while schedds and time.time() < end:
        time.sleep(0.5)
        shown = workers.run_all({s: partial(ask, s.ad.address) for s in schedds}, timeout).items()
        schedds = [
            s
            for s, ads in shown
            if isinstance(ads, workers.Failed) or hold.id not in carried_by(ads)
        ]
    return not schedds


def _policy(site: Site, action: Action, lasting: float) -> Policy:
    return Policy(
        *(BY_HAND, Kind.CUSTOM, (Step(action.name, lasting),)),
        cooldown=0,
        max_attempts=sys.maxsize,
        max_per_hour=site.settings.max_per_hour,
    )


def _sent(
    decisions: Sequence[Decision],
    site: Site,
    ledger: Ledger,
    snapshot: Snapshot,
    situation: Situation,
) -> list[Decision]:
    doubts = partial(standby, snapshot, site.settings.timeout)
    dispatcher = Dispatcher(situation, ledger, site.settings.timeout, math.inf, doubts)
    done = dispatcher.carry_out(decisions)
    ledger.refused([each for each in done if _never_left(each)])
    return done


def _check_read(snapshot: Snapshot) -> None:
    for unread in snapshot.unread:
        if unread.source == "collector":
            raise HealerError(f"nothing was sent, since the pool cannot be read: {unread.text}")


def _look(
    site: Site, ledger: Ledger, findings_for: Callable[[Snapshot], list[Finding]]
) -> tuple[Snapshot, Situation, list[Finding]]:
    """All of the pool is judged: a node that is down does not count as one that takes jobs."""
    past = site.store.recall()
    snapshot = observe(site, past, partial(review.probes, past.history, rules=ACTIONS))
    _check_read(snapshot)
    findings = findings_for(snapshot)
    reviewed = review.review(past.history, snapshot, ACTIONS, acting=True)
    ledger.reviewed(reviewed, snapshot.pool)
    base = replace(site.situation(apply=True), under_had=leader.under_had(snapshot.knobs))
    every = (*detect.run(snapshot).findings, *findings)
    return snapshot, situation_of(base, snapshot, every, reviewed.history), findings


def meant(typed: str, snapshot: Snapshot) -> list[Party]:
    """The nodes in a list such as node[01-40],gpu1."""
    try:  # the comma keeps [1-3] from being taken for a wildcard
        names = windows.hosts(re.sub(r"\[(\d)-(\d)\]", r"[\1,\1-\2]", typed))
    except ValueError as error:
        raise BadInput(f"`{typed}`: {error}") from error
    return [node for name in names for node in _meant(name, snapshot)]


def _meant(typed: str, snapshot: Snapshot) -> list[Party]:
    """A startd, or all startds on a machine. A slot's name will do, and so will a short name."""
    name = typed.strip()
    name = name.partition("@")[2] if name.lower().startswith("slot") and "@" in name else name
    known = {
        node: slots[0].name.partition("@")[2] if "@" in name else slots[0].machine
        for node, slots in snapshot.nodes.items()
    }
    exact = [node for node, full in known.items() if full.lower() == name.lower()]
    found = exact or [node for node, full in known.items() if is_typed_as(full, name)]
    if not found:
        spellings = {full if "." in name else full.partition(".")[0] for full in known.values()}
        nearest = get_close_matches(name, spellings, n=1)
        hint = f"Did you mean `{nearest[0]}`?" if nearest else "`healer nodes --all` lists them."
        raise BadInput(f"the pool has no node named `{typed}`. {hint}")
    if len(several := sorted({known[node].lower() for node in found})) > 1:
        raise BadInput(f"`{typed}` may mean {some(several)}; give the whole name")
    return [Party.daemon("startd", snapshot.nodes[node][0]) for node in found]


def _finding(node: Party, order: Order, now: float) -> Finding:
    return Finding(Kind.CUSTOM, BY_HAND, node, now, order.reason, "", ())


def _in_force(findings: Sequence[Finding], situation: Situation) -> dict[Party, Hold]:
    return {
        finding.subject: hold
        for hold in situation.history.closures
        for finding in findings
        if same_startd(hold.target, finding.subject.ad)
    }


def _as_if_open(situation: Situation, findings: Sequence[Finding]) -> Situation:
    """A flag that is set already is written anew, so that the node is never open in between.

    A drain cannot be; the action's own guard says that it is in force.
    """
    flagged = {
        node.name for node, hold in _in_force(findings, situation).items() if hold.how == "flag"
    }
    return replace(
        situation,
        quarantined=situation.quarantined - flagged,
        serving=situation.serving + len(flagged),
    )


def _asked(
    site: Site,
    action: Action,
    snapshot: Snapshot,
    situation: Situation,
    findings: Sequence[Finding],
) -> tuple[Snapshot, Situation]:
    """With the answers that the action's guard needs."""
    asked = list(dict.fromkeys(q for each in findings for q in action.questions(each, situation)))
    snapshot = site.observer.probe(snapshot, asked, site.settings)
    return snapshot, replace(situation, answers=tuple((p, snapshot.answers[p]) for p in asked))


def _judged(
    aims: Sequence[tuple[Finding, Aim | Block]],
    policy: Policy,
    order: Order,
    situation: Situation,
    waived: Collection[Reason],
) -> list[Decision]:
    tally, decisions = guards.Tally.of(situation, 0, ACTIONS), []
    for finding, aim in aims:
        node, step = finding.subject, policy.steps[0]
        ready = Decision(finding, BY_HAND, step.action, node, Outcome.WOULD_ACT, Reason.READY)
        if isinstance(aim, Block):
            decisions.append(_blocked(ready, [aim]))
            continue
        move = Move(finding, policy, step, node, aim.target, aim.identity, order=order)
        blocks = guards.objections(
            guards.Request(
                move, _FENCE if step.action == _FENCE.name else _ACTION, situation, tally
            )
        )
        if standing := [block for block in blocks if block.reason not in waived]:
            decisions.append(_blocked(ready, standing))
            continue
        tally.plan(move, situation.time)
        decisions.append(replace(ready, move=move))
    return decisions


def _blocked(decision: Decision, blocks: Sequence[Block]) -> Decision:
    first = guards.foremost(blocks)
    why = replace(decision, reason=first.reason, text=first.text, until=first.until)
    return replace(why, outcome=Outcome.BLOCKED, objections=tuple(blocks))


def _never_left(decision: Decision) -> bool:
    return decision.outcome is not Outcome.ACTED and decision.reason is not Reason.SEND_FAILED


def _confirmed(
    decisions: Sequence[Decision], snapshot: Snapshot, ledger: Ledger, timeout: float
) -> list[Closure]:
    """A command that returned proves nothing, so each startd is asked whether it is closed."""
    history = ledger.store.history(time.time())
    sent = {each.target for each in decisions if each.outcome is Outcome.ACTED}
    attempts = {a.target: a for a in history.attempts if a.policy == BY_HAND and a.target in sent}
    holds = {hold.target: hold for hold in history.closures if hold.target in sent}
    asked = [probe for attempt in attempts.values() for probe in _ACTION.watch(attempt, snapshot)]
    now = snapshot.but(time=time.time(), answers=probes.answer_all(asked, timeout))
    seen = {node: _ACTION.worked(attempt, now) for node, attempt in attempts.items()}
    worked = [attempts[node] for node in attempts if seen[node]]
    ledger.progress([replace(a, progress=Progress.WORKED, worked=now.time) for a in worked])
    return [Closure(d, holds.get(d.target), bool(seen.get(d.target))) for d in decisions]
