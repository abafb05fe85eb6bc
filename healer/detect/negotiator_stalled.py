"""A negotiator that finishes no cycle: its cycles abort, it hangs, or it is gone."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from healer.analysis.access import denies_all, deny_probe, deny_rule
from healer.analysis.directory import Directory
from healer.analysis.recurrence import after, cite, enough, grouped, lately, story, stream, total
from healer.analysis.waits import cadence
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Ask, Failure, Probe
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


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    overdue = [ad for ad in snapshot.negotiators if _overdue(snapshot, ad)]
    for ad in overdue:
        yield Probe(Ask.PING, ad.address)
    if overdue and len(snapshot.negotiators) > 1:
        yield from (cadence.knobs_probe(ad) for ad in snapshot.negotiators if ad not in overdue)
    if overdue or _aborts(snapshot):
        yield from (deny_probe(party, "NEGOTIATOR") for party in _collectors(snapshot))


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    directory = snapshot.once(Directory)
    aborting = set()
    for aborts in _aborts(snapshot):
        aborting.add(directory.writer(aborts[-1]))
        yield _aborting(snapshot, directory, aborts)
    overdue = [ad for ad in snapshot.negotiators if _overdue(snapshot, ad)]
    for ad in overdue:
        party = Party("negotiator", ad.name, ad)
        if party not in aborting and not _replaced(snapshot, overdue):
            yield from _silent(snapshot, party)
    off = any(ad.number("NEGOTIATOR_StartTime") == 0 for ad in snapshot.masters)
    if (snapshot.live or off) and not snapshot.negotiators and not aborting:
        yield from _missing(snapshot, directory)


def _collectors(snapshot: Snapshot) -> list[Party]:
    return [Party("collector", ad.machine, ad) for ad in snapshot.collectors if ad.address]


def _aborts(snapshot: Snapshot) -> list[list[LogEvent]]:
    """For each negotiator's log, the aborted cycles since it last finished one."""
    runs = []
    # A cycle that gets as far as a match has its ads, though an excerpt may not show its end.
    ends = snapshot.happened(Event.CYCLE_ABORTED, Event.CYCLE_FINISHED, Event.MATCHED)
    for events in grouped(ends, stream).values():
        finished = [n for n, event in enumerate(events) if event.event is not Event.CYCLE_ABORTED]
        aborts = events[finished[-1] + 1 :] if finished else events
        # One is lost whenever the collector restarts.
        needed = 2 if finished else enough(snapshot, 2)
        if total(aborts) >= needed and lately(snapshot, aborts[-1].time, cycle_period(snapshot)):
            runs.append(aborts)
    return runs


def _aborting(snapshot: Snapshot, directory: Directory, aborts: list[LogEvent]) -> Finding:
    first, last, negotiator = aborts[0], aborts[-1], directory.writer(aborts[-1])
    steps = [
        event
        for event in snapshot.happened(
            Event.FETCHING, Event.FETCH_FAILED, Event.CONNECT_FAILED, Event.TURNED_AWAY
        )
        if stream(event) == stream(last) and first.time - 1 <= event.time <= last.time
    ]
    fetching = [event.fields["what"] for event in steps if event.event is Event.FETCHING]
    denials = [
        event
        for event in after(snapshot.happened(Event.DENIED), first.time - 2)
        if "PVT_ADS" in event.fields.get("command", "")
        or (event.daemon == "collector" and event.fields.get("level") == "NEGOTIATOR")
    ]
    collectors = _collectors(snapshot)
    rules = [(party, deny_rule(snapshot, party, "NEGOTIATOR")) for party in collectors]
    collector, rule = max(rules, key=lambda pair: bool(pair[1]), default=(None, ()))
    unconnected = any(e.event is Event.CONNECT_FAILED for e in after(steps, last.time - 2))
    private = bool(fetching) and "private" in fetching[-1]
    subject, advice = negotiator, _ADVICE_ON_ACCESS
    if unconnected:
        why = "It cannot connect to the collector."
        advice = "Check COLLECTOR_HOST on the negotiator's host, and that the collector runs."
    elif denials:
        subject = directory.writer(denials[-1], "collector")
        why = "The collector denies it NEGOTIATOR access."
    elif private:
        why = "These need NEGOTIATOR access, so the collector most likely denies it."
        advice += " The CollectorLog's PERMISSION DENIED lines name the identity."
        # healer has just read this collector, so it is up.
        subject = collector if collector and (snapshot.live or rule) else negotiator
    else:
        why = "The collector does not give it the ads."
        advice = (
            f"Read the CollectorLog at these times. If it is slow, raise QUERY_TIMEOUT. {advice}"
        )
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


_ADVICE_ON_ACCESS = (
    "On the collector's host, ALLOW_NEGOTIATOR (HOSTALLOW_NEGOTIATOR in old releases) must admit "
    "the negotiator, and DENY_NEGOTIATOR must not name it: `condor_config_val -v -dump "
    "_NEGOTIATOR`, then `condor_reconfig -collector`. If this host is not the central manager, "
    "take NEGOTIATOR and COLLECTOR out of its DAEMON_LIST instead."
)


def _own_lines(snapshot: Snapshot, ad: Ad) -> list[LogEvent]:
    events = snapshot.happened(*_ACTIVITY)
    if len(snapshot.negotiators) == 1:
        return [event for event in events if not snapshot.live or event.host == ad.machine]
    # A second negotiator on a host has a name and a log of its own.
    return [event for event in events if event.host == ad.name]


def _last_sign(snapshot: Snapshot, ad: Ad) -> float:
    return max([ad.count("LastHeardFrom"), *(e.time for e in _own_lines(snapshot, ad)[-1:])])


def _overdue(snapshot: Snapshot, ad: Ad) -> bool:
    """Its ad is sent only every 300 s, however many cycles it runs; its log shows each."""
    if _stopped(snapshot, ad):
        return True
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


def _end(snapshot: Snapshot) -> list[LogEvent]:
    """The master's last words on its negotiator, if they say that it does not run."""
    life = [
        event
        for event in snapshot.happened(
            Event.DAEMON_STARTED, Event.DAEMON_DIED, Event.DAEMON_EXITED, Event.DAEMON_UNSTARTABLE
        )
        if "negotiator" in (event.fields.get("name") or event.fields["path"]).lower()
    ]
    return [event for event in life[-1:] if event.event is not Event.DAEMON_STARTED]


def _silent(snapshot: Snapshot, negotiator: Party) -> Iterator[Finding]:
    ad, since = negotiator.ad, _last_sign(snapshot, negotiator.ad)
    lines, end = _own_lines(snapshot, ad), _end(snapshot)
    seen = (
        Evidence("collector", f"its ad is {span(heard_ago(snapshot, ad))} old"),
        *cite(lines[-1:], end),
    )
    ping = snapshot.answers.get(Probe(Ask.PING, ad.address))
    if ping and ping.failure:
        seen += (Evidence(f"negotiator:{ad.name}", f"no answer at {ad.address}"),)
    if ping and not ping.failure:
        yield from _unheard(snapshot, negotiator, seen)
    elif _stopped(snapshot, ad) or end or (ping and ping.failure is not Failure.TIMEOUT):
        yield _absent(negotiator, since, seen, story(lines[-6:], end))
    elif ping or not snapshot.live:
        hung = _hung(snapshot, negotiator, since, seen, story(lines[-10:]))
        yield replace(hung, lead=not (ping or lines))


def _hung(
    snapshot: Snapshot,
    negotiator: Party,
    since: float,
    seen: tuple[Evidence, ...],
    timeline: tuple[LogEvent, ...],
) -> Finding:
    return Finding(
        Kind.NEGOTIATOR_STALLED,
        "hung",
        negotiator,
        since,
        f"The negotiator has shown no sign of life for {span(snapshot.time - since)}.",
        f"On {negotiator.ad.machine}, see what it waits for (`ps -o stat,wchan -C "
        "condor_negotiator`) and the end of the NegotiatorLog. Killing it disturbs no job; its "
        "master does so only after NEGOTIATOR_NOT_RESPONDING_TIMEOUT.",
        seen,
        timeline=timeline,
    )


def _unheard(
    snapshot: Snapshot, negotiator: Party, seen: tuple[Evidence, ...]
) -> Iterator[Finding]:
    """It answers, yet its ad has frozen: a collector that denies it takes no updates either."""
    for collector in _collectors(snapshot):
        rule = deny_rule(snapshot, collector, "NEGOTIATOR")
        if rule and not _own_lines(snapshot, negotiator.ad):
            yield Finding(
                Kind.NEGOTIATOR_STALLED,
                "aborting",
                collector,
                negotiator.ad.count("LastHeardFrom"),
                "The negotiator runs, but the collector denies it, so its cycles abort.",
                _ADVICE_ON_ACCESS,
                (*seen, *rule),
                affected=(negotiator,),
                lead=not denies_all(rule),
            )


def _missing(snapshot: Snapshot, directory: Directory) -> Iterator[Finding]:
    """No ad at all. A pool with nothing to match may well have no negotiator."""
    cycles, end = snapshot.happened(*_ACTIVITY), _end(snapshot)
    waiting = any(queue.idle for queue in snapshot.queues.values())
    waiting |= any(ad.count("TotalIdleJobs") for ad in snapshot.schedds if not snapshot.live)
    died = any(event.event is not Event.DAEMON_EXITED for event in end)
    runs = any(ad.count("NEGOTIATOR_StartTime") for ad in snapshot.masters)
    matters = waiting or died or (runs and bool(cycles))
    cycling = cycles and not end and lately(snapshot, cycles[-1].time, cycle_period(snapshot))
    if snapshot.refilling or not snapshot.was_read("collector") or cycling or not matters:
        return
    homes = [ad for ad in snapshot.masters if "NEGOTIATOR_StartTime" in ad]
    homes.sort(key=lambda ad: -ad.count("NEGOTIATOR_StartTime"))
    started = homes[0].moment("NEGOTIATOR_StartTime") if homes else None
    if started and snapshot.once(Timeline).is_settling(Party("negotiator", homes[0].machine)):
        return
    idle = [shape.job.count("EnteredCurrentStatus") for shape in snapshot.shapes]
    guess = min([snapshot.time, *filter(None, idle)])
    since = max((line.time for line in (*cycles[-1:], *end)), default=guess)
    machine = next((ad.machine for ad in (*homes, *snapshot.collectors)), snapshot.host)
    seen = (Evidence("collector", "there is no negotiator ad"), *cite(cycles[-1:], end))
    negotiator = directory.daemon("negotiator", machine)
    if started and not end:  # the ad of a hung one expires too
        yield _hung(snapshot, negotiator, since, seen, story(cycles[-6:]))
    else:
        yield _absent(negotiator, since, seen, story(cycles[-6:], end))


def _absent(
    negotiator: Party, since: float, seen: tuple[Evidence, ...], timeline: tuple[LogEvent, ...]
) -> Finding:
    machine = negotiator.ad.machine
    return Finding(
        Kind.NEGOTIATOR_STALLED,
        "absent",
        negotiator,
        since,
        "No negotiator is at work in this pool, so no job is matched.",
        f"The MasterLog on {machine} says why it stopped; DAEMON_LIST must include NEGOTIATOR. "
        f"To start it: `condor_on -daemon negotiator -name {shlex.quote(machine)}`.",
        seen,
        timeline=timeline,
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
