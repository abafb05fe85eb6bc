"""`healer setup`, into a folder. `make try-packages` runs it on whole systems."""

import json
import subprocess

import pytest

from testbed.product import COMMAND


def setup(pool, root, *options, token="act"):
    command = [COMMAND, "setup", "--root", str(root), "--format", "json", *options]
    return subprocess.run(command, env=pool.healer_env(token), capture_output=True, text=True)


@pytest.mark.root
def test_it_makes_a_token_that_works_and_then_keeps_what_is_there(start_pool, tmp_path):
    pool = start_pool(as_root=True)
    done = setup(pool, tmp_path)
    assert done.returncode == 0, done.stderr
    made = json.loads(done.stdout)
    assert (made["token"]["identity"], made["token"]["acting"]) == ("healer@cm.pool.test", False)
    tokens = {"_CONDOR_SEC_TOKEN_DIRECTORY": str(tmp_path / "etc/healer/.condor/tokens.d")}
    assert pool.healer("report", token="none", env=tokens).json["complete"]

    settings = tmp_path / "etc/healer/healer.toml"
    settings.write_text("interval = 5\n")
    assert json.loads(setup(pool, tmp_path).stdout)["changed"] == []
    assert json.loads(setup(pool, tmp_path, "--acting").stdout)["token"]["acting"]
    assert settings.read_text() == "interval = 5\n"


def test_without_the_signing_key_it_says_what_to_run_elsewhere(pool, tmp_path):
    done = setup(pool, tmp_path, token="none")
    assert done.returncode == 1
    assert "condor_token_create -identity healer@cm.pool.test -authz READ" in done.stderr
