"""The commands that change a pool. Call from a worker, and never twice: none is retried.

Few of them are acknowledged, so that a call returns proves nothing.
"""

import os

import classad2

from healer import expressions
from healer.condor.bindings import explained, htcondor, location, read, usable
from healer.condor.tools import run_tool
from healer.condor.workers import CallError
from healer.model.probes import Failure


def authorized(address: str, level: str = "ADMINISTRATOR") -> None:
    """Raise CallError unless the daemon grants this level. Its refusal of a command is silent."""
    reply = read(lambda: htcondor().ping(usable(address), level))
    if reply.get("AuthorizationSucceeded") is False:
        raise CallError(Failure.DENIED, f"the daemon does not grant healer {level}")


def identity(address: str) -> str:
    """Who the daemon takes healer for, such as healer@example.org.

    Asked at WRITE, because by default a daemon does not authenticate those who only read.
    """
    reply = read(lambda: htcondor().ping(usable(address), "WRITE"))
    return str(reply.get("MyRemoteUserName", ""))


def _over_tcp(address: str) -> str:
    """A datagram that is lost raises nothing."""
    if "noUDP" in address:
        return address
    return address[:-1] + ("&" if "?" in address else "?") + "noUDP>"


def reschedule(negotiator: str) -> None:
    # Since 25.14 a schedd no longer passes this on; every version's negotiator takes it itself.
    explained(htcondor().Schedd(location(_over_tcp(negotiator))).reschedule)


def vacate(startd: str, slot: str, *, fast: bool = False) -> None:
    if "@" not in slot:
        raise CallError(Failure.ERROR, f"{slot} names a whole machine, not a slot")
    how = htcondor().VacateType["Fast" if fast else "Graceful"]
    explained(lambda: htcondor().Startd(location(startd)).vacateSlot(slot, how))


def _send(address: str, command: str, daemon: str | None = None) -> None:
    code = htcondor().DaemonCommand[command]
    explained(lambda: htcondor().send_command(location(_over_tcp(address)), code, daemon))


def forget_slots(pool: str, constraint: str) -> None:
    """With a Name in the query, the collector would drop that ad whatever the constraint says."""
    query = {
        "MyType": "Query",
        "TargetType": "Machine",
        "Requirements": expressions.parse(constraint),
    }
    collectors = htcondor().Collector(pool or None)
    explained(lambda: collectors.advertise([classad2.ClassAd(query)], "INVALIDATE_STARTD_ADS"))


def reconfig(address: str) -> None:
    _send(address, "Reconfig")


def switch_off(master: str, daemon: str) -> None:
    # A schedd that stops fast leaves its jobs running, and reconnects to them.
    _send(master, "DaemonOffFast", daemon)


def switch_on(master: str, daemon: str) -> None:
    _send(master, "DaemonOn", daemon)


def update_machine_ad(startd: str, values: dict[str, str]) -> None:
    """Set attributes, given as expressions, in every slot of a startd until it restarts."""
    text = "".join(f"{name} = {value}\n" for name, value in values.items())
    with os.fdopen(os.memfd_create("ad"), "w") as file:
        file.write(text)
        file.flush()
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        run_tool(["condor_update_machine_ad", "-name", startd, path])


def drain_if(startd: str, check: str, reason: str) -> None:
    """Drain a node only if `check` is true on each of its slots; the startd tests it atomically."""
    expressions.parse(check)  # the startd would drop a check that does not parse, and drain
    explained(
        lambda: htcondor().Startd(location(startd)).drainJobs(check_expr=check, reason=reason)
    )


def cancel_drain(startd: str, request: str) -> None:
    if not request:
        raise CallError(Failure.ERROR, "a drain without its id may be someone else's")
    explained(lambda: htcondor().Startd(location(startd)).cancelDrainJobs(request))
