"""A pool in memory, for tests of decisions, time and crashes. Everything else of healer is real.

Commands are appended to a file, the wire, which outlives a process that is killed.
"""

import json
import re
import time
from dataclasses import replace

from click.testing import CliRunner

from healer import settings
from healer.cli import healer
from healer.condor import collector, commands, probes, workers
from healer.cycle import Mode, run_pass
from healer.model.ad import Ad
from healer.model.findings import Unread
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue, Snapshot
from healer.site import Site
from healer.store import audit, clock
from healer.store.state import Store

SCHEDD, MASTER = "<127.0.0.1:2>", "<127.0.0.1:3>"


def _in_this_process(tasks, timeout, streaming):
    return {key: list(task()) if streaming else [task()] for key, task in tasks.items()}


class FakePool:
    def __init__(self, folder, monkeypatch):
        self.folder, self.wire_file = folder, folder / "wire"
        self.state, self.policy_dir = folder / "state", folder / "policies"
        self.policy_dir.mkdir(parents=True)
        self.started = time.time() - 86400
        self.claims = {}
        self.deaf = False  # the startds ignore a vacate
        self.down = set()
        self.backlog = False
        self.collector_age = None
        self.clock_error = 0  # how far the wall clock has been set, in all
        self.settings = {}
        self._serial = 0
        monkeypatch.setattr(clock, "mark", lambda: ("", time.time() - self.clock_error))
        monkeypatch.setattr(probes, "ask", self._ask)
        monkeypatch.setattr(probes, "answer_all", lambda asked, _: self._answers(asked))
        monkeypatch.setattr(collector, "query", self._query)
        monkeypatch.setattr(commands, "authorized", lambda address: None)
        monkeypatch.setattr(workers, "_drive", _in_this_process)
        monkeypatch.setattr("healer.act.dispatch._PROOF_TIME", 0)
        for name in ("vacate", "switch_off", "switch_on"):
            monkeypatch.setattr(commands, name, self._sender(name))

    def claim(self, node="node1", idle=0, orphan=False, **more):
        """An idle claim; if it is an orphan, its schedd has restarted since."""
        self._serial += 1
        now = time.time()
        name = f"slot1_{self._serial}@{node}"
        self.claims[name] = Ad(
            Name=name,
            Machine=node,
            MyAddress=f"<127.0.0.1:1?alias={node}>",
            State="Claimed",
            Activity="Idle",
            Cpus=1,
            DynamicSlot=True,
            EnteredCurrentActivity=int(now - idle),
            PublicClaimId=f"<127.0.0.1:1>#1#{self._serial}#...",
            RemoteScheddName="ap",
        )
        self.claims[name].update(more)
        if orphan:
            self.started = max(self.started, int(now - idle) + 1)
        return name

    def policies(self, toml):
        (self.policy_dir / "test.toml").write_text(toml)

    def site(self, writable=True):
        given = settings.load(state_dir=self.state, policies=self.policy_dir, **self.settings)
        return replace(Site.open(given, writable=writable), observer=self)

    def run(self, mode=Mode.APPLY, **options):
        """One pass, by a process that has just started."""
        site = self.site(writable=mode is not Mode.REPORT)
        try:
            return run_pass(site, mode, **options)
        finally:
            site.store.close()
            if mode is Mode.APPLY:
                site.store.folder.take_turn(acting=False)

    def person(self, *arguments):
        """What a command that needs no pool prints."""
        where = ["--state-dir", str(self.state), "--policies", str(self.policy_dir)]
        runner = CliRunner(env={"COLUMNS": "999"}, catch_exceptions=False)
        result = runner.invoke(healer, [*arguments, *where])
        assert result.exit_code == 0, result.output
        return result.output

    def notices(self):
        return [notice.event for _, notice in Store(self.state, writable=False).notices(0)]

    def wire(self, command=None):
        lines = self.wire_file.read_text().splitlines() if self.wire_file.exists() else []
        return [sent for sent in map(json.loads, lines) if command in (None, sent["command"])]

    def events(self, action=None):
        return [r["event"] for r in audit.read(self.state) if action in (None, r["action"])]

    def _sender(self, command):
        def send(address, target, **_):
            intents = [
                r["target"]["name"] for r in audit.read(self.state) if r["event"] == "intent"
            ]
            sent = {"command": command, "target": target, "time": time.time() - self.clock_error}
            with self.wire_file.open("a") as file:
                file.write(json.dumps({**sent, "intents": intents}) + "\n")

        return send

    def _slots(self):
        gone = set() if self.deaf else {sent["target"] for sent in self.wire("vacate")}
        return tuple(ad for name, ad in self.claims.items() if name not in gone)

    def _schedd(self):
        return Ad(
            Name="ap",
            Machine="ap",
            MyAddress=SCHEDD,
            DaemonStartTime=int(self.started),
            NumJobStartsDelayed=int(self.backlog),
        )

    def _query(self, address, ad_type, wanted, constraint="true"):
        ads = self._slots() if ad_type == "Startd" else (self._schedd(),)
        named = re.fullmatch(r'Name == "(.*)"', constraint)
        return tuple(ad for ad in ads if not named or ad.name == named[1])

    def _ask(self, probe):
        if probe.ask is Ask.SLOTS:
            return tuple(ad for ad in self._slots() if ad.address == probe.address)
        if probe.ask is Ask.CLAIMS:
            return tuple(ad for ad in self._slots() if ad["EnteredCurrentActivity"] >= self.started)
        return ()

    def _answers(self, asked):
        return {probe: Answer(self._ask(probe)) for probe in asked}

    # healer's Observer

    def survey(self, settings, policies, now, memory=None):
        unread = tuple(Unread(source, Failure.UNREACHABLE, "down") for source in self.down)
        if "collector" in self.down:
            return Snapshot(now, pool="cm:9618", unread=unread)
        return Snapshot(
            now,
            pool="cm:9618",
            slots=self._slots(),
            schedds=(self._schedd(),),
            collector_age=self.collector_age,
            masters=(Ad(Name="ap", Machine="ap", MyAddress=MASTER),),
            queues={} if "schedd:ap" in self.down else {"ap": Queue(0, 0, 0, now)},
            unread=unread,
        )

    def with_outcomes(self, snapshot, timeout, holds=True):
        return snapshot

    def probe(self, snapshot, asked, settings):
        asked = list(asked)
        failed = tuple(item for item in asked if isinstance(item, Unread))
        answers = self._answers([item for item in asked if item not in failed])
        unread = snapshot.unread + failed
        return replace(snapshot, answers={**snapshot.answers, **answers}, unread=unread)
