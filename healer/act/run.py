"""`run`: a site's own command, with the finding as JSON on its standard input."""

import os
import shlex

from healer.act.base import look, same
from healer.act.recovery import DaemonCure
from healer.condor.tools import run_program
from healer.decide.rules import Aim
from healer.model.decisions import Move
from healer.model.findings import Finding, Party
from healer.model.history import Hold
from healer.model.situation import Situation
from healer.present import json as as_json


class Run(DaemonCure):
    name = "run"
    step_keys = ("command", "timeout")
    takes_time = True

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim:
        return Aim(party, f"{finding.kind} {party.type} {party.name}")

    def command(self, move: Move, situation: Situation) -> str:
        return shlex.join(move.step.command)

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return []

    def recheck(self, move: Move, situation: Situation) -> None:
        target = move.target
        # A site's command may be meant for just the daemon that no longer answers.
        now = look(target, move, situation, direct=target.type == "slot")
        if target.type == "slot":
            same(target.ad, now, "PublicClaimId", "State", "Activity")
        elif now:
            same(target.ad, now, "DaemonStartTime")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        finding = as_json.finding(move.finding, situation.history.incident_id(move.finding))
        finding["target"] = {**as_json.party(move.target), "machine": move.target.machine}
        # healer's own settings may hold the secrets of its receivers.
        env = {name: value for name, value in os.environ.items() if not name.startswith("HEALER_")}
        env.pop("NOTIFY_SOCKET", None)
        run_program(move.step.command, move.step.timeout, env, as_json.dumps(finding))
