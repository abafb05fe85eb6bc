"""Put healer on the site as the install guide says: its wheel's files, every right, no tuning."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from testbed.config import DOMAIN
from testbed.soak.site import ACCESS_POINTS, NODES, Site

_UID = 64123
_DROP_IN = "healer/deploy/condor/99-healer-quarantine.conf"


def install(folder: Path) -> Path:
    """Build the wheel and unpack it. Its libraries are those of this environment."""
    shutil.rmtree(folder, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--no-deps", "--no-build-isolation", "--root-user-action=ignore"]
    subprocess.run([*pip, "--target", folder, Path(__file__).parents[2]], check=True)
    return folder.absolute()


def grant(site: Site, package: Path) -> None:
    """The changes to HTCondor's files, before the site starts."""
    pool, identity = site.pool, f"healer@{DOMAIN}"
    for name in NODES:
        shutil.copy(package / _DROP_IN, pool.host(name).dir / "config.d")
    for name in ACCESS_POINTS:
        pool.configure(name, {"QUEUE_SUPER_USERS": f"$(QUEUE_SUPER_USERS) {identity}"})
    pool.configure("cm", {"ALLOW_ADVERTISE_STARTD": f"$(ALLOW_DAEMON) {identity}"})


@contextlib.contextmanager
def service(site: Site, package: Path) -> Iterator[None]:
    """One service, which prints each pass's report as a line of JSON."""
    pool = site.pool
    env = {"PYTHONPATH": str(package)}
    for name in ACCESS_POINTS:
        host = pool.host(name)
        host.add_account("healer", _UID)
        if host.binaries.series == "23":
            pool.healer("doctor", token="forget", env=env | {"HEALER_CANARY_SCHEDD": host.fqdn})
        else:
            pool.tool("condor_qusers", "-add", f"healer@{DOMAIN}", host=name)
    env["HEALER_CANARY_SCHEDD"] = pool.host(ACCESS_POINTS[0]).fqdn
    with pool.service("--apply", "--format", "json", token="forget", env=env):
        yield
