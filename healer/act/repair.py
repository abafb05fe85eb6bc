"""`repair`: run one of a node's own named repairs, once the node is closed and empty.

This module says whether a repair may start, and starts it. `repair_cycle` follows it from there.
"""

import shlex
from collections.abc import Iterator, Sequence

from healer.act.base import Readiness, look, same, unfit
from healer.act.mending import Mending
from healer.condor import repairs as channel
from healer.decide import repair_stages
from healer.decide.rules import Aim
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Hold
from healer.model.policies import Step
from healer.model.probes import Ask, Probe
from healer.model.repairs import Stage, names_in
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

AT_A_TIME = 5  # nodes that healer repairs by itself
_MOST_LOST = 2  # nodes that have not come back, after which it repairs no more
_SERVICES = ("schedd", "collector", "negotiator")


def has_repairs(master: Ad) -> bool:
    return bool(names_in(master.text("HealerRepairs")))


def master_of(party: Party, situation: Situation) -> Party | None:
    """The master on that host which has repairs."""
    masters = situation.host(party).every("master")
    return next((each for each in masters if has_repairs(each.ad)), None)


def offered(party: Party, situation: Situation, attribute: str = "HealerRepairs") -> list[str]:
    master = master_of(party, situation)
    return names_in(master.ad.text(attribute)) if master else []


def state_probe(party: Party, situation: Situation) -> Iterator[Probe]:
    if master := master_of(party, situation):
        yield Probe(Ask.REPAIRS, master.ad.address)


def node_state(party: Party, situation: Situation) -> Ad:
    """The node's own record of its last repair and checks; empty if it was not read."""
    return next(map(situation.record, state_probe(party, situation)), Ad())


class Repair(Mending):
    name = "repair"
    promise = "no running job is touched"
    step_keys = ("with", "timeout")
    own_bound = True  # or the repairs of one node would use up the budget for closing another
    usual_timeout = 1200

    def is_offered(self, step: Step, party: Party, situation: Situation) -> bool:
        """A node that is restarting has no ads, and its repair goes on all the same."""
        return step.repair in offered(party, situation) or any(
            (each.name, each.node.machine) == (step.repair, party.machine) and not each.is_over
            for each in situation.history.repairs
        )

    def needs_empty(self, move: Move, situation: Situation) -> bool:
        return move.step.repair not in offered(move.target, situation, "HealerRepairsBesideJobs")

    def closes(self, step: Step) -> bool:
        return True

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        parties = finding.targets or (finding.subject,)
        if asked := [probe for party in parties for probe in state_probe(party, situation)]:
            yield from (*asked, *self.closing_questions(finding, situation))

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        host = situation.host(party)
        node = host.daemon("startd") if party.type == "host" else host.startd_of(party)
        node = node or (party if party.type == "startd" else None)
        return (
            Aim(node, f"startd {node.name}") if node else unfit("this problem is not on one node")
        )

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        host = situation.host(move.target)
        state = node_state(move.target, situation)
        if not state or not host.every("startd"):
            text = "the node's startd is gone, or healer lacks ADMINISTRATOR access to its master"
            yield Block(Reason.NO_RECHECK, text)
        elif not move.order and (why := repair_stages.unconfirmed(move, state)):
            yield Block(Reason.UNCONFIRMED, why)
        services = [kind for kind in _SERVICES if host.every(kind)]
        if services and self.needs_empty(move, situation):
            text = f"the host also runs a {services[0]}, which `{move.step.repair}` could disturb"
            yield Block(Reason.HARM, text)
        yield from () if move.order else _too_many(situation, planned)
        yield from super().objections(move, situation, planned)

    def command(self, move: Move, situation: Situation) -> str:
        return shlex.join(["healer", "repair", move.target.name, "--with", move.step.repair])

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return [probe.address for probe in state_probe(move.target, situation)]

    def recheck(self, move: Move, situation: Situation) -> None:
        same(move.target.ad, look(move.target, move, situation), "DaemonStartTime")
        self.recheck_empty(move, situation)

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        (master,) = self.receivers(move, situation)
        channel.start(master, move.step.repair)

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        having = [names for ad in snapshot.masters if (names := names_in(ad.text("HealerRepairs")))]
        if not having:
            fix = (
                "On each node, run `healer setup --role node --arm` as root, add "
                "`HEALER_REPAIRS = clean-scratch, restart-condor, reboot` to its HTCondor "
                "configuration, and run `condor_reconfig`."
            )
            return [
                Readiness(
                    "healer may not repair any node, for example by cleaning its scratch disk "
                    "or rebooting it.",
                    fix,
                )
            ]
        known = some(sorted({name for each in having for name in each}), 8)
        return [Readiness(f"Repairs are set up on {amount(len(having), 'node')}: {known}.")]


def _too_many(situation: Situation, planned: Sequence[Move]) -> Iterator[Block]:
    own = [each for each in situation.history.repairs if each.action == Repair.name]
    lost = sorted(each.node.name for each in own if each.stage is Stage.NOT_BACK)
    if len(lost) >= _MOST_LOST:
        yield Block(Reason.HOST_LOST, f"{some(lost)} have not come back from their repairs")
    running = sum(each.stage is Stage.REPAIRING and not each.rollout for each in own)
    if running + len(planned) >= AT_A_TIME:
        yield Block(Reason.ONE_AT_A_TIME, f"{AT_A_TIME} nodes are being repaired")
