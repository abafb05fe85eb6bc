"""`run`: a site's own command, in the background. It gets the host's name as an argument, and the
finding as JSON on its standard input."""

import os
import re
import shlex
from collections.abc import Iterator

from healer.act.base import look, same, unfit
from healer.act.mending import Mending
from healer.act.quarantine import Quarantine
from healer.act.recovery import DaemonCure
from healer.condor import background
from healer.decide import repairs
from healer.decide.rules import Aim
from healer.model.decisions import Block, Move
from healer.model.findings import Finding, Party
from healer.model.policies import Step
from healer.model.probes import Probe
from healer.model.situation import Situation
from healer.present import json as as_json
from healer.store import runs
from healer.store.folder import Folder

_HOST = "{host}"
_ON_A_HOST = ("host", "startd", "slot", "master", "schedd", "negotiator", "collector")
_OF_A_NODE = ("host", "startd", "slot", "master")
_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]*")


def _arguments(move: Move) -> list[str]:
    command, target = move.step.command, move.target
    host = target.machine if target.type in _ON_A_HOST else ""
    if any(_HOST in word for word in command):
        return [word.replace(_HOST, host) for word in command]
    return [*command, *filter(None, [host])]


class Run(Mending, DaemonCure):
    name = "run"
    step_keys = ("command", "timeout", "when_empty")
    in_background = True

    def needs_empty(self, move: Move, situation: Situation) -> bool:
        """Also where the quarantine before it was refused: a reboot must not take its place."""
        if move.target.type not in _OF_A_NODE:
            return False
        if move.step.when_empty is not None:
            return move.step.when_empty
        before = move.policy.steps[: move.policy.steps.index(move.step)]
        closes = any(step.action == Quarantine.name for step in before)
        return closes or bool(repairs.closures_on(move.target, situation))

    def closes(self, step: Step) -> bool:
        return step.when_empty is True

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        return self.closing_questions(finding, situation)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if party.type in _ON_A_HOST and not _HOST_NAME.fullmatch(party.machine):
            return unfit(f"{party.machine!r} is not a host's name, so no command is given it")
        return Aim(party, f"{finding.kind} {party.type} {party.name}")

    def command(self, move: Move, situation: Situation) -> str:
        return shlex.join(_arguments(move))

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
        self.recheck_empty(move, situation)

    def launch(self, move: Move, situation: Situation, folder: Folder) -> None:
        finding = as_json.finding(move.finding, situation.history.incident_id(move.finding))
        finding["target"] = {**as_json.party(move.target), "machine": move.target.machine}
        # healer's own settings may hold the secrets of its receivers.
        env = {name: value for name, value in os.environ.items() if not name.startswith("HEALER_")}
        env.pop("NOTIFY_SOCKET", None)
        record = repairs.record_of(move, situation)
        assert record
        with runs.files(folder, record.id) as (output, status):
            stdin = as_json.dumps(finding)
            background.start(_arguments(move), move.step.timeout, env, stdin, output, status)
