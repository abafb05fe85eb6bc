"""The actions, one to a file: its aim, its harm, its recheck, its command, its proof, its undo."""

from healer.act.base import Action
from healer.act.canary import Canary
from healer.act.cancel_drain import CancelDrain
from healer.act.fence import FenceOff
from healer.act.forget_ad import ForgetAd
from healer.act.notify import Notify
from healer.act.nudge import Nudge
from healer.act.quarantine import Quarantine
from healer.act.reconfig import Reconfig
from healer.act.release_claim import ReleaseClaim
from healer.act.release_jobs import ReleaseJobs
from healer.act.repair import Repair
from healer.act.restart import Restart
from healer.act.run import Run
from healer.act.vacate import Vacate

ACTIONS: dict[str, Action] = {
    action.name: action
    for action in (
        Nudge(),
        ReleaseClaim(),
        Vacate(),
        Reconfig(),
        Restart(),
        Quarantine(),
        FenceOff(),
        Canary(),
        ReleaseJobs(),
        CancelDrain(),
        ForgetAd(),
        Repair(),
        Run(),
        Notify(),
    )
}
