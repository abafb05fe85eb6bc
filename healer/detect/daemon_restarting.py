"""A daemon that dies again and again, or that its master kills as hung."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from healer.analysis.directory import Directory, child_in, fetch_command, last_words
from healer.analysis.recurrence import (
    after,
    cite,
    grouped,
    how_often,
    in_order,
    last_run,
    lately,
    pace,
    story,
    total,
)
from healer.catalogue.recognise import shape
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad, host_in
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.probes import Probe
from healer.model.snapshot import DAEMONS, Snapshot
from healer.model.words import span, stamp
from healer.parties.links import scope_of
from healer.parties.pace import cycle_period
from healer.parties.thresholds import (
    CRASH_LOOP_GAP_SECONDS,
    CRASH_LOOP_RESTARTS,
    STARTED_WELL_SECONDS,
)

_STARTS = Remembered("daemon-restarting", dict[str, list[float]])  # by type and name
_DEATHS = (Event.DAEMON_DIED, Event.DAEMON_UNSTARTABLE, Event.SHUTDOWN_TIMED_OUT)
_LAST_WORDS = (Event.FATAL, Event.SIGNAL_CAUGHT, Event.CRASHED, Event.STACK_FRAME)
_NOT_KEPT_RUNNING = ("shadow", "starter", "tool", "job")
# The frames of the handler that writes a stack dump, and those that every dump ends with.
_IN_EVERY_DUMP = re.compile(
    r"dump_stack|terminate|__cxa_|pthread_kill|sig_?(?:coredump|backtrace)"
    r"|^(?:_*(?:libc_)?start|main|raise|gsignal|abort)"
)
_TOP_FRAMES, _LOGS_A_PASS = 3, 3
_ADVICE_BY_OWN_LOG = {
    "exited on an error": "Fix what that error names: the lines before it in the daemon's log say "
    "more. The MasterLog shows whether the daemon was started again.",
    "crashed": "A crash is a bug in HTCondor. Upgrade HTCondor: a later version may have the fix. "
    "If it still crashes, report it, with the stack dump and the log lines before it.",
}
_ADVICE_ON_DAGMAN = {
    "exited on an error": "Fix what that error names: the lines before it in dagman.out say more. "
    "If the DAG has left the queue, submit it again.",
    "crashed": "A crash is a bug in HTCondor: upgrade, or report it with the stack dump. Check "
    "that nothing deleted or changed the DAG's files and logs while it ran. If the DAG has left "
    "the queue, submit it again.",
}
_ADVICE = {
    "hung": "In its own log, the last lines before each kill show what it waited for: usually a "
    "disk, NFS or a name server. Raise {knob}_NOT_RESPONDING_TIMEOUT only if it was making "
    "progress. To read that log: {log}.",
    "unstartable": "Check the file that `condor_config_val -v {knob}` names.",
    "killed": "Signal 9 comes from outside: look for the out-of-memory killer in `dmesg`. Then run "
    "{log}, and read the last lines before each restart.",
    "crashing": "To see why, run {log}, and read the last lines before each restart.",
}


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    """At a daemon's second start, its master's log says whether the first life was cut short."""
    starts = snapshot.once(_starts)
    for party in [party for party, times in starts.items() if len(times) > 1][:_LOGS_A_PASS]:
        yield from last_words(snapshot, party.machine, party.type)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    fatal = snapshot.once(_last_words)
    for party, events in snapshot.once(_deaths).items():
        # In a paste, nothing may show who wrote the last words.
        own = fatal.get(party) or fatal.get(Party("host", party.name), [])
        yield from _by_master(snapshot, party, last_run(events, CRASH_LOOP_GAP_SECONDS), own)


def detect_saved(snapshot: Snapshot) -> Iterator[Finding]:
    for party, events in snapshot.once(_last_words).items():
        if all(party.type not in (other.type, "host") for other in snapshot.once(_deaths)):
            yield from _by_own_log(snapshot, party, events)


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    starts, deaths = snapshot.once(_starts), snapshot.once(_deaths)
    logged = set(map(snapshot.once(Directory).host, snapshot.happened(Event.DAEMON_STARTED)))
    yield _STARTS.keep({f"{party.type} {party.name}": times for party, times in starts.items()})
    for party, times in starts.items():
        if party not in deaths and party.machine not in logged:
            yield from _by_ads(snapshot, party, times)


def _last_words(snapshot: Snapshot) -> dict[Party, list[LogEvent]]:
    """At D_FULLDEBUG a daemon that is well may log its stack too, but not a dump's first line."""
    words = [e for e in snapshot.happened(*_LAST_WORDS) if e.daemon not in _NOT_KEPT_RUNNING]
    dying = (e for e in words if e.event is not Event.STACK_FRAME or "dump_stack" in e.text)
    moments = {(event.log, event.time) for event in dying}
    final = (event for event in words if (event.log, event.time) in moments)
    return grouped(final, snapshot.once(Directory).writer)


def _deaths(snapshot: Snapshot) -> dict[Party, list[LogEvent]]:
    """A daemon that was told to stop, and did so badly, has not died."""

    def process(line: LogEvent) -> tuple[str, str | None]:
        return line.log, line.fields.get("pid")

    directory = snapshot.once(Directory)
    stopping = set(map(process, snapshot.happened(Event.DAEMON_SIGNALLED)))
    # A daemon that gives up as it starts may exit with 0, just as on a condor_restart.
    born = {process(e): e.time for e in snapshot.happened(Event.DAEMON_STARTED)}
    stillborn = [
        replace(event, fields={**event.fields, "how": "exited as soon as it had started"})
        for event in snapshot.happened(Event.DAEMON_EXITED)
        if event.fields["status"] == "0"
        and event.time - born.get(process(event), 0) <= 2
        and child_in(event) in DAEMONS
    ]
    events = in_order([*snapshot.happened(*_DEATHS), *stillborn])
    died = (e for e in events if e.fields.get("hung") or process(e) not in stopping)
    return grouped(died, lambda line: directory.daemon(child_in(line), directory.host(line)))


def _by_master(
    snapshot: Snapshot, party: Party, deaths: list[LogEvent], fatal: list[LogEvent]
) -> Iterator[Finding | Note]:
    last = deaths[-1]
    hung = bool(last.fields.get("hung")) or last.event is Event.SHUTDOWN_TIMED_OUT
    # The master waits longer after each death, and the next life may be as long as the last.
    rhythm = pace(deaths) or 4 * cycle_period(snapshot)
    if not lately(snapshot, last.time, max(rhythm, cycle_period(snapshot))):
        return
    errors = after(fatal, deaths[0].time - 60)
    otherwise = "did not obey a fast shutdown" if hung else "cannot be executed"
    how = last.fields.get("how") or otherwise
    # Whoever asked for that shutdown, healer perhaps, already knows that the daemon hung.
    known = snapshot.live and last.event is Event.SHUTDOWN_TIMED_OUT
    pool_in_view = snapshot.live or snapshot.slots or snapshot.schedds
    if total(deaths) == 1 and (known or not hung) and pool_in_view:
        yield Note("daemon-died", party, f"The {party.type} {how}, once. ({last.source})")
        return
    cause = "killed" if "signal 9" in how else "crashing"
    if hung or last.event is Event.DAEMON_UNSTARTABLE:
        cause = "hung" if hung else "unstartable"
    knob = party.type.upper()
    said = f" {_how_it_ended(snapshot, errors)}" if errors else ""
    yield Finding(
        Kind.DAEMON_RESTARTING,
        cause,
        party,
        deaths[0].time,
        f"The {party.type} {how}, {how_often(total(deaths))}.{said}",
        _ADVICE[cause].format(knob=knob, log=fetch_command(party, knob)),
        cite(deaths, errors),
        sources=("log:master",),
        scope=scope_of(party),
        corroborated=bool(errors) and total(deaths) > 1,  # by its master's log and its own
        timeline=story(deaths, errors),
    )


def _by_own_log(snapshot: Snapshot, party: Party, words: list[LogEvent]) -> Iterator[Finding]:
    """Each life ends with one error, or one stack dump, or both."""
    sorts = grouped(words, lambda event: event.event)
    deaths = max(total(sorts.get(sort, ())) for sort in _LAST_WORDS[:3]) or 1
    if not lately(snapshot, words[-1].time, pace(words)):
        return
    who = "A daemon" if party.type == "host" else f"The {party.type}"
    how = "exited on an error" if words[-1].event is Event.FATAL else "crashed"
    advice = _ADVICE_BY_OWN_LOG[how]
    if party.type == "dagman":  # no master looks after it
        who, advice = "DAGMan", _ADVICE_ON_DAGMAN[how]
    yield Finding(
        Kind.DAEMON_RESTARTING,
        "crashing",
        party,
        words[0].time,
        f"{who} {how}, {how_often(deaths)}. {_how_it_ended(snapshot, words)}",
        advice,
        cite([event for event in words if event.event is not Event.STACK_FRAME] or words),
        lead=deaths == 1,
        timeline=story(words),
    )


def _how_it_ended(snapshot: Snapshot, words: list[LogEvent]) -> str:
    """The last error, or the signal, version and top frames of the last stack dump."""
    last = after(words, words[-1].time - 2)
    errors = [event.fields.get("why", "") for event in last if event.event is Event.FATAL]
    begins = [place for place, event in enumerate(last) if event.event is Event.CRASHED]
    frames = [e for e in last[begins[-1] if begins else 0 :] if e.event is Event.STACK_FRAME]
    signals = [event.fields["signal"] for event in last if event.event is Event.SIGNAL_CAUGHT]
    libraries = (re.search(r"condor_utils_(\d+_\d+_\d+)", frame.text) for frame in frames)
    versions = [found[1].replace("_", ".") for found in libraries if found] or [
        e.fields["version"] for e in snapshot.happened(Event.VERSION) if e.log == last[-1].log
    ]
    functions = [_function(frame.fields.get("symbol", "")) for frame in frames]
    top = [name for name in dict.fromkeys(functions) if name and not _IN_EVERY_DUMP.search(name)]
    facts = [
        *(f"signal {signal}" for signal in signals[-1:]),
        *(f"version {version}" for version in versions[-1:]),
        *([f"in {' < '.join(top[:_TOP_FRAMES])}"] if top else []),
    ]
    said = [f"Its last error: {error.removesuffix('.')}." for error in errors[-1:]]
    earlier = {e.fields.get("why", "") for e in words if e.event is Event.FATAL} - {*errors}
    if others := sorted({shape(why): why for why in earlier}.values())[:2]:
        said.append(f"At other times: {'; '.join(why.removesuffix('.') for why in others)}.")
    if frames or begins or signals:
        said.append(f"It left a stack dump{': ' if facts else ''}{', '.join(facts)}.")
    return " ".join(said)


def _function(symbol: str) -> str:
    """Scheduler::negotiate, of _ZN9Scheduler9negotiateEiP6Stream: each name follows its length."""
    if symbol.startswith(("_Znw", "_Zna")):
        return "operator new"
    names: list[str] = []
    rest = re.sub(r"^_Z[NKL]*", "", symbol)
    while (length := re.match(r"\d{1,3}", rest)) and (not names or symbol.startswith("_ZN")):
        end = length.end() + int(length[0])
        names, rest = [*names, rest[length.end() : end]], rest[end:]
    return "::".join(names) or symbol


def _starts(snapshot: Snapshot) -> dict[Party, list[float]]:
    """The recent starts that passes have seen of each daemon, since its master's own.

    A daemon that dies as it starts sends no ad, so its master's ad is the better witness.
    """
    known, starts = _STARTS.recall(snapshot), {}
    for party, witness, mark in _started_lately(snapshot):
        boot = max(snapshot.master.get(party.machine, Ad()).count("DaemonStartTime"), 1)
        times = {*known.get(f"{party.type} {party.name}", ()), witness.count(mark)}
        kept = sorted(time for time in times if time >= boot)
        has_ended = len(kept) > 1 or not witness.count(mark)
        watched = CRASH_LOOP_GAP_SECONDS if has_ended else STARTED_WELL_SECONDS
        if kept and snapshot.time + witness.skew - kept[-1] < watched:
            starts[party] = kept[-10:]
    return starts


def _started_lately(snapshot: Snapshot) -> Iterator[tuple[Party, Ad, str]]:
    """Each with the ad that dates its start, and the attribute. 0 there means "not running"."""
    watched = {host_in(key.partition(" ")[2]) for key in _STARTS.recall(snapshot)}

    def is_recent(ad: Ad, mark: str) -> bool:
        now = ad.count("MyCurrentTime") or snapshot.time
        return now - ad.count(mark) < STARTED_WELL_SECONDS or ad.machine in watched

    directory = snapshot.once(Directory)
    for kind in ("schedd", "negotiator", "startd"):
        mark = f"{kind.upper()}_StartTime"
        masters = {host: ad for host, ad in snapshot.master.items() if mark in ad}
        for host in (host for host, master in masters.items() if is_recent(master, mark)):
            yield directory.daemon(kind, host), masters[host], mark
        for ad in snapshot.daemons(kind):
            if kind == "startd" and ad.node in masters:
                continue  # nearly every node of a large pool: its master has spoken for it
            first = ad.machine in masters and directory.daemon(kind, ad.machine)
            if is_recent(ad, "DaemonStartTime") and (party := Party.daemon(kind, ad)) != first:
                yield party, ad, "DaemonStartTime"


def _by_ads(snapshot: Snapshot, party: Party, starts: list[float]) -> Iterator[Finding]:
    master = snapshot.master.get(party.machine, Ad())
    skew, heard = (master or party.ad).skew, party.ad.count("LastHeardFrom")
    # A daemon that dies as it starts sends no ad, and few of its lives show in its master's.
    ended = starts if master.number(f"{party.type.upper()}_StartTime") == 0 else starts[:-1]
    stillborn = [start for start in ended if 0 < heard < start - skew]
    lives = [later - earlier for earlier, later in pairwise(starts)][-CRASH_LOOP_RESTARTS:]
    often = len(lives) == CRASH_LOOP_RESTARTS and lately(snapshot, starts[-1] - skew, max(lives))
    if often or stillborn:
        since = starts[1] - skew if often else heard
        count = len(starts) - 1 if often else len(stillborn) + 1
        times = f"at least {how_often(count)} in {span(snapshot.time - since)}"
        stayed = " Its master stayed up." if master else ""
        yield Finding(
            Kind.DAEMON_RESTARTING,
            "unknown",
            party,
            since,
            f"The {party.type} crashed or restarted {times}.{stayed}",
            f"Unless somebody restarts it on purpose, run {fetch_command(party, 'MASTER')} to "
            "see why it exits. A full disk under SPOOL or LOG is a common reason.",
            (Evidence("collector", f"its last start was at {stamp(starts[-1] - skew)}"),),
            lead=not master,  # without that, its whole host may have been restarted
        )


KIND = Traits(
    Kind.DAEMON_RESTARTING,
    causes=("crashing", "killed", "hung", "unstartable"),
    depth=40,
    depth_of=lambda it: 7 if it.subject.type in ("host", "master") else None,
    stops=its_subject,
    absorbs_adjacent_lines=True,
)
