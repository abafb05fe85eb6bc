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
@click.option("--apply", is_flag=True, help="Act, whatever the setting `mode` says.")
@click.option("--dry-run", is_flag=True, help="Change nothing, whatever the setting `mode` says.")
def run(settings: Settings, output_format: str, apply: bool, dry_run: bool) -> None:
    """Watch the pool all the time, as a service.

    It looks at the pool every `interval`, and acts only if the setting `mode` is "apply". SIGHUP
    reloads the settings and policies. With --format json, it prints each report on one line.
    """
    forced = {"mode": mode} if (mode := options.chosen_mode(apply, dry_run)) else {}
    load = options.settings_loader()

    def show(report: Report) -> None:
        if output_format == "json":
            click.echo(render(report, indent=None))

    site = Site.open(settings.model_copy(update=forced), writable=True)
    Service(site, lambda: load().model_copy(update=forced), show, options.pasteable).run()
