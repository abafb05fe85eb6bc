"""Which schedd process holds a claim.

A slot's ad names the holder twice, and neither is enough alone. RemoteScheddName may be shared by
two schedds, and a claim that was won by preemption has none. ClientMachine is whatever the node's
resolver calls the address that the claim came from, which a schedd with several networks may not
advertise.
"""

import re
from functools import lru_cache

from healer.analysis.directory import endpoint, option
from healer.analysis.recurrence import grouped
from healer.model.ad import Ad
from healer.model.snapshot import Snapshot

_FEW_SCHEDDS = 10  # up to here, all are asked about a claim that points to none


class Holders:
    """The schedds of one snapshot, as the possible holders of claims."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._named = grouped(snapshot.schedd.values(), lambda schedd: schedd.name)

    def candidates(self, slot: Ad) -> list[Ad]:
        """Those that may hold this claim; only the ones on its ClientMachine, if there are any."""
        name = slot.text("RemoteScheddName")
        possible = self._named.get(name, []) if name else list(self._snapshot.schedd.values())
        there = [schedd for schedd in possible if came_from(slot, schedd)]
        return there or (possible if name or len(possible) <= _FEW_SCHEDDS else [])

    def is_certain(self, slot: Ad, schedd: Ad) -> bool:
        """Whether the ads alone tie this claim to that schedd's host."""
        if slot.text("ClientMachine"):
            return came_from(slot, schedd)
        return self._named.get(slot.text("RemoteScheddName")) == [schedd]

    def other_addresses(self, schedd: Ad) -> list[str]:
        """Where else its name has been advertised from its own host: by the process before it, or
        by a second one whose ad it overwrites."""
        ads = (*self._snapshot.schedds, *self._snapshot.submitters)
        known = {endpoint(each.address) for each in self._named.get(schedd.name, ())}
        others = {
            endpoint(ad.address): ad.address
            for ad in ads
            if (ad.text("ScheddName") or ad.name) == schedd.name and ad.machine == schedd.machine
        }
        return [address for place, address in others.items() if address and place not in known]


def came_from(slot: Ad, schedd: Ad) -> bool:
    client = slot.text("ClientMachine").lower().rstrip(".")
    short = client.partition(".")[0]
    if short == "localhost":
        return slot.machine == schedd.machine
    names = _host_names(schedd.machine, schedd.address)
    # With NO_DNS, 192.0.2.5 is called 192-0-2-5.DOMAIN.
    ips = (short.replace("-", "."), short.replace("-", ":")) if "-" in short else ()
    return not names.isdisjoint((client, *ips))


@lru_cache(maxsize=4096)
def _host_names(machine: str, address: str) -> frozenset[str]:
    listed = re.findall(r"\[?([\w.:-]+?)\]?-\d+(?:\+|$)", option(address, "addrs"))
    private = re.findall(r"%3c([\d.]+)", option(address, "PrivAddr"), re.IGNORECASE)
    names = (machine, machine.partition(".")[0], option(address, "alias"), endpoint(address).host)
    ips = (ip.replace("-", ":") for ip in (*listed, *private))
    return frozenset(name.lower() for name in (*names, *ips) if name)
