"""Whether a job fits a slot now, once the slot is empty, or never; and if not, why not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from healer.analysis.directory import parent_slot
from healer.analysis.withheld import withheld
from healer.condor.emptied import by_parent, changes_when_empty
from healer.explain import clauses
from healer.matching.ads import Side, is_free, source
from healer.matching.bits import bits
from healer.matching.blame import Clause, Pair, failing
from healer.matching.matcher import Matcher
from healer.matching.syntax import Form, outline
from healer.model.ad import Ad
from healer.model.findings import Evidence
from healer.model.snapshot import members
from healer.model.words import amount

_EXAMINED = 300  # slots that are taken apart clause by clause


@dataclass(frozen=True, slots=True)
class Mismatch:
    """What keeps the job from the slot that comes nearest."""

    slot: str
    text: str
    evidence: tuple[Evidence, ...]
    by_policy: bool  # the job would take the slot, and the slot will not have the job
    passing: bool  # it may end by itself
    whatever_job: bool = False  # the slot's policy would refuse any other job too
    smaller_request: str = ""  # such as "RequestMemory 4096"


@dataclass(frozen=True, slots=True)
class Fitting:
    slots: int  # how many were looked at
    now: tuple[str, ...]  # the free slots that fit
    emptied: tuple[Ad, ...]  # those that would, once empty and in service
    mismatch: Mismatch | None  # with the free slots if one would fit once empty, else with all
    unknown: str
    timed: bool
    maybe: tuple[str, ...] = ()  # the free slots of which only the negotiator can tell
    route: str = ""  # as `Shape.route`

    @property
    def hopeless(self) -> bool:
        """No slot would fit it, whatever ends and however long it waits."""
        lasting = self.mismatch is not None and not self.mismatch.passing
        return lasting and not self.emptied and not self.unknown


def fitting(job: Any, classads: Sequence[Any], slots: Sequence[Ad]) -> Fitting:
    """`slots` are `classads`, reduced. The ClassAds are changed."""
    free = {index: classads[index] for index, slot in enumerate(slots) if is_free(slot)}
    now = Matcher(free).fit(job)
    names = tuple(slots[index].name for index in members(now.slots))
    if names or now.unknown:
        maybe = tuple(slots[index].name for index in members(now.maybe))
        return Fitting(len(slots), names, (), None, now.unknown, now.timed, maybe)
    children, named = by_parent(classads), {slot.name for slot in slots}
    # A dynamic slot's GPUs go back to its parent, unless the slot is asked about by itself.
    empty = {
        index: classads[index]
        for index, slot in enumerate(slots)
        if not (slot.flag("DynamicSlot") and parent_slot(slot.name) in named)
    }
    before = {i: _emptied(empty[i], slots[i], children.get(slots[i].name, ())) for i in empty}
    matcher = Matcher(empty)
    later = matcher.fit(job)
    emptied = tuple(slots[index] for index in members(later.slots))
    if emptied:
        near = {i: free[i] for i in members(later.slots) if i in free and not withheld(slots[i])}
        for index, classad in near.items():
            classad.update(before[index])
        mismatch = nearest(job, near, "free slot")
    else:
        mismatch = nearest(job, empty, "slot", matcher)
    return Fitting(len(slots), (), emptied, mismatch, later.unknown, timed=False)


def nearest(
    job: Any, slots: dict[int, Any], which: str, matcher: Matcher | None = None
) -> Mismatch | None:
    """Of the slots that the job likes best, the one with the least against it."""
    wished, roomy = _liked(job, matcher or Matcher(slots), bits(slots))
    liked = [slots[index] for index in members(wished)]
    # In a large pool, a spread of those that also have room for most of its requests.
    sample = liked if len(liked) <= _EXAMINED else [slots[index] for index in members(roomy)]
    step = 1 + len(sample) // (_EXAMINED + 1)
    examined = [found for slot in sample[::step] if (found := failing(job, slot))[1]]
    if not examined:
        return None
    pair, failed = min(examined, key=lambda found: _distance(*found))
    failed.sort(key=clauses.is_shortage)
    refusing = [other.slot for other, found in examined if not all(map(clauses.is_shortage, found))]
    skipped = set(map(id, refusing))
    peers = [slot for slot in liked if id(slot) not in skipped] or [pair.slot]
    which += " that it could use" * (len(peers) < len(slots))
    lacking = [clauses.shortage(pair, c, peers, which) for c in failed if clauses.is_shortage(c)]
    text = "; ".join(dict.fromkeys(filter(None, lacking)))
    if not text or not clauses.is_shortage(failed[0]):
        text = clauses.brief(pair, failed[0])
    name = str(pair.value("MY.Name", Side.SLOT))
    evidence = [clauses.evidence(pair, clause) for clause in failed[:4]]
    if len(slots) > 1:
        seen = f"of {amount(len(slots), 'slot')}, {name} is the closest match"
        evidence.insert(0, Evidence("collector", seen))
    return Mismatch(
        name,
        text,
        tuple(evidence),
        by_policy=all(c.refuser is Side.SLOT and not clauses.is_shortage(c) for c in failed),
        passing=all(clauses.is_passing(pair, clause) for clause in failed),
        whatever_job=any(c.refuser is Side.SLOT and not clauses.reads_job(pair, c) for c in failed),
        smaller_request=clauses.smaller_request(pair, failed[0]),
    )


def _liked(job: Any, matcher: Matcher, slots: int) -> tuple[int, int]:
    """What is left after the job's wishes, and then its requests. None may take the last slot."""
    pending, wishes, requests = [source(job, "Requirements") or "true"], [], []
    for part in pending:
        if outline(part).form is Form.AND:
            pending += outline(part).parts
        elif clauses.is_shortage(Clause(Side.JOB, Side.JOB, (), part)):
            requests.append(part)
        else:
            wishes.append(part)

    def narrowed(left: int, part: str) -> int:
        return left & matcher.where(part, job) or left

    wished = reduce(narrowed, wishes, slots)
    return wished, reduce(narrowed, requests, wished)


def _distance(pair: Pair, failed: list[Clause]) -> tuple[object, ...]:
    wishes = [clause for clause in failed if not clauses.is_shortage(clause)]
    lasting = sum(not clauses.is_passing(pair, clause) for clause in wishes)
    sizes = (pair.value(f"MY.{name}", Side.SLOT) for name in ("Memory", "Cpus"))
    return lasting, len(wishes), len(failed), [-n if type(n) is int else 0 for n in sizes]


def _emptied(classad: Any, slot: Ad, children: Sequence[Any]) -> dict[str, Any]:
    """Empty it, and return what was replaced."""
    changes = changes_when_empty(classad, slot, children)
    before = {name: classad.lookup(name) for name in changes if name in classad}
    classad.update(changes)
    return before
