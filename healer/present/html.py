"""A report as one page to mail to a colleague: no script, and nothing fetched from anywhere."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from healer.analysis.recurrence import in_order
from healer.model.ad import host_in
from healer.model.findings import Finding, Note
from healer.model.report import Report
from healer.model.secrets import redact
from healer.model.words import amount, figure, printable, span
from healer.present import steps
from healer.present.glossary import meaning
from healer.present.text import (
    census,
    core_counts,
    importance,
    moment,
    problems,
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
    environment.globals |= {"meaning": meaning, "steps_in_words": steps}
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
            verdict=_verdict(report),
            cores=core_counts(report.cores) if report.cores and report.cores.total else [],
            groups=[(found[:_TOLD_IN_FULL], found[_TOLD_IN_FULL:]) for found in groups.values()],
            notes=_by_code(report.notes),
            timeline=lambda finding: _timeline(report, finding),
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
    if found := problems(report):
        return "warn" if all(finding.lead for finding in report.findings) else "bad", found
    if report.unread:
        return "warn", f"No verdict: {what_is_unknown(report)}"
    return "good", verdict(report).removesuffix(".")


def _timeline(report: Report, finding: Finding) -> Timeline:
    events = chain(finding.timeline, *(symptom.timeline for symptom in finding.symptoms[:3]))
    incident = report.incident(finding)
    attempts = [attempt for attempt in report.history.attempts if attempt.incident == incident]
    return Timeline(in_order(events), attempts)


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
