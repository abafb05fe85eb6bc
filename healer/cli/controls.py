"""`pause`, `resume` and `silence`. Each works beside a running service and without one."""

import contextlib
import time
import uuid
from collections.abc import Iterator

import click

from healer.cli import options
from healer.config import policies as policy_files
from healer.config.files import suggest
from healer.errors import BadInput, StoreError
from healer.model.history import Pause, Silence
from healer.model.words import stamp
from healer.settings import Settings
from healer.site import actor
from healer.store.ledger import Ledger
from healer.store.state import Store


def ledger_of(settings: Settings) -> Ledger:
    return Ledger(Store(settings.state_dir, writable=True), actor())


@contextlib.contextmanager
def audited(done: str) -> Iterator[None]:
    """For the record of a control that has taken effect already, as it must on a full disk."""
    try:
        yield
    except StoreError as error:
        cause = str(error).partition(". Without its record")[0]
        click.echo(f"healer: {done}, but that could not be audited: {cause}", err=True)


@click.command()
@options.common()
@click.argument("words", nargs=-1)
@click.option("--reason", default="", help="Why, for whoever looks next.")
@click.option("--for", "lasting", type=options.DURATION, help="Resume by itself after this.")
def pause(
    settings: Settings,
    output_format: str,
    words: tuple[str, ...],
    reason: str,
    lasting: float | None,
) -> None:
    """Stop healer from acting, at once. It goes on watching and telling."""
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
    ends = f"until {stamp(until)}" if until else "until `healer resume`"
    lines = [f"Paused {ends}. Nothing new will be sent."]
    if not (folder.path / "pass.lock").exists():
        lines.append(
            f"But no healer has run on {folder.path}. One with another --state-dir is not paused."
        )
    options.answer(output_format, {"paused": True, "state_dir": str(folder.path)}, lines)


@click.command()
@options.common()
def resume(settings: Settings, output_format: str) -> None:
    """End a pause."""
    folder = Store(settings.state_dir, writable=True).folder
    was_paused = folder.pause(time.time()) is not None
    folder.set_pause(None)
    if was_paused:
        with audited("resumed"):
            ledger_of(settings).event("resume")
    said = "Resumed." if was_paused else "healer was not paused."
    options.answer(output_format, {"paused": False}, [said])


@click.command()
@options.common()
@click.option("--host", help="A machine; * and ? are wildcards.")
@click.option("--schedd", help="A schedd, and the claims that it holds.")
@click.option("--policy", help="A policy.")
@click.option("--for", "lasting", type=options.DURATION, default="1h", show_default=True)
@click.option("--reason", required=True, help="Why, for whoever looks next.")
def silence(
    settings: Settings,
    output_format: str,
    host: str | None,
    schedd: str | None,
    policy: str | None,
    lasting: float,
    reason: str,
) -> None:
    """Neither act on nor tell of a host, schedd or policy for a while. Reports still show it."""
    named = {"host": host, "schedd": schedd, "policy": policy}
    given = [(scope, name) for scope, name in named.items() if name]
    if len(given) != 1:
        raise click.UsageError("give one of --host, --schedd and --policy")
    if policy:
        names = [known.name for known in policy_files.load(settings).policies]
        if policy not in names:
            raise BadInput(f"no policy is named `{policy}`. {suggest(policy, names)}")
    ledger, (scope, name) = ledger_of(settings), given[0]
    quiet = Silence(
        f"s-{uuid.uuid4().hex[:6]}", scope, name, time.time() + lasting, reason, actor()
    )
    ledger.silence(quiet, "silence")
    options.answer(
        output_format,
        {"silence": quiet.id, "until": stamp(quiet.until)},
        [f"Silenced {scope} {name} until {stamp(quiet.until)}. `healer undo {quiet.id}` ends it."],
    )
