"""A report as one page to mail to a colleague: no script, and nothing fetched from anywhere."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from healer.analysis.recurrence import in_order
from healer.model.ad import host_in
from healer.model.decisions import Decision, Reason
from healer.model.findings import Finding, Note
from healer.model.report import Cores, Report
from healer.model.secrets import redact
from healer.model.words import amount, figure, printable, span
from healer.present.glossary import meaning, purpose
from healer.present.json import by_result
from healer.present.text import (
    also_against,
    census,
    importance,
    moment,
    notice,
    verdict,
    what_is_unknown,
)
from healer.present.timeline import Timeline

_TOLD_IN_FULL = 5  # findings of one kind and cause; the others are listed


def render(report: Report, pasteable: Callable[[str], str] = str) -> str:
    return fill("report.html", report, pasteable)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_harmless,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"amount": amount, "figure": figure, "span": span, "moment": moment}
    environment.filters["word"] = shlex.quote
    environment.globals |= {"meaning": meaning, "purpose": purpose}
    return environment


def fill(template: str, report: Report, pasteable: Callable[[str], str], **more: object) -> str:
    """`template` is report.html, or one that extends it."""
    groups = defaultdict(list)
    for finding in sorted(report.findings, key=importance):
        groups[finding.kind, finding.cause].append(finding)
    return (
        _environment()
        .get_template(template)
        .render(
            **more,
            report=report,
            pasteable=pasteable,
            notice=partial(notice, receivers=report.has_receivers),
            verdict=_verdict(report),
            cores=list(_parts(report.cores)) if report.cores and report.cores.total else [],
            groups=[(found[:_TOLD_IN_FULL], found[_TOLD_IN_FULL:]) for found in groups.values()],
            notes=_by_code(report.notes),
            timeline=lambda finding: _timeline(report, finding),
            also_against=also_against,
            decisions=lambda finding: _alike(report.decisions_on(finding)),
            census=_census,
        )
    )


def _harmless(value: object) -> object:
    """Every value passes through here, so no part of the template can forget to."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(redact(str(value))) if is_text else value


def _verdict(report: Report) -> tuple[str, str]:
    """A tone and a sentence."""
    if report.is_blind:
        return "warn", f"No verdict: {what_is_unknown(report)}"
    leads = sum(finding.lead for finding in report.findings)
    if faults := len(report.findings) - leads:
        more = f", and {amount(leads, 'lead')} to follow" if leads else ""
        return "bad", f"{amount(faults, 'fault')} found{more}"
    if leads:
        return "warn", f"{amount(leads, 'lead')} to follow"
    if report.unread:
        return "warn", f"No verdict: {what_is_unknown(report)}"
    return "good", verdict(report).removesuffix(".")


def _parts(cores: Cores) -> Iterator[tuple[str, float, str]]:
    reasons = ", ".join(f"{figure(n)} {why}" for why, n in cores.out_of_service.items())
    yield "working", cores.working, "working"
    yield "free", cores.free, "free, nothing fits"
    yield "waiting", cores.waiting, "waiting legitimately"
    yield "stuck", cores.stuck, "stuck"
    if cores.unjudged:
        yield "unjudged", cores.unjudged, "not judged"
    yield "out", sum(cores.out_of_service.values()), "out of service" + (reasons and f": {reasons}")


def _timeline(report: Report, finding: Finding) -> Timeline:
    events = chain(finding.timeline, *(symptom.timeline for symptom in finding.symptoms[:3]))
    incident = report.incident(finding)
    attempts = [attempt for attempt in report.history.attempts if attempt.incident == incident]
    return Timeline(in_order(events), attempts)


def _alike(decisions: Sequence[Decision]) -> list[list[Decision]]:
    return by_result(d for d in decisions if d.reason is not Reason.NOT_APPLICABLE)


def _by_code(notes: Sequence[Note]) -> dict[str, list[Note]]:
    groups = defaultdict(list)
    for note in notes:
        groups[note.code].append(note)
    return groups


def _census(finding: Finding) -> str:
    """5,000 slots on 625 machines, 1 schedd."""
    counts = census(finding)
    machines = {host_in(p.name) for p in finding.affected if p.type == "slot"}
    where = {"slot": f" on {amount(len(machines), 'machine')}" if len(machines) > 1 else ""}
    parts = [amount(count, kind) + where.get(kind, "") for kind, count in counts.items()]
    uncounted = "job" not in counts and any(party.type == "job" for party in finding.affected)
    return ", ".join([*parts, *["some of the jobs"] * uncounted])
