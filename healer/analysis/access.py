"""Asking a daemon whom it denies, for when its log is on another host; and what to do about it."""

from healer.analysis.directory import UNNAMED
from healer.model.findings import Evidence, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot


def deny_probe(daemon: Party, level: str) -> Probe:
    # The running values are kept under the spelling that the file used.
    knob, subsystem = f"DENY_{level}", daemon.type.upper()
    names = (f"{subsystem}.{knob}", f"{knob}_{subsystem}", knob)
    return Probe(Ask.KNOBS, daemon.ad.address, names=names)


def deny_rule(snapshot: Snapshot, daemon: Party, level: str) -> tuple[Evidence, ...]:
    """The DENY_ list that the daemon applies at this level, if it has one."""
    probe = deny_probe(daemon, level)
    for name in probe.names:
        if rule := snapshot.record(probe).text(name):
            return (Evidence(f"{daemon.type}:{daemon.name}", f"{name} = {rule}"),)
    return ()


def denies_all(rule: tuple[Evidence, ...]) -> bool:
    return any(line.text.partition(" = ")[2].strip() in ("*", "*/*") for line in rule)


def how_to_allow(daemon: Party, level: str, whom: str) -> str:
    host = f"the {daemon.type}'s host" if daemon.name == UNNAMED else daemon.machine
    return (
        f"On {host}, run `condor_config_val -v -dump _{level}`. If {whom} should have access, "
        f"ALLOW_{level} must list it, and DENY_{level} must not. Then run `condor_reconfig`."
    )
