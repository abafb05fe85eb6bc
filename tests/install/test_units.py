import re
import subprocess
from pathlib import Path

import pytest

from healer import settings
from testbed.product import COMMAND

UNITS = Path(__file__).parents[2] / "deploy/systemd"
SERVICES = ("healer.service", "healer-once.service")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    copies = [tmp_path / name for name in (*SERVICES, "healer-once.timer")]
    for copy in copies:
        # The program of ExecStart must exist.
        copy.write_text((UNITS / copy.name).read_text().replace("/usr/local/bin/healer", COMMAND))
    done = analyze("verify", *copies)
    assert done.returncode == 0, done.stderr
    assert "healer" not in done.stderr


@pytest.mark.parametrize("name", SERVICES)
def test_exposure_is_low(name):
    said = analyze("security", "--offline=true", UNITS / name).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", said)[1]) <= 2.5


def test_the_example_settings_act_on_nothing_and_load_with_every_line_in_use(tmp_path):
    example = UNITS / "healer.toml"
    assert settings.load(example).mode == "dry-run"
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", example.read_text()))
    assert settings.load(tmp_path / "all.toml").metrics_listen == ("127.0.0.1", 9817)
