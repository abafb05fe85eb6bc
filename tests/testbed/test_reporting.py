"""`make test` tries again only what failed to stage, and names what it did not run."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]

STAGING = """
from types import SimpleNamespace
from testbed import wait_for
from testbed.recipe import recipe

tries = []

@recipe()
def slow_fault(pool, name):
    tries.append(name)
    wait_for(lambda: tries.count(name) > 1, 0, "the state")

def test_unstaged_once():
    slow_fault(SimpleNamespace(healer_may_have_acted=False), "untouched")

def test_unstaged_after_healer_ran():
    slow_fault(SimpleNamespace(healer_may_have_acted=True), "touched")

def test_waits_in_vain_once():
    slow_fault.stage(None, "waited")

def test_wrong_once():
    tries.append("wrong")
    assert tries.count("wrong") > 1, "NotStaged: only in words"
"""

ROOTLESS = """
import os, pytest

os.getuid = lambda: 1000

@pytest.mark.root
def test_firewall():
    assert False

def test_plain():
    pass
"""


def make_test(folder, source, options=""):
    (folder / "test_it.py").write_text(source)
    arguments = f"ARGS=-c pyproject.toml --rootdir {folder} {folder} {options}"
    # --old-file: the other tests are running from this environment.
    command = ["make", "--old-file=.venv/.installed", "test", "WORKERS=1", arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_only_a_fault_that_was_not_staged_is_tried_again(tmp_path):
    done = make_test(tmp_path, STAGING)

    assert "3 failed, 1 passed, 1 rerun" in done.stdout, done
    named = done.stdout.partition("1 tried again")[2].splitlines()[1]
    assert "test_unstaged_once" in named
    assert "slow_fault: waited 0 s for the state" in named


def test_a_test_that_needs_root_is_named_as_not_run_and_fails_a_complete_run(tmp_path):
    lenient, strict = (make_test(tmp_path, ROOTLESS, option) for option in ("", "--require-all"))

    for done in (lenient, strict):
        assert " 1 not run " in done.stdout, done
        assert "test_it.py::test_firewall: needs root" in done.stdout
    assert lenient.returncode == 0
    assert strict.returncode != 0
