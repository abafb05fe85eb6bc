"""The time that HTCondor grants a job to save its state, once it is removed or held.

The startd sends the job a soft signal, waits, and then kills it. A job may ask for longer than the
node's `MachineMaxVacateTime`, and gets that as far as its retirement time reaches.
"""

from healer.model.ad import Ad
from healer.model.words import DAY

OF_JOBS = ("JobMaxVacateTime", "KillSigTimeout")  # the times that a job asks for
OF_SLOTS = (
    *("TotalJobRunTime", "TotalJobSuspendTime", "JobPid"),
    *("MachineMaxVacateTime", "RetirementTimeRemaining"),
)
KILL_DUE = "HealerKillDue"  # on a slot: when HTCondor would have killed its removed job


def time_granted(slot: Ad, job: Ad) -> float:
    offered = slot.number("MachineMaxVacateTime")
    if offered is None:  # it depends on the job, and only the startd knows the result
        return DAY
    wished = max(map(job.count, OF_JOBS))
    retirement = slot.number("RetirementTimeRemaining")
    return max(offered, wished if retirement is None else min(wished, retirement))


def stopping_for(slot: Ad) -> float:
    """Seconds since the startd told the job to stop, or 0: it then stops counting the run time."""
    counted = sum(map(slot.count, ("JobStart", "TotalJobRunTime", "TotalJobSuspendTime")))
    seconds = slot.count("MyCurrentTime") - counted
    return seconds if seconds > 5 else 0
