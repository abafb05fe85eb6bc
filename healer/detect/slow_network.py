"""A host is up, and its network is so slow that HTCondor's connections time out."""

from collections.abc import Iterator

from healer.analysis import ports
from healer.detect import dating
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.parties.links import scope_of_host


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """An answer may get through now and then, so a slow link is tried until it is fast again."""
    return (ports.question(master) for master in _suspects(snapshot))


def _suspects(snapshot: Snapshot) -> list[Ad]:
    was_slow = [host for host in dating.subjects(snapshot, KIND.kind) if host in snapshot.master]
    silent = (party.name for party in ports.silent_masters(snapshot))
    return [snapshot.master[host] for host in dict.fromkeys((*was_slow, *silent))]


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    for master in _suspects(snapshot):
        if ports.state_of(snapshot, master) is not ports.Port.SLOW:
            continue
        host, tried = master.machine, snapshot.record(ports.question(master))
        seen = (
            f"{tried.count('Accepted'):.0f} of {tried.count('Tried'):.0f} plain TCP connections "
            f"were accepted in time; they took {tried.count('Fastest'):.3f} to "
            f"{tried.count('Slow'):.3f} s"
        )
        yield Finding(
            Kind.SLOW_NETWORK,
            "slow-link",
            Party("host", host, master),
            snapshot.time,
            f"{host} is up, but its network delays or loses so many packets that HTCondor's "
            "connections time out.",
            f"Try `ping {host}`. On that host, look at the link's speed, errors and queue "
            "(`ethtool`, `ip -s link`, `tc -s qdisc`), and at what else is using it.",
            (Evidence(f"host:{host}", seen),),
            affected=tuple(Party("slot", ad.name, ad) for ad in snapshot.machines.get(host, ())),
            scope=scope_of_host(snapshot, host),
            corroborated=tried.count("Accepted") < tried.count("Tried"),
        )


KIND = Traits(Kind.SLOW_NETWORK, causes=("slow-link",), depth=7, stops=its_subject)
