"""The folder that keeps unpacked programs from one run to the next."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from testbed.waiting import BedError


def entry(name: str, what: str, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` has filled, now or before. Safe to call from many processes at once."""
    prefix = folder() / name
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print(f"Unpacking {what} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            fill(prefix)
            (prefix / ".complete").touch()
    return prefix


def folder() -> Path:
    """The cache, which belongs to the account that runs the tests."""
    # Not under the home folder: root's is closed to the account that runs the daemons.
    default = f"/var/tmp/healer-testbed-{os.getuid()}"
    path = Path(os.environ.get("TESTBED_CACHE", default)).absolute()
    path.mkdir(parents=True, exist_ok=True)
    if path.lstat().st_uid != os.getuid():
        raise BedError(f"{path} belongs to someone else; name another in TESTBED_CACHE")
    path.chmod(0o755)
    return path
