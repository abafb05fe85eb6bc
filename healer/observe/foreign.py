"""Marks the nodes that are someone else's, and leaves out those that healer is not to see.

A glidein runs inside another site's batch job, without the pool's signing key and often behind a
firewall, so a question to it can only fail. Its ads, and those of the nodes that `foreign_nodes`
names, get the mark that `Ad.foreign` reads. `observe/probing.py` then sends them nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from healer import expressions
from healer.analysis.directory import endpoint
from healer.analysis.withheld import is_glidein
from healer.condor import collector, workers
from healer.detect import foreign as foreign_findings
from healer.model.ad import FOREIGN, Ad
from healer.model.findings import Unread
from healer.model.snapshot import Snapshot
from healer.settings import Settings

_STARTD = "STARTD_StartTime"  # a master publishes one such time for each daemon that it manages
_SERVICES = ("SCHEDD_StartTime", "NEGOTIATOR_StartTime", "COLLECTOR_StartTime")

Startd = Sequence[Ad]  # its slots


def attributes(settings: Settings) -> tuple[str, ...]:
    """What must be read of slots and masters, beside the usual."""
    texts = (settings.foreign_nodes, settings.slot_constraint)
    return tuple(name for text in texts for name in expressions.references(text))


def marked(snapshot: Snapshot, settings: Settings) -> Snapshot:
    """One ad that qualifies makes a whole node foreign: all its slots, and its master."""
    named = _test(settings.foreign_nodes, snapshot.time)
    remembered = foreign_findings.known_masters(snapshot)

    def qualifies(ad: Ad) -> bool:
        return (settings.foreign_glideins and is_glidein(ad)) or named(ad) is True

    if not (remembered or any(map(qualifies, (*snapshot.slots, *snapshot.masters)))):
        return snapshot
    for masters, startds in _families(snapshot.masters, _startds(snapshot.slots)):
        ads = [*masters, *(slot for slots in startds for slot in slots)]
        # A master may bear no sign of its own, and its ad may outlast those of its slots.
        if any(map(qualifies, ads)) or (not startds and masters[0].address in remembered):
            for ad in ads:
                ad[FOREIGN] = True
    # The last one stands for its machine, where a glidein may run beside the pool's own daemons.
    return snapshot.but(masters=tuple(sorted(snapshot.masters, key=lambda ad: not ad.foreign)))


def within_constraint(snapshot: Snapshot, address: str, settings: Settings) -> Snapshot:
    """Without the masters of the nodes that `slot_constraint` leaves out."""
    constraint = settings.slot_constraint
    if constraint == "true":
        return snapshot
    others = f"DynamicSlot =!= true && ifThenElse(({constraint}) ?: false, false, true)"
    task = partial(collector.query, address, "Startd", ("Name", "Machine", "MyAddress"), others)
    outside = workers.run(task, settings.timeout)
    if isinstance(outside, workers.Failed):
        unread = Unread("collector", outside.failure, f"{address}: slots: {outside.text}")
        return snapshot.but(masters=(), unread=(*snapshot.unread, unread))
    holds, names = _test(constraint, snapshot.time), expressions.references(constraint)
    left_out = set[str]()
    for masters, startds in _families(snapshot.masters, _startds([*snapshot.slots, *outside])):
        if startds:
            excluded = not any(slots[0].name in snapshot.slot for slots in startds)
        else:  # with no slot to go by, only a constraint that a master's ad can answer decides
            excluded = all(name in masters[0] for name in names) and holds(masters[0]) is False
        left_out.update(master.address for master in masters if excluded)
    return snapshot.but(masters=tuple(_without_startds(snapshot.masters, left_out)))


def _without_startds(masters: Sequence[Ad], addresses: set[str]) -> Iterator[Ad]:
    """A master that also runs a schedd, say, stays for the sake of that."""
    for master in masters:
        if master.address not in addresses:
            yield master
        elif any(service in master for service in _SERVICES):
            yield Ad(item for item in master.items() if item[0] != _STARTD)


def _test(expression: str, now: float) -> Callable[[Ad], bool | None]:
    """It is evaluated once for all the ads that agree in what it reads."""
    names, verdicts = expressions.references(expression), dict[str, bool | None]()

    def verdict(ad: Ad) -> bool | None:
        key = repr([ad.get(name) for name in names]) if names else ""
        if key not in verdicts:
            verdicts[key] = expressions.evaluate(expression, ad, now)
        return verdicts[key]

    return verdict


def _startds(slots: Sequence[Ad]) -> list[Startd]:
    by_process = defaultdict(list)
    for slot in slots:
        by_process[slot.machine, slot.address].append(slot)
    return list(by_process.values())


def _families(
    masters: Sequence[Ad], startds: Sequence[Startd]
) -> Iterator[tuple[list[Ad], list[Startd]]]:
    """Each master with the startds that it runs. Either list may be empty, but not both.

    No ad says who runs whom. Where a machine has several masters, a shared port or a name tells;
    those that are left over are taken together.
    """
    machines: dict[str, tuple[list[Ad], list[Startd]]] = defaultdict(lambda: ([], []))
    for master in masters:
        if _STARTD in master or not any(service in master for service in _SERVICES):
            machines[master.machine][0].append(master)
    for slots in startds:
        machines[slots[0].machine][1].append(slots)
    for here, unpaired in machines.values():
        idle = []
        for master in here:
            if len(here) + len(unpaired) > 2 and (own := _run_by(master, unpaired)):
                yield [master], own
                unpaired[:] = [slots for slots in unpaired if slots not in own]
            else:
                idle.append(master)
        if unpaired:
            yield idle, unpaired
        else:
            yield from (([master], []) for master in idle)


def _run_by(master: Ad, startds: Sequence[Startd]) -> list[Startd]:
    port = endpoint(master.address)[:2]
    return [
        slots
        for slots in startds
        if endpoint(slots[0].address)[:2] == port
        or master.name in (slots[0].name, slots[0].name.partition("@")[2])
    ]
