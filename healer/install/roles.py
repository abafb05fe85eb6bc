"""What healer adds to HTCondor's configuration on each kind of host.

A role is one file, joined from the parts in deploy/condor, and the programs that it names.
`healer setup --role` and the packages install the same text. They differ only in its head, which
says where the programs are and whom the rights go to.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from healer.install.files import DEPLOY, DROP_IN

ROLES = ("manager", "access-point", "node")
CONFIG_DIR = Path("/etc/condor/config.d")
PACKAGED_PROGRAMS = Path("/usr/libexec/healer")

_PARTS = DEPLOY / "condor"
_FOR_ALL = _PARTS / "10-administrator.conf"


@dataclass(frozen=True)
class File:
    place: Path
    text: str
    mode: int


@dataclass(frozen=True)
class Role:
    name: str
    folder: Path  # one that HTCondor reads
    programs: Path
    identity: str = ""  # without one, no right is granted
    second_try: bool | None = None  # None leaves it to the site's own files
    beside_package: bool = False  # the role's package has brought all but the site's choices

    @property
    def config(self) -> Path:
        return self.folder / f"{90 if self.beside_package else 99}-healer-{self.name}.conf"

    def files(self) -> Iterator[File]:
        """The programs come first, so that a reconfig never finds one missing."""
        if self.beside_package:
            yield File(self.config, self._choices(), 0o644)
            return
        source = _PARTS / self.name
        for file in sorted(source.rglob("*")):
            if file.is_file() and not (file.parent == source and file.suffix == ".conf"):
                text = file.read_text("utf-8")
                mode = 0o755 if text.startswith("#!") else 0o644
                yield File(self.programs / file.relative_to(source), text, mode)
        parts = [_FOR_ALL, *sorted(source.glob("*.conf")), *[DROP_IN] * (self.name == "node")]
        texts = [self._head(), *(part.read_text("utf-8") for part in parts)]
        yield File(self.config, "\n".join(texts), 0o644)

    def _head(self) -> str:
        return (
            f"# healer's part of HTCondor's configuration, for the role {self.name}.\n"
            "# An upgrade replaces this file. Put your own knobs in an earlier file.\n"
            f"HEALER_PROGRAMS = {self.programs}\n{self._choices()}"
        )

    def _choices(self) -> str:
        if not self.identity:
            return "# No right is granted until you set HEALER_IDENTITY = healer@DOMAIN.\n"
        return "".join(f"{knob} = {value}\n" for knob, value in self.chosen.items())

    @property
    def chosen(self) -> dict[str, str]:
        """The knobs that hold the admin's choices."""
        knobs = {"HEALER_IDENTITY": self.identity}
        if self.second_try is not None:
            knobs["HEALER_SECOND_TRY"] = str(self.second_try).lower()
        return knobs


def packaged(role: str) -> Role:
    return Role(role, CONFIG_DIR, PACKAGED_PROGRAMS)


def is_packaged(role: str, folder: Path) -> bool:
    """Whether the role's file in this folder came in its package."""
    return setting(folder, "HEALER_PROGRAMS", role).value == str(PACKAGED_PROGRAMS)


class Setting(NamedTuple):
    value: str = ""
    file: str = ""

    @property
    def is_on(self) -> bool:
        return self.value.lower() in ("true", "yes", "1")


def setting(folder: Path, knob: str, role: str = "*") -> Setting:
    """The last value that healer's files give a knob, in the order in which HTCondor reads them.

    With a role, only in the files that `setup` or a package wrote for it.
    """
    pattern = "*healer*.conf" if role == "*" else f"9[09]-healer-{role}.conf"
    line = re.compile(rf"(?im)^[ \t]*{knob}[ \t]*=[ \t]*(\S+)\s*$")
    found = [
        Setting(value, file.name)
        for file in sorted(filter(Path.is_file, folder.glob(pattern)))
        for value in line.findall(file.read_text("utf-8", "replace"))
    ]
    return found[-1] if found else Setting()
