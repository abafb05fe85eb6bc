"""The command itself, with no pool."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from testbed.product import COMMAND

ABORTED = "".join(
    f"03/05/24 14:0{minute}:00 {message}\n"
    for minute in range(4)
    for message in (
        "---------- Started Negotiation Cycle ----------",
        "Couldn't fetch ads: Ω \x1b]0;title\x07 <script>",
        "Aborting negotiation cycle",
    )
)


def diagnose(*arguments, text=""):
    env = os.environ | {
        "CONDOR_CONFIG": "/nonexistent",
        "LC_ALL": "C",
        "TZ": "UTC",
        "PYTHONUTF8": "0",
    }
    command = [COMMAND, "diagnose", *arguments]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", env=env)


def test_a_finding_has_the_files_time():
    done = diagnose("--format", "json", "-", text=ABORTED)
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["time"]) == (1, "", "2024-03-05T14:03:00Z")
    assert [found["kind"] for found in report["findings"]] == ["negotiator-stalled"]
    assert "12 known log messages" in report["notes"][0]["text"]


@pytest.mark.parametrize(("form", "hostile"), [("text", "\x1b]"), ("html", "<script>")])
def test_log_text_stays_text(form, hostile):
    done = diagnose("--format", form, "-", text=ABORTED)
    assert (done.returncode, done.stderr) == (1, "")
    assert "title" in done.stdout
    assert hostile not in done.stdout


def test_prose_is_never_healthy():
    done = diagnose("-", text="Our jobs do not start.\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("healer: stdin: no HTCondor output")


def test_a_long_run_shows_progress_on_a_terminal(tmp_path):
    (tmp_path / "log").write_text("03/05/24 14:00:00 Swap space: 0\n" * 200_000)
    terminal, line = pty.openpty()
    command, env = [COMMAND, "diagnose", tmp_path], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=line, env=env) as process:
        os.close(line)
        shown = b""
        with suppress(OSError):  # the other end has closed
            while data := os.read(terminal, 4096):
                shown += data
    os.close(terminal)
    assert (process.returncode, b"6.4/6.4 MB" in shown) == (0, True)
