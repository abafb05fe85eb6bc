"""The options that commands share, and the way out for their results."""

import functools
import gc
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from healer import settings as settings_file
from healer.config.values import choice, duration
from healer.model.report import Report
from healer.present import commands, json, text

_PATH = click.Path(path_type=Path)
_SETTINGS = ("pool", "policies", "state_dir", "fetch_logs")

Command = Callable[..., Any]

_in_use: dict[str, str] = {}  # the options that a command which healer suggests must repeat

fetch_logs = click.option(
    "--fetch-logs/--no-fetch-logs",
    default=None,
    help="Fetch the logs of daemons that seem to have a problem. By default, healer does so "
    "where it is allowed to.",
)
everything = click.option("--all", "everything", is_flag=True, help="Show every problem and note.")


def common(*formats: str, for_anyone: bool = False) -> Callable[[Command], Command]:
    """The command gets `settings` and `output_format`; `formats` are those beside text and json."""

    def decorate(command: Command) -> Command:
        @click.option("--pool", "-pool", metavar="HOST[:PORT]", help="The pool's collector.")
        @click.option("--config", type=_PATH, metavar="FILE", help="The settings file.")
        @click.option(
            "--policies", type=_PATH, metavar="DIR", help="The folder with your policy files."
        )
        @click.option(
            "--state-dir", type=_PATH, metavar="DIR", help="The folder of healer's records."
        )
        @click.option(
            "--format",
            "output_format",
            type=click.Choice(["text", "json", *formats], case_sensitive=False),
            default="text",
            help="The form of the output.",
        )
        @functools.wraps(command)
        def with_settings(config: Path | None, **arguments: Any) -> Any:
            gc.freeze()  # what the imports made is never garbage, and is shared with each fork
            given = {name: arguments.pop(name, None) for name in _SETTINGS}
            load = functools.partial(settings_file.load, config, for_anyone=for_anyone, **given)
            click.get_current_context().obj = load
            _in_use.clear()
            _in_use.update(_as_typed({"config": config, **given}))
            return command(settings=load(), **arguments)

        return with_settings

    return decorate


def _as_typed(given: dict[str, Any]) -> dict[str, str]:
    """Paths are made absolute, so that a command also works from another folder."""
    return {
        f"--{name.replace('_', '-')}": str(value.absolute()) if isinstance(value, Path) else value
        for name, value in given.items()
        if value and name != "fetch_logs"
    }


def pasteable(said: str) -> str:
    """Text whose commands are about this command line's pool, settings and state."""
    return commands.completed(said, _in_use)


def chosen_mode(apply: bool, dry_run: bool) -> str | None:
    if apply and dry_run:
        raise click.UsageError("give --apply or --dry-run, not both")
    return "apply" if apply else "dry-run" if dry_run else None


def settings_loader() -> Callable[[], settings_file.Settings]:
    """Reads the settings anew, with this command line's options."""
    load: Callable[[], settings_file.Settings] = click.get_current_context().obj
    return load


class Parsed(click.ParamType[Any]):
    """An option that is written as loosely as the same value in a policy file."""

    def __init__(self, name: str, parse: Callable[[Any], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = Parsed("duration", duration)


def one_of(valid: Iterable[str]) -> Parsed:
    return Parsed("name", functools.partial(choice, valid))


def emit(report: Report, output_format: str, *, everything: bool = False) -> int:
    """Print a report. Returns the exit code of `report` and `diagnose`."""
    if output_format == "html":
        from healer.present import html

        click.echo(html.render(report, pasteable))
    elif output_format == "json":
        click.echo(json.render(report))
    else:
        click.echo(pasteable(text.render(report, everything=everything)))
    return 1 if report.findings else 3 if report.unread else 0


def answer(output_format: str, document: dict[str, Any], lines: list[str]) -> None:
    """Print any other result."""
    if output_format == "json":
        click.echo(json.dumps({"schema": json.SCHEMA, **document}))
    else:
        click.echo(pasteable(text.safe(lines)))
