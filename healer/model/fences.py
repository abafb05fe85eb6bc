"""A fence: which jobs it keeps off which slots, and until when.

The daemons that carry a fence publish this description beside its expression. So a healer with no
state knows of every fence, and can end one whose record it has lost.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from urllib.parse import parse_qs, urlencode

from healer.model.ad import Ad
from healer.model.scope import Scope
from healer.model.words import some

PUBLISHED = "HealerFences"  # of a schedd or a slot: its fences' descriptions, with spaces between


@dataclass(frozen=True, slots=True)
class Trial:
    """The one job that a fence lets through, to learn whether the fault is over."""

    schedd: str
    job: str  # such as "12.0"
    starts: int  # its NumShadowStarts so far; it gets one more
    node: str  # empty if the fence covers every slot
    until: int
    user: str = ""


@dataclass(frozen=True, slots=True)
class Overtaking:
    """A user's fenced jobs before this cluster are not offered, so that the later ones are."""

    schedd: str
    user: str
    cluster: int
    until: int


@dataclass(frozen=True, slots=True)
class Fence:
    id: str
    scope: Scope
    ends: int  # then it is void, unless healer has renewed it
    why: str  # a finding's "kind/cause", or a person's reason
    ordered_by: str = ""
    jobs: str = ""  # a person's expressions, in place of a scope
    slots: str = ""
    admits: str = ""  # the User whose test jobs may pass
    trial: Trial | None = None
    # It is the access points' copy of a quarantine: "closed", or "trial" while the node itself
    # decides which job may start.
    quarantine: str = ""
    overtaking: tuple[Overtaking, ...] = field(default=(), compare=False)  # is not published
    # A node cannot tell one job from the next, so for a trial it counts its own starts.
    node_starts: int = field(default=0, compare=False)

    @property
    def is_every_slot(self) -> bool:
        return self.scope.is_every_slot and not self.slots

    def binds(self, schedd: str) -> bool:
        return not self.scope.schedds or schedd in self.scope.schedds

    @property
    def because(self) -> str:
        """Ends a sentence that says what it keeps off."""
        if self.ordered_by:
            return f"by order of {self.ordered_by} ({self.why})"
        return f"because of a problem there ({self.why.partition('/')[0]})"

    @property
    def in_words(self) -> str:
        """Continues "It keeps ..."."""
        scope = self.scope
        jobs = f"{scope.needs} jobs" if scope.needs else "jobs"
        jobs += f" of {some(scope.users)}" if scope.users else ""
        jobs += f" from {some(scope.schedds)}" if scope.schedds else ""
        jobs += f" that need the server {scope.server}" if scope.server else ""
        jobs += f" with {self.jobs}" if self.jobs else ""
        slots = some(scope.nodes) if scope.nodes else ""
        slots = slots or (scope.site and f"the glideins of {scope.site}")
        slots = slots or (self.slots and f"slots with {self.slots}")
        return f"{'all jobs' if jobs == 'jobs' else jobs} off {slots or 'every slot'}"


_OF_SCOPE, _LISTS = ("needs", "server", "site"), ("users", "schedds", "nodes")
_OWN = ("id", "why", "ordered_by", "jobs", "slots", "admits", "quarantine")


def description(fence: Fence) -> str:
    """As a URL's query: it has no space, quote or backslash, which old ClassAds would change."""
    values = {name: getattr(fence, name) for name in (*_OWN, "ends", "node_starts")}
    values |= {name: getattr(fence.scope, name) for name in (*_OF_SCOPE, *_LISTS)}
    if trial := fence.trial:
        values["trial"] = astuple(trial)
    return urlencode({name: value for name, value in values.items() if value}, True, safe="@/")


def described(text: str) -> Fence | None:
    """None for a text that is no description. Any user with WRITE can put one in a slot's ad."""
    values = parse_qs(text, keep_blank_values=True)
    first = {name: values.get(name, [""])[0] for name in (*_OWN, *_OF_SCOPE)}
    is_plain = all(value.isprintable() for each in values.values() for value in each)
    if not is_plain or first["needs"] not in ("", "GPU", "container"):
        return None
    users, schedds, nodes = (tuple(values.get(name, ())) for name in _LISTS)
    try:
        ends, node_starts = int(values["ends"][0]), int(values.get("node_starts", [0])[0])
        trial = None
        if "trial" in values:
            schedd, job, starts, node, until, user = values["trial"]
            trial = Trial(schedd, job, int(starts), node, int(until), user)
    except (KeyError, ValueError):
        return None
    scope = Scope(users, first["needs"], schedds, first["server"], nodes, first["site"])
    own = {name: first[name] for name in _OWN}
    return Fence(scope=scope, ends=ends, trial=trial, overtaking=(), node_starts=node_starts, **own)


def carried_by(ads: Iterable[Ad]) -> dict[str, Fence]:
    """The fences that these schedds or slots publish, by their ids. Some may have ended."""
    texts = {text for whole in {ad.text(PUBLISHED) for ad in ads} for text in whole.split()}
    found = sorted(filter(None, map(described, texts)), key=lambda fence: (fence.ends, fence.id))
    return {fence.id: fence for fence in found}
