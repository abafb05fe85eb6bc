"""What every action is made of, and the second look that it takes before it sends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from healer import expressions
from healer.condor import collector
from healer.decide import guards
from healer.decide.rules import Rules
from healer.model.ad import Ad
from healer.model.attributes import KINDS
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Party
from healer.model.history import Hold
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.store.folder import Folder


class Refused(Exception):
    """The second look says no."""

    def __init__(self, reason: Reason, text: str, risks: tuple[str, ...] = ()) -> None:
        super().__init__(text)
        self.block = Block(reason, text, risks=risks)


class Gone(Exception):
    """There is nothing to undo a hold on."""


@dataclass(frozen=True)
class Readiness:
    """What `doctor` says of the pool's fitness for one action."""

    text: str
    fix: str = ""  # empty when all is well
    hosts: tuple[str, ...] = ()
    broken: bool = False  # it has been set up and does not work. Otherwise a fix means "off"


class Action(Rules):
    """Its rules, and the half of it that talks to the pool.

    `precheck`, `recheck`, `send`, `amend`, `undo` and `readiness` run in a worker.
    """

    sent_to: tuple[str, ...] = ()  # the kinds of daemon that must grant healer ADMINISTRATOR
    tools: tuple[str, ...] = ()  # the programs of HTCondor's that it runs
    in_background = False  # it starts a program, which leaves its result in the state folder
    takes_time = False  # `send` starts a program, which has the step's `timeout` to finish

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        """The addresses that must grant healer ADMINISTRATOR."""
        return [move.target.ad.address]

    def precheck(self, move: Move, situation: Situation) -> None:
        """The part of the recheck that is not about the target, and may take its time."""

    def recheck(self, move: Move, situation: Situation) -> None:
        """Raise Refused unless it is still the same claim or process, in the same state."""
        raise NotImplementedError

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        """The command, once. `hold` is what `hold` gave for this move."""
        raise NotImplementedError

    def launch(self, move: Move, situation: Situation, folder: Folder) -> None:
        """In place of `send`, for an action that goes on `in_background`."""
        raise NotImplementedError

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold | None:
        """What healer will have to take back. It is on disk before anything is sent."""
        return None

    def undo(self, hold: Hold, situation: Situation) -> None:
        """Take a hold back. Raise Gone if its target is no more."""
        raise NotImplementedError

    def amend(self, hold: Hold, situation: Situation) -> None:
        """Make the pool show a hold as `amended` has changed it."""
        raise NotImplementedError

    def by_hand(self, node: Party, now: float) -> Hold | None:
        """For `healer undo`: a hold for this action's mark on a node, whoever made it."""
        return None

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        return []

    # For proven moves, which go in batches.

    def disproved(self, moves: Sequence[Move], timeout: float) -> Mapping[tuple[str, str], Block]:
        """Before a batch: the moves whose proof no longer holds, by `Move.key`."""
        return {}

    def harm_done(
        self, moves: Sequence[Move], since: float, timeout: float
    ) -> Mapping[tuple[str, str], str]:
        """After a batch: the moves that cost a job something after all, and what."""
        return {}


def unfit(text: str) -> Block:
    return Block(Reason.NOT_APPLICABLE, text)


_ANSWER_FOR_THEMSELVES = ("slot", "startd", "schedd")


def look(
    party: Party,
    move: Move,
    situation: Situation,
    *,
    direct: bool = True,
    also: tuple[str, ...] = (),
) -> Ad:
    """The party's ad as it is now, judged again by the policy; empty if it has none.

    Only a startd and a schedd serve their own ads. For the others, and for a daemon that is known
    not to answer, the collector's is the newest there is.
    """
    if party.type not in KINDS or not party.ad.name:
        return Ad()
    kind, policy = KINDS[party.type], move.policy
    wanted = kind.names + also + expressions.named_by([policy])
    source = party.ad.address if direct and party.type in _ANSWER_FOR_THEMSELVES else situation.pool
    named = f"Name == {expressions.quote(party.ad.name)}"
    found = collector.query(source, kind.query, wanted, named)
    ad = next((ad for ad in found if (ad.name, ad.machine) == (party.ad.name, party.machine)), Ad())
    if block := guards.opts_out(ad):
        raise Refused(block.reason, block.text)
    if ad and party == move.chosen_for:
        if block := guards.excepted(policy, ad, situation.time):
            raise Refused(block.reason, block.text)
        if policy.where and not _still_selected(policy.where, ad, party, situation):
            raise Refused(Reason.CHANGED, "the policy's `where` no longer holds")
    return ad


def _still_selected(where: str, ad: Ad, party: Party, situation: Situation) -> bool:
    # A daemon's own ad lacks what the collector adds, such as LastHeardFrom.
    added = {name: party.ad[name] for name in ("LastHeardFrom",) if name in party.ad}
    return expressions.evaluate(where, Ad({**added, **ad}), situation.time) is True


def same(before: Ad, now: Ad, *names: str) -> None:
    """Raise Refused if one of these attributes, where it was known, has changed."""
    if not now:
        raise Refused(Reason.CHANGED, f"{before.name} is gone")
    for name in names:
        changed = name in before and now.get(name) != before[name]
        if changed and name == "DaemonStartTime":
            # The collector's copy is stamped at the first update. A daemon's own is a little
            # earlier, and a 23.x startd has none.
            changed = now.count(name) > before.count(name) + 1
        if changed:
            raise Refused(Reason.CHANGED, f"its {name} has changed since it was seen")
