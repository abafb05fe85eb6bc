"""Letting a user's other jobs pass the ones that a fence holds back.

A 25.x schedd offers only 20 jobs of a user in one negotiation cycle, whether they match or not. So
fenced jobs at the head of the queue would keep all later ones from free slots. While healer sees
that, the fence also keeps the earlier jobs out of negotiation. Claims still take them.
"""

from healer.analysis.fenced import shapes_of
from healer.analysis.recurrence import grouped
from healer.matching.fences import is_writable
from healer.model.fences import PUBLISHED, Fence, Overtaking
from healer.model.snapshot import Snapshot

_OFFERED = 20  # the default of MAX_CONCURRENT_UPLOADS_PER_USER
_MOST = 20  # users, for one fence
_LASTS = 300  # seconds, if healer is gone


def needed(fence: Fence, snapshot: Snapshot) -> tuple[Overtaking, ...]:
    """Those of the fence that are still right stay as they are, so that nothing is sent."""
    if fence.is_every_slot:
        return ()  # its jobs are never offered
    now, found = snapshot.time, []
    standing = {(e.schedd, e.user): e for e in fence.overtaking if e.until > now + _LASTS / 2}
    held_back = (shape for shape in shapes_of(fence.id, snapshot) if not shape.fits)
    for (schedd, user), own in grouped(held_back, lambda s: (s.schedd, s.job.text("User"))).items():
        if sum(shape.count for shape in own) < _OFFERED or not is_writable(user):
            continue
        first = min(shape.job.count("ClusterId") for shape in own)
        free = (s.job for s in snapshot.shapes if s.fits and s.schedd == schedd)
        behind = [int(job.count("ClusterId")) for job in free if job.text("User") == user]
        cluster = min((each for each in behind if each > first), default=0)
        if cluster and PUBLISHED in snapshot.schedd[schedd]:
            same = standing.get((schedd, user))
            anew = Overtaking(schedd, user, cluster, int(now + _LASTS))
            found.append(same if same and same.cluster == cluster else anew)
    return tuple(found[:_MOST])
