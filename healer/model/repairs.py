"""The repair cycle as it is stored: close, wait until empty, repair, test, reopen.

A `Repair` is one node's way through it, for one named repair or one `run` command. A `Rollout` is a
person's order to take many nodes through it, a few at a time.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from healer.model.findings import Party
from healer.model.words import DAY, amount, span

ROLLING = "rolling-repair"  # the policy of a rollout's commands, in the audit log
RUN = "run"  # the action whose repair is a command on healer's own host
REMEMBERED = 30 * DAY
RELAPSES = 3  # faults in that time, after which a node is left to a person
_MOST = 8  # repairs on one node


class Stage(StrEnum):
    QUEUED = "queued"  # in a rollout, and still open
    EMPTYING = "emptying"
    REPAIRING = "repairing"  # on disk before the command leaves
    NOT_BACK = "not-back"
    TESTING = "testing"
    DONE = "done"
    FAILED = "failed"
    DROPPED = "dropped"  # it never ran, or a person opened the node


UNDER_WAY = (Stage.EMPTYING, Stage.REPAIRING, Stage.NOT_BACK, Stage.TESTING)


@dataclass(frozen=True, slots=True)
class Repair:
    id: str
    node: Party  # or whatever else a `run` is aimed at
    action: str
    identity: str  # of its move
    name: str  # of the node's repair, or the command
    stage: Stage
    since: float  # when it came to this stage
    incident: str = ""
    rollout: str = ""
    text: str = ""  # what it waits for, or how it ended
    timeout: float = 0  # to run, and for the node to be back
    wait: float = 0  # for the cure to show
    hold: str = ""  # the key of the quarantine that keeps the node closed
    checks: tuple[str, ...] = ()  # the node's failed checks that led to it, and are its test
    sent: float = 0
    sends: int = 0
    ended: float = 0  # when the program was seen to have ended
    output: str = ""
    # What was so before the command left, to see what has changed since.
    last_run: str = ""
    startd_started: float = 0
    relapses: int = 0
    failed_before: tuple[str, ...] = ()  # checks

    @property
    def is_over(self) -> bool:
        return self.stage not in (Stage.QUEUED, *UNDER_WAY)

    @property
    def until(self) -> float | None:
        """When the record may be forgotten."""
        kept = REMEMBERED if self.sent and (self.hold or self.action != RUN) else DAY
        return self.since + kept if self.is_over else None

    def at(self, stage: Stage, now: float, text: str = "") -> "Repair":
        since = self.since if stage is self.stage else now
        return replace(self, stage=stage, since=since, text=text)


@dataclass(frozen=True, slots=True)
class Rollout:
    id: str
    name: str
    at_once: int
    actor: str
    reason: str
    time: float
    despite_silence: bool = False
    paused: str = ""  # why no further node is closed or repaired
    stopped: bool = False  # by healer, because a node did not come back well
    cancelled: bool = False
    ended: float | None = None

    @property
    def until(self) -> float | None:
        return self.ended and self.ended + REMEMBERED


def names_in(text: str) -> list[str]:
    """The repairs in a node's list, read as the node reads it."""
    return text.lower().replace("_", "-").replace(",", " ").split()[:_MOST]


def repair_name(typed: str) -> str:
    name = typed.strip().lower().replace("_", "-")
    if not re.fullmatch("[a-z][a-z0-9-]{0,39}", name):
        raise ValueError(f"{typed!r} is not the name of a repair, such as clean-scratch or reboot")
    return name


def faults_repaired(repairs: Iterable[Repair], machine: str, now: float) -> set[str]:
    """The incidents for which a node was repaired in 30 days, since a person last repaired it."""
    own = [each for each in repairs if each.node.machine == machine and each.sent and each.hold]
    by_hand = (each.sent for each in own if each.rollout and each.stage is Stage.DONE)
    since = max((now - REMEMBERED, *by_hand))
    return {each.incident for each in own if each.incident and each.sent > since}


def wants_a_pass_soon(repairs: Sequence[Repair], now: float) -> bool:
    """A node stands idle for as long as its next stage waits for a pass."""
    quick = {Stage.REPAIRING: 1800, Stage.TESTING: 120}
    return any(
        now < each.since + quick.get(each.stage, 20) and each.stage is not Stage.DROPPED
        for each in repairs
        if each.hold or each.rollout
    )


_STATES = {
    Stage.QUEUED: "waits for its turn for {name}",
    Stage.EMPTYING: "is closed for {name}, and waits to be empty",
    Stage.REPAIRING: "is being repaired with {name}",
    Stage.NOT_BACK: "has not come back from {name}",
    Stage.TESTING: "is being tested after {name}",
    Stage.DONE: "has finished {name}",
    Stage.FAILED: "was not fixed by {name}",
    Stage.DROPPED: "no longer waits for {name}",
}
_OF_A_COMMAND = {  # which may only open a ticket
    Stage.REPAIRING: "waits for the command {name}",
    Stage.DONE: "has had the command {name} run for it",
    Stage.FAILED: "was not helped by the command {name}",
}


def describe(repair: Repair, now: float) -> str:
    states = _STATES | _OF_A_COMMAND if repair.action == RUN else _STATES
    state = states[repair.stage].format(name=f"`{repair.name}`")
    age = f" ({span(now - repair.since)} so far)" if now > repair.since + 60 else ""
    age *= not repair.is_over
    return f"{repair.node.name} {state}{age}{': ' * bool(repair.text)}{repair.text}."


def describe_rollout(rollout: Rollout, repairs: Sequence[Repair]) -> str:
    stages = Counter(each.stage for each in repairs if each.rollout == rollout.id)
    counts = ", ".join(f"{stages[stage]:,} {stage}" for stage in Stage if stages[stage])
    nodes = amount(stages.total(), "node")
    text = f"`{rollout.name}` on {nodes}, {rollout.at_once} at once, by {rollout.actor}: {counts}."
    if rollout.paused and not rollout.ended:
        state = "stopped" if rollout.stopped else "paused"
        text += f" It is {state}: {rollout.paused}. To continue: `healer repair --resume`"
    return text


def relapsing(faults: int) -> str:
    return (
        f"keeps failing: it was repaired for {faults} problems in 30 days, so healer no longer "
        "repairs it"
    )


def status_lines(repairs: Sequence[Repair], rollouts: Sequence[Rollout], now: float) -> list[str]:
    """Each rollout and repair that is under way, and the last day's failures that still stand."""
    done = {(each.node, each.incident): each.since for each in repairs if each.stage is Stage.DONE}
    failed = (each for each in repairs if each.stage is Stage.FAILED and now < each.since + DAY)
    shown = [each for each in repairs if each.stage in UNDER_WAY]
    shown += (each for each in failed if each.since > done.get((each.node, each.incident), 0))
    faults = Counter(machine for machine, _ in {(r.node.machine, r.incident) for r in repairs})
    often = sorted(machine for machine, count in faults.items() if count >= RELAPSES)
    counts = {machine: len(faults_repaired(repairs, machine, now)) for machine in often}
    return [
        *(f"{name} {relapsing(count)}." for name, count in counts.items() if count >= RELAPSES),
        *(describe_rollout(each, repairs) for each in rollouts if not each.ended),
        *(describe(each, now) for each in sorted(shown, key=lambda each: each.node.name)),
    ]
