"""Why one slot is unused."""

from collections.abc import Mapping, Sequence
from shlex import quote

from healer.analysis.lingering import lingering
from healer.analysis.waits.unjudged import Judged
from healer.analysis.waits.visitors import visiting
from healer.analysis.waits.waiting import Standing, Waiting
from healer.analysis.withheld import withheld
from healer.detect.claimed_idle import excuse
from healer.explain.answer import Explanation, Outlook, Said
from healer.explain.closed import start_advice, way_back
from healer.explain.faults import fault_behind, fault_on
from healer.explain.fit import Mismatch
from healer.explain.job import OUTLOOKS
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Party
from healer.model.jobs import takes_no_slot
from healer.model.snapshot import Snapshot
from healer.model.words import amount, figure, span

_URGENCY = (Standing.STUCK, Standing.PENDING, Standing.UNKNOWN, Standing.LIMITED)
_FENCES_NAMED = 3
_PASSING = 600  # seconds after which a slot that changes hands is stuck


def unused(
    slot: Ad, snapshot: Snapshot, findings: Sequence[Finding], mismatches: Mapping[str, Mismatch]
) -> Explanation:
    """`mismatches` are with a few idle jobs, by their ids."""
    age = span(snapshot.time - (slot.moment("EnteredCurrentActivity") or snapshot.time))
    state = f"{slot.text('State')}/{slot.text('Activity')} for {age}"
    size = f"{amount(slot.count('Cpus'), 'core')} and {figure(slot.count('Memory'))} MB"
    if slot.flag("PartitionableSlot"):  # it stays Unclaimed/Idle while its dynamic slots work
        state, size = f"A partitionable slot, {slot.text('State')}", f"{size} free"
    evidence = [Evidence("collector", f"{state}, with {size}")]
    fault = None if slot.text("Activity") == "Busy" else fault_on(findings, slot)
    said = _own_state(slot, snapshot)
    if said is None and fault is None:
        bit = sum(1 << index for index, ad in enumerate(snapshot.slots) if ad.name == slot.name)
        if judged := [pair for pair in snapshot.once(Waiting).judged if pair[0].fits & bit]:
            said, fault = _wanted(slot, judged, findings)
        elif not (said := _fenced(slot, bit, snapshot)):
            evidence += (Evidence(f"job {job}", each.text) for job, each in mismatches.items())
    if fault is not None:
        evidence += fault.evidence[:3]
        text = f"{'may be' if fault.lead else 'is'} stuck: {fault.summary.rstrip('.')}"
        said = fault.kind, Outlook.UNKNOWN if fault.lead else Outlook.STUCK, text, fault.advice
    verdict, outlook, text, remedy = said or _unwanted(slot, snapshot)
    subject = Party("slot", slot.name)
    return Explanation(subject, verdict, outlook, f"{slot.name} {text}.", remedy, tuple(evidence))


def _own_state(slot: Ad, snapshot: Snapshot) -> Said | None:
    state, user = slot.text("State"), slot.text("RemoteUser")
    passing = lingering(slot)
    if state == "Claimed" and slot.text("Activity") != "Idle":
        text, remedy = passing or (f"runs job {slot.text('JobId')} of {user}", "")
        return "in-use", Outlook.NOT_WAITING, text, remedy
    if passing:
        lasted = snapshot.time - (slot.moment("EnteredCurrentState") or snapshot.time)
        return state.lower(), Outlook.SOON if lasted < _PASSING else Outlook.STUCK, *passing
    if remedy := way_back(slot):
        why = slot.text("DrainReason") or slot.text("SlotBrokenReason")
        text = f"is {withheld(slot).replace('-', ' ')}" + f": {why}" * bool(why)
        return withheld(slot), Outlook.LATER, text, remedy
    if state == "Claimed":
        why = excuse(slot, snapshot) or "without a job at present"
        return "claimed", Outlook.LATER, f"is claimed by {user}, and is {why}", ""
    spent = [name for name in ("Cpus", "Memory", "Disk") if slot.number(name) == 0]
    if spent and slot.flag("PartitionableSlot"):
        children = amount(slot.count("NumDynamicSlots"), "dynamic slot")
        text = f"has given all its {' and '.join(spent)} to {children}"
        return "exhausted", Outlook.NOT_WAITING, text, ""
    if slot.get("Start") is False:
        text = f"refuses every job now: START = {slot.text('StartText') or 'false'}"
        return "refuses-all", Outlook.NEVER, text, start_advice(slot.machine)
    return None


def _wanted(slot: Ad, judged: Judged, findings: Sequence[Finding]) -> tuple[Said, Finding | None]:
    shape, verdict = min(judged, key=lambda pair: _URGENCY.index(pair[1].standing))
    jobs = amount(sum(shape.count for shape, _ in judged), "idle job")
    example = f"Job {shape.job.job_id}, for example, waits because {verdict.text}"
    text = f"is free, and matches {jobs}. {example}"
    said = verdict.code, OUTLOOKS[verdict.standing], text, verdict.remedy
    limited = verdict.standing is Standing.LIMITED
    return said, None if limited else fault_behind(findings, shape, [slot], verdict)


def _fenced(slot: Ad, bit: int, snapshot: Snapshot) -> Said | None:
    """Idle jobs fit it, and a fence keeps each of them off."""
    ids = {name for shape in snapshot.shapes if shape.fenced & bit for name in shape.fences}
    here = (f for f in snapshot.fences if slot.node in f.scope.nodes or not f.scope.nodes)
    said = [f"fence {f.id} keeps {f.in_words}, {f.because}" for f in here if f.id in ids]
    if not said:
        return None
    text = f"is free because {'; or because '.join(said[:_FENCES_NAMED])}"
    return "fenced", Outlook.LATER, text, "To see what to fix, and the fence's end: `healer status`"


def _unwanted(slot: Ad, snapshot: Snapshot) -> Said:
    visitors = visiting(snapshot)
    own = [s for s in snapshot.shapes if s.schedd not in visitors and not takes_no_slot(s.job)]
    idle = sum(shape.count for shape in own)
    unknown = (shape for shape in snapshot.shapes if shape.unknown)
    unseen = [f"job {shape.job.job_id} could not be checked: {shape.unknown}" for shape in unknown]
    unseen += [f"{name} did not answer" for name in snapshot.schedd if name not in snapshot.queues]
    if unseen:
        return "unknown", Outlook.UNKNOWN, f"fits no job that was seen, but {unseen[0]}", ""
    if not idle:
        text = "is free because no job waits for it"
        return "no-demand", Outlook.LATER, text, "Nothing needs to be done."
    text = f"is free because none of the {amount(idle, 'idle job')} fits it"
    most = max(own, key=lambda shape: shape.count)
    asked = f"{most.job.job_id} --schedd {quote(most.schedd)} --slot {quote(slot.name)}"
    remedy = f"To see why one of them does not fit: `healer explain {asked}`"
    return "nothing-fits", Outlook.LATER, text, remedy
