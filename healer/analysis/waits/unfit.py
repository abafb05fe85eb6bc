"""What a job that fits no free slot waits for: a busy slot, a closed one, something outside the
pool, or nothing that will come."""

from healer.analysis.waits import offers
from healer.analysis.waits.limits import Case, Limit
from healer.model.ad import Ad
from healer.model.snapshot import BUSY, FENCED, NEVER

ELSEWHERE = ("job-router", "flocking")  # the codes of jobs that need no slot of this pool


def why(case: Case) -> Limit:
    shape = case.shape
    if shape.route:
        return _routed(case)
    if shape.fenced or shape.prospect == FENCED:
        return _fenced(case)
    if shape.prospect in (BUSY, "") or case.snapshot.refilling:
        return Limit("no-free-slot", "no free slot fits it", "It starts when a slot becomes free.")
    if shape.prospect != NEVER:
        return closed(shape.prospect, "the only slots")
    if case.submitter.text("SubmitterTag"):
        text = f"no slot of this pool could run it, and {shape.schedd} belongs to another"
        return Limit("flocking", text, "Ask about it in the schedd's own pool.")
    if pools := offers.flocks_to(case):
        return Limit(
            "flocking",
            f"no slot of this pool could run it, and it is offered to {pools}",
            "It starts when a slot there takes it.",
        )
    text = "no slot that is now in the pool could ever run it, even when empty"
    return Limit("never-fits", text, "Change the job, or add a slot that suits it.")


def closed(reasons: str, which: str) -> Limit:
    """`reasons` are words of `withheld`, for the slots that fit."""
    return Limit(
        "draining" if reasons == "drained" else "slot-unavailable",
        f"{which} that fit it are {reasons.replace('-', ' ')}",
        "It starts when they are back in service.",
    )


def _fenced(case: Case) -> Limit:
    shape = case.shape
    fences = [fence for fence in case.snapshot.fences if fence.id in shape.fences]
    text = "; and ".join(f"fence {f.id} keeps {f.in_words}, {f.because}" for f in fences[:3])
    sooner = "" if shape.prospect == FENCED else "another slot becomes free, or when "
    remedy = f"It starts when {sooner}the fence ends. To end it: `healer undo {shape.fences[0]}`."
    return Limit("fenced", text or "a fence keeps it off the slots that fit", remedy)


def _routed(case: Case) -> Limit:
    machine = case.schedd.machine
    if case.snapshot.master.get(machine, Ad()).number("JOB_ROUTER_StartTime") == 0:
        text = f"it is meant for the Job Router on {machine}, which is not running"
        return Limit("job-router", text, "The MasterLog and the JobRouterLog there say why.")
    return Limit(
        "job-router",
        f"no free slot fits it as it is, and the Job Router {case.shape.route}",
        f"The table in the JobRouterLog on {machine} shows how full or throttled each route is.",
    )
