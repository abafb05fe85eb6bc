"""The part of `daemon-down` that needs no master: hosts that fall silent, and then vanish.

The ads of a host that crashes grow stale, and expire. Those of one that shuts down are withdrawn
while fresh. Once they are gone, only the last pass or the collector's log can say which it was.

An outage is one incident, so it keeps one subject from its first sign to its end: the host if its
master is gone too, and else the startd.
"""

import base64
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from healer.analysis import unheard_hosts
from healer.analysis.recurrence import cite, grouped, in_turn
from healer.analysis.withheld import is_glidein
from healer.model.ad import Ad, host_in
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.probes import NO_ANSWER, Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import DAY, amount, some, span

_MEMO = "lost-hosts"
_PINGS_A_PASS = 15
_FORGOTTEN_AFTER = 7 * DAY  # by then a host has been retired, not lost
_SYMPTOMS = (
    (Kind.MATCH_CYCLING, "unreachable"),
    (Kind.SCHEDD_UNRESPONSIVE, "unreachable"),
    (Kind.SCHEDD_UNRESPONSIVE, "hung"),
)


def known_lost(snapshot: Snapshot) -> Collection[str]:
    """The machines that the last pass found silent or gone."""
    return set(snapshot.memory.get(_MEMO, {}).get("lost", ()))


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    lost = known_lost(snapshot)
    stale, overdue = _stale(snapshot), snapshot.memory.get(_MEMO, {}).get("overdue", {})
    alive = [ad for name, (what, ad) in stale.items() if what == "host" and overdue.get(name) == 0]
    yield from map(unheard_hosts.question, in_turn(snapshot, alive)[:_PINGS_A_PASS])
    new = [(machine, ad) for machine, (_, ad) in stale.items() if machine not in lost]
    staying = (ad for machine, ad in in_turn(snapshot, new) if should_stay(snapshot, machine))
    for ad in islice(staying, _PINGS_A_PASS):
        yield from dict.fromkeys((Probe(Ask.PING, ad.address), *master_ping(snapshot, ad.machine)))


def master_ping(snapshot: Snapshot, machine: str) -> Iterator[Probe]:
    """The question whose answer tells a host that is gone from one daemon that is."""
    if master := snapshot.master.get(machine):
        yield Probe(Ask.PING, master.address)


def _master_is_silent(snapshot: Snapshot, machine: str) -> bool:
    answers = (snapshot.answers.get(probe) for probe in master_ping(snapshot, machine))
    return any(answer and answer.failure in NO_ANSWER for answer in answers)


def _lost_with_master(snapshot: Snapshot, slot: Ad) -> bool:
    """The master is not overdue yet, but does not answer, and has not outlived this slot."""
    if (master := snapshot.master.get(slot.machine)) is None:
        return True
    missed = slot.count("LastHeardFrom") + snapshot.interval("UPDATE_INTERVAL") + 5
    return master.count("LastHeardFrom") < missed and _master_is_silent(snapshot, slot.machine)


def behind_symptoms(findings: Sequence[Finding], snapshot: Snapshot) -> list[Finding]:
    """Hosts that have not missed two updates yet, though other findings already show the loss.

    Such a host has sent nothing since the trouble began, and its master does not answer either.
    """
    named = {found.subject.machine for found in findings if found.kind is Kind.DAEMON_DOWN}
    began = {
        found.subject.machine: found.since
        for found in findings
        if (found.kind, found.cause) in _SYMPTOMS and not found.lead
    }
    hosts = []
    for machine in sorted(began.keys() - named):
        if _master_is_silent(snapshot, machine) and should_stay(snapshot, machine):
            master, schedds = snapshot.master[machine], snapshot.schedds
            ads = (master, *snapshot.machines.get(machine, ()), *schedds)
            heard = max(ad.count("LastHeardFrom") for ad in ads if ad.machine == machine)
            if heard <= began[machine] + 1:
                hosts.append(_silent(snapshot, "host", master, ""))
    return hosts


def detect(snapshot: Snapshot, explained: Collection[str]) -> Iterator[Finding | Note | Memo]:
    """`explained` names the machines whose master itself says that a daemon is not running."""
    if not snapshot.live or snapshot.refilling or not snapshot.was_read("collector"):
        return
    losses = _Losses(snapshot)
    yield from losses.with_stale_ads(explained)
    yield from losses.with_a_master_alone()
    yield from losses.with_no_ads()
    yield losses.memo()


class _Losses:
    """One pass's account of who is missing, carried on from the last one's."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._before = snapshot.memory.get(_MEMO, {"roster": pack(()), "lost": {}})
        self._known = unpack(self._before["roster"])
        first_pass = _MEMO not in snapshot.memory
        self._roster = _roster(snapshot, snapshot.master.keys() if first_pass else self._known)
        self._lost: dict[str, float] = {}  # by machine, since when
        self._whole = set(self._before.get("whole", ()))  # lost with their masters
        # Late, and not proven lost. 0 for one that answers, and may report to another collector.
        self._overdue: dict[str, float] = {}
        self._was_overdue = self._before.get("overdue", {})

    def with_stale_ads(self, explained: Collection[str]) -> Iterator[Finding]:
        snapshot = self._snapshot
        for machine, (daemon, ad) in _stale(snapshot).items():
            if machine not in self._roster:
                continue
            heard = ad.count("LastHeardFrom")
            answer = snapshot.answers.get(Probe(Ask.PING, ad.address))
            silent = answer.failure in NO_ANSWER if answer else machine in self._before["lost"]
            if daemon == "host" and (unheard := unheard_hosts.finding(snapshot, ad)):
                self._lose(machine, heard, whole=True)
                self._overdue[machine] = 0
                yield unheard
            elif silent and (daemon == "host" or machine not in explained):
                whole = daemon == "host" or _lost_with_master(snapshot, ad)
                subject = self._lose(machine, heard, whole=whole)
                yield _silent(snapshot, subject.type, ad, answer.text if answer else "")
            elif answer and not silent:
                self._overdue[machine] = 0
            else:
                self._overdue[machine] = self._was_overdue.get(machine, heard)

    def with_a_master_alone(self) -> Iterator[Finding]:
        """A hung startd's ads expire too, while its master goes on vouching for it. A host that
        has just come back looks the same, until its startd's next update."""
        snapshot, was_lost = self._snapshot, self._before["lost"]
        for machine in was_lost.keys() - self._lost.keys() - snapshot.machines.keys():
            started = snapshot.master.get(machine, Ad()).moment("STARTD_StartTime")
            if started and started < (heard := was_lost[machine]):
                yield _vanished(snapshot, self._lose(machine, heard, whole=False), heard, [])

    def with_no_ads(self) -> Iterator[Finding | Note]:
        snapshot, was_lost = self._snapshot, self._before["lost"]
        present = {*snapshot.machines, *snapshot.master, *(ad.machine for ad in snapshot.schedds)}
        expiries = grouped(snapshot.happened(Event.AD_EXPIRED), _expired_host)
        last_pass, left = self._before.get("time", 0), []
        for machine in sorted((self._known | was_lost.keys()) - present):
            lines = [line for line in expiries.get(machine, ()) if line.time >= last_pass - 1]
            since = was_lost.get(machine) or self._was_overdue.get(machine, lines and lines[0].time)
            if not since:
                left.append(machine)
            elif snapshot.time - since < _FORGOTTEN_AFTER:
                yield _vanished(snapshot, self._lose(machine, since, whole=True), since, lines)
        if left:
            hosts = amount(len(left), "host")
            text = f"{hosts} left this collector with no sign of a crash: {some(left)}"
            yield Note("hosts-left", Party("pool", snapshot.pool), text)

    def memo(self) -> Memo:
        return Memo(
            _MEMO,
            {
                "time": self._snapshot.time,
                "roster": pack(self._roster),
                "lost": self._lost,
                "overdue": self._overdue,
                "whole": sorted(self._whole & self._lost.keys()),
            },
        )

    def _lose(self, machine: str, since: float, *, whole: bool) -> Party:
        """Record a loss, and return its subject. Once that is the host, it stays the host."""
        self._lost[machine] = since
        if whole:
            self._whole.add(machine)
        return Party("host" if machine in self._whole else "startd", machine, Ad(Machine=machine))


def _roster(snapshot: Snapshot, known: Collection[str]) -> set[str]:
    """The machines whose going would be a loss."""
    hosts = {*snapshot.machines, *(ad.machine for ad in snapshot.schedds)}
    # A glidein's master may bear no mark, and its ad may outlast those of the slots that did.
    hosts.update(
        machine
        for machine, master in snapshot.master.items()
        if machine in known or "STARTD_StartTime" not in master
    )
    return {machine for machine in hosts if should_stay(snapshot, machine)}


def should_stay(snapshot: Snapshot, machine: str) -> bool:
    """Foreign nodes come and go, and a hibernating machine has said that it will sleep."""
    ads = snapshot.machines.get(machine) or [snapshot.master.get(machine, Ad())]
    return not all(
        ad.foreign or is_glidein(ad) or ad.get("Offline") or ad.get("HibernationLevel")
        for ad in ads
    )


def _stale(snapshot: Snapshot) -> Mapping[str, tuple[str, Ad]]:
    """The machines that have missed updates, with what has: the whole "host", or its "startd"."""
    slots_due, master_due = (
        snapshot.time - 2 * snapshot.interval(knob) - 5
        for knob in ("UPDATE_INTERVAL", "MASTER_UPDATE_INTERVAL")
    )
    stale = {}
    for machine, slots in snapshot.machines.items():
        if all(0 < slot.count("LastHeardFrom") < slots_due or slot.foreign for slot in slots):
            stale[machine] = ("startd", min(slots, key=lambda slot: slot.foreign))
    for machine, master in snapshot.master.items():
        others_agree = machine in stale or machine not in snapshot.machines
        if others_agree and 0 < master.count("LastHeardFrom") < master_due:
            stale[machine] = ("host", master)
    return stale


def _expired_host(event: LogEvent) -> str:
    return host_in(event.fields.get("name", ""))


def _title(daemon: str, machine: str) -> str:
    return machine if daemon == "host" else f"The {daemon} on {machine}"


def _silent(snapshot: Snapshot, daemon: str, ad: Ad, said: str) -> Finding:
    machine, heard = ad.machine, ad.count("LastHeardFrom")
    return Finding(
        Kind.DAEMON_DOWN,
        "silent",
        Party(daemon, machine, ad),
        heard,
        f"{_title(daemon, machine)} sends no updates and does not answer, though its ads linger.",
        f"See whether {machine} is up and on the network, and whether HTCondor runs there: "
        "`condor_who -quick`.",
        (
            Evidence("collector", f"Last heard from {ad.name} {span(snapshot.time - heard)} ago"),
            Evidence(f"{daemon}:{machine}", f"No answer at {ad.address}. {said}".strip()),
        ),
        affected=tuple(
            Party("slot", slot.name, slot) for slot in snapshot.machines.get(machine, ())
        ),
    )


def _vanished(snapshot: Snapshot, subject: Party, since: float, lines: list[LogEvent]) -> Finding:
    machine = subject.name
    gone = f"No ad of this {subject.type} is left; it fell silent {span(snapshot.time - since)} ago"
    return Finding(
        Kind.DAEMON_DOWN,
        "vanished",
        subject,
        since,
        f"{_title(subject.type, machine)} has left the collector without shutting down.",
        f"See whether {machine} is up and on the network, and start HTCondor there. If it has "
        "been retired, silence it; healer forgets it after a week.",
        (Evidence("collector", gone), *cite(lines)),
        timeline=tuple(lines[-3:]),
    )


def pack(machines: Collection[str]) -> str:
    """A pool's names differ little from one another, so this is a few bytes a host."""
    return base64.b85encode(zlib.compress("\0".join(sorted(machines)).encode())).decode()


def unpack(packed: str) -> set[str]:
    return set(zlib.decompress(base64.b85decode(packed)).decode().split("\0")) - {""}
