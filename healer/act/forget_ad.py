"""`forget-ad`: take a dead startd's ads out of the collector, so that no job is matched to them.

The command carries its own guard: the collector drops only unclaimed slots that have not been heard
from since healer saw them. If the startd lives after all, its next update brings them back.
"""

import shlex

from healer.act.base import Action, Readiness, look, same, unfit
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.decide.situation import slots_of
from healer.detect.dead_ads import RIGHT
from healer.expressions import quote
from healer.model.decisions import Block, Move
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot

_ONE_UPDATE = 2  # seconds over which the slots of one update arrive


def _constraint(node: Party) -> str:
    heard = int(node.ad.count("LastHeardFrom")) + _ONE_UPDATE
    return (
        f"MyAddress =?= {quote(node.ad.address)} && LastHeardFrom <= {heard}"
        ' && State =?= "Unclaimed"'
    )


class ForgetAd(Action):
    name = "forget-ad"
    promise = "no running job is touched"
    reaches_node = False
    mends = False

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if finding.cause != "dead-ad" or not party.ad.address:
            return unfit("it applies to the ad of a startd that is gone")
        return Aim(party, f"{party.name} {party.ad.count('LastHeardFrom'):.0f}")

    def command(self, move: Move, situation: Situation) -> str:
        ad = (
            'MyType = "Query"',
            'TargetType = "Machine"',
            f"Requirements = {_constraint(move.target)}",
        )
        return f"printf '%s\\n' {shlex.join(ad)} | condor_advertise INVALIDATE_STARTD_ADS -"

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return []

    def recheck(self, move: Move, situation: Situation) -> None:
        now = look(move.target, move, situation, direct=False)
        same(move.target.ad, now, "LastHeardFrom", "MyAddress", "State")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        commands.forget_slots(situation.pool, _constraint(move.target))

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        heard = attempt.target.ad.count("LastHeardFrom")
        left = [s for s in slots_of(attempt.target, snapshot) if s.count("LastHeardFrom") <= heard]
        return snapshot.time if snapshot.was_read("collector") and not left else None

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        """Lacking this right is no fault."""
        if probes.ask(Probe(Ask.RIGHT, snapshot.answering[0], names=(RIGHT,)))[0].flag("Granted"):
            return [Readiness("healer may remove a dead startd's ads from the collector.")]
        gain = "jobs are matched to it until its ads expire"
        text = f"healer may not remove a dead node's ads (it lacks {RIGHT}), so {gain}."
        return [Readiness(text, "On this host, run as root: `healer setup --role manager --arm`.")]
