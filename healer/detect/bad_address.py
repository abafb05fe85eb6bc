"""A daemon that is alive, and advertises an address that its peers cannot use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from healer.analysis import ports
from healer.analysis.directory import Directory, endpoint, option
from healer.analysis.idle_claims import IdleClaims
from healer.analysis.lost_matches import Matches
from healer.analysis.paths.suspects import Suspects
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
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.parties.links import scope_of
from healer.parties.pace import heard_ago
from healer.parties.thresholds import STEP_SECONDS
from healer.parties.timeline import State, Timeline

_PINGS_A_PASS = 20
_NOWHERE = re.compile(r"(?:^<|addrs=|\+)(?:0\.0\.0\.0|\[(?:::|--)\])[:-]")
_ADVICE = (
    "On {host}, `condor_config_val -v NETWORK_INTERFACE TCP_FORWARDING_HOST` (and their "
    "{daemon}. forms) must give an address that the pool can reach, and so must /etc/hosts. "
    "A host behind NAT needs CCB_ADDRESS. Then `condor_reconfig`; a new NETWORK_INTERFACE takes "
    "a restart."
)
_BLOCKED_ADVICE = (
    "Check the firewall of {host} for inbound connections, and that condor_shared_port runs there. "
    + _ADVICE
)
_SHARED_PORT_ADVICE = (
    "On {host}, see what it waits for (`ps -o stat,wchan -C condor_shared_port`). If you kill it, "
    "its master starts another, and running jobs go on."
)


@dataclass(frozen=True)
class _Verdict:
    cause: str
    why: str
    since: float
    evidence: tuple[Evidence, ...] = ()
    advice: str = _ADVICE


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return _pings(snapshot, [party for party in _daemons(snapshot) if _strays(snapshot, party.ad)])


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """A full node is matched with nothing, so no lost match shows that it accepts no connection.
    Its sign is a claim that the schedd has given up and could not release."""
    nodes = {slot.node for slot in snapshot.once(IdleClaims).given_up()}
    return _pings(snapshot, [p for p in (_daemons(snapshot) if nodes else ()) if p.name in nodes])


def _pings(snapshot: Snapshot, suspects: list[Party]) -> Iterator[Probe]:
    for party in in_turn(snapshot, [p for p in suspects if not p.ad.foreign])[:_PINGS_A_PASS]:
        yield from snapshot.once(Timeline).pings(party)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    daemons, out = _daemons(snapshot), set(snapshot.once(Timeline).out)
    connects = grouped(
        snapshot.happened(Event.CONNECT_FAILED), lambda event: endpoint(event.fields["address"])[:2]
    )
    networked = {party.machine for party in daemons if not _is_loopback(party.ad.address)}
    for party in daemons:
        failures = connects.get(endpoint(party.ad.address)[:2], []) if connects else []
        failures = after(failures, party.ad.moment("DaemonStartTime") or 0) if failures else []
        verdict = _unusable(snapshot, party.ad, networked)
        if not verdict and (failures or party in out):
            verdict = _behind_hung_port(snapshot, party) or _unreachable(snapshot, party, failures)
        if verdict:
            yield _finding(snapshot, party, verdict, failures)


def _daemons(snapshot: Snapshot) -> list[Party]:
    """Those that others connect to. One behind CCB connects back instead."""
    return [
        Party.daemon(kind, ad)
        for kind in ("startd", "schedd")
        for ad in snapshot.daemons(kind)
        if ad.address and "CCBID=" not in ad.address and not ad.flag("Offline")
    ]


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


def _behind_hung_port(snapshot: Snapshot, party: Party) -> _Verdict | None:
    """Its host accepts connections at once, and neither it nor its master answers on them."""
    timeline, master = snapshot.once(Timeline), Party("master", party.machine)
    is_open = ports.state_of(snapshot, timeline.ad(master)) is ports.Port.OPEN
    shares_it = "sock=" in party.ad.address and timeline.is_out(master)
    if not (is_open and shares_it) or timeline.is_late(party):
        return None
    began = min((outage.began for outage in timeline.outages(party)[-1:]), default=snapshot.time)
    # A host that has frozen whole looks the same, until its ads are late. So it takes more.
    missed = party.name in snapshot.once(Suspects).unclaimed_since or timeline.deaf_since(party)
    if not missed and snapshot.time - began < STEP_SECONDS:
        return None
    why = "where condor_shared_port hangs, so jobs cannot start and claims cannot be released"
    seen = "TCP connections are accepted at once; neither this daemon nor its master answers"
    evidence = (Evidence(f"host:{party.machine}", seen),)
    return _Verdict("shared-port", why, began, evidence, _SHARED_PORT_ADVICE)


def _unreachable(snapshot: Snapshot, party: Party, failures: list[LogEvent]) -> _Verdict | None:
    """A dead or hung daemon does not answer either, but it sends no new ads."""
    timeline, ad, strays = snapshot.once(Timeline), party.ad, _strays(snapshot, party.ad)
    rematched = snapshot.once(Matches).repeated_since.get(
        party.name if party.type == "startd" else ""
    )
    deaf = timeline.deaf_since(party)
    trouble = min(filter(None, (*(line.time for line in failures[:1]), rematched, deaf)), default=0)
    alive = 0 < trouble < ad.count("LastHeardFrom") - 1
    evidence = [Evidence("collector", f"its ad is only {heard_ago(snapshot, ad):.0f}s old")]
    if snapshot.live:
        master_answers = timeline.answers(Party("master", ad.machine))
        # An overloaded schedd lets healer's questions time out, and still reports.
        shut = timeline.refuses(party) or (deaf and party.type == "startd" and not master_answers)
        silent = timeline.state(party) is State.UNREACHABLE
        proven = silent and bool((strays and master_answers) or (alive and shut))
        evidence.append(Evidence(f"{party.type}:{party.name}", "no answer to healer either"))
    else:
        current = any(e.time + 3 * pace(failures) >= snapshot.time - 2 for e in failures[-1:])
        proven = occasions(failures) > 1 and current and (alive or strays)
    if strays:
        master = snapshot.master[ad.machine]
        evidence.append(Evidence("collector", f"its master is at {master.address}"))
    since, advice = trouble or _configured(snapshot, ad), _ADVICE if strays else _BLOCKED_ADVICE
    verdict = _Verdict("unreachable", "where nothing answers", since, tuple(evidence), advice)
    return verdict if proven else None


def _finding(
    snapshot: Snapshot, party: Party, verdict: _Verdict, failures: list[LogEvent]
) -> Finding:
    ad = party.ad
    slots = snapshot.nodes[ad.node] if party.type == "startd" else []
    shown = option(ad.address, "addrs") if verdict.cause == "unspecified" else ""
    place = endpoint(ad.address)
    return Finding(
        Kind.BAD_ADDRESS,
        verdict.cause,
        party,
        verdict.since,
        f"The {party.type} advertises {shown or f'{place.host}:{place.port}'}, {verdict.why}.",
        verdict.advice.format(host=ad.machine, daemon=party.type.upper()),
        (Evidence("collector", f"MyAddress = {ad.address}"), *verdict.evidence, *cite(failures)),
        affected=tuple(Party("slot", slot.name, slot) for slot in slots),
        timeline=story(failures),
        scope=scope_of(party),
        corroborated=verdict.cause == "shared-port",
    )


def detect_saved(snapshot: Snapshot) -> Iterator[Finding | Note]:
    """Without ads, the addresses are those in the negotiator's matches."""
    directory = snapshot.once(Directory)
    odd = [
        event
        for event in (() if _daemons(snapshot) else snapshot.happened(Event.MATCHED))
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
        yield Finding(
            Kind.BAD_ADDRESS,
            "unknown",
            party,
            events[0].time,
            f"It was matched {how_often(len(events))} at an address that others cannot use.",
            "Collect `condor_status -any -af MyType Name MyAddress`. "
            + _ADVICE.format(host=party.name, daemon=party.type.upper()),
            cite(events),
            lead=True,
            timeline=story(events),
        )


KIND = Traits(
    Kind.BAD_ADDRESS,
    causes=("unreachable", "shared-port", "loopback", "unspecified"),
    depth=20,
    # A hung shared port makes its whole host seem down.
    depth_of=lambda it: 7 if it.cause == "shared-port" else None,
    stops=lambda it: [
        Party("host", it.subject.machine) if it.cause == "shared-port" else it.subject
    ],
)
