"""Schedds of other pools that flock to this one.

healer can read their whole queues, but most of those jobs are their own pool's business. Only a job
that is offered here, and that this pool could run or holds back, belongs in this pool's report.
"""

from healer.analysis.waits.waiting import Standing, Verdict, Waiting
from healer.model.snapshot import Shape, Snapshot

# The waits that this pool's negotiator or slots are behind, or may be.
_OUR_DOING = (
    *("ceiling", "group-quota", "concurrency-limit", "fair-share", "out-of-time", "draining"),
    *("slot-unavailable", "ip-family", "negotiator-constraint", "cannot-judge", "match-unknown"),
)


def visiting(snapshot: Snapshot) -> set[str]:
    """Their labels. A schedd tags the ads of its submitters in every pool but its own."""
    tagged = {ad.text("ScheddName") for ad in snapshot.submitters if ad.text("SubmitterTag")}
    tagged -= {ad.text("ScheddName") for ad in snapshot.submitters if not ad.text("SubmitterTag")}
    return {ad.label for ad in snapshot.schedds if ad.name in tagged}


def our_verdicts(waiting: Waiting, shapes: list[Shape]) -> list[tuple[Shape, Verdict]]:
    """Each of these shapes that concerns this pool, with its verdict."""
    visitors = visiting(waiting.snapshot)

    def is_ours(shape: Shape, verdict: Verdict) -> bool:
        if shape.schedd not in visitors or verdict.standing is Standing.STUCK:
            return True
        held_back = verdict.code in _OUR_DOING and verdict.standing is not Standing.NO_FIT
        offered = waiting.case(shape).submitter.count("IdleJobs") > 0
        return offered and (held_back or verdict.standing is Standing.PENDING)

    judged = ((shape, waiting.verdict(shape)) for shape in shapes)
    return [pair for pair in judged if is_ours(*pair)]
