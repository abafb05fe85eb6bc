"""The guards: every reason not to send a step that is due.

All of them are asked each time, so that a person who approves has seen every objection and not
only the first. `GUARDS` has their order.
"""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from healer import expressions
from healer.decide.rules import Rulebook, Rules
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Party
from healer.model.history import Progress, Silence
from healer.model.policies import ORDERS, Policy
from healer.model.situation import Situation
from healer.model.words import DAY, HOUR, amount


@dataclass
class Tally:
    """What counts against the limits: the last hour's attempts, and this pass's moves so far."""

    subjects: int = 0  # that some policy would act on
    exempt: frozenset[str] = frozenset()  # the actions that spend no budget
    by_policy: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    pool: list[float] = field(default_factory=list)
    planned: defaultdict[str, list[Move]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def of(cls, situation: Situation, subjects: int, rules: Rulebook | None = None) -> "Tally":
        exempt = frozenset(name for name, action in (rules or {}).items() if action.own_bound)
        tally = cls(subjects, exempt)
        for attempt in situation.history.attempts:
            # One dated in the future counts: the clock was set back.
            recent = attempt.time > situation.time - HOUR
            if recent and attempt.is_treatment and attempt.action not in exempt:
                tally._spend(attempt.policy, attempt.time, proven=attempt.proven)
        return tally

    def plan(self, move: Move, now: float) -> None:
        self.planned[move.step.action].append(move)
        if not (move.test or move.step.action in self.exempt):
            self._spend(move.policy.name, now, proven=move.proven)

    def _spend(self, policy: str, time: float, *, proven: bool) -> None:
        self.by_policy[policy].append(time)
        if not proven and policy not in ORDERS:
            self.pool.append(time)


@dataclass(frozen=True, slots=True)
class Request:
    """A move that is put to the guards."""

    move: Move
    rules: Rules
    situation: Situation
    tally: Tally


def evidence(request: Request) -> Iterator[Block]:
    situation = request.situation
    for doubt in situation.doubts[:1]:
        reason = Reason.STANDBY if doubt.code == "standby" else Reason.STALE_EVIDENCE
        yield Block(reason, doubt.text)
    for source in dict.fromkeys(("collector", *request.move.finding.sources)):
        if source in situation.unread:
            yield Block(Reason.STALE_EVIDENCE, f"{source} could not be read")


def pause(request: Request) -> Iterator[Block]:
    paused = request.situation.history.pause
    if paused and (paused.until is None or request.situation.time < paused.until):
        why = f": {paused.reason}" if paused.reason else ""
        yield Block(Reason.PAUSED, f"it is paused by {paused.actor}{why}", paused.until)


def silence(request: Request) -> Iterator[Block]:
    move, situation = request.move, request.situation
    parties = (move.target, move.chosen_for, move.finding.subject)
    for quiet in situation.history.silences:
        if quiet.in_force(situation.time) and covers(quiet, move.policy.name, *parties):
            yield Block(Reason.SILENCED, f"silenced by {quiet.actor}: {quiet.reason}", quiet.until)


def covers(quiet: Silence, policy: str | None, *parties: Party) -> bool:
    """Whether a silence names this policy, or the host or schedd of one of these parties."""
    if quiet.scope == "policy":
        return policy in quiet.names
    if quiet.scope == "schedd":
        names = [party.ad.name or party.name for party in parties if party.type == "schedd"]
        names += [party.ad.text("RemoteScheddName") for party in parties]
    else:
        names = [party.machine for party in parties]
    # A person types a host with or without its domain.
    spellings = {form for name in names for form in (name.lower(), name.lower().partition(".")[0])}
    return any(_any_of(quiet.names).match(name) for name in spellings if name)


@lru_cache(maxsize=64)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """One expression, since a maintenance window may name thousands of hosts."""
    return re.compile("|".join(fnmatch.translate(pattern.lower()) for pattern in patterns))


def opt_out(request: Request) -> Iterator[Block]:
    move, situation = request.move, request.situation
    if request.rules.reaches_node and (move.target.ad.foreign or move.chosen_for.ad.foreign):
        yield Block(Reason.FOREIGN, f"{move.chosen_for.machine} is not one of the pool's own nodes")
    masters = situation.host(move.target).every("master")
    parties = (move.target, move.chosen_for, move.finding.subject, *masters)
    if block := next(filter(None, (opts_out(party.ad) for party in parties)), None):
        yield block
    if block := excepted(move.policy, move.chosen_for.ad, situation.time):
        yield block


def opts_out(ad: Ad) -> Block | None:
    # "true" in quotes, or 1, is meant the same.
    if str(ad.get("HealerOptOut")).lower() in ("true", "1", "yes"):
        return Block(Reason.OPTED_OUT, f"{ad.name} has HealerOptOut = true")
    return None


def excepted(policy: Policy, ad: Ad, now: float) -> Block | None:
    """The policy's `unless`, which blocks when it is anything but false."""
    verdict = policy.unless is not None and expressions.evaluate(policy.unless, ad, now)
    if verdict is False:
        return None
    return Block(
        Reason.UNLESS,
        f"the policy's `unless` is {'true' if verdict else 'undefined'}: {policy.unless}",
    )


def attempts(request: Request) -> Iterator[Block]:
    move, situation = request.move, request.situation
    made = situation.history.attempts_on(*move.key)
    times = [attempt.time for attempt in made if attempt.time > situation.time - DAY]
    if len(times) >= move.policy.max_attempts and not move.test:
        text = (
            f"it has tried this {amount(len(times), 'time')} in one day, which is the policy's "
            "limit"
        )
        yield Block(Reason.MAX_ATTEMPTS, text, _room_at(times, move.policy.max_attempts, DAY))


def cooldown(request: Request) -> Iterator[Block]:
    """Give the last attempt on this target time to work."""
    move, situation = request.move, request.situation
    for last in situation.history.attempts_on(*move.key)[-1:]:
        # A node that was let back early, and fails again, must not stay open for that.
        exempt = move.test or (request.rules.contains and last.progress is Progress.WORKED)
        if situation.time < (until := last.time + move.policy.cooldown) and not exempt:
            yield Block(Reason.COOLDOWN, "it tried the same a short while ago", until)


def budgets(request: Request) -> Iterator[Block]:
    """A person's orders have their own: neither they nor healer can use up the other's."""
    move, situation, tally = request.move, request.situation, request.tally
    if move.test or request.rules.own_bound:
        return
    lost = situation.history.budgets_lost
    if lost is not None and situation.time < lost + HOUR and not move.order:
        text = "the record of earlier actions was lost, so healer sends nothing for an hour"
        yield Block(Reason.POOL_BUDGET, text, lost + HOUR)
    limit, spent = move.policy.max_per_hour, tally.by_policy[move.policy.name]
    if len(spent) >= limit:
        text = f"the policy allows {amount(limit, 'action')} an hour"
        yield Block(Reason.POLICY_BUDGET, text, _room_at(spent, limit, HOUR))
    limit = situation.limits.max_per_hour
    if not (move.proven or move.order) and len(tally.pool) >= limit:
        text = f"the setting `max_per_hour` allows {amount(limit, 'action')} an hour"
        yield Block(Reason.POOL_BUDGET, text, _room_at(tally.pool, limit, HOUR))


def _room_at(times: list[float], limit: int, window: float) -> float | None:
    """When there will be room for one more. `times` is oldest first."""
    return times[-limit] + window if limit else None


def storm(request: Request) -> Iterator[Block]:
    """Many subjects at once have one common cause, which treating each would not touch."""
    limits, subjects = request.situation.limits, request.tally.subjects
    most = max(limits.storm_floor, limits.storm_share * request.situation.nodes)
    if subjects > most and not (request.move.proven or request.rules.passes_storm):
        text = (
            f"{subjects:,} hosts or daemons have problems at once, so they probably have one "
            "common cause"
        )
        yield Block(Reason.STORM, text)


def harm(request: Request) -> Iterator[Block]:
    """The action's own guard."""
    planned = request.tally.planned[request.move.step.action]
    yield from request.rules.objections(request.move, request.situation, planned)


def approval(request: Request) -> Iterator[Block]:
    if request.move.step.approve:
        yield Block(Reason.NEEDS_APPROVAL, "the policy needs an admin's approval for this")


GUARDS: dict[str, Callable[[Request], Iterator[Block]]] = {
    "evidence": evidence,
    "pause": pause,
    "silence": silence,
    "opt-out": opt_out,
    "attempts": attempts,
    "cooldown": cooldown,
    "budgets": budgets,
    "storm": storm,
    "harm": harm,
    "approval": approval,
}


def objections(request: Request) -> tuple[Block, ...]:
    """What every guard has against a move, but for what a person has seen and approved."""
    return tuple(
        replace(block, guard=name)
        for name, guard in GUARDS.items()
        for block in guard(request)
        if not request.move.is_lifted(block)
    )


def foremost(blocks: Sequence[Block]) -> Block:
    """The one that a decision gives as its reason. That is the first, except that a step which its
    policy leaves to a person anyway is said to wait for approval, whatever it would cost."""
    first, last = blocks[0], blocks[-1]
    for_a_person = first.reason in (Reason.HARM, Reason.NEEDS_APPROVAL)
    return last if for_a_person and last.guard == "approval" else first
