"""`healer explain`: why this job waits, this slot is unused, or healer did what it did."""

import re

import click

from healer.cli import options
from healer.errors import BadInput
from healer.settings import Settings

# 12, 12.0, and a GlobalJobId such as submit01#12.0#1798200000.
_JOB = re.compile(r"(?:(?P<schedd>[^#]+)#)?(?P<cluster>\d{1,9})(?:\.(?P<proc>\d{1,9}))?(?:#\d+)?")
_INCIDENT = re.compile(r"i-[0-9a-f]+")


@click.command()
@click.argument("what", metavar="JOB_ID|SLOT|INCIDENT")
@click.option("--slot", default="", metavar="NAME", help="Try the job on this slot or machine.")
@click.option("--schedd", "-name", default="", metavar="NAME", help="The schedd that has the job.")
@options.common(for_anyone=True)
def explain(what: str, slot: str, schedd: str, settings: Settings, output_format: str) -> int:
    """Say why a job waits, a slot is unused, or healer did what it did."""
    job = _JOB.fullmatch(what)
    if not job and (slot or schedd):
        raise BadInput(f"--slot and --schedd go with a job's id, such as 12.0, not with {what}")
    if not (what + slot + schedd).isprintable() or not re.search(r"[^\d.\s-]|^\d+(\.\d+)?$", what):
        raise BadInput(
            f"{what!r} is not a job's id such as 12.0, a slot's name or an incident's id"
        )
    if _INCIDENT.fullmatch(what):
        from healer.cli import incident

        incident.show(settings, what, output_format)
        return 0

    from healer.explain import answer, ask

    inquiry = ask.Inquiry(settings)
    if job:
        job_id = (int(job["cluster"]), int(job["proc"] or 0))
        found = inquiry.about_job(job_id, schedd or job["schedd"] or "", slot)
    else:
        found = inquiry.about_slot(what)
    as_json = output_format == "json"
    click.echo(answer.as_json(found) if as_json else options.pasteable(answer.as_text(found)))
    return 3 if found.unread and found.outlook is answer.Outlook.UNKNOWN else 0
