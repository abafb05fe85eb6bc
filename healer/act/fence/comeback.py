"""A fence around a node that did not answer ends when that node is back.

healer sees such a fault by its own questions, whether or not jobs go to the node. So it need not
wait for a trial, which takes minutes in a busy pool.
"""

from collections.abc import Iterator
from dataclasses import replace

from healer.model.findings import Kind, Party
from healer.model.history import Amendment, Hold
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import CONTACT_TIMEOUT_SECONDS
from healer.parties.timeline import State, Timeline

_SEEN_DIRECTLY = (Kind.DAEMON_DOWN, Kind.BAD_ADDRESS, Kind.SLOW_NETWORK, Kind.AUTH_DENIED)


def questions(hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
    return (Probe(Ask.PING, node.ad.address) for node in _reporting_again(hold, snapshot))


def lifted(hold: Hold, snapshot: Snapshot) -> Amendment | None:
    """For a fence against whose nodes nothing more is found."""
    nodes = _reporting_again(hold, snapshot)
    if not (nodes and all(map(snapshot.once(Timeline).answers, nodes))):
        return None
    ended = replace(hold, until=snapshot.time, probation=0, passed=1)
    return Amendment(ended, "the node answers again, and sends its updates", True, verified=True)


def _reporting_again(hold: Hold, snapshot: Snapshot) -> list[Party]:
    """All its nodes, if each has sent an ad since it was fenced, and has not just been out."""
    assert hold.fence
    if hold.fault.partition("/")[0] not in _SEEN_DIRECTLY or snapshot.time >= hold.until:
        return []
    timeline, names = snapshot.once(Timeline), hold.fence.scope.nodes
    nodes = [Party("startd", name, timeline.ad(Party("startd", name))) for name in names]
    heard = min((node.ad.count("LastHeardFrom") for node in nodes), default=0)
    are_up = heard > hold.time and all(timeline.state(node) is State.UP for node in nodes)
    since = max(hold.time, timeline.sound_since(*nodes))
    return nodes if are_up and snapshot.time > since + CONTACT_TIMEOUT_SECONDS else []
