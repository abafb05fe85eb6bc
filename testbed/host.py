"""One host of a test pool: a master with its own folder, address and port."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

from testbed.account import Account
from testbed.binaries import Binaries
from testbed.config import DOMAIN, Knobs, render
from testbed.network import Namespace
from testbed.waiting import BedError

LOG_NAMES = {"schedd": "SchedLog", "startd": "StartLog", "had": "HADLog"}


@cache
def _pid_namespace() -> tuple[str, ...]:
    """The command that gives a process a /proc of its own, or none if this system forbids it."""
    as_user = ("--map-current-user",) if os.getuid() else ()
    command = ("unshare", *as_user, "--pid", "--fork", "--mount-proc")
    allowed = shutil.which("unshare") and not subprocess.call(
        [*command, "true"], stderr=subprocess.DEVNULL
    )
    return command if allowed else ()


@dataclass
class Host:
    """own_pids: hide other hosts' processes from this one. condor_procd reads all of /proc several
    times for each job, which beside a hundred other hosts takes more CPU than everything else.
    wrapper: a command that is given the master's to run, such as one that mounts disks first.
    """

    name: str
    daemons: tuple[str, ...]
    dir: Path
    ip: str
    port: int
    account: Account
    binaries: Binaries
    own_pids: bool = False
    as_root: bool = False
    namespace: Namespace | None = None
    wrapper: tuple[str, ...] = ()
    boots: int = 0
    _files: dict[str, dict[str, object]] = field(default_factory=dict, repr=False)
    _keeper: subprocess.Popen[bytes] | None = field(default=None, repr=False)

    @property
    def fqdn(self) -> str:
        """`Machine` in this host's ads, and the `Name` of its master, schedd and negotiator."""
        return f"{self.name}.{DOMAIN}"

    @property
    def address(self) -> str:
        return f"{self.ip}:{self.port}"

    @property
    def env(self) -> dict[str, str]:
        return {
            "CONDOR_CONFIG": str(self.dir / "condor_config"),
            "PATH": f"{self.binaries.path}:/usr/bin:/bin",
        }

    @property
    def starts_as(self) -> Account:
        """Who starts the master, and so must own the host's key and token."""
        return Account.named("root") if self.as_root else self.account

    @property
    def enter(self) -> list[str]:
        """What to put before a command to run it on this host's network."""
        return self.namespace.enter if self.namespace else []

    def firewall(
        self, *rules: str, chain: str = "input"
    ) -> contextlib.AbstractContextManager[None]:
        """Keep nftables rules in this host's "input" or "output" chain, for a `with` block."""
        if not self.namespace:
            raise BedError("only the hosts of a Pool(networked=True) have firewalls")
        return self.namespace.firewall(*rules, chain=chain)

    def cover(self, folder: Path, size: str = "1m") -> Callable[[], object]:
        """Mount an empty tmpfs over a folder, for this host alone. Returns what takes it off."""
        owner = folder.stat()
        options = f"size={size},mode=755,uid={owner.st_uid},gid={owner.st_gid}"
        return self._mount(folder, "-t", "tmpfs", "-o", options, "none")

    def make_read_only(self, folder: Path) -> Callable[[], object]:
        """For this host alone. Returns what undoes it."""
        return self._mount(folder, "--bind", "-o", "ro", str(folder))

    def hang(self, folder: Path) -> Callable[[], object]:
        """Whatever touches this folder waits, as on a file server that is gone. For this host
        alone. Returns what ends it: those that wait then get an error."""
        inside = self._among_own_mounts()
        # A FUSE file system whose server never answers. With default_permissions, all wait for the
        # server itself and can be killed, as on NFS. Without it, they wait for each other's locks,
        # and after two minutes this machine's kernel reports them as hung.
        with Path("/dev/fuse").open("r+b", buffering=0) as device:
            server = os.dup(device.fileno())
        options = f"fd={server},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
        mount = ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse", "-o", options]
        subprocess.run([*inside, *mount, "hung", folder], check=True, pass_fds=[server])

        def end() -> None:
            os.close(server)
            subprocess.run([*inside, "umount", "--lazy", "--no-canonicalize", folder], check=False)

        return end

    def _mount(self, folder: Path, *what: str) -> Callable[[], object]:
        inside = self._among_own_mounts()
        subprocess.run([*inside, "mount", *what, folder], check=True)
        return lambda: subprocess.run([*inside, "umount", "--lazy", folder], check=True)

    def add_account(self, name: str, uid: int) -> None:
        """For this host alone."""
        if not self.as_root:
            raise BedError("only the hosts of a Pool(as_root=True) have accounts of their own")
        with (self.dir / "passwd").open("a") as accounts:
            accounts.write(f"{name}:x:{uid}:{uid}::/nonexistent:/bin/false\n")

    def _among_own_mounts(self) -> list[str]:
        pid = self.process("master").pid
        if Path(f"/proc/{pid}/ns/mnt").readlink() == Path("/proc/self/ns/mnt").readlink():
            raise BedError("only the hosts of a Pool(as_root=True) have mounts of their own")
        return ["nsenter", "--mount", "--pid", f"--target={pid}"]

    def seen_inside(self, path: Path) -> Path:
        """A path as this host's daemons see it, under what `cover` has mounted."""
        return Path(f"/proc/{self.process('master').pid}/root{path}")

    def log(self, daemon: str) -> str:
        """A daemon's log so far."""
        file = self.dir / "log" / LOG_NAMES.get(daemon, f"{daemon.capitalize()}Log")
        return file.read_text(errors="replace") if file.exists() else ""

    def configure(self, knobs: Knobs, file: str) -> Path:
        """Add knobs to a file in `config.d`; None takes one out again."""
        merged = {**self._files.get(file, {}), **knobs}
        self._files[file] = {name: value for name, value in merged.items() if value is not None}
        return self.account.write(self.dir / "config.d" / file, render(self._files[file]))

    def start(self) -> None:
        """Start the master, after ending whatever is left of an earlier one."""
        self.stop()
        self.boots += 1
        namespace = _pid_namespace() if self.own_pids else ()
        namespace = namespace or (("unshare", "--mount") if self.as_root else ())
        keeper = [*namespace, sys.executable, "-P", str(Path(__file__).with_name("keeper.py"))]
        master = [*self.wrapper, str(self.binaries.release / "sbin/condor_master"), "-f"]
        if self.as_root:  # and so in a mount namespace of its own
            master = ["sh", "-c", 'mount --bind passwd /etc/passwd && exec "$@"', "boot", *master]
        with (self.dir / "master.out").open("a") as output:
            self._keeper = subprocess.Popen(
                [*self.enter, *keeper, str(self.starts_as.uid), str(self.starts_as.gid), *master],
                env=self.env,
                cwd=self.dir,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def stop(self) -> None:
        """Pull the plug: every daemon and job dies at once, and no ad is withdrawn."""
        keeper, self._keeper = self._keeper, None
        if keeper:
            keeper.communicate(timeout=60)

    def processes(self) -> list[psutil.Process]:
        """Every daemon and job of this host."""
        return psutil.Process(self._keeper.pid).children(recursive=True) if self._keeper else []

    def named(self, program: str) -> list[psutil.Process]:
        """This host's processes of one program, oldest first."""
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if Path(process.exe()).name == program:
                    found.append((process.create_time(), process.pid, process))
        return [process for *_, process in sorted(found)]

    def find(self, daemon: str) -> list[psutil.Process]:
        """This host's processes of one daemon, such as "schedd" or "shadow", oldest first."""
        return self.named(f"condor_{daemon}")

    def process(self, daemon: str) -> psutil.Process:
        if not (found := self.find(daemon)):
            raise BedError(f"no {daemon} runs on {self.name}")
        return found[0]
