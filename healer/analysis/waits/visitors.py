"""Schedds of other pools that flock to this one."""

from healer.model.snapshot import Snapshot


def visiting(snapshot: Snapshot) -> set[str]:
    """Their labels. A schedd tags the ads of its submitters in every pool but its own."""
    tagged = {ad.text("ScheddName") for ad in snapshot.submitters if ad.text("SubmitterTag")}
    tagged -= {ad.text("ScheddName") for ad in snapshot.submitters if not ad.text("SubmitterTag")}
    return {ad.label for ad in snapshot.schedds if ad.name in tagged}
