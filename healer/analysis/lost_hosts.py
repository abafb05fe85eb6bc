"""The part of `daemon-down` that needs no master's word: hosts that fall silent, and then vanish.

The ads of a host that crashes grow stale, and expire. Those of one that shuts down are withdrawn
while fresh. Once they are gone, only the last pass or the collector's log can say which it was.

An outage is one incident, so it keeps one subject from its first sign to its end: the host if its
master is gone too, and else the startd.
"""

import base64
import shlex
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from healer.analysis import collector_names
from healer.analysis.matches.suspects import Suspects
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
_WORDS = {  # the summary and the advice
    "host": (
        "{host} does not answer, and has stopped sending updates. The collector still has its ads.",
        "Check that {host} is up and on the network. If it is, log in there, and run "
        "`condor_who -quick` to see whether HTCondor runs.",
    ),
    "startd": (
        "The startd on {host} hangs or is gone. Its master is still there.",
        "On {host}, run `ps -o stat,wchan -C condor_startd` to see what it waits for: often a "
        "disk, a mount or condor_procd. The end of the StartLog may say more.",
    ),
    "unheard": (
        "{host} is up and answers healer, but its updates do not reach the collector.",
        "On {host}, run `condor_ping -type collector DAEMON`. Check the firewall and the route "
        "towards the central manager. The MasterLog says why an update failed.",
    ),
    "vanished": (
        "{host} has left the collector without shutting down.",
        "Check that {host} is up and on the network, and run `systemctl start condor` there. If it "
        "has been retired, run `healer silence --host {quoted} --for 7d --reason retired`. healer "
        "forgets it after a week.",
    ),
}


class LostHosts:
    """One pass's account of who is missing, carried on from the last one's."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._timeline = snapshot, snapshot.once(Timeline)
        self._before = _HOSTS.recall(snapshot)
        self._known, self._was_whole = unpack(self._before.roster), set(self._before.whole)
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
        age = Evidence(
            "collector", f"Last heard from {ad.name} {span(heard_ago(snapshot, ad))} ago"
        )
        if is_late and witness is master and (knob := _unheard(snapshot, ad)):
            self._now.overdue[machine] = 0
            yield self._lost("unheard", Party("host", machine, ad), heard, age, knob)
        elif (is_late and state is State.DOWN) or self._is_missed(machine, startds):
            # A master that has reported since the startd's update was due has outlived it.
            due = heard + overdue_after(update_period(snapshot, ad, "startd"))
            outlived = timeline.ad(master).count("LastHeardFrom") >= due
            whole = not timeline.ad(master) or (timeline.is_out(master) and not outlived)
            if whole or not explained:
                kind = "host" if whole or machine in self._was_whole else "startd"
                silence = Evidence(f"{kind}:{machine}", f"No answer at {ad.address}")
                outages = timeline.outages(Party("startd", ad.node)) or timeline.outages(master)
                found = self._lost(kind, Party(kind, machine, ad), heard, age, silence)
                yield replace(found, corroborated=any(each.confirmed for each in outages[-1:]))
        elif is_late:
            known = self._before.overdue.get(machine, heard)
            self._now.overdue[machine] = known if timeline.answers(witness) is None else 0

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
                kind = "host" if machine in self._was_whole else "startd"
                yield self._vanished(kind, machine, heard, [])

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
                yield self._vanished("host", machine, since, lines)
        if left:
            hosts = amount(len(left), "host")
            text = f"{hosts} left this collector with no sign of a crash: {some(left)}"
            yield Note("hosts-left", Party("pool", snapshot.pool), text)

    def _vanished(self, kind: str, machine: str, since: float, lines: list[LogEvent]) -> Finding:
        ago, subject = span(self._snapshot.time - since), Party(kind, machine, Ad(Machine=machine))
        gone = Evidence("collector", f"No ad of this {kind} is left; it fell silent {ago} ago")
        words = "vanished" if kind == "host" else kind
        found = self._lost(words, subject, since, gone, *cite(lines))
        return replace(found, cause="vanished", timeline=tuple(lines[-3:]))

    def _lost(self, words: str, subject: Party, since: float, *seen: Evidence) -> Finding:
        """Also records the loss for the next pass."""
        snapshot, machine, is_host = self._snapshot, subject.name, subject.type == "host"
        self._now.lost[machine] = since
        self._now.whole.extend([machine] if is_host else [])
        names = {"host": machine, "quoted": shlex.quote(machine)}
        summary, advice = (text.format_map(names) for text in _WORDS[words])
        slots = (Party("slot", ad.name, ad) for ad in snapshot.machines.get(machine, ()))
        out = self._timeline.out_on.get(machine, ()) if is_host else ()
        return Finding(
            *(Kind.DAEMON_DOWN, "silent", subject, since, summary, advice, seen),
            affected=(*slots, *(party for party in out if party.type == "schedd")),
            scope=scope_of_host(snapshot, machine),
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


def _unheard(snapshot: Snapshot, master: Ad) -> Evidence | None:
    """A host that is cut off one way. None if it reports elsewhere or seldom, or may be refused."""
    party = Party("master", master.machine, master)
    _, target = collector_names.reports_to(snapshot, party, master)
    knobs = snapshot.record(collector_names.question(party, master))
    period = timer("MASTER_UPDATE_INTERVAL", knobs)
    overdue = heard_ago(snapshot, master) > overdue_after(period, NOT_REPORTING_UPDATES)
    refusals = snapshot.happened(Event.DENIED, Event.AUTHENTICATION_FAILED)
    refused = any(e.daemon == "collector" and lately(snapshot, e.time, period) for e in refusals)
    if not overdue or refused or not collector_names.is_ours(snapshot, target):
        return None
    return Evidence(f"master:{master.name}", f"COLLECTOR_HOST = {target}")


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
