"""`healer run`."""

import click

from healer.cli import options
from healer.model.report import Report
from healer.present.json import render
from healer.service import Service
from healer.settings import Settings
from healer.site import Site


@click.command()
@options.common()
@options.fetch_logs
@click.option("--apply", is_flag=True, help="Carry the decisions out, whatever `mode` says.")
@click.option("--dry-run", is_flag=True, help="Only record them, whatever `mode` says.")
def run(settings: Settings, output_format: str, apply: bool, dry_run: bool) -> None:
    """Make a pass every `interval`, as a service. The setting `mode` says whether it acts.

    SIGHUP reloads settings and policies. With --format json, each pass prints its report on one
    line.
    """
    forced = {"mode": mode} if (mode := options.chosen_mode(apply, dry_run)) else {}
    load = options.settings_loader()

    def show(report: Report) -> None:
        if output_format == "json":
            click.echo(render(report, indent=None))

    site = Site.open(settings.model_copy(update=forced), writable=True)
    Service(site, lambda: load().model_copy(update=forced), show, options.pasteable).run()
