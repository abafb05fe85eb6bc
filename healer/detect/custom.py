"""A site's own idea of a stuck slot: those for which a `custom` policy's `where` holds.

A policy that acts has a finding for each slot, with its own ladder and budget. One that only tells
has one for each node, named after the slot that has been so the longest.
"""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from healer.analysis.lingering import lingering
from healer.detect import dating
from healer.detect.kinds import Traits, nothing
from healer.expressions import references
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.snapshot import Snapshot
from healer.model.words import some, span

_SHOWN = 20  # slots in one finding's evidence


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    policies = defaultdict(list)
    for policy, names in snapshot.selected.items():
        for name in names & snapshot.slot.keys():
            policies[name].append(policy)
    groups = defaultdict(list)
    for name, chosen in sorted(policies.items()):
        slot = snapshot.slot[name]
        # The ad dates only the slot's state; a pass that did not select the slot bounds the rest.
        # A new claim or activity under the same name starts anew.
        entered = slot.moment("EnteredCurrentActivity") or snapshot.time
        began = dating.estimated(snapshot, Kind.CUSTOM, Party("slot", name), entered)
        since = min(snapshot.time, max(entered, began))
        together = snapshot.conditions[chosen[-1]].only_tells
        place = slot.node if together else name
        groups[place, chosen[-1]].append(Party("slot", name, slot, since))
    for slots in groups.values():
        slots.sort(key=lambda party: party.since or 0)
        yield _finding(slots, policies[slots[0].name], snapshot)


def _finding(slots: Sequence[Party], policies: Sequence[str], snapshot: Snapshot) -> Finding:
    first, where = slots[0], snapshot.conditions[policies[-1]].where
    condition = f", `{where}`," if where and len(policies) == 1 else ""
    named = some([f'"{name}"' for name in policies])
    summary = f"The condition of the policy {named}{condition} is true for {first.name}."
    advice = (
        f"Look at the slot: `condor_status -long {shlex.quote(first.name)}`. If it should not be "
        f"in this state, correct that on {first.machine}. If the state is normal, correct the "
        "policy's `where`: `healer policies` names its file."
    )
    if state := lingering(first.ad):
        summary, advice = f"{first.name} {state[0]}. {summary.replace(first.name, 'it')}", state[1]
    return Finding(
        Kind.CUSTOM,
        policies[-1],
        first,
        first.since or 0,
        summary,
        advice,
        tuple(_evidence(slot, where, snapshot.time) for slot in slots[:_SHOWN]),
        affected=tuple(slots),
        targets=tuple(slots),
    )


def _evidence(slot: Party, where: str, now: float) -> Evidence:
    """Its state, its job, and the values that the condition reads."""
    ad = slot.ad
    lasted = span(now - (ad.moment("EnteredCurrentActivity") or now))
    text = f"{slot.name} has been {ad.text('State')}/{ad.text('Activity')} for {lasted}"
    if ad.text("JobId"):
        text += f", with job {ad.text('JobId')} of {ad.text('RemoteUser')}"
    read = [name for name in references(where or "true") if name not in ("State", "Activity")]
    values = [f"{name} = {json.dumps(ad[name])}" for name in read if name in ad]
    return Evidence("collector", f"{text}; {some(values, 6)}" if values else text)


KIND = Traits(Kind.CUSTOM, needs=nothing)
