"""`healer explain`: why this job waits, this slot is unused, or what happened and to whom."""

import re
from dataclasses import replace

import click

from healer.cli import options, past
from healer.errors import BadInput
from healer.explain import answer
from healer.model.words import DAY
from healer.settings import Settings

_INCIDENT = re.compile(r"i-[0-9a-f]+", re.IGNORECASE)
# 12, 12.0, and a GlobalJobId such as submit01#12.0#1798200000.
_JOB = re.compile(r"(?:(?P<schedd>[^#]+)#)?(?P<cluster>\d{1,9})(?:\.(?P<proc>\d{1,9}))?(?:#\d+)?")


@click.command()
@click.argument("what", metavar="[JOB_ID|SLOT|INCIDENT]", required=False)
@click.option("--slot", default="", metavar="NAME", help="Try the job on this slot or machine.")
@click.option("--schedd", "-name", default="", metavar="NAME", help="The schedd that has the job.")
@click.option("--user", metavar="NAME", help="List the incidents that affected this user's jobs.")
@click.option("--since", type=options.DURATION, help="The incidents this far back, such as 12h.")
@click.option("--all", "everything", is_flag=True, help="Show every incident, job and step.")
@options.common(for_anyone=True)
def explain(
    what: str | None,
    slot: str,
    schedd: str,
    user: str | None,
    since: float | None,
    everything: bool,
    settings: Settings,
    output_format: str,
) -> int:
    """Explain a job, a slot, an incident, or what happened lately.

    It says why a job waits, or why a slot is unused. With no argument, it lists the incidents of
    the last 24 hours. An incident is one problem, from when healer found it until it ended.
    """
    job = _JOB.fullmatch(what or "")
    if not job and (slot or schedd):
        other = f", not with {what}" if what else ""
        raise BadInput(f"--slot and --schedd go with a job's id, such as 12.0{other}")
    if what is None:
        if user is None:
            past.lately(
                settings, DAY if since is None else since, output_format, everything=everything
            )
        elif user.strip():
            past.of_user(settings, user.strip(), since, output_format, everything=everything)
        else:
            raise BadInput("--user needs a name, such as ann or ann@example.org")
        return 0
    if user is not None or since is not None:
        raise BadInput(f"--user and --since do not go with {what}. Give one or the other")
    if not (what + slot + schedd).isprintable() or not re.search(r"[^\d.\s-]|^\d+(\.\d+)?$", what):
        raise BadInput(
            f"{what!r} is not a job's id such as 12.0, a slot's name or an incident's id. Give one "
            "of those"
        )
    if _INCIDENT.fullmatch(what):
        from healer.cli import incident

        incident.show(settings, what.lower(), output_format, everything=everything)
        return 0

    if job:
        job_id = (int(job["cluster"]), int(job["proc"] or 0))
        found = _about_job(settings, job_id, schedd or job["schedd"] or "", slot)
    else:
        found = _about_slot(settings, what)
    as_json = output_format == "json"
    click.echo(answer.as_json(found) if as_json else options.pasteable(answer.as_text(found)))
    return 3 if found.unread and found.outlook is answer.Outlook.UNKNOWN else 0


def _about_slot(settings: Settings, name: str) -> answer.Explanation:
    from healer.explain.ask import Inquiry

    try:
        return past.with_nodes_past(settings, Inquiry(settings).about_slot(name))
    except BadInput:
        if recorded := past.of_a_lost_node(settings, name):
            return recorded
        raise


def _about_job(
    settings: Settings, job_id: tuple[int, int], schedd: str, slot: str
) -> answer.Explanation:
    """What its schedd says now, and what healer has on record."""
    from healer.explain.ask import Inquiry, NoSuchJob

    record = past.JobRecord(settings, job_id)
    try:
        found = Inquiry(settings).about_job(job_id, schedd, slot)
    except NoSuchJob:
        if recorded := record.alone(schedd):
            return recorded
        raise
    if found.verdict == "unreadable" and (recorded := record.alone(schedd)):
        return replace(recorded, unread=found.unread)
    return record.added_to(found)
