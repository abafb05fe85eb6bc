"""kill -9 at any point, a full disk, and a damaged state."""

import os
import random
import resource
import signal
import sqlite3
import sys
import time
import traceback
from collections import Counter
from dataclasses import replace

import pytest

from healer.cycle import Mode, run_pass
from healer.errors import StoreError
from healer.model.history import Approval
from healer.store import audit
from healer.store.state import Store
from tests.support.fake_pool import FakePool

POINTS, BUDGET = 200, 3


def troubled(fake):
    """More orphans than the budget allows, and a backlog whose restart has been approved."""
    fake.policies(f"[orphaned-claim]\nmax_per_hour = {BUDGET}")
    for number in range(5):
        fake.claim(f"node{number % 2}", idle=5000, orphan=True)
    fake.backlog = True
    fake.claim(idle=1000)
    store = Store(fake.state, writable=True)
    incident = store.history(0).incident_id(fake.run(Mode.REPORT).findings[0])
    with store.transaction():
        store.set_value("created", 1)
        until, lifts = time.time() + 3600, ("needs-approval",)
        store.save(Approval("a", incident, "restart", "schedd ap", until, "test", lifts))
    store.close()


def in_child(work):
    """Returns the child's exit code, or minus the signal that ended it."""
    pid = os.fork()
    if pid == 0:
        code = 1
        try:
            work()
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def traced_pass(fake, kill_at):
    """A pass that gets SIGKILL at the given line of dispatching and storing."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        if event == "call":
            name = frame.f_code.co_filename
            watched = name.endswith(
                ("act/dispatch.py", "/ledger.py", "/folder.py", "store/audit.py")
            )
            return trace if watched and frame.f_code.co_name not in ("read", "_record") else None
        lines += 1
        if lines == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        fake.run()
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("part", range(4))
def test_kill_at_seeded_points(fake, tmp_path, monkeypatch, part):
    troubled(fake)
    lines = traced_pass(fake, None)
    assert Counter(sent["command"] for sent in fake.wire()) == {
        "vacate": BUDGET, "switch_off": 1, "switch_on": 1
    }  # fmt: skip

    for point in random.Random(1).sample(range(1, lines), POINTS)[part::4]:
        pool = FakePool(tmp_path / str(point), monkeypatch)
        troubled(pool)
        assert in_child(lambda p=pool, at=point: traced_pass(p, at)) == -signal.SIGKILL
        pool.run()

        wire = pool.wire()
        for sent in wire:
            assert {"SCHEDD": "ap"}.get(sent["target"], sent["target"]) in sent["intents"], point
        actions = Counter((s["command"], s["target"]) for s in wire if s["command"] != "switch_on")
        assert set(actions.values()) <= {1}, point
        assert len(pool.wire("vacate")) <= BUDGET, point
        switched = [sent["command"] for sent in wire if sent["command"].startswith("switch")]
        assert switched[-1] == "switch_on", point
        records = list(audit.read(pool.state))
        assert len({record["id"] for record in records}) == len(records), point
        assert not list(pool.state.glob("*damaged*")), point
        assert pool.events().count("detected") == 1, point


@pytest.mark.parametrize("room", [0, 10_000, 40_000])
def test_a_full_disk_means_no_action(fake, room):
    fake.run()
    (fake.state / audit.NAME).write_text('{"time": "", "event": "x", "action": null}\n' * 1000)
    fake.claim(idle=100, orphan=True)

    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(StoreError, match=f"{fake.state}.*sends nothing"):
            fake.run()

    assert in_child(full) == 0
    assert fake.wire() == []
    fake.run()
    assert len(fake.wire()) == 1
    assert "unreadable" not in fake.events()


def test_a_read_only_folder_means_no_action(fake, tmp_path):
    fake.run()
    fake.claim(idle=100, orphan=True)
    site = replace(fake.site(), store=Store(fake.state.relative_to(tmp_path), writable=True))
    for path in (fake.state, *fake.state.iterdir()):
        path.chmod(0o555)

    def unprivileged():
        os.chdir(tmp_path)
        if os.geteuid() == 0:
            tmp_path.chmod(0o755)
            os.setuid(65534)
        fake.wire_file = fake.wire_file.relative_to(tmp_path)  # the folders above are root's
        with pytest.raises(StoreError, match=r"Permission denied.*sends nothing"):
            run_pass(site, Mode.APPLY)

    assert in_child(unprivileged) == 0
    assert fake.wire() == []


def _overwrite(path):
    path.write_bytes(b"not a database" * 500)


def _cut(path):
    path.write_bytes(path.read_bytes()[:6000])


def _scribble(path):
    with sqlite3.connect(path) as db:
        db.execute("UPDATE records SET body = '{' WHERE kind = 'attempt'")


@pytest.mark.parametrize("damage", [_overwrite, _cut, _scribble, os.unlink])
def test_a_damaged_state_is_kept_aside_and_budgets_go_on(fake, damage):
    fake.policies("[orphaned-claim]\nmax_per_hour = 2")
    for _ in range(4):
        fake.claim(idle=100, orphan=True)
    fake.run()
    damage(fake.state / "state.db")
    assert fake.run(Mode.REPORT).findings
    assert "policy-budget" in {decision.reason for decision in fake.run().decisions}
    assert len(fake.wire()) == 2
    assert "state-rebuilt" in fake.events()
    assert len(list(fake.state.glob("state.db.damaged-*[0-9]"))) == (damage is not os.unlink)


def test_with_no_record_at_all_the_budget_counts_as_spent(fake):
    fake.run()
    _overwrite(fake.state / "state.db")
    fake.claim(idle=100, orphan=True)
    assert "pool-budget" in {decision.reason for decision in fake.run().decisions}
    assert fake.wire() == []


def test_rotation_says_what_it_drops(fake):
    fake.settings = {"audit_limit": "64KiB", "recording_limit": "8KiB"}
    for _ in range(12):
        for _ in range(6):
            fake.claim(idle=100, orphan=True)
        fake.run()
    assert sum(path.stat().st_size for path in fake.state.glob("audit*")) < 1.2 * 65536
    assert sum(path.stat().st_size for path in fake.state.glob("recordings/*")) <= 8192
    dropped = [r["text"] for r in audit.read(fake.state) if r["event"] == "dropped"]
    assert any("audit_limit" in text for text in dropped)
    assert any("recording_limit" in text for text in dropped)
