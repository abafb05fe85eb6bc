"""What healer did, would do or did not do about a finding, in whole sentences.

Reports, the page and notices all use these. The action's name and the reason code come last, in
square brackets, for readers who want to look them up.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from healer.model.decisions import APPROVABLE, Decision, Outcome, Reason
from healer.model.findings import Finding, Kind, Severity
from healer.model.history import Verdict
from healer.model.stories import Story
from healer.model.words import amount, some, span
from healer.present.glossary import deed
from healer.present.json import D, by_result

Group = Sequence[Decision | Verdict]  # with the same action and result

NO_RECEIVER = (
    "Nobody was notified, because no mail or webhook address is set "
    "(`notify_urls` or `webhooks` in healer.toml)."
)
SEEMS_OVER = (
    "healer no longer sees this problem, so you need not act. It keeps the incident open for a "
    "while, to be sure."
)
NO_LONGER_HELD = "These jobs are no longer held, so you need not act on them."
MISSED = "healer did not find this problem in its last look, but cannot tell yet that it is over."
HALF_TESTED = (
    "A test job has succeeded there, so the problem may be over. Wait for healer's next test."
)
ONLY_KEPT_AWAY = (
    "healer can only keep new jobs away from the problem. To fix it, follow the advice."
)
_UNDER_WAY = (Reason.READY, Reason.SENT, Reason.VERIFYING)
_TOLD_BY_THE_REPAIR = (Reason.VERIFYING, Reason.TRIED)  # its text names the node and the script
_CONTAINING, _TESTING = {"quarantine", "fence"}, {"canary"}  # actions that fix nothing
_SAME_AS_THE_ADVICE = {"repair", "restart", "nudge"}  # if one works, nothing is left to do
_REPAIR_WAITS = (
    "healer will try its repair when the node's running jobs have ended. To fix it sooner, follow "
    "the advice."
)
_RECONFIG = (
    "healer's reconfig helps only if the setting in the files is right. If it is still wrong, "
    "follow the advice to correct it."
)
_MOST_OBJECTIONS = 6  # shown for one reason
# The decision's own text follows each of these.
_BY_OUTCOME = {
    Outcome.WOULD_ACT: "Dry run: healer would {deed}",
    Outcome.ACTED: "healer sent a command to {deed}",
    Outcome.BLOCKED: "healer did not {deed}",
    Outcome.FAILED: "healer failed to {deed}",
    Outcome.NONE: "healer does not {deed}",
}
_BY_REASON = {
    Reason.READY: "healer is about to {deed}",
    Reason.VERIFYING: "healer has sent a command to {deed}",
    Reason.TRIED: "healer has tried to {deed}",
    Reason.IN_FORCE: "",
    Reason.LEAD: "healer has not tried a fix",
    Reason.NO_POLICY: "healer changes nothing",
    Reason.DISABLED: "healer changes nothing",
}
_UNTIL = {
    Reason.VERIFYING: "healer waits for another",
    Reason.TRIED: "healer waits for another",
    Reason.IN_FORCE: "healer reviews this in",
}


def actions(made: Iterable[D]) -> list[list[D]]:
    """The steps that are worth telling: not notices, nor those that have nothing to do with it."""
    told = by_result(d for d in made if not is_told(d) and d.reason is not Reason.NOT_APPLICABLE)
    # A step that a quarantine or a fence has made needless adds nothing to the one with the undo.
    standing = [group for group in told if group[0].reason is Reason.IN_FORCE]
    needless = [group for group in standing if "`healer undo" not in group[0].text]
    return [group for group in told if group not in needless or needless == standing]


def is_told(decision: Decision | Verdict) -> bool:
    """A `notify` step that nothing has stopped."""
    return decision.is_notice and decision.outcome not in (Outcome.BLOCKED, Outcome.FAILED)


def sentences(made: Iterable[D], now: float) -> Iterator[str]:
    return (in_full(group, now) for group in actions(made))


def in_full(group: Group, now: float) -> str:
    return " ".join([sentence(group, now), *other_objections(group)])


def sentence(group: Group, now: float) -> str:
    first = group[0]
    targets = list(dict.fromkeys(decision.target for decision in group))
    whom = targets[0].name if len(targets) == 1 else amount(len(targets), targets[0].type)
    form = _BY_REASON.get(first.reason, _BY_OUTCOME[first.outcome])
    is_mixed = first.objections and any(each.text != first.text for each in group)
    why = f"on {first.target.name}, " * bool(is_mixed) + first.text.rstrip(".")
    if first.action == "repair" and first.text and first.reason in _TOLD_BY_THE_REPAIR:
        form = ""
    parts = (form.format(deed=_deed(first, whom)), why)
    said = ": ".join(filter(None, parts)) + "."
    said = re.sub(r"^(the|it|its|a) ", lambda word: word[0].capitalize(), said)
    if first.outcome in (Outcome.WOULD_ACT, Outcome.ACTED):
        promise = f" {first.promise.capitalize()}." if first.promise else ""
        return f"{said}{promise} [{first.action}]"
    until = max(decision.until or 0 for decision in group)
    if until > now:
        said += f" {_UNTIL.get(first.reason, 'This lasts for another')} {span(until - now)}."
    if first.reason is Reason.IN_FORCE:  # which may be another action than this step's
        return said
    return f"{said} [{': '.join(filter(None, (first.action, first.reason)))}]"


def _deed(step: Decision | Verdict, whom: str) -> str:
    script = step.move.step.repair if isinstance(step, Decision) and step.move else ""
    return f"run the repair `{script}` on {whom}" if script else deed(step.action, whom)


def other_objections(group: Group) -> list[str]:
    """Those beside the one that `sentence` gives: one sentence for each reason."""
    by_reason: dict[Reason, dict[str, list[str]]] = {}
    for decision in group:
        for block in decision.objections:
            texts = by_reason.setdefault(block.reason, {})
            texts.setdefault(block.text, []).append(decision.target.name)
    lines = []
    for reason, texts in by_reason.items():
        said = [
            text if len(names) == len(group) else f"{some(names, 2)}: {text}"
            for text, names in texts.items()
            if (reason, text) != (group[0].reason, group[0].text)
        ]
        if len(said) > _MOST_OBJECTIONS:
            rest = len(said) - _MOST_OBJECTIONS
            said = [*said[:_MOST_OBJECTIONS], f"and {rest:,} more, in --format json"]
        opening = "Likewise for" if reason is group[0].reason and group[1:] else "Another reason:"
        lines += [f"{opening} {'; '.join(said)}. [{reason}]"] if said else []
    return lines


def waits_for_approval(made: Iterable[Decision | Verdict]) -> bool:
    return any(decision.reason in APPROVABLE for decision in made)


def to_approve(made: Group, incident: str, first: str = "") -> str:
    waiting = dict.fromkeys(deed(each.action) for each in made if each.reason in APPROVABLE)
    what = " or ".join(waiting) or "take that action"
    is_contained = any(e.reason is Reason.IN_FORCE and e.action in _CONTAINING for e in made)
    calm = "healer already keeps the failing jobs away. " * is_contained
    choice = f"If you decide that healer should {what}, run {first}`healer approve {incident}`."
    return f"{calm}Read the advice first. {choice}"


def _under_way(made: Group) -> set[str | None]:
    return {each.action for each in made if each.reason in _UNDER_WAY and not each.is_notice}


def cures_under_way(made: Group) -> list[str]:
    """The actions that may end the problem with no person."""
    return sorted(filter(None, _under_way(made) - _CONTAINING - _TESTING - {"reconfig"}))


def can_wait(made: Group) -> bool:
    """healer is doing what the advice would have a person do."""
    return not _SAME_AS_THE_ADVICE.isdisjoint(cures_under_way(made))


def advice(said: str, made: Group, *, recovering: bool = False) -> str:
    """A finding's advice, with the condition under which it applies now."""
    if said and recovering:
        return f"Only if it comes back: {said}"
    return f"Only if healer's action does not help: {said}" if said and can_wait(made) else said


def whose_move(made: Group) -> str:
    """Whether the admin should follow the advice, or wait for healer. Empty if healer is idle."""
    under_way = _under_way(made)
    in_force = {each.action for each in made if each.reason is Reason.IN_FORCE}
    said = []
    if "repair" in under_way:
        said.append("Wait for healer's repair. Follow the advice only if that does not help.")
    elif cures := cures_under_way(made):
        done = " or ".join(map(deed, cures))
        said.append(f"You need not {done} yourself: healer does that, and checks the result.")
    if any(each.action == "repair" and each.reason is Reason.NOT_EMPTY for each in made):
        said.append(_REPAIR_WAITS)
    elif "reconfig" in under_way:
        said.append(_RECONFIG)
    elif (under_way | in_force) & _CONTAINING and "repair" not in under_way:
        said.append(ONLY_KEPT_AWAY)
    elif under_way and under_way <= _TESTING:
        said.append("healer's test job helps to find the cause. You can follow the advice now.")
    return " ".join(said)


def next_step(made: Group, incident: str) -> str:
    """Empty where the advice says it all."""
    if waits_for_approval(made):
        return to_approve(made, incident)
    said = whose_move(made)
    return said and f"{said} To see the progress: `healer explain {incident}`"


def notice(made: Iterable[D], finding: Finding, *, receivers: bool) -> str:
    """What the `notify` steps come to; empty if none is due."""
    if not (told := next(filter(is_told, made), None)):
        return ""
    is_info = finding.severity is Severity.INFO or not needs_a_person(finding)
    first = "This is for your information." if is_info else "An admin must look at this."
    return f"{first} {who_was_told([told], receivers=receivers)}"


def needs_a_person(problem: Finding | Story) -> bool:
    """Every open problem does, except lost jobs: they run again when their leases end."""
    if isinstance(problem, Story) and problem.is_past:
        return False
    return (problem.kind, problem.cause) != (Kind.JOBS_DISCONNECTING, "stranded")


def who_was_told(made: Iterable[Decision | Verdict], *, receivers: bool) -> str:
    """Once for all of a report's findings; empty if no notice is due."""
    if not (told := list(filter(is_told, made))):
        return ""
    if not receivers:
        return NO_RECEIVER
    if all(each.outcome is Outcome.WOULD_ACT for each in told):
        return "When healer runs as a service, it sends a notice."
    return "healer has queued a notice for your mail or webhook."
