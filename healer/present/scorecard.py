"""For each policy: what healer would have done in a dry run, or has done, and what came of it.

An admin reads this to decide whether to arm a policy, so each estimate says how it was made.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from healer.analysis.recurrence import grouped
from healer.model.stories import Story
from healer.model.words import amount, figure, some, span
from healer.present.glossary import objection, problem
from healer.present.stories import all_deeds, place
from healer.present.text import brief, row

WOULD, ACTED, HELD_BACK = "would-act", "acted", "held-back"
_VERBS = {WOULD: "would have acted on", ACTED: "acted on", HELD_BACK: "did not act on"}
_TO_ARM = (
    'To let healer act, set `mode = "apply"` in healer.toml. If that file has an `armed` list, '
    "add the policy to it. Then run `systemctl reload healer`."
)
_METHODS = {
    WOULD: (
        "Jobs that failed afterwards are counted from the schedds' records. They started after "
        "healer would have acted, and the same problem affected them. A job counts once for each "
        "incident. Core-hours are an estimate: the most cores that an incident affected, times the "
        "time from when healer would have acted to the incident's end."
    ),
    ACTED: (
        "The jobs saved are an estimate. It is the lower of two numbers: the jobs that would have "
        "failed, at the earlier rate, while healer kept them away; and the jobs that the same "
        "users finished in that time. Core-hours are the cores that a fix freed, times how long "
        "they had been stuck."
    ),
}


@dataclass(frozen=True)
class Score:
    """The incidents in which one policy did one of three things."""

    policy: str
    mode: str
    stories: Sequence[Story]  # the newest first
    now: float

    @property
    def headline(self) -> str:
        return f"{_VERBS[self.mode]} {amount(len(self.stories), 'incident')}"

    @property
    def deeds(self) -> str:
        if self.mode == HELD_BACK:
            reasons = dict.fromkeys(objection(story.held_back) for story in self.stories)
            return f"healer did not act, because {', or '.join(reasons)}."
        verb = "would" if self.mode == WOULD else "sent commands to"
        return f"healer {verb} {all_deeds(self.actions)}."

    @property
    def actions(self) -> list[str]:
        lists = {story.did or story.would_do: None for story in self.stories}
        return list(dict.fromkeys(action for each in lists for action in each.split()))

    @property
    def places(self) -> list[tuple[str, int]]:
        return Counter(story.subject for story in self.stories).most_common()

    @property
    def where(self) -> str:
        counts = Counter(map(place, self.stories)).most_common()
        return some([f"{name} ({n:,} times)" if n > 1 else name for name, n in counts], 4)

    @property
    def worst(self) -> Story:
        return max(self.stories, key=lambda story: (story.jobs, story.cores))

    @property
    def why(self) -> str:
        worst = self.worst
        example = f"For example, on {place(worst)}: " if len(self.stories) > 1 else ""
        return f"{example}{brief(worst.summary)}"

    @property
    def figures(self) -> dict[str, Any]:
        stories = self.stories
        fixed = sum(story.is_fixed for story in stories)
        merged = sum(story.result == "superseded" and not story.is_fixed for story in stories)
        still_open = sum(not story.closed for story in stories)
        idle = sum(story.idle_hours_after_would(self.now) for story in stories if not story.jobs)
        return {
            "incidents": len(stories),
            "jobs_hit": sum(story.jobs for story in stories),
            "jobs_failed_afterwards": sum(story.jobs_after for story in stories),
            "jobs_finished": sum(story.jobs_finished for story in stories),
            "jobs_saved_estimate": sum(story.jobs_saved for story in stories),
            "idle_core_hours": round(sum(story.idle_core_hours for story in stories), 4),
            "core_hours_afterwards_estimate": round(idle, 4) if self.mode == WOULD else 0,
            "fixed_and_verified": fixed,
            "no_longer_seen": len(stories) - fixed - merged - still_open,
            "part_of_another": merged,
            "open": still_open,
        }

    @property
    def result(self) -> str:
        counts, parts = self.figures, []
        hit, after = amount(counts["jobs_hit"], "job"), counts["jobs_failed_afterwards"]
        if self.stories[1:]:
            hit = f"Adding up these incidents: {hit}"
        if self.mode == HELD_BACK:
            parts += [f"{hit} affected."] * bool(counts["jobs_hit"])
        elif counts["jobs_hit"]:
            acted = "would have acted" if self.mode == WOULD else "acted"
            parts.append(f"{hit} affected; {after:,} of them failed there after healer {acted}.")
        if self.mode == ACTED and counts["jobs_finished"]:
            parts.append(f"{counts['jobs_finished']:,} succeeded in the end.")
        if saved := counts["jobs_saved_estimate"]:
            parts.append(f"Saved: about {amount(saved, 'job')}, which would have failed too.")
        if hours := counts["idle_core_hours"]:
            parts.append(f"Core-hours that were stuck until the fix: {_hours(hours)}.")
        if hours := counts["core_hours_afterwards_estimate"]:
            parts.append(f"Core-hours lost after healer would have acted: {_hours(hours)}.")
        return " ".join(parts) or ""

    @property
    def ends(self) -> str:
        counts, gone = self.figures, "no longer seen"
        if self.mode != ACTED:
            waits = sorted(
                s.ended - (s.would or s.opened) for s in self.stories if s.result == "cleared"
            )
            later = f", typically {span(waits[len(waits) // 2])} later" if waits else ""
            gone = f"ended without healer{later}"
        words = {"fixed_and_verified": "fixed and verified", "no_longer_seen": gone}
        words |= {"part_of_another": "became part of another incident", "open": "still open"}
        words["recovering"] = "probably over, and still watched"
        counts["recovering"] = sum(story.is_recovering for story in self.stories)
        counts["open"] -= counts["recovering"]
        return "; ".join(f"{counts[key]:,} {text}" for key, text in words.items() if counts[key])


def _hours(hours: float) -> str:
    return figure(hours) if hours >= 0.01 else "under 0.01"


def scores(stories: Sequence[Story], now: float) -> list[Score]:
    """The policy with the most jobs at stake first."""

    def mode(story: Story) -> str:
        return ACTED if story.acted else WOULD if story.would else HELD_BACK

    concerned = (story for story in stories if story.acted or story.would or story.held_back)
    groups = grouped(concerned, lambda story: (story.policy, mode(story)))
    found = [Score(policy, how, own, now) for (policy, how), own in groups.items()]
    return sorted(found, key=lambda s: (-sum(each.jobs for each in s.stories), -len(s.stories)))


def methods(found: Sequence[Score]) -> list[str]:
    return [
        text for mode, text in _METHODS.items() if any(s.mode == mode and s.result for s in found)
    ]


def as_lines(found: Sequence[Score]) -> Iterator[str]:
    if not found:
        yield "No policy acted, or would have acted."
    for score in found:
        yield ""
        worst = score.worst
        yield problem(worst.kind, worst.cause, "", lead=worst.lead, over=True)
        yield from row("Where", score.where)
        yield from row("Policy", f"The policy {score.policy} {score.headline}.")
        yield from row("Example", f'Incident {worst.id}: "{brief(worst.summary)}"')
        yield from row("Action", score.deeds)
        yield from row("Impact", score.result)
        yield from row("Result", f"{score.ends}.")
    for text in methods(found):
        yield ""
        yield from row("Method", text)
    if any(score.mode == WOULD for score in found):
        yield from ("", _TO_ARM)


def as_json(found: Sequence[Score]) -> dict[str, Any]:
    policies = [
        {
            "policy": score.policy,
            "mode": score.mode,
            "actions": score.actions,
            "where": [{"name": name, "incidents": count} for name, count in score.places],
            "why": score.why,
            **score.figures,
        }
        for score in found
    ]
    return {"policies": policies, "methods": methods(found)}
