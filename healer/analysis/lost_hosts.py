"""The part of `daemon-down` that needs no master's word: hosts that fall silent, and then vanish.

The ads of a host that crashes grow stale, and expire. Those of one that shuts down are withdrawn
while fresh. Once they are gone, only the last pass or the collector's log can say which it was.

An outage is one incident, so it keeps one subject from its first sign to its end: the host if its
master is gone too, and else the startd.
"""

import base64
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from healer.analysis import collector_names
from healer.analysis.paths.suspects import Suspects
from healer.analysis.recurrence import cite, grouped, lately
from healer.analysis.skipped_schedds import skipped_schedds
from healer.analysis.withheld import is_glidein
from healer.model.ad import Ad, host_in
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot
from healer.model.timers import timer
from healer.model.words import amount, some, span
from healer.parties.links import scope_of_host
from healer.parties.pace import heard_ago, overdue_after, update_period
from healer.parties.thresholds import HOST_RETIRED_SECONDS, NOT_REPORTING_UPDATES
from healer.parties.timeline import State, Timeline


@dataclass(frozen=True)
class _Hosts:
    """By machine."""

    time: float = 0  # of the pass
    roster: str = ""  # those whose going would be a loss, packed
    lost: dict[str, float] = field(default_factory=dict)  # since when
    whole: list[str] = field(default_factory=list)  # lost with their masters
    # Late since then, and not proven lost. 0 for one that answers: it may report elsewhere.
    overdue: dict[str, float] = field(default_factory=dict)


_HOSTS = Remembered("lost-hosts", _Hosts)


class LostHosts:
    """One pass's account of who is missing, carried on from the last one's."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._timeline = snapshot, snapshot.once(Timeline)
        self._before = _HOSTS.recall(snapshot)
        self._known = unpack(self._before.roster)
        self._roster = _roster(snapshot, self._known if self._before.time else snapshot.master)
        self._now = _Hosts(snapshot.time, pack(self._roster))

    def detect(self, explained: Collection[str]) -> Iterator[Finding | Note | Memo]:
        """`explained` names the machines whose master itself says that a daemon is not running."""
        nodes, late = self._snapshot.machines, self._timeline.late
        suspects = {p.machine for p in late if p.type == "startd" or p.name not in nodes}
        suspects |= self._timeline.out_on.keys()
        for machine in sorted(suspects & self._roster):
            yield from self._with_ads(machine, machine in explained)
        yield from self._with_a_master_alone()
        yield from self._with_no_ads()
        yield _HOSTS.keep(self._now)

    def _with_ads(self, machine: str, explained: bool) -> Iterator[Finding]:
        snapshot, timeline, master = self._snapshot, self._timeline, Party("master", machine)
        slots = [ad for ad in snapshot.machines.get(machine, ()) if not ad.foreign]
        startds = [Party("startd", node) for node in dict.fromkeys(ad.node for ad in slots)]
        is_late = all(timeline.is_late(party) for party in startds or [master])
        witness = master if is_late and timeline.is_late(master) else next(iter(startds), master)
        ad, state = timeline.ad(witness), timeline.state(witness)
        heard = ad.count("LastHeardFrom")
        if is_late and witness is master and (unheard := _unheard(snapshot, ad)):
            self._lose(machine, heard, whole=True)
            self._now.overdue[machine] = 0
            yield unheard
        elif (is_late and state is State.DOWN) or self._is_missed(machine, startds):
            # A master that has reported since the startd's update was due has outlived it.
            due = heard + overdue_after(update_period(snapshot, ad, "startd"))
            outlived = timeline.ad(master).count("LastHeardFrom") >= due
            whole = not timeline.ad(master) or (timeline.is_out(master) and not outlived)
            if whole or not explained:
                yield self._silent(self._lose(machine, heard, whole=whole), ad)
        elif is_late:
            known = self._before.overdue.get(machine, heard)
            self._now.overdue[machine] = 0 if timeline.was_asked(witness) else known

    def _is_missed(self, machine: str, startds: list[Party]) -> bool:
        """No update is due yet. But it is silent, and HTCondor has failed to reach it too."""
        snapshot, timeline, master = self._snapshot, self._timeline, Party("master", machine)
        repeated = snapshot.once(Suspects).unclaimed_since
        missed = {startd: repeated[startd.name] for startd in startds if startd.name in repeated}
        if timeline.is_out(master):
            skipped = snapshot.once(skipped_schedds).items()
            missed |= {p: skips.since for p, skips in skipped if p.machine == machine}
        if machine in self._before.lost:
            missed = dict.fromkeys(startds, self._before.time) | missed
        return bool(timeline.ad(master)) and any(
            timeline.is_out(daemon)
            # One that has died is its master's to report, or to start again.
            and (timeline.is_out(master) or not timeline.refuses(daemon))
            and timeline.ad(daemon).count("LastHeardFrom") <= since + 1
            for daemon, since in missed.items()
        )

    def _with_a_master_alone(self) -> Iterator[Finding]:
        """A hung startd's ads expire too, while its master goes on vouching for it. A host that
        has just come back looks the same, until its startd's next update."""
        snapshot, was_lost = self._snapshot, self._before.lost
        for machine in was_lost.keys() - self._now.lost.keys() - snapshot.machines.keys():
            started = snapshot.master.get(machine, Ad()).moment("STARTD_StartTime")
            if started and started < (heard := was_lost[machine]):
                yield _vanished(snapshot, self._lose(machine, heard, whole=False), heard, [])

    def _with_no_ads(self) -> Iterator[Finding | Note]:
        snapshot, before, left = self._snapshot, self._before, []
        present = {*snapshot.machines, *snapshot.master, *(ad.machine for ad in snapshot.schedds)}
        expiries = (e for e in snapshot.happened(Event.AD_EXPIRED) if e.time >= before.time - 1)
        expired = grouped(expiries, lambda line: host_in(line.fields.get("name", "")))
        for machine in sorted((self._known | before.lost.keys()) - present):
            lines = expired.get(machine, [])
            expired_at = lines[0].time if lines else 0
            since = before.lost.get(machine) or before.overdue.get(machine, expired_at)
            if not since:
                left.append(machine)
            elif snapshot.time - since < HOST_RETIRED_SECONDS:
                yield _vanished(snapshot, self._lose(machine, since, whole=True), since, lines)
        if left:
            hosts = amount(len(left), "host")
            text = f"{hosts} left this collector with no sign of a crash: {some(left)}"
            yield Note("hosts-left", Party("pool", snapshot.pool), text)

    def _lose(self, machine: str, since: float, *, whole: bool) -> Party:
        """Record a loss, and return its subject. Once that is the host, it stays the host."""
        self._now.lost[machine] = since
        if whole := whole or machine in self._was_whole:
            self._now.whole.append(machine)
        return Party("host" if whole else "startd", machine, Ad(Machine=machine))

    @cached_property
    def _was_whole(self) -> set[str]:
        return set(self._before.whole)

    def _silent(self, subject: Party, ad: Ad) -> Finding:
        snapshot, machine = self._snapshot, subject.name
        summary = f"{machine} does not answer, and has sent no update since. Its ads linger."
        advice = (
            f"See whether {machine} is up and on the network, and whether HTCondor runs there: "
            "`condor_who -quick`."
        )
        if subject.type == "startd":
            summary = f"The startd on {machine} hangs or is gone. Its master is still there."
            advice = (
                f"On {machine}, see what it waits for (`ps -o stat,wchan -C condor_startd`): often "
                "a disk, a mount or condor_procd. The end of the StartLog may say more."
            )
        outages = self._timeline.outages(Party("master", machine))
        outages = self._timeline.outages(Party("startd", ad.node)) or outages
        return _finding(
            snapshot,
            Party(subject.type, machine, ad),
            (summary, advice),
            Evidence(f"{subject.type}:{machine}", f"No answer at {ad.address}"),
            corroborated=any(outage.confirmed for outage in outages[-1:]),
        )


def _roster(snapshot: Snapshot, known: Collection[str]) -> set[str]:
    hosts = {*snapshot.machines, *(ad.machine for ad in snapshot.schedds)}
    # A glidein's master may bear no mark, and its ad may outlast those of the slots that did.
    hosts.update(
        machine
        for machine, master in snapshot.master.items()
        if machine in known or "STARTD_StartTime" not in master
    )
    return {machine for machine in hosts if should_stay(snapshot, machine)}


def _unheard(snapshot: Snapshot, master: Ad) -> Finding | None:
    """A host that is cut off one way. None if it reports elsewhere or seldom, or may be refused."""
    party, machine = Party("master", master.machine, master), master.machine
    _, target = collector_names.reports_to(snapshot, party, master)
    knobs = snapshot.record(collector_names.question(party, master))
    period = timer("MASTER_UPDATE_INTERVAL", knobs)
    overdue = heard_ago(snapshot, master) > overdue_after(period, NOT_REPORTING_UPDATES)
    refusals = snapshot.happened(Event.DENIED, Event.AUTHENTICATION_FAILED)
    refused = any(e.daemon == "collector" and lately(snapshot, e.time, period) for e in refusals)
    if not overdue or refused or not collector_names.is_ours(snapshot, target):
        return None
    words = (
        f"{machine} is up and answers healer, but its updates do not reach the collector.",
        f"On {machine}, try `condor_ping -type collector DAEMON`. Check the firewall and the route "
        "towards the central manager; the MasterLog says why an update failed.",
    )
    seen = Evidence(f"master:{master.name}", f"COLLECTOR_HOST = {target}")
    return _finding(snapshot, Party("host", machine, master), words, seen, corroborated=False)


def _finding(
    snapshot: Snapshot, subject: Party, words: tuple[str, str], seen: Evidence, corroborated: bool
) -> Finding:
    ad = subject.ad
    heard = f"Last heard from {ad.name} {span(heard_ago(snapshot, ad))} ago"
    return Finding(
        *(Kind.DAEMON_DOWN, "silent", subject, ad.count("LastHeardFrom"), *words),
        (Evidence("collector", heard), seen),
        affected=_on_host(snapshot, subject),
        scope=scope_of_host(snapshot, subject.name),
        corroborated=corroborated,
    )


def _vanished(snapshot: Snapshot, subject: Party, since: float, lines: list[LogEvent]) -> Finding:
    machine = subject.name
    title = machine if subject.type == "host" else f"The startd on {machine}"
    gone = f"No ad of this {subject.type} is left; it fell silent {span(snapshot.time - since)} ago"
    return Finding(
        Kind.DAEMON_DOWN,
        "vanished",
        subject,
        since,
        f"{title} has left the collector without shutting down.",
        f"See whether {machine} is up and on the network, and start HTCondor there. If it has "
        "been retired, silence it; healer forgets it after a week.",
        (Evidence("collector", gone), *cite(lines)),
        affected=_on_host(snapshot, subject),
        timeline=tuple(lines[-3:]),
    )


def _on_host(snapshot: Snapshot, subject: Party) -> tuple[Party, ...]:
    slots = (Party("slot", ad.name, ad) for ad in snapshot.machines.get(subject.name, ()))
    out = snapshot.once(Timeline).out_on.get(subject.name, ()) if subject.type == "host" else ()
    return (*slots, *(party for party in out if party.type == "schedd"))


def should_stay(snapshot: Snapshot, machine: str) -> bool:
    """Foreign nodes come and go, and a hibernating machine has said that it will sleep."""
    ads = snapshot.machines.get(machine) or [snapshot.master.get(machine, Ad())]
    return not all(
        ad.foreign or is_glidein(ad) or ad.get("Offline") or ad.get("HibernationLevel")
        for ad in ads
    )


def pack(machines: Collection[str]) -> str:
    """A pool's names differ little from one another, so this is a few bytes a host."""
    return base64.b85encode(zlib.compress("\0".join(sorted(machines)).encode())).decode()


def unpack(packed: str) -> set[str]:
    try:
        return set(zlib.decompress(base64.b85decode(packed)).decode().split("\0")) - {""}
    except (ValueError, zlib.error):
        return set()
