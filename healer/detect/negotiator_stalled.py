"""A negotiator that finishes no cycle: its cycles abort, it hangs, or it is gone."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from healer.analysis.access import denies_all, deny_probe, deny_rule, how_to_allow
from healer.analysis.directory import UNNAMED, Directory
from healer.analysis.recurrence import after, cite, enough, grouped, lately, story, stream, total
from healer.analysis.waits import cadence
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import DEFAULTS
from healer.model.words import amount, span
from healer.parties.pace import cycle_period, heard_ago, overdue_after, update_period
from healer.parties.thresholds import NEGOTIATOR_WAIT_SECONDS
from healer.parties.timeline import Timeline

_ACTIVITY = (
    Event.CYCLE_STARTED,
    Event.CYCLE_FINISHED,
    Event.CYCLE_ABORTED,
    Event.NEGOTIATING,
    Event.SUBMITTER_IGNORED,
    Event.MATCHED,
    Event.REJECTED,
)
_FETCH_STEPS = (Event.FETCHING, Event.FETCH_FAILED, Event.CONNECT_FAILED, Event.TURNED_AWAY)
_LIFE = (Event.DAEMON_STARTED, Event.DAEMON_DIED, Event.DAEMON_EXITED, Event.DAEMON_UNSTARTABLE)
_LAST_UPDATE_SECONDS = 5  # by which an ad may reach the collector after its sender has gone
_HOW_TO_ALLOW = (
    f"{how_to_allow(Party('collector', UNNAMED), 'NEGOTIATOR', 'the negotiator')} Old releases "
    "use HOSTALLOW_NEGOTIATOR. If the negotiator's host is not the central manager, take "
    "NEGOTIATOR and COLLECTOR out of its DAEMON_LIST instead."
)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    if overdue := _overdue(snapshot):
        yield from (Probe(Ask.PING, ad.address) for ad in overdue)
        yield from (cadence.knobs_probe(ad) for ad in snapshot.negotiators if ad not in overdue)
    if overdue or _aborts(snapshot):
        yield from (deny_probe(party, "NEGOTIATOR") for party in _collectors(snapshot))


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    aborting = [_aborting(snapshot, aborts) for aborts in _aborts(snapshot)]
    yield from aborting
    overdue = _overdue(snapshot)
    for party in (Party.daemon("negotiator", ad) for ad in overdue):
        if not (any(party in f.affected for f in aborting) or _replaced(snapshot, overdue)):
            yield from _silent(snapshot, party)
    off = any(ad.number("NEGOTIATOR_StartTime") == 0 for ad in snapshot.masters)
    if (snapshot.live or off) and not snapshot.negotiators and not aborting:
        yield from _missing(snapshot)


def _collectors(snapshot: Snapshot) -> list[Party]:
    return [Party("collector", ad.machine, ad) for ad in snapshot.collectors if ad.address]


def _aborts(snapshot: Snapshot) -> list[list[LogEvent]]:
    """For each negotiator's log, the aborted cycles since it last finished one."""
    runs = []
    # A cycle that gets as far as a match has its ads, though an excerpt may not show its end.
    ends = snapshot.happened(Event.CYCLE_ABORTED, Event.CYCLE_FINISHED, Event.MATCHED)
    for events in grouped(ends, stream).values():
        aborts = list(takewhile(lambda e: e.event is Event.CYCLE_ABORTED, reversed(events)))[::-1]
        # One is lost whenever the collector restarts.
        needed = enough(snapshot, 2) if aborts == events else 2
        if total(aborts) >= needed and lately(snapshot, aborts[-1].time, cycle_period(snapshot)):
            runs.append(aborts)
    return runs


def _aborting(snapshot: Snapshot, aborts: list[LogEvent]) -> Finding:
    directory, first, last = snapshot.once(Directory), aborts[0], aborts[-1]
    own = (line for line in snapshot.happened(*_FETCH_STEPS) if stream(line) == stream(last))
    steps = [line for line in own if first.time - 1 <= line.time <= last.time]
    fetching = [event.fields["what"] for event in steps if event.event is Event.FETCHING]
    denials = [
        event
        for event in after(snapshot.happened(Event.DENIED), first.time - 2)
        if "PVT_ADS" in event.fields.get("command", "")
        or (event.daemon == "collector" and event.fields.get("level") == "NEGOTIATOR")
    ]
    rules = [(party, deny_rule(snapshot, party, "NEGOTIATOR")) for party in _collectors(snapshot)]
    collector, rule = max(rules, key=lambda pair: bool(pair[1]), default=(None, ()))
    unconnected = any(e.event is Event.CONNECT_FAILED for e in after(steps, last.time - 2))
    private = bool(fetching) and "private" in fetching[-1]
    subject = negotiator = directory.writer(last)
    advice = _HOW_TO_ALLOW
    if unconnected:
        why = "It cannot connect to the collector."
        advice = "Check COLLECTOR_HOST on the negotiator's host, and that the collector runs."
    elif denials:
        subject = directory.writer(denials[-1], "collector")
        why = "The collector denies it NEGOTIATOR access."
    elif private:
        why = "These ads need NEGOTIATOR access, which the collector most likely denies."
        advice += " The CollectorLog's PERMISSION DENIED lines name the identity."
        # healer has just read this collector, so it is up.
        subject = collector if collector and (snapshot.live or rule) else negotiator
    else:
        why = "The collector does not give it the ads."
        advice = f"Read the CollectorLog. If the collector is slow, raise QUERY_TIMEOUT. {advice}"
    doing = f" while fetching {fetching[-1]}" if fetching else ""
    return Finding(
        Kind.NEGOTIATOR_STALLED,
        "aborting",
        subject,
        first.time,
        f"{amount(total(aborts), 'negotiation cycle')} in a row aborted{doing}, so no job is "
        f"matched. {why}",
        advice,
        (*cite([e for e in steps if e.event is not Event.FETCHING], aborts, denials), *rule),
        affected=(negotiator,),
        sources=("collector", "log:negotiator"),
        timeline=story(steps, aborts, denials),
    )


def _own_lines(snapshot: Snapshot, ad: Ad) -> list[LogEvent]:
    events = snapshot.happened(*_ACTIVITY)
    if len(snapshot.negotiators) == 1:
        return [event for event in events if not snapshot.live or event.host == ad.machine]
    # A second negotiator on a host has a name and a log of its own.
    return [event for event in events if event.host == ad.name]


def _last_sign(snapshot: Snapshot, ad: Ad) -> float:
    return max([ad.count("LastHeardFrom"), *(e.time for e in _own_lines(snapshot, ad)[-1:])])


def _overdue(snapshot: Snapshot) -> list[Ad]:
    return [ad for ad in snapshot.negotiators if _stopped(snapshot, ad) or _is_silent(snapshot, ad)]


def _is_silent(snapshot: Snapshot, ad: Ad) -> bool:
    """Its ad is sent only every 300 s, however many cycles it runs; its log shows each."""
    lines = _own_lines(snapshot, ad)
    rhythm = update_period(snapshot, ad, "negotiator")
    if snapshot.live:
        rhythm = min(rhythm, cycle_period(snapshot)) if lines else rhythm
    elif not lines:
        rhythm = max(rhythm, DEFAULTS["NEGOTIATOR_UPDATE_INTERVAL"])
    longest = max(ad.count(f"LastNegotiationCycleDuration{age}") for age in range(3))
    allowed = overdue_after(rhythm, 2 if rhythm < 60 else 1) + 3 * longest
    if lines:
        in_cycle = lines[-1].event not in (Event.CYCLE_FINISHED, Event.CYCLE_ABORTED)
    else:
        in_cycle = any(u.source.startswith("schedd:") for u in snapshot.unread)
    allowed += NEGOTIATOR_WAIT_SECONDS if in_cycle else 0
    return "LastHeardFrom" in ad and snapshot.time - _last_sign(snapshot, ad) > allowed


def _stopped(snapshot: Snapshot, ad: Ad) -> bool:
    master = snapshot.master.get(ad.machine, Ad())
    newer = master.count("LastHeardFrom") > ad.count("LastHeardFrom")
    return newer and ad.name == ad.machine and master.number("NEGOTIATOR_StartTime") == 0


def _replaced(snapshot: Snapshot, overdue: list[Ad]) -> bool:
    """After a failover the old ad lingers, while another negotiator serves the whole pool."""
    return any(
        not any(map(cadence.knobs_of(snapshot, ad).text, cadence.CONSTRAINTS))
        for ad in snapshot.negotiators
        if ad not in overdue
    )


def _end(snapshot: Snapshot, ad: Ad) -> list[LogEvent]:
    """Its own master's last words on a negotiator, if they say that it does not run."""
    host, machine = snapshot.once(Directory).host, ad.machine or UNNAMED
    named = ((e, e.fields.get("name") or e.fields["path"]) for e in snapshot.happened(*_LIFE))
    life = [line for line, name in named if "negotiator" in name.lower()]
    own = [line for line in life if machine == UNNAMED or host(line) in (machine, UNNAMED)]
    # A negotiator that was at work after these words has been started again.
    cycles = (e.time for e in snapshot.happened(*_ACTIVITY) if e.host == machine)
    alive = max([ad.count("LastHeardFrom"), *cycles]) - _LAST_UPDATE_SECONDS
    return [e for e in own[-1:] if e.event is not Event.DAEMON_STARTED and e.time >= alive]


def _silent(snapshot: Snapshot, negotiator: Party) -> Iterator[Finding]:
    ad, timeline = negotiator.ad, snapshot.once(Timeline)
    lines, answers = _own_lines(snapshot, ad), timeline.answers(negotiator)
    seen = [Evidence("collector", f"its ad is {span(heard_ago(snapshot, ad))} old")]
    if answers:
        yield from _unheard(snapshot, negotiator, seen[0]) if not lines else ()
        return
    if answers is False:
        seen.append(Evidence(f"negotiator:{ad.name}", f"no answer at {ad.address}"))
    is_gone = bool(_stopped(snapshot, ad) or _end(snapshot, ad) or timeline.refuses(negotiator))
    if is_gone or answers is False or not snapshot.live:
        found = _finding(snapshot, negotiator, _last_sign(snapshot, ad), is_gone, lines, *seen)
        yield replace(found, lead=not (is_gone or lines or answers is False))


def _unheard(snapshot: Snapshot, negotiator: Party, age: Evidence) -> Iterator[Finding]:
    """It answers, yet its ad has frozen: a collector that denies it takes no updates either."""
    for collector in _collectors(snapshot):
        if rule := deny_rule(snapshot, collector, "NEGOTIATOR"):
            yield Finding(
                *(Kind.NEGOTIATOR_STALLED, "aborting", collector),
                negotiator.ad.count("LastHeardFrom"),
                "The negotiator runs, but the collector denies it access, so its cycles abort.",
                _HOW_TO_ALLOW,
                (age, *rule),
                affected=(negotiator,),
                lead=not denies_all(rule),
            )


def _missing(snapshot: Snapshot) -> Iterator[Finding]:
    """No ad at all. A pool with nothing to match may well have no negotiator."""
    homes = [ad for ad in snapshot.masters if "NEGOTIATOR_StartTime" in ad]
    homes.sort(key=lambda ad: -ad.count("NEGOTIATOR_StartTime"))
    running = [ad.machine for ad in homes if ad.count("NEGOTIATOR_StartTime")]
    cycles = snapshot.happened(*_ACTIVITY)
    end = _end(snapshot, Ad(Machine=running[0]) if running else Ad())
    waiting = any(queue.idle for queue in snapshot.queues.values())
    waiting |= any(ad.count("TotalIdleJobs") for ad in snapshot.schedds if not snapshot.live)
    died = any(event.event is not Event.DAEMON_EXITED for event in end)
    matters = waiting or died or bool(running and cycles)
    cycling = cycles and not end and lately(snapshot, cycles[-1].time, cycle_period(snapshot))
    if snapshot.refilling or not snapshot.was_read("collector") or cycling or not matters:
        return
    started = homes[0].moment("NEGOTIATOR_StartTime") if homes else None
    if started and snapshot.once(Timeline).is_settling(Party("negotiator", homes[0].machine)):
        return
    idle = [shape.job.count("EnteredCurrentStatus") for shape in snapshot.shapes]
    guess = min([snapshot.time, *filter(None, idle)])
    since = max((line.time for line in (*cycles[-1:], *end)), default=guess)
    machine = next((ad.machine for ad in (*homes, *snapshot.collectors)), snapshot.host)
    negotiator = snapshot.once(Directory).daemon("negotiator", machine)
    is_gone = bool(end) or not started  # the ad of a hung one expires too
    seen = Evidence("collector", "there is no negotiator ad")
    yield _finding(snapshot, negotiator, since, is_gone, cycles, seen)


def _finding(
    snapshot: Snapshot,
    negotiator: Party,
    since: float,
    is_gone: bool,
    lines: list[LogEvent],
    *seen: Evidence,
) -> Finding:
    host, end = negotiator.ad.machine, _end(snapshot, negotiator.ad)
    absent = (
        "No negotiator is running in this pool, so no job is matched.",
        f"Read the MasterLog on {host} to see why it stopped. DAEMON_LIST must include NEGOTIATOR. "
        f"To start it, run `condor_on -daemon negotiator -name {shlex.quote(host)}`.",
    )
    hung = (
        f"The negotiator has not answered or run a cycle for {span(snapshot.time - since)}.",
        f"On {host}, run `ps -o pid,stat,wchan -C condor_negotiator` to see what it waits for, and "
        "read the end of the NegotiatorLog. You can kill that process: no job is harmed, and its "
        "master starts a new one. The master itself waits for NEGOTIATOR_NOT_RESPONDING_TIMEOUT.",
    )
    return Finding(
        *(Kind.NEGOTIATOR_STALLED, "absent" if is_gone else "hung", negotiator, since),
        *(absent if is_gone else hung),
        (*seen, *cite(lines[-1:], end)),
        timeline=story(lines[-10:], end),
    )


KIND = Traits(
    Kind.NEGOTIATOR_STALLED,
    causes=("aborting", "hung", "absent"),
    depth=30,
    # The collector's denials of the negotiator say less than its aborted cycles do.
    depth_of=lambda it: 4 if it.subject.type == "collector" else None,
    stops=lambda it: (it.subject, *it.affected),
    depth_in_logs=42,
)
