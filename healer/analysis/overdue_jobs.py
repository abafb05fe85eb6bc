"""Jobs whose shadow or starter has stopped doing its part, and which of the two it is.

Neither process can be asked, and the schedd renews a job's lease even behind a hung shadow. So this
goes by what the two fail to do:

- A job that was removed or held still has its slot. If the startd has been told to stop it, the
  starter is slow; if not, the shadow is.
- The starter reports no process of a job that has begun and transfers nothing. Either the job has
  ended and the shadow does not take the result, or the starter's first report never came.
- The starter's reports, which the shadow copies to the queue, have stopped.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from healer.analysis import vacating
from healer.analysis.job_search import OF_CONNECTION, JobSearch, LastSearch, Suspect
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.findings import Memo, Party
from healer.model.jobs import JobStatus, Universe
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Queue, Snapshot
from healer.model.timers import timer
from healer.model.words import span
from healer.parties.thresholds import SHADOW_TIMEOUT_SECONDS, SLOTLESS_EXIT_SECONDS, STEP_SECONDS
from healer.parties.timeline import Timeline

SHADOW, STARTER, EITHER = "shadow", "starter", "shadow or starter"

_FIRST_SEEN = Remembered("overdue-jobs.since", dict[str, float])  # of those that nothing dates
_MOST_JOBS = 200  # of one schedd
_QUEUE_UPDATES, _STOP_DELAY = "SHADOW_QUEUE_UPDATE_INTERVAL", "JOB_STOP_DELAY"
_REPORTS, _FIRST_REPORT = "STARTER_UPDATE_INTERVAL", "STARTER_INITIAL_UPDATE_INTERVAL"
_BEGAN = "JobCurrentStartExecutingDate"
_OF_JOBS = (_BEGAN, "StatsLifetimeStarter", "ResidentSetSize", *OF_CONNECTION, *vacating.OF_JOBS)
_EXECUTING = (
    f"JobStatus == {JobStatus.RUNNING} && JobUniverse == {Universe.VANILLA}"
    f" && {_BEGAN} >= JobCurrentStartDate && InteractiveJob =!= true"
    " && TransferringInput =!= true && TransferringOutput =!= true"
)
_LEAVING = {JobStatus.REMOVED: "removed", JobStatus.HELD: "held", JobStatus.COMPLETED: "ended"}


@dataclass(frozen=True, slots=True)
class Overdue:
    schedd: Ad
    job: Ad
    slot: Ad  # empty if it has none that healer can see
    state: str  # "removed", "held", "ended" or "silent"
    culprit: str
    since: float
    sign: str  # continues "job 12.0 ..."


_Judgement = tuple[str, str, float, str] | None  # as `Overdue`; `since` is 0 if nothing dates it


class OverdueJobs(JobSearch):
    memory = Remembered("overdue-jobs", LastSearch)
    slots_asked = 'Activity != "Idle"', ("ResidentSetSize", *vacating.OF_SLOTS)

    def questions(self, schedd: Ad, queue: Queue, is_due: bool) -> Iterator[Probe]:
        empty = self.snapshot.view(_slots_without_processes).get(schedd.name, [])[:_MOST_JOBS]
        now, constraints = int(queue.time), []
        if queue.removed or empty or (is_due and (queue.running or queue.held)):
            constraints.append(_with_slots(self.snapshot.knobs, now, empty))
        if queue.removed:
            constraints.append(
                f"JobStatus == {JobStatus.REMOVED} && RemoteHost =?= undefined"
                f" && EnteredCurrentStatus < {now - SLOTLESS_EXIT_SECONDS}"
                " && LeaveJobInQueue =!= true"
            )
        return (Probe(Ask.JOBS, schedd.address, each, _OF_JOBS, _MOST_JOBS) for each in constraints)

    def follow_ups(self) -> Iterator[Probe]:
        yield from super().follow_ups()
        yield from map(_node_knobs, self.startds)
        yield from dict.fromkeys(_schedd_knobs(each.schedd) for each in self.suspects)

    def found(self) -> tuple[list[Overdue], Memo]:
        """The oldest first, and what the next pass needs to date them."""
        snapshot, found = self.snapshot, []
        before, first_seen = _FIRST_SEEN.recall(snapshot), dict[str, float]()
        for it in self.suspects:
            key = f"{it.schedd.label} {it.job.job_id}"
            if it.startd and not it.answered:
                first_seen.update({key: before[key]} if key in before else {})
            elif judgement := _judge(it, snapshot):
                state, culprit, since, sign = judgement
                since = since or first_seen.setdefault(key, before.get(key, snapshot.time))
                # Shadows wait for their schedd, and starters for their shadows.
                outages = snapshot.once(Timeline).outages(Party.daemon("schedd", it.schedd))
                since = max([since, *(outage.ended for outage in outages)])
                if it.slot and state == "removed":
                    granted = vacating.time_granted(it.slot, it.job)
                    it.slot[vacating.KILL_DUE] = it.moment("EnteredCurrentStatus") + granted
                if snapshot.time - since >= STEP_SECONDS:
                    found.append(Overdue(it.schedd, it.job, it.slot, state, culprit, since, sign))
        return sorted(found, key=lambda job: job.since), _FIRST_SEEN.keep(first_seen)


def _slots_without_processes(slots: tuple[Ad, ...]) -> dict[str, list[str]]:
    """By schedd, the slots whose starter reports no process although it has had the time."""
    found: dict[str, list[str]] = {}
    for slot in slots:
        if slot.get("NumPids") == 0 and slot.get("Activity") in ("Busy", "Cleaning"):
            found.setdefault(slot.text("RemoteScheddName"), []).append(slot.name)
    return found


def _with_slots(knobs: Ad, now: int, slots: list[str]) -> str:
    reported = int(now - _between_reports(knobs))
    unheard = (
        f"ShadowBday < {reported} && {_BEGAN} + (StatsLifetimeStarter ?: 0) < {reported}"
        " && (StatsLifetimeStarter =!= undefined || ResidentSetSize =?= undefined)"
    )
    suspect = f"({unheard}) || {one_of('RemoteHost', slots)}" if slots else unheard
    leaving = f"JobStatus >= {JobStatus.REMOVED} && JobStatus <= {JobStatus.HELD}"
    return (
        f"RemoteHost =!= undefined && (({leaving} && EnteredCurrentStatus < {now - STEP_SECONDS})"
        f" || (({suspect}) && {_EXECUTING}))"
    )


def _between_reports(knobs: Ad) -> float:
    """The oldest that the starter's last report in the queue can be, if all is well."""
    return timer(_QUEUE_UPDATES, knobs) + 1.2 * timer(_REPORTS, knobs) + STEP_SECONDS


def _node_knobs(node: Ad) -> Probe:
    return Probe(Ask.KNOBS, node.address, names=(_REPORTS, _FIRST_REPORT))


def _schedd_knobs(schedd: Ad) -> Probe:
    return Probe(Ask.KNOBS, schedd.address, names=(_QUEUE_UPDATES, _STOP_DELAY))


def _judge(it: Suspect, snapshot: Snapshot) -> _Judgement:
    now, status = snapshot.time, it.job.count("JobStatus")
    knobs = Ad(snapshot.record(_schedd_knobs(it.schedd)) | snapshot.record(_node_knobs(it.startd)))
    if it.is_disconnected:
        return _disconnected(it, now) if it.slot and status == JobStatus.REMOVED else None
    if status in _LEAVING:
        return _leaving(it, _LEAVING[JobStatus(int(status))], now, knobs)
    if it.slot.get("NumPids") == 0:
        return _without_processes(it, now, knobs)
    return _unreported(it, now, knobs)


def _disconnected(it: Suspect, now: float) -> _Judgement:
    """Nothing hangs, so such jobs are for `jobs-disconnecting`, unless a slot can be freed."""
    since = it.moment("EnteredCurrentStatus")
    sign = f"was removed {span(now - since)} ago, and its shadow cannot reach its starter"
    return "removed", EITHER, since, sign


def _leaving(it: Suspect, state: str, now: float, knobs: Ad) -> _Judgement:
    since = it.moment("EnteredCurrentStatus")
    age = now - since
    was = f"{'ended' if state == 'ended' else f'was {state}'} {span(age)} ago"
    in_lease = age <= it.lease + 2 * STEP_SECONDS
    if not it.job.text("RemoteHost"):
        return state, "", since, f"{was}, and has no slot"
    if not it.slot:
        if in_lease and not it.startd:
            return None  # a shadow that cannot reach its starter sleeps until the lease is over
        return state, SHADOW, 0 if in_lease else since, f"{was}; its shadow has not exited"
    if not (stopping := vacating.stopping_for(it.slot)):
        if in_lease and knobs.text(_STOP_DELAY) not in ("", "0"):
            return None  # the schedd stops its jobs a few at a time
        return state, SHADOW, since, f"{was}, and its node has not been told"
    # A job may take its time to obey, and HTCondor kills it afterwards.
    is_late = min(age, stopping) > vacating.time_granted(it.slot, it.job) + 2 * STEP_SECONDS
    first_report = it.moment(_BEGAN) + timer(_FIRST_REPORT, knobs) + STEP_SECONDS
    is_mute = not it.slot.count("NumPids") and not _has_reported(it)
    if is_late or (is_mute and now > first_report):
        return state, STARTER, since, f"{was}, and its starter does not stop it"
    return None


def _without_processes(it: Suspect, now: float, knobs: Ad) -> _Judgement:
    began, cleaning = it.moment(_BEGAN), it.slot.get("Activity") == "Cleaning"
    if cleaning or _has_reported(it):
        ended = it.slot.count("EnteredCurrentActivity") - it.startd.skew if cleaning else 0
        return "ended", SHADOW, ended, "has ended, and is still shown as running"
    if "ResidentSetSize" in it.slot:  # from this run, which has then ended, or from the last
        return "silent", EITHER, 0, "has no process, and is shown as running"
    due = began + timer(_FIRST_REPORT, knobs)
    culprit = STARTER if now > due + SHADOW_TIMEOUT_SECONDS + STEP_SECONDS else EITHER
    sign = f"began {span(now - began)} ago, and its starter has yet to report on it"
    return "silent", culprit, due, sign


def _unreported(it: Suspect, now: float, knobs: Ad) -> _Judgement:
    if "ResidentSetSize" in it.job and "StatsLifetimeStarter" not in it.job:
        return None  # this kind of starter does not date its reports
    heard = max(it.moment(_BEGAN) + it.job.count("StatsLifetimeStarter"), it.moment("ShadowBday"))
    due = heard + _between_reports(knobs) + (0 if it.slot else it.lease + 2 * STEP_SECONDS)
    sign = f"is shown as running, and the queue has had no report for {span(now - heard)}"
    culprit = EITHER if it.slot else SHADOW
    return None if now < due else ("silent", culprit, due - STEP_SECONDS, sign)


def _has_reported(it: Suspect) -> bool:
    """23.x publishes no JobPid, and a job that has run before brings its size with it."""
    first_run = it.job.count("NumShadowStarts") <= 1
    return "JobPid" in it.slot or (first_run and "ResidentSetSize" in it.slot)
