"""Hosts that are cut off one way: they answer healer, and their updates do not arrive."""

from healer.analysis.collector_names import collectors_in, our_collectors
from healer.analysis.recurrence import lately
from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.timers import timer
from healer.model.words import span
from healer.parties.pace import heard_ago

_INTERVAL = "MASTER_UPDATE_INTERVAL"


def question(master: Ad) -> Probe:
    """Where this master sends its updates, and how often."""
    names = ("MASTER.COLLECTOR_HOST", "COLLECTOR_HOST", _INTERVAL)
    return Probe(Ask.KNOBS, master.address, names=names)


def finding(snapshot: Snapshot, master: Ad) -> Finding | None:
    """None for a host that reports elsewhere or seldom, or that the collector may be refusing."""
    knobs = snapshot.record(question(master))
    target = knobs.text("MASTER.COLLECTOR_HOST") or knobs.text("COLLECTOR_HOST")
    period, silence = timer(_INTERVAL, knobs), heard_ago(snapshot, master)
    if not target or silence <= 2 * period + 5 or _refusals(snapshot, period):
        return None
    if not collectors_in(target) & our_collectors(snapshot):
        return None
    machine = master.machine
    return Finding(
        Kind.DAEMON_DOWN,
        "silent",
        Party("host", machine, master),
        master.count("LastHeardFrom"),
        f"{machine} is up and answers healer, but its updates do not reach the collector.",
        f"On {machine}, try `condor_ping -type collector DAEMON`. Check the firewall and the route "
        "towards the central manager; the MasterLog says why an update failed.",
        (
            Evidence("collector", f"Last heard from {master.name} {span(silence)} ago"),
            Evidence(f"master:{master.name}", f"COLLECTOR_HOST = {target}"),
        ),
        affected=tuple(Party("slot", ad.name, ad) for ad in snapshot.machines.get(machine, ())),
    )


def _refusals(snapshot: Snapshot, period: float) -> bool:
    """Those are for `auth-denied` to explain."""
    refused = snapshot.happened(Event.DENIED, Event.AUTHENTICATION_FAILED)
    return any(e.daemon == "collector" and lately(snapshot, e.time, period) for e in refused)
