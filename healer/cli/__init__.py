"""The `healer` command. Each command is a module, imported only when it is used."""

import gc
import sys
from importlib import import_module

import click

from healer.errors import HealerError, bug
from healer.model.secrets import redact
from healer.model.words import printable

# The command, and the module that has a click command of that name.
COMMANDS = {
    "report": "passes",
    "run-once": "passes",
    "run": "run",
    "policies": "policies",
    "diagnose": "diagnose",
    "explain": "explain",
    "nodes": "nodes",
    "setup": "setup",
    "doctor": "doctor",
    "status": "status",
    "check": "check",
    "audit": "audit",
    "pause": "controls",
    "resume": "controls",
    "silence": "controls",
    "approve": "approve",
    "quarantine": "quarantine",
    "repair": "repair",
    "fence": "fence",
    "undo": "undo",
    "bundle": "bundle",
    "replay": "replay",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # a shell is completing a word
                return None
            from healer.config.files import suggest

            raise click.UsageError(
                f"No such command `{cmd_name}`. {suggest(cmd_name, COMMANDS)}", ctx
            )
        module = import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "-help", "--help"]})
@click.version_option(package_name="htcondor-healer", prog_name="healer")
def healer() -> None:
    """Find what is stuck in an HTCondor pool, say why, and fix it.

    Start with `healer report`, which changes nothing.
    """


def main() -> None:
    gc.set_threshold(100_000, 10, 10)  # ads come by the ten thousand, and hold no cycles
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(healer.main(prog_name="healer", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except HealerError as error:
        from healer.cli.options import pasteable

        lines = (pasteable(printable(redact(line))) for line in str(error).splitlines())
        click.echo("healer: " + "\n".join(lines), err=True)
        sys.exit(error.exit_code)
    except Exception as error:
        # Python's own status would be 1, which means "a finding".
        click.echo(f"healer: {printable(redact(bug(error)))}", err=True)
        sys.exit(3)
    finally:
        gc.freeze()  # or the interpreter would walk every ad and module once more as it ends
