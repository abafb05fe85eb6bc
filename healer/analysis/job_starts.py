"""How the jobs that started on each node ended, as saved logs show it."""

from collections.abc import Iterator, Sequence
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

_Start = tuple[Outcome, Sequence[LogEvent]]  # with the lines that tell of it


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
    users = {job.count("ClusterId"): submitter(job) for job in snapshot.jobs}
    by_shadow, by_startd, by_starter = (
        grouped(read(snapshot, directory), lambda start: start[0].node)
        for read in (_by_shadows, _by_startds, _by_starters)
    )
    starts = by_shadow | by_startd  # a starter's log tells most, and a shadow's least
    for node, told in by_starter.items():
        seen = by_startd.get(node, [])
        users = {each.cluster: each.user for each, _ in seen if each.user} | users
        # The startd takes a starter that exits with 0 for a success, whatever became of its job.
        known = {round(each.ended) + delay for each, _ in told for delay in (-1, 0, 1, 2)}
        starts[node] = told + [start for start in seen if round(start[0].ended) not in known]
    users.pop(0, None)  # which stands for a job that is not named
    ordered = (start for own in starts.values() for start in sorted(own, key=lambda s: s[0].ended))
    return {
        each._replace(
            proc=number, user=users.get(each.cluster) or each.user, work=each.cluster or -1 - number
        ): lines
        for number, (each, lines) in enumerate(ordered)
    }


def _outcome(node: str, time: float, began: LogEvent | None, user: str = "") -> Outcome:
    """Of a job that succeeded, or lived long enough to be at fault itself."""
    cluster = int(began.fields.get("job", "").partition(".")[0] or 0) if began else 0
    return Outcome("", cluster, 0, 1, node, user, cluster, time, time, End.WELL)


def _unstarted(outcome: Outcome, reason: str) -> Outcome:
    """The node did not get as far as running the job."""
    return outcome._replace(end=End.FAILED, fault=Fault.NODE, reason=reason, ran=False)


def _by_startds(snapshot: Snapshot, directory: Directory) -> Iterator[_Start]:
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
                outcome = _outcome(directory.host(event), event.time, began, users.get(slot, ""))
                if last and last.fields.get("status") != "0" and event.time - began.time <= AT_ONCE:
                    outcome = _unstarted(outcome, "the starter failed")
                yield outcome, (began, last) if last else ()
                exited = None


def _by_starters(snapshot: Snapshot, directory: Directory) -> Iterator[_Start]:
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
            elif event.event is Event.JOB_WRAPPED:
                wrapped = event
            elif outcome := _ended_by(event, began, directory.host(event)):
                yield outcome, (wrapped, event) if wrapped else (event,)
                began = None


def _ended_by(event: LogEvent, began: LogEvent | None, node: str) -> Outcome | None:
    outcome = _outcome(node, event.time, began)
    status, signal = event.fields.get("status"), event.fields.get("signal")
    if began and (status == "0" or event.time - began.time > AT_ONCE):
        return outcome
    if event.event is not Event.JOB_PROCESS_EXITED:
        return _unstarted(outcome, event.fields.get("why", event.text))
    if not began or int(signal or 0) in _STOPPED:
        return None
    how = f"exit code {status}" if status else f"signal {signal}"
    return outcome._replace(end=End.FAILED, reason=how)  # at once, which may be the job's doing


def _by_shadows(snapshot: Snapshot, directory: Directory) -> Iterator[_Start]:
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
        node = directory.node(directory.slot_name(run))
        if loss:
            outcome = _outcome(node, loss.time, run)
            yield _unstarted(outcome, "the shadow lost the starter"), (run, loss)
        else:
            yield _outcome(node, run.time, None), ()
