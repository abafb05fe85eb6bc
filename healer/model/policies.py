"""What an admin wants done about each kind of finding."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from healer.model.findings import Kind, Severity

NOTIFY = "notify"  # the step that ends a ladder: it goes to a person, and not to the pool
ORDERS = ("by-hand", "rolling-repair")  # the policies in whose name a person's orders are sent


@dataclass(frozen=True, slots=True)
class Step:
    action: str
    wait: float = 300  # time to show that it worked
    approve: bool = False
    fast: bool = False  # vacate
    command: tuple[str, ...] = ()  # run
    timeout: float = 60  # run, repair
    when_empty: bool | None = None  # run; unless it is given, only after a quarantine
    repair: str = ""  # the key `with`

    @property
    def is_notice(self) -> bool:
        return self.action == NOTIFY


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    kind: Kind
    steps: tuple[Step, ...] = (Step(NOTIFY),)
    cause: str | None = None
    lasting: float = 600  # the key `for`
    where: str | None = None
    unless: str | None = None
    enabled: bool = True
    mode: str = "apply"
    cooldown: float = 900
    max_attempts: int = 3
    max_per_hour: int = 10
    max_lost_work: float | None = None
    severity: Severity = Severity.WARNING

    def may_act(self, armed: Collection[str] | None) -> bool:
        """`armed` is the setting of that name."""
        return self.enabled and self.mode == "apply" and (armed is None or self.name in armed)


@dataclass(frozen=True, slots=True)
class Condition:
    """What the detector needs to know of a custom policy."""

    where: str
    only_tells: bool  # it has no step but `notify`


def conditions(policies: Sequence[Policy]) -> dict[str, Condition]:
    acting = {p.name for p in policies if not all(step.is_notice for step in p.steps)}
    return {name: Condition(text, name not in acting) for name, text in selectors(policies).items()}


def selectors(policies: Iterable[Policy]) -> dict[str, str]:
    """The `where` of each custom policy in force, by its name."""
    return {p.name: p.where for p in policies if p.kind is Kind.CUSTOM and p.enabled and p.where}
