"""Many incidents at once, for a terminal: those of a period, or those that hit one user.

The incidents of one trouble are told as one, and each list ends with what is left to do.
"""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from healer.analysis.recurrence import grouped
from healer.decide.incidents import trouble
from healer.model.findings import Kind
from healer.model.history import History
from healer.model.stories import Fate, Hit, Story, Telling
from healer.model.words import amount, some
from healer.present import steps, stories
from healer.present.standing import Standing
from healer.present.steps import needs_a_person
from healer.present.text import TO_APPLY, is_only_planned, row, rows

_OF_A_USER = 8  # troubles that are listed
_STILL_OPEN = 8  # troubles that a summary advises on
_RELEASED_AT_ONCE = 10  # jobs that one command names


def together(found: Sequence[Story]) -> list[list[Story]]:
    """One list for each trouble, led by the incident that tells it best. The open ones first."""

    def rank(story: Story) -> tuple[bool, bool, bool, bool, bool, int]:
        is_replaced = story.result == "superseded" and not story.is_fixed
        is_effect = story.kind == Kind.JOBS_HELD
        can_wait = not (story.closed or needs_a_person(story))
        return bool(story.closed), can_wait, story.lead, is_replaced, is_effect, -story.jobs

    ranked = sorted(found, key=rank)
    troubles = grouped(ranked, lambda s: trouble(s.kind, s.subject_type, s.subject)).values()
    return sorted(troubles, key=lambda own: (*rank(own[0])[:4], -max(each.jobs for each in own)))


def trouble_lines(
    telling: Telling, others: Sequence[Story], history: History, now: float
) -> Iterator[str]:
    story = telling.story
    yield stories.heading(story)
    yield from stories.outline(story, now)
    if stories.cost(story):
        yield from row("Impact", stories.whole_cost(telling))
    yield from rows(("Also", said) for said in _others(others))
    ahead = [("Ending", said) for said in stories.whole_ending(telling)]
    ahead = ahead if story.closed else list(_ahead(story, history, now))
    did = " ".join(dict.fromkeys(name for each in (story, *others) for name in each.did.split()))
    if did or story.would_do or ahead[0][0] != "Now":
        deeds = stories.deeds(story._replace(did=did))
        yield from row("Action" if story.closed else "So far", deeds)
    yield from rows(ahead)


def _ahead(story: Story, history: History, now: float) -> Iterator[tuple[str, str]]:
    """`history` is empty for those who may not read it."""
    ahead = "" if story.advice else f"For what to do: `healer explain {story.id}`"
    advice = steps.advice(story.advice, (), recovering=story.is_recovering)
    for incident in (each for each in history.incidents.values() if each.id == story.id):
        standing = Standing.of(incident, history, now)
        yield from (("Now", said) for _, said in standing.rows())
        advice = standing.advice(story.advice)
        planned = any(map(is_only_planned, standing.worth_telling()))
        ahead = TO_APPLY if planned else standing.next_step() or ahead
    yield "Advice", advice
    yield "Next", ahead


def _others(others: Sequence[Story]) -> Iterator[str]:
    for story in (each for each in others if not each.is_past):
        yield f"Still open: {stories.details(story)} For what to do: `healer explain {story.id}`"
    if ended := [story.id for story in others if story.is_past]:
        yield f"{amount(len(ended), 'earlier incident')} at the same place: {some(ended)}"


def still_open(found: Sequence[Story]) -> Iterator[str]:
    """For a summary, which has not said what these are."""
    due = [first for first, *_ in together(found) if needs_a_person(first)]
    if due:
        yield from (
            "",
            "Problems that are still open, the largest first. One may span several incidents.",
        )
    for story in due[:_STILL_OPEN]:
        yield stories.heading(story)
        yield from row("Details", stories.details(story))
        yield from row("Advice", story.advice)
    if rest := due[_STILL_OPEN:]:
        yield f"{amount(len(rest), 'more problem')}, each with its advice: `healer status --all`"
    if calm := sum(not (story.closed or needs_a_person(story)) for story in found):
        yield f"Open, but in need of no action: {amount(calm, 'incident')}."


def what_to_do(found: Sequence[Story], shown: Sequence[Telling] | None = None) -> str:
    """Ends a list. `shown` are the incidents above it; without them, it follows `still_open`."""
    due = [story for story in found if needs_a_person(story)]
    if due:
        advised = (
            _STILL_OPEN if shown is None else sum(needs_a_person(each.story) for each in shown)
        )
        rest = " Then see the others: `healer status --all`" * (len(together(due)) > advised)
        return f"What to do now: follow the advice for each open problem above, from the top.{rest}"
    state = "No incident is" if all(s.closed for s in found) else "Nothing that needs you is"
    if any(map(stories.left_behind, shown or ())):
        return f"What to do now: tell the owners of the failed or held jobs. {state} still open."
    return f"What to do now: nothing. {state} still open."


def user_lines(
    user: str, tellings: Sequence[Telling], now: float, *, everything: bool
) -> Iterator[str]:
    every = (hit for telling in tellings for hit in telling.hits)
    latest = {(h.schedd, h.cluster, h.proc): h for h in sorted(every, key=lambda h: h.checked)}
    hits = [latest[job] for job in sorted(latest)]
    fates = stories.fates_in_words(Counter(hit.fate for hit in hits))
    incidents = amount(len(tellings), "incident")
    yield f"{incidents} affected {amount(len(hits), 'job')} of {user}: {fates}."
    yield from rows(("Jobs", said) for said in _by_fate(hits, everything))
    found = [telling.story for telling in tellings]
    yield from rows(("Cause", said) for said in _causes(found, now, everything))
    if worst := next((hit for hit in hits if hit.fate in (Fate.HELD, Fate.FAILED)), None):
        yield from row("Example", f"Job {worst.job}: {stories.what_hit(worst)}")
    yield from rows(("Advice", said) for said in _for_user(hits, found))


def _by_fate(hits: Sequence[Hit], everything: bool) -> Iterator[str]:
    by_fate = grouped(hits, lambda hit: hit.fate)
    for fate in (fate for fate in stories.FATES if fate in by_fate):
        own = by_fate[fate]
        ids = stories.id_ranges(own, None) if everything else stories.id_ranges(own)
        yield f"{len(own):,} {stories.FATES[fate][0]}: {ids}"


def _causes(found: Sequence[Story], now: float, everything: bool) -> Iterator[str]:
    troubles = together(found)
    shown = found if everything else [first for first, *_ in troubles[:_OF_A_USER]]
    for story in shown:
        yield f"{stories.period(story, now)}: {stories.heading(story)}"
    if not everything and len(shown) < len(found):
        yield f"Add --all for {amount(len(found) - len(shown), 'more incident')}."


def _for_user(hits: Sequence[Hit], found: Sequence[Story]) -> Iterator[str]:
    fates = {hit.fate for hit in hits}
    if fates & {Fate.FAILED, Fate.REMOVED}:
        yield "Submit the failed or removed jobs again, if you still need them."
    unfixed = {story.id for story in found if needs_a_person(story)}
    held = grouped((hit for hit in hits if hit.fate == Fate.HELD), lambda hit: hit.schedd)
    for schedd, own in held.items():
        jobs = " ".join(hit.job for hit in own[:_RELEASED_AT_ONCE])
        which = "the first held jobs" if own[_RELEASED_AT_ONCE:] else "the held jobs"
        command = f"`condor_release -name {shlex.quote(schedd)} {jobs}`"
        is_unfixed = any(hit.incident in unfixed for hit in own)
        first = "Wait until an admin has fixed the problem. Then, to" if is_unfixed else "To"
        yield f"{first} run {which} again: {command}"
    if fates & {Fate.LEFT, Fate.UNKNOWN}:
        yield "Where a job's result is not known, check its output files or its event log."
    if fates <= {Fate.IDLE, Fate.RUNNING, Fate.FINISHED}:
        yield "The user needs to do nothing about these jobs."
    lasting = [first for first, *_ in together(found) if not first.is_past]
    if due := list(dict.fromkeys(stories.place(each) for each in lasting if needs_a_person(each))):
        yield (
            f"A problem is still open on {some(due)}, so jobs may fail again. For what an admin "
            "must fix: `healer status`"
        )
    elif lasting:
        yield f"For the admin, about {stories.place(lasting[0])}: {lasting[0].advice}"
