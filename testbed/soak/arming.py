"""Put healer on the site as the install guide says: its wheel's files, every right, no tuning."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from testbed import product
from testbed.config import DOMAIN, render
from testbed.soak.site import ACCESS_POINTS, NODES, Site
from testbed.waiting import BedError

_UID = 64123
_REPAIRS = "clean-scratch, restart-condor, reboot"


def install(folder: Path) -> Path:
    """Build the wheel and unpack it. Its libraries are those of this environment."""
    shutil.rmtree(folder, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--no-deps", "--no-build-isolation", "--root-user-action=ignore"]
    subprocess.run([*pip, "--target", folder, Path(__file__).parents[2]], check=True)
    return folder.absolute()


def grant(site: Site, package: Path, *, second_try: bool) -> None:
    """Give each host its role, before the site starts. The glideins are someone else's."""
    _set_up(site, package, "cm", "manager")
    for name in ACCESS_POINTS:
        _set_up(site, package, name, "access-point", *["--second-try"] * second_try)
        site.pool.host(name).add_account("healer", _UID)
    for name in NODES:
        reboot = f"{site.pool.host(name).dir}/systemctl reboot"  # the stand-in; see repairs.py
        site.pool.configure(name, {"HEALER_REPAIRS": _REPAIRS, "HEALER_REPAIR_REBOOT": reboot})
        _set_up(site, package, name, "node")


def _set_up(site: Site, package: Path, host: str, *role: str) -> None:
    folder = str(site.pool.host(host).dir / "config.d")
    command = [product.OURS, "setup", "--role", *role, "--dir", folder, "--domain", DOMAIN]
    done = product.run(command, site.pool.healer_env(host=host) | {"PYTHONPATH": str(package)})
    if done.code:
        raise BedError(f"healer setup failed on {host}: {done.stderr}")


@contextlib.contextmanager
def service(site: Site, package: Path) -> Iterator[None]:
    """One service, which prints each pass's report as a line of JSON."""
    pool = site.pool
    env = {"PYTHONPATH": str(package)}
    if pool.profile.submit:  # as `doctor` advises where a schedd asks something of every job
        lines = pool.account.write(pool.dir / "canary.sub", render(pool.profile.submit))
        env["HEALER_CANARY_SUBMIT"] = str(lines)
    env["HEALER_CANARY_SCHEDD"] = pool.host(ACCESS_POINTS[0]).fqdn
    with pool.service("--apply", "--format", "json", token="forget", env=env):
        yield
