"""What a slot's START depends on, worked out while its expressions are still at hand.

Its value alone cannot tell a typo from a desktop whose owner is at the keyboard.
"""

from typing import Any

from healer.matching.ads import NO_JOB, Side, is_free, source, truth, unknowable
from healer.matching.blame import Pair, refuses_every_job
from healer.matching.checks import describe_checks
from healer.model.ad import Ad

_LONGEST = 300


def describe_start(classad: Any, slot: Ad) -> Ad:
    """Attributes to add to a free slot; none when its START is true without a job.

    StartText is the expression, StartReads the slot's attributes and the functions that it reads,
    and StartNeeds the names that a job could still supply to make it true.
    """
    if slot.get("Start") is True or not is_free(slot) or not (text := source(classad, "Start")):
        return Ad()
    pair = Pair(NO_JOB, classad)
    verdict = truth(pair.value("MY.Start", Side.SLOT))
    if verdict:
        return Ad()
    reads, needs = [], []
    for owner, name in pair.reads(text, Side.SLOT):
        if unknowable(name):
            needs.append(f"negotiator.{name.name}")
        elif owner is Side.SLOT or name.scope == "()" or name.key == "currenttime":
            reads.append(name.key)
        else:
            needs.append(f"TARGET.{name.name}" if name.scope else name.name)
    is_owner = pair.reads("MY.IsOwner", Side.SLOT) if slot.text("State") == "Owner" else []
    refuses = refuses_every_job(classad)
    # Most nodes whose START needs a job say so with TARGET, and fail no check of their own.
    unclear = any("." not in need for need in needs) or any("health" in name for name in reads)
    return Ad(
        describe_checks(classad) if refuses or unclear else {},
        StartText=text[:_LONGEST],
        StartReads=[*reads],
        StartNeeds=[] if refuses else [*needs],
        StartUndefined=verdict is None,
        OwnerEchoesStart=any(name.key == "start" for _, name in is_owner),
    )
