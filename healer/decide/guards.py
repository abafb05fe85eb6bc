"""The guards that are common to all actions, in the order in which they are asked."""

import fnmatch
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from healer import expressions
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Party
from healer.model.history import Silence
from healer.model.policies import Policy
from healer.model.situation import Situation
from healer.model.words import DAY, HOUR, amount


def is_proven(move: Move) -> bool:
    """The release of an orphan: there may be thousands, and none can harm a job."""
    return move.finding.orphaned and move.step.action == "release-claim"


@dataclass
class Tally:
    """What counts against the budgets: the last hour's attempts, and this pass's so far."""

    subjects: int = 0  # that some policy would act on
    by_policy: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    pool: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, situation: Situation, subjects: int) -> "Tally":
        tally = cls(subjects)
        for attempt in situation.history.attempts:
            # One dated in the future counts: the clock was set back.
            if attempt.action != "notify" and attempt.time > situation.time - HOUR:
                tally.spend(attempt.policy, attempt.time, proven=attempt.proven)
        return tally

    def spend(self, policy: str, time: float, *, proven: bool) -> None:
        self.by_policy[policy].append(time)
        if not proven:
            self.pool.append(time)


Guard = Callable[[Move, Situation, Tally], Block | None]


def fresh_evidence(move: Move, situation: Situation, _: Tally) -> Block | None:
    for doubt in situation.doubts:
        reason = Reason.STANDBY if doubt.code == "standby" else Reason.STALE_EVIDENCE
        return Block(reason, doubt.text)
    for source in ("collector", *move.finding.sources):
        if source in situation.unread:
            return Block(Reason.STALE_EVIDENCE, f"{source} could not be read")
    return None


def paused(move: Move, situation: Situation, _: Tally) -> Block | None:
    pause = situation.history.pause
    if pause is None or (pause.until is not None and situation.time >= pause.until):
        return None
    why = f": {pause.reason}" if pause.reason else ""
    return Block(Reason.PAUSED, f"paused by {pause.actor}{why}", pause.until)


def covers(silence: Silence, policy: str | None, *parties: Party) -> bool:
    if silence.scope == "policy":
        return silence.name == policy
    if silence.scope == "schedd":
        names = [party.name for party in parties if party.type == "schedd"]
        names += [party.ad.text("RemoteScheddName") for party in parties]
    else:
        names = [party.machine for party in parties]
    # A person types a host with or without its domain.
    spellings = {form for name in names for form in (name.lower(), name.lower().partition(".")[0])}
    return any(fnmatch.fnmatchcase(name, silence.name.lower()) for name in spellings if name)


def silenced(move: Move, situation: Situation, _: Tally) -> Block | None:
    parties = (move.target, move.chosen_for, move.finding.subject)
    for silence in situation.history.silences:
        if situation.time < silence.until and covers(silence, move.policy.name, *parties):
            text = f"silenced by {silence.actor}: {silence.reason}"
            return Block(Reason.SILENCED, text, silence.until)
    return None


def opts_out(ad: Ad) -> Block | None:
    # "true" in quotes, or 1, is meant the same.
    if str(ad.get("HealerOptOut")).lower() in ("true", "1", "yes"):
        return Block(Reason.OPTED_OUT, f"{ad.name} has HealerOptOut = true")
    return None


def excepted(policy: Policy, ad: Ad, now: float) -> Block | None:
    verdict = policy.unless is not None and expressions.evaluate(policy.unless, ad, now)
    if verdict is False:
        return None
    return Block(
        Reason.UNLESS, f"`unless` is {'true' if verdict else 'undefined'}: {policy.unless}"
    )


def opted_out(move: Move, situation: Situation, _: Tally) -> Block | None:
    master = situation.host(move.target).daemon("master")
    parties = (move.target, move.chosen_for, move.finding.subject, master)
    blocks = (opts_out(party.ad) for party in parties if party)
    return next(filter(None, blocks), None) or excepted(
        move.policy, move.chosen_for.ad, situation.time
    )


def cooldown(move: Move, situation: Situation, _: Tally) -> Block | None:
    """Give the last attempt on this target time to work."""
    attempts = situation.history.attempts_on(move.step.action, move.identity)
    if move.approved or not attempts:
        return None
    until = max(attempt.time for attempt in attempts) + move.policy.cooldown
    if situation.time >= until:
        return None
    return Block(Reason.COOLDOWN, "it was tried a short while ago", until)


def attempts(move: Move, situation: Situation, _: Tally) -> Block | None:
    made = situation.history.attempts_on(move.step.action, move.identity)
    times = [attempt.time for attempt in made if attempt.time > situation.time - DAY]
    if move.approved or len(times) < move.policy.max_attempts:
        return None
    text = f"tried {amount(len(times), 'time')} in a day"
    return Block(Reason.MAX_ATTEMPTS, text, _lifts(times, move.policy.max_attempts, DAY))


def budgets(move: Move, situation: Situation, tally: Tally) -> Block | None:
    lost = situation.history.budgets_lost
    if lost is not None and situation.time < lost + HOUR:
        text = "the record of earlier actions was lost, so the hour's budget counts as spent"
        return Block(Reason.POOL_BUDGET, text, lost + HOUR)
    limit, spent = move.policy.max_per_hour, tally.by_policy[move.policy.name]
    if len(spent) >= limit:
        text = f"the policy allows {amount(limit, 'action')} an hour"
        return Block(Reason.POLICY_BUDGET, text, _lifts(spent, limit, HOUR))
    limit = situation.limits.max_per_hour
    if not is_proven(move) and len(tally.pool) >= limit:
        text = f"the pool allows {amount(limit, 'action')} an hour"
        return Block(Reason.POOL_BUDGET, text, _lifts(tally.pool, limit, HOUR))
    return None


def _lifts(times: list[float], limit: int, window: float) -> float | None:
    """`times` is oldest first."""
    return times[-limit] + window if limit else None


def storm(move: Move, situation: Situation, tally: Tally) -> Block | None:
    """Many subjects at once have one common cause, which treating each would not touch."""
    limits = situation.limits
    most = max(limits.storm_floor, limits.storm_share * situation.nodes)
    if tally.subjects <= most or move.approved or is_proven(move) or move.step.action == "nudge":
        return None
    text = f"{tally.subjects:,} subjects are at fault at once, which points to one common cause"
    return Block(Reason.STORM, text)


def approval(move: Move) -> Block | None:
    if move.step.approve and not move.approved:
        return Block(Reason.NEEDS_APPROVAL, "the policy asks for a person's approval")
    return None


COMMON: tuple[Guard, ...] = (
    fresh_evidence,
    paused,
    silenced,
    opted_out,
    attempts,
    cooldown,
    budgets,
    storm,
)
# The same order, by the reasons that each gives, and what follows them.
ORDER = {
    "evidence": (Reason.STALE_EVIDENCE, Reason.STANDBY),
    "pause": (Reason.PAUSED,),
    "silence": (Reason.SILENCED,),
    "opt-out": (Reason.OPTED_OUT, Reason.UNLESS),
    "attempts": (Reason.MAX_ATTEMPTS,),
    "cooldown": (Reason.COOLDOWN,),
    "budgets": (Reason.POLICY_BUDGET, Reason.POOL_BUDGET),
    "storm": (Reason.STORM,),
    "harm": (
        Reason.HARM,
        Reason.CONFIG_BROKEN,
        Reason.CONFIG_SETTLING,
        Reason.ONE_AT_A_TIME,
        Reason.HOST_LOST,
        Reason.POOL_SHARE,
        Reason.NO_DROP_IN,
    ),
    "approval": (Reason.NEEDS_APPROVAL,),
    "recheck": (Reason.CHANGED, Reason.NO_RECHECK, Reason.NOT_AUTHORIZED, Reason.BATCH),
}
