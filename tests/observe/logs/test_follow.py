"""Following a log through whatever happens to its file."""

import gc
import os
import shutil
import time
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from healer.model.probes import Failure
from healer.observe.logs import follow
from healer.observe.logs.follow import WINDOW, Follower


class Daemon:
    """Writes numbered lines, and rotates as HTCondor and logrotate do."""

    def __init__(self, folder):
        self.path, self.written, self.rotations = folder / "StartLog", 0, 0
        self.now, self.unfinished = time.time(), ""
        self.follower = Follower()
        self.path.touch()

    def line(self):
        self.written += 1
        stamp = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(self.now))
        return f"{stamp} slot{self.written}: State change: match timed out\n"

    def append(self, text):
        with self.path.open("a") as file:
            file.write(self.unfinished + text)
        self.unfinished = ""
        self.now += 0.01
        os.utime(self.path, (self.now, self.now))

    def write(self, lines=1):
        self.append("".join(self.line() for _ in range(lines)))

    def write_half(self):
        line = self.line()
        self.append(line[:40])
        self.unfinished = line[40:]

    def rotate(self, suffix=None):
        self.write()
        self.rotations += 1
        self.path.rename(f"{self.path}.{suffix or f'20240305T{self.rotations:06}'}")
        self.write()

    def copy_and_truncate(self):
        self.write()
        self.rotations += 1
        shutil.copy2(self.path, f"{self.path}.{self.rotations}")
        self.path.write_text("")

    def read(self):
        return self.follower.read({"startd": self.path}, "node7", self.now)

    def seen(self):
        return [int(event.fields["slot"][4:]) for event in self.read().events]

    def all_seen(self):
        return self.seen() == list(range(1, self.written + 1))


@pytest.fixture
def daemon(tmp_path):
    return Daemon(tmp_path)


STEPS = ("write", "write_half", "rotate", "copy_and_truncate", "read")


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(STEPS), max_size=25))
def test_nothing_is_lost_or_repeated(tmp_path_factory, steps):
    daemon = Daemon(tmp_path_factory.mktemp("log"))
    for step in (*steps, "write"):
        getattr(daemon, step)()
    assert daemon.all_seen()


def test_two_rotations_between_passes_with_one_old_file(daemon):
    daemon.write()
    daemon.read()
    daemon.rotate("old")
    daemon.rotate("old")
    assert daemon.all_seen()


def test_truncated_and_refilled_past_the_old_offset(daemon):
    daemon.write(2)
    daemon.read()
    daemon.path.write_text("")
    daemon.write(5)
    assert daemon.all_seen()
    assert daemon.read().events[2].source == "StartLog:1"


def test_deleted_and_written_again(daemon):
    daemon.write()
    daemon.read()
    daemon.write()
    daemon.path.unlink()
    assert daemon.all_seen()
    assert (daemon.read().logs, daemon.read().unread) == (frozenset(), ())
    daemon.write()
    assert daemon.all_seen()
    assert daemon.read().logs == {"startd"}


def test_the_first_look_is_bounded_in_time(daemon):
    daemon.write(3)
    daemon.now += WINDOW + 5
    daemon.write()
    [event] = daemon.read().events
    assert (event.source, event.host, event.daemon) == ("StartLog:4", "node7", "startd")


def test_the_first_look_is_bounded_in_bytes(daemon, monkeypatch):
    monkeypatch.setattr(follow, "LOOK_BACK", 1000)
    daemon.write(500)
    events = daemon.read().events
    assert 10 < len(events) < 20
    assert all(event.fields["slot"] == f"slot{event.line}" for event in events)


def test_a_log_that_cannot_be_read_is_named_with_its_fix(daemon, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:  # root may read anything
        patch.setattr(os, "open", denied)
        followed = daemon.read()
    [unread] = followed.unread
    assert (unread.source, unread.reason, followed.logs) == ("log:startd", Failure.DENIED, set())
    assert str(daemon.path) in unread.text


def test_a_log_with_unknown_stamps_is_not_taken_for_a_quiet_one(daemon):
    daemon.append("day 65, 2 o'clock: State change: match timed out\n")
    [unread] = daemon.read().unread
    assert "DEBUG_TIME_FORMAT" in unread.text


@pytest.mark.parametrize("logs", [("MatchLog",), ("NegotiatorLog", "MatchLog")])
def test_a_match_counts_once_wherever_it_is_logged(tmp_path, logs):
    path, follower = tmp_path / "NegotiatorLog", Follower()
    path.touch()
    for count in (1, 2):
        line = f"{time.strftime('%m/%d/%y %H:%M:%S')} Rejected 1.0 a@b <c>: no match found\n"
        for name in logs:
            with (tmp_path / name).open("a") as file:
                file.write(line)
        assert len(follower.read({"negotiator": path}, "cm", time.time()).events) == count


def test_a_pipe_is_no_log(daemon):
    daemon.path.unlink()
    os.mkfifo(daemon.path)
    assert daemon.read().logs == frozenset()


def test_memory_and_descriptors_are_flat_over_a_thousand_passes(daemon):
    def after(passes):
        for number in range(passes):
            daemon.now += 60
            daemon.write(10)
            if number % 20 == 0:
                daemon.rotate("old")
            daemon.read()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(list(Path("/proc/self/fd").iterdir()))

    tracemalloc.start()
    try:
        (early, open_early), (late, open_late) = after(200), after(800)
    finally:
        tracemalloc.stop()
    assert late < early * 1.2
    assert open_late <= open_early
