"""What a quarantine leaves in a node's ads: a flag or a drain, healer's reason, and the end.

The mark is complete by itself. So healer can end a quarantine whose record it has lost, and can
tell its own mark from one that a person made.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from healer.decide.situate import is_quarantined
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.findings import Finding
from healer.model.history import Hold
from healer.model.words import stamp

_OURS = "healer: "
_END = re.compile(r" until (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$")

CLEARED = {
    "HealerQuarantine": "false",
    **{f"HealerQuarantine{part}": "undefined" for part in ("Reason", "Until", "Over")},
}


def flag(finding: Finding, ends: int, *, self_ending: bool) -> dict[str, str]:
    """The attributes to set, as expressions. `self_ending`: the node's drop-in reads the end."""
    return {
        "HealerQuarantine": "true",
        "HealerQuarantineReason": quote(_why(finding)),
        "HealerQuarantineUntil": str(ends),
        "HealerQuarantineOver": f"time() >= {ends}" if self_ending else "undefined",
    }


def drain_reason(finding: Finding, ends: int) -> str:
    return f"{_why(finding)} until {stamp(ends)}"


def _why(finding: Finding) -> str:
    return f"{_OURS}{finding.kind}/{finding.cause}"


def is_marked(slot: Ad) -> bool:
    """Also when the quarantine has ended by itself, and its flag has yet to be cleared."""
    return slot.flag("HealerQuarantine") or is_quarantined(slot)


def is_healers(slot: Ad) -> bool:
    """A person who sets the flag by hand gives no reason of healer's."""
    reason = "HealerQuarantineReason" if slot.flag("HealerQuarantine") else "DrainReason"
    return is_marked(slot) and slot.text(reason).startswith(_OURS)


def end_of(slot: Ad) -> int | None:
    """On the node's clock. Release 0.1.0 wrote none."""
    if slot.flag("HealerQuarantine"):
        return int(slot.count("HealerQuarantineUntil")) or None
    written = _END.search(slot.text("DrainReason"))
    try:
        return int(datetime.fromisoformat(written[1]).timestamp()) if written else None
    except ValueError:
        return None


def showing(hold: Hold, slots: Sequence[Ad]) -> Iterator[Ad]:
    """The slots that bear this very hold's mark."""
    return (slot for slot in slots if is_marked(slot) and hold.ends == end_of(slot))
