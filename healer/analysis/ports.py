"""Why a host's master does not answer, as plain connections to its port show."""

from healer.analysis.directory import endpoint
from healer.model.ad import Ad
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import SLOW_CONNECTION_SECONDS, SLOW_LINK_SECONDS

LAST_SLOW = Remembered("slow-links", dict[str, float])  # by host: when a connection got through


def question(master: Ad) -> Probe:
    place = endpoint(master.address)
    return Probe(Ask.PORT, f"<{place.host}:{place.port}?tcp>")


def is_slow(snapshot: Snapshot, master: Ad) -> bool:
    """The network loses or delays packets.

    A clogged link lets nothing through at times, which does not yet make its host a dead one.
    """
    tried = snapshot.record(question(master))
    if not tried.count("Accepted"):
        return snapshot.time - LAST_SLOW.recall(snapshot).get(master.machine, 0) < SLOW_LINK_SECONDS
    delayed = tried.count("Slow") - tried.count("Fastest") > SLOW_CONNECTION_SECONDS
    return delayed or tried.count("Accepted") < tried.count("Tried")
