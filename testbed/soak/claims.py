"""What healer said and did on one site, set beside the faults that were really there."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from testbed.product import when
from testbed.soak.record import Record
from testbed.soak.schedule import Fault
from testbed.soak.stories import hosts_in

# A finding may begin this long after its fault: a dead daemon's ad lasts about as long.
_ECHO = 1200
# One that first appears later than this after the repair has not named the fault.
_LATE = 300
_OF_A_PATH = ("drops-from-ap1", "slow-link")


@dataclass(frozen=True)
class Claim:
    """That something is wrong with these hosts. weight: "confirmed", "lead", "note" or "notice"."""

    time: float
    weight: str
    what: str
    subject: str
    hosts: tuple[str, ...]
    text: str = ""  # a finding's summary and evidence

    def is_about(self, fault: Fault, slack: float = _ECHO) -> bool:
        """A path is the right party only where its node's packets are lost."""
        struck = [host in fault.hosts for host in self.hosts]
        is_wide = fault.kind in _OF_A_PATH or self.subject.startswith("many nodes")
        party = any(struck) and (all(struck) or is_wide)
        return party and fault.start <= self.time <= fault.end + slack


@dataclass(frozen=True)
class Closure:
    node: str
    start: float
    end: float


def claims(record: Record) -> list[Claim]:
    def claim(time: float, weight: str, what: str, subject: dict[str, str]) -> Claim:
        return Claim(time, weight, what, subject["name"], _hosts(subject["name"], time, record))

    made = []
    for report in record.passes:
        for found in report["findings"]:
            what = f"{found['kind']} ({found['cause']})"
            said = [found.get("summary", ""), *(e["text"] for e in found.get("evidence", ()))]
            finding = claim(when(report), found["certainty"], what, found["subject"])
            made.append(replace(finding, text=" ".join(said)))
        for note in report["notes"]:
            if note["subject"]:
                made.append(claim(when(report), "note", note["code"], note["subject"]))
    for entry in record.audit:
        if entry["event"] == "escalated":
            made.append(claim(when(entry), "notice", entry["kind"], entry["target"]))
    return sorted(made, key=lambda claim: claim.time)


def action(entry: dict[str, Any], record: Record) -> Claim:
    name, time = entry["target"]["name"], when(entry)
    return Claim(time, "sent", entry["action"], name, _hosts(name, time, record))


def _hosts(subject: str, time: float, record: Record) -> tuple[str, ...]:
    """For "many nodes", those of the latest finding of that name. For a fence, its target's."""
    fences = (e for e in record.audit if (e.get("hold") or {}).get("id") == subject)
    subject = next((entry["target"]["name"] for entry in fences), subject)
    named = [subject]
    for report in record.passes if subject.startswith("many nodes") else ():
        for found in report["findings"] if when(report) <= time else ():
            if found["subject"]["name"] == subject and found["scope"]:
                named = found["scope"]["nodes"]
    return tuple(hosts_in(" ".join(named), record.addresses))


def actions(record: Record) -> list[Claim]:
    """What healer sent to the pool, but for its test jobs."""
    sent = (action(entry, record) for entry in record.audit if entry["event"] == "sent")
    return [each for each in sent if each.what not in ("canary", "notify")]


def first_naming(fault: Fault, made: Sequence[Claim], *weights: str) -> Claim | None:
    return next(namings(fault, made, *weights), None)


def namings(fault: Fault, made: Sequence[Claim], *weights: str) -> Iterator[Claim]:
    """What was said of the host just before the fault does not count as naming it."""
    old = {c.what for c in made if fault.host in c.hosts and 0 < fault.start - c.time < 120}
    about = (c for c in made if c.weight in weights and c.is_about(fault, _LATE))
    return (claim for claim in about if claim.what not in old)


def baseless(record: Record, made: Sequence[Claim]) -> Iterator[Claim]:
    """The confirmed findings and notices whose party had no fault when they were first made.

    One may rightly last far longer than its fault, as jobs stay held or stranded. It is also out
    of the reports while its schedd cannot be read, and its incident then stays open.
    """
    faults, last = [*record.faults, *record.departures], dict[tuple[str, str], float]()
    for claim in (each for each in made if each.weight in ("confirmed", "notice")):
        key = (claim.what.partition(" ")[0], claim.subject)
        paused = claim.time - last.get(key, 0) > _LATE
        is_new = key not in last or (paused and _has_ended(record, key, last[key], claim.time))
        each_host = (replace(claim, hosts=(host,)) for host in claim.hosts)
        parts = list(each_host) if claim.subject.startswith("many nodes") else []
        if is_new and not all(any(map(part.is_about, faults)) for part in parts or [claim]):
            yield claim
        last[key] = claim.time


def _has_ended(record: Record, key: tuple[str, str], start: float, end: float) -> bool:
    """Whether the incident of this kind and subject was closed in that time."""
    return any(
        entry["event"] in ("cleared", "healed")
        and (entry["kind"], entry["target"]["name"]) == key
        and start <= when(entry) <= end
        for entry in record.audit
    )


def all_clears(record: Record) -> list[float]:
    """When a pass said that nothing is stuck."""
    return [when(each) for each in record.passes if each["complete"] and not each["findings"]]


def closures(record: Record) -> Iterator[Closure]:
    """By the nodes' ads. A node on trial, which takes one job at a time, is still closed."""
    for node in sorted({node for look in record.looks for node in look.closed}):
        states = [(node in look.closed, look.time) for look in record.looks]
        for closed, run in itertools.groupby(states, lambda state: state[0]):
            if closed:
                times = [time for _, time in run]
                yield Closure(node, times[0], times[-1])


def reason_for(closure: Closure, record: Record) -> Fault | None:
    """The last fault on that node which was in force, or only just over, when it was closed."""
    fitting = [
        fault
        for fault in record.faults
        if closure.node in fault.hosts and fault.start <= closure.start <= fault.end + _LATE
    ]
    return fitting[-1] if fitting else None
