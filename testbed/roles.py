"""Give a test host one of healer's roles, with the real `healer setup --role`."""

from testbed import product
from testbed.config import DOMAIN
from testbed.pool import Pool
from testbed.waiting import BedError, wait_for

ROLE_OF = {"collector": "manager", "schedd": "access-point", "startd": "node"}


def apply(pool: Pool, host: str, role: str, *options: str) -> None:
    """Write the role into the host's config.d, and put it in force if the host is running."""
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
    target = pool.host(host)
    if not target.find("master"):
        return
    pool.reconfig(host)
    is_access_point = (target.dir / "config.d/99-healer-access-point.conf").exists()
    if is_access_point and target in pool.running("schedd") and not _publishes(pool, host):
        # A schedd reads its list of cron jobs only when it starts.
        pool.tool("condor_restart", "-fast", "-schedd", host=host)
        wait_for(lambda: _publishes(pool, host), 120, f"the schedd on {host} to restart")


def _publishes(pool: Pool, host: str) -> bool:
    mine = f'Machine == "{pool.host(host).fqdn}" && isString(HealerSpool)'
    return bool(pool.ads("schedd", mine, ["Name"]))
