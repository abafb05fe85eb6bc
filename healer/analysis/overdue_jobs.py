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
from dataclasses import dataclass, replace

from healer.analysis import vacating
from healer.analysis.disconnected_jobs import SIGNS, is_disconnected, lease_of
from healer.analysis.job_search import JobSearch, LastSearch
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.findings import Memo, Party
from healer.model.jobs import JobStatus, Universe
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Queue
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
_OF_JOBS = (
    *(_BEGAN, "StatsLifetimeStarter", "ResidentSetSize", "JobLeaseDuration"),
    *(*SIGNS, *vacating.OF_JOBS),
)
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
    since: float  # 0 where nothing dates it, until `found` does
    sign: str  # continues "job 12.0 ..."


class OverdueJobs(JobSearch):
    memory = Remembered("overdue-jobs", LastSearch)
    slots_asked = 'Activity != "Idle"', ("ResidentSetSize", *vacating.OF_SLOTS)

    def questions(self, schedd: Ad, queue: Queue, is_due: bool) -> Iterator[Probe]:
        empty = self.snapshot.view(_without_processes).get(schedd.name, [])[:_MOST_JOBS]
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
        yield from dict.fromkeys(_schedd_knobs(schedd) for schedd, _ in self.suspects)

    def found(self) -> tuple[list[Overdue], Memo]:
        """The oldest first, and what the next pass needs to date them."""
        snapshot, found = self.snapshot, []
        before, first_seen = _FIRST_SEEN.recall(snapshot), dict[str, float]()
        for schedd, job in self.suspects:
            key, node, slot = f"{schedd.label} {job.job_id}", self.startd(job), self.slot(job)
            knobs = snapshot.record(_schedd_knobs(schedd)) | snapshot.record(_node_knobs(node))
            case = _JobOnSlot(snapshot.time, schedd, job, node, slot or Ad(), Ad(knobs))
            if node and slot is None:
                first_seen.update({key: before[key]} if key in before else {})
            elif overdue := case.overdue():
                since = overdue.since or first_seen.setdefault(key, before.get(key, snapshot.time))
                # Shadows wait for their schedd, and starters for their shadows.
                outages = snapshot.once(Timeline).outages(Party.daemon("schedd", schedd))
                since = max([since, *(outage.ended for outage in outages)])
                if snapshot.time - since >= STEP_SECONDS:
                    found.append(replace(overdue, since=since))
        return sorted(found, key=lambda job: job.since), _FIRST_SEEN.keep(first_seen)


def _without_processes(slots: tuple[Ad, ...]) -> dict[str, list[str]]:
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


@dataclass(frozen=True)
class _JobOnSlot:
    """One job, with its slot as the startd has just shown it."""

    now: float
    schedd: Ad
    job: Ad
    node: Ad
    slot: Ad
    knobs: Ad

    def overdue(self) -> Overdue | None:
        if is_disconnected(self.job):
            return self._disconnected()
        return self._leaving() if self.job.count("JobStatus") in _LEAVING else self._running()

    def _leaving(self) -> Overdue | None:
        state = _LEAVING[JobStatus(int(self.job.count("JobStatus")))]
        since = self._moment("EnteredCurrentStatus")
        age = self.now - since
        was = f"{'ended' if state == 'ended' else f'was {state}'} {span(age)} ago"
        if not self.job.text("RemoteHost"):
            return self._overdue(state, "", since, f"{was}, and has no slot")
        if not self.slot:
            # A shadow that cannot reach its starter sleeps until the job's lease is over.
            if not self.node and age <= self._lease:
                return None
            sure = age > self._lease
            return self._overdue(
                state, SHADOW, since if sure else 0, f"{was}; its shadow has not exited"
            )
        if not (stopping := vacating.stopping_for(self.slot)):
            if self.knobs.text(_STOP_DELAY) not in ("", "0") and age <= self._lease:
                return None  # the schedd stops its jobs a few at a time
            return self._overdue(state, SHADOW, since, f"{was}, and its node has not been told")
        # A job may take its time to obey, and HTCondor kills it afterwards.
        is_late = min(age, stopping) > vacating.time_granted(self.slot, self.job) + 2 * STEP_SECONDS
        first_report = self._moment(_BEGAN) + timer(_FIRST_REPORT, self.knobs) + STEP_SECONDS
        is_mute = not self.slot.count("NumPids") and not self._has_reported
        if is_late or (is_mute and self.now > first_report):
            return self._overdue(state, STARTER, since, f"{was}, and its starter does not stop it")
        return None

    def _disconnected(self) -> Overdue | None:
        """Nothing hangs, so this is for `disconnected_jobs.py`, unless a slot can be freed."""
        if not self.slot or self.job.count("JobStatus") != JobStatus.REMOVED:
            return None
        since = self._moment("EnteredCurrentStatus")
        sign = f"was removed {span(self.now - since)} ago, and its shadow cannot reach its starter"
        return self._overdue("removed", EITHER, since, sign)

    def _running(self) -> Overdue | None:
        began = self._moment(_BEGAN)
        if self.slot and self.slot.get("NumPids") == 0:
            return self._without_processes(began)
        if "ResidentSetSize" in self.job and "StatsLifetimeStarter" not in self.job:
            return None  # this kind of starter does not date its reports
        heard = max(began + self.job.count("StatsLifetimeStarter"), self._moment("ShadowBday"))
        due = heard + _between_reports(self.knobs) + (0 if self.slot else self._lease)
        sign = f"is shown as running, and the queue has had no report for {span(self.now - heard)}"
        culprit = EITHER if self.slot else SHADOW
        return (
            None if self.now < due else self._overdue("silent", culprit, due - STEP_SECONDS, sign)
        )

    def _without_processes(self, began: float) -> Overdue | None:
        cleaning = self.slot.get("Activity") == "Cleaning"
        if cleaning or self._has_reported:
            ended = self.slot.count("EnteredCurrentActivity") - self.node.skew if cleaning else 0
            return self._overdue("ended", SHADOW, ended, "has ended, and is still shown as running")
        if "ResidentSetSize" in self.slot:  # from this run, which has then ended, or from the last
            return self._overdue("silent", EITHER, 0, "has no process, and is shown as running")
        due = began + timer(_FIRST_REPORT, self.knobs)
        culprit = STARTER if self.now > due + SHADOW_TIMEOUT_SECONDS + STEP_SECONDS else EITHER
        sign = f"began {span(self.now - began)} ago, and its starter has yet to report on it"
        return self._overdue("silent", culprit, due, sign)

    @property
    def _has_reported(self) -> bool:
        """23.x publishes no JobPid, and a job that has run before brings its size with it."""
        first_run = self.job.count("NumShadowStarts") <= 1
        return "JobPid" in self.slot or (first_run and "ResidentSetSize" in self.slot)

    @property
    def _lease(self) -> float:
        return lease_of(self.job) + 2 * STEP_SECONDS

    def _moment(self, attribute: str) -> float:
        return self.job.count(attribute) - self.schedd.skew

    def _overdue(self, state: str, culprit: str, since: float, sign: str) -> Overdue:
        if self.slot and state == "removed":
            granted = vacating.time_granted(self.slot, self.job)
            self.slot[vacating.KILL_DUE] = self._moment("EnteredCurrentStatus") + granted
        return Overdue(self.schedd, self.job, self.slot, state, culprit, since, sign)
