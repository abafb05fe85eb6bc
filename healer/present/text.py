"""Reports as a colleague's note: one screen, however large the pool."""

import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from healer.model.decisions import APPROVABLE, Decision, Outcome, Reason
from healer.model.findings import NO_EVIDENCE, NOT_UNDERSTOOD, OWN_FAULT, PASSED, Finding, Kind
from healer.model.history import Verdict
from healer.model.report import Cores, Report
from healer.model.secrets import redact
from healer.model.words import amount, figure, printable, some, span, stamp
from healer.present.commands import COMMAND
from healer.present.glossary import meaning, purpose
from healer.present.json import D, by_result

IN_FULL, IN_BRIEF, NOTES = 3, 6, 5
NO_RECEIVER = "Nobody: no receiver is set. Set `webhooks` or `notify_urls` in the settings."
_LOSSES = 6  # shown for one step
_GLUE = "\0"  # stands for the spaces of a command, which must stay on one line
_ADDRESS = re.compile(
    rf"{COMMAND.pattern}|<(?P<place>[\w.:\[\]-]+:\d+)\?(?P<more>[^\s<>]*)(?:>|$)", re.MULTILINE
)
_ROUTE = re.compile(r"(addrs|CCBID|PrivAddr|PrivNet)=")
_DAEMON_IS_OUT = (Kind.DAEMON_DOWN, Kind.DAEMON_RESTARTING, Kind.SCHEDD_UNRESPONSIVE)
_LABELS = {
    Outcome.WOULD_ACT: "Would",
    Outcome.ACTED: "Did",
    Outcome.BLOCKED: "Unsent",
    Outcome.FAILED: "Failed",
    Outcome.NONE: "Step",
}


def safe(lines: Iterable[str]) -> str:
    return "\n".join(printable(redact(line)) for line in lines)


def moment(time: float) -> str:
    """2027-01-12 08:00:00, in UTC."""
    return stamp(time).replace("T", " ").removesuffix("Z")


def row(label: str, text: str, indent: int = 9) -> Iterator[str]:
    """Wrapped for a terminal; left whole for a pipe, so that grep finds it."""
    width = shutil.get_terminal_size((100_000, 0)).columns
    start = f"  {label}".ljust(indent)
    glued = COMMAND.sub(lambda found: found[0].replace(" ", _GLUE), start + printable(text))
    lines = textwrap.wrap(
        glued[len(start) :],
        max(40, width),
        initial_indent=start,
        subsequent_indent=" " * 9,
        break_long_words=False,
        break_on_hyphens=False,
    )
    yield from (each.replace(_GLUE, " ") for each in lines)


def brief(text: str, *, routes: bool = False) -> str:
    """With each daemon's address cut to <IP:PORT>, but in a command, which needs all of it.

    `routes` keeps what says how the daemon is reached.
    """

    def cut(found: re.Match[str]) -> str:
        if not found["place"]:
            return found[0]
        own = f"addrs={found['place'].replace(':', '-')}"
        kept = [p for p in found["more"].split("&") if routes and _ROUTE.match(p) and p != own]
        return f"<{found['place']}{'?' * bool(kept)}{'&'.join(kept)}>"

    return _ADDRESS.sub(cut, text)


def render(report: Report, *, everything: bool = False) -> str:
    return safe(_lines(report, everything))


def _lines(report: Report, everything: bool) -> Iterator[str]:
    if report.cores and report.cores.total:  # a saved table shows no cores
        yield cores_line(report.cores)
    yield verdict(report)
    if pause := report.history.pause:
        yield f"healer is paused by {pause.actor}. To let it act again: `healer resume`"
    unread = report.unread if everything else report.unread[:NOTES]
    for item in unread:
        if item.source != NOT_UNDERSTOOD:  # the verdict counts those lines, and notes quote them
            yield from row("Unread", brief(f"{item.source}: {item.text}"))
    hidden = len(report.unread) - len(unread)

    findings = sorted(report.findings, key=importance)
    full = len(findings) if everything or len(findings) <= IN_FULL + 2 else IN_FULL
    for finding in findings[:full]:
        yield ""
        yield from describe(finding, report)
    if rest := findings[full:]:
        yield ""
        yield from (headline(finding, report) for finding in rest[:IN_BRIEF])
        if counts := Counter(finding.kind for finding in rest[IN_BRIEF:]):
            yield "and " + ", ".join(f"{count:,} more {kind}" for kind, count in counts.items())
        hidden += len(rest)

    notes = report.notes
    if not everything and len(notes) > NOTES:  # one of each sort
        notes = tuple({note.code: note for note in reversed(notes)}.values())[::-1][:NOTES]
    if notes:
        yield ""
        yield "Notes"
    for note in notes:
        yield from row("", brief(f"{note.code}  {note.subject.name}: {note.text}"), indent=2)
    if hidden or len(notes) < len(report.notes):
        yield ""
        yield "Add --all, or --format json, to see the rest."


def importance(finding: Finding) -> tuple[bool, int, bool, float, int]:
    """To sort by. What is proven comes first, then the gravest, then the largest loss. A schedd
    that is down holds no core, yet none of its jobs can run."""
    stops_a_queue = finding.subject.type == "schedd" and finding.kind in _DAEMON_IS_OUT
    size = len(finding.victims) + len(finding.affected)
    return finding.lead, -finding.severity.rank, not stops_a_queue, -finding.cores, -size


def cores_line(cores: Cores) -> str:
    unjudged = f", {figure(cores.unjudged)} not judged" if cores.unjudged else ""
    return (
        f"{amount(cores.total, 'core')}: {figure(cores.working)} working, "
        f"{figure(cores.free)} free with nothing that fits, "
        f"{figure(cores.waiting)} waiting legitimately, {figure(cores.stuck)} stuck, "
        f"{figure(sum(cores.out_of_service.values()))} out of service{unjudged}"
    )


def verdict(report: Report) -> str:
    leads = sum(finding.lead for finding in report.findings)
    counts = ((len(report.findings) - leads, "finding"), (leads, "lead"))
    found = " and ".join(amount(count, noun) for count, noun in counts if count)
    noted = {note.code for note in report.notes}
    own_fault = "Jobs are held or fail, or commands fail, by a user's doing; the notes say why."
    if unread := what_is_unknown(report):
        if report.is_blind:
            return f"Unknown: {unread}." + f" Besides: {found}." * bool(found)
        besides = f" {own_fault}" if OWN_FAULT in noted else ""
        return f"{found}; {unread}." if found else f"Unknown: {unread}.{besides}"
    if found:
        return f"{found}."
    if OWN_FAULT in noted:
        return own_fault
    if "waiting-job" in noted:
        return "A job waits; the notes say why."
    if NO_EVIDENCE in noted:
        return "No line of these files reads like an error, or shows how the pool is."
    if PASSED in noted:
        return "These files show trouble that seems to have passed; the notes say which."
    if not report.live and noted & {"usual", "evicted"}:
        return "These files show only what healthy pools write too; the notes say what it means."
    return "Nothing is stuck." if report.live else "These files show nothing stuck."


def what_is_unknown(report: Report) -> str:
    """Why a report is not the whole truth; empty if it is."""
    parts = [item.text for item in report.unread if item.source == NOT_UNDERSTOOD]
    if sources := len(report.unread) - len(parts):
        parts.insert(0, f"{amount(sources, 'source')} could not be read")
    return ", and ".join(parts)


def census(finding: Finding) -> Counter[str]:
    """How many parties of each type it affects. Of failing jobs, `affected` names only a few."""
    counts = Counter(party.type for party in finding.affected)
    if finding.scope or finding.victims:  # a stored finding has no victims, and so no number
        counts["job"] = len({(victim.schedd, victim.job) for victim in finding.victims})
    return +counts


def headline(finding: Finding, report: Report) -> str:
    size = [amount(count, kind) for kind, count in census(finding).items()]
    if finding.cores:
        size.append(amount(finding.cores, "core"))
    size.append(
        f"for {span(report.time - finding.since)}"
        if report.live
        else f"from {stamp(finding.since)}"
    )
    kind = f"{finding.kind}{' (lead)' if finding.lead else ''}"
    return f"{kind}  {finding.subject.name}  {', '.join(size)}"


def describe(finding: Finding, report: Report) -> Iterator[str]:
    yield headline(finding, report) + (f"  [{report.incident(finding)}]" if report.live else "")
    yield from story(finding)
    made = report.decisions_on(finding)
    yield from steps(made, report.time, receivers=report.has_receivers)
    yield from row("Advice", finding.advice)
    if any(decision.reason in APPROVABLE for decision in made):
        yield from row("To act", f"healer approve {report.incident(finding)}")
    elif not report.applied and any(
        d.reason is Reason.DRY_RUN and not d.is_notice and not d.text for d in made
    ):
        if report.service_acts:
            yield from row("Next", "The service is armed, so it will do this. See `healer status`.")
        else:
            yield from row("To act", "healer run-once --apply")


def story(finding: Finding) -> Iterator[str]:
    """What is wrong, and how healer knows."""
    cause = "" if finding.cause == "unknown" else f" ({finding.cause})"
    shorten = partial(brief, routes=finding.kind is Kind.BAD_ADDRESS)
    yield from row("What", meaning(finding.kind, lead=finding.lead))
    yield from row("Why", shorten(finding.summary) + cause)
    for index, item in enumerate(finding.evidence[:3]):
        more = len(finding.evidence) - 3
        tail = f" (+{more} more)" if index == 2 and more else ""
        yield from row("" if index else "Seen", shorten(f"{item.source}: {item.text}") + tail)
    if finding.symptoms:
        effects = [f"{symptom.kind} {symptom.subject.name}" for symptom in finding.symptoms]
        yield from row("Effect", some(effects))


def steps(made: Iterable[D], now: float, *, receivers: bool = True) -> Iterator[str]:
    for group in by_result(made):
        if said := notice(group[0], receivers=receivers):
            yield from row("Notice", said)
        elif group[0].reason is not Reason.LEAD:
            yield from row(_LABELS[group[0].outcome], _step(group, now))
            for line in also_against(group):
                yield from row("Also", line)


def notice(decision: Decision | Verdict, *, receivers: bool) -> str:
    """What a `notify` step comes to; empty for any other step, and for one that is held back."""
    if not decision.is_notice or decision.outcome in (Outcome.BLOCKED, Outcome.FAILED):
        return ""
    if not receivers:
        return f"This needs a person, but reaches n{NO_RECEIVER[1:]}"
    if decision.outcome is Outcome.WOULD_ACT:
        return "This needs a person. healer would notify its receivers."
    return "This needs a person. healer has written a notice for its receivers."


def also_against(group: Sequence[Decision] | Sequence[Verdict]) -> list[str]:
    """The objections beside the one that a step's line gives: one line for each reason."""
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
        more = f"; and {len(said) - _LOSSES:,} more, in --format json" * (len(said) > _LOSSES)
        lines += [f"{'; '.join(said[:_LOSSES])}{more} ({reason})"] if said else []
    return lines


def _step(group: Sequence[Decision] | Sequence[Verdict], now: float) -> str:
    first = group[0]
    targets = list(dict.fromkeys(decision.target for decision in group))
    whom = targets[0].name if len(targets) == 1 else amount(len(targets), targets[0].type)
    text = "notify" if first.is_notice else f"{first.action or 'none'} on {whom}"
    if first.outcome in (Outcome.WOULD_ACT, Outcome.ACTED):
        text += purpose(first.action)
        return "; ".join(filter(None, (text, first.promise, first.text)))
    until = max(decision.until or 0 for decision in group)
    lifts = f", for another {span(until - now)}" if until > now else ""
    text += purpose(first.action) * (first.outcome is not Outcome.NONE)
    return f"{text}: {first.text} ({first.reason}{lifts})"
