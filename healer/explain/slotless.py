"""Idle jobs that take no slot: the schedd starts them itself, or hands them to another daemon."""

from dataclasses import replace
from pathlib import PurePosixPath
from shlex import quote
from typing import Any

from healer.analysis.directory import explain_command
from healer.explain import clauses
from healer.explain.answer import Explanation, Outlook
from healer.expressions import quote as literal
from healer.matching.ads import Side, truth
from healer.matching.blame import Clause, Pair, blame
from healer.model.ad import Ad
from healer.model.findings import Evidence
from healer.model.jobs import IS_RUNNING, Universe
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, stamp

ATTRIBUTES = (
    *("NumJobCoolDowns", "ExitSignal", "Cmd", "Iwd", "Err", "UserLog", "RoutedToJobId"),
    *("GridResource", "GridJobStatus", "GridResourceUnavailableTime"),
)
_STARTS = {Universe.SCHEDULER: "Scheduler", Universe.LOCAL: "Local"}
_PER_OWNER = "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"


def runs_on_schedd(job: Ad) -> bool:
    return job.count("JobUniverse") in _STARTS


def refusal(job: Any, schedd: Any) -> Evidence | None:
    """The clause for which a schedd does not start its own job. Both are ClassAds."""
    pair, universe = Pair(job, schedd), _STARTS[job["JobUniverse"]]
    for clause in blame(pair, Clause(Side.SLOT, Side.SLOT, (), f"MY.Start{universe}Universe")):
        said = clauses.evidence(pair, clause, "schedd")
        return replace(said, source=f"the schedd's START_{universe.upper()}_UNIVERSE")
    for clause in blame(pair, Clause(Side.JOB, Side.JOB, (), "MY.Requirements")):
        # A schedd does not advertise its memory, disk and platform, so those are undefined here.
        if truth(pair.value(clause.text, clause.side)) is False:
            return replace(clauses.evidence(pair, clause, "schedd"), source="its Requirements")
    return None


def probes(job: Ad, schedd: Ad) -> tuple[Probe, ...]:
    """The cap on one user's DAGs, and those that run."""
    if job.count("JobUniverse") != Universe.SCHEDULER:
        return ()
    own = f"JobUniverse == {Universe.SCHEDULER} && User == {literal(job.text('User'))}"
    running = Probe(Ask.JOBS, schedd.address, f"{IS_RUNNING} && {own}")
    return Probe(Ask.KNOBS, schedd.address, names=(_PER_OWNER,)), running


def detailed(
    answer: Explanation, job: Ad, schedd: Ad, snapshot: Snapshot, refused: Evidence | None
) -> Explanation:
    """The verdict of the gates, with what only this job's whole ad shows."""

    def because(text: str, remedy: str, outlook: Outlook = answer.outlook) -> Explanation:
        summary = f"Job {job.job_id} waits because {text}."
        return replace(answer, summary=summary, remedy=remedy, outlook=outlook)

    if answer.verdict == "cool-down":
        times = amount(job.count("NumJobCoolDowns") or 1, "time")
        seen = Evidence(f"schedd:{schedd.label}", f"the schedd has delayed its restart {times}")
        remedy = f"{_where_to_read(job, schedd)} {answer.remedy}"
        return replace(answer, remedy=remedy, evidence=(*answer.evidence, seen))
    if answer.verdict != "not-matched":
        return answer
    if routed := routed_as(job, schedd):
        return because(*routed)
    if job.count("JobUniverse") == Universe.GRID:
        return because(*_at_its_site(job))
    if not runs_on_schedd(job):
        return answer
    if refused:
        text = f"the schedd, which runs it itself, does not start it: in {refused.source}, "
        return because(text + refused.text, "It starts when that is true.")
    if cap := _reached_cap(job, schedd, snapshot):
        text = f"{job.text('User')} runs as many DAGs as {_PER_OWNER} = {cap} allows"
        return because(text, "It starts when one of those ends, or when that knob is raised.")
    if job.flag("ExitBySignal"):
        text = f"signal {job.count('ExitSignal'):.0f} ended it, and the schedd starts it again"
        return because(text, _where_to_read(job, schedd), Outlook.SOON)
    return answer


def routed_as(job: Ad, schedd: Ad) -> tuple[str, str] | None:
    """What became of a job that the Job Router has taken, and where to look."""
    if job.text("Managed") != "External" or not (copy := job.text("RoutedToJobId")):
        return None
    command = explain_command(quote(copy), schedd.label)
    remedy = f"Ask about the copy, in this schedd unless the route names another: {command}."
    return f"the Job Router has handed it on as job {copy}", remedy


def _at_its_site(job: Ad) -> tuple[str, str]:
    site = job.text("GridResource")
    if since := job.count("GridResourceUnavailableTime"):
        text = f"its grid resource, {site}, has been down since {stamp(since)}"
        return text, "The GridmanagerLog says how it fails. The job goes on when it is back."
    if status := job.text("GridJobStatus"):
        return f"it is {status} at its grid resource, {site}", "Ask that site why."
    return f"the gridmanager has not yet sent it to {site}", "Read the GridmanagerLog."


def _reached_cap(job: Ad, schedd: Ad, snapshot: Snapshot) -> str:
    if not (asked := probes(job, schedd)):
        return ""
    cap, running = snapshot.record(asked[0]).text(_PER_OWNER), snapshot.answer(asked[1])
    return cap if cap.isdecimal() and running is not None and len(running) >= int(cap) else ""


def _where_to_read(job: Ad, schedd: Ad) -> str:
    is_dagman = job.text("Cmd").endswith("condor_dagman")
    file = job.text("UserLog").removesuffix(".log") + ".out" if is_dagman else job.text("Err")
    if file in ("", ".out", "/dev/null"):
        return f"The SchedLog on {schedd.machine} says how it ended."
    return f"Read {PurePosixPath(job.text('Iwd'), file)} on {schedd.machine} for why it fails."
