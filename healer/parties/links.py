"""Whether a node, an access point or only the path between them is at fault.

A *link* is one schedd and one node. Lost matches, lost connections and hung shadows are all
failures of links, and the other links of the same time show where the fault lies:

the access point   it fails with two or more nodes that may be sound, and has worked with none since
the path           the node works for somebody else
the node           otherwise
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from healer.model.findings import Party
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.parties.thresholds import ACCESS_POINT_NODES


@dataclass(frozen=True, eq=False)
class Link:
    schedd: Party
    node: Party
    failing_since: float | None = None
    worked: float = 0  # when it last did
    is_proven: bool = True  # if not, its failures only support those of other links
    node_works: bool | None = None  # by another witness, such as healer's own question


def locate(links: Sequence[Link]) -> dict[Party, list[Link]]:
    """The links that are proven to fail, under the party at fault. Give the sound ones too."""
    of_schedd, of_node = defaultdict(list), defaultdict(list)
    for link in links:
        of_schedd[link.schedd].append(link)
        of_node[link.node].append(link)
    cut_off = {schedd for schedd, own in of_schedd.items() if _is_cut_off(own, of_node)}
    located = defaultdict(list)
    for link in filter(_is_broken, links):
        serves_others = _serves_others(link, of_node[link.node])
        if link.schedd in cut_off and (serves_others or link.node_works is not False):
            located[link.schedd].append(link)
        elif serves_others:
            located[Party.path(link.schedd.name, link.node.name)].append(link)
        else:
            located[link.node].append(link)
    return dict(located)


def scope_of(subject: Party) -> Scope | None:
    """What a fence must keep apart, when a node or a path is at fault."""
    if subject.type == "path":
        schedd, node = subject.ends
        return Scope(schedds=(schedd,), nodes=(node,))
    return Scope(nodes=(subject.name,)) if subject.type == "startd" else None


def scope_of_host(snapshot: Snapshot, machine: str) -> Scope | None:
    nodes = sorted({slot.node for slot in snapshot.machines.get(machine, ())})
    return Scope(nodes=tuple(nodes)) if nodes else None


def _is_broken(link: Link) -> bool:
    return link.failing_since is not None and link.is_proven


def _serves_others(link: Link, to_its_node: Sequence[Link]) -> bool:
    others = (other for other in to_its_node if other is not link and not _is_broken(other))
    since = int(link.failing_since or 0)
    return bool(link.node_works) or any(0 < other.worked >= since for other in others)


def _is_cut_off(own: Sequence[Link], of_node: dict[Party, list[Link]]) -> bool:
    """`own` are one schedd's links."""
    failing = [
        link
        for link in own
        if link.failing_since is not None
        and (link.node_works is not False or _serves_others(link, of_node[link.node]))
    ]
    if len(failing) < ACCESS_POINT_NODES:
        return False
    # One node may have failed long before. The schedd is suspect from the second on.
    since = int(sorted(link.failing_since or 0 for link in failing)[1])
    if any(0 < link.worked >= since and not _is_broken(link) for link in own):
        return False
    # Where every access point fails on every node, nothing sets this one apart.
    others = (other for link in failing for other in of_node[link.node] if other is not link)
    alone = all(other.failing_since is None for other in others)
    return alone or any(_serves_others(link, of_node[link.node]) for link in failing)
