"""A pass as Prometheus metrics. Labels come from fixed lists, so a large pool adds no series."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from healer.model.decisions import APPROVABLE, Outcome
from healer.model.findings import Kind, Severity
from healer.model.policies import NOTIFY
from healer.model.repairs import UNDER_WAY
from healer.model.report import Report

_SOURCES = ("collector", "schedd", "startd", "log", "jobs", "host")
_RESULTS = ("complete", "partial", "failed")


@dataclass
class Tally:
    """What outlasts a pass. It is kept in the state, so that `run-once` counts on too."""

    last_pass: float = 0
    last_complete_pass: float = 0
    passes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_RESULTS, 0))
    actions: dict[str, int] = field(default_factory=dict)  # by "action outcome"

    def add(self, report: Report | None) -> None:
        """Count a pass; None is one that failed."""
        if report is None:
            self.passes["failed"] += 1
            return
        self.passes["partial" if report.unread else "complete"] += 1
        self.last_pass = report.time
        if not report.unread:
            self.last_complete_pass = report.time
        for decision in report.decisions:
            if decision.action:
                self.expect(decision.action)
            if (key := f"{decision.action} {decision.outcome}") in self.actions:
                self.actions[key] += 1

    def expect(self, action: str) -> None:
        """Start an action's series at zero, so that Prometheus sees their first increase."""
        if action != NOTIFY:
            for outcome in (Outcome.ACTED, Outcome.FAILED):
                self.actions.setdefault(f"{action} {outcome}", 0)


@dataclass(frozen=True)
class Metrics:
    tally: Tally
    report: Report | None  # None until a pass has run, and after one that failed
    backlog: int = 0
    reloaded: bool = True
    dropped: int = 0

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        tally = self.tally
        yield _gauge(
            "last_pass_timestamp_seconds",
            "When the last pass that ran to its end began.",
            tally.last_pass,
        )
        yield _gauge(
            "last_complete_pass_timestamp_seconds",
            "When a pass last read every source.",
            tally.last_complete_pass,
        )
        yield _counter("passes", "Passes, by result.", "result", tally.passes)
        yield _counter("actions", "Commands, by outcome.", "action outcome", tally.actions)
        yield _gauge("undelivered_notices", "Notices that a receiver still lacks.", self.backlog)
        yield CounterMetricFamily(
            "healer_dropped_notices", "Notices that a receiver will never get.", self.dropped
        )
        yield _gauge("last_reload_successful", "0 while old settings stay in use.", self.reloaded)
        if self.report:
            yield from _of_healer(self.report)
            # What could not be read is absent, never zero.
            if all(unread.source != "collector" for unread in self.report.unread):
                yield from _of_pool(self.report)


def _of_healer(report: Report) -> Iterator[Metric]:
    history = report.history
    yield _gauge("applying", "1 when decisions are carried out, 0 in a dry run.", report.applied)
    yield _gauge("paused", "1 while a person has paused all actions.", bool(history.pause))
    yield _gauge(
        "standby",
        "1 under condor_had, unless this host is the undoubted leader.",
        any(note.code == "standby" for note in report.notes),
    )
    if report.token_expires:
        text = "When healer's token expires. Absent if it never does."
        yield _gauge("token_expiry_timestamp_seconds", text, report.token_expires)
    unread = Counter(dict.fromkeys(_SOURCES, 0))
    for each in report.unread:
        # "collector" alone means that none could be read.
        unread[each.source.replace("collector:", "one-collector:", 1).partition(":")[0]] += 1
    yield _gauges(
        "unread_sources",
        "Sources that the last pass could not read. collector: the pool cannot be seen. "
        "one-collector: another still answers. host: this host reaches no other.",
        "source",
        unread,
    )
    incidents = Counter(dict.fromkeys(map(str, Kind), 0))
    incidents.update(incident.finding.kind for incident in history.incidents.values())
    yield _gauges("open_incidents", "Incidents that have not been seen to end.", "kind", incidents)
    yield _gauge(
        "quarantined_nodes",
        "Nodes that healer keeps from starting jobs.",
        len(history.closures),
    )
    yield _gauge("fences", "Fences that are in force.", len(history.fences))
    stages = Counter(dict.fromkeys(map(str, UNDER_WAY), 0))
    stages.update(repair.stage for repair in history.repairs if repair.stage in UNDER_WAY)
    yield _gauges("repairs", "Repairs that are under way.", "stage", stages)


def _of_pool(report: Report) -> Iterator[Metric]:
    findings = Counter(dict.fromkeys(map(str, Kind), 0))
    findings.update(finding.kind for finding in report.findings)
    yield _gauges("findings", "Findings of the last pass.", "kind", findings)
    graded = Counter(dict.fromkeys(map(str, Severity), 0))
    graded.update(finding.severity for finding in report.findings)
    yield _gauges("findings_by_severity", "The same, by severity.", "severity", graded)
    waiting = {each.finding.key for each in report.decisions if each.reason in APPROVABLE}
    yield _gauge("waiting_for_approval", "Incidents that wait for approval.", len(waiting))
    proven = (each for found in report.findings if not found.lead for each in found.with_symptoms)
    jobs = {(victim.schedd, victim.job) for found in proven for victim in found.victims}
    yield _gauge("jobs_hit", "Jobs that the faults of the last pass have hit.", len(jobs))
    decisions = Counter(
        f"{decision.action or 'none'} {decision.outcome} {decision.reason}"
        for decision in report.decisions
    )
    yield _gauges(
        "decisions",
        "The last pass's steps, one for each target.",
        "action outcome reason",
        decisions,
    )
    if cores := report.cores:
        yield _gauges("cores", "The pool's cores; the states add up.", "state", cores.by_state)
        yield _gauges(
            "out_of_service_cores", "Cores that take no job.", "reason", cores.out_of_service
        )


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"healer_{name}", text, value)


def _gauges(name: str, text: str, labels: str, values: Mapping[str, float]) -> Metric:
    return _family(GaugeMetricFamily, name, text, labels, values)


def _counter(name: str, text: str, labels: str, values: Mapping[str, float]) -> Metric:
    return _family(CounterMetricFamily, name, text, labels, values)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    text: str,
    labels: str,
    values: Mapping[str, float],
) -> Metric:
    """`labels` and each key of `values` are words, separated by spaces."""
    family = kind(f"healer_{name}", text, labels=labels.split())
    for key, value in sorted(values.items()):
        family.add_metric(key.split(" ", labels.count(" ")), value)
    return family
