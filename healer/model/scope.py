"""How far a fault reaches: which jobs it hits, on which slots, and what it has cost so far.

Detectors describe a fault with a `Scope`, and a fence is planned from that alone. So the remedy is
never wider than the evidence.
"""

from dataclasses import dataclass

from healer.model.outcomes import Outcome


@dataclass(frozen=True, slots=True)
class Scope:
    """Jobs that meet every job field fail on slots that meet every slot field.

    An empty field sets no condition: with no job field, every job fails there.
    """

    # The jobs.
    users: tuple[str, ...] = ()  # values of `User`, which the schedd sets and no owner can
    needs: str = ""  # "GPU" or "container"
    schedds: tuple[str, ...] = ()  # the access points that they come from, by `Ad.label`
    server: str = ""  # the host in the URLs that their files come from or go to
    # The slots.
    nodes: tuple[str, ...] = ()  # by `Ad.node`
    site: str = ""  # all glideins with this GLIDEIN_Site

    @property
    def is_every_job(self) -> bool:
        return not (self.users or self.needs or self.schedds or self.server)

    @property
    def is_every_slot(self) -> bool:
        return not (self.nodes or self.site)

    def covers(self, attempt: Outcome) -> bool:
        """Only a failure's reason names a server, so no success is covered by a server's scope."""
        return (
            (not self.users or attempt.user in self.users)
            and self.needs in ("", attempt.needs)
            and (not self.schedds or attempt.schedd in self.schedds)
            and self.server in attempt.reason
            and (not self.nodes or attempt.node in self.nodes)
            and self.site in ("", attempt.site)
        )

    def includes(self, other: "Scope") -> bool:
        """Whether it covers every attempt that the other does."""
        lists = (
            (self.users, other.users),
            (self.schedds, other.schedds),
            (self.nodes, other.nodes),
        )
        texts = ((self.needs, other.needs), (self.server, other.server), (self.site, other.site))
        return all(not own or (its and set(its) <= set(own)) for own, its in lists) and all(
            own in ("", its) for own, its in texts
        )


@dataclass(frozen=True, slots=True)
class Victim:
    """One attempt of one job, which a fault has cost."""

    schedd: str
    job: str  # such as "12.0"
    number: int  # of this attempt among the job's
    user: str
    node: str
    started: float
    ended: float  # for a job that still hangs, when it was last seen
    reason: str = ""
    held: bool = False  # HTCondor put the job on hold for it
