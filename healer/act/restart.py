"""`restart`: restart one daemon, or start a dead one, through its master.

A master's own Restart takes down every daemon on the host, so healer sends Off and then On. The On
is a debt: it is on disk before the Off leaves, and is sent past every guard and crash.
"""

import shlex
from collections.abc import Iterator, Sequence

from healer.act.base import Refused, look, same, unfit
from healer.act.nudge import live_negotiators
from healer.act.reconfig import drift_of, seen_drift
from healer.act.recovery import DaemonCure
from healer.condor import commands, probes
from healer.condor.workers import CallError
from healer.decide.rules import Aim
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation
from healer.model.words import some


def _master(daemon: Party, situation: Situation) -> str:
    master = situation.host(daemon).daemon("master")
    return master.ad.address if master else daemon.ad.text("HealerMaster")


class Restart(DaemonCure):
    name = "restart"

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        aim = self.aim(finding, finding.subject, situation)
        if isinstance(aim, Aim) and aim.target.type == "negotiator" and not finding.not_running:
            yield from [drift_of(aim.target)] if situation.host(aim.target).local else ()

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        daemon = finding.subject
        if finding.kind is Kind.IDLE_WITH_MATCHES:
            negotiators = live_negotiators(situation)
            if len(negotiators) != 1:
                return unfit("the pool has no single negotiator")
            daemon = negotiators[0]
        if daemon.type not in ("negotiator", "schedd", "startd", "collector"):
            return unfit("the subject is no daemon that a master runs")
        if daemon.type == "negotiator" and situation.under_had:
            return unfit("condor_had starts and stops the negotiator")
        if not _master(daemon, situation):
            return unfit(f"the collector knows no master on {daemon.machine}")
        if sum(other.type == daemon.type for other in situation.host(daemon).daemons) > 1:
            return unfit(f"{daemon.machine} runs several, and their local names are unknown")
        return Aim(daemon, f"{daemon.type} {daemon.name}")

    def guard(self, move: Move, situation: Situation, planned: Sequence[Move]) -> Block | None:
        if move.approved:
            return None
        if move.target.type != "negotiator":
            return Block(Reason.NEEDS_APPROVAL, "only the negotiator is restarted without approval")
        # A new process reads the files, and a negotiator can be told to preempt running jobs.
        drift = seen_drift(move.target, situation)
        if broken := drift.text("Broken"):
            return Block(Reason.CONFIG_BROKEN, f"the files do not parse: {broken}")
        if evicting := [name for name in drift.texts("Knobs") if "PREEMPTION" in name]:
            return Block(Reason.NEEDS_APPROVAL, f"it would also change {some(evicting)}")
        return None

    def command(self, move: Move, situation: Situation) -> str:
        daemon = move.target
        if move.finding.not_running:
            return shlex.join(["condor_on", "-name", daemon.machine, "-daemon", daemon.type])
        started = f"DaemonStartTime == {daemon.ad.count('DaemonStartTime'):.0f}"
        which = f"Machine == {quote(daemon.machine)} && {started}"
        return shlex.join(["condor_restart", "-fast", f"-{daemon.type}", "-constraint", which])

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return [_master(move.target, situation)]

    def recheck(self, move: Move, situation: Situation) -> None:
        daemon = move.target
        if move.chosen_for != daemon:
            look(move.chosen_for, move, situation, direct=False)
        # What needs a restart may not answer, and a master serves no ad.
        now = look(daemon, move, situation, direct=False)
        if now:
            same(daemon.ad, now, "DaemonStartTime")
        if move.finding.not_running and daemon.ad.address:
            try:
                probes.ask(Probe(Ask.PING, daemon.ad.address))
            except CallError:
                return
            raise Refused(Reason.CHANGED, "it answers again")

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold | None:
        if move.finding.not_running:
            return None
        daemon = move.target
        ad = Ad(Machine=daemon.machine, HealerMaster=_master(daemon, situation))
        return Hold(self.name, Party(daemon.type, daemon.name, ad), incident, now, 0, "off")

    def send(self, move: Move, situation: Situation) -> None:
        master, daemon = _master(move.target, situation), move.target.type.upper()
        if move.finding.not_running:
            commands.switch_on(master, daemon)
        else:
            commands.switch_off(master, daemon)

    def undo(self, hold: Hold, situation: Situation) -> None:
        master = _master(hold.target, situation)
        commands.authorized(master)
        commands.switch_on(master, hold.target.type.upper())
