"""`pause`, `resume` and `silence`. Each works beside a running service and without one."""

import contextlib
import time
import uuid
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click

from healer.cli import options
from healer.config import policies as policy_files
from healer.config import windows
from healer.config.files import read_lines, suggest
from healer.errors import BadInput, StoreError
from healer.model.history import Pause, Silence
from healer.model.words import HOUR, some, span, stamp
from healer.settings import Settings
from healer.site import actor
from healer.store.ledger import Ledger
from healer.store.state import Store

_PLURALS = {"host": "hosts", "schedd": "schedds", "policy": "policies"}


def ledger_of(settings: Settings) -> Ledger:
    return Ledger(Store(settings.state_dir, writable=True), actor())


@contextlib.contextmanager
def audited(done: str) -> Iterator[None]:
    """For the record of a control that has taken effect already, as it must on a full disk."""
    try:
        yield
    except StoreError as error:
        cause = str(error).partition(". Without its record")[0]
        click.echo(
            f"healer: {done}, but that could not be written to the audit log: {cause}", err=True
        )


@click.command()
@options.common()
@click.argument("words", nargs=-1)
@click.option("--reason", default="", help="Your reason, for other admins to read.")
@click.option("--for", "lasting", type=options.DURATION, help="Resume by itself after this.")
def pause(
    settings: Settings,
    output_format: str,
    words: tuple[str, ...],
    reason: str,
    lasting: float | None,
) -> None:
    """Stop healer from acting, at once.

    It still watches the pool, and still sends notices.
    """
    until = None if lasting is None else time.time() + lasting
    flag = Pause(actor(), reason or " ".join(words), until)
    folder = Store(settings.state_dir, writable=True).folder
    try:  # the flag first: it must work when little else does
        folder.set_pause(flag)
    except StoreError:
        if not (folder.path / "paused").exists():  # an empty one will do
            raise
    with audited("paused"):
        ledger_of(settings).event("pause", text=flag.reason, until=until and stamp(until))
    ends = f" until {stamp(until)}" if until else ""
    lines = [
        f"healer is paused{ends}. It takes no new action, but still watches and sends notices.",
        "Its fences and quarantines are not renewed, so each ends at its time, fixed or not.",
        "To let it act again: `healer resume`",
    ]
    if not (folder.path / "pass.lock").exists():
        lines.append(
            f"Warning: no healer has run with the folder {folder.path}. If yours uses another "
            "--state-dir, it is not paused."
        )
    options.answer(output_format, {"paused": True, "state_dir": str(folder.path)}, lines)


@click.command()
@options.common()
def resume(settings: Settings, output_format: str) -> None:
    """Let healer act again after a pause."""
    folder = Store(settings.state_dir, writable=True).folder
    was_paused = folder.pause(time.time()) is not None
    folder.set_pause(None)
    if was_paused:
        with audited("resumed"):
            ledger_of(settings).event("resume")
    said = (
        "healer is no longer paused." if was_paused else "healer was not paused. Nothing changed."
    )
    options.answer(output_format, {"paused": False}, [said])


@click.command()
@options.common()
@click.option(
    "--host",
    "hosts",
    multiple=True,
    type=options.Parsed("names", windows.hosts),
    help="Machines, such as node07,node09 or 'node[01-16]'; * and ? are wildcards.",
)
@click.option(
    "--hosts-file",
    type=click.Path(path_type=Path, allow_dash=True),
    metavar="FILE",
    help="Machines, one a line; - is standard input.",
)
@click.option("--schedd", "schedds", multiple=True, help="A schedd, and the claims that it holds.")
@click.option("--policy", "policies_named", multiple=True, help="A policy.")
@click.option("--from", "start", metavar="TIME", help="Such as '2027-01-12 08:00', 22:00 or 2h.")
@click.option("--for", "lasting", type=options.DURATION, help="From its start.  [default: 1h]")
@click.option("--until", metavar="TIME", help="In place of --for.")
@click.option("--reason", required=True, help="Your reason, for other admins to read.")
def silence(
    settings: Settings,
    output_format: str,
    hosts: tuple[list[str], ...],
    hosts_file: Path | None,
    schedds: tuple[str, ...],
    policies_named: tuple[str, ...],
    start: str | None,
    lasting: float | None,
    until: str | None,
    reason: str,
) -> None:
    """Stop actions and notices for some hosts, for a while.

    It also works for schedds and policies. Reports still show their problems. With --from, it
    starts later, as for planned maintenance. A time without a zone is this host's local time.
    """
    machines = [*chain(*hosts), *(_hosts_in(hosts_file) if hosts_file else ())]
    named = {"host": machines, "schedd": schedds, "policy": policies_named}
    given = [(scope, list(dict.fromkeys(names))) for scope, names in named.items() if any(names)]
    if len(given) != 1:
        raise click.UsageError(
            "say what to silence: give one of --host, --schedd and --policy, as in --host node07"
        )
    known = [each.name for each in policy_files.load(settings).policies] if policies_named else []
    for policy in policies_named:
        if policy not in known:
            raise BadInput(f"no policy is named `{policy}`. {suggest(policy, known)}")
    scope, names = given[0]
    begins, end = _window(start, lasting, until)
    name = f"s-{uuid.uuid4().hex[:6]}"
    quiet = Silence(name, scope, names[0], end, reason, actor(), begins, tuple(names[1:]))
    ledger_of(settings).silence(quiet, "silence")
    whom = (
        f"{len(names):,} {_PLURALS[scope]} ({some(names)})"
        if quiet.others
        else f"{scope} {names[0]}"
    )
    ahead = f" from {stamp(begins)}, which is in {span(begins - time.time())}," if begins else ""
    options.answer(
        output_format,
        {
            "silence": name,
            "from": stamp(begins) if begins else None,
            "until": stamp(end),
            "names": names,
        },
        [
            f"Silenced {whom}{ahead} until {stamp(end)}.",
            "In that time, healer takes no action there, and sends no notices about it.",
            f"To end it early: `healer undo {name}`",
        ],
    )


def _hosts_in(file: Path) -> list[str]:
    try:
        names = windows.hosts(
            "\n".join(read_lines(Path("/dev/stdin") if str(file) == "-" else file))
        )
    except ValueError as error:
        raise BadInput(f"{file}: {error}") from error
    if not names:
        raise BadInput(f"{file} names no host")
    return names


def _window(start: str | None, lasting: float | None, until: str | None) -> tuple[float, float]:
    """Its start, or 0 if it has begun, and its end."""
    if lasting is not None and until is not None:
        raise click.UsageError("give --for or --until, not both")
    now = time.time()
    try:
        begins = now if start is None else windows.moment(start, now)
        end = begins + (HOUR if lasting is None else lasting)
        end = end if until is None else windows.moment(until, now, after=begins)
    except ValueError as error:
        raise BadInput(str(error)) from error
    if end < begins:
        raise BadInput(f"it would end at {stamp(end)}, before its start at {stamp(begins)}")
    if end < now:
        raise BadInput(f"that window ended at {stamp(end)}")
    return begins if begins > now else 0, end
