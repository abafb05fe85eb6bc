"""Find HTCondor's programs: an installed HTCondor's, or else Debian's, unpacked into a cache."""

import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from testbed import cache, debian
from testbed.waiting import BedError

SUITES = {"25": "forky", "23": "trixie"}
SERIES = tuple(SUITES)


@dataclass(frozen=True)
class Binaries:
    """One HTCondor release on disk."""

    release: Path
    version: str

    @property
    def series(self) -> str:
        return self.version.partition(".")[0]

    @property
    def libexec(self) -> Path:
        layouts = (self.release / name for name in ("libexec/condor", "lib/condor/libexec"))
        return next(filter(Path.is_dir, layouts), self.release / "libexec")

    @property
    def path(self) -> str:
        return f"{self.release}/bin:{self.release}/sbin"


@functools.cache
def find(series: str) -> Binaries:
    """The programs of one series, such as "25". Safe to call from many processes at once."""
    if (found := installed()) and found.series == series:
        return found
    try:
        return unpacked(series)
    except BedError as error:
        raise BedError(
            f"No HTCondor {series}.x for the test pools: {error}.\n"
            f"Install HTCondor {series}.x (it need not run), or put its sbin folder on PATH. "
            "Or, to have Debian's build unpacked, install apt, dpkg and debian-archive-keyring."
        ) from error


@functools.cache
def installed() -> Binaries | None:
    """This system's own HTCondor. Only its programs are used, never its configuration."""
    master = shutil.which("condor_master", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    return _inspect(Path(master).resolve().parents[1]) if master else None


def unpacked(series: str) -> Binaries:
    if series not in SUITES:
        raise BedError(f"Debian's builds are known for {' and '.join(SERIES)} only")
    suite = SUITES[series]

    def fill(prefix: Path) -> None:
        programs = ("usr/bin/*", "usr/sbin/*", "usr/libexec/condor/**/*")
        debian.unpack(suite, ["condor"], prefix, programs, only=("condor_", "lib", "zlib"))
        if (found := _inspect(prefix / "usr")).series != series:
            raise BedError(f"Debian {suite} has HTCondor {found.version}")

    return _inspect(cache.entry(suite, f"HTCondor {series}.x", fill) / "usr")


def _inspect(release: Path) -> Binaries:
    program = release / "bin/condor_version"
    environment = {"CONDOR_CONFIG": "ONLY_ENV", "_CONDOR_CONDOR_IDS": "1.1"}
    done = subprocess.run([program], env=environment, capture_output=True, text=True, timeout=30)
    if not (version := re.search(r"CondorVersion: (\S+)", done.stdout)):
        raise BedError(f"{program} does not run: {done.stderr.strip()}")
    return Binaries(release, version[1])
