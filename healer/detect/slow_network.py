"""A host is up, and its network is so slow that HTCondor's connections time out."""

from collections.abc import Iterator

from healer.analysis import ports
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Memo, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import span
from healer.parties.links import scope_of_host
from healer.parties.timeline import Timeline

_HOSTS_A_PASS = 10


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    """An answer may get through now and then, so a slow link is tried until it is fast again."""
    return (ports.question(master) for master in _suspects(snapshot))


def _suspects(snapshot: Snapshot) -> list[Ad]:
    """The masters of hosts that were slow, or on which a question has timed out."""
    masters, slow = snapshot.master, snapshot.once(Timeline).slow
    silent = (masters[host] for host in slow if host in masters and host != snapshot.host)
    direct = [ad.machine for ad in silent if ad.address and "CCBID=" not in ad.address]
    hosts = dict.fromkeys((*ports.LAST_SLOW.recall(snapshot), *direct[:_HOSTS_A_PASS]))
    return [masters[host] for host in hosts if host in masters]


def detect(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    before, last_slow = ports.LAST_SLOW.recall(snapshot), {}
    for master in _suspects(snapshot):
        if not ports.is_slow(snapshot, master):
            continue
        host, tried = master.machine, snapshot.record(ports.question(master))
        last_slow[host] = snapshot.time if tried.count("Accepted") else before[host]
        seen = (
            f"{tried.count('Accepted'):.0f} of {tried.count('Tried'):.0f} plain TCP connections "
            f"were accepted in time; they took {tried.count('Fastest'):.3f} to "
            f"{tried.count('Slow'):.3f} s"
            if tried.count("Accepted")
            else f"Its last connection got through {span(snapshot.time - before[host])} ago, slowly"
        )
        yield Finding(
            Kind.SLOW_NETWORK,
            "slow-link",
            Party("host", host, master),
            snapshot.time,
            f"The network of {host} delays or loses so many packets that HTCondor's "
            "connections time out.",
            f"Try `ping {host}`. On that host, look at the link's speed, errors and queue "
            "(`ethtool`, `ip -s link`, `tc -s qdisc`), and at what else is using it.",
            (Evidence(f"host:{host}", seen),),
            affected=tuple(Party("slot", ad.name, ad) for ad in snapshot.machines.get(host, ())),
            scope=scope_of_host(snapshot, host),
            corroborated=tried.count("Accepted") < tried.count("Tried"),
        )
    yield ports.LAST_SLOW.keep(last_slow)


KIND = Traits(Kind.SLOW_NETWORK, causes=("slow-link",), depth=7, stops=its_subject)
