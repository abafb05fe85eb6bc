"""Why a host's master does not answer, as plain connections to its port show."""

from enum import Enum, auto

from healer.analysis.directory import endpoint
from healer.model.ad import Ad
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import SLOW_CONNECTION_SECONDS, SLOW_LINK_SECONDS

LAST_SLOW = Remembered(
    "slow-links", dict[str, float]
)  # by host, when a connection last got through


class Port(Enum):
    UNKNOWN = auto()
    CLOSED = auto()  # the host is down, or a firewall is in the way
    SLOW = auto()  # the network loses or delays packets
    OPEN = auto()  # the host and the network are sound, so the process that listens there hangs


def question(master: Ad) -> Probe:
    place = endpoint(master.address)
    return Probe(Ask.PORT, f"<{place.host}:{place.port}?tcp>")


def state_of(snapshot: Snapshot, master: Ad) -> Port:
    """A clogged link lets nothing through at times, which does not yet make its host a dead one."""
    tried = snapshot.record(question(master))
    if not tried.count("Accepted"):
        if snapshot.time - LAST_SLOW.recall(snapshot).get(master.machine, 0) < SLOW_LINK_SECONDS:
            return Port.SLOW
        return Port.CLOSED if tried else Port.UNKNOWN
    delayed = tried.count("Slow") - tried.count("Fastest") > SLOW_CONNECTION_SECONDS
    return Port.SLOW if delayed or tried.count("Accepted") < tried.count("Tried") else Port.OPEN
