"""Why a host's master does not answer, as plain connections to its port show."""

from enum import Enum, auto

from healer.analysis.directory import endpoint
from healer.model.ad import Ad
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import SLOW_CONNECTION_SECONDS


class Port(Enum):
    UNKNOWN = auto()
    CLOSED = auto()  # the host is down, or a firewall is in the way
    SLOW = auto()  # the network loses or delays packets
    OPEN = auto()  # the host and the network are sound, so the process that listens there hangs


def question(master: Ad) -> Probe:
    place = endpoint(master.address)
    return Probe(Ask.PORT, f"<{place.host}:{place.port}?tcp>")


def state_of(snapshot: Snapshot, master: Ad) -> Port:
    tried = snapshot.record(question(master))
    if not tried.count("Accepted"):
        return Port.CLOSED if tried else Port.UNKNOWN
    delayed = tried.count("Slow") - tried.count("Fastest") > SLOW_CONNECTION_SECONDS
    return Port.SLOW if delayed or tried.count("Accepted") < tried.count("Tried") else Port.OPEN
