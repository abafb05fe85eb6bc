"""Why a slot takes no new job. The line of cores and `out-of-service` share this one answer."""

from healer.model.ad import Ad


def withheld(slot: Ad) -> str:
    """The reason in a word, or "" for a slot that is in service."""
    drained = slot.flag("Draining") or slot.text("State") == "Drained"
    if slot.flag("HealerQuarantine") or (drained and slot.text("DrainReason").startswith("healer")):
        return "quarantined"
    if slot.flag("Offline"):
        return "hibernating"
    if drained:
        return "drained"
    if slot.text("SlotBrokenReason") or slot.get("Healthy") is False:
        return "broken"
    if slot.text("State") == "Owner":
        return "owner"
    return ""
