"""A daemon that is alive, and advertises an address that its peers cannot use."""

import re
from collections.abc import Iterable, Iterator

from healer.analysis import ports
from healer.analysis.directory import Directory, endpoint, option
from healer.analysis.idle_claims import IdleClaims
from healer.analysis.matches.log import Matches
from healer.analysis.matches.suspects import Suspects
from healer.analysis.recurrence import after, cite, grouped, in_turn, occasions, pace, story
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
_WHY = {
    "unspecified": "which is not the address of any host",
    "loopback": "which no other host of the pool can reach",
    "shared-port": "where condor_shared_port hangs. Jobs cannot start, and claims cannot end",
    "unreachable": "where nothing answers",
}
_CHECK_KNOBS = (
    "On {host}, run `condor_config_val -v NETWORK_INTERFACE TCP_FORWARDING_HOST`. These knobs "
    "(also with the prefix {daemon}.) and /etc/hosts must give an address that the other hosts "
    "can reach. A host behind NAT needs CCB_ADDRESS. Correct that, then run `condor_reconfig`. "
    "A new NETWORK_INTERFACE needs a restart of HTCondor."
)
_CHECK_FIREWALL = "Check that {host} allows inbound connections, and runs condor_shared_port. "
_KILL_SHARED_PORT = (
    "On {host}, run `ps -o pid,stat,wchan -C condor_shared_port` to see what it waits for. You can "
    "kill that process: its master starts a new one, and running jobs go on."
)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return _pings(snapshot, (each for each in _daemons(snapshot) if _strays(snapshot, each.ad)))


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """A full node is matched with nothing, so no lost match shows that it accepts no connection.
    Its sign is a claim that the schedd has given up and could not release."""
    nodes = sorted({slot.node for slot in snapshot.once(IdleClaims).given_up()})
    startds = map(snapshot.once(Directory).startd, nodes)
    return _pings(snapshot, (startd for startd in startds if _listens(startd.ad)))


def _pings(snapshot: Snapshot, suspects: Iterable[Party]) -> Iterator[Probe]:
    for party in in_turn(snapshot, [s for s in suspects if not s.ad.foreign])[:_PINGS_A_PASS]:
        yield from snapshot.once(Timeline).pings(party)


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    daemons, out = _daemons(snapshot), {party.ad.address for party in snapshot.once(Timeline).out}
    failed = snapshot.happened(Event.CONNECT_FAILED)
    by_place = grouped(failed, lambda line: endpoint(line.fields["address"])[:2])
    networked = {party.ad.machine for party in daemons if not _is_loopback(party.ad.address)}
    for party in daemons:
        ad = party.ad
        lines = by_place.get(endpoint(ad.address)[:2], []) if by_place else []
        lines = lines and after(lines, ad.moment("DaemonStartTime") or 0)
        if _NOWHERE.search(ad.address):
            yield _finding(snapshot, party, "unspecified", lines)
        elif _is_loopback(ad.address) and networked - {ad.machine} and not _is_local(snapshot, ad):
            yield _finding(snapshot, party, "loopback", lines)
        elif lines or ad.address in out:
            found = _hung_port(snapshot, party, lines) or _unreachable(snapshot, party, lines)
            if found:
                yield found


def _daemons(snapshot: Snapshot) -> list[Party]:
    ads = ((kind, ad) for kind in ("startd", "schedd") for ad in snapshot.daemons(kind))
    return [Party.daemon(kind, ad) for kind, ad in ads if _listens(ad)]


def _listens(ad: Ad) -> bool:
    """A daemon behind CCB connects back instead."""
    return bool(ad.address) and "CCBID=" not in ad.address and not ad.flag("Offline")


def _is_loopback(address: str) -> bool:
    return address.startswith(("<127.", "<[::1]"))


def _strays(snapshot: Snapshot, ad: Ad) -> bool:
    """It advertises another IP address than its master does."""
    master = known.address if (known := snapshot.master.get(ad.machine)) else ""
    if not master or (master[1:2] != "[" and ad.address.startswith(master.partition(":")[0] + ":")):
        return False  # the usual case, without parsing
    return endpoint(master).host != endpoint(ad.address).host


def _is_local(snapshot: Snapshot, daemon: Ad) -> bool:
    """It belongs to a personal pool, whose collector is on loopback too."""
    local = [ad for ad in snapshot.collectors if _is_loopback(ad.address)]
    master = snapshot.master.get(daemon.machine, Ad()).address
    return any(ad.machine == daemon.machine or _is_loopback(master) for ad in local)


def _hung_port(snapshot: Snapshot, party: Party, lines: list[LogEvent]) -> Finding | None:
    """Its host accepts connections at once, and neither it nor its master answers on them."""
    timeline, master = snapshot.once(Timeline), Party("master", party.machine)
    accepts = snapshot.record(ports.question(timeline.ad(master))).count("Accepted")
    is_open = accepts and not ports.is_slow(snapshot, timeline.ad(master))
    shares_it = "sock=" in party.ad.address and timeline.is_out(master)
    if not (is_open and shares_it) or timeline.is_late(party):
        return None
    began = min((outage.began for outage in timeline.outages(party)[-1:]), default=snapshot.time)
    # A host that has frozen whole looks the same, until its ads are late. So it takes more.
    missed = party.name in snapshot.once(Suspects).unclaimed_since or timeline.deaf_since(party)
    if not missed and snapshot.time - began < STEP_SECONDS:
        return None
    text = "TCP connections are accepted at once; neither this daemon nor its master answers"
    seen = Evidence(f"host:{party.machine}", text)
    return _finding(snapshot, party, "shared-port", lines, began, seen)


def _unreachable(snapshot: Snapshot, party: Party, lines: list[LogEvent]) -> Finding | None:
    """A dead or hung daemon does not answer either, but it sends no new ads."""
    timeline, ad, strays = snapshot.once(Timeline), party.ad, _strays(snapshot, party.ad)
    deaf, is_node = timeline.deaf_since(party), party.type == "startd"
    unclaimed = snapshot.once(Matches).failing_since.get(party.name) if is_node else None
    began = min(filter(None, (*(line.time for line in lines[:1]), unclaimed, deaf)), default=0)
    alive = 0 < began < ad.count("LastHeardFrom") - 1
    seen = [Evidence("collector", f"its ad is only {heard_ago(snapshot, ad):.0f}s old")]
    if snapshot.live:
        master_answers = timeline.answers(Party("master", ad.machine))
        # An overloaded schedd lets healer's questions time out, and still reports.
        shut = timeline.refuses(party) or (deaf and is_node and not master_answers)
        silent = timeline.state(party) is State.UNREACHABLE
        proven = silent and bool((strays and master_answers) or (alive and shut))
        seen.append(Evidence(f"{party.type}:{party.name}", "no answer to healer either"))
    else:
        current = any(line.time + 3 * pace(lines) >= snapshot.time - 2 for line in lines[-1:])
        proven = occasions(lines) > 1 and current and (alive or strays)
    if strays:
        master = snapshot.master[ad.machine]
        seen.append(Evidence("collector", f"its master is at {master.address}"))
    return _finding(snapshot, party, "unreachable", lines, began, *seen) if proven else None


def _finding(
    snapshot: Snapshot,
    party: Party,
    cause: str,
    lines: list[LogEvent],
    since: float = 0,
    *seen: Evidence,
) -> Finding:
    ad, place = party.ad, endpoint(party.ad.address)
    # A daemon chooses its address when it starts or is reconfigured.
    chosen = ad.moment("DaemonLastReconfigTime") or ad.moment("DaemonStartTime") or snapshot.time
    slots = snapshot.nodes[ad.node] if party.type == "startd" else []
    shown = option(ad.address, "addrs") if cause == "unspecified" else ""
    advice = _CHECK_FIREWALL if cause == "unreachable" and not _strays(snapshot, ad) else ""
    advice += _KILL_SHARED_PORT if cause == "shared-port" else _CHECK_KNOBS
    return Finding(
        Kind.BAD_ADDRESS,
        cause,
        party,
        since or chosen,
        f"The {party.type} advertises {shown or f'{place.host}:{place.port}'}, {_WHY[cause]}.",
        advice.format(host=ad.machine, daemon=party.type.upper()),
        (Evidence("collector", f"MyAddress = {ad.address}"), *seen, *cite(lines)),
        affected=tuple(Party("slot", slot.name, slot) for slot in slots),
        timeline=story(lines),
        scope=scope_of(party),
        corroborated=cause == "shared-port",
    )


def detect_saved(snapshot: Snapshot) -> Iterator[Finding | Note]:
    """Without ads, the addresses are those in the negotiator's matches."""
    directory, odd = snapshot.once(Directory), dict[Party, list[LogEvent]]()
    for match in () if _daemons(snapshot) else snapshot.happened(Event.MATCHED):
        schedd, startd = match.fields["schedd"], match.fields["startd"]
        if _NOWHERE.search(startd) or (_is_loopback(startd) and not _is_loopback(schedd)):
            node = directory.startd(directory.node(directory.slot_name(match)))
            odd.setdefault(node, []).append(match)
        elif _NOWHERE.search(schedd) or (_is_loopback(schedd) and not _is_loopback(startd)):
            odd.setdefault(directory.schedd_at(schedd), []).append(match)
    for party, matches in odd.items():
        if snapshot.happened(Event.CLAIM_REFUSED, Event.CLAIM_ACCEPTED):
            text = (
                f"{matches[-1].source} shows an address that no other host could use. But the "
                "claim reached the startd, so the sender may have hidden the real address."
            )
            yield Note("odd-address", party, text)
            return
        yield Finding(
            *(Kind.BAD_ADDRESS, "unknown", party, matches[0].time),
            f"The negotiator matched this {party.type} at an address that other hosts cannot use.",
            "To see every daemon's address, run `condor_status -any -af MyType Name MyAddress`. "
            + _CHECK_KNOBS.format(host=party.name, daemon=party.type.upper()),
            cite(matches),
            lead=True,
            timeline=story(matches),
        )


KIND = Traits(
    Kind.BAD_ADDRESS,
    causes=tuple(_WHY),
    depth=20,
    # A hung shared port makes its whole host seem down.
    depth_of=lambda it: 7 if it.cause == "shared-port" else None,
    stops=lambda it: [
        Party("host", it.subject.machine) if it.cause == "shared-port" else it.subject
    ],
)
