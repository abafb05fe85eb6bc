"""What a quarantine leaves in a node's ads: a flag or a drain, healer's reason, and the end.

The mark is complete by itself. So healer can end a quarantine whose record it has lost, and can
tell its own mark from one that a person made.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from healer.decide.situation import is_quarantined
from healer.model.ad import Ad
from healer.model.decisions import Move
from healer.model.history import Hold
from healer.model.words import printable, stamp

_OURS = "healer: "
_ORDER = re.compile(f"{_OURS}closed by (.+?): (.*)")
_END = re.compile(r" until (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$")

CLEARED = {
    "HealerQuarantine": "false",
    **{f"HealerQuarantine{part}": "undefined" for part in ("Reason", "Until", "Over")},
}


def flag(move: Move, hold: Hold, *, self_ending: bool) -> dict[str, str]:
    """The attributes to set, as expressions. `self_ending`: the node's drop-in reads the end."""
    return {
        "HealerQuarantine": "true",
        "HealerQuarantineReason": _literal(why(move)),
        **terms(hold),
        **({} if self_ending else {"HealerQuarantineOver": "undefined"}),
    }


def terms(hold: Hold, starts: int | None = None) -> dict[str, str]:
    """When the flag is void. `starts`: the node's count of jobs, if it may start another."""
    exceptions = [f"time() >= {hold.ends}"]
    if starts is not None:
        exceptions.append(f"(MY.JobStarts <= {starts}) =?= true")
    if hold.admits:  # only the schedd can set a job's User
        ours = f"TARGET.User =?= {_literal(hold.admits)}"
        exceptions.append(f"({ours} && TARGET.HealerCanary =!= undefined)")
    return {
        "HealerQuarantineUntil": str(hold.ends),
        "HealerQuarantineOver": " || ".join(exceptions),
    }


def _literal(text: str) -> str:
    """condor_update_machine_ad reads the old syntax, which has no escape for a backslash."""
    return '"{}"'.format(printable(text).replace("\\", "/").replace('"', '\\"'))


def drain_reason(move: Move, ends: int) -> str:
    return f"{why(move)} until {stamp(ends)}"


def why(move: Move) -> str:
    if move.order:
        return f"{_OURS}closed by {move.order.actor}: {move.order.reason}"
    return f"{_OURS}{move.finding.kind}/{move.finding.cause}"


def order_on(slot: Ad) -> tuple[str, str]:
    """Who closed the node with `healer quarantine`, and why; empty if healer did by itself."""
    flagged = slot.flag("HealerQuarantine")
    text = (
        slot.text("HealerQuarantineReason") if flagged else _END.sub("", slot.text("DrainReason"))
    )
    found = _ORDER.fullmatch(text)
    return (found[1], found[2]) if found else ("", "")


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
