"""Incidents' stories in words, for the terminal and the page alike."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from healer.analysis.recurrence import grouped
from healer.model.findings import Kind, Party
from healer.model.report import Report
from healer.model.stories import Fate, Hit, Step, Story, Telling
from healer.model.words import amount, span, stamp
from healer.present.glossary import deed, fixed_by, objection, problem
from healer.present.steps import NO_RECEIVER, SEEMS_OVER
from healer.present.text import UNTESTED, brief, moment, row

_USERS_SHOWN, _RANGES_SHOWN, _STEPS_SHOWN = 10, 12, 30

# After a number of jobs; and after "It".
FATES = {
    Fate.FAILED: ("failed and left the queue", "failed"),
    Fate.REMOVED: ("removed", "was removed"),
    Fate.LEFT: (
        "left the queue, result unknown",
        "left the queue, and its result is not on record",
    ),
    Fate.HELD: ("on hold", "is on hold"),
    Fate.IDLE: ("waiting to run again", "is waiting to run again"),
    Fate.RUNNING: ("running", "is running"),
    Fate.FINISHED: ("succeeded in the end", "succeeded"),
    Fate.UNKNOWN: (
        "not checked yet",
        "has an unknown state, because its schedd has not said yet",
    ),
}
_EVENTS = {
    "detected": "healer found the problem",
    "would-act": "Dry run: healer would {deed} [{action}]",
    "blocked": "healer did not {deed} [{action}]",
    "sent": "healer sent a command to {deed} [{action}]",
    "failed": "healer failed to {deed} [{action}]",
    "withdrawn": "healer checked again, and did not {deed} [{action}]",
    "escalated": "healer marked this for an admin's attention",
    "healed": "The fix has lasted, so the incident was closed",
    "cleared": "The problem was no longer seen, so the incident was closed",
    "superseded": "The incident was closed, because another one explains it",
    "undo": "healer ended the {action} of {target}",
    "lapsed": "The {action} of {target} is gone",
    "adopted": "healer found its own {action} of {target}",
    "amended": "About the {action} of {target}",
    "tested": "On {target}",
    "approve": "{actor} allowed healer to {deed} [{action}]",
    "silence": "{actor} silenced {target}",
    "left-out": "Some steps are left out here. `healer audit --incident {incident}` has them all",
}
_OF_A_FENCE = {
    "undo": "healer ended its rule that kept jobs away from {target} [{action}]",
    "lapsed": "The rule that kept jobs away from {target} is gone [{action}]",
    "amended": "About the rule that keeps jobs away [{action}]",
}
_IN_THE_AUDIT = {
    "intent": "healer was about to {deed}",
    "undo quarantine": "The node was opened to new jobs again",
    "undo fence": "The rule that kept jobs away from there was ended",
    "lapsed fence": "The rule that kept jobs away from there is gone",
    "amended fence": "About the rule that keeps jobs away",
}
_TEXT_SAYS_NO_MORE = ("detected", "healed", "cleared", "superseded", "escalated", "left-out")
_FAILING_JOBS = {Kind.BLACK_HOLE, Kind.BAD_MATCH}
_BY_A_PERSON = "a person asked"


def state(story: Story) -> str:
    """In a few words."""
    if not story.closed:
        return "probably over" if story.is_recovering else "open"
    if story.is_fixed:
        return "fixed and verified"
    return "part of another incident" if story.result == "superseded" else "no longer seen"


def open_cause(telling: Telling) -> Story | None:
    """An incident that goes on where this one has ended without a fix. Held jobs may have been
    saved while what held them goes on."""
    story, related = telling.story, telling.still_open
    lasting = [each for each in related if not each.is_past]
    if story.is_fixed and story.kind != Kind.JOBS_HELD:  # then only the same sort of trouble counts
        lasting = [each for each in lasting if {story.kind, each.kind} <= _FAILING_JOBS]
    lasting.sort(key=lambda each: (each.lead, each.kind == Kind.JOBS_HELD))
    return next(iter(lasting), None) if story.closed else None


def ending(telling: Telling) -> str:
    story, heir = telling.story, open_cause(telling)
    calm = "It needs no repair" if left_behind(telling) else "No action is needed"
    if heir:
        is_saved = story.is_fixed and story.kind == Kind.JOBS_HELD
        saved = "The jobs that healer released have run again. " * is_saved
        return (
            f"{saved}This incident is closed, but {place(story)} still has a problem, as incident "
            f"{heir.id}: {problem(heir.kind, heir.cause, '', lead=heir.lead)} "
            f"For what to do: `healer explain {heir.id}`"
        )
    if story.result == "healed":
        return f"{fixed_by(story.cure)} The fix has lasted. {calm}."
    if story.is_fixed:
        after = "After healer's repair, a" if story.cure else "A"
        return f"{after} test showed that it works again. {calm}."
    if story.result == "superseded":
        return (
            f"It became part of another incident. healer has no open problem on {place(story)} "
            "now. If the cause is elsewhere and still open, `healer status` shows what to do."
        )
    if story.result == "forgotten":
        return (
            "healer lost its records while this was open, so it does not know how it ended. "
            "To see what is wrong now: `healer report`"
        )
    return (
        f"healer no longer sees the problem, but has not verified a fix. {calm}, "
        "unless it comes back."
    )


def why_unseen(story: Story, report: Report) -> str:
    """For an open incident that the last pass has not found."""
    if story.is_recovering:
        return SEEMS_OVER
    if any(incident.id == story.id for incident in report.contained):
        return f"healer keeps new jobs away from it. {UNTESTED}"
    return "healer could not check it the last time that it looked."


def period(story: Story, now: float) -> str:
    start = moment(story.began)
    if not story.closed:
        return f"Since {start} UTC ({span(now - story.began)})"
    end = moment(story.ended)
    end = end[11:] if end[:10] == start[:10] else end
    return f"{start} to {end} UTC ({span(story.ended - story.began)})"


def cost(story: Story) -> str:
    """Such as "80 jobs of 6 users"; empty if it cost nothing that was counted."""
    if story.jobs:
        doubt = " (not proven)" if story.lead else ""
        return f"{amount(story.jobs, 'job')} of {amount(story.users, 'user')} affected{doubt}"
    return f"{amount(story.cores, 'core')} affected" if story.cores else ""


def whole_cost(telling: Telling) -> str:
    """With what became of the jobs."""
    story, fates = telling.story, fates_in_words(totals(telling.fates.values()))
    if story.kind == Kind.JOBS_DISCONNECTING and not story.is_past:
        fates = ""  # their schedd lists them as running, whatever has become of them
    return f"{cost(story)}{': ' * bool(fates)}{fates}."


def deeds(story: Story) -> str:
    if story.did:
        return f"healer sent a command to {all_deeds(story.did.split())}."
    if story.would_do:
        return f"Dry run: healer would {all_deeds(story.would_do.split())}."
    if story.held_back:
        return f"healer did not act, because {objection(story.held_back)}."
    return "healer has changed nothing."


def all_deeds(actions: Iterable[str]) -> str:
    return ", and ".join(f"{deed(action)} [{action}]" for action in actions)


def event_in_words(event: str, action: str | None, target: str) -> str:
    """For a line that names the target and the action itself. Empty if it needs no words."""
    own = _IN_THE_AUDIT.get(f"{event} {action}") or _IN_THE_AUDIT.get(event)
    form = own or _EVENTS.get(event, "").removesuffix(" [{action}]")
    said = form.replace("{deed}", "\0")
    return "" if "{" in said else said.replace("\0", deed(action, target))


def sentence(step: Step) -> str:
    target = f"{step.target} and others" if step.others else step.target
    form = _EVENTS.get(step.event, "{action} of {target}" if step.action else "{event} {target}")
    form = _OF_A_FENCE.get(step.event, form) if step.action == "fence" else form
    text = "" if step.event in _TEXT_SAYS_NO_MORE else brief(step.text).rstrip(".")
    if step.event == "undo" and text == _BY_A_PERSON:
        form, text = "{actor} ended the {action} of {target}", ""
    elif step.event == "approve" and text:
        form += ", despite this objection"
    elif step.event == "sent" and not step.incident:
        form = "{actor} ordered a {action} for {target}"
    said = form.format_map(step._asdict() | {"target": target, "deed": deed(step.action, target)})
    said += f": {text}" if text else ""
    said = text if step.event in ("delivered", "repair") else said
    if step.times > 1:
        until = f", until {moment(step.last)[11:]}" if step.last > step.time else ""
        said += f" ({step.times:,} times{until})"
    return f"{said}."


def told(steps: Sequence[Step], *, receivers: bool) -> str:
    """Who has really heard of it."""
    if delivered := [step for step in steps if step.event == "delivered"]:
        last = max(delivered, key=lambda step: step.last)
        return f"{last.text.rstrip('.')}, at {moment(last.last)} UTC."
    return "No notice is known to have been delivered." if receivers else NO_RECEIVER


def totals(fates: Iterable[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, fates), Counter())


def fates_in_words(counts: Mapping[str, int]) -> str:
    """The worst first."""
    return ", ".join(f"{counts[fate]:,} {FATES[fate][0]}" for fate in FATES if counts.get(fate))


def worst_hit_first(telling: Telling) -> list[tuple[str, Mapping[str, int]]]:
    return sorted(telling.fates.items(), key=lambda item: (-sum(item[1].values()), item[0]))


def fate_of(hit: Hit) -> str:
    fate = Fate(hit.fate)
    as_of = f" (as of {moment(hit.checked)} UTC)" if hit.checked and not fate.is_final else ""
    return f"{FATES[fate][1]} {hit.detail}".strip() + as_of


def what_hit(hit: Hit) -> str:
    times = f" {hit.attempts:,} times, last" if hit.attempts > 1 else ""
    reason = f": {brief(hit.reason).rstrip('.')}" if hit.reason else ""
    return f"It was affected on {hit.node}{times} at {moment(hit.ended)} UTC{reason}."


def id_ranges(hits: Sequence[Hit], most: int | None = _RANGES_SHOWN) -> str:
    """Such as "12.0-12.29, 14.3 on submit01". `hits` are in order."""
    parts = []
    for schedd, own in groupby(hits, lambda hit: hit.schedd):
        runs = groupby(enumerate(own), lambda pair: (pair[1].cluster, pair[1].proc - pair[0]))
        jobs = [[hit.job for _, hit in run] for _, run in runs]
        ranges = ["-".join(dict.fromkeys((run[0], run[-1]))) for run in jobs]
        rest = sum(map(len, jobs[most:])) if most else 0
        parts.append(f"{', '.join(ranges[:most])}{f' and {rest:,} more' * bool(rest)} on {schedd}")
    return "; ".join(parts)


# For a terminal


def place(story: Story) -> str:
    return Party(story.subject_type, story.subject).in_words


def what_and_where(story: Story) -> str:
    return problem(story.kind, story.cause, place(story), lead=story.lead, over=story.is_past)


def heading(story: Story) -> str:
    return f"{what_and_where(story)}  (incident {story.id}, {state(story)})"


def details(story: Story) -> str:
    """A summary is in the present tense, also when its incident is over."""
    said = brief(story.summary)
    return f'At that time, healer reported: "{said}"' if story.is_past else said


def outline(story: Story, now: float) -> Iterator[str]:
    yield from row("When", period(story, now))
    yield from row("Details", details(story))


def left_behind(telling: Telling) -> str:
    """What their owners have to do about the jobs. Continues "Ask the owners to"."""
    fates, said = totals(telling.fates.values()), []
    if fates[Fate.HELD]:
        said.append(f"release {amount(fates[Fate.HELD], 'held job')} (condor_release)")
    if fates[Fate.FAILED]:
        said.append(f"submit {amount(fates[Fate.FAILED], 'failed job')} again")
    return ", and ".join(said)


def whole_ending(telling: Telling) -> Iterator[str]:
    """First about the fault, and then about its jobs."""
    yield ending(telling)
    if left := left_behind(telling):
        yield f"{'When that is fixed, ask' if open_cause(telling) else 'Ask'} the owners to {left}."


def job_lines(telling: Telling, *, everything: bool) -> Iterator[str]:
    if not telling.fates:
        return
    story, users = telling.story, worst_hit_first(telling)
    yield from row("Jobs", whole_cost(telling))
    by_user = grouped(telling.hits, lambda hit: hit.user)
    for user, counts in users if everything else users[:_USERS_SHOWN]:
        ids = id_ranges(by_user.get(user, []), None if everything else _RANGES_SHOWN)
        jobs = amount(sum(counts.values()), "job")
        yield from row("", f"{user}, {jobs} ({fates_in_words(counts)}): {ids}")
    if not everything and (rest := users[_USERS_SHOWN:]):
        more = amount(len(rest), "more user")
        yield from row("", f"{more}: `healer explain {story.id} --all`")


def step_lines(steps: Sequence[Step], *, everything: bool) -> Iterator[str]:
    half = _STEPS_SHOWN // 2
    if len(steps) > _STEPS_SHOWN and not everything:
        steps = [*steps[:half], steps[half]._replace(event="left-out", times=1), *steps[-half:]]
    for step in steps:
        yield f"  {moment(step.time)}  {sentence(step)}"
        yield from (f"{'':23}| {line}" for line in step.output.splitlines()[-10:])


def next_for_user(telling: Telling) -> str:
    fates, advice = {hit.fate for hit in telling.hits}, []
    if fates & {Fate.FAILED, Fate.REMOVED}:
        advice.append("Submit the failed or removed jobs again, if you still need them.")
    if held := next((hit for hit in telling.hits if hit.fate == Fate.HELD), None):
        release = f"condor_release -name {shlex.quote(held.schedd)} {held.job}"
        advice.append(f"To run a held job again: `{release}`.")
    if advice and not telling.story.is_past:
        advice.append("The incident is still open, so they may fail again.")
    elif not advice and fates <= {Fate.IDLE, Fate.RUNNING, Fate.FINISHED}:
        advice.append("The user needs to do nothing about these jobs.")
    if not telling.story.is_past:
        advice.append(f"For what an admin must fix: `healer explain {telling.story.id}`")
    return " ".join(advice)


# As JSON


def as_json(story: Story) -> dict[str, Any]:
    return {
        "incident": story.id,
        "kind": story.kind,
        "cause": story.cause,
        "certainty": "lead" if story.lead else "confirmed",
        "subject": {"type": story.subject_type, "name": story.subject},
        "summary": story.summary,
        "began": stamp(story.began),
        "ended": stamp(story.ended) if story.closed else None,
        "result": story.result if story.closed else None,
        "state": state(story).replace(" ", "-") if story.closed else "open",
        "policy": story.policy or None,
        "actions": story.did.split(),
        "would_act": story.would_do.split(),
        "jobs_hit": story.jobs,
        "users_hit": story.users,
    }


def hit_as_json(hit: Hit) -> dict[str, Any]:
    return {
        "job": hit.job,
        "schedd": hit.schedd,
        "user": hit.user,
        "node": hit.node,
        "attempts": hit.attempts,
        "time": stamp(hit.ended),
        "reason": hit.reason,
        "fate": hit.fate,
        "fate_text": f"It {fate_of(hit)}.",
        "checked": stamp(hit.checked) if hit.checked else None,
    }


def jobs_as_json(telling: Telling) -> dict[str, Any]:
    return {
        "users": [
            {"user": user, "jobs": sum(counts.values()), "fates": dict(counts)}
            for user, counts in worst_hit_first(telling)
        ],
        "jobs": list(map(hit_as_json, telling.hits)),
    }
