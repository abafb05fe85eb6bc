"""`healer diagnose`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from healer.cli import options
from healer.config import policies as policy_files
from healer.cycle import examine
from healer.observe.saved import read_saved
from healer.settings import Settings

_LONG_RUN = 4 << 20  # bytes


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.common("html", for_anyone=True)
@options.everything
def diagnose(settings: Settings, output_format: str, everything: bool, paths: list[str]) -> int:
    """Find what is stuck in saved logs, ads, a mail or a bundle. Needs no pool.

    A PATH is a file, a folder or - for standard input. Exits 1 with a finding, 2 if a PATH
    holds no HTCondor output, and 3 if a job could not be judged or an error was not understood.
    """
    policies = policy_files.load(settings).policies
    with _progress() as progress:
        snapshot = read_saved(paths, progress, settings.timeout, settings.catalogue)
    return options.emit(examine(snapshot, policies), output_format, everything=everything)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", visible=False)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, visible=total > _LONG_RUN
        )
