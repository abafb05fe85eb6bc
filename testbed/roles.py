"""Give a test host one of healer's roles, with the real `healer setup --role`."""

from testbed import product
from testbed.config import DOMAIN
from testbed.pool import Pool
from testbed.waiting import BedError

ROLE_OF = {"collector": "manager", "schedd": "access-point", "startd": "node"}


def apply(pool: Pool, host: str, role: str, *options: str) -> None:
    """Write the role into the host's config.d, and reconfigure the host if it is running."""
    _write(pool, host, role, *options)
    _reconfig(pool, host)


def everywhere(pool: Pool, *, second_try: bool = False) -> None:
    """Each host gets the roles of its daemons."""
    for host in pool.hosts.values():
        for role in (ROLE_OF[daemon] for daemon in host.daemons if daemon in ROLE_OF):
            options = ["--second-try"] * (second_try and role == "access-point")
            _write(pool, host.name, role, *options)
        _reconfig(pool, host.name)


def _write(pool: Pool, host: str, role: str, *options: str) -> None:
    folder = pool.host(host).dir / "config.d"
    command = ["setup", "--role", role, "--dir", str(folder), "--domain", DOMAIN, *options]
    done = product.run([product.OURS, *command], pool.healer_env(host=host))
    if done.code:
        raise BedError(f"healer {' '.join(command)} failed: {done.stderr}")


def _reconfig(pool: Pool, host: str) -> None:
    if pool.host(host).find("master"):
        pool.reconfig(host)
