"""Cores that take no job, in ways that look legitimate and so last for weeks."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache

from healer.analysis.recurrence import grouped
from healer.analysis.withheld import all_withheld, is_glidein, withheld
from healer.detect.kinds import Traits
from healer.expressions import quote
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import DAY, amount, some, span

_MEMO = "out-of-service"
_FAULTS = ("drained", "broken", "refusing")
_LONGEST_DRAIN = 3 * DAY  # until then, one that waits for jobs to end is doing its work
_NAMES_ASKED = 5
_WELL_KNOWN = {
    name.lower(): name
    for name in (
        *attributes.SLOT,
        *attributes.JOB,
        *("true", "false", "Owner", "AcctGroup", "AcctGroupUser", "ImageSize", "DiskUsage"),
        *("OpSys", "Arch", "LoadAvg", "KeyboardIdle", "ConsoleIdle"),
        *("TotalCpus", "TotalMemory", "TotalDisk"),
    )
}


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    names = sorted({name for names in _misspelt(snapshot).values() for name in names})
    for name in names[:_NAMES_ASKED]:
        yield from _jobs_with(name, snapshot)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    before = snapshot.memory.get(_MEMO, {"time": 0, "since": {}})
    if not snapshot.was_read("collector"):
        return
    typos = {
        slot: names
        for slot, names in _misspelt(snapshot).items()
        if all(snapshot.answer(p) == () for name in names for p in _jobs_with(name, snapshot))
    }
    reasons, ages = snapshot.view(all_withheld) | dict.fromkeys(typos, "refusing"), {}
    for machine in dict.fromkeys(snapshot.slot[name].node for name in reasons):
        slots = snapshot.nodes[machine]
        by_reason = grouped(slots, lambda slot: reasons.get(slot.name, ""))
        node = Party("startd", machine, slots[0])
        if held := by_reason.get("quarantined"):
            why = held[0].text("HealerQuarantineReason") or held[0].text("DrainReason")
            why = why.removeprefix("healer: ") or "no reason was given"
            undo = f"healer undo {shlex.quote(machine)}"
            yield Note("quarantined", node, f"It starts no new job ({why}); `{undo}` lifts that.")
            continue
        if is_glidein(slots[0]):
            continue
        for reason in _FAULTS:
            if not (idle := [slot for slot in by_reason.get(reason, ()) if _is_idle(slot, reason)]):
                continue
            if reason == "drained":
                since = _since(idle, reason, 0)
                if any(map(_awaits_jobs, slots)) and snapshot.time - since < _LONGEST_DRAIN:
                    break
            else:
                key = f"{reason} {machine}"
                since = ages[key] = before["since"].get(key) or _since(idle, reason, before["time"])
            yield _finding(node, idle, reason, since, typos.get(idle[0].name, ()), snapshot)
            break
    yield Memo(_MEMO, {"time": snapshot.time, "since": ages})


def _is_idle(slot: Ad, reason: str) -> bool:
    return slot.text("State") not in ("Claimed", "Preempting") and (
        reason == "broken" or slot.count("Cpus") > 0
    )


def _awaits_jobs(slot: Ad) -> bool:
    return slot.text("Activity") != "Idle" or slot.count("NumDynamicSlots") > 0


def _since(slots: Sequence[Ad], reason: str, last_seen_well: float) -> float:
    """No ad dates a change of START or of health: take the latest thing that may have been it."""
    marks = ["DaemonStartTime", "EnteredCurrentState", "EnteredCurrentActivity"]
    if reason == "drained":
        marks.append("LastDrainStartTime")
    else:
        marks += ["DaemonLastReconfigTime", "NumDynamicSlotsTime"]
    return max(last_seen_well, min(max(s.moment(mark) or 0 for mark in marks) for s in slots))


def _misspelt(snapshot: Snapshot) -> dict[str, list[str]]:
    """Empty slots that take none of the waiting jobs, with the odd names that their START needs.

    An unknown name may be a job's. `TARGET.Name` says so, unless it is all but a well-known one.
    """
    if not snapshot.shapes:
        return {}
    wanted = snapshot.wanted
    suspects = {}
    for index, slot in enumerate(snapshot.slots):
        if "StartNeeds" not in slot or slot.count("NumDynamicSlots") or withheld(slot):
            continue
        odd = [
            name
            for need in slot.texts("StartNeeds")
            if (name := need.rpartition(".")[2]).lower() not in _WELL_KNOWN
            and name.isidentifier()
            and not need.startswith("negotiator.")
            # `Name =?= true` is false without a job, and was written with that in mind.
            and (_meant(name) or (name == need and slot.flag("StartUndefined")))
        ]
        if odd and not wanted >> index & 1:
            suspects[slot.name] = odd
    return suspects


@lru_cache(maxsize=256)
def _meant(name: str) -> str:
    """The well-known name that this one is a slip of the fingers for, if any."""
    lower = name.lower()
    swapped = [known for known in _WELL_KNOWN if sorted(known) == sorted(lower)]
    close = swapped or get_close_matches(lower, _WELL_KNOWN, 1, 0.88)
    return _WELL_KNOWN[close[0]] if close else ""


def _jobs_with(name: str, snapshot: Snapshot) -> Iterator[Probe]:
    for schedd in snapshot.schedds:
        if schedd.label in snapshot.queues:
            yield Probe(Ask.JOBS, schedd.address, f"{name} =!= undefined", limit=1)


def _finding(
    node: Party,
    slots: Sequence[Ad],
    reason: str,
    since: float,
    typos: Sequence[str],
    snapshot: Snapshot,
) -> Finding:
    slot, name = slots[0], shlex.quote(slots[0].name)
    since = min(since or snapshot.time, snapshot.time)
    if reason == "drained":
        state = "drained"
        seen = f"Drained; the reason given: {slot.text('DrainReason') or 'none'}"
        request = shlex.quote(slot.text("DrainingRequestId"))
        advice = (
            "healer never lifts a drain that is not its own. If the work on this node is done: "
            f"`condor_drain -cancel -request-id {request} {name}`."
        )
    elif reason == "broken":
        state = "marked as broken"
        seen = slot.text("SlotBrokenReason") or "Healthy is false"
        here = shlex.quote(f"Machine == {quote(node.machine)}")
        advice = (
            "The startd's own checks took these cores out; its StartLog says why. See them with "
            f"`condor_status -constraint {here} -af:r Name SlotBrokenReason Healthy HealthExprs`."
        )
    else:
        state = "refusing every job"
        seen = f"START = {slot.text('StartText')}"
        guesses = [f"{typo} (is it {_meant(typo)}?)" if _meant(typo) else typo for typo in typos]
        why = (
            f"START reads {some(guesses)}, which neither the slot nor any queued job has."
            if typos
            else "START is not true for any job."
        )
        advice = (
            f"{why} On {node.machine}, `condor_config_val -startd -verbose START` names the file "
            "and line; correct it, and run `condor_reconfig`."
        )
    cores = amount(sum(slot.count("Cpus") for slot in slots), "core")
    return Finding(
        Kind.OUT_OF_SERVICE,
        reason,
        node,
        since,
        f"{node.name} has had {cores} {state} for {span(snapshot.time - since)}.",
        advice,
        (Evidence("collector", f"{slot.name}: {seen}"),),
        affected=tuple(Party("slot", slot.name, slot) for slot in slots),
        lead=bool(typos) and not any(map(_meant, typos)),
    )


KIND = Traits(
    Kind.OUT_OF_SERVICE,
    causes=("drained", "broken", "refusing"),
    depth=200,
)
