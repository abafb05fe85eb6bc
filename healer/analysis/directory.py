"""Logs speak of addresses and short slot names; findings need a daemon's name and its ad."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from healer.analysis.recurrence import stream
from healer.model.ad import Ad, host_in
from healer.model.events import Event, LogEvent
from healer.model.findings import Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

UNNAMED = "unknown-host"
# Shadows and starters come and go, under their parent's configuration.
PARENTS = {"shadow": "schedd", "starter": "startd"}

_ADDRESS = re.compile(r"<?(?:\[(?P<v6>[^\]]*)\]|(?P<host>[^:?>]*))(?::(?P<port>\d+))?")
_DYNAMIC = re.compile(r"^(slot\d+)[_.]\d+")


class Endpoint(NamedTuple):
    """What tells one daemon's address from another's; behind a shared port, only `sock` does."""

    host: str
    port: str
    sock: str


def option(address: str, name: str) -> str:
    found = re.search(rf"[?&]{name}=([^&>]*)", address)
    return found[1] if found else ""


@lru_cache(maxsize=1 << 15)
def endpoint(address: str) -> Endpoint:
    found = _ADDRESS.match(address)
    assert found  # every part is optional
    return Endpoint(found["v6"] or found["host"], found["port"] or "", option(address, "sock"))


def parent_slot(name: str) -> str:
    """A dynamic slot's partitionable slot, and any other slot itself."""
    return _DYNAMIC.sub(r"\1", name)


def child_in(line: LogEvent) -> str:
    """The type of the daemon that a line of a master's log is about."""
    name = line.fields.get("name") or line.fields.get("path", "").rpartition("condor_")[2]
    return name.lower().removesuffix(".exe")


def explain_command(job: str, schedd: str) -> str:
    return f"`healer explain {job} --schedd {shlex.quote(schedd)}`"


def fetch_command(party: Party, log: str) -> str:
    if (host := party.ad.machine or party.name) == UNNAMED:
        return f"`tail -n 200 $(condor_config_val {log}_LOG)` on that host"
    return f"`condor_fetchlog {shlex.quote(host)} {log}`"


def last_words(snapshot: Snapshot, machine: str, daemon: str) -> Iterator[Probe]:
    """The logs that say why a daemon on another host has died."""
    master = snapshot.master.get(machine)
    if master and machine != snapshot.host:
        for log in ("MASTER", daemon.upper()):
            yield Probe(Ask.LOG, master.address, names=(log,))


class Directory:
    """Who is who in one snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def startd(self, node: str) -> Party:
        """It comes with no ad if `node` is a machine of several startds, and none has its name."""
        slots = self._snapshot.nodes.get(node)
        return Party("startd", node, slots[0] if slots else Ad(Machine=host_in(node)))

    def slot(self, name: str) -> Party:
        return Party("slot", name, self._snapshot.slot.get(name, Ad()))

    def schedd_at(self, address: str) -> Party:
        """A claim comes from a passing port, so the host alone will do if it has one schedd."""
        place = endpoint(address)
        on_host = [ad for ad in self._snapshot.schedds if endpoint(ad.address).host == place.host]
        exact = [ad for ad in on_host if endpoint(ad.address) == place]
        if len(ads := exact or on_host) == 1:
            return Party.daemon("schedd", ads[0])
        for ad in self._snapshot.submitters:
            if endpoint(ad.address) == place and ad.text("ScheddName"):
                return Party("schedd", ad.text("ScheddName"), ad)
        alias = option(address, "alias")
        if alias in self._snapshot.schedd:  # at an address that it has given up
            return Party("schedd", alias, self._snapshot.schedd[alias])
        return Party("schedd", alias or place.host)

    def daemon(self, kind: str, machine: str) -> Party:
        """The daemon of this kind on that machine, with its ad if it has one."""
        if kind == "startd":
            return self.startd(machine)
        ads = self._snapshot.daemons(kind)
        here = [ad for ad in ads if ad.machine == machine]
        if not here and machine == UNNAMED and len(ads) == 1:
            here = list(ads)
        if not here:
            return Party(kind, machine, Ad(Machine=machine))
        # A collector's Name is the pool's title.
        return Party(kind, here[0].machine if kind == "collector" else here[0].label, here[0])

    def writer(self, event: LogEvent, kind: str = "") -> Party:
        """The daemon that wrote this line; `kind` is the guess for when nothing shows it."""
        return self.daemon(event.daemon or kind or "host", self.host(event))

    def host(self, event: LogEvent) -> str:
        """The machine that wrote this line. Files that name one node are taken to be about it."""
        if host := event.host or self._hosts.get(stream(event)):
            return host
        return self._sole_node if event.daemon in ("startd", "starter") else UNNAMED

    def slot_name(self, event: LogEvent) -> str:
        """The full name of the slot that a line is about. One of a single slot has no prefix."""
        name = event.fields.get("slot", "")
        if "@" in name:
            return name
        if event.daemon == "startd":
            node = self.host(event)
            return f"{name}@{node}" if name else node
        return name or self._machine_at(event.fields.get("startd", ""))

    def node(self, slot: str) -> str:
        ad = self._snapshot.slot.get(slot) or self._snapshot.slot.get(parent_slot(slot))
        return ad.node if ad else self._snapshot.node_of(slot)

    def host_at(self, address: str) -> str:
        """The name of the one machine at this IP address, or else the address."""
        host = endpoint(address).host if address.count(":") < 2 or "[" in address else address
        machines = self._by_ip.get(host, set())
        return next(iter(machines)) if len(machines) == 1 else host

    def name_in(self, text: str) -> str:
        """The host or slot in words such as "cm:9618", "slot1@n1 <address>" or an address alone."""
        word = text.split()[0].strip("\"',;") if text.strip() else UNNAMED
        if word.startswith("<"):
            return self._machine_at(word)
        return word if "@" in word else self.host_at(word)

    def _machine_at(self, address: str) -> str:
        place = endpoint(address)
        named = self._machines.get(place) or option(address, "alias")
        return named or self.host_at(place.host) or UNNAMED

    @cached_property
    def _by_ip(self) -> dict[str, set[str]]:
        snapshot = self._snapshot
        machines = defaultdict(set)
        for place, machine in self._machines.items():
            machines[place.host].add(host_in(machine))
        for ad in (*snapshot.masters, *snapshot.schedds, *snapshot.negotiators):
            machines[endpoint(ad.address).host].add(ad.machine)
        return dict(machines)

    @cached_property
    def _sole_node(self) -> str:
        machines = set(self._machines.values()) | set(self._snapshot.nodes)
        return machines.pop() if len(machines) == 1 else UNNAMED

    @cached_property
    def _machines(self) -> dict[Endpoint, str]:
        """Nodes, by their startd's address."""
        named = self._snapshot.happened(
            Event.MATCHED, Event.CLAIM_FAILED, Event.CLAIM_NOT_ACCEPTED, Event.RUN_ACCEPTED
        )
        slots = {event.fields.get("startd", ""): event.fields.get("slot", "") for event in named}
        node_of = self._snapshot.node_of
        machines = {endpoint(at): node_of(slot) for at, slot in slots.items() if slot}
        for machine, ads in self._snapshot.nodes.items():
            if ads[0].address:
                machines[endpoint(ads[0].address)] = machine
        return machines

    @cached_property
    def _hosts(self) -> dict[tuple[str, str, str], str]:
        """Saved logs whose writer gives its own address; the public one comes first."""
        return {
            stream(event): self._machine_at(address)
            for event in self._snapshot.happened(Event.LISTENING, Event.MATCH_RECEIVED)[::-1]
            if (address := event.fields.get("address") or event.fields.get("startd"))
        }
