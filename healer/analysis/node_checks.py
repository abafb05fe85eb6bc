"""What a node's own checks say of it. deploy/condor/node/check-node publishes them in its slots.

The startd puts a cron job's output over any value that a user has sent it. So on a node that has
the checks, no user can forge their result.
"""

from dataclasses import dataclass

from healer.model.ad import Ad
from healer.model.words import HOUR

ATTRIBUTES = (
    *("HealerChecksFailed", "HealerChecksUnknown", "HealerCheckWhy", "HealerChecksTime"),
    *("HealerChecksSince", "HasDocker", "HasSingularity", "TotalGPUs"),
)
KINDS = ("scratch", "mount", "container", "clock", "gpu", "site")
_STALE = HOUR
# A node that does not offer the thing gets no job that needs it, so its check does not matter.
_OFFERED_BY = {
    "container_docker": "HasDocker",
    "container_apptainer": "HasSingularity",
    "gpu": "TotalGPUs",
}


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    why: str

    @property
    def kind(self) -> str:
        """One of KINDS."""
        first = self.name.partition("_")[0]
        return first if first in KINDS else "site"

    @property
    def needs(self) -> str:
        """As `Scope.needs`: the kind of job that this check is a witness for. Empty for any."""
        return {"gpu": "GPU", "container": "container"}.get(self.kind, "")


def failed(slot: Ad) -> list[Check]:
    """The checks that fail on this slot's node, in the order of KINDS."""
    return _listed(slot, "HealerChecksFailed")


def unknown(slot: Ad) -> list[Check]:
    """The checks that hang, crash or only warn. They close nothing."""
    return _listed(slot, "HealerChecksUnknown")


def _listed(slot: Ad, attribute: str) -> list[Check]:
    names = slot.text(attribute)
    if not names or slot.count("MyCurrentTime") - slot.count("HealerChecksTime") > _STALE:
        return []
    said = dict(part.partition(": ")[::2] for part in slot.text("HealerCheckWhy").split(";"))
    checks = (
        Check(name, said.get(name) or "it gave no reason")
        for name in names.split(",")
        if name not in _OFFERED_BY or slot.get(_OFFERED_BY[name])
    )
    return sorted(checks, key=lambda check: KINDS.index(check.kind))
