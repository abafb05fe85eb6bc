"""One job, followed through each gate to the first that is shut."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from healer.analysis.waits import unfit
from healer.analysis.waits.limits import Case
from healer.analysis.waits.waiting import Standing, Verdict, Waiting
from healer.analysis.withheld import is_glidein, withheld
from healer.explain import slotless
from healer.explain.answer import Explanation, Outlook, Said
from healer.explain.closed import start_advice, way_back
from healer.explain.faults import failed_check, fault_behind
from healer.explain.fit import Fitting, Mismatch
from healer.expressions import quote
from healer.model.ad import Ad, host_in
from healer.model.findings import Evidence, Finding, Party
from healer.model.jobs import JobStatus, takes_no_slot
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Shape, Snapshot
from healer.model.words import amount, some, span, stamp
from healer.present.glossary import meaning

ATTRIBUTES = (
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode"),
    *("RemoveReason", "VacateReason", "JobDisconnectedDate", "StartdIpAddr"),
)
OUTLOOKS = {
    Standing.LIMITED: Outlook.LATER,
    Standing.NO_FIT: Outlook.LATER,
    Standing.UNKNOWN: Outlook.UNKNOWN,
    Standing.PENDING: Outlook.SOON,
    Standing.STUCK: Outlook.STUCK,
}
# The kind of finding that can keep a running job in such a state.
_FAULT_WHEN = {"start-delayed": "claimed-idle", "transfer-queued": "transfer-stalled"}
_OPENINGS = {Standing.STUCK: "should be running, but", Standing.PENDING: "is about to start:"}
_FAILED_STARTS = 3
_BY_HAND = (1, 15)  # the hold codes of condor_hold, and of a job that was submitted on hold


def claim_probe(job: Ad, snapshot: Snapshot) -> Probe | None:
    """Whether the startd still has the claim of a job that is listed as running."""
    slot, address = job.text("RemoteHost"), job.text("StartdIpAddr")
    if job.count("JobStatus") != JobStatus.RUNNING or not slot or not address:
        return None
    if snapshot.node_of(slot) not in snapshot.nodes:  # it is another pool's, or not healer's to ask
        return None
    return Probe(Ask.SLOTS, address, f"Name == {quote(slot)}")


def not_idle(job: Ad, schedd: Ad, snapshot: Snapshot, findings: Sequence[Finding]) -> Explanation:
    since = stamp(job.count("EnteredCurrentStatus"))
    seen = Evidence(f"schedd:{schedd.label}", f"JobStatus = {job.get('JobStatus')} since {since}")
    answer = _answer(job, _stranded(job, snapshot) or _state(job, schedd), seen)
    answer = replace(answer, since=job.count("EnteredCurrentStatus") - schedd.skew)
    kind = _FAULT_WHEN.get(answer.verdict)
    for finding in findings:
        parties = (finding.subject, *finding.affected)
        if finding.kind == kind and Party("schedd", schedd.label) in parties:
            evidence = (seen, Evidence(finding.kind, finding.summary), *finding.evidence[:3])
            return replace(answer, outlook=Outlook.STUCK, remedy=finding.advice, evidence=evidence)
    return answer


def _answer(job: Ad, said: Said, *evidence: Evidence) -> Explanation:
    verdict, outlook, text, remedy = said
    summary = f"Job {job.job_id} {text}."
    return Explanation(Party("job", job.job_id), verdict, outlook, summary, remedy, evidence)


def _stranded(job: Ad, snapshot: Snapshot) -> Said | None:
    """A 23.x shadow that cannot tell a failed starter to stop sleeps until the job's lease ends."""
    probe = claim_probe(job, snapshot)
    slots = snapshot.answer(probe) if probe else None
    if slots is None or any(_holds(slot, job) for slot in slots):
        return None
    text = f"is listed as running on {job.text('RemoteHost')}, but that slot no longer has it"
    remedy = (
        "You need not act. Unless the job has just finished, HTCondor runs it again when its lease "
        "ends. The ShadowLog says what happened."
    )
    return "stranded", Outlook.LATER, text, remedy


def _holds(slot: Ad, job: Ad) -> bool:
    return slot.get("State") in ("Claimed", "Preempting") and (
        slot.text("JobId") in ("", job.job_id)
    )


def _state(job: Ad, schedd: Ad) -> Said:
    status, slot = job.count("JobStatus"), job.text("RemoteHost")
    which = f"-name {shlex.quote(schedd.name)} {job.job_id}"
    if status == JobStatus.HELD:
        text = f"is on hold: {job.text('HoldReason').rstrip('.') or 'no reason is given'}"
        first = "To do that," if job.count("HoldReasonCode") in _BY_HAND else "Fix the cause, then"
        remedy = f"{first} run `condor_release {which}`."
        return "held", Outlook.NEVER, text, remedy
    if status == JobStatus.REMOVED:
        why = job.text("RemoveReason").rstrip(".")
        return "removed", Outlook.NOT_WAITING, "was removed" + f": {why}" * bool(why), ""
    if status == JobStatus.COMPLETED:
        code = f" with exit code {job['ExitCode']}" if "ExitCode" in job else ""
        return "completed", Outlook.NOT_WAITING, f"has completed{code}", ""
    if status == JobStatus.SUSPENDED:
        remedy = f"Unless the node's policy has suspended it, `condor_continue {which}` resumes it."
        return "suspended", Outlook.LATER, f"is suspended on {slot}", remedy
    if status not in (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT):
        return "blocked", Outlook.LATER, "waits for its common files to be staged", ""
    if routed := slotless.routed_as(job, schedd):
        return "running", Outlook.NOT_WAITING, f"is running: {routed[0]}", routed[1]
    if job.flag("TransferQueued"):
        text = f"holds {slot}, and waits for its turn in the schedd's file transfer queue"
        remedy = (
            "It goes on by itself. To allow more transfers at once, raise "
            "MAX_CONCURRENT_UPLOADS on the schedd."
        )
        return "transfer-queued", Outlook.LATER, text, remedy
    if job.flag("TransferringInput"):
        return "transferring", Outlook.SOON, f"is sending its input to {slot}", ""
    if job.count("JobDisconnectedDate"):
        text = f"has lost its connection to {slot}, and is trying to reconnect"
        remedy = (
            "The job's owner need not act. If contact returns, the job goes on. Otherwise HTCondor "
            "runs it again when its lease ends, after 40 minutes by default."
        )
        return "disconnected", Outlook.LATER, text, remedy
    if not slot and not takes_no_slot(job):
        text = f"is listed as running, but {schedd.name} has not started its shadow"
        remedy = (
            "To start jobs faster, lower JOB_START_DELAY or raise JOB_START_COUNT on the schedd."
        )
        return "start-delayed", Outlook.LATER, text, remedy
    return "running", Outlook.NOT_WAITING, f"is running on {slot or schedd.name}", ""


def idle(
    job: Ad, shape: Shape, fit: Fitting, snapshot: Snapshot, findings: Sequence[Finding], only: str
) -> Explanation:
    """`shape` is the one that the job belongs to, so that the detector's verdict is this one.

    `only` names the slot or machine that `fit` was confined to, if it was.
    """
    verdict = snapshot.once(Waiting).verdict(shape)
    elsewhere = verdict.code in unfit.ELSEWHERE
    evidence = (*_seen(job, verdict, Case(snapshot, shape)), *_details(job, verdict, fit))
    if verdict.standing is Standing.NO_FIT and not elsewhere:
        said = _unfit(job, fit, only, snapshot)
    elif verdict.standing is Standing.PENDING and job.count("NumShadowStarts") >= _FAILED_STARTS:
        said = _start_failing(job)
    else:
        text = f"{_OPENINGS.get(verdict.standing, 'waits because')} {verdict.text}"
        said = verdict.code, OUTLOOKS[verdict.standing], text, verdict.remedy
    answer = _answer(job, said, *evidence)
    if elsewhere or (verdict.standing is Standing.LIMITED and verdict.code != "curbed"):
        return answer
    if verdict.standing is Standing.NO_FIT and (check := failed_check(findings, fit)):
        return _with_fault(replace(answer, evidence=evidence[:1]), check, Standing.STUCK, 1)
    slots = list(snapshot.fitting(shape.fits)) or fit.emptied
    fault = fault_behind(findings, shape, slots, verdict)
    return _with_fault(answer, fault, verdict.standing, len(slots)) if fault else answer


def _details(job: Ad, verdict: Verdict, fit: Fitting) -> Sequence[Evidence]:
    if verdict.code == "cool-down" and (why := job.text("VacateReason")):
        return [Evidence("shadow", f"its last attempt ended: {why}")]
    if fit.mismatch and verdict.standing is Standing.NO_FIT:
        return fit.mismatch.evidence
    if fit.mismatch and not fit.emptied and verdict.code != "deferral":
        return [Evidence("match", f"also, no slot could ever run it: {fit.mismatch.text}")]
    return []


def _start_failing(job: Ad) -> Said:
    starts = amount(job.count("NumShadowStarts"), "time")
    why = job.text("VacateReason").rstrip(".") or "no reason is recorded"
    text = f"started {starts}, and was requeued each time: {why}"
    remedy = f"Read the StarterLog of {job.text('LastRemoteHost') or 'its last slot'}."
    return "start-failing", Outlook.STUCK, text, remedy


def _with_fault(answer: Explanation, fault: Finding, standing: Standing, slots: int) -> Explanation:
    """The fault is the answer, unless the job could be waiting without it too."""
    evidence = (*answer.evidence, Evidence(fault.kind, fault.summary), *fault.evidence[:3])
    has_other_slots = standing is Standing.NO_FIT and slots > len(fault.affected)
    if has_other_slots or (fault.lead and standing is not Standing.STUCK):
        return replace(answer, evidence=evidence)
    held = f"a problem on {fault.subject.name} {'may keep' if fault.lead else 'keeps'} it idle"
    job, means = answer.subject, meaning(fault.kind, lead=False)
    summary = f"Job {job.name} should be running, but {held}. {means}"
    return Explanation(job, fault.kind, Outlook.STUCK, summary, fault.advice, evidence)


def _unfit(job: Ad, fit: Fitting, only: str, snapshot: Snapshot) -> Said:
    code, outlook, text, remedy = _later(fit, only) or _not_later(job, fit, only)
    if outlook is Outlook.NEVER and not only and any(map(is_glidein, snapshot.slots)):
        remedy = f"Unless a glidein that suits it arrives, it cannot start. {remedy}"
    if fit.mismatch and code != "match-unknown":
        text += f": {fit.mismatch.text}"
    return code, outlook, text, remedy


def _later(fit: Fitting, only: str) -> Said | None:
    """For a job that some slot would fit, once that is empty and in service."""
    if not fit.emptied:
        return None
    if serving := [slot.name for slot in fit.emptied if withheld(slot) in ("", "owner")]:
        remedy = f"No action is needed. It can start on {some(serving)} when jobs there end."
        return "fits-when-free", Outlook.LATER, f"fits when {only or 'a slot'} frees up", remedy
    reasons = " or ".join(sorted(set(map(withheld, fit.emptied))))
    names = some([slot.name for slot in fit.emptied])
    text = f"fits only slots that are {reasons.replace('-', ' ')}: {names}"
    remedy = f"It can start when they are back in service. {way_back(fit.emptied[0])}".strip()
    return unfit.closed(reasons, "").code, Outlook.LATER, text, remedy


def _not_later(job: Ad, fit: Fitting, only: str) -> Said:
    mismatch = fit.mismatch
    if not fit.slots:
        remedy = "Start HTCondor on a node, with STARTD in its DAEMON_LIST."
        return "no-slots", Outlook.NEVER, "cannot start: the pool has no slots", remedy
    if fit.unknown:
        return "match-unknown", Outlook.UNKNOWN, f"fits no free slot, and {fit.unknown}", ""
    if mismatch and mismatch.passing:
        remedy = (
            "That depends on the time, the keyboard, the load or the node's other jobs, so the "
            "job may still start by itself. Otherwise, change that condition."
        )
        return "not-now", Outlook.LATER, f"does not fit {only or 'any slot'} at present", remedy
    if mismatch and mismatch.by_policy:
        remedy = (
            f"Give the job what that START asks for, or change START on {host_in(mismatch.slot)}."
        )
        if mismatch.whatever_job:
            remedy = f"No change to the job would help. {start_advice(host_in(mismatch.slot))}"
        text = f"is refused by {only or 'every slot that it could use'}"
        return "refused-by-slots", Outlook.NEVER, text, remedy
    remedy = (
        f"Change what the job asks for, or add a slot that suits it. {_how_to_edit(job, mismatch)}"
    )
    return "never-fits", Outlook.NEVER, f"can never fit {only or 'a slot of this pool'}", remedy


def _how_to_edit(job: Ad, mismatch: Mismatch | None) -> str:
    schedd = job.text("GlobalJobId").partition("#")[0]
    which = f"-name {shlex.quote(schedd)} " * bool(schedd) + job.job_id
    if mismatch and mismatch.smaller_request:
        return f"If it can run with less: `condor_qedit {which} {mismatch.smaller_request}`"
    return f"To see its requirements: `condor_q -better-analyze {which}`"


def _seen(job: Ad, verdict: Verdict, case: Case) -> Iterator[Evidence]:
    snapshot, shape = case.snapshot, case.shape
    waited = span(snapshot.time + case.schedd.skew - job.count("EnteredCurrentStatus"))
    yield Evidence(
        f"schedd:{shape.schedd}", f"this job of {job.text('User')} has been idle for {waited}"
    )
    if count := shape.fits.bit_count():
        names = [slot.name for slot in islice(snapshot.fitting(verdict.slots or shape.fits), 3)]
        yield Evidence("collector", f"the job matches {amount(count, 'free slot')}: {some(names)}")
    if takes_no_slot(job):
        return
    if verdict.standing is not Standing.NO_FIT and (last := case.cadence.last):
        yield Evidence("negotiator", f"the last cycle ended {span(snapshot.time - last)} ago")
    if reason := shape.job.text("LastRejMatchReason").strip():
        ago = span(snapshot.time - case.moment("LastRejMatchTime"))
        yield Evidence("negotiator", f'it said "{reason}" {ago} ago')
