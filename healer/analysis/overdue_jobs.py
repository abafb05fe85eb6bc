"""Jobs whose shadow or starter has stopped doing its part, and which of the two it is.

Neither process can be asked, and the schedd renews a job's lease even behind a hung shadow. So this
goes by what the two fail to do:

- A job that was removed or held still has its slot. If the startd has been told to stop it, the
  starter is slow; if not, the shadow is.
- The starter reports no process of a job that has begun and transfers nothing. Either the job has
  ended and the shadow does not take the result, or the starter's first report never came.
- The starter's reports, which the shadow copies to the queue, have stopped.

The schedds name such jobs, and then their startds are asked for the slots as they are now.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from healer.analysis import vacating
from healer.analysis.disconnected_jobs import SIGNS, is_disconnected, lease_of
from healer.analysis.searches import Search
from healer.expressions import one_of
from healer.model.ad import NAMESAKE, Ad
from healer.model.findings import Memo, Party
from healer.model.jobs import JobStatus, Universe
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import timer
from healer.model.words import span
from healer.parties.thresholds import SHADOW_TIMEOUT_SECONDS, SLOTLESS_EXIT_SECONDS, STEP_SECONDS
from healer.parties.timeline import Timeline

SHADOW, STARTER, EITHER = "shadow", "starter", "shadow or starter"

_SEARCH = Search("overdue-jobs")
_FIRST_SEEN = Remembered("overdue-jobs.since", dict[str, float])  # of those that nothing dates
_MOST_JOBS, _MOST_NODES = 200, 30  # of one schedd, and of one pass
_QUEUE_UPDATES, _STOP_DELAY = "SHADOW_QUEUE_UPDATE_INTERVAL", "JOB_STOP_DELAY"
_REPORTS, _FIRST_REPORT = "STARTER_UPDATE_INTERVAL", "STARTER_INITIAL_UPDATE_INTERVAL"
_BEGAN = "JobCurrentStartExecutingDate"
_OF_JOBS = (
    *(_BEGAN, "StatsLifetimeStarter", "ResidentSetSize", "JobLeaseDuration"),
    *(*SIGNS, *vacating.OF_JOBS),
)
_OF_SLOTS = ("ResidentSetSize", *vacating.OF_SLOTS)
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
    since: float | None  # None where nothing dates it
    sign: str  # continues "job 12.0 ..."


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for _, probe in _searches(snapshot):
        yield probe


def _searches(snapshot: Snapshot) -> Iterator[tuple[Ad, Probe]]:
    empty = snapshot.view(_without_processes)
    for name, queue in snapshot.queues.items():
        schedd = snapshot.schedd.get(name, Ad())
        slots = empty.get(schedd.name, [])[:_MOST_JOBS]
        constraints, due = [], _SEARCH.is_due(snapshot, name)
        if queue.removed or slots or (due and (queue.running or queue.held)):
            constraints.append(_with_slots(snapshot, int(queue.time), slots))
        if queue.removed:
            constraints.append(
                f"JobStatus == {JobStatus.REMOVED} && RemoteHost =?= undefined"
                f" && EnteredCurrentStatus < {int(queue.time) - SLOTLESS_EXIT_SECONDS}"
                " && LeaveJobInQueue =!= true"
            )
        for constraint in constraints:
            yield schedd, Probe(Ask.JOBS, schedd.address, constraint, _OF_JOBS, _MOST_JOBS)


def _without_processes(slots: tuple[Ad, ...]) -> dict[str, list[str]]:
    """By schedd, the slots whose starter reports no process although it has had the time."""
    found: dict[str, list[str]] = {}
    for slot in slots:
        if slot.get("NumPids") == 0 and slot.get("Activity") in ("Busy", "Cleaning"):
            found.setdefault(slot.text("RemoteScheddName"), []).append(slot.name)
    return found


def _with_slots(snapshot: Snapshot, now: int, slots: list[str]) -> str:
    reported = int(now - _between_reports(snapshot.knobs))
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


def _between_reports(*knobs: Ad) -> float:
    """The oldest that the starter's last report in the queue can be, if all is well."""
    return timer(_QUEUE_UPDATES, *knobs) + 1.2 * timer(_REPORTS, *knobs) + STEP_SECONDS


def _slots_probe(node: Ad) -> Probe:
    return Probe(Ask.SLOTS, node.address, 'Activity != "Idle"', _OF_SLOTS)


def _node_knobs(node: Ad) -> Probe:
    return Probe(Ask.KNOBS, node.address, names=(_REPORTS, _FIRST_REPORT))


def _schedd_knobs(schedd: Ad) -> Probe:
    return Probe(Ask.KNOBS, schedd.address, names=(_QUEUE_UPDATES, _STOP_DELAY))


class OverdueJobs:
    """The answers of one pass."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._before, self._seen = _FIRST_SEEN.recall(snapshot), dict[str, float]()

    def follow_ups(self) -> Iterator[Probe]:
        nodes = (self._node(job) for _, job in self._suspects)
        addresses = {node.address: node for node in nodes if node}
        for node in list(addresses.values())[:_MOST_NODES]:
            yield from (_slots_probe(node), _node_knobs(node))
        yield from dict.fromkeys(_schedd_knobs(schedd) for schedd, _ in self._suspects)

    def found(self) -> Iterator[tuple[Overdue, float]]:
        """Each with the time at which it began."""
        now = self._snapshot.time
        for schedd, job in self._suspects:
            key, node = f"{schedd.label} {job.job_id}", self._node(job)
            if node and self._snapshot.answer(_slots_probe(node)) is None:
                self._seen.update({key: self._before[key]} if key in self._before else {})
            elif overdue := self._judge(schedd, job, node):
                since = overdue.since or self._seen.setdefault(key, self._before.get(key, now))
                # Shadows wait for their schedd, and starters for their shadows.
                outages = self._snapshot.once(Timeline).outages(Party.daemon("schedd", schedd))
                since = max([since, *(outage.ended for outage in outages)])
                if now - since >= STEP_SECONDS:
                    yield overdue, since

    def memos(self) -> Iterator[Memo]:
        """Call it after `found`."""
        yield _SEARCH.memo(self._snapshot, (schedd.label for schedd, _ in self._suspects))
        yield _FIRST_SEEN.keep(self._seen)

    @cached_property
    def _suspects(self) -> list[tuple[Ad, Ad]]:
        return [
            (schedd, job)
            for schedd, probe in _searches(self._snapshot)
            for job in self._snapshot.answer(probe) or ()
        ]

    def _node(self, job: Ad) -> Ad:
        """The first slot of the job's startd; empty if that is gone, or not healer's to ask."""
        slots = self._snapshot.nodes.get(self._snapshot.node_of(job.text("RemoteHost")))
        return slots[0] if slots and not slots[0].foreign else Ad()

    def _judge(self, schedd: Ad, job: Ad, node: Ad) -> Overdue | None:
        snapshot = self._snapshot
        slots = snapshot.answer(_slots_probe(node)) or () if node else ()
        claim = (job.text("PublicClaimId"), job.job_id)
        slot = next((s for s in slots if (s.text("PublicClaimId"), s.text("JobId")) == claim), Ad())
        if slot and NAMESAKE in node:
            slot = Ad({**slot, NAMESAKE: True})
        knobs = (snapshot.record(_schedd_knobs(schedd)), snapshot.record(_node_knobs(node)))
        case = _JobOnSlot(snapshot.time, schedd, job, node, slot, Ad(knobs[0] | knobs[1]))
        if is_disconnected(job):
            return case.disconnected()
        return case.leaving() if job.count("JobStatus") in _LEAVING else case.running()


@dataclass(frozen=True)
class _JobOnSlot:
    """One job, with its slot as the startd has just shown it."""

    now: float
    schedd: Ad
    job: Ad
    node: Ad
    slot: Ad
    knobs: Ad

    def leaving(self) -> Overdue | None:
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
            return self._overdue(state, SHADOW, since if sure else None, f"{was}; its shadow stays")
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

    def disconnected(self) -> Overdue | None:
        """Nothing hangs, so this is for `disconnected_jobs.py`, unless a slot can be freed."""
        if not self.slot or self.job.count("JobStatus") != JobStatus.REMOVED:
            return None
        since = self._moment("EnteredCurrentStatus")
        sign = f"was removed {span(self.now - since)} ago, and its shadow cannot reach its starter"
        return self._overdue("removed", EITHER, since, sign)

    def running(self) -> Overdue | None:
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
            self._overdue("silent", culprit, due - STEP_SECONDS, sign) if self.now >= due else None
        )

    def _without_processes(self, began: float) -> Overdue | None:
        cleaning = self.slot.get("Activity") == "Cleaning"
        if cleaning or self._has_reported:
            ended = self.slot.count("EnteredCurrentActivity") - self.node.skew if cleaning else None
            return self._overdue("ended", SHADOW, ended, "has ended, and is still shown as running")
        if "ResidentSetSize" in self.slot:  # from this run, which has then ended, or from the last
            return self._overdue("silent", EITHER, None, "has no process, and is shown as running")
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

    def _overdue(self, state: str, culprit: str, since: float | None, sign: str) -> Overdue:
        slot = Ad(self.slot)
        if slot and state == "removed":
            granted = vacating.time_granted(slot, self.job)
            slot[vacating.KILL_DUE] = self._moment("EnteredCurrentStatus") + granted
        return Overdue(self.schedd, self.job, slot, state, culprit, since, sign)
