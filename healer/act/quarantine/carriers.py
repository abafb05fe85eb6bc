"""Getting a fence to the daemons that carry it, and keeping it there.

The schedds carry it where they can. If one cannot, the fence's nodes carry it as well, and so does
a node that runs parallel jobs. Each daemon publishes what it carries, so a pass sees what a restart
or a lost command has left out.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from healer.act.quarantine import drop_in
from healer.analysis.waits.visitors import visiting
from healer.condor import commands, fences, probes, workers
from healer.expressions import quote
from healer.matching.fences import for_node, for_schedd
from healer.model.ad import Ad, host_in
from healer.model.fences import PUBLISHED, Fence, carried_by, description
from healer.model.findings import Party
from healer.model.probes import Ask, Failure, Probe
from healer.model.situation import Host, Situation
from healer.model.snapshot import Snapshot

TO_SHOW = 20  # seconds in which a change reaches a daemon's ad in the collector
_PATIENCE = 8  # seconds for one daemon
_Tasks = dict[str, Callable[[], None]]


def schedds_for(fence: Fence, situation: Situation) -> list[Party]:
    """Those whose jobs it concerns, and that have the access point's file."""
    return [s for s in situation.schedds if fence.binds(s.name) and PUBLISHED in s.ad]


def nodes_for(names: Sequence[str], situation: Situation) -> list[Party]:
    """Those of these nodes that have the drop-in."""
    hosts = (situation.hosts.get(machine, Host()) for machine in dict.fromkeys(map(host_in, names)))
    wanted = set(names)
    startds = (startd for host in hosts for startd in host.every("startd"))
    return [node for node in startds if node.name in wanted and can_carry(node.ad)]


def can_carry(slot: Ad) -> bool:
    return slot.count("HealerDropIn") >= 2 and not slot.foreign


def _runs_parallel_jobs(slot: Ad) -> bool:
    """A schedd does not ask its fences about those."""
    return bool(slot.text("DedicatedScheduler"))


def put(fence: Fence, nodes: Sequence[str], situation: Situation) -> None:
    """In a worker. Raises CallError if no daemon has taken it."""
    schedds = schedds_for(fence, situation)
    tasks: _Tasks = {s.name: partial(_on_schedd, fence, s) for s in _answering(schedds, situation)}
    taken, failures = _each(tasks)
    every_schedd = taken == sum(fence.binds(schedd.name) for schedd in situation.schedds)
    able = [n for n in nodes_for(nodes, situation) if not every_schedd or _runs_parallel_jobs(n.ad)]
    lacking = [node for node in able if carried_by([node.ad]).get(fence.id) != fence]
    tasks = {n.name: partial(_on_node, n, fence.id, fence, situation.time) for n in lacking}
    more, others = _each(tasks)
    if not taken + more + len(able) - len(lacking):
        raise _error(failures + others or ["no schedd or node that is set up for it answers"])


def remove(fence: Fence, nodes: Sequence[str], situation: Situation) -> None:
    """In a worker. A schedd that is away has its turn when it is back: see `Fence.unrecorded`."""
    schedds = _answering(schedds_for(fence, situation), situation)
    tasks: _Tasks = {s.name: partial(fences.remove, s.ad.address, fence.id) for s in schedds}
    every_schedd = len(schedds) == sum(fence.binds(each.name) for each in situation.schedds)
    for node in nodes_for(nodes, situation):
        if not every_schedd or _runs_parallel_jobs(node.ad) or fence.id in carried_by([node.ad]):
            tasks[f"node {node.name}"] = partial(_on_node, node, fence.id, None, situation.time)
    taken, failures = _each(tasks)
    if failures and not taken and situation.time < fence.ends:
        raise _error(failures)


def is_missing(fence: Fence, nodes: Sequence[str], snapshot: Snapshot) -> bool:
    """Whether a daemon that should carry it does not show it."""
    visitors = snapshot.once(visiting)
    bound = (ad for ad in snapshot.schedds if fence.binds(ad.label) and ad.label not in visitors)
    lacking = [ad for ad in bound if description(fence) not in ad.text(PUBLISHED).split()]
    if any(PUBLISHED in ad and ad.label in snapshot.queues for ad in lacking):
        return True
    slots = (slot for slot in _first_slots(nodes, snapshot) if lacking or _runs_parallel_jobs(slot))
    return any(can_carry(slot) and carried_by([slot]).get(fence.id) != fence for slot in slots)


def _first_slots(nodes: Sequence[str], snapshot: Snapshot) -> Iterator[Ad]:
    return (snapshot.nodes[node][0] for node in nodes if node in snapshot.nodes)


def _answering(schedds: Sequence[Party], situation: Situation) -> list[Party]:
    return [schedd for schedd in schedds if f"schedd:{schedd.name}" not in situation.unread]


def _each(tasks: _Tasks) -> tuple[int, list[str]]:
    """How many worked, and what went wrong with the others."""
    results = workers.run_all(tasks, _PATIENCE).items()
    failures = [f"{name}: {r.text}" for name, r in results if isinstance(r, workers.Failed)]
    return len(tasks) - len(failures), failures


def _error(failures: Sequence[str]) -> workers.CallError:
    return workers.CallError(Failure.ERROR, "; ".join(failures[:3]))


def _on_schedd(fence: Fence, schedd: Party) -> None:
    if not fences.is_obeyed(schedd.ad.address):
        raise _error(["a later file sets START_VANILLA_UNIVERSE without healer's part"])
    expression = for_schedd(fence, schedd.name, schedd.ad.skew)
    fences.put(schedd.ad.address, fence.id, expression, description(fence))


def _on_node(node: Party, name: str, fence: Fence | None, now: float) -> None:
    """Set one fence, or remove it if `fence` is None. The node's other fences stay."""
    address = node.ad.address
    workers.take_turn(address)  # another worker may be changing another fence in the same list
    slots = probes.ask(Probe(Ask.SLOTS, address))
    carried = {key: each for key, each in carried_by(slots).items() if each.ends > now}
    before = carried.pop(name, None)
    if fence:
        (policy,) = probes.ask(Probe(Ask.NODE_POLICY, address))
        if obstacle := drop_in.against_fence(policy, slots):
            raise _error([obstacle])
        starts = int(max(slot.count("JobStarts") for slot in slots))
        same_trial = before.node_starts if before and before.trial == fence.trial else None
        carried[name] = replace(fence, node_starts=starts if same_trial is None else same_trial)
    elif not before:
        return
    values = {
        "HealerFenced": for_node(carried.values(), node.name, node.ad.skew),
        PUBLISHED: quote(" ".join(map(description, carried.values()))),
    }
    commands.update_machine_ad(address, values)
