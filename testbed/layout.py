"""Lay a pool out on disk: addresses, each host's folders and configuration, keys and tokens."""

import contextlib
import re
import secrets
import socket
from collections.abc import Collection, Sequence
from pathlib import Path

from testbed import config
from testbed.account import Account
from testbed.binaries import Binaries
from testbed.config import DOMAIN
from testbed.host import Host
from testbed.waiting import BedError

ROLES = {"cm": ("collector", "negotiator"), "ap": ("schedd",), "ep": ("startd",)}

# Arguments of condor_token_create. The two for healer are those of the install guide.
TOKENS = {
    "read": ("-identity", f"healer@{DOMAIN}", "-authz", "READ"),
    "act": ("-identity", f"healer@{DOMAIN}", "-authz", "ADMINISTRATOR"),
    "admin": ("-identity", f"admin@{DOMAIN}"),
}


def role(name: str) -> str:
    """ "cm", "ap" or "ep", from a host's name."""
    found = re.fullmatch(r"(cm|ap|ep)\d*", name)
    if not found:
        raise BedError(f"a host is called cm, ap or ep, with or without a number; not {name!r}")
    return found[1]


def plan_hosts(
    names: Sequence[str], folder: Path, account: Account, binaries: Binaries
) -> dict[str, Host]:
    """Give each host its daemons and address. `cm` takes every role that no host has."""
    unfilled = [d for r, daemons in ROLES.items() if r not in map(role, names) for d in daemons]
    hosts = {}
    for name, (ip, port) in zip(names, _free_addresses(len(names)), strict=True):
        daemons = [*ROLES[role(name)], *(unfilled if name == "cm" else ())]
        if role(name) == "cm" and "cm2" in names:
            daemons.append("had")
        hosts[name] = Host(name, tuple(daemons), folder / name, ip, port, account, binaries)
    return hosts


def write_host(host: Host, managers: Sequence[Host], method: str) -> None:
    account = host.account
    account.mkdir(host.dir)
    for name in ("log", "spool", "execute", "run", "lock", "config.d"):
        account.mkdir(host.dir / name)
    for name in ("passwords.d", "tokens.d"):
        account.mkdir(host.dir / name, 0o700)
    # A master gives its shared port the port of the first collector listed.
    collectors = sorted(managers, key=lambda manager: manager is not host)
    knobs = {
        **config.release(host.binaries, account),
        **config.ISOLATED,
        **config.BRISK,
        **config.security(method, account),
        **config.folders(host.dir),
        "CONDOR_HOST": managers[0].ip,
        "COLLECTOR_HOST": ",".join(manager.address for manager in collectors),
        "NETWORK_INTERFACE": host.ip,
        "NETWORK_HOSTNAME": host.fqdn,
        "SHARED_PORT_PORT": host.port,
        "DAEMON_LIST": " ".join(("master", *host.daemons)).upper(),
    }
    if "had" in host.daemons:
        knobs.update(config.high_availability([manager.address for manager in managers]))
    account.write(host.dir / "condor_config", config.render(knobs))


def write_credentials(hosts: Collection[Host], tokens: Path, keyless: Collection[str]) -> None:
    """The signing key, a token for each host's daemons, and a folder for each client's token."""
    issuer = next(host for host in hosts if host.name == "cm")
    account, key = issuer.account, secrets.token_urlsafe(48)

    def create(*arguments: str) -> str:
        done = account.run(["condor_token_create", *arguments], issuer.env, issuer.dir, 60)
        if done.returncode:
            raise BedError(f"condor_token_create failed: {done.stderr}{done.stdout}")
        return done.stdout

    for host in hosts:
        if host.name not in keyless:
            account.write(host.dir / "passwords.d/POOL", key, 0o600)
    for_daemons = create("-identity", f"condor@{DOMAIN}")
    for host in hosts:
        account.write(host.dir / "tokens.d/token", for_daemons, 0o600)

    # A token file must belong to the account that uses it.
    account.mkdir(tokens)
    for_user = create("-identity", f"{account.name}@{DOMAIN}")
    account.write(account.mkdir(tokens / "user", 0o700) / "token", for_user, 0o600)
    ourselves = Account.ours()
    ourselves.mkdir(tokens / "none", 0o700)
    for name, arguments in TOKENS.items():
        ourselves.write(ourselves.mkdir(tokens / name, 0o700) / "token", create(*arguments), 0o600)


def _free_addresses(count: int) -> list[tuple[str, int]]:
    """A random corner of 127/8, so that pools that start together do not race for a port.

    The ports differ too: HTCondor takes any loopback address with its own port for itself.
    """
    for _ in range(20):
        net = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(250)}"
        first = 20000 + secrets.randbelow(12000)
        addresses = [(f"{net}.{n + 1}", first + n) for n in range(count)]
        with contextlib.suppress(OSError):
            for address in addresses:
                socket.create_server(address).close()
            return addresses
    raise BedError("found no free ports on loopback")
