"""How a slot that is out of service comes back."""

from shlex import quote

from healer.analysis.withheld import withheld
from healer.model.ad import Ad


def start_advice(machine: str) -> str:
    return (
        f"On {machine}, run `condor_config_val -startd -verbose START` to find its file and line. "
        "If it is a mistake, correct it, and run `condor_reconfig`."
    )


def way_back(slot: Ad) -> str:
    """A sentence; empty for a slot that is in service, or that its own policy has closed."""
    request = slot.text("DrainingRequestId")
    drain = f"-request-id {quote(request)} " * bool(request) + quote(slot.name)
    return {
        "drained": f"To end the drain: `condor_drain -cancel {drain}`",
        "quarantined": f"To open the node to jobs again: `healer undo {quote(slot.node)}`",
        "shutting-down": (
            "The startd exits when its jobs have ended. If it does not come back by itself, run "
            f"`condor_on -daemon startd -name {quote(slot.machine)}`."
        ),
        "hibernating": "condor_power wakes the machine.",
        "broken": "Fix the cause, and restart the startd.",
    }.get(withheld(slot), "")
