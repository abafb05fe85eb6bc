"""The accounts that own a test pool's daemons and jobs."""

import os
import pwd
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @classmethod
    def for_pools(cls) -> "Account":
        """Ourselves; or, for root, `daemon`, which every Linux system has."""
        return cls.named("daemon") if os.getuid() == 0 else cls.ours()

    @classmethod
    def named(cls, name: str) -> "Account":
        entry = pwd.getpwnam(name)
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid)

    @classmethod
    def ours(cls) -> "Account":
        return cls(pwd.getpwuid(os.getuid()).pw_name, os.getuid(), os.getgid())

    def mkdir(self, folder: Path, mode: int = 0o755) -> Path:
        folder.mkdir(exist_ok=True)
        return self._own(folder, mode)

    def write(self, file: Path, text: str, mode: int = 0o644) -> Path:
        """Replace a file in one step: a daemon that reads half a configuration exits."""
        draft = file.with_name(f".{file.name}.new")
        draft.write_text(text)
        return self._own(draft, mode).replace(file)

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: Path,
        timeout: float,
        enter: Sequence[str] = (),
    ) -> subprocess.CompletedProcess[str]:
        """Run a command as this account, after entering a host's namespace with `enter`."""
        become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]
        return subprocess.run(
            [*enter, *(become if self.uid != os.getuid() else ()), *command],
            env=env,
            cwd=cwd,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )

    def _own(self, path: Path, mode: int) -> Path:
        os.chown(path, self.uid, self.gid)
        path.chmod(mode)
        return path
