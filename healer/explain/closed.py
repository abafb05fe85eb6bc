"""How a slot that is out of service comes back."""

from shlex import quote

from healer.analysis.withheld import withheld
from healer.model.ad import Ad


def way_back(slot: Ad) -> str:
    """A sentence; empty for a slot that is in service, or that its own policy has closed."""
    request = slot.text("DrainingRequestId")
    drain = f"-request-id {quote(request)} " * bool(request) + quote(slot.name)
    return {
        "drained": f"`condor_drain -cancel {drain}` ends the drain.",
        "quarantined": f"`healer undo {quote(slot.node)}` lifts the quarantine.",
        "shutting-down": (
            "The startd exits when its jobs have ended. If that was condor_off and no restart, "
            f"`condor_on -daemon startd -name {quote(slot.machine)}` then starts it again."
        ),
        "hibernating": "condor_power wakes the machine.",
        "broken": "Fix the cause, and restart the startd.",
    }.get(withheld(slot), "")
