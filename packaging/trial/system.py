"""A throw-away Debian system under its own systemd, with a one-host HTCondor pool.

Its tree is bootstrapped once and cached. Each boot writes to memory alone, and has a network of its
own with no way out; what apt will need there is downloaded beforehand.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import uuid
from pathlib import Path

import psutil

from testbed import binaries, cache, debian, wait_for

ROOT = Path(__file__).parents[2]
HOST = "cm.pool.test"
SUITES = {12: "bookworm", 13: "trixie"}
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
POOL = f"""
use ROLE : CentralManager, Submit, Execute
CONDOR_HOST = {HOST}
NETWORK_INTERFACE = 127.0.0.1
UID_DOMAIN = pool.test
NUM_CPUS = 2
BASE_CGROUP =
RUNBENCHMARKS = false
CLAIM_WORKLIFE = -1
NEGOTIATOR_INTERVAL = 5
NEGOTIATOR_CYCLE_DELAY = 2
UPDATE_INTERVAL = 5
SCHEDD_INTERVAL = 5
"""


def tree(release):
    """Debian's important packages, and its HTCondor where it has one: Debian 12 has none."""
    suite = SUITES[release]

    def fill(folder):
        extra = "dbus,condor" if release > 12 else "dbus"
        options = ["--mode=root", "--variant=important", f"--include={extra}"]
        subprocess.run(["mmdebstrap", *options, suite, folder, debian.mirror()], check=True)

    return cache.entry(f"system-{suite}", f"Debian {release}", fill)


def download(folder, *packages):
    """Into the tree's apt cache; nothing is installed."""
    apt = ["chroot", folder, "apt-get", "-qq"]
    with folder.with_suffix(".apt-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second apt would fail, and not wait
        subprocess.run(["cp", "-L", "/etc/resolv.conf", folder / "etc"], check=True)
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--download-only", "--yes", *packages], check=True)


class System:
    def __init__(self, release, leader):
        self.release, self._leader = release, leader

    def run(self, script, check=True):
        """As root, in the folder that holds the packages. Returns what it printed."""
        print(f"# {script.strip()}", flush=True)
        done = self._shell(script)
        print(done.stdout, end="", flush=True)
        assert done.returncode == 0 or not check, f"exit status {done.returncode}"
        return done.stdout

    def ask(self, script):
        """Quietly; empty if it fails."""
        done = self._shell(script)
        return "" if done.returncode else done.stdout.strip()

    def write(self, place, text):
        subprocess.run(
            self._inside("tee", place), input=text.encode(), capture_output=True, check=True
        )

    def _inside(self, *command):
        env = [f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"]
        return ["nsenter", "--all", f"--target={self._leader}", "env", "-i", *env, *command]

    def _shell(self, script):
        return subprocess.run(
            self._inside("bash", "-ec", f"cd /mnt\n{script}"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )

    def start_pool(self):
        if self.release == 12:
            self._adopt_condor(binaries.unpacked("25").release.parent)
        self.write("/etc/condor/config.d/10-pool.conf", POOL)
        self.run("useradd --create-home user; systemctl restart condor; condor_version")
        ready = "condor_status -af Name | grep slot && condor_status -schedd -af Name"
        wait_for(lambda: self.ask(ready), 300, "the pool", every=2)

    def _adopt_condor(self, unpacked):
        """The test bed's programs, with the unit and configuration of their Debian package."""
        self.run(
            f"""
            useradd --system --home-dir /var/lib/condor condor
            cp -r {unpacked}/etc/condor /etc
            sed -i 's|^RELEASE_DIR.*|RELEASE_DIR = {unpacked}/usr|' /etc/condor/condor_config
            sed -i '/^LOCAL_CONFIG_DIR/s|/usr/share|{unpacked}&|' /etc/condor/condor_config
            cp {unpacked}/usr/lib/systemd/system/condor.service /etc/systemd/system
            ln -s {unpacked}/usr/bin/condor_* /usr/bin; ln -s {unpacked}/usr/sbin/condor_* /usr/sbin
            install -d -o condor -g condor /var/{{run/,log/,lock/,spool/}}condor
            install -d -o condor -g condor /var/lib/condor/execute
            install -d -m 700 /etc/condor/{{passwords,tokens}}.d
            """
        )


@contextlib.contextmanager
def boot(release, log, shared=()):
    """`shared`: folders of this machine that the system may read, at the same place."""
    folder = tree(release)
    (folder / "etc/hostname").write_text(f"{HOST}\n")
    (folder / "etc/hosts").write_text(f"127.0.0.1 {HOST} localhost\n")
    if release == 12:
        shared = (*shared, binaries.unpacked("25").release.parent)
    name = f"healer-{uuid.uuid4().hex[:8]}"
    command = [
        *("setpriv", "--pdeathsig", "TERM", "systemd-nspawn", "--boot", "--private-network"),
        *(f"--directory={folder}", "--volatile=overlay", f"--machine={name}"),
        *("--register=no", "--keep-unit", "--link-journal=no", "--console=read-only"),
        *(f"--bind-ro={place}" for place in (f"{ROOT / 'dist'}:/mnt", *shared)),
    ]
    env = os.environ | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
    with _cgroup(name) as enter, log.open("w") as output:
        nspawn = subprocess.Popen(
            [*enter, *command], env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        try:
            system = System(release, wait_for(lambda: _init_of(nspawn, log), what="systemd"))
            wait_for(lambda: system.ask("systemctl is-active multi-user.target"), 300, "the boot")
            system.write(
                "/etc/apt/apt.conf.d/yes",
                'APT::Get::Assume-Yes "true";\nquiet "2";\nDpkg::Use-Pty "0";\n',
            )
            yield system
        finally:
            nspawn.send_signal(signal.SIGTERM)  # an orderly shutdown
            nspawn.wait(300)


@contextlib.contextmanager
def _cgroup(name):
    """The start of a command that runs in a new cgroup, below this process's.

    nspawn puts a system in `payload`, below its own cgroup. Two systems that shared that one would
    stop each other's services.
    """
    top = Path("/sys/fs/cgroup")
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    # A machine with both versions of cgroups has two trees, and nspawn uses both.
    trees = [top / "unified", top / "systemd"] if (top / "unified").is_dir() else [top]
    groups = [each / own / name for each in trees]
    groups[0].mkdir()
    try:
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', groups[0] / "cgroup.procs"]
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


def _init_of(nspawn, log):
    assert nspawn.poll() is None, log.read_text()
    children = psutil.Process(nspawn.pid).children()
    return next((child.pid for child in children if child.name() == "systemd"), None)
