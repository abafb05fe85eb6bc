"""A daemon that is alive, and advertises an address that its peers cannot use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from healer.analysis.deaf_nodes import DeafNodes
from healer.analysis.directory import Directory, endpoint, option
from healer.analysis.lost_matches import Matches
from healer.analysis.recurrence import (
    after,
    cite,
    grouped,
    how_often,
    in_turn,
    occasions,
    pace,
    story,
)
from healer.detect import schedd_unresponsive
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.probes import NO_ANSWER, Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import span
from healer.parties.pace import heard_ago, update_period

_MEMO = "bad-address"
_PINGS_A_PASS = 20
_NOWHERE = re.compile(r"(?:^<|addrs=|\+)(?:0\.0\.0\.0|\[(?:::|--)\])[:-]")
_ADVICE = (
    "On {host}, `condor_config_val -v NETWORK_INTERFACE TCP_FORWARDING_HOST` (and their "
    "{daemon}. forms) must give an address that the pool can reach, and so must /etc/hosts. "
    "A host behind NAT needs CCB_ADDRESS. Then `condor_reconfig`; a new NETWORK_INTERFACE takes "
    "a restart."
)
_DEAF_ADVICE = (
    "On {host}, see whether condor_shared_port hangs (`ps -o stat,wchan -C condor_shared_port`), "
    "and check the firewall for inbound connections."
)


@dataclass(frozen=True)
class _Verdict:
    cause: str
    why: str
    since: float
    evidence: tuple[Evidence, ...] = ()
    advice: str = _ADVICE


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    suspects = [ad for ad in _daemons(snapshot) if _strays(snapshot, ad) and not ad.foreign]
    known = snapshot.memory.get(_MEMO, {})
    suspects = sorted(in_turn(snapshot, suspects), key=lambda ad: ad.address not in known)
    for ad in suspects[:_PINGS_A_PASS]:
        yield Probe(Ask.PING, ad.address)
        yield Probe(Ask.PING, snapshot.master[ad.machine].address)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(DeafNodes).probes()


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    directory = Directory(snapshot)
    daemons = _daemons(snapshot)
    connects = grouped(
        snapshot.happened(Event.CONNECT_FAILED), lambda event: endpoint(event.fields["address"])[:2]
    )
    cycling = {}
    if any(answer.failure for answer in snapshot.answers.values()):
        cycling = {s.machine: s.since for s in Matches(snapshot, directory).streaks()}
    networked = {ad.machine for ad in daemons if not _is_loopback(ad.address)}
    known, since = snapshot.memory.get(_MEMO, {}), {}
    for ad in daemons:
        failures = connects.get(endpoint(ad.address)[:2], []) if connects else []
        apart = networked and _is_loopback(ad.address)
        odd = apart or _NOWHERE.search(ad.address) or _strays(snapshot, ad)
        deaf = _deaf(snapshot, ad)
        if not (odd or deaf or failures or ad.node in cycling or ad.label in snapshot.schedd):
            continue
        party = _party(snapshot, ad)
        failures = after(failures, ad.moment("DaemonStartTime") or 0)
        trouble = [event.time for event in failures[:1]]
        if party.type == "startd" and ad.node in cycling:
            trouble.append(cycling[ad.node])
        if party.type == "schedd" and not snapshot.was_read(f"schedd:{party.name}"):
            trouble.append(snapshot.memory.get(schedd_unresponsive.SINCE, {}).get(party.name, 0))
        verdict = _unusable(snapshot, ad, networked) or _unreachable(
            snapshot, party, failures, min(filter(None, trouble), default=None)
        )
        if verdict := verdict or deaf:
            since[ad.address] = min(verdict.since, known.get(ad.address, verdict.since))
            yield _finding(snapshot, party, verdict, since[ad.address], failures)
    yield from (Memo(_MEMO, since), snapshot.once(DeafNodes).memo())
    if not snapshot.live and not daemons:
        yield from _in_logs(snapshot, directory)


def _daemons(snapshot: Snapshot) -> list[Ad]:
    """Those that others connect to. One behind CCB connects back instead."""
    ads = (*snapshot.daemons("startd"), *snapshot.schedds)
    return [
        ad for ad in ads if (at := ad.address) and "CCBID=" not in at and not ad.flag("Offline")
    ]


def _party(snapshot: Snapshot, ad: Ad) -> Party:
    if snapshot.schedd.get(ad.label) is ad or ad.node not in snapshot.nodes:
        return Party.daemon("schedd", ad)
    return Party.daemon("startd", ad)


def _is_loopback(address: str) -> bool:
    return address.startswith(("<127.", "<[::1]"))


def _configured(snapshot: Snapshot, ad: Ad) -> float:
    """A daemon chooses its address when it starts or is reconfigured."""
    return ad.moment("DaemonLastReconfigTime") or ad.moment("DaemonStartTime") or snapshot.time


def _strays(snapshot: Snapshot, ad: Ad) -> bool:
    master = known.address if (known := snapshot.master.get(ad.machine)) else ""
    if not master or (master[1:2] != "[" and ad.address.startswith(master.partition(":")[0] + ":")):
        return False  # the usual case, without parsing
    return endpoint(master).host != endpoint(ad.address).host


def _unusable(snapshot: Snapshot, ad: Ad, networked: set[str]) -> _Verdict | None:
    """What the address itself gives away."""
    if _NOWHERE.search(ad.address):
        return _Verdict("unspecified", "which names no host at all", _configured(snapshot, ad))
    others = len(networked) > (ad.machine in networked)
    if others and _is_loopback(ad.address) and not _on_loopback(snapshot, ad.machine):
        why = "which no other host of the pool can reach"
        return _Verdict("loopback", why, _configured(snapshot, ad))
    return None


def _on_loopback(snapshot: Snapshot, machine: str) -> bool:
    """Whether this host belongs to a personal pool, whose collector is on loopback too."""
    local = [ad for ad in snapshot.collectors if _is_loopback(ad.address)]
    master = snapshot.master.get(machine, Ad()).address
    return any(ad.machine == machine or _is_loopback(master) for ad in local)


def _unreachable(
    snapshot: Snapshot, party: Party, failures: list[LogEvent], trouble: float | None
) -> _Verdict | None:
    """A dead or hung daemon does not answer either, but it sends no new ads."""
    ad, strays = party.ad, _strays(snapshot, party.ad)
    if not strays and trouble is None:
        return None
    master = snapshot.master.get(ad.machine, Ad())
    alive = trouble is not None and ad.count("LastHeardFrom") > trouble + 1
    if snapshot.live:
        failure = _failure(snapshot, party)
        beside = snapshot.answers.get(Probe(Ask.PING, master.address))
        fresh = heard_ago(snapshot, ad) <= 1.5 * update_period(snapshot, ad, party.type) + 2
        if strays and beside and not beside.failure:
            proven = fresh and failure in NO_ANSWER
        else:
            proven = fresh and alive and failure is Failure.UNREACHABLE
    else:
        current = bool(failures) and failures[-1].time + 3 * pace(failures) >= snapshot.time - 2
        proven = occasions(failures) > 1 and current and (alive or strays)
    if not proven:
        return None
    evidence = [Evidence("collector", f"its ad is only {heard_ago(snapshot, ad):.0f}s old")]
    if strays:
        evidence.append(Evidence("collector", f"its master is at {master.address}"))
    if snapshot.live:
        evidence.append(Evidence(f"{party.type}:{party.name}", "no answer to healer either"))
    since = trouble or _configured(snapshot, ad)
    return _Verdict("unreachable", "where nothing answers", since, tuple(evidence))


def _deaf(snapshot: Snapshot, ad: Ad) -> _Verdict | None:
    if (since := snapshot.once(DeafNodes).since(ad)) is None:
        return None
    evidence = (
        Evidence("collector", f"its ad is only {heard_ago(snapshot, ad):.0f}s old"),
        Evidence(f"startd:{ad.node}", f"no answer to healer for {span(snapshot.time - since)}"),
    )
    why = "where nothing answers, so claims cannot be released and jobs cannot start"
    return _Verdict("unreachable", why, since, evidence, _DEAF_ADVICE)


def _failure(snapshot: Snapshot, party: Party) -> Failure | None:
    if ping := snapshot.answers.get(Probe(Ask.PING, party.ad.address)):
        return ping.failure
    source = f"{party.type}:{party.name}"
    return next((unread.reason for unread in snapshot.unread if unread.source == source), None)


def _finding(
    snapshot: Snapshot, party: Party, verdict: _Verdict, since: float, failures: list[LogEvent]
) -> Finding:
    ad = party.ad
    slots = snapshot.nodes[ad.node] if party.type == "startd" else []
    shown = option(ad.address, "addrs") if verdict.cause == "unspecified" else ""
    place = endpoint(ad.address)
    return Finding(
        Kind.BAD_ADDRESS,
        verdict.cause,
        party,
        since,
        f"The {party.type} advertises {shown or f'{place.host}:{place.port}'}, {verdict.why}.",
        verdict.advice.format(host=ad.machine, daemon=party.type.upper()),
        (Evidence("collector", f"MyAddress = {ad.address}"), *verdict.evidence, *cite(failures)),
        affected=tuple(Party("slot", slot.name, slot) for slot in slots),
        timeline=story(failures),
    )


def _in_logs(snapshot: Snapshot, directory: Directory) -> Iterator[Finding | Note]:
    """Without ads, the addresses are those in the negotiator's matches and in failed connects."""
    odd = [
        event
        for event in snapshot.happened(Event.MATCHED)
        if any(_NOWHERE.search(event.fields[end]) for end in ("schedd", "startd"))
        or _is_loopback(event.fields["schedd"]) != _is_loopback(event.fields["startd"])
    ]
    if odd and snapshot.happened(Event.CLAIM_REFUSED, Event.CLAIM_ACCEPTED):
        text = (
            f"{odd[-1].source} shows an address that no other host could use. The claim did reach "
            "the startd, so that is not the cause; it may be a mask put on by whoever sent this."
        )
        yield Note("odd-address", directory.slot(directory.slot_name(odd[-1])), text)
        return

    def owner(event: LogEvent) -> Party:
        startd = event.fields["startd"]
        if _NOWHERE.search(startd) or _is_loopback(startd):
            return directory.startd(directory.node(directory.slot_name(event)))
        return directory.schedd_at(event.fields["schedd"])

    for party, events in grouped(odd, owner).items():
        times = how_often(len(events))
        yield _lead(party, f"It was matched {times} at an address that others cannot use.", events)


def _lead(party: Party, summary: str, events: list[LogEvent]) -> Finding:
    return Finding(
        Kind.BAD_ADDRESS,
        "unknown",
        party,
        events[0].time,
        summary,
        "Collect `condor_status -any -af MyType Name MyAddress`. "
        + _ADVICE.format(host=party.name, daemon=party.type.upper()),
        cite(events),
        lead=True,
        timeline=story(events),
    )


KIND = Traits(
    Kind.BAD_ADDRESS,
    causes=("unreachable", "loopback", "unspecified"),
    depth=20,
    stops=its_subject,
)
