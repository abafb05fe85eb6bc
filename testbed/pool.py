"""A throw-away HTCondor pool, driven through the condor_* tools.

The bindings read one configuration per process, so they cannot serve several pools.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from testbed import binaries, ce, layout, product
from testbed.account import Account
from testbed.config import BRISK, DOMAIN, USERS, Knobs, render
from testbed.host import Host
from testbed.jobs import Job
from testbed.network import Network
from testbed.profiles import PROFILES
from testbed.waiting import BedError, WaitTimeout, wait_for

Ad = dict[str, Any]

ONE_HOST = ("cm",)
CLUSTER = ("cm", "ap", "ep1", "ep2")

# Now and then a tool's handshake fails on a sound pool, before it has asked for anything: in its
# key exchange, or because a schedd waits 20 s for a handshake of its own with the negotiator.
_NO_SESSION = re.compile("AUTHENTICATE:100|SECMAN:2007")

AD_TYPES = {"startd": "Machine", "schedd": "Scheduler", "negotiator": "Negotiator"}


class Pool:
    """See the package's docstring. A `host` argument is a short name, such as "ep1"."""

    def __init__(
        self,
        series: str = "25",
        hosts: Sequence[str] = ONE_HOST,
        config: Knobs | None = None,
        host_config: Mapping[str, Knobs] | None = None,
        auth: str = "IDTOKENS",
        keyless: Collection[str] = (),
        networked: bool = False,
        as_root: bool = False,
        host_series: Mapping[str, str] | None = None,
        timers: Knobs = BRISK,
        profile: str = "default",
    ) -> None:
        if (networked or as_root) and os.getuid():
            raise BedError("only root can start this pool; give its test the mark `root`")
        self.series = series
        self.profile = PROFILES[profile]
        self._strict = auth if self.profile.strict or auth != "IDTOKENS" else None
        self._shared_domain = DOMAIN if self._strict else (config or {}).get("UID_DOMAIN")
        self.binaries = binaries.find(series)
        self.account = Account.for_pools()
        # Not pytest's tmp_path, which is closed to the pool's account.
        self.dir = self.account.mkdir(Path(tempfile.mkdtemp(prefix="pool-", dir="/tmp")))
        self._network = Network() if networked else None
        names = [*hosts, *["ce"] * self.profile.has_ce]
        self.hosts = layout.plan_hosts(names, self.dir, self.binaries, self._network, as_root)
        self._everything = dict(self.hosts)
        self.hosts.pop("ce", None)  # it is no part of this pool
        self.state_dir = self.dir / "healer-state"
        self.healer_may_have_acted = False
        self.policy_dir = self.account.mkdir(self.dir / "policies.d")
        self.account.mkdir(self.dir / "jobs")
        for name, other in (host_series or {}).items():
            self.hosts[name].binaries = binaries.find(other)
        for host in self.hosts.values():
            layout.write_host(host, self.running("collector"), self._strict, timers)
            if knobs := self.profile.knobs(host.daemons):
                host.configure(knobs, "05-profile")
            host.configure(config or {}, "10-pool")
        if entrypoint := self._everything.get("ce"):
            layout.write_host(entrypoint, [entrypoint], self._strict, timers)
            knobs = ce.knobs(self.host("ap"), self.host("cm"), self.uid_domain())
            entrypoint.configure(knobs, "05-profile")
        for name, knobs in (host_config or {}).items():
            self.configure(name, knobs, "20-host")
        layout.write_credentials(self._everything.values(), self.dir / "tokens", keyless)
        if entrypoint:  # On a real site it shares the access point's host and account.
            token = layout.create_token(entrypoint, "-identity", self.user(entrypoint.account.name))
            entrypoint.starts_as.write(entrypoint.dir / "tokens.d/token", token, 0o600)

    def __enter__(self) -> Self:
        try:
            self.start(*self.hosts)
            if self.profile.has_ce:
                self.start_ce()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, *names: str) -> None:
        """Start these hosts' masters, and wait for their ads."""
        hosts = [self.host(name) for name in names]
        for host in hosts:
            host.start()
        wanted: set[tuple[str, ...]] = {(host.fqdn, "DaemonMaster") for host in hosts}
        wanted |= {(h.fqdn, AD_TYPES[d]) for h in hosts for d in h.daemons if d in AD_TYPES}
        if "cm2" in self.hosts:
            wanted -= {(self.host("cm2").fqdn, "Negotiator")}

        def missing() -> set[tuple[str, ...]]:
            seen = self.tool("condor_status", "-any", "-af", "Machine", "MyType", check=False)
            return wanted - {tuple(line.split()) for line in seen.splitlines()}

        try:
            wait_for(lambda: not missing(), 150)
        except WaitTimeout:
            said = [(h.dir / "master.out").read_text() + h.log("master")[-1500:] for h in hosts]
            raise BedError("\n".join([f"no ads from {missing()}", *said])) from None

    def start_ce(self) -> None:
        self.host("ce").start()
        listing = partial(self.tool, "condor_status", "-schedd", "-af", "Name", check=False)
        wait_for(lambda: listing(host="ce"), 150, "the CE's schedd")

    def close(self) -> None:
        for host in self._everything.values():
            host.stop()
        if self._network:
            self._network.close()
        shutil.rmtree(self.dir, ignore_errors=True)

    # Hosts and daemons

    def host(self, name: str) -> Host:
        """A host by name. "ap" and "ep1" mean the central manager where it has that role."""
        if name in ("ap", "ep1") and name not in self.hosts:
            return self.running("schedd" if name == "ap" else "startd")[0]
        return self._everything[name]

    def uid_domain(self, ap: str = "ap") -> str:
        return str(self._shared_domain or self.host("ap" if ap == "ce" else ap).fqdn)

    def user(self, name: str | None = None, ap: str = "ap") -> str:
        """The `User` of the jobs that the pool's account, or `name`, submits there."""
        return f"{name or self.account.name}@{self.uid_domain(ap)}"

    def tokens(self, token: str, host: str = "ap") -> Path:
        """The folder of a token: one of `layout.TOKENS`, "none", "user" or one of `USERS`."""
        if token != "user" and token not in USERS:
            return self.dir / "tokens" / token
        # The identity that FS would give a user who logs in on that host.
        identity = self.user(None if token == "user" else token, host)
        folder = self.dir / "tokens" / identity
        if not (folder / "token").exists():
            text = layout.create_token(self.host("cm"), "-identity", identity)
            self.account.write(self.account.mkdir(folder, 0o700) / "token", text, 0o600)
        return folder

    def running(self, daemon: str) -> list[Host]:
        """The hosts that are meant to run this daemon."""
        return [host for host in self.hosts.values() if daemon in host.daemons]

    def log_dir(self, host: str = "cm") -> Path:
        return self.host(host).dir / "log"

    def configure(self, host: str, knobs: Knobs, file: str = "50-site") -> Path:
        """Change a host's configuration on disk only. None removes a knob set here before."""
        return self.host(host).configure(knobs, file)

    def reconfig(self, host: str, daemon: str = "master") -> None:
        """Have a daemon read its files again, and wait until it has. A master tells all.

        By signal, which works whatever the daemon's address or security has become.
        """
        target = self.host(host)
        names = [name for name in target.daemons if daemon == "master" and target.find(name)]
        before = {name: target.log(name).count("Got SIGHUP") for name in (daemon, *names)}
        target.process(daemon).send_signal(signal.SIGHUP)
        wait_for(
            lambda: all(target.log(name).count("Got SIGHUP") > n for name, n in before.items()),
            what=f"the {daemon} on {host} to reconfigure",
            every=0.1,
        )

    def signal(self, host: str, daemon: str, number: int) -> None:
        """Signal a daemon, found among the descendants of the process that we started."""
        self.host(host).process(daemon).send_signal(number)

    # HTCondor's tools

    def tool(
        self,
        *command: str,
        host: str = "ap",
        token: str = "admin",
        check: bool = True,
        timeout: float = 60,
    ) -> str:
        """Run a condor_* tool on a host, and return its output."""
        env = self._client_env(host, token)
        me = self.account if token == "user" or token in USERS else Account.ours()
        run = partial(me.run, command, env, self.dir / "jobs", timeout, self.host(host).enter)
        if (done := run()).returncode and _NO_SESSION.search(done.stderr):
            done = run()
        if check and done.returncode:
            raise BedError(f"{' '.join(command)} failed: {done.stderr}{done.stdout}")
        return done.stdout

    def ads(self, kind: str, constraint: str = "true", attributes: Sequence[str] = ()) -> list[Ad]:
        """The collector's ads of one kind: "slot", "schedd", "negotiator", "master"..."""
        return self._json(["condor_status", f"-{kind}"], constraint, attributes, "cm")

    def slots(self, constraint: str = "true", attributes: Sequence[str] = ()) -> list[Ad]:
        return self.ads("slot", constraint, attributes)

    def queue(
        self, constraint: str = "true", attributes: Sequence[str] = (), ap: str = "ap"
    ) -> list[Ad]:
        return self._json(["condor_q", "-allusers"], constraint, attributes, ap)

    def submit(
        self,
        seconds: float = 3600,
        count: int = 1,
        on: str | None = None,
        ap: str = "ap",
        commands: Knobs | None = None,
        user: str = "user",
        **more: object,
    ) -> Job:
        """Submit `count` jobs that sleep, tied to the node `on` if one is named.

        `user` is alice, bob or carol, for another owner than the pool's account.
        Other keywords, and `commands` for names such as "MY.Tag", go into the submit file.
        """
        folder = Path(tempfile.mkdtemp(dir=self.dir / "jobs", prefix="job-"))
        # Open to all: the job may run as another user, or as nobody.
        self.account.write(self.account.mkdir(folder, 0o777) / "events", "", 0o666)
        description = {
            "executable": "/bin/sleep",
            "arguments": f"{seconds:g}",
            "transfer_executable": False,
            "request_memory": 128,
            "request_disk": 1024,
            "initialdir": folder,
            "log": folder / "events",
            **self.profile.submit,
            **(commands or {}),
            **more,
        }
        if on:
            here = f'TARGET.Machine == "{self.host(on).fqdn}"'
            also = description.get("requirements")
            description["requirements"] = f"{here} && ({also})" if also else here
        file = self.account.write(folder / "submit", f"{render(description)}queue {count}\n")
        said = self.tool("condor_submit", "-terse", str(file), host=ap, token=user)
        return Job(int(said.partition(".")[0]), count, ap, folder / "events", user)

    def remove(self, *jobs: Job) -> None:
        """Remove jobs, if they are still queued."""
        for job in jobs:
            self.tool("condor_rm", str(job.cluster), host=job.ap, token=job.user, check=False)

    def save(self, folder: Path) -> Path:
        """Copy what an admin would send in: each host's logs, and the ads."""
        for host in self._everything.values():
            (folder / host.name).mkdir(parents=True, exist_ok=True)
            for log in (host.dir / "log").glob("*Log*"):
                shutil.copy(log, folder / host.name)
        listings = {"condor_status.txt": ("cm", "condor_status", "-any", "-l")}
        for host in self.running("schedd"):
            listings[f"{host.name}/condor_q.txt"] = (host.name, "condor_q", "-allusers", "-l")
        for file, (name, *command) in listings.items():
            # The daemon may be the one that hangs.
            with contextlib.suppress(subprocess.TimeoutExpired):
                if listing := self.tool(*command, host=name, check=False, timeout=10):
                    (folder / file).write_text(listing)
        return folder

    # healer

    def save_healer(self, folder: Path) -> None:
        """Copy what each service printed, and the state folder with its audit log."""
        folder.mkdir(parents=True, exist_ok=True)
        for log in self.dir.glob("healer-*.log"):
            shutil.copy(log, folder)
        if self.state_dir.is_dir():
            # A service may still be running, and replace a file in the meantime.
            with contextlib.suppress(shutil.Error):
                shutil.copytree(self.state_dir, folder / "state", dirs_exist_ok=True)

    @property
    def env(self) -> dict[str, str]:
        """The environment of a healer on the central manager, with the acting token."""
        return self.healer_env()

    def healer_env(self, token: str = "act", host: str = "cm") -> dict[str, str]:
        """`token` is "act", "read" or "none"."""
        foreign = ("_CONDOR_", "CONDOR_", "HEALER_")
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith(foreign)}
        return inherited | self._client_env(host, token)

    def policies(self, toml: str, file: str = "50-test.toml") -> Path:
        """Put a policy file where `healer` reads it. Later names override earlier ones."""
        return self.account.write(self.policy_dir / file, toml)

    def healer_command(self, *arguments: str, host: str = "cm") -> list[str]:
        """The command line, with this pool's state and policy folders unless others are given."""
        self.healer_may_have_acted |= not product.only_reads(arguments)
        command = [*self.host(host).enter, product.COMMAND, *arguments]
        for option, folder in (("--state-dir", self.state_dir), ("--policies", self.policy_dir)):
            if option not in arguments:
                command += [option, str(folder)]
        return command

    def healer(
        self,
        *arguments: str,
        format: str | None = "json",
        token: str = "act",
        host: str = "cm",
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
    ) -> product.Result:
        """Run the real command to its end. `env` adds settings, such as HEALER_TIMEOUT."""
        if format and "--format" not in arguments:
            arguments += ("--format", format)
        command = self.healer_command(*arguments, host=host)
        return product.run(command, {**self.healer_env(token, host), **(env or {})}, timeout)

    @contextlib.contextmanager
    def service(
        self,
        *options: str,
        token: str = "act",
        host: str = "cm",
        env: Mapping[str, str] | None = None,
    ) -> Iterator[subprocess.Popen[bytes]]:
        """`healer run` in the background; what it prints goes to `dir`/healer-HOST.log."""
        command = self.healer_command("run", *options, host=host)
        with (self.dir / f"healer-{host}.log").open("a") as log:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", *command],
                env={**self.healer_env(token, host), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Linux gives each session its own share of the CPU.
            )
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()

    def passes(self, host: str = "cm") -> list[dict[str, Any]]:
        """The reports that a service with `--format json` has printed so far."""
        file = self.dir / f"healer-{host}.log"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in lines if line.startswith('{"schema"')]

    def audit(self) -> list[dict[str, Any]]:
        return product.read_audit(self.state_dir)

    def _client_env(self, host: str, token: str) -> dict[str, str]:
        tokens = str(self.tokens(token, host))
        env = self.host(host).env | {"_CONDOR_SEC_TOKEN_DIRECTORY": tokens}
        if token == "none":
            # A client with no token signs one for itself, if it can read the pool's key.
            env["_CONDOR_SEC_PASSWORD_DIRECTORY"] = tokens
            env["_CONDOR_SEC_TOKEN_POOL_SIGNING_KEY_FILE"] = f"{tokens}/POOL"
        return env

    def _json(
        self, command: list[str], constraint: str, attributes: Sequence[str], host: str
    ) -> list[Ad]:
        projection = ["-attributes", ",".join(attributes)] if attributes else []
        said = self.tool(*command, "-constraint", constraint, "-json", *projection, host=host)
        return list(json.loads(said.strip() or "[]"))
