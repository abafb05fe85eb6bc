"""`healer report` and `healer run-once`."""

from dataclasses import replace

import click

from healer import outlets
from healer.cli import options
from healer.cycle import Mode, run_pass
from healer.model.decisions import Outcome, Reason
from healer.settings import Settings
from healer.site import Site
from healer.store import passes


@click.command()
@options.common("html")
@options.fetch_logs
@options.everything
def report(settings: Settings, output_format: str, everything: bool) -> int:
    """Show what is wrong in the pool now, and what to do.

    It changes nothing.

    Exits 0 if nothing is stuck, 1 if it finds a problem, and 3 if something could not be read.
    """
    found = run_pass(Site.open(settings, writable=False), Mode.REPORT)
    found = replace(
        found,
        has_receivers=outlets.has_receivers(settings),
        service_acts=passes.is_acting(settings.state_dir),
    )
    return options.emit(found, output_format, everything=everything)


@click.command("run-once")
@options.common()
@options.fetch_logs
@options.everything
@click.option("--apply", is_flag=True, help="Act on what is found.")
@click.option("--dry-run", is_flag=True, help="Change nothing. This is the default.")
def run_once(
    settings: Settings, output_format: str, everything: bool, apply: bool, dry_run: bool
) -> int:
    """Look at the pool once, and record what is found.

    It acts only with --apply.

    Exits 1 if an action failed, and 3 if something could not be read or another healer is acting.
    """
    mode = Mode.APPLY if options.chosen_mode(apply, dry_run) == "apply" else Mode.DRY_RUN
    site = Site.open(settings, writable=True)
    found = replace(run_pass(site, mode), has_receivers=outlets.has_receivers(settings))
    options.emit(found, output_format, everything=everything)
    if all(unread.source != "state" for unread in found.unread):  # or the acting healer does it
        from healer.outlets.publisher import publish_once

        publish_once(site.store, settings, found, options.pasteable)
    if any(decision.outcome is Outcome.FAILED for decision in found.decisions):
        return 1
    unseen = any(decision.reason is Reason.NO_RECHECK for decision in found.decisions)
    return 3 if found.unread or unseen else 0
