"""The files that go with the command: units, examples, the man page and shell completion.

The packages put them under /usr, and `healer setup` under /usr/local. The man page and the
completion are made from the command itself, so they cannot fall behind it.
"""

from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from healer.install import manual

PIP_PREFIX = Path("/usr/local")
PACKAGE_PREFIX = Path("/usr")

_PACKAGE = Path(__file__).resolve().parents[1]
# The one copy lies beside the package in a checkout, and inside it in a wheel.
DEPLOY = next(path for path in (_PACKAGE / "deploy", _PACKAGE.parent / "deploy") if path.is_dir())
EXAMPLE_SETTINGS = DEPLOY / "systemd/healer.toml"
DROP_IN = DEPLOY / "condor/99-healer-quarantine.conf"
ACCOUNT = DEPLOY / "systemd/healer.sysusers"
SYSUSERS = "lib/sysusers.d/healer.conf"

_COMPLETIONS = {
    "share/bash-completion/completions/healer": BashComplete,
    "share/zsh/site-functions/_healer": ZshComplete,
    "share/fish/vendor_completions.d/healer.fish": FishComplete,
}


def is_packaged() -> bool:
    """Whether this very healer came in a DEB or an RPM."""
    return _PACKAGE.is_relative_to(PACKAGE_PREFIX / "lib/healer")


def units() -> list[Path]:
    return sorted([*DEPLOY.glob("systemd/*.service"), *DEPLOY.glob("systemd/*.timer")])


def under(prefix: Path, command: click.Group) -> dict[Path, str]:
    """Each file's place and text, for a healer that is started as PREFIX/bin/healer."""
    for_others = sorted(
        file for file in DEPLOY.glob("*/*") if file.parent.name not in ("systemd", "condor")
    )
    copied = {
        SYSUSERS: ACCOUNT,
        **{f"lib/systemd/system/{unit.name}": unit for unit in units()},
        **{f"share/healer/{file.name}": file for file in (EXAMPLE_SETTINGS, DROP_IN, *for_others)},
    }
    texts = {
        place: file.read_text("utf-8").replace(f"{PIP_PREFIX}/bin/healer", f"{prefix}/bin/healer")
        for place, file in copied.items()
    }
    texts["share/man/man1/healer.1"] = manual.render(command, prefix)
    for place, shell in _COMPLETIONS.items():
        texts[place] = shell(command, {}, "healer", "_HEALER_COMPLETE").source()
    return {prefix / place: text for place, text in texts.items()}
