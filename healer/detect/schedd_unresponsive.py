"""A schedd that does not answer healer or the negotiator, or has no time to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from healer.analysis.directory import Directory, endpoint, fetch_command, last_words
from healer.analysis.lost_hosts import master_ping
from healer.analysis.recurrence import after, cite, grouped, lately, occasions, story
from healer.analysis.skipped_schedds import Skipped, skipped_schedds
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad, host_in
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Party, Unread
from healer.model.probes import NO_ANSWER, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, span
from healer.parties.pace import heard_ago, update_period

SINCE = "schedd-unresponsive"  # a Memo: by schedd, when its trouble began
OVERLOADED = 0.95  # of its time spent working
_CREDMON_PACE = 30


@dataclass(frozen=True)
class _Trouble:
    cause: str
    since: float
    summary: str
    advice: str
    evidence: tuple[Evidence, ...]
    lead: bool = False


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    """Whether it is the schedd that does not answer, or its whole host."""
    silent = {unread.source: unread.reason for unread in snapshot.unread}
    for ad in snapshot.schedds:
        if silent.get(f"schedd:{ad.label}") in NO_ANSWER:
            yield from master_ping(snapshot, ad.machine)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """A schedd that turns callers away, under a master that answers, may die as it starts."""
    refusing = {u.source for u in snapshot.unread if u.reason is Failure.UNREACHABLE}
    for ad in (ad for ad in snapshot.schedds if f"schedd:{ad.label}" in refusing):
        if any(snapshot.answer(ping) is not None for ping in master_ping(snapshot, ad.machine)):
            yield from last_words(snapshot, ad.machine, "schedd")


def detect(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    directory = Directory(snapshot)
    skipped = skipped_schedds(snapshot, directory)
    blocked = grouped(snapshot.happened(Event.STARTUP_BLOCKED), directory.writer)
    unread = {unread.source: unread for unread in snapshot.unread}
    known, since = snapshot.memory.get(SINCE, {}), {}
    listed = (Party.daemon("schedd", ad) for ad in snapshot.schedds)
    for schedd in dict.fromkeys((*listed, *_unlisted(snapshot, known), *skipped, *blocked)):
        skips, waits = skipped.get(schedd), blocked.get(schedd, [])
        trouble = (
            _blocked(snapshot, waits)
            or _silent(snapshot, schedd, unread.get(f"schedd:{schedd.name}"), skips)
            or _overloaded(snapshot, schedd)
            or _skipped(snapshot, schedd, skips)
            or _stale(snapshot, schedd)
            or _expired(snapshot, schedd, known)
        )
        if trouble:
            began = min(trouble.since, known.get(schedd.name, trouble.since))
            if schedd.ad.address or not trouble.lead:  # an unproven absence stays a lead
                since[schedd.name] = began
            yield Finding(
                Kind.SCHEDD_UNRESPONSIVE,
                trouble.cause,
                schedd,
                began,
                trouble.summary,
                trouble.advice,
                (*trouble.evidence, *(skips.evidence if skips else ())),
                lead=trouble.lead,
                timeline=story(skips.events if skips else (), waits),
            )
    yield Memo(SINCE, since)


def _unlisted(snapshot: Snapshot, known: Mapping[str, float]) -> Iterator[Party]:
    """Schedds that a master runs, and that have no ad: a hung one's expires like a dead one's."""
    if not snapshot.live or snapshot.refilling:
        return
    listed = {ad.machine for ad in snapshot.schedds}
    names = {host_in(name): name for name in known}
    settling = 3 * snapshot.interval("SCHEDD_INTERVAL")
    for master in snapshot.masters:
        if "SCHEDD_StartTime" in master and master.machine not in listed:
            started = master.moment("SCHEDD_StartTime")
            if started and snapshot.time - started > settling:
                machine = master.machine
                yield Party("schedd", names.get(machine, machine), Ad(Machine=machine))


def _expired(snapshot: Snapshot, schedd: Party, known: Mapping[str, float]) -> _Trouble | None:
    master = snapshot.master.get(schedd.ad.machine, Ad())
    if schedd.ad.address or not snapshot.live or not master.count("SCHEDD_StartTime"):
        return None
    # An ad that has expired was last sent a lifetime ago.
    since = snapshot.time - snapshot.interval("CLASSAD_LIFETIME")
    return _Trouble(
        "hung",
        max(since, master.moment("SCHEDD_StartTime") or 0),
        "Its master runs this schedd, but the collector has no ad of it.",
        f"Try `condor_q -totals` on {master.machine}, and read {fetch_command(schedd, 'SCHEDD')}.",
        (Evidence("collector", f"the master on {master.machine} has SCHEDD_StartTime set"),),
        lead=schedd.name not in known,
    )


def _blocked(snapshot: Snapshot, waits: list[LogEvent]) -> _Trouble | None:
    working = snapshot.happened(Event.SHADOW_STARTED, Event.MAX_JOBS_RUNNING)
    waits = after(waits, working[-1].time if working else 0)
    gave_up = any("FAILURE" in event.text or "delayed" in event.text for event in waits)
    if not (gave_up or occasions(waits) > 2) or not lately(snapshot, waits[-1].time, _CREDMON_PACE):
        return None
    return _Trouble(
        "credmon",
        waits[0].time,
        "The schedd waits for the credential monitor, and answers nobody meanwhile.",
        "Start the credmon (CREDMON_OAUTH or CREDMON_KRB in DAEMON_LIST), so that it writes "
        "CREDMON_COMPLETE; or unset SEC_CREDENTIAL_DIRECTORY* if credentials are not in use.",
        cite(waits),
    )


def _silent(
    snapshot: Snapshot, schedd: Party, unread: Unread | None, skips: Skipped | None
) -> _Trouble | None:
    if unread is None or unread.reason not in NO_ANSWER:
        return None
    # Its last ad is a sign of life, and the next was due one interval later.
    due = schedd.ad.count("LastHeardFrom") + update_period(snapshot, schedd.ad, "schedd")
    since = min(snapshot.time, due, skips.since if skips else due)
    busy = schedd.ad.count("RecentDaemonCoreDutyCycle") > OVERLOADED
    evidence = (
        Evidence(unread.source, unread.text),
        Evidence("collector", f"its ad is {span(heard_ago(snapshot, schedd.ad))} old"),
    )
    # With a fresh ad and no other witness, the fault may lie between it and healer alone.
    lead = due >= snapshot.time and not skips and not busy
    if unread.reason is Failure.UNREACHABLE:
        summary = f"Nothing answers at the schedd's address, {schedd.ad.address}."
        return _Trouble("unreachable", since, summary, _unreachable(schedd), evidence, lead)
    return _Trouble(
        "overloaded" if busy else "hung",
        since,
        "The schedd does not answer in time, so its jobs are neither matched nor started.",
        f"On {schedd.ad.machine}, see what it waits for (`ps -o stat,wchan -C condor_schedd`) and "
        "the end of the SchedLog: a slow SPOOL disk, a user log on NFS and name lookups are the "
        "usual causes. Its master kills it after SCHEDD_NOT_RESPONDING_TIMEOUT.",
        evidence,
        lead,
    )


def _unreachable(schedd: Party) -> str:
    return (
        f"See whether the schedd runs on {schedd.ad.machine or schedd.name} (`condor_who -quick`). "
        "If it does, the address is wrong or blocked: check its NETWORK_INTERFACE and "
        "TCP_FORWARDING_HOST, and the firewall."
    )


def _overloaded(snapshot: Snapshot, schedd: Party) -> _Trouble | None:
    duty = schedd.ad.count("RecentDaemonCoreDutyCycle")
    uptime = schedd.ad.count("MyCurrentTime") - schedd.ad.count("DaemonStartTime")
    if duty <= OVERLOADED or uptime < 60:  # it starts by reading its whole queue
        return None
    return _Trouble(
        "overloaded",
        schedd.ad.number("LastHeardFrom") or snapshot.time,
        f"The schedd is busy {duty:.0%} of the time, so claims, starts and queries are late.",
        "`condor_status -schedd -l -statistics DC:2` shows where its time goes. Put SPOOL on a "
        "fast disk, stop scripts that poll condor_q, lower MAX_JOBS_RUNNING, or add a schedd.",
        (Evidence("collector", f"RecentDaemonCoreDutyCycle = {duty:.3f}"),),
    )


def _skipped(snapshot: Snapshot, schedd: Party, skips: Skipped | None) -> _Trouble | None:
    # One failure is what a restart looks like, unless an excerpt holds nothing else.
    alone = not snapshot.live and len(snapshot.happened(Event.CYCLE_STARTED)) <= 2
    if skips is None or (skips.cycles < 2 and not alone):
        return None
    place, cycles = endpoint(skips.address), amount(skips.cycles, "cycle")
    if skips.shows(Event.CONNECT_FAILED):
        cause, advice = "unreachable", _unreachable(schedd)
        summary = f"In {cycles} the negotiator could not connect to {place.host}:{place.port}"
    else:
        cause, summary = "unknown", f"In {cycles} the negotiator got no answer from this schedd"
        advice = (
            f"Read {fetch_command(schedd, 'SCHEDD')} at these times. If it denies NEGOTIATE, see "
            "its ALLOW_NEGOTIATOR; if it is silent, it hangs or is overloaded."
        )
    summary += ", and passed over its jobs."
    return _Trouble(cause, skips.since, summary, advice, (), lead=skips.cycles < 2)


def _stale(snapshot: Snapshot, schedd: Party) -> _Trouble | None:
    """In saved files, an ad that is far older than the others is all that a hung schedd leaves."""
    if snapshot.live or "LastHeardFrom" not in schedd.ad:
        return None
    others = (*snapshot.masters, *snapshot.slots, *snapshot.negotiators)
    heard = schedd.ad.count("LastHeardFrom")
    behind = max((ad.count("LastHeardFrom") for ad in others), default=0) - heard
    if behind <= 3 * update_period(snapshot, schedd.ad, "schedd"):
        return None
    return _Trouble(
        "hung",
        heard,
        f"The schedd has sent no ad for {span(behind)}, while other daemons have.",
        f"Try `condor_q -totals` on {schedd.ad.machine}, and collect its SchedLog and MasterLog.",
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
