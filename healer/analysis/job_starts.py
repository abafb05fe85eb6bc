"""How the jobs that started on each node ended, as saved logs show it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import zip_longest

from healer.analysis.directory import Directory
from healer.analysis.ends import submitter
from healer.analysis.recurrence import grouped, stream
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.outcomes import End, Fault, Outcome
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

AT_ONCE = 30  # seconds
_STOPPED = (9, 15)  # the signals of a removal or an eviction


class Course(Enum):
    WELL = auto()  # it succeeded, or lived long enough to be at fault itself
    FAILED = auto()  # it ran and failed at once, which may be the job's doing
    UNSTARTED = auto()  # the node did not get as far as running it


@dataclass(frozen=True, slots=True)
class Start:
    machine: str
    time: float  # of its end
    course: Course
    user: str = ""
    cluster: str = ""
    how: str = ""
    lines: tuple[LogEvent, ...] = ()


def busy_probe(startd: Ad) -> Probe:
    """A snapshot leaves out the dynamic slots that are at work."""
    return Probe(Ask.SLOTS, startd.address, 'Activity == "Busy"')


def running_since(snapshot: Snapshot, machine: str) -> list[float]:
    """When each job that is now running on this node began."""
    slots = snapshot.nodes.get(machine, [Ad()])
    busy = snapshot.answer(busy_probe(slots[0])) or slots
    return [ad.count("JobStart") - slots[0].skew for ad in busy if ad.text("Activity") == "Busy"]


def from_logs(snapshot: Snapshot, directory: Directory) -> dict[Outcome, Sequence[LogEvent]]:
    """Each outcome, with the lines that tell of it. The logs do not always name the job."""
    starts = (start for listed in _starts(snapshot, directory).values() for start in listed)
    return {_outcome(start, number): start.lines for number, start in enumerate(starts)}


def _outcome(start: Start, number: int) -> Outcome:
    cluster, unstarted = int(start.cluster or 0), start.course is Course.UNSTARTED
    return Outcome(
        *("", cluster, number, 1, start.machine, start.user, cluster or -1 - number),
        *(start.time, start.time),
        end=End.WELL if start.course is Course.WELL else End.FAILED,
        fault=Fault.NODE if unstarted else Fault.UNKNOWN,
        reason=start.how,
        ran=not unstarted,
    )


def _starts(snapshot: Snapshot, directory: Directory) -> dict[str, list[Start]]:
    """By machine, oldest first. A starter's log tells most, and a shadow's least."""
    users = {f"{job.count('ClusterId'):.0f}": submitter(job) for job in snapshot.jobs}
    by_startd = grouped(_by_startds(snapshot, directory), lambda start: start.machine)
    by_starter = grouped(_by_starters(snapshot, directory), lambda start: start.machine)
    starts = grouped(_by_shadows(snapshot, directory), lambda start: start.machine) | by_startd
    for machine, told in by_starter.items():
        seen = by_startd.get(machine, [])
        users = {start.cluster: start.user for start in seen if start.user} | users
        # The startd takes a starter that exits with 0 for a success, whatever became of its job.
        known = {round(start.time) + delay for start in told for delay in (-1, 0, 1, 2)}
        starts[machine] = told + [start for start in seen if round(start.time) not in known]
    return {
        machine: sorted(
            (replace(start, user=users.get(start.cluster) or start.user) for start in listed),
            key=lambda start: start.time,
        )
        for machine, listed in starts.items()
    }


def _cluster_of(event: LogEvent | None) -> str:
    return event.fields.get("job", "").partition(".")[0] if event else ""


def _by_startds(snapshot: Snapshot, directory: Directory) -> Iterator[Start]:
    """The line with a starter's status names no slot; the next slot to stop being Busy is its."""
    events = snapshot.happened(
        Event.CLAIMED_BY, Event.JOB_ASSIGNED, Event.STARTER_EXITED, Event.ACTIVITY_CHANGED
    )
    for lines in grouped(events, stream).values():
        users: dict[str, str] = {}
        running: dict[str, LogEvent] = {}
        exited = None
        for event in lines:
            slot = event.fields.get("slot", "")
            if event.event is Event.CLAIMED_BY:
                users[slot] = event.fields["user"]
            elif event.event is Event.JOB_ASSIGNED:
                running[slot] = event
            elif event.event is Event.STARTER_EXITED:
                exited = event
            elif event.fields["old"] == "Busy" and slot in running:
                began = running.pop(slot)
                last = exited if exited and event.time - exited.time <= 1 else None
                failed = last and last.fields.get("status") != "0"
                bad = failed and event.time - began.time <= AT_ONCE
                yield Start(
                    directory.host(event),
                    event.time,
                    Course.UNSTARTED if bad else Course.WELL,
                    users.get(slot, ""),
                    _cluster_of(began),
                    "the starter failed",
                    (began, last) if last else (),
                )
                exited = None


def _by_starters(snapshot: Snapshot, directory: Directory) -> Iterator[Start]:
    events = snapshot.happened(
        Event.JOB_BEGUN,
        Event.JOB_WRAPPED,
        Event.JOB_PROCESS_EXITED,
        Event.JOB_SETUP_FAILED,
        Event.FATAL,
    )
    of_starters = (event for event in events if event.daemon == "starter")
    for lines in grouped(of_starters, lambda event: (event.host, event.log)).values():
        began, wrapped = None, None
        for event in lines:
            if event.event is Event.JOB_BEGUN:
                began, wrapped = event, None
                continue
            if event.event is Event.JOB_WRAPPED:
                wrapped = event
                continue
            status, signal = event.fields.get("status"), event.fields.get("signal")
            if began and (status == "0" or event.time - began.time > AT_ONCE):
                course, how = Course.WELL, ""
            elif event.event is not Event.JOB_PROCESS_EXITED:
                course, how = Course.UNSTARTED, event.fields.get("why", event.text)
            elif began and int(signal or 0) not in _STOPPED:
                course, how = Course.FAILED, f"exit code {status}" if status else f"signal {signal}"
            else:
                continue
            told = tuple(line for line in (wrapped, event) if line)
            cluster = _cluster_of(began)
            yield Start(directory.host(event), event.time, course, "", cluster, how, told)
            began = None


def _by_shadows(snapshot: Snapshot, directory: Directory) -> Iterator[Start]:
    events = snapshot.happened(Event.STARTER_LOST, Event.RECONNECTED)
    lost = grouped(events, lambda event: (event.log, event.fields.get("job")))
    for run in snapshot.happened(Event.RUN_ACCEPTED):
        losses = lost.get((run.log, run.fields.get("job")), [])
        losses = [
            event
            for event, then in zip_longest(losses, losses[1:])
            if event.event is Event.STARTER_LOST and not (then and then.event is Event.RECONNECTED)
        ]
        loss = next((event for event in losses if 0 <= event.time - run.time <= AT_ONCE), None)
        machine = directory.node(directory.slot_name(run))
        if loss:
            how = "the shadow lost the starter"
            yield Start(
                machine, loss.time, Course.UNSTARTED, "", _cluster_of(run), how, (run, loss)
            )
        else:
            yield Start(machine, run.time, Course.WELL)
