"""The daemons and slots that one collector knows. Call from a worker."""

import socket
import time
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from healer.condor.bindings import htcondor, read
from healer.condor.workers import CallError
from healer.expressions import reduce
from healer.matching.ads import names_of, present
from healer.matching.demand import Demand, read_by
from healer.matching.slot import reduce_slot
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.probes import Failure

Ads = TypeVar("Ads", bound=Sized)

_SETTINGS = {"Startd": "slot_constraint", "Schedd": "schedd_constraint"}
_MATCHING = ("Requirements", "NegotiatorRequirements", "MachineResources")

CLOCK_TOLERANCE = 10  # seconds


@dataclass(frozen=True)
class Daemons:
    schedds: tuple[Ad, ...] = ()
    negotiators: tuple[Ad, ...] = ()
    masters: tuple[Ad, ...] = ()
    collectors: tuple[Ad, ...] = ()
    submitters: tuple[Ad, ...] = ()
    accounting: tuple[Ad, ...] = ()
    nodes: tuple[Ad, ...] = ()  # one slot of each machine, where collectors must be compared
    asked: tuple[float, float] = (0, 0)  # healer's clock before and after
    shares_our_clock: bool = False


def query(
    address: str, ad_type: str, wanted: Iterable[str], constraint: str = "true"
) -> tuple[Ad, ...]:
    """Ask a collector, or a startd about itself. An ad with no name is of no use, and dropped."""
    names = tuple(dict.fromkeys(wanted))
    kind = htcondor().AdType[ad_type]
    found = read(lambda: htcondor().Collector(address).query(kind, constraint, list(names)))
    ads = (reduce(raw, present(names, names_of(raw))) for raw in found)
    return tuple(ad for ad in ads if ad.name)


def believed(ask: Callable[[], Ads], address: str, ad_type: str, setting: str) -> Ads:
    """The ads that `ask` brings, unless it brings none and the collector shows that to be wrong.

    A collector answers a constraint that it cannot evaluate with no ads, and with no error.
    `setting` is the admin's part of the constraint.
    """
    if found := ask():
        return found
    whole = partial(query, address, ad_type, ("Name",))
    if not whole("DynamicSlot =!= true"):
        return found
    if found := ask():  # the first ad has just arrived
        return found
    if whole(f"DynamicSlot =!= true && ({setting}) =?= true"):
        raise CallError(Failure.ERROR, f"it has {ad_type} ads, but sent none for healer's query")
    if not whole(f"({setting}) =?= false"):
        text = f"`{_SETTINGS[ad_type]}` is neither true nor false for any ad. Check its spelling"
        raise CallError(Failure.ERROR, text)
    return found


def own_address(name: str) -> str:
    """HOST[:PORT], as a command takes it."""
    parts = urlsplit(f"//{name.strip('<>')}")
    ip = str(socket.getaddrinfo(parts.hostname, None)[0][4][0])
    host = f"[{ip}]" if ":" in ip else ip
    return f"<{host}:{parts.port or 9618}{'?' * bool(parts.query)}{parts.query}>"


def whole_slots(address: str, constraint: str) -> tuple[Ad, ...]:
    """A projection would leave out the attributes in which a site's checks give their reasons."""
    found = read(lambda: htcondor().Collector(address).query(htcondor().AdType.Startd, constraint))
    return tuple(reduce_slot(ad, attributes.SLOT) for ad in found)


def breakages(address: str) -> tuple[Ad, ...]:
    """Only a startd's daemon ad says why its slots broke, in a nested ad for each."""
    kind, broken = htcondor().AdType.StartDaemon, "BrokenContextAds =!= undefined"
    return tuple(
        Ad(
            reduce(startd[name], ("Reason", "Time", "JobId", "RemoteUser")),
            Name=str(startd["Name"]),
        )
        for startd in read(lambda: htcondor().Collector(address).query(kind, broken))
        for name in startd
        if name.endswith("BrokenContext")
    )


def query_slots(
    collector: str, constraint: str, names: Iterable[str], demand: Sequence[Demand]
) -> list[Any]:
    """ClassAds with `names`, and all that is needed to match them with `demand`."""
    # The collector adds what a slot's own expressions refer to, but cannot know the jobs'.
    needed = read_by(demand) if demand else set()
    listed = () if needed is None else (*needed, *(_MATCHING if demand else ()), *names)
    projection = {name.lower(): name for name in listed}  # an empty one asks for whole ads
    query, kind = htcondor().Collector(collector).query, htcondor().AdType.Startd
    return list(read(lambda: query(kind, constraint, list(projection.values()))))


def read_daemons(
    address: str, extra: tuple[str, ...], schedd_constraint: str, *, with_nodes: bool
) -> Daemons:
    first_slot = "SlotID == 1 && DynamicSlot =!= true"
    schedds = partial(query, address, "Schedd", attributes.SCHEDD + extra, schedd_constraint)
    before = time.time()
    return Daemons(
        believed(schedds, address, "Schedd", schedd_constraint),
        query(address, "Negotiator", attributes.NEGOTIATOR + extra),
        query(address, "Master", attributes.MASTER + extra),
        query(address, "Collector", attributes.COLLECTOR + extra),
        query(address, "Submitter", attributes.SUBMITTER),
        query(address, "Accounting", attributes.ACCOUNTING),
        query(address, "Startd", ("Name", "LastHeardFrom"), first_slot) if with_nodes else (),
        (before, time.time()),
        _shares_our_clock(address),
    )


def _shares_our_clock(address: str) -> bool:
    """No ad holds the collector's present time, but a constraint can test it."""
    now, slack = int(time.time()), CLOCK_TOLERANCE
    agrees = f"time() >= {now - slack} && time() <= {now + slack}"
    return bool(query(address, "Collector", ("Name",), agrees))
