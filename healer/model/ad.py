"""A ClassAd reduced to plain values, so that one odd attribute cannot raise in a detector."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

Value: TypeAlias = bool | int | float | str | list["Value"] | None

# Marks that healer puts on an ad as it is read.
NAMESAKE = "HealerNamesake"  # another daemon has the same machine, or the same name
FOREIGN = "HealerForeign"
SHUTTING_DOWN = "HealerShuttingDown"  # the slot's startd waits for its jobs to end, and then exits

# The detectors' engine sets this, so that an attribute which is never fetched cannot count as 0.
ON_MISSING: ContextVar[Callable[["Ad", str], None] | None] = ContextVar("check", default=None)


def host_in(name: str) -> str:
    """The machine in a name such as slot1@node07 or ap2@submit01."""
    return name.rpartition("@")[2]


class Ad(dict[str, Value]):
    """Attributes under the spelling of `attributes.py`. Undefined and Error are left out."""

    __slots__ = ()

    def text(self, attribute: str) -> str:
        value = self.get(attribute)
        return value if isinstance(value, str) else ""

    def number(self, attribute: str) -> float | None:
        value = self.get(attribute)
        return value if type(value) is int or type(value) is float else None

    def count(self, attribute: str) -> float:
        """A quantity for which "not published" means none."""
        value = self.get(attribute)
        if type(value) is int or type(value) is float:
            return value
        if "LastHeardFrom" in self and (check := ON_MISSING.get()):
            check(self, attribute)
        return 0

    def texts(self, attribute: str) -> list[str]:
        value = self.get(attribute)
        return [str(item) for item in value] if isinstance(value, list) else []

    def flag(self, attribute: str) -> bool:
        return self.get(attribute) is True

    @property
    def name(self) -> str:
        name = self.get("Name")  # not through `text`: a large pool asks this very often
        return name if type(name) is str else ""

    @property
    def address(self) -> str:
        address = self.get("MyAddress")
        return address if type(address) is str else ""

    @property
    def machine(self) -> str:
        machine = self.get("Machine")
        return machine if machine and type(machine) is str else host_in(self.name)

    @property
    def node(self) -> str:
        """The startd that this slot belongs to: its machine, or gpu@node07 if that has several."""
        return self.name.partition("@")[2] if NAMESAKE in self else self.machine

    @property
    def label(self) -> str:
        """A daemon's name, with its IP address if another has the same name."""
        if NAMESAKE not in self:
            return self.name
        return f"{self.name} at {self.address.partition('?')[0].strip('<>').rpartition(':')[0]}"

    @property
    def foreign(self) -> bool:
        """The node is someone else's: healer judges its ads, and neither asks nor commands it."""
        return self.get(FOREIGN) is True

    @property
    def version(self) -> tuple[int, ...]:
        """HTCondor's, such as (25, 14, 1); empty when it is not published."""
        found = re.search(r"(\d{1,4})\.(\d{1,4})\.(\d{1,4})", self.text("CondorVersion"))
        return tuple(map(int, found.groups())) if found else ()

    @property
    def job_id(self) -> str:
        return f"{self.count('ClusterId'):.0f}.{self.count('ProcId'):.0f}"

    @property
    def skew(self) -> float:
        """How far the daemon's clock is ahead of the collector's."""
        if self.get("MyCurrentTime") == self.get("LastHeardFrom"):
            return 0  # as for nearly every ad, and a large pool asks this very often
        own, heard = self.count("MyCurrentTime"), self.count("LastHeardFrom")
        # Both are whole seconds, and the ad took a moment to arrive.
        return own - heard if own and heard and abs(own - heard) > 1 else 0

    def moment(self, attribute: str) -> float | None:
        """A time that the daemon wrote, moved to the collector's clock."""
        value = self.number(attribute)
        return value - self.skew if value else None
