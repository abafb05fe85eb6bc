"""Taking healer's own changes back, at once or step by step.

No guard blocks an undo, and neither does a state folder that cannot be written: leaving a node
closed or a daemon off is never the safer course. So the command goes first, and the record after.
"""

import time
from collections.abc import Sequence
from functools import partial

from healer import log
from healer.act import ACTIONS
from healer.act.base import Gone
from healer.condor import config, workers
from healer.model.history import Amendment, Hold, Undone
from healer.model.situation import Situation
from healer.model.words import printable


def take_back(holds: Sequence[Hold], situation: Situation, timeout: float) -> list[Undone]:
    tasks = {hold: partial(_undo, hold, situation) for hold in holds}
    return [
        Undone(hold, failure=result.text) if isinstance(result, workers.Failed) else result
        for hold, result in workers.run_all(tasks, timeout).items()
    ]


def amend(amendments: Sequence[Amendment], situation: Situation, timeout: float) -> None:
    """If one does not arrive, the next pass finds the old mark on its node, and goes by that."""
    holds = (each.hold for each in amendments)
    tasks = {hold: partial(ACTIONS[hold.action].amend, hold, situation) for hold in holds}
    for hold, result in workers.run_all(tasks, timeout).items():
        if isinstance(result, workers.Failed):
            log.error("could not amend", target=printable(hold.target.name), error=result.text)


def switch_on(owed: Sequence[Hold], timeout: float) -> list[Undone]:
    """Send the On of each restart that was cut short. It needs no reading of the pool."""
    if not owed or isinstance(config.load(timeout), workers.Failed):
        return []
    return take_back(owed, Situation(time.time()), timeout)


def _undo(hold: Hold, situation: Situation) -> Undone:
    try:
        ACTIONS[hold.action].undo(hold, situation)
    except Gone as gone:
        return Undone(hold, gone=str(gone))
    return Undone(hold)
