"""Whether a COLLECTOR_HOST means this pool's collector, which goes by several names."""

import re

from healer.analysis.directory import endpoint
from healer.model.ad import Ad
from healer.model.snapshot import Snapshot


def collectors_in(text: str) -> set[tuple[str, str]]:
    """A host is written with its domain or without, and with the default port or without."""
    places = map(endpoint, text.lower().replace(",", " ").split())
    return {(re.sub(r"^([a-z][^.]*)\..*", r"\1", at.host), at.port or "9618") for at in places}


def advertised(ad: Ad) -> str:
    """The collectors that a daemon says it reports to."""
    return ad.text("CollectorHost") or ad.text("COLLECTOR_HOST_STRING")


def our_collectors(snapshot: Snapshot) -> set[tuple[str, str]]:
    """Each host and port by which the pool's collectors are known."""
    names = [snapshot.pool]
    for ad in snapshot.collectors:
        place = endpoint(ad.address)
        names += [f"{place.host}:{place.port}", f"{ad.machine}:{place.port}"]
    # Whatever a daemon that is heard from calls the collector is one of its names.
    names += {advertised(ad) for ad in (*snapshot.schedds, *snapshot.slots)}
    return collectors_in(" ".join(names))
