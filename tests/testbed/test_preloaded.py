"""A healer that was forked from a preloaded process is as good as one that was started."""

import os
import subprocess

import pytest

from healer.cli import COMMANDS
from testbed import preloaded
from testbed.product import COMMAND


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", {module: name for name, module in COMMANDS.items()}.values())
def test_each_commands_module_starts_by_itself_and_says_the_same(name):
    command = [COMMAND, name, "--help"]
    started = subprocess.run(command, capture_output=True, text=True)

    assert started.returncode == 0
    assert outcome(preloaded.run(command, os.environ, 120)) == outcome(started)


def test_a_run_has_its_own_environment_and_exit_code():
    command = [COMMAND, "policies"]
    wrong = os.environ | {"HEALER_TIMEOUT": "soon"}
    started = subprocess.run(command, env=wrong, capture_output=True, text=True)

    assert started.returncode == 2
    assert outcome(preloaded.run(command, wrong, 120)) == outcome(started)
    assert preloaded.run(command, os.environ, 120).returncode == 0


def test_a_run_that_does_not_end_is_given_up_and_the_next_one_works(tmp_path):
    os.mkfifo(never_written := tmp_path / "healer.toml")
    with pytest.raises(subprocess.TimeoutExpired):
        preloaded.run([COMMAND, "policies", "--config", str(never_written)], os.environ, 0)

    assert preloaded.run([COMMAND, "--version"], os.environ, 120).stdout.startswith("healer")
