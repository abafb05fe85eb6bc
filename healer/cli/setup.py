"""`healer setup`."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from healer import cli
from healer.cli import options
from healer.condor import workers
from healer.errors import HealerError
from healer.install import files, token
from healer.install.host import ACCOUNT, Host, own_command, problem, write
from healer.install.token import Token
from healer.model.words import span


@click.command()
@click.option("--acting", is_flag=True, help="Make a token that may act, and not only observe.")
@click.option("--renew", is_flag=True, help="Replace the token, though it would still do.")
@click.option("--key", metavar="NAME", help="The key that signs a new token, if not POOL.")
@click.option("--lifetime", type=options.DURATION, help="How long a new token lasts, such as 365d.")
@click.option("--domain", metavar="NAME", help="Of a new token's identity, if not UID_DOMAIN.")
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the files under DIR, and change nothing else. Any account may.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
)
def setup(
    acting: bool,
    renew: bool,
    key: str | None,
    lifetime: float | None,
    domain: str | None,
    root: Path | None,
    output_format: str,
) -> None:
    """Give this host what the service needs, and a token that only observes.

    Run it as root, on the central manager. After a pip install it also makes the account, and
    installs the units, the man page and shell completion. It arms nothing, starts nothing, and
    leaves HTCondor's configuration alone. Run again, it keeps the settings and the token.

    Exits 1, and prints what to run, if it cannot make the token here.
    """
    if lifetime is not None and lifetime < 1:
        raise click.BadParameter("it must be a second or more", param_hint="--lifetime")
    if root is None and os.geteuid() != 0:
        again = shlex.join(["sudo", str(own_command()), *sys.argv[1:]])
        raise HealerError(f"only root can set this host up. Run:\n  {again}")
    os.umask(0o022)
    host = Host(root)
    _furnish(host)

    held = host.as_account(lambda: token.read(host.token_file))
    if renew or not _will_do(held, acting):
        # The hosts' ALLOW lists know healer by the name that it has had.
        name = held.identity if held and not domain else token.identity(domain)
        _new_token(host, token.command(name, acting=acting, key=key, lifetime=lifetime))
    present = host.as_account(lambda: token.read(host.token_file))
    if present is None:
        raise HealerError(f"{host.token_file}: condor_token_create wrote no token")

    document = {"changed": host.changed, "token": asdict(present)}
    lines = [f"Made {each}" for each in host.changed] or ["Nothing had to be changed."]
    lines += [*_about(present, held, str(host.token_file) in host.changed), ""]
    if host.is_real:
        lines += _obstacles(host)
    lines += _to_act(present) if acting else _to_start()
    options.answer(output_format, document, lines)


def _furnish(host: Host) -> None:
    try:
        if not (host.is_real and files.is_packaged()):
            host.install_files(cli.healer)
        host.make_folders()
    except OSError as error:
        raise HealerError(f"cannot write {problem(error)}") from error


def _will_do(held: Token | None, acting: bool) -> bool:
    if held is None or (held.expires is not None and held.expires <= time.time()):
        return False
    return held.acting or not acting


def _new_token(host: Host, command: list[str]) -> None:
    made = token.create(command)
    if isinstance(made, workers.Failed):
        owner = ["-o", ACCOUNT, "-g", ACCOUNT] if host.is_real else []
        install = ["install", "-m", "600", *owner, "healer.token", str(host.token_file)]
        raise HealerError(
            f"all is ready but the token, which cannot be made here: {made.text}\n"
            "As root, on a host that has the pool's signing key, run:\n"
            f"  (umask 077; {shlex.join(command)} > healer.token)\n"
            "Move that file here, and run:\n"
            f"  {shlex.join(install)} && rm healer.token"
        )
    text = made
    host.as_account(lambda: write(host.token_file, text, 0o600))
    host.changed.append(str(host.token_file))


def _about(present: Token, before: Token | None, is_new: bool) -> Iterator[str]:
    may = "observe and act" if present.acting else "only observe"
    lasts = f", for {span(present.expires - time.time())} more" if present.expires else ""
    yield f"The token lets {present.identity} {may}{lasts}."
    if not is_new:
        yield "It was there before; --renew replaces it."
    elif before and before.acting and not present.acting:
        yield "The one before could act. To have that again, add --acting."


def _obstacles(host: Host) -> Iterator[str]:
    """What would keep the service from using the things that were just set up."""
    elsewhere = token.knob("SEC_TOKEN_DIRECTORY")
    if elsewhere and Path(elsewhere) != host.token_file.parent:
        yield f"HTCondor looks for tokens in SEC_TOKEN_DIRECTORY, which is {elsewhere} here."
        yield "With `systemctl edit healer`, add under [Service]:"
        yield from (f"  Environment=_CONDOR_SEC_TOKEN_DIRECTORY={host.token_file.parent}", "")
    copies = [Path("/etc/systemd/system", unit.name) for unit in files.units()]
    if old := [str(unit) for unit in copies if unit.is_file()]:
        yield "These hide the units that come with healer. Unless you have edited them, run:"
        yield from (f"  rm {' '.join(old)} && systemctl daemon-reload", "")


def _to_start() -> Iterator[str]:
    # EL9's sudo does not look in /usr/local/bin.
    command = "healer" if files.is_packaged() else files.PIP_PREFIX / "bin/healer"
    yield "Start the service, which is in dry run until its settings say otherwise, and check it:"
    yield "  systemctl enable --now healer"
    yield f"  sudo -u {ACCOUNT} {command} doctor"


def _to_act(present: Token) -> Iterator[str]:
    line = shlex.quote(f"ALLOW_ADMINISTRATOR = $(ALLOW_ADMINISTRATOR) {present.identity}")
    yield "On this host, and on each access point and node that healer may act on, run:"
    yield f"  echo {line} > /etc/condor/config.d/90-healer.conf && systemctl reload condor"
    yield 'Nothing is armed until /etc/healer/healer.toml has mode = "apply".'
