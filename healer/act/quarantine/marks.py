"""What a quarantine leaves in a node's ads: a flag or a drain, healer's reason, and the end.

The mark is complete by itself. So healer can end a quarantine whose record it has lost, and can
tell its own mark from one that a person made.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from hashlib import sha256

from healer.decide.situation import is_quarantined
from healer.matching.fences import has_a_try_left, is_test_job, needs
from healer.model.ad import Ad
from healer.model.decisions import Move
from healer.model.fences import Fence
from healer.model.history import Hold
from healer.model.scope import Scope
from healer.model.words import printable, stamp

_OURS = "healer: "
_ORDER = re.compile(f"{_OURS}closed by (.+?): (.*)")
_END = re.compile(r" until (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$")
_FAULT = re.compile(rf"{_OURS}([a-z-]+/\S*)")
_TO_NOTICE = 60  # seconds for the drop-in's cron jobs to make or remove their file


def is_kept(hold: Hold) -> bool:
    """Whether it outlasts a restart of its node. Other faults may well end with one."""
    return hold.how == "flag" and bool(hold.probation or hold.repair or hold.ordered_by)


def flag(hold: Hold, now: float, starts: int | None = None) -> dict[str, str]:
    """The attributes to set, as expressions. `now` is the node's time, and `starts` its count of
    jobs if it may start another."""
    exceptions = [f"time() >= {hold.ends}"]
    if starts is not None:
        one_more = [f"MY.JobStarts <= {starts}", has_a_try_left("TARGET")]
        one_more += [needs(hold.needs, "TARGET")] if hold.needs else []
        exceptions.append(f"({' && '.join(one_more)}) =?= true")
    if hold.admits:
        exceptions.append(is_test_job(hold.admits, "TARGET"))
    ended = _for_a_minute(hold.ends or 0, "false")
    keep = _for_a_minute(now, str(is_kept(hold)).lower())
    return {
        "HealerQuarantine": "true",
        "HealerQuarantineReason": _literal(_reason(hold.ordered_by, hold.reason, hold.fault)),
        "HealerQuarantineUntil": str(hold.ends),
        "HealerQuarantineOver": " || ".join(exceptions),
        "HealerKeepClosed": f"time() >= {hold.ends} ? ({ended}) : ({keep})",
    }


def cleared(now: float) -> dict[str, str]:
    parts = {f"HealerQuarantine{part}": "undefined" for part in ("Reason", "Until", "Over")}
    return {"HealerQuarantine": "false", **parts, "HealerKeepClosed": _for_a_minute(now, "false")}


def _for_a_minute(start: float, value: str) -> str:
    return f"time() < {int(start) + _TO_NOTICE} ? {value} : undefined"


def copy_name(hold: Hold) -> str:
    return "q-" + sha256(hold.target.name.encode(errors="replace")).hexdigest()[:8]


def copy(hold: Hold) -> Fence:
    """The fence for all jobs on its node. The access points keep it while the node restarts."""
    return Fence(
        *(copy_name(hold), Scope(nodes=(hold.target.name,)), hold.ends or 0, "quarantine"),
        admits=hold.admits,
        quarantine="trial" if hold.admitted else "closed",
    )


def _literal(text: str) -> str:
    """condor_update_machine_ad reads the old syntax, which has no escape for a backslash."""
    return '"{}"'.format(printable(text).replace("\\", "/").replace('"', '\\"'))


def drain_reason(move: Move, ends: int) -> str:
    return f"{why(move)} until {stamp(ends)}"


def why(move: Move) -> str:
    actor, reason = (move.order.actor, move.order.reason) if move.order else ("", "")
    return _reason(actor, reason, f"{move.finding.kind}/{move.finding.cause}")


def _reason(actor: str, reason: str, fault: str) -> str:
    return f"{_OURS}closed by {actor}: {reason}" if actor else f"{_OURS}{fault or 'black-hole/'}"


def fault_on(slot: Ad) -> str:
    """The "kind/cause" for which healer has set the flag."""
    found = _FAULT.fullmatch(slot.text("HealerQuarantineReason"))
    return found[1] if found else ""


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
    """On the node's clock."""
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
