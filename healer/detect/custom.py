"""A site's own idea of a stuck slot: those for which a `custom` policy's `where` holds."""

from collections import defaultdict
from collections.abc import Iterator

from healer.detect.kinds import Traits
from healer.model.findings import Evidence, Finding, Kind, Memo, Party
from healer.model.snapshot import Snapshot
from healer.model.words import some

_MEMO = "custom"


def detect(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    before = snapshot.memory.get(_MEMO, {"time": 0, "since": {}})
    if not snapshot.was_read("collector"):
        return
    policies = defaultdict(list)
    for policy, names in snapshot.selected.items():
        for name in names & snapshot.slot.keys():
            policies[name].append(policy)
    ages = {}
    for name, chosen in sorted(policies.items()):
        slot = snapshot.slot[name]
        # The ad dates only the slot's state; a pass that did not select the slot bounds the rest.
        # A new claim or activity under the same name starts anew.
        entered = slot.moment("EnteredCurrentActivity") or snapshot.time
        ages[name] = min(snapshot.time, max(entered, before["since"].get(name, before["time"])))
        party = Party("slot", name, slot)
        state = f"{slot.text('State')}/{slot.text('Activity')}"
        yield Finding(
            Kind.CUSTOM,
            chosen[-1],
            party,
            ages[name],
            f"The condition of the policy {some(chosen)} holds for {name}.",
            f"`healer policies` shows that condition; the StartLog on {slot.machine} has the rest.",
            (Evidence("collector", f"{name} is {state}"),),
            affected=(party,),
            targets=(party,),
        )
    yield Memo(_MEMO, {"time": snapshot.time, "since": ages})


KIND = Traits(
    Kind.CUSTOM,
    suspects=lambda symptom, causes: (),
)
