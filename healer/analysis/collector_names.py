"""Whether a COLLECTOR_HOST means this pool's collector, which goes by several names."""

import re

from healer.analysis.directory import endpoint
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot


def collectors_in(text: str) -> set[tuple[str, str]]:
    """A host is written with its domain or without, and with the default port or without."""
    places = map(endpoint, text.lower().replace(",", " ").split())
    return {(re.sub(r"^([a-z][^.]*)\..*", r"\1", at.host), at.port or "9618") for at in places}


def advertised(ad: Ad) -> str:
    """The collectors that a daemon says it reports to."""
    return ad.text("CollectorHost") or ad.text("COLLECTOR_HOST_STRING")


def question(daemon: Party, asked: Ad) -> Probe:
    """Where a daemon sends its updates. Its master can be asked in its place."""
    names = (f"{daemon.type.upper()}.COLLECTOR_HOST", "COLLECTOR_HOST", "MASTER_UPDATE_INTERVAL")
    return Probe(Ask.KNOBS, asked.address, names=names)


def reports_to(snapshot: Snapshot, daemon: Party, asked: Ad) -> tuple[str, str]:
    """The knob that decides, and its value; empty if there was no answer."""
    knobs = snapshot.record(probe := question(daemon, asked))
    return next(((name, knobs.text(name)) for name in probe.names[:2] if name in knobs), ("", ""))


def is_ours(snapshot: Snapshot, collector_host: str) -> bool:
    return bool(collectors_in(collector_host) & snapshot.once(_our_collectors))


def _our_collectors(snapshot: Snapshot) -> set[tuple[str, str]]:
    """Each host and port by which the pool's collectors are known."""
    names = [snapshot.pool]
    for ad in snapshot.collectors:
        place = endpoint(ad.address)
        names += [f"{place.host}:{place.port}", f"{ad.machine}:{place.port}"]
    # Whatever a daemon that is heard from calls the collector is one of its names.
    names += {advertised(ad) for ad in (*snapshot.schedds, *snapshot.slots)}
    return collectors_in(" ".join(names))
