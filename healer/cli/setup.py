"""`healer setup`."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from healer import cli
from healer.cli import options
from healer.condor import workers
from healer.errors import BadInput, HealerError
from healer.install import files, roles, token
from healer.install.host import ACCOUNT, Host, own_command, problem, write
from healer.install.roles import Role
from healer.install.token import Token
from healer.model.words import span

_SECOND_TRY = "HEALER_SECOND_TRY"
_RESTART_SCHEDD = ["condor_restart", "-fast", "-schedd"]
_ONE_RUNNING_JOB = ["-constraint", "member(JobStatus, {2, 6, 7})", "-limit", "1", "-af", "ProcId"]


@click.command()
@click.option(
    "--role",
    "role_name",
    type=click.Choice(roles.ROLES, case_sensitive=False),
    help="Also write the HTCondor configuration that healer needs on this kind of host.",
)
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help=f"Write the role's files here instead of {roles.CONFIG_DIR}, and change nothing else.",
)
@click.option(
    "--second-try/--no-second-try",
    default=None,
    help="On an access point: run a job again if it fails quickly. The choice is remembered.",
)
@click.option(
    "--arm", is_flag=True, help="Reload HTCondor. On the manager, also start healer and let it act."
)
@click.option("--acting", is_flag=True, help="Make a token that may act, and not only observe.")
@click.option("--renew", is_flag=True, help="Replace the token, even if it is still valid.")
@click.option("--key", metavar="NAME", help="The key that signs a new token, if not POOL.")
@click.option("--lifetime", type=options.DURATION, help="How long a new token lasts, such as 365d.")
@click.option("--domain", metavar="NAME", help="healer's identity is healer@NAME.")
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
def setup(root: Path | None, output_format: str, **given: Any) -> None:
    """Set this host up for healer.

    Run it as root, and again after each upgrade.

    With no option, on the central manager: makes the account, the settings and a token that only
    observes. It starts nothing, allows no action, and leaves HTCondor's configuration alone.

    With --role: also writes one file into HTCondor's configuration, with the rights and checks that
    this kind of host needs. The manager gets a token that may act. A host may have several roles.

    Exits 1, and prints what to run, if it cannot make the token here.
    """
    asked = Asked(**given)
    asked.check()
    if not (root or asked.folder) and os.geteuid() != 0:
        again = shlex.join(["sudo", str(own_command()), *sys.argv[1:]])
        raise HealerError(f"only root can set this host up. Run:\n  {again}")
    os.umask(0o022)
    host = Host(root)
    try:
        present, lines = _service(host, asked) if asked.wants_service else (None, [])
        document: dict[str, Any] = {"token": asdict(present)} if present else {}
        if asked.role_name:
            role = _role(host, asked, present)
            lines += _install(host, role, asked)
            document |= {"role": role.name, "identity": role.identity}
        elif present:
            lines += _to_act(present) if asked.acting else _to_start()
    except OSError as error:
        raise HealerError(f"cannot write {problem(error)}") from error
    made = [f"Made or changed: {each}" for each in host.changed] or ["Nothing had to be changed."]
    options.answer(output_format, {"changed": host.changed, **document}, made + lines)


@dataclass(frozen=True)
class Asked:
    """The options."""

    role_name: str | None
    folder: Path | None
    second_try: bool | None
    arm: bool
    acting: bool
    renew: bool
    key: str | None
    lifetime: float | None
    domain: str | None

    @property
    def wants_service(self) -> bool:
        return self.role_name in (None, "manager") and not self.folder

    @property
    def rights(self) -> tuple[str, ...]:
        return (
            token.MANAGING if self.role_name else token.ACTING if self.acting else token.OBSERVING
        )

    def check(self) -> None:
        if self.lifetime is not None and self.lifetime < 1:
            raise click.BadParameter("it must be a second or more", param_hint="--lifetime")
        if (self.folder or self.arm) and not self.role_name:
            raise click.UsageError("--dir and --arm need --role.")
        if self.second_try is not None and self.role_name != "access-point":
            raise click.UsageError("--second-try needs --role access-point.")
        if self.folder and self.arm:
            raise click.UsageError(
                "--dir only writes files, so it cannot go with --arm. Leave out one of them."
            )
        if not self.wants_service and (self.acting or self.renew or self.key or self.lifetime):
            raise click.UsageError(
                "Leave out --acting, --renew, --key and --lifetime. They are for healer's token, "
                "which is made only on the manager, and not with --dir."
            )
        if self.folder and not re.fullmatch(r"[\w/.+@-]+", str(self.folder.absolute())):
            raise click.BadParameter(
                "the path goes into HTCondor's configuration, so it may hold only letters, digits "
                "and / . + @ _ -",
                param_hint="--dir",
            )


def _service(host: Host, asked: Asked) -> tuple[Token, list[str]]:
    """The account, folders and token. Returns the token, and what to tell the admin."""
    if not (host.is_real and files.is_packaged()):
        host.install_files(cli.healer)
    host.make_folders()
    held = host.as_account(lambda: token.read(host.token_file))
    if asked.renew or not _will_do(held, asked):
        choose = token.pool_wide_identity if asked.role_name else token.identity
        # The hosts' ALLOW lists know healer by the name that it has had.
        name = held.identity if held and not asked.domain else choose(asked.domain)
        _new_token(host, token.command(name, asked.rights, asked.key, asked.lifetime))
    present = host.as_account(lambda: token.read(host.token_file))
    if present is None:
        raise HealerError(f"{host.token_file}: condor_token_create wrote no token")
    lines = [*_about(present, held, str(host.token_file) in host.changed), ""]
    return present, [*lines, *(_obstacles(host) if host.is_real else ())]


def _will_do(held: Token | None, asked: Asked) -> bool:
    if held is None or (held.expires is not None and held.expires <= time.time()):
        return False
    if asked.role_name and asked.domain and held.identity != token.identity(asked.domain):
        return False
    return held.allows(asked.rights)


def _role(host: Host, asked: Asked, present: Token | None) -> Role:
    name = str(asked.role_name)
    folder = asked.folder.absolute() if asked.folder else roles.CONFIG_DIR
    if present:
        identity = present.identity
    elif asked.domain:
        identity = token.identity(asked.domain)
    else:
        known = roles.setting(host.path(folder), "HEALER_IDENTITY").value
        identity = known or token.pool_wide_identity(None)
    if not re.fullmatch(r"[\w.-]+@[\w.:-]+", identity, re.ASCII):
        raise BadInput(f"`{identity}` cannot stand in an ALLOW list. Give a domain with --domain")
    second_try, before = asked.second_try, roles.setting(host.path(folder), _SECOND_TRY, name)
    if second_try is None and before.value:
        second_try = before.is_on
    packaged = roles.is_packaged(name, host.path(folder))
    return Role(name, folder, folder / "healer", identity, second_try, beside_package=packaged)


def _install(host: Host, role: Role, asked: Asked) -> Iterator[str]:
    on_this_host = host.is_real and not asked.folder
    host.install_role(role)
    _check_not_overruled(host, role)
    if role.name == "access-point" and on_this_host:
        host.make_account()  # the test job runs as it
    yield f"{role.config} grants its rights to {role.identity}."
    if role.name == "access-point" and roles.setting(host.path(role.folder), _SECOND_TRY).is_on:
        yield "The second try is on: a job that fails soon after its first start runs twice."
    if asked.arm and on_this_host:
        host.reload_condor()
        yield "HTCondor has been reloaded."
    else:
        yield "It takes effect when you run: systemctl reload condor"
    if role.name == "access-point":
        yield from _restart_schedd(may=asked.arm and on_this_host)
    if role.name == "manager":
        if asked.arm:
            host.arm(_a_schedd())
        yield from ("", *_on_other_hosts(role.identity), "")
        yield from _when_armed() if asked.arm else _to_arm()


def _check_not_overruled(host: Host, role: Role) -> None:
    for knob, chosen in role.chosen.items():
        last = roles.setting(host.path(role.folder), knob)
        if last.value != chosen and not (last.is_on and chosen == "true"):
            raise HealerError(
                f"{role.config} now has {knob} = {chosen}. But HTCondor reads "
                f"{role.folder / last.file} later, and that has {last.value}. "
                "Remove that line, and run this command again"
            )


def _restart_schedd(*, may: bool) -> Iterator[str]:
    """A schedd starts a new cron job only when it starts itself."""
    if may:
        busy = token.run(["condor_q", "-allusers", *_ONE_RUNNING_JOB])
        if busy == "" and not isinstance(token.run(_RESTART_SCHEDD), workers.Failed):
            yield "The schedd had no running job, and has been restarted."
            return
    yield "The first time, fences and the warning about SPOOL also need a restart of the schedd:"
    yield f"  {shlex.join(_RESTART_SCHEDD)}"
    yield "Jobs on nodes go on, and reconnect. Local and scheduler universe jobs start again."


def _a_schedd() -> str:
    """For the test job: this host's, or else the first by name. Empty if none is known."""
    said = token.run(["condor_status", "-schedd", "-af", "Name"])
    names = [] if isinstance(said, workers.Failed) else re.findall(r"(?am)^[\w.@-]+$", said)
    here = token.knob("FULL_HOSTNAME")
    return str(min(names, key=lambda name: (name != here, name), default=""))


def _new_token(host: Host, command: list[str]) -> None:
    made = token.run(command)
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


def _doctor() -> str:
    # EL9's sudo does not look in /usr/local/bin.
    command = "healer" if files.is_packaged() else files.PIP_PREFIX / "bin/healer"
    return f"sudo -u {ACCOUNT} {command} doctor"


def _to_start() -> Iterator[str]:
    yield "Start the service, which is in dry run until its settings say otherwise, and check it:"
    yield "  systemctl enable --now healer"
    yield f"  {_doctor()}"


def _to_act(present: Token) -> Iterator[str]:
    yield "Each host must also allow it. Here, run: healer setup --role manager"
    yield from _on_other_hosts(present.identity)
    yield 'healer does not act until /etc/healer/healer.toml has mode = "apply".'


def _on_other_hosts(identity: str) -> Iterator[str]:
    line = shlex.quote(f"HEALER_IDENTITY = {identity}")
    grant = f"echo {line} >> {roles.CONFIG_DIR}/90-healer.conf && systemctl reload condor"
    yield "On each node, install the package htcondor-healer-node, and run:"
    yield f"  {grant}"
    yield "On each access point, install the package htcondor-healer-access-point, and run:"
    yield f"  {grant} && {shlex.join(_RESTART_SCHEDD)}"
    yield "Or, where the healer command is installed, with access-point or node as ROLE:"
    yield f"  healer setup --role ROLE --domain {identity.partition('@')[2]} --arm"


def _when_armed() -> Iterator[str]:
    yield f"healer is running, and may act. To see what it can do on each host, run: {_doctor()}"


def _to_arm() -> Iterator[str]:
    yield "To start healer and let it act, run: healer setup --role manager --arm"
