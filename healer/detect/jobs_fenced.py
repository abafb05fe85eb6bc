"""The fences in force, and the jobs that one leaves with nowhere to run.

Waiting is cheaper than failing, so such a fence stays. But those jobs wait until somebody mends the
fault, and a person must know that. Jobs that several fences stop count for the widest one only.
"""

from collections.abc import Iterator, Sequence

from healer.analysis.fenced import shapes_of
from healer.detect.kinds import Traits, nothing
from healer.model.fences import Fence
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.snapshot import FENCED, Shape, Snapshot
from healer.model.words import amount, some

_SHOWN = 20


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    for fence in (fence for fence in snapshot.fences if not fence.quarantine):
        yield Note("fenced", Party("fence", fence.id), _what_it_does(fence))
        stopped = (shape for shape in shapes_of(fence.id, snapshot) if shape.prospect == FENCED)
        if shapes := [shape for shape in stopped if shape.fences[0] == fence.id]:
            yield _finding(fence, shapes, snapshot.time)


def _what_it_does(fence: Fence) -> str:
    return f"Fence {fence.id} keeps {fence.in_words}, {fence.because}."


def _fenced_off(fence: Fence) -> str:
    scope = fence.scope
    if scope.server or scope.site:
        party = Party("service", scope.server) if scope.server else Party("site", scope.site)
        return party.in_words
    if scope.schedds and scope.nodes:
        return Party.path(some(scope.schedds), some(scope.nodes)).in_words
    return some(scope.nodes or scope.schedds)


def _finding(fence: Fence, shapes: Sequence[Shape], now: float) -> Finding:
    jobs = amount(sum(shape.count for shape in shapes), "idle job")
    users = some(sorted({shape.job.text("User") for shape in shapes}))
    others = sorted({name for shape in shapes for name in shape.fences[1:]})
    also = f" Other fences keep these jobs off slots too: {some(others)}." if others else ""
    lifts = (
        ""
        if fence.ordered_by
        else f"Fix {_fenced_off(fence)}: this fence is only a result of the problem there. "
        "healer lets one job start now and then, and removes the fence when such jobs succeed. "
    )
    return Finding(
        Kind.JOBS_FENCED,
        "nowhere-to-run",
        Party("fence", fence.id),
        now,
        f"No slot is left for {jobs} of {users}. {_what_it_does(fence)}{also}",
        f"{lifts}To remove the fence now: `healer undo {fence.id}`.",
        tuple(_evidence(shape) for shape in shapes[:_SHOWN]),
        affected=tuple(Party("job", shape.job.job_id) for shape in shapes[:_SHOWN]),
        sources=("collector", *sorted({f"schedd:{shape.schedd}" for shape in shapes})),
    )


def _evidence(shape: Shape) -> Evidence:
    like = f", and for {shape.count - 1:,} like it" if shape.count > 1 else ""
    text = f"Every slot in service that could run job {shape.job.job_id} is fenced for it{like}"
    return Evidence(f"schedd:{shape.schedd}", text)


KIND = Traits(Kind.JOBS_FENCED, causes=("nowhere-to-run",), needs=nothing)
