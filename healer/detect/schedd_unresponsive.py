"""A schedd that does not answer healer or the negotiator, or has no time to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from healer.analysis.directory import UNNAMED, Directory, endpoint, fetch_command, last_words
from healer.analysis.recurrence import after, cite, enough, grouped, lately, occasions, story
from healer.analysis.skipped_schedds import Skipped, skipped_schedds
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, span
from healer.parties.pace import heard_ago, overdue_after, update_period
from healer.parties.thresholds import (
    NOT_REPORTING_UPDATES,
    OVERLOADED_DUTY_SHARE,
    SCHEDD_START_SECONDS,
)
from healer.parties.timeline import Timeline

_CREDMON_PACE = 30  # seconds between its lines
_found = partial(Finding, Kind.SCHEDD_UNRESPONSIVE)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    """Whether it is the schedd that does not answer, or its whole host."""
    timeline = snapshot.once(Timeline)
    for schedd in (party for party in timeline.out if party.type == "schedd"):
        yield from timeline.pings(Party("master", schedd.machine))


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """A schedd that turns callers away, under a master that answers, may die as it starts."""
    timeline = snapshot.once(Timeline)
    for schedd in (party for party in timeline.out if party.type == "schedd"):
        if timeline.refuses(schedd) and timeline.answers(Party("master", schedd.machine)):
            yield from last_words(snapshot, schedd.machine, "schedd")


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    skipped = snapshot.once(skipped_schedds)
    blocked = grouped(snapshot.happened(Event.STARTUP_BLOCKED), snapshot.once(Directory).writer)
    unlisted = {finding.subject: finding for finding in _without_ads(snapshot)}
    listed = (Party.daemon("schedd", ad) for ad in snapshot.schedds)
    for schedd in dict.fromkeys((*listed, *unlisted, *skipped, *blocked)):
        skips, waits = skipped.get(schedd), blocked.get(schedd, [])
        found = (
            _blocked(snapshot, schedd, waits)
            or _silent(snapshot, schedd, skips)
            or _overloaded(snapshot, schedd)
            or _skipped(snapshot, schedd, skips)
            or _stale(snapshot, schedd)
            or unlisted.get(schedd)
        )
        if found:
            evidence = (*found.evidence, *(skips.evidence if skips else ()))
            timeline = story(skips.events if skips else (), waits)
            yield replace(found, evidence=evidence, timeline=timeline)


def _without_ads(snapshot: Snapshot) -> Iterator[Finding]:
    """A hung schedd's ad expires like a dead one's. It is a lead unless healer saw it fail."""
    timeline = snapshot.once(Timeline)
    failed = {party.machine: party.name for party in timeline.out if party.type == "schedd"}
    for machine in (master.machine for master in timeline.masters_without("schedd")):
        schedd = Party("schedd", failed.get(machine, machine), Ad(Machine=machine))
        last_sent = snapshot.time - snapshot.interval("CLASSAD_LIFETIME")
        yield _found(
            "hung",
            schedd,
            max(last_sent, timeline.started(schedd)),
            "Its master runs this schedd, but the collector has no ad of it.",
            f"Try `condor_q -totals` on {machine}, and read {fetch_command(schedd, 'SCHEDD')}.",
            (Evidence("collector", f"the master on {machine} has SCHEDD_StartTime set"),),
            lead=machine not in failed,
        )


def _blocked(snapshot: Snapshot, schedd: Party, waits: list[LogEvent]) -> Finding | None:
    if not waits:
        return None
    host = snapshot.once(Directory).host
    hosts = {host(waits[-1]), schedd.machine, UNNAMED}
    starts = snapshot.happened(Event.SHADOW_STARTED, Event.MAX_JOBS_RUNNING)
    working = [line for line in starts if host(line) in hosts]
    waits = after(waits, working[-1].time if working else 0)
    gave_up = any("FAILURE" in event.text or "delayed" in event.text for event in waits)
    if not (gave_up or occasions(waits) > 2) or not lately(snapshot, waits[-1].time, _CREDMON_PACE):
        return None
    return _found(
        "credmon",
        schedd,
        waits[0].time,
        "The schedd waits for the credential monitor, and answers nobody meanwhile.",
        "Start the credmon (CREDMON_OAUTH or CREDMON_KRB in DAEMON_LIST), so that it writes "
        "CREDMON_COMPLETE; or unset SEC_CREDENTIAL_DIRECTORY* if credentials are not in use.",
        cite(waits),
    )


def _silent(snapshot: Snapshot, schedd: Party, skips: Skipped | None) -> Finding | None:
    timeline, source = snapshot.once(Timeline), f"schedd:{schedd.name}"
    unread = next((each for each in snapshot.unread if each.source == source), None)
    if unread is None or timeline.answers(schedd) is not False:
        return None
    # Its last ad is a sign of life, and the next was due one interval later.
    due = schedd.ad.count("LastHeardFrom") + update_period(snapshot, schedd.ad, "schedd")
    since = min(snapshot.time, due, skips.since if skips else due)
    busy = schedd.ad.count("RecentDaemonCoreDutyCycle") > OVERLOADED_DUTY_SHARE
    evidence = (
        Evidence(source, unread.text),
        Evidence("collector", f"its ad is {span(heard_ago(snapshot, schedd.ad))} old"),
    )
    # With no other witness, the fault may lie between it and healer alone. Its master is one, if
    # that answers on the same port while the schedd is silent in a second pass.
    lasts = any(outage.confirmed for outage in timeline.outages(schedd)[-1:])
    alone = lasts and timeline.answers(Party("master", schedd.machine))
    lead = not (timeline.is_late(schedd) or skips or busy or alone)
    if timeline.refuses(schedd):
        summary = f"Nothing answers at the schedd's address, {schedd.ad.address}."
        advice = _unreachable(schedd)
        return _found("unreachable", schedd, since, summary, advice, evidence, lead=lead)
    return _found(
        "overloaded" if busy else "hung",
        schedd,
        since,
        "The schedd does not answer in time, so its jobs are neither matched nor started.",
        f"On {schedd.ad.machine}, run `ps -o stat,wchan -C condor_schedd` to see what it waits "
        "for, and read the end of the SchedLog. The usual causes are a slow SPOOL disk, a user "
        "log on NFS, and slow DNS. Its master kills it after SCHEDD_NOT_RESPONDING_TIMEOUT.",
        evidence,
        lead=lead,
        corroborated=lasts and bool(skips) and not busy,
    )


def _unreachable(schedd: Party) -> str:
    return (
        f"See whether the schedd runs on {schedd.ad.machine or schedd.name} (`condor_who -quick`). "
        "If it does, the address is wrong or blocked: check its NETWORK_INTERFACE and "
        "TCP_FORWARDING_HOST, and the firewall."
    )


def _overloaded(snapshot: Snapshot, schedd: Party) -> Finding | None:
    duty = schedd.ad.count("RecentDaemonCoreDutyCycle")
    uptime = schedd.ad.count("MyCurrentTime") - schedd.ad.count("DaemonStartTime")
    if duty <= OVERLOADED_DUTY_SHARE or uptime < SCHEDD_START_SECONDS:
        return None
    return _found(
        "overloaded",
        schedd,
        schedd.ad.number("LastHeardFrom") or snapshot.time,
        f"The schedd is busy {duty:.0%} of the time, so claims, starts and queries are late.",
        "`condor_status -schedd -l -statistics DC:2` shows where its time goes. Put SPOOL on a "
        "fast disk, stop scripts that poll condor_q, lower MAX_JOBS_RUNNING, or add a schedd.",
        (Evidence("collector", f"RecentDaemonCoreDutyCycle = {duty:.3f}"),),
    )


def _skipped(snapshot: Snapshot, schedd: Party, skips: Skipped | None) -> Finding | None:
    # One failure is what a restart looks like, unless an excerpt holds nothing else.
    is_excerpt = len(snapshot.happened(Event.CYCLE_STARTED)) <= 2
    if skips is None or skips.cycles < (enough(snapshot, 2) if is_excerpt else 2):
        return None
    place, cycles = endpoint(skips.address), amount(skips.cycles, "cycle")
    if skips.shows(Event.CONNECT_FAILED):
        cause, advice = "unreachable", _unreachable(schedd)
        summary = f"In {cycles} the negotiator could not connect to {place.host}:{place.port}"
    else:
        cause, summary = "unknown", f"In {cycles} the negotiator got no answer from this schedd"
        advice = (
            f"Run {fetch_command(schedd, 'SCHEDD')}, and read the lines of these times. If the "
            "schedd denied NEGOTIATE, add the negotiator to its ALLOW_NEGOTIATOR. If it logged "
            "nothing, it hangs or is overloaded: check its SPOOL disk, its DNS and its load."
        )
    summary += ", and skipped its jobs."
    return _found(cause, schedd, skips.since, summary, advice, (), lead=skips.cycles < 2)


def _stale(snapshot: Snapshot, schedd: Party) -> Finding | None:
    """In saved files, an ad that is far older than the others is all that a hung schedd leaves."""
    if snapshot.live or "LastHeardFrom" not in schedd.ad:
        return None
    others = (*snapshot.masters, *snapshot.slots, *snapshot.negotiators)
    heard = schedd.ad.count("LastHeardFrom")
    behind = max((ad.count("LastHeardFrom") for ad in others), default=0) - heard
    period = update_period(snapshot, schedd.ad, "schedd")
    if behind <= overdue_after(period, NOT_REPORTING_UPDATES):
        return None
    return _found(
        "hung",
        schedd,
        heard,
        f"The schedd has sent no ad for {span(behind)}, while other daemons have.",
        f"Try `condor_q -totals` on {schedd.ad.machine}, and read the end of its SchedLog and "
        "MasterLog.",
        (Evidence("collector", f"its LastHeardFrom is {span(behind)} behind the newest ad's"),),
        lead=True,
    )


KIND = Traits(
    Kind.SCHEDD_UNRESPONSIVE,
    causes=("hung", "overloaded", "unreachable", "credmon"),
    depth=75,
    depth_of=lambda it: {"credmon": 35, "overloaded": 88}.get(it.cause),
    stops=its_subject,
    depth_in_logs=120,
)
