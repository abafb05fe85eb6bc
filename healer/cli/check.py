"""`healer check`: the last recorded pass, for Nagios, Icinga and their kind. It asks no daemon."""

import time
from typing import Any

import click

from healer.cli import options
from healer.errors import HealerError, bug
from healer.model.words import stamp
from healer.present.summary import Check, State
from healer.settings import Settings
from healer.store import passes


class _PlugIn(click.Command):
    """Any other command exits 2 on bad usage or settings, which here would mean CRITICAL."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            ctx.exit(_say(Check(State.UNKNOWN, error.format_message()), "text"))

    def invoke(self, ctx: click.Context) -> Any:
        output_format = ctx.params["output_format"]
        try:
            return super().invoke(ctx)
        except HealerError as error:
            return _say(Check(State.UNKNOWN, str(error)), output_format)
        except Exception as error:
            return _say(Check(State.UNKNOWN, bug(error)), output_format)


@click.command(cls=_PlugIn)
@options.common(for_anyone=True)
@click.option(
    "--max-age",
    type=options.DURATION,
    help="When the last result is too old. Default: 3 x (`interval` + `timeout`).",
)
def check(settings: Settings, output_format: str, max_age: float | None) -> int:
    """Report the pool's state to Nagios or Icinga.

    It reads what the service found last. Exits 0 OK, 1 WARNING or 2 CRITICAL, by the worst
    problem. Exits 3 UNKNOWN if that result is too old, or healer could not read the pool.
    """
    if (last := passes.last(settings.state_dir)) is None:
        text = (
            f"healer has recorded nothing in {settings.state_dir}. Check that it runs: "
            "systemctl status healer"
        )
        return _say(Check(State.UNKNOWN, text), output_format)
    return _say(Check.of(last, time.time(), max_age), output_format, last.ended)


def _say(result: Check, output_format: str, ended: float | None = None) -> int:
    document = {
        "state": result.state.name,
        "text": result.text,
        "details": result.details,
        "measures": dict(result.measures),
        "last_pass": ended and stamp(ended),
    }
    options.answer(output_format, document, result.lines())
    return int(result.state)
