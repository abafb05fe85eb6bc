"""Unpack packages of one Debian suite into a folder, without installing anything.

The suite's own libraries and loader come along and the programs are pointed at them, so that
they run on an older system. apt works in a scratch folder and needs no root.
"""

import getpass
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from testbed.waiting import BedError

KEYRING = Path("usr/share/keyrings/debian-archive-keyring.gpg")
MIRROR_VARIABLE = "TESTBED_DEBIAN_MIRROR"


def unpack(
    suite: str,
    packages: Sequence[str],
    prefix: Path,
    programs: Sequence[str],
    only: tuple[str, ...] = ("",),
) -> None:
    """Fill `prefix` with these packages and all that they depend on.

    programs: patterns for the files under `prefix` that must run.
    only: how the names of the packages that are worth unpacking begin.
    """
    patchelf = _program("patchelf")
    _program("apt-get")
    _program("dpkg-deb")
    with tempfile.TemporaryDirectory() as scratch:
        for package in _download(suite, packages, Path(scratch)):
            if package.name.startswith(only):
                _run("dpkg-deb", "-x", package, prefix)
    if programs:
        _relocate(prefix, programs, patchelf)


def _download(suite: str, packages: Sequence[str], scratch: Path) -> list[Path]:
    address, sources = mirror(), scratch / "sources.list"
    apt = [*_private_apt(scratch / "suite"), "-o", f"Dir::Etc::sourcelist={sources}"]
    apt += ["-o", "Dir::Etc::sourceparts=/dev/null", "-o", "APT::Default-Release="]

    def update(keyring: Path) -> None:
        sources.write_text(f"deb [signed-by={keyring}] {address} {suite} main\n")
        _run(*apt, "update")

    try:
        update("/" / KEYRING)
    except BedError:
        # A system's keyring can be missing, or older than the keys that sign a later suite.
        update(_newest_keyring(scratch / "keyring"))
    _run(*apt, "install", "--download-only", "--no-install-recommends", "-y", *packages)
    return sorted((scratch / "suite/cache/archives").glob("*.deb"))


def _newest_keyring(folder: Path) -> Path:
    """Debian's keyring, from the sources that this system already trusts."""
    apt = _private_apt(folder)
    _run(*apt, "update")
    _run(*apt, "download", "debian-archive-keyring", cwd=folder)
    _run("dpkg-deb", "-x", next(folder.glob("*.deb")), folder)
    return folder / KEYRING


def _private_apt(folder: Path) -> list[str]:
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "cache/archives/partial").mkdir(parents=True)
    (folder / "status").touch()
    options = {
        "Dir::State::lists": folder / "lists",
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder / "cache",
        "APT::Sandbox::User": getpass.getuser(),
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "Debug::NoLocking": 1,
    }
    return ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]


def mirror() -> str:
    if mirror := os.environ.get(MIRROR_VARIABLE):
        return mirror
    known = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    for uri in known.split():
        if uri.rstrip("/").endswith(("/debian", "/debian.list")):
            return uri
    raise BedError(f"apt knows no Debian mirror; name one in {MIRROR_VARIABLE}")


def _relocate(prefix: Path, programs: Sequence[str], patchelf: str) -> None:
    loader = next(prefix.glob("usr/lib/*-linux-gnu/ld-linux*"))
    private = [prefix / "usr/lib/condor", loader.parent / "systemd", loader.parent / "pulseaudio"]
    rpath = ":".join(map(str, [loader.parent, prefix / "usr/lib", *private]))
    for pattern in programs:
        for file in prefix.glob(pattern):
            if _is_elf(file) and _has_loader(file, patchelf):
                _run(
                    patchelf,
                    *("--set-interpreter", loader, "--force-rpath", "--set-rpath", rpath, file),
                )
    # A library's own RUNPATH would hide the program's RPATH from its dependencies.
    for pattern in ("libcondor*", "libclassad*", "libsystemd-*", "libpulse*"):
        for file in filter(_is_elf, (prefix / "usr/lib").rglob(pattern)):
            _run(patchelf, "--remove-rpath", file)


def _is_elf(file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _has_loader(file: Path, patchelf: str) -> bool:
    asked = subprocess.run([patchelf, "--print-interpreter", file], capture_output=True)
    return asked.returncode == 0


def _program(name: str) -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if found := shutil.which(name, path=path):
        return found
    raise BedError(f"{name} is not installed")


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, timeout=900, umask=0o022
    )
    if done.returncode:
        raise BedError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
