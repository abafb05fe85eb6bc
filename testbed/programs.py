"""The programs that tests need besides HTCondor: this system's, or else Debian's, unpacked.

`python -m testbed` fetches all that are missing. Nothing is installed, and root is not needed.
"""

import functools
import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from testbed import cache, debian
from testbed.waiting import BedError

SUITE = "trixie"


@dataclass(frozen=True)
class Source:
    """packages: Debian's, the program's own first.
    place: where they put the program.
    settings: given their folder, the environment that leads the program to its files there.
    """

    packages: tuple[str, ...]
    place: str
    settings: Callable[[Path], Mapping[str, object]] = lambda _: {}


def _fonts(prefix: Path) -> Mapping[str, object]:
    file = prefix / "fonts.conf"
    folders = f"<dir>{prefix}/usr/share/fonts</dir><cachedir>{prefix}/fonts.cache</cachedir>"
    file.write_text(f"<fontconfig>{folders}</fontconfig>\n")
    return {"FONTCONFIG_FILE": file}


def _units(prefix: Path) -> Mapping[str, object]:
    # After the colon come the usual folders, and those of the units that are being checked.
    return {"SYSTEMD_UNIT_PATH": f"{prefix}/usr/lib/systemd/system:"}


SOURCES = {
    "chromium": Source(
        ("chromium-headless-shell", "fonts-dejavu-core"),
        "usr/lib/chromium/chromium-headless-shell",
        _fonts,
    ),
    "ip": Source(("iproute2",), "usr/bin/ip"),
    "nft": Source(("nftables",), "usr/sbin/nft"),
    "prometheus": Source(("prometheus",), "usr/bin/prometheus"),
    "promtool": Source(("promtool",), "usr/bin/promtool"),
    "systemd-analyze": Source(("systemd",), "usr/bin/systemd-analyze", _units),
}


@functools.cache
def find(name: str) -> Path:
    """The program of that name, fetched if need be."""
    if installed := shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
        return Path(installed)
    try:
        return cache.entry(name, name, functools.partial(_unpack, name)) / "launch" / name
    except BedError as error:
        raise BedError(f"No {name} for the tests: {error}. Install it, or apt and dpkg.") from error


def search_path() -> str:
    """What to add to PATH, for the programs that have been fetched."""
    return os.pathsep.join(str(cache.folder() / name / "launch") for name in SOURCES)


def _unpack(name: str, prefix: Path) -> None:
    source = SOURCES[name]
    debian.unpack(SUITE, source.packages, prefix, [source.place])
    settings = [f"{key}={value}" for key, value in source.settings(prefix).items()]
    command = shlex.join(["env", *settings, str(prefix / source.place)])
    launcher = prefix / "launch" / name
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)
