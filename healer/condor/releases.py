"""Which held jobs may be released, and releasing them. Call from a worker.

healer is a queue superuser, so the schedd would let it pass limits that bind everybody else. They
are kept here instead. The site's expressions are evaluated by the schedd, as part of a constraint.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from healer import expressions
from healer.condor import attempts
from healer.condor.bindings import explained, htcondor, location, read
from healer.matching import job_ads
from healer.model.ad import Ad
from healer.model.jobs import JobStatus

_BY_A_PERSON = 1  # the hold code of condor_hold
_REMOVAL_NOTICE = 300  # seconds: longer than a pass and the schedd's PERIODIC_EXPR_INTERVAL
# A shadow can write the node's hold code over that of condor_hold, but the count stays. Only a
# release sets LastHoldReasonCode.
_NO_HOLD_OF_A_PERSON_STANDS = (
    f"(NumHoldsByReason.UserRequest ?: 0) <= int(LastHoldReasonCode =?= {_BY_A_PERSON})"
)
# A job has its second try left. Or its owner has asked for retries, which a hold does not get.
_MAY_RUN_AGAIN = (
    "(HealerSecondTry =?= true && (NumJobStarts ?: 0) <= 1"
    " || (NumJobStarts <= JobMaxRetries && (ExitCode =?= 0 || !OnExitRemove)"
    " && HealerSecondTry =!= false && HealerOptOut =!= true) =?= true)"
)


@dataclass(frozen=True)
class _Site:
    """A schedd's own rules for held jobs."""

    most_releases: int  # below 0: any number
    removals: tuple[str, ...]  # SYSTEM_PERIODIC_REMOVE, and its named kin
    second_try: bool

    def allows(self) -> str:
        """A constraint: the site lets the job be released, and would not remove it for that."""
        if_idle = self._removes(JobStatus=f"{JobStatus.IDLE}", EnteredCurrentStatus="time()")
        clauses = [
            _NO_HOLD_OF_A_PERSON_STANDS,
            "JobMaterializePaused =!= 1",  # condor_hold on a cluster that is still being made
            "RoutedFromJobId =?= undefined",  # a CE removes a job that goes back to idle
            f"!{if_idle}",
            *[f"(NumHolds ?: 0) <= {self.most_releases}"] * (self.most_releases >= 0),
        ]
        return " && ".join(clauses)

    def removes_soon(self) -> str:
        return self._removes(EnteredCurrentStatus=f"(EnteredCurrentStatus - {_REMOVAL_NOTICE})")

    def _removes(self, **changes: str) -> str:
        """A constraint: the site would remove the job if its ad had these values."""
        values = {name.lower(): value for name, value in changes.items()}
        names = re.compile(rf"(?i)({expressions.STRING})|(?<![\w.])(?:MY\.)?({'|'.join(values)})\b")
        rules = (
            names.sub(lambda it: it[1] or values[it[2].lower()], rule) for rule in self.removals
        )
        return f"({' || '.join(f'(({rule}) && true) =?= true' for rule in rules) or 'false'})"


def releasable(schedd: str, constraint: str, limit: int) -> list[Ad]:
    """The jobs that meet a constraint, and that neither their site nor their owner wants held.

    Those that may run again come first, and bear `MayRunTwice`. Of them, those that
    the site is about to remove also bear `RemovedSoon`.
    """
    site = _site(schedd)
    allowed = _allowed(schedd, site, constraint, limit)
    if not site.second_try:
        return attempts.queued(schedd, allowed, limit)
    twice, soon = _MAY_RUN_AGAIN, site.removes_soon()
    groups: dict[str, dict[str, bool]] = {
        f"{twice} && {soon}": {"MayRunTwice": True, "RemovedSoon": True},
        f"{twice} && !{soon}": {"MayRunTwice": True},
        f"!({twice})": {},
    }
    return [
        Ad(job, **marks)
        for group, marks in groups.items()
        for job in attempts.queued(schedd, f"{allowed} && {group}", limit)
    ][:limit]


def release(schedd: str, constraint: str, limit: int, reason: str) -> bool:
    """Release what `releasable` would give now. True if the schedd denied it.

    The constraint must not select more than `limit` jobs.
    """
    jobs = expressions.parse(_allowed(schedd, _site(schedd), constraint, limit))
    # The bindings drop a reason that comes without a code.
    counts = explained(lambda: _daemon(schedd).act(htcondor().JobAction.Release, jobs, (reason, 0)))
    return not counts or (counts["TotalPermissionDenied"] > 0 and not counts["TotalSuccess"])


def _allowed(schedd: str, site: _Site, constraint: str, limit: int) -> str:
    """Leaves out each cluster in which a person has held a job.

    Its owner is looking into that cluster, and may have meant all of it.
    """
    unwanted: set[int] = set()
    while True:
        allowed = f"({constraint}) && {site.allows()} && !{_in_clusters(unwanted)}"
        clusters = {int(job.count("ClusterId")) for job in attempts.queued(schedd, allowed, limit)}
        if not (held := _held_by_a_person(schedd, clusters) - unwanted):
            return allowed
        unwanted |= held


def _held_by_a_person(schedd: str, clusters: set[int]) -> set[int]:
    if not clusters:
        return set()
    held = f"JobStatus == {JobStatus.HELD} && HoldReasonCode == {_BY_A_PERSON}"
    by, opts = ["JobStatus", "HoldReasonCode", "ClusterId"], htcondor().QueryOpt.GroupBy
    constraint = f"{held} && {_in_clusters(clusters)}"
    groups = read(lambda: _daemon(schedd).query(constraint, by, opts=opts))
    return {int(job_ads.plain(group, ("ClusterId",)).count("ClusterId")) for group in groups}


def _in_clusters(clusters: Iterable[int]) -> str:
    return f"member(ClusterId, {{{', '.join(map(str, sorted(clusters)))}}})"


def _site(schedd: str) -> _Site:
    def knobs() -> _Site:
        running = htcondor().RemoteParam(location(schedd))
        spelling = {name.upper(): name for name in running}

        def knob(name: str) -> str:
            value = str(running[spelling[name.upper()]]) if name.upper() in spelling else ""
            return "" if value == "Not defined" else value.strip()

        names = knob("SYSTEM_PERIODIC_REMOVE_NAMES").replace(",", " ").split()
        rules = (knob(f"SYSTEM_PERIODIC_REMOVE{end}") for end in ("", *(f"_{n}" for n in names)))
        return _Site(
            expressions.whole_number(knob("SYSTEM_MAX_RELEASES") or "-1"),
            tuple(filter(_parses, rules)),
            knob("HEALER_SECOND_TRY").lower() in ("true", "yes", "1"),
        )

    return read(knobs)


def _parses(rule: str) -> bool:
    """The schedd ignores a rule that does not."""
    try:
        return bool(rule) and expressions.parse(rule) is not None
    except ValueError:
        return False


def _daemon(address: str) -> Any:
    return htcondor().Schedd(location(address))
