"""The man page, healer(1), written from each command's own help."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

import click

Entry = tuple[str, str]  # a term, and what is said of it

_ENVIRONMENT = (
    ("CONDOR_CONFIG", "HTCondor's configuration, by which healer finds the pool and its logs."),
    ("HEALER_CONFIG", "The settings file."),
    ("HEALER_TIMEOUT, HEALER_MODE, ...", "Any setting. It goes before the settings file."),
)
_FILES = (
    ("/etc/healer/healer.toml", "The settings."),
    ("/etc/healer/policies.d", "The site's changes to the policies."),
    ("/etc/healer/.condor/tokens.d", "The token of the account `healer`."),
    ("/var/lib/healer", "The state and the audit log."),
)
_EXIT_STATUS = (
    ("0", "Done. For `report` and `diagnose`: nothing is stuck."),
    ("1", "There is a finding, or an action or a check failed."),
    ("2", "Bad usage, settings, policy or input."),
    ("3", "Something could not be read, or healer itself failed."),
)


def render(group: click.Group, prefix: Path) -> str:
    return "\n".join(_page(click.Context(group, info_name="healer"), group, prefix)) + "\n"


def _page(top: click.Context, group: click.Group, prefix: Path) -> Iterator[str]:
    commands = [
        click.Context(command, top, info_name=name)
        for name in group.list_commands(top)
        if (command := group.get_command(top, name)) and not command.hidden
    ]
    uses = Counter(option for command in commands for option in _options(command))
    common = [option for option, count in uses.items() if count > len(commands) / 2]
    examples = (f"{prefix}/share/healer", "Example settings, alert rules and a dashboard.")

    yield f'.TH HEALER 1 "" "healer {version("htcondor-healer")}" "User Commands"'
    yield from (".nh", ".ad l", ".SH NAME")
    yield r"healer \- find and cure stuck states in an HTCondor pool"
    yield from (".SH SYNOPSIS", r"\fBhealer\fR \fICOMMAND\fR [\fIOPTIONS\fR]", ".SH DESCRIPTION")
    yield from _paragraphs(group.help)
    yield ".SH COMMANDS"
    for context in commands:
        yield from _command(context, common)
    yield from (".SH COMMON OPTIONS", *_entries(common))
    yield from (".SH EXIT STATUS", "Unless a command says otherwise:", *_entries(_EXIT_STATUS))
    yield from (".SH ENVIRONMENT", *_entries(_ENVIRONMENT))
    yield from (".SH FILES", *_entries([*_FILES, examples]))
    yield from (".SH SEE ALSO", r"\fBcondor_status\fR(1), \fBcondor_token_create\fR(1)")
    yield from _paragraphs("The packages keep the manual in /usr/share/doc/htcondor-healer.")


def _command(context: click.Context, common: list[Entry]) -> Iterator[str]:
    options = _options(context)
    usage = [context.command_path, *context.command.collect_usage_pieces(context)]
    yield f".SS {_roff(' '.join(usage))}"
    yield from _paragraphs(context.command.help)
    yield from _entries(option for option in options if option not in common)
    if shared := [
        re.findall(r"--[\w-]+", term)[0] for term, text in common if (term, text) in options
    ]:
        yield from _paragraphs(f"Common options: {', '.join(shared)}.")


def _options(context: click.Context) -> list[Entry]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    return [record for option in options if (record := option.get_help_record(context))]


def _paragraphs(text: str | None) -> Iterator[str]:
    for paragraph in filter(None, inspect.cleandoc(text or "").split("\n\n")):
        yield ".PP"
        if paragraph.startswith("\b"):  # click's mark for lines that stay as they are
            yield from (".nf", *map(_roff, paragraph.splitlines()[1:]), ".fi")
        else:
            yield _roff(" ".join(paragraph.split()))


def _entries(entries: Iterable[Entry]) -> Iterator[str]:
    for term, text in entries:
        yield from (".TP", rf"\fB{_roff(term)}\fR", _roff(text))


def _roff(text: str) -> str:
    """One line of plain text, with `this` in bold. What is pasted from the page must work."""
    for plain, escape in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ('"', r"\(dq")):
        text = text.replace(plain, escape)
    text = re.sub(r"[^ -~]", lambda found: rf"\[u{ord(found[0]):04X}]", text)
    return r"\&" + re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)
