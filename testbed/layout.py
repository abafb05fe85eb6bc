"""Lay a pool out on disk: addresses, each host's folders and configuration, keys and tokens."""

import contextlib
import re
import secrets
import socket
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from testbed import config
from testbed.account import Account
from testbed.binaries import Binaries
from testbed.config import DOMAIN
from testbed.host import Host
from testbed.network import SUBNET, Network
from testbed.waiting import BedError

ROLES = {"cm": ("collector", "negotiator"), "ap": ("schedd",), "ep": ("startd",), "ce": ()}

# Arguments of condor_token_create. Those for healer are those of the install guide.
TOKENS = {
    "read": ("-identity", f"healer@{DOMAIN}", "-authz", "READ"),
    "act": ("-identity", f"healer@{DOMAIN}", "-authz", "ADMINISTRATOR"),
    "forget": (
        "-identity",
        f"healer@{DOMAIN}",
        "-authz",
        "ADMINISTRATOR",
        "-authz",
        "ADVERTISE_STARTD",
    ),
    "admin": ("-identity", f"admin@{DOMAIN}"),
}


def role(name: str) -> str:
    """ "cm", "ap", "ep" or "ce", from a host's name."""
    found = re.fullmatch(r"(cm|ap|ep|ce)\d*", name)
    if not found:
        raise BedError(f"a host is called cm, ap or ep, with or without a number; not {name!r}")
    return found[1]


def plan_hosts(
    names: Sequence[str], folder: Path, binaries: Binaries, network: Network | None, as_root: bool
) -> dict[str, Host]:
    """Give each host its daemons and address. `cm` takes every role that no host has."""
    unfilled = [d for r, daemons in ROLES.items() if r not in map(role, names) for d in daemons]
    # Daemons that can change accounts get one that is not the jobs', as `condor` is at a site.
    account = Account.named("bin") if as_root else Account.for_pools()
    addresses = _network_addresses(len(names)) if network else _free_addresses(len(names))
    hosts = {}
    for name, (ip, port) in zip(names, addresses, strict=True):
        daemons = [*ROLES[role(name)], *(unfilled if name == "cm" else ())]
        if role(name) == "cm" and "cm2" in names:
            daemons.append("had")
        host = hosts[name] = Host(name, tuple(daemons), folder / name, ip, port, account, binaries)
        # healer looks at the central manager's processes by the ids that they give themselves.
        host.as_root, host.own_pids = as_root, as_root or role(name) != "cm"
        host.namespace = network.plug_in(ip) if network else None
    return hosts


def write_host(
    host: Host, managers: Sequence[Host], strict: str | None, timers: config.Knobs
) -> None:
    """`strict`: the one method of a pool with strict security. Without it, the packages'."""
    account = host.account
    account.mkdir(host.dir)
    for name in ("log", "spool", "execute", "run", "lock", "config.d"):
        account.mkdir(host.dir / name)
    for name in ("passwords.d", "tokens.d"):
        host.starts_as.mkdir(host.dir / name, 0o700)
    # A master gives its shared port the port of the first collector listed.
    collectors = sorted(managers, key=lambda manager: manager is not host)
    users = (Account.for_pools().name, *config.USERS)
    knobs = {
        **config.release(host.binaries, account),
        **config.ISOLATED,
        **timers,
        "DEFAULT_USERLOG_FORMAT_OPTIONS": "ISO_DATE UTC SUB_SECOND",
        **(config.strict_security(strict, users) if strict else config.GRANTS),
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
    packaged = "" if strict else config.packaged_security(host.binaries)
    account.write(host.dir / "condor_config", packaged + config.render(knobs))
    if host.as_root:
        host.starts_as.write(host.dir / "passwd", Path("/etc/passwd").read_text())
        for name, uid in config.USERS.items():
            host.add_account(name, uid)


def write_credentials(hosts: Collection[Host], tokens: Path, keyless: Collection[str]) -> None:
    """The signing key, a token for each host's daemons, and a folder for each admin's token."""
    issuer = next(host for host in hosts if host.name == "cm")
    account, key = Account.for_pools(), secrets.token_urlsafe(48)

    create = partial(create_token, issuer)

    for host in hosts:
        if host.name not in keyless:
            host.starts_as.write(host.dir / "passwords.d/POOL", key, 0o600)
    for_daemons = create("-identity", f"condor@{DOMAIN}")
    for host in hosts:
        host.starts_as.write(host.dir / "tokens.d/token", for_daemons, 0o600)

    # A token file must belong to the account that uses it.
    account.mkdir(tokens)
    ourselves = Account.ours()
    ourselves.mkdir(tokens / "none", 0o700)
    for name, arguments in TOKENS.items():
        ourselves.write(ourselves.mkdir(tokens / name, 0o700) / "token", create(*arguments), 0o600)


def create_token(issuer: Host, *arguments: str) -> str:
    """A token signed with this host's key; the arguments are condor_token_create's."""
    command = ["condor_token_create", *arguments]
    done = issuer.starts_as.run(command, issuer.env, issuer.dir, 60, issuer.enter)
    if done.returncode:
        raise BedError(f"condor_token_create failed: {done.stderr}{done.stdout}")
    return done.stdout


def _network_addresses(count: int) -> list[tuple[str, int]]:
    return [(f"{SUBNET}.{n + 1}", 9618) for n in range(count)]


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
