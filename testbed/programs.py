"""The programs that tests need besides HTCondor: this system's, or else Debian's, unpacked."""

import functools
import os
import shutil
from pathlib import Path

from testbed import cache, debian
from testbed.waiting import BedError

SUITE = "trixie"

# Each program's package, and its place in it.
PACKAGES = {
    "ip": ("iproute2", "usr/bin/ip"),
    "nft": ("nftables", "usr/sbin/nft"),
}


@functools.cache
def find(name: str) -> Path:
    """The program of that name, fetched if need be."""
    if installed := shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
        return Path(installed)
    package, place = PACKAGES[name]
    try:
        prefix = cache.entry(
            package, name, lambda prefix: debian.unpack(SUITE, [package], prefix, [place])
        )
    except BedError as error:
        raise BedError(f"No {name} for the tests: {error}. Install {package}.") from error
    return prefix / place
