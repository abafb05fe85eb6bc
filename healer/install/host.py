"""The account, folders and files that the service needs on this host.

Every step may be repeated. It changes only what is missing or out of date. Only `arm` changes
the settings.
"""

import os
import pwd
import re
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from stat import S_IMODE
from typing import TypeVar

import click

from healer.condor import workers
from healer.condor.tools import run_program
from healer.errors import HealerError
from healer.install import files
from healer.install.roles import Role
from healer.model.probes import Failure
from healer.settings import DEFAULT_FILE, DEFAULT_POLICIES

T = TypeVar("T")

ACCOUNT = "healer"
STATE = Path("/var/lib/healer")
_APPLY = 'mode = "apply"'
PATIENCE = 120  # seconds, for each program that is run


def own_command() -> Path:
    """The program that was started, behind any link."""
    started = Path(sys.argv[0])
    by_name = started.name == "healer"  # and not as `python -m healer`
    return (started if by_name else Path(sysconfig.get_path("scripts"), "healer")).resolve()


class Host:
    """This host; or, given `root`, a folder in its place, with no account and no systemd."""

    def __init__(self, root: Path | None) -> None:
        self.is_real = root is None
        self.changed: list[str] = []
        self._root = (root or Path("/")).absolute()

    def path(self, place: Path) -> Path:
        return self._root / place.relative_to("/")

    def install_files(self, command: click.Group) -> None:
        """What a package would have brought."""
        if self.is_real and (files.PACKAGE_PREFIX / "lib/healer").exists():
            raise HealerError(
                f"healer's package is installed, and {own_command()} is another copy, which would "
                "hide it. Run /usr/bin/healer setup, or remove the package first"
            )
        if self.is_real:
            self.make_account()
            self._require_runnable()
        self._link(self.path(files.PIP_PREFIX / "bin/healer"))
        for place, text in files.under(files.PIP_PREFIX, command).items():
            self._put(self.path(place), text, 0o644)
        if self.is_real and self.changed and Path("/run/systemd/system").is_dir():
            self._run("systemctl", "daemon-reload")

    def install_role(self, role: Role) -> None:
        for file in role.files():
            self._put(self.path(file.place), file.text, file.mode)
        # The role's file holds the drop-in. HTCondor reads no subfolder, so the copy rests there.
        if role.name == "node" and (old := self.path(role.folder / files.DROP_IN.name)).exists():
            kept = self.path(role.programs / f"{old.name}.old")
            kept.parent.mkdir(exist_ok=True)
            self.changed.append(str(old.replace(kept)))

    def arm(self, test_schedd: str) -> None:
        """Let the service act, and start it. Any other setting stays, `armed` among them.

        Test jobs go to `test_schedd`, unless the settings name one.
        """
        file = self.path(DEFAULT_FILE)
        text = file.read_text("utf-8-sig")
        armed, found = re.subn(r"(?m)^[ \t]*mode[ \t]*=.*$", _APPLY, text, count=1)
        armed = armed if found else f"{_APPLY}\n{text}"
        if test_schedd and not re.search(r"(?m)^[ \t]*canary_schedd[ \t]*=", text):
            armed = re.sub(f"(?m)^{_APPLY}$", f'{_APPLY}\ncanary_schedd = "{test_schedd}"', armed)
        if armed != text:
            file.write_text(armed, "utf-8")
            self.changed.append(str(file))
        if self.is_real:
            self._run("systemctl", "enable", "--quiet", "healer")
            self._run("systemctl", "restart", "healer")

    def reload_condor(self) -> None:
        self._run("systemctl", "reload", "condor")

    def make_folders(self) -> None:
        """The settings are root's, so that the service cannot arm itself."""
        for folder in (DEFAULT_FILE.parent, DEFAULT_POLICIES):
            self._folder(self.path(folder), 0o750, owner="root")
        self._folder(self.path(STATE), 0o750, owner=ACCOUNT)
        self._folder(self.token_file.parents[1], 0o700, owner=ACCOUNT)
        if not os.path.lexists(settings := self.path(DEFAULT_FILE)):
            write(settings, files.EXAMPLE_SETTINGS.read_text("utf-8"), 0o640)
            self._give(settings, "root")
        self.as_account(lambda: self.token_file.parent.mkdir(0o700, exist_ok=True))

    @property
    def token_file(self) -> Path:
        """HTCondor looks for an account's tokens in its home folder."""
        home = Path(_account().pw_dir) if self.is_real else self.path(DEFAULT_FILE.parent)
        return home / ".condor/tokens.d/healer"

    def as_account(self, task: Callable[[], T]) -> T:
        """For work in the account's own folders, where a link could lead root anywhere."""

        def work() -> T:
            if self.is_real:
                account = _account()
                os.initgroups(ACCOUNT, account.pw_gid)
                os.setgid(account.pw_gid)
                os.setuid(account.pw_uid)
                os.chdir("/")
            try:
                return task()
            except OSError as error:
                raise workers.CallError(Failure.ERROR, problem(error)) from error

        if isinstance(result := workers.run(work, PATIENCE), workers.Failed):
            raise HealerError(result.text)
        return result

    def make_account(self) -> None:
        try:
            pwd.getpwnam(ACCOUNT)
        except KeyError:
            self._run("systemd-sysusers", "-", stdin=files.ACCOUNT.read_text("utf-8"))
            self.changed.append(f"the account {ACCOUNT}")

    def _put(self, file: Path, text: str, mode: int) -> None:
        if not (file.is_file() and file.read_bytes() == text.encode()) or (
            S_IMODE(file.stat().st_mode) != mode
        ):
            write(file, text, mode)
            self.changed.append(str(file))

    def _require_runnable(self) -> None:
        command = str(own_command())
        try:
            self.as_account(lambda: run_program([command, "run", "--help"]))
        except HealerError as error:
            raise HealerError(
                f"the account {ACCOUNT} cannot start this copy of healer ({error}). Install it, "
                "and its Python, where all may read: in /opt/healer, with umask 022"
            ) from error

    def _link(self, link: Path) -> None:
        if link.resolve() == own_command():
            return
        if link.exists() and not link.is_symlink():
            raise HealerError(f"{link} is another program. Move it away, and run this again")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(own_command())
        self.changed.append(str(link))

    def _folder(self, folder: Path, mode: int, *, owner: str) -> None:
        if not os.path.lexists(folder):
            folder.mkdir(mode, parents=True)
            self._give(folder, owner)

    def _give(self, made: Path, owner: str) -> None:
        if self.is_real:
            os.chown(made, pwd.getpwnam(owner).pw_uid, _account().pw_gid, follow_symlinks=False)
        self.changed.append(str(made))

    @staticmethod
    def _run(*command: str, stdin: str = "") -> None:
        try:
            run_program(command, PATIENCE, stdin=stdin)
        except workers.CallError as error:
            raise HealerError(str(error)) from error


def _account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(ACCOUNT)
    except KeyError:
        raise HealerError(f"there is no account {ACCOUNT}; systemd-sysusers makes it") from None


def write(file: Path, text: str, mode: int) -> None:
    """In one step, and never with a wider mode: the service may be reading, and so may others."""
    file.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
        draft.chmod(mode)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def problem(error: OSError) -> str:
    return f"{error.filename2 or error.filename or 'a file'}: {error.strerror}"
