"""`vacate`: end one slot's claim, and the job on it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto

from healer.act.base import Refused, look, same, unfit
from healer.act.recovery import ClaimEnder
from healer.analysis import vacating
from healer.condor import commands
from healer.decide.rules import Aim
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Hold
from healer.model.situation import Situation
from healer.model.words import amount, span


class Ending(Enum):
    """How a removed job's claim can be ended without taking time from the job."""

    FAST = auto()
    GRACEFUL = auto()
    NOT_YET = auto()


def harmless_ending(slot: Ad, now: float) -> Ending:
    """`slot` is as its startd shows it, with `vacating.OF_SLOTS`."""
    if vacating.stopping_for(slot) or slot.get("State") == "Preempting":
        return Ending.NOT_YET  # the startd's own timer runs, and a command could only cut it short
    if slot.get("NumPids") == 0 and "JobPid" in slot:
        return Ending.FAST
    if slot.get("Activity") != "Retiring":
        return Ending.GRACEFUL
    # A graceful vacate lets it run on for its retirement time, which a removal does not.
    kill_due = slot.number(vacating.KILL_DUE) or float("inf")
    return Ending.FAST if now >= kill_due else Ending.NOT_YET


def aim_at_claim(party: Party) -> Aim | Block:
    if party.type != "slot":
        return unfit("it applies to a slot")
    if "@" not in party.name:
        return unfit("a name without @ would mean the whole machine")
    if not party.ad.text("PublicClaimId") or not party.ad.address:
        return unfit("the slot shows no claim")
    return Aim(party, f"{party.name} {party.ad['PublicClaimId']} {party.ad.text('JobId')}".strip())


def guarded_command(slot: Party, also: str, *options: str) -> str:
    """`condor_vacate -constraint` would vacate whole machines, so the names are listed first."""
    claim = quote(slot.ad.text("PublicClaimId"))
    still = f"Name == {quote(slot.name)} && PublicClaimId == {claim} && {also}"
    startd = ["-pool", slot.ad.address]  # the collector's copy may be of a claim that has ended
    listing = shlex.join(["condor_status", *startd, "-constraint", still, "-af", "Name"])
    # An older collector finds no slot by its name. A newer one also lends its administrator's key.
    found_at = startd if slot.ad.version < (25,) else []
    return f"{listing} | xargs -r -n1 {shlex.join(['condor_vacate', *found_at, *options, '-name'])}"


def _harm(move: Move, slot: Ad, now: float) -> Block | None:
    """What the slot's job would lose, if that is more than the policy allows."""
    limit = move.policy.max_lost_work
    started = slot.moment("JobStart")
    if move.finding.jobs_removed:  # nobody wants its work, but it may have state to save
        if harmless_ending(slot, now) is not Ending.NOT_YET:
            return None
        text = f"job {slot.text('JobId')} may be saving its state, in time that HTCondor grants it"
        return Block(Reason.HARM, text)
    if slot.flag("PartitionableSlot") and slot.count("NumDynamicSlots"):
        loss = f"it would evict the jobs of {amount(slot.count('NumDynamicSlots'), 'dynamic slot')}"
    elif slot.get("Activity") == "Idle":
        if limit is not None:
            return None
        loss = "it may evict a job"
    elif started is None:
        loss = "it is unknown how long its job has run"
    elif limit is None or now - started > limit:
        job = f"job {slot.text('JobId')}" if slot.text("JobId") else "job"
        loss = f"its {job} would lose {span(now - started)} of work"
    else:
        return None
    unset = ", and the policy accepts no loss (it has no max_lost_work)" if limit is None else ""
    return Block(Reason.HARM, loss + unset)


def _is_fast(move: Move, slot: Ad, now: float) -> bool:
    """A removed job that has had no signal yet gets one, whatever the step says."""
    ending = harmless_ending(slot, now) if move.finding.jobs_removed else None
    return move.step.fast and ending is not Ending.GRACEFUL


class Vacate(ClaimEnder):
    name = "vacate"
    step_keys = ("fast",)
    costs_work = True
    sent_to = ("startd",)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        aim = aim_at_claim(party)
        if finding.jobs_removed and isinstance(aim, Aim) and party.ad.get("Activity") == "Retiring":
            return replace(aim, identity=f"{aim.identity} retiring")  # a second, fast command
        return aim

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        if block := _harm(move, move.target.ad, situation.time):
            yield block

    def command(self, move: Move, situation: Situation) -> str:
        job = move.target.ad.text("JobId")
        same_job = f"JobId =?= {quote(job) if job else 'undefined'}"
        is_fast = _is_fast(move, move.target.ad, situation.time)
        return guarded_command(move.target, same_job, "-fast" if is_fast else "-graceful")

    def recheck(self, move: Move, situation: Situation) -> None:
        before, now = move.target.ad, look(move.target, move, situation, also=vacating.OF_SLOTS)
        same(before, now, "PublicClaimId", "JobId", "JobStart", "State", "Activity")
        if move.finding.jobs_removed:
            block = _harm(move, Ad(before | now), situation.time)
        else:
            block = _harm(move, now, now.count("MyCurrentTime") or situation.time)
        if block and not move.is_lifted(block):
            raise Refused(block.reason, block.text)

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        is_fast = _is_fast(move, move.target.ad, situation.time)
        commands.vacate(move.target.ad.address, move.target.name, fast=is_fast)
