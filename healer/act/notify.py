"""`notify`: tell a person. The ledger queues the notice; nothing is sent to the pool."""

from healer.act.base import Action
from healer.decide.rules import Aim
from healer.model.findings import Finding, Party
from healer.model.policies import NOTIFY
from healer.model.situation import Situation


class Notify(Action):
    name = NOTIFY

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim:
        return Aim(finding.subject, situation.history.incident_id(finding))
