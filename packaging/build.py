"""`make packages`: builds the wheel, and from it the DEBs and the RPMs, into dist/.

Each system gets the wheels that requirements.lock names, for its own Python. Nothing is compiled,
so one Debian machine builds them all, for its own processor. debhelper and rpmbuild do the rest.
"""

import email.utils
import os
import platform
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

import licences
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from healer import cli
from healer.install import files, roles

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
DIST = ROOT / "dist"
WORK = ROOT / "build/packages"
LOCK = ROOT / "requirements.lock"
NAME = "htcondor-healer"
EXTRA = "apprise"
GLIBC_MINOR = 28  # the oldest glibc 2 that HTCondor's bindings run on
PACKAGED_ROLES = ("access-point", "node")


@dataclass(frozen=True)
class System:
    name: str
    python: str
    revision: str


DEBIANS = (System("bookworm", "3.11", "1~deb12"), System("trixie", "3.13", "1~deb13"))
EL9 = System("el9", "3.12", "1.el9")
# The roles' packages have no Python in them, so they serve every Debian.
ANY_DEBIAN = System("unstable", "3", "1")


def main() -> None:
    os.umask(0o022)
    os.environ.setdefault("SOURCE_DATE_EPOCH", str(int(time.time())))
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", WORK, ROOT)
    (wheel,) = WORK.glob("*.whl")
    for system in DEBIANS:
        build_deb(system, lay_out(system, wheel), "any")
    build_deb(ANY_DEBIAN, lay_out(ANY_DEBIAN, None), "all")
    build_rpms(EL9, lay_out(EL9, wheel))

    DIST.mkdir(exist_ok=True)
    for stale in DIST.glob("htcondor[-_]healer*"):
        stale.unlink()
    for made in sorted([wheel, *WORK.glob("*.deb"), *WORK.glob("*.rpm")]):
        print(made.replace(DIST / made.name).relative_to(ROOT))
    shutil.rmtree(WORK)


def lay_out(system: System, wheel: Path | None) -> Path:
    """A folder with each role's files in ROLE/ and, given a wheel, healer's own in central/."""
    print(f"Packing {f'healer for {system.name}' if wheel else 'the roles'}", file=sys.stderr)
    folder = WORK / system.name
    for role in PACKAGED_ROLES:
        for file in roles.packaged(role).files():
            write(place := folder / role / file.place.relative_to("/"), file.text)
            place.chmod(file.mode)
    # healer's test job runs as this account.
    account = folder / "access-point/usr/lib/sysusers.d/healer-access-point.conf"
    write(account, files.ACCOUNT.read_text("utf-8"))
    shutil.copyfile(ROOT / "CHANGELOG.md", folder / "CHANGELOG.md")
    write(folder / "copyright", licences.HEALER)
    if wheel:
        central = folder / "central"
        install_libraries(system, wheel, central / "usr/lib/healer")
        write(folder / "copyright", licences.copyright_file(libraries(folder)))
        fill(HERE / "launcher", central / "usr/bin/healer", {"PYTHON": system.python})
        (central / "usr/bin/healer").chmod(0o755)
        for path, text in files.under(files.PACKAGE_PREFIX, cli.healer).items():
            write(central / path.relative_to("/"), text)
        manual = central / "usr/share/doc" / NAME
        shutil.copytree(ROOT / "docs", manual / "docs")
        shutil.copyfile(ROOT / "README.md", manual / "README.md")
        # A checkout's modes follow its owner's umask, and a wheel's its maker's.
        run("chmod", "-R", "u=rwX,go=rX", central)
    return folder


def install_libraries(system: System, wheel: Path, target: Path) -> None:
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1))]
    pip(
        *("install", "--target", target, "--constraint", LOCK, f"{wheel}[{EXTRA}]"),
        *("--no-compile", "--only-binary", ":all:", "--python-version", system.python),
        *(f"--platform={tag}_{platform.machine()}" for tag in tags),
    )
    # These name the machine that built the package.
    shutil.rmtree(target / "bin")
    for origin in target.glob("*.dist-info/direct_url.json"):
        origin.unlink()
    for file in target.rglob("*"):
        if file.is_file():
            file.chmod(0o755 if re.search(r"\.so(\.|$)", file.name) else 0o644)
    if problems := unfit(list(distributions(path=[str(target)])), system.python):
        raise SystemExit(f"For Python {system.python}: {'; '.join(problems)}")


def unfit(installed: list[Distribution], python: str) -> list[str]:
    """pip takes the newest of a library that the lock lacks, and it chooses a library's own
    dependencies by the Python that runs it, not by the one that it installs for."""
    lines = LOCK.read_text("utf-8").splitlines()
    locked = {canonicalize_name(Requirement(line).name) for line in lines if "==" in line}
    present = {canonicalize_name(each.name) for each in installed}
    there = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    needed = {
        canonicalize_name(need.name)
        for each in installed
        for need in map(Requirement, each.requires or ())
        if not need.marker or need.marker.evaluate(there)
    }
    return [
        *(f"{name} is not in {LOCK.name}" for name in sorted(present - locked - {NAME})),
        *(f"{name} is needed, and was not installed" for name in sorted(needed - present)),
    ]


def libraries(folder: Path) -> list[Distribution]:
    found = distributions(path=[str(folder / "central/usr/lib/healer")])
    return sorted((each for each in found if each.name != NAME), key=lambda d: d.name.lower())


def build_deb(system: System, folder: Path, architecture: str) -> None:
    for template in (HERE / "debian").rglob("*"):
        if template.is_file():
            fill(template, folder / template.relative_to(HERE), facts(system))
    (folder / "debian/rules").chmod(0o755)
    (folder / "copyright").replace(folder / "debian/copyright")
    run("dpkg-buildpackage", f"--build={architecture}", "--no-sign", cwd=folder)


def build_rpms(system: System, folder: Path) -> None:
    bundled = [
        f"Provides:       bundled(python3dist({canonicalize_name(each.name)})) = {each.version}"
        for each in libraries(folder)
    ]
    account = (folder / "central/usr" / files.SYSUSERS).read_text("utf-8").splitlines()[-1]
    spec = folder / f"{NAME}.spec"
    more = {"BUNDLED": "\n".join(bundled), "SYSUSERS": account}
    fill(HERE / "rpm" / spec.name, spec, facts(system) | more)
    macros = {
        "_topdir": folder / "rpm",
        "_dbpath": folder / "rpm/db",
        "_sourcedir": folder,
        "_rpmdir": WORK,
        "_rpmfilename": "%%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm",
        "_buildhost": "localhost",
    }
    run("rpmbuild", "-bb", *(f"--define={name} {value}" for name, value in macros.items()), spec)


def facts(system: System) -> dict[str, str]:
    """What stands for each @NAME@ in the files of debian/ and rpm/."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    when = int(os.environ["SOURCE_DATE_EPOCH"])
    packager = os.environ.get("DEBFULLNAME") or "Local build"
    return {
        "VERSION": project["version"],
        "REVISION": system.revision,
        "SUITE": system.name,
        "PYTHON": system.python,
        "GLIBC": f"2.{GLIBC_MINOR}",
        "MAINTAINER": f"{packager} <{os.environ.get('DEBEMAIL') or 'nobody@healer.invalid'}>",
        "DEB_DATE": email.utils.formatdate(when).replace("-0000", "+0000"),
        "RPM_DATE": time.strftime("%a %b %d %Y", time.gmtime(when)),
    }


def fill(template: Path, target: Path, values: Mapping[str, str]) -> None:
    write(target, re.sub(r"@([A-Z_]+)@", lambda name: values[name[1]], template.read_text("utf-8")))


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")


def pip(*arguments: str | Path) -> None:
    run(sys.executable, "-m", "pip", *arguments)


def run(*command: str | Path, cwd: Path | None = None) -> None:
    """Quiet, unless it fails."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SystemExit(f"{done.stdout}{done.stderr}{command[0]} failed; its files are in {WORK}")


if __name__ == "__main__":
    main()
