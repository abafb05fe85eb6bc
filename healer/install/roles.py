"""What healer adds to HTCondor's configuration on each kind of host.

A role is one file, joined from the parts in deploy/condor, and the programs that it names.
`healer setup --role` and the packages install the same text. They differ only in its head, which
says where the programs are and whom the rights go to.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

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
    second_try: bool = False

    @property
    def config(self) -> Path:
        return config_file(self.name, self.folder)

    def files(self) -> Iterator[File]:
        """The programs come first, so that a reconfig never finds one missing."""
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
        lines = [
            f"# healer's part of HTCondor's configuration, for the role {self.name}.",
            "# An upgrade replaces this file. Put your own knobs in a file that is read before it.",
            f"HEALER_PROGRAMS = {self.programs}",
            f"HEALER_IDENTITY = {self.identity}"
            if self.identity
            else "# No right is granted until you set HEALER_IDENTITY = healer@DOMAIN.",
            *["HEALER_SECOND_TRY = true"] * self.second_try,
        ]
        return "".join(f"{line}\n" for line in lines)


def config_file(role: str, folder: Path) -> Path:
    return folder / f"99-healer-{role}.conf"


def packaged(role: str) -> Role:
    return Role(role, CONFIG_DIR, PACKAGED_PROGRAMS)


def setting(file: Path, knob: str) -> str:
    """What the head of an installed role's file gives a knob."""
    text = file.read_text("utf-8", "replace") if file.is_file() else ""
    found = re.search(rf"^{knob} = (\S+)$", text, re.MULTILINE)
    return found[1] if found else ""
