"""Reports for a terminal: one screen, however large the pool."""

import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from healer.analysis.directory import UNNAMED
from healer.analysis.recurrence import grouped
from healer.model.ad import host_in
from healer.model.decisions import Decision, Reason
from healer.model.findings import (
    NO_EVIDENCE,
    NOT_UNDERSTOOD,
    OWN_FAULT,
    PASSED,
    Evidence,
    Finding,
    Kind,
    Note,
    Unread,
)
from healer.model.history import Incident, Verdict
from healer.model.report import Cores, Report
from healer.model.secrets import redact
from healer.model.words import amount, figure, printable, some, span, stamp
from healer.present import notes, steps
from healer.present.commands import COMMAND
from healer.present.glossary import meaning, problem, source, whose
from healer.present.json import D
from healer.present.standing import Standing

IN_FULL, IN_BRIEF, NOTES = 3, 4, 5
FOLLOW_THE_ADVICE = "What to do: follow the advice for each problem, from the top."
TO_CHECK_ACCESS = "To see why that data is missing, and how to fix it: `healer doctor`"
TO_APPLY = "Follow the advice. To let healer do its own part now: `healer run-once --apply`"
UNTESTED = (
    "No test has shown yet that this is fixed, so follow the advice. When tests succeed, healer "
    "lets the jobs run there again."
)
_EARLIER = "Earlier problems that may not be fixed. healer keeps new jobs away from them."
_LABEL_WIDTH = 11
_ECHO = 30  # evidence repeats the details if they hold this many of its last characters
_GLUE = "\0"  # stands for the spaces of a command, which must stay on one line
_ADDRESS = re.compile(
    rf"{COMMAND.pattern}|<(?P<place>[\w.:\[\]-]+:\d+)\?(?P<more>[^\s<>]*)(?:>|$)", re.MULTILINE
)
_ROUTE = re.compile(r"(addrs|CCBID|PrivAddr|PrivNet)=")
_NUMBERS = re.compile(r"\d+")
_NAMES = re.compile(r"^job \S+|\S+@[^\s:]+|\w+ ago$")
_REPEATS = re.compile(r" \(x([\d,]+)\)$")
_OUT_BY_A_FAULT = ("broken", "unhealthy", "refusing", "drained")
_DAEMON_IS_OUT = (Kind.DAEMON_DOWN, Kind.DAEMON_RESTARTING, Kind.SCHEDD_UNRESPONSIVE)
_NO_ANSWER = (*_DAEMON_IS_OUT, Kind.BAD_ADDRESS, Kind.NEGOTIATOR_STALLED)


def safe(lines: Iterable[str]) -> str:
    return "\n".join(printable(redact(line)) for line in lines)


def moment(time: float) -> str:
    """2027-01-12 08:00:00, in UTC."""
    return stamp(time).replace("T", " ").removesuffix("Z")


def row(label: str, text: str, indent: int = _LABEL_WIDTH) -> Iterator[str]:
    """Wrapped for a terminal; left whole for a pipe, so that grep finds it."""
    width = shutil.get_terminal_size((100_000, 0)).columns
    start = f"  {label}".ljust(indent)
    glued = COMMAND.sub(lambda found: found[0].replace(" ", _GLUE), start + printable(text))
    lines = textwrap.wrap(
        glued[len(start) :],
        max(40, width),
        initial_indent=start,
        subsequent_indent=" " * indent,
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

    said = _ADDRESS.sub(cut, text).replace(f"@{UNNAMED}", "")
    return said.replace(UNNAMED, "an unnamed host")


def render(report: Report, *, everything: bool = False) -> str:
    return safe(_lines(report, everything))


def _lines(report: Report, everything: bool) -> Iterator[str]:
    if report.cores and report.cores.total:  # a saved table shows no cores
        yield cores_line(report.cores)
    yield verdict(report)
    if earlier := len(report.contained):
        yield f"healer also keeps jobs away from {amount(earlier, 'earlier problem')}; see below."
    if _has_untold_cores(report):
        yield "Some cores are out of service. To see where, and why: `healer nodes`"
    if pause := report.history.pause:
        yield f"healer is paused by {pause.actor}. To let it act again: `healer resume`"
    unread = report.unread if everything else report.unread[:NOTES]
    # The verdict counts the lines that were not understood, and notes quote them.
    yield from unread_rows([item for item in unread if item.source != NOT_UNDERSTOOD])
    if report.live and any(item.source != NOT_UNDERSTOOD for item in unread):
        yield from row("Advice", about_unread(report))
    hidden = len(report.unread) - len(unread)

    findings = sorted(report.findings, key=urgency)
    full = len(findings) if everything or len(findings) <= IN_FULL + 1 else IN_FULL
    for finding in findings[:full]:
        yield ""
        yield from describe(finding, report, everything=everything)
    yield from _further(findings[full:], report)
    yield from ("", _EARLIER) if report.contained else ()
    for incident in report.contained if everything else report.contained[:IN_FULL]:
        yield from _contained(incident, report)
    news = notes.beside(
        report, [*findings[:full], *(e.finding for e in report.contained[:IN_FULL])]
    )
    told = report.notes if everything else notes.most_telling(news, NOTES)
    yield from _notes(told, live=report.live)
    yield ""
    yield from filter(None, _ending(report))
    if hidden or findings[full:] or len(told) < len(news):
        yield "Add --all, or --format json, to see the rest."


def _contained(incident: Incident, report: Report) -> Iterator[str]:
    finding = incident.finding
    yield _headline([finding], report)
    yield from row("Details", last_seen(incident, report.time))
    standing = Standing.of(incident, report.history, report.time)
    yield from rows(each for each in standing.rows() if each[0] == "Now")
    yield from row("Advice", standing.advice())
    yield from row("Next", steps.HALF_TESTED if standing.is_half_tested else UNTESTED)


def last_seen(incident: Incident, now: float) -> str:
    return f"Last seen {span(now - incident.seen)} ago: {brief(incident.finding.summary)}"


def _further(findings: Sequence[Finding], report: Report) -> Iterator[str]:
    """Those with the same advice are told together."""

    def sort(finding: Finding) -> tuple[str, str, bool, str]:
        advice = _NUMBERS.sub("", finding.advice.replace(finding.subject.name, ""))
        return finding.kind, finding.cause, finding.lead, advice

    groups = list(grouped(findings, sort).values())
    if groups:
        yield from ("", "Further problems, in short")
    for first, *others in groups[:IN_BRIEF]:
        yield _headline([first, *others], report)
        example = f"For example, on {first.subject.in_words}: " * bool(others)
        yield from row("Details", brief(example + first.summary))
        yield from row(
            "Advice", first.advice + " The advice for the others is similar." * bool(others)
        )
    rest = [finding for group in groups[IN_BRIEF:] for finding in group]
    for alike in grouped(rest, lambda finding: (finding.kind, finding.lead)).values():
        where, first = _places(alike), alike[0]
        yield f"{problem(first.kind, '', where, lead=first.lead)}  (--all shows the advice)"


def _notes(told: Sequence[Note], *, live: bool) -> Iterator[str]:
    for heading, own in notes.sections(told):
        yield from ("", heading)
        for note in own:
            said, rows = notes.parts(note, live=live)
            yield from row("-", brief(said), indent=4)
            for label, text in rows:
                yield from row(f"  {label}", brief(text), indent=_LABEL_WIDTH + 2)


def _ending(report: Report) -> Iterator[str]:
    yield from (note.text for note in report.notes if note.code == notes.OF_THE_READING)
    yield steps.who_was_told(report.decisions, receivers=report.has_receivers)
    yield _what_to_do(report) if report.live else _what_next(report)


def what_to_do(problems: Iterable[Standing[Decision] | Standing[Verdict]]) -> str:
    if any(each.is_due for each in problems):
        return FOLLOW_THE_ADVICE
    return "What to do: nothing for now. This should end by itself."


def _what_to_do(report: Report) -> str:
    readers = set(map(notes.reader, report.notes))
    if report.findings or report.contained:
        earlier = (Standing.of(each, report.history, report.time) for each in report.contained)
        return what_to_do([*(_standing(each, report) for each in report.findings), *earlier])
    if any(item.source != NOT_UNDERSTOOD for item in report.unread):
        return "What to do: follow the advice above, and then run this report again."
    if report.unread:
        return "What to do: read the error lines that the notes quote."
    if notes.Reader.ADMIN in readers or _has_untold_cores(report):
        return "What to do: nothing is urgent. Look into the points above when you have time."
    if notes.Reader.OWNER in readers:
        return "What to do: healer sees nothing to repair. Pass each note on to the jobs' owner."
    return "What to do: nothing."


def _has_untold_cores(report: Report) -> bool:
    """They are out of service by some fault, and not for long enough to make a finding."""
    out = report.cores.out_of_service if report.cores and report.live else {}
    told = any(finding.kind is Kind.OUT_OF_SERVICE for finding in report.findings)
    return not told and any(out.get(why) for why in _OUT_BY_A_FAULT)


def _what_next(report: Report) -> str:
    """For saved files."""
    if report.findings:
        return (
            "Follow the advice. These files show the past: to see whether the problem is still "
            "there, run `healer report` on the central manager."
        )
    further = "run `healer report` on the central manager, or give `healer diagnose` more logs."
    noted = {note.code for note in report.notes}
    if report.unread or NO_EVIDENCE in noted:
        return f"To learn more, {further}"
    if noted & {OWN_FAULT, "waiting-job", "foreign-caller"}:
        return f"Follow the advice in the notes. If that does not help, {further}"
    return f"These files call for no action. If you still see a problem, {further}"


def unread_rows(unread: Sequence[Unread]) -> Iterator[str]:
    """One row for all that have failed in the same way."""
    for why, alike in grouped(unread, lambda item: item.text).items():
        sources = ", or ".join(dict.fromkeys(source(item.source) for item in alike))
        yield from row("Missing", brief(f"healer could not read {sources}: {why}"))


def about_unread(report: Report) -> str:
    """`doctor` has nothing to add about a host that is known not to answer."""
    troubled = {each.subject.machine for each in report.findings if each.kind in _NO_ANSWER}
    silent = sorted({host_in(whose(item.source)) for item in report.unread})
    if troubled.issuperset(silent):
        return f"The likely reason is the problem on {some(silent)}."
    return TO_CHECK_ACCESS


def importance(finding: Finding) -> tuple[bool, int, bool, float, int]:
    """To sort by. What is proven comes first, then the gravest, then the largest loss. A schedd
    that is down holds no core, yet none of its jobs can run."""
    stops_a_queue = finding.subject.type == "schedd" and finding.kind in _DAEMON_IS_OUT
    size = len(finding.victims) + len(finding.affected)
    return finding.lead, -finding.severity.rank, not stops_a_queue, -finding.cores, -size


def urgency(finding: Finding) -> tuple[object, ...]:
    """To sort by, for a reader who works from the top. The jobs that a node has put on hold come
    after the faults themselves, and what ends by itself comes last."""
    is_effect = finding.kind is Kind.JOBS_HELD and finding.subject.type in ("startd", "site")
    return not steps.needs_a_person(finding), finding.lead, is_effect, importance(finding)


def core_counts(cores: Cores) -> list[tuple[str, float, str]]:
    """Each part's name, its size, and the words for it."""
    reasons = ", ".join(f"{figure(n)} {why}" for why, n in cores.out_of_service.items())
    out = "out of service" + (reasons and f" ({reasons})")
    return [
        ("working", cores.working, "working"),
        ("free", cores.free, "free (no idle job fits)"),
        ("waiting", cores.waiting, "in a normal wait"),
        ("stuck", cores.stuck, "stuck"),
        ("out", sum(cores.out_of_service.values()), out),
        *[("unjudged", cores.unjudged, "not checked")] * bool(cores.unjudged),
    ]


def cores_line(cores: Cores) -> str:
    parts = (f"{figure(count)} {words}" for _, count, words in core_counts(cores) if count)
    return f"{amount(cores.total, 'core')}: {', '.join(parts)}"


def problems(report: Report) -> str:
    """Such as "2 problems found, and 1 more suspected"; empty if there is none."""
    leads = sum(finding.lead for finding in report.findings)
    if proven := len(report.findings) - leads:
        return f"{amount(proven, 'problem')} found" + f", and {leads:,} more suspected" * (
            leads > 0
        )
    return f"{amount(leads, 'problem')} suspected" if leads else ""


def verdict(report: Report) -> str:
    found, noted = problems(report), {note.code for note in report.notes}
    own_fault = (
        "A user's jobs or commands fail. The cause seems to be the user's own, and not the pool. "
        "See the notes below."
    )
    if unread := what_is_unknown(report):
        if found and not report.is_blind:
            return f"{found}. There may be more, because {unread}."
        besides = f" {found}." if found else f" {own_fault}" * (OWN_FAULT in noted)
        return f"Unknown: healer cannot tell whether all is well, because {unread}.{besides}"
    if found:
        return f"{found}."
    if OWN_FAULT in noted:
        return own_fault
    if "waiting-job" in noted:
        return "A job is waiting to start. The notes below say why."
    if NO_EVIDENCE in noted:
        return "These files have no error, and nothing else that shows the state of the pool."
    if PASSED in noted:
        return "These files show a problem that seems to be over. See the notes below."
    if not report.live and "foreign-caller" in noted:
        return "HTCondor is not at fault: some other program has connected to it. See the notes."
    if not report.live and noted & {"usual", "evicted"}:
        return "No problem found: healthy pools log these messages too. The notes explain them."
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
    # A stored finding has no victims, and so no number. Of fenced jobs, one stands for many.
    if finding.scope or finding.victims or finding.kind is Kind.JOBS_FENCED:
        counts["job"] = len({(victim.schedd, victim.job) for victim in finding.victims})
    return +counts


def title(kind: str, subject: str, *, lead: bool) -> str:
    """Such as "black-hole (suspected) on node07"."""
    return f"{kind}{' (suspected)' * lead}" + f" on {subject}" * (UNNAMED not in subject)


def _places(findings: Sequence[Finding]) -> str:
    return some(list(dict.fromkeys(finding.subject.in_words for finding in findings)))


def _headline(alike: Sequence[Finding], report: Report) -> str:
    first, where = alike[0], _places(alike)
    said = problem(first.kind, first.cause, where, lead=first.lead)
    return said + f"  (incident {report.incident(first)})" * (report.live and len(alike) == 1)


def _extent(finding: Finding, report: Report) -> str:
    size = [amount(count, kind) for kind, count in census(finding).items()]
    if finding.cores:
        size.append(amount(finding.cores, "core"))
    # A saved line with no date is given the last time that the files show.
    seen = "First seen" if finding.since < report.time else "Seen at or before"
    began = f"Began {span(report.time - finding.since)} ago"
    when = began if report.live else f"{seen} {moment(finding.since)}"
    if finding.kind is Kind.JOBS_HELD and finding.victims:
        return f"{when}; it has affected {', '.join(size)} in all"
    return when + f"; affects {', '.join(size)}" * bool(size)


def _standing(finding: Finding, report: Report, *, everything: bool = False) -> Standing[Decision]:
    """What a mere report would only plan, an armed service is about to do."""
    incident, made = report.incident(finding), report.decisions_on(finding)
    if report.service_acts and not report.applied:
        made = [replace(e, reason=Reason.READY) if is_only_planned(e) else e for e in made]
    return Standing(finding, incident, made, report.history, report.time, everything)


def describe(finding: Finding, report: Report, *, everything: bool = False) -> Iterator[str]:
    standing = _standing(finding, report, everything=everything)
    incident, made = standing.incident, standing.made
    yield _headline([finding], report)
    yield from row("When", _extent(finding, report))
    yield from story(finding, everything=everything)
    yield from rows(standing.rows())
    yield from row("Advice", standing.advice())
    if finding.key not in report.history.incidents and steps.waits_for_approval(made):
        first = "`healer run-once`, which only records the problem, and then "
        yield from row("Next", steps.to_approve(made, incident, first))
    elif not report.applied and any(map(is_only_planned, made)):
        yield from row("Next", TO_APPLY)
    else:
        yield from row("Next", standing.next_step())


def rows(labelled: Iterable[tuple[str, str]]) -> Iterator[str]:
    """A label that repeats is left out."""
    last = ""
    for label, text in labelled:
        yield from row("" if label == last else label, text)
        last = label if text else last


def is_only_planned(decision: Decision | Verdict) -> bool:
    """With a text, it is the policy that is not armed, and --apply would not help."""
    return decision.reason is Reason.DRY_RUN and not decision.is_notice and not decision.text


def story(finding: Finding, *, everything: bool = False) -> Iterator[str]:
    """What is wrong, and how healer knows."""
    cause = "" if finding.cause == "unknown" else f" [{finding.cause}]"
    shorten = partial(brief, routes=finding.kind is Kind.BAD_ADDRESS)
    yield from row("Details", shorten(finding.summary) + cause)
    evidence = finding.evidence if everything else _adding_to(finding.summary, finding.evidence)
    yield from evidence_rows(evidence[:3], shorten)
    if more := len(evidence[3:]):
        yield from row("", f"({more:,} more in --format json)")
    if finding.symptoms:
        effects = [title(each.kind, each.subject.name, lead=False) for each in finding.symptoms]
        meanings = dict.fromkeys(meaning(each.kind, lead=False) for each in finding.symptoms[:3])
        signs = "Other signs" if len(meanings) > 1 else "Another sign"
        said = f"{signs} of the same problem: {' '.join(meanings)} [{some(effects)}]"
        yield from row("Also", said)


def _adding_to(summary: str, evidence: Sequence[Evidence]) -> Sequence[Evidence]:
    """Of the pieces that repeat the summary, one is enough to name a job or a log line."""
    echoes = [each for each in evidence if each.text.partition(" (the ")[0][-_ECHO:] in summary]
    example = next((each for each in echoes if each.source != "collector"), None)
    news = (each for each in evidence if each not in echoes or each is example)
    return [first for first, *_ in grouped(news, _gist).values()]


def _gist(item: Evidence) -> str:
    """The same for a schedd's lines that differ only in the job, its owner and its slot."""
    if item.source.startswith("schedd:") and item.text.startswith("job "):
        return _NAMES.sub("", item.text)
    return cited(item)


def evidence_rows(
    evidence: Iterable[Evidence], shorten: Callable[[str], str] = brief
) -> Iterator[str]:
    for index, item in enumerate(evidence):
        yield from row("" if index else "Evidence", shorten(cited(item)))


def cited(item: Evidence) -> str:
    return f"{item.source}: " + _REPEATS.sub(r" (\1 times)", item.text)


def action_rows(made: Iterable[D], now: float) -> Iterator[str]:
    for said in steps.sentences(made, now):
        yield from row("Action", said)
