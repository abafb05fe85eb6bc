"""A fence as a ClassAd expression that is true where a job may not start.

A schedd calls the two ads JOB and SLOT, and a node calls them TARGET and MY. All else is the same,
so both are planned here, as is healer's own answer to "which slots is this job kept off?".
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import classad2

from healer.expressions import STRING, one_of, parse, quote, references
from healer.matching.ads import NO_JOB, Side, value
from healer.matching.bits import bits
from healer.model.ad import Ad
from healer.model.fences import PUBLISHED, Fence, Trial, carried_by
from healer.model.snapshot import Shape

_NEEDS = {
    "GPU": "{job}.RequestGPUs > 0",
    "container": "({job}.WantContainer =?= true || {job}.WantDocker =?= true)",
}
_WITH_URLS = ("TransferInput", "OutputDestination", "TransferOutputRemaps", "ContainerImage")
# The daemons keep expressions in the old syntax, which has no escape for these.
_UNWRITABLE = re.compile(r'["\\\x00-\x1f\x7f]')


def is_writable(name: str) -> bool:
    return not _UNWRITABLE.search(name)


def needs(kind: str, job: str) -> str:
    """True for a "GPU" or a "container" job."""
    return _NEEDS[kind].format(job=job)


def is_test_job(user: str, job: str) -> str:
    """Only the schedd can set a job's User."""
    return f"({job}.User =?= {quote(user)} && {job}.HealerCanary =!= undefined)"


def has_a_try_left(job: str) -> str:
    """A job that is on its second try would be lost if it failed in a trial."""
    return f"({job}.HealerSecondTry && {job}.NumJobCompletions > 0) =!= true"


def its_jobs(fence: Fence, job: str) -> str:
    """Apart from the access point that they come from. It is undefined without a job."""
    scope = fence.scope
    terms = [one_of(f"{job}.User", scope.users) if scope.users else f'{job}.User != ""']
    terms += [needs(scope.needs, job)] if scope.needs else []
    terms += [_uses_server(scope.server, job)] if scope.server else []
    terms += [f"({with_prefix(fence.jobs, job)})"] if fence.jobs else []
    terms += [f"!{is_test_job(fence.admits, job)}"] if fence.admits else []
    return " && ".join(terms)


def _uses_server(server: str, job: str) -> str:
    host = "".join(char if char.isalnum() else f"[{char}]" for char in server if char not in "[]^")
    pattern = quote(f"://([^/@, ]*@)?[[]?{host}[]]?([:/,; ]|$)")
    found = (f'regexp({pattern}, {job}.{name}, "i") =?= true' for name in _WITH_URLS)
    return f"({' || '.join(found)})"


def _its_slots(fence: Fence, slot: str) -> list[str]:
    """Each is undefined without a slot, as when a schedd picks the jobs to negotiate for."""
    scope = fence.scope
    terms = [_on_nodes(scope.nodes, slot)] if scope.nodes else []
    terms += [f"{slot}.GLIDEIN_Site == {quote(scope.site)}"] if scope.site else []
    terms += [f'{slot}.Name != "" && ({with_prefix(fence.slots, slot)})'] if fence.slots else []
    return terms


def _on_nodes(nodes: Sequence[str], slot: str) -> str:
    """A node is a machine, or one of several startds on it, as gpu@node07."""
    machines, startds = [n for n in nodes if "@" not in n], [n for n in nodes if "@" in n]
    tests = [one_of(f"{slot}.Machine", machines)] if machines else []
    tests += [one_of(f"splitSlotName({slot}.Name)[1]", startds)] if startds else []
    return f"({' || '.join(tests)})"


def for_schedd(fence: Fence, schedd: str, skew: float) -> str:
    """`skew`: how far the schedd's clock is ahead."""
    terms = [its_jobs(fence, "JOB"), _before(fence.ends, skew)]
    where, overtaken = " && ".join(_its_slots(fence, "SLOT")), _overtaken(fence, schedd, skew)
    if where:
        terms.insert(1, f"(({where}) || {overtaken})" if overtaken else where)
    if fence.quarantine == "trial":  # the node decides, unless a restart has made it forget
        terms.append("SLOT.HealerQuarantine =?= undefined")
    if fence.trial and fence.trial.schedd == schedd:
        terms.append(f"({_trial_at_schedd(fence.trial, skew)}) =!= true")
    return f"({' && '.join(terms)}) =?= true"


def _overtaken(fence: Fence, schedd: str, skew: float) -> str:
    """A schedd has no SLOT while it picks the jobs to offer."""
    earlier = " || ".join(
        f"JOB.User == {quote(e.user)} && JOB.ClusterId < {e.cluster} && {_before(e.until, skew)}"
        for e in fence.overtaking
        if e.schedd == schedd
    )
    return earlier and f"(({earlier}) && isUndefined(SLOT))"


def _trial_at_schedd(trial: Trial, skew: float) -> str:
    cluster, _, proc = trial.job.partition(".")
    job = f"JOB.ClusterId == {int(cluster)} && JOB.ProcId == {int(proc)}"
    job += f" && (JOB.NumShadowStarts ?: 0) <= {trial.starts}"
    if not trial.node:
        return f"{_before(trial.until, skew)} && {job}"
    # The negotiator, which has no SCHEDD, sees only the first job of an autocluster. So it may
    # match this user's, and the schedd hands the slot on to the one job that may use it.
    where = _on_nodes([trial.node], "SLOT")
    offered = f"JOB.User == {quote(trial.user)} && {where}"
    admitted = f"isUndefined(SCHEDD) ? ({offered}) : ({job} && (isUndefined(SLOT) || {where}))"
    return f"{_before(trial.until, skew)} && ({admitted})"


def for_node(fences: Iterable[Fence], node: str, skew: float) -> str:
    """All that one node carries."""
    return " || ".join(_for_node(fence, node, skew) for fence in fences) or "false"


def _for_node(fence: Fence, node: str, skew: float) -> str:
    terms = [its_jobs(fence, "TARGET"), _before(fence.ends, skew)]
    terms += _its_slots(fence, "MY")[-1:] if fence.slots else []
    if schedds := fence.scope.schedds:
        terms.append(f"({' || '.join(map(_job_is, schedds))})")
    if (trial := fence.trial) and trial.node == node:
        named = _job_is(trial.schedd, f"{trial.job}#")
        named += f' && (eval("TARGET.NumShadowStarts") ?: 0) <= {trial.starts + 1}'
        the_next = f"MY.JobStarts <= {fence.node_starts} && {has_a_try_left('TARGET')}"
        terms.append(f"({_before(trial.until, skew)} && (({the_next}) || ({named}))) =!= true")
    return f"({' && '.join(terms)}) =?= true"


def _job_is(schedd: str, job: str = "") -> str:
    """eval() hides the attribute from the negotiator, which would give each job an autocluster."""
    start = f"{schedd.partition(' at ')[0]}#{job}"
    return f'substr(eval("TARGET.GlobalJobId"), 0, {len(start.encode())}) == {quote(start)}'


def _before(end: int, skew: float) -> str:
    return f"time() < {end + int(max(0, skew))}"


# A person's expressions

_WORD = re.compile(
    rf"{STRING}|\d[\w.]*|(?:(?:MY|JOB|SLOT)\.)?([A-Za-z_]\w*)(\s*[(.])?", re.IGNORECASE | re.ASCII
)
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})


def with_prefix(expression: str, ad: str) -> str:
    """`Memory > 5` as `SLOT.Memory > 5`."""

    def prefixed(word: re.Match[str]) -> str:
        is_attribute = word[1] and not word[2] and word[1].lower() not in _KEYWORDS
        return f"{ad}.{word[1]}" if is_attribute else word[0]

    return _WORD.sub(prefixed, expression)


_LONGEST = 2000  # characters
_UNSTEADY = frozenset({"eval", "random", "debug", "evalineachcontext", "countmatches", "unparse"})


def checked(expression: str) -> str:
    """A person's expression over one ad, on one line. Raises ValueError with what is wrong."""
    if len(expression) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST:,} characters")
    text = " ".join(str(parse(expression)).splitlines())
    if not any(references(text)) and not isinstance(parse(text).eval(), bool):
        raise ValueError("it is neither true nor false")
    if "\\" in text:
        raise ValueError("it has a backslash, which a schedd would change; write [.] for a dot")
    if re.search(r"'|(?<![\w)\]}])\[", re.sub(STRING, '""', text)):
        raise ValueError("it has a quoted name or a nested ad; a string takes double quotes")
    for word in _WORD.finditer(text):
        if word[2] == ".":
            raise ValueError(f"`{word[1]}.` reads another ad; name the attribute by itself")
        if word[2] and (word[1].lower() in _UNSTEADY or _is_unknown(word[1])):
            raise ValueError(f"the function `{word[1]}` is unknown, or cannot be used in a fence")
    return _WORD.sub(lambda word: word[1] + (word[2] or "") if word[1] else word[0], text)


def _is_unknown(function: str) -> bool:
    """The library leaves a call with an open argument as it is, if it knows the function."""
    return not isinstance(classad2.ClassAd().flatten(parse(f"{function}(x)")), classad2.ExprTree)


# healer's own matching


def without_its_fences(classad: Any, slot: Ad) -> None:
    """Change a slot's ClassAd for matching. `Fenced` applies a node's fences with the schedds'."""
    if slot.text(PUBLISHED):
        classad["HealerFenced"] = False


class Fenced:
    """The slots that fences keep each job off. It evaluates jobs' ads, so it runs in a worker."""

    def __init__(
        self, schedds: Sequence[Ad], on_nodes: Iterable[Fence], slots: Mapping[int, tuple[Any, Ad]]
    ) -> None:
        """`slots` are ClassAds and their plain values, by their bit in the results."""
        on_nodes = list(on_nodes)
        binding = {ad.label: _binding(ad, on_nodes) for ad in schedds}
        every = {fence.id: fence for fences in binding.values() for fence in fences}
        places = _places(slots) if every else {}
        of_schedds = carried_by(schedds)
        self._slots = {
            name: _covered(fence, slots, places)
            if name in of_schedds
            else bits(places.get(f"fence {name}".lower(), ()))  # a node speaks only for itself
            for name, fence in every.items()
        }
        # By schedd and user: each test of a job, with the ids of the fences that share it.
        self._tests: dict[tuple[str, str], dict[str, list[str]]] = {}
        for schedd, fences in binding.items():
            for fence in fences:
                test = its_jobs(fence, "MY")
                for user in fence.scope.users or ("",):
                    self._tests.setdefault((schedd, user), {}).setdefault(test, []).append(fence.id)

    def of(self, shape: Shape, job: Any) -> tuple[int, tuple[str, ...]]:
        """The slots as a bit set, and the ids of the fences that apply to the job."""
        ids = tuple(
            name
            for user in dict.fromkeys(("", shape.job.text("User")))
            for test, names in self._tests.get((shape.schedd, user), {}).items()
            if value(test, Side.JOB, job, None) is True
            for name in names
        )
        return self.slots_of(ids), ids

    def slots_of(self, ids: Iterable[str]) -> int:
        return reduce(or_, (self._slots[name] for name in ids), 0)

    def in_the_way(self, ids: Iterable[str], fitting: int) -> tuple[str, ...]:
        """Those of these fences that cover a fitting slot. The one that covers most is first."""
        covered = {name: (self._slots[name] & fitting).bit_count() for name in ids}
        return tuple(sorted(filter(covered.get, covered), key=lambda name: -covered[name]))


def slot_attributes(schedds: Iterable[Ad]) -> list[str]:
    """What these schedds' fences read of a slot, beside the usual."""
    texts = (fence.slots for fence in carried_by(schedds).values())
    return [word[1] for text in texts for word in _WORD.finditer(text) if word[1] and not word[2]]


def _binding(schedd: Ad, on_nodes: Sequence[Fence]) -> list[Fence]:
    """A quarantine shows in the node's own ad, so its copy is left out."""
    fences = {fence.id: fence for fence in on_nodes} | carried_by([schedd])
    now = schedd.count("LastHeardFrom")
    return [
        f for f in fences.values() if f.ends > now and f.binds(schedd.label) and not f.quarantine
    ]


def _places(slots: Mapping[int, tuple[Any, Ad]]) -> Mapping[str, list[int]]:
    places = defaultdict(list)
    for index, (_, slot) in slots.items():
        site = f"site {slot.text('GLIDEIN_Site')}"
        carried = [f"fence {name}" for name in carried_by([slot])] if PUBLISHED in slot else []
        for name in {slot.machine, slot.name.partition("@")[2], site, *carried}:
            places[name.lower()].append(index)
    return places


def _covered(
    fence: Fence, slots: Mapping[int, tuple[Any, Ad]], places: Mapping[str, list[int]]
) -> int:
    if fence.slots:
        text = with_prefix(fence.slots, "MY")
        return bits(i for i, (ad, _) in slots.items() if value(text, Side.SLOT, NO_JOB, ad) is True)
    if fence.is_every_slot:
        return bits(slots)
    names = fence.scope.nodes or (f"site {fence.scope.site}",)
    return bits(index for name in names for index in places.get(name.lower(), ()))
