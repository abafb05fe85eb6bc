"""A daemon that its master no longer runs, and a host that has gone silent.

A daemon that stops cleanly withdraws its ad. One that dies leaves it behind, and the negotiator
goes on matching jobs to it until it expires.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from healer.analysis import lost_hosts
from healer.analysis.directory import Directory, child_in, last_words
from healer.analysis.recurrence import cite, grouped, story
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad, host_in
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import span
from healer.parties.links import scope_of_host
from healer.parties.thresholds import LEFT_DOWN_SECONDS, STEP_SECONDS
from healer.parties.timeline import Timeline

_DIED = Remembered("daemon-down", dict[str, float])  # by `_Gap.key`
_DAEMONS = ("startd", "schedd", "collector")  # a missing negotiator is `negotiator-stalled`
_DEATHS = (Event.DAEMON_DIED, Event.DAEMON_UNSTARTABLE)
_LIFE = (*_DEATHS, Event.DAEMON_STARTED, Event.DAEMON_EXITED, Event.DAEMON_SIGNALLED)
_LOGS_A_PASS = 5
_OFF = 0  # in the memo, in place of the time of death


@dataclass(frozen=True, slots=True)
class _Gap:
    """A daemon that is not running."""

    daemon: str
    machine: str
    master: Ad
    lingering: Sequence[Ad]

    @property
    def key(self) -> str:
        return f"{self.daemon} {self.machine}"


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    yield from snapshot.once(Timeline).probes()
    known = _DIED.recall(snapshot)
    gaps, lives = list(_gaps(snapshot)), snapshot.once(_lives)
    unexplained = [
        gap for gap in gaps if not (gap.lingering or gap.key in known or gap.key in lives)
    ]
    yield from map(_master_log, unexplained[:_LOGS_A_PASS])
    dead = [gap for gap in gaps if gap.lingering or known.get(gap.key)]
    for gap in dead[:_LOGS_A_PASS]:
        yield from last_words(snapshot, gap.machine, gap.daemon)


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    gaps = list(_gaps(snapshot))
    yield from _judged(snapshot, gaps)
    if snapshot.is_whole:
        yield from lost_hosts.LostHosts(snapshot).detect({gap.machine for gap in gaps})


def detect_saved(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    gaps = list(_gaps(snapshot))
    return _judged(snapshot, [*gaps, *_gaps_in_logs(snapshot, {gap.key for gap in gaps})])


def _judged(snapshot: Snapshot, gaps: Sequence[_Gap]) -> Iterator[Finding | Note | Memo]:
    known, lives = _DIED.recall(snapshot), snapshot.once(_lives)
    verdicts = {}
    matches = grouped(
        snapshot.happened(Event.MATCHED) if gaps else (),
        lambda event: host_in(event.fields.get("slot", "")),
    )
    for gap in gaps:
        life = lives.get(gap.key, [])
        died = _time_of_death(gap, life, known.get(gap.key))
        if died:
            verdicts[gap.key] = died
            matched = matches.get(gap.machine, ()) if gap.daemon == "startd" else ()
            yield _finding(snapshot, gap, died, life, [e for e in matched if e.time > died])
            continue
        if life or gap.key in known or _master_log(gap) in snapshot.answers:
            verdicts[gap.key] = _OFF
        how = "was switched off" if life else "is not running, and there is no sign that it crashed"
        yield Note("daemon-off", Party(gap.daemon, gap.machine), f"The {gap.daemon} {how}.")
    yield _DIED.keep(verdicts)


def _gaps(snapshot: Snapshot) -> Iterator[_Gap]:
    """A master publishes a start time of 0 for each daemon that it should run, and does not."""
    died, timeline = _DIED.recall(snapshot), snapshot.once(Timeline)
    for master in snapshot.masters:
        for daemon in _DAEMONS:
            is_off = master.number(f"{daemon.upper()}_StartTime") == 0
            # A daemon that has died may be started, and die again before it has sent an ad.
            trying = died.get(f"{daemon} {master.machine}")
            started = timeline.started(Party(daemon, master.machine)) if trying else 0
            if not is_off and snapshot.time - started >= STEP_SECONDS:
                continue
            slots = snapshot.machines.get(master.machine, ())
            candidates = slots if daemon == "startd" else snapshot.daemons(daemon)
            ads = [ad for ad in candidates if ad.machine == master.machine]
            # An ad that is newer than the master's comes from a daemon that has started since.
            last_word = (not is_off and trying) or master.count("LastHeardFrom")
            alive = any(ad.count("LastHeardFrom") > last_word for ad in ads)
            if not (alive or master.foreign) and lost_hosts.should_stay(snapshot, master.machine):
                yield _Gap(daemon, master.machine, master, ads)


def _lives(snapshot: Snapshot) -> dict[str, list[LogEvent]]:
    """What the masters' logs say of each daemon, oldest first."""
    host = snapshot.once(Directory).host
    lines = snapshot.happened(*_LIFE, Event.RESTART_PLANNED)
    return grouped(lines, lambda line: f"{child_in(line)} {host(line)}")


def _gaps_in_logs(snapshot: Snapshot, seen: set[str]) -> Iterator[_Gap]:
    """Saved logs that end with a daemon dead, and its master in no hurry to start it."""
    for key, life in snapshot.once(_lives).items():
        daemon, _, machine = key.partition(" ")
        delay = int(life[-1].fields.get("delay", 0))
        if daemon in _DAEMONS and key not in seen and delay >= LEFT_DOWN_SECONDS:
            yield _Gap(daemon, machine, Ad(), ())


def _time_of_death(gap: _Gap, life: Sequence[LogEvent], remembered: float | None) -> float:
    """0 when the daemon was stopped on purpose, or nothing shows that it was not."""
    acts = [event for event in life if event.event in _LIFE]
    if acts and acts[-1].event is not Event.DAEMON_STARTED:
        # A daemon that is slow to obey a condor_off is killed, and so "dies".
        asked = len(acts) > 1 and acts[-2].event is Event.DAEMON_SIGNALLED
        crashed = acts[-1].event in _DEATHS and not asked
        return acts[-1].time if crashed or life[-1].event is Event.RESTART_PLANNED else _OFF
    heard = max((ad.count("LastHeardFrom") for ad in gap.lingering), default=_OFF)
    return heard or remembered or _OFF


def _master_log(gap: _Gap) -> Probe:
    return Probe(Ask.LOG, gap.master.address, names=("MASTER",))


def _finding(
    snapshot: Snapshot,
    gap: _Gap,
    died: float,
    life: Sequence[LogEvent],
    matches: Sequence[LogEvent],
) -> Finding:
    ad = gap.lingering[0] if gap.lingering else Ad(Machine=gap.machine)
    last = [event for event in life if event.time >= died]
    evidence = list(cite(last, matches))
    if gap.master:
        start = f"{gap.daemon.upper()}_StartTime"
        said = f"The master's ad has {start} = {gap.master.count(start):.0f}"
        evidence.append(Evidence("collector", said))
    if gap.lingering:
        age = span(snapshot.time - ad.count("LastHeardFrom"))
        evidence.append(Evidence("collector", f"The ad of {ad.name} was left behind {age} ago"))
    still = " The negotiator still matches jobs to it." if matches and gap.lingering else ""
    return Finding(
        Kind.DAEMON_DOWN,
        "died",
        Party(gap.daemon, (gap.daemon == "schedd" and ad.label) or gap.machine, ad),
        died,
        f"The {gap.daemon} on {gap.machine} has died, and has not come up again." + still,
        f"To see why, read the end of its log and of the MasterLog on {gap.machine}. Its master "
        f"waits before it starts it again. To start it now: `condor_on -daemon {gap.daemon} "
        f"-name {shlex.quote(gap.master.name or gap.machine)}`.",
        tuple(evidence),
        affected=tuple(Party("slot", a.name, a) for a in gap.lingering if gap.daemon == "startd"),
        timeline=story(life[-6:], matches),
        scope=scope_of_host(snapshot, gap.machine) if gap.daemon == "startd" else None,
    )


KIND = Traits(
    Kind.DAEMON_DOWN,
    causes=("died", "silent", "vanished"),
    depth=50,
    depth_of=lambda it: 8 if it.subject.type == "host" else None,
    stops=its_subject,
)
