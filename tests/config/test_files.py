"""Settings and policies, as people save and type them."""

import os
import subprocess

import pytest

from healer import settings
from healer.config import policies
from healer.errors import BadInput
from testbed import product
from testbed.account import Account

POLICY = """\
# Z\u00fcrich's GPU nodes are dear: leave them to a person.
[orphaned-claim]
for = "5m"
unless = "(TotalGPUs ?: 0) > 0"
mode = "dry-run"
steps = [{ action = "release-claim", wait = "90s" }]
"""
SETTINGS = '# Z\u00fcrich\nmode = "apply"\ninterval = "5m"\nconfig_settle = "90s"\n'
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: text.encode("latin-1"),
    "no last newline": lambda text: text.strip().encode(),
    "upper case": lambda text: text.upper().replace("TOTALGPUS", "TotalGPUs").encode(),
    "words": lambda text: text.replace("5m", "5 min").replace("90s", "1 minute 30 s").encode(),
    "seconds": lambda text: text.replace('"5m"', "300").encode(),
    "hyphens": lambda text: text.replace("config_s", "config-s").replace("y-run", "y run").encode(),
}


def load_policies(folder, data, name="50.toml"):
    (folder / name).write_bytes(data)
    return policies.load(settings.load(policies=folder))


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_the_same_however_it_is_saved(tmp_path, save):
    clean = load_policies(tmp_path, POLICY.encode()).policies
    assert (clean[0].lasting, clean[0].steps[0].wait, clean[0].cause) == (300, 90, "orphaned")
    assert load_policies(tmp_path, save(POLICY)).policies == clean
    (tmp_path / "settings").write_bytes(save(SETTINGS))
    loaded = settings.load(tmp_path / "settings")
    assert (loaded.mode, loaded.interval, loaded.config_settle) == ("apply", 300, 90)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "[orphaned-claim]\ncooldwn = '1m'",
            r"\[orphaned-claim\]: unknown key `cooldwn`.*`cooldown`",
        ),
        ("[orphaned-claims]\nfor = '1m'", "Did you mean `orphaned-claim`"),
        ("[orphaned-claim]\nfor = '5 fortnights'", "`for`: '5 fortnights' is not a duration"),
        ("[orphaned-claim]\nfor = -5", "`for`: -5 is not a duration"),
        ("[orphaned-claim]\nfor = 5m", "line 2.*`for`.*need quotes"),
        ("[orphaned-claim]\nfor = \u201c5m\u201d", "line 2.*straight quotes"),
        ("[orphaned-claim]\nunless = 'Cpus >'", "`unless`: 'Cpus >' is not a ClassAd expression"),
        ("[orphaned-claim]\nunless = 'a' \nUnless = 'b'", "`unless` is given twice"),
        ("[orphaned-claim]\ncause = 'orphan'", "`cause`.*Did you mean `orphaned`"),
        ("[orphaned-claim]\nmax_attempts = -1", "`max_attempts`"),
        (
            "[orphaned-claim]\nsteps = [{action = 'release-clam'}]",
            "step 1: `action`.*`release-claim`",
        ),
        ("[orphaned-claim]\nsteps = [{action = 'nudge', wiat = 1}]", "step 1.*`wait`"),
        ("[orphaned-claim]\nsteps = ['notify']", "`steps`"),
        ("[orphaned-claim]\nsteps = [{action = 'run'}]", "needs `command`"),
        ("[orphaned-claim]\nsteps = [{action = 'run', command = 'ls -l'}]", "`command`"),
        ("[mine]\nkind = 'blackhole'", "Did you mean `black-hole`"),
        ("[mine]\nkind = 'custom'", "needs `where`"),
        ("for = '1m'", "under a policy's name"),
        pytest.param("#" * 2_000_000, "limit of 1 MiB", id="large"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_wrong_policy_is_named(tmp_path, text, said):
    with pytest.raises(BadInput, match=f"50.toml.*{said}"):
        load_policies(tmp_path, text.encode())


def test_leftovers_are_skipped_and_a_misnamed_file_is_not(tmp_path):
    for name in (
        "a.toml~",
        "a.toml.rpmnew",
        "a.toml.dpkg-old",
        ".a.toml.swp",
        "#a.toml#",
        "README",
    ):
        load_policies(tmp_path, b"not toml", name)
    with pytest.raises(BadInput, match=r"must end in \.toml"):
        load_policies(tmp_path, POLICY.encode(), "50.toml.txt")


def test_options_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text('pool = "file"\ninterval = 1\ntimeout = 1')
    monkeypatch.setenv("HEALER_POOL", "variable")
    monkeypatch.setenv("HEALER_INTERVAL", "2m")
    loaded = settings.load(tmp_path / "s.toml", pool="option")
    assert (loaded.pool, loaded.interval, loaded.timeout) == ("option", 120, 1)


@pytest.mark.parametrize(
    ("text", "env", "said"),
    [
        ("intervall = 1", {}, "s.toml: unknown key `intervall`. Did you mean `interval`?"),
        ("mode = 'aply'", {}, "s.toml: `mode`: `aply` is not known. Did you mean `apply`?"),
        ("timeout = 0", {}, "s.toml: `timeout`"),
        ("armed = ['orphans']", {}, "Did you mean `orphaned-claim`?"),
        ("", {"HEALER_TIMEOUT": "soon"}, "HEALER_TIMEOUT: 'soon' is not a duration"),
        ("", {"HEALER_TIMEOUTS": "1"}, "Did you mean HEALER_TIMEOUT?"),
    ],
)
def test_a_wrong_setting_is_exit_2_before_anything_else(tmp_path, text, env, said):
    (tmp_path / "s.toml").write_text(text)
    options = ["--config", tmp_path / "s.toml", "--state-dir", tmp_path / "state"]
    done = subprocess.run(
        [product.COMMAND, "run-once", "--apply", *options],
        env={"PATH": os.environ["PATH"], "CONDOR_CONFIG": os.devnull, **env},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("folder", ["\uff21\uff22\uff23", "проверка", "清理临时目录", "für"])
def test_text_in_any_script_is_read_as_it_was_written(tmp_path, folder):
    text = f'[black-hole]\nsteps = [{{action = "run", command = ["/srv/{folder}/clean"]}}]\n'
    policies = load_policies(tmp_path, text.encode()).policies
    (step,) = next(policy for policy in policies if policy.name == "black-hole").steps
    assert step.command == (f"/srv/{folder}/clean",)


def test_closed_settings_stop_all_but_the_commands_for_anyone(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/healer.toml").write_text("timeout = 7")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(settings, "DEFAULT_FILE", "etc/healer.toml")
    assert settings.load(for_anyone=True).timeout == 7

    tmp_path.chmod(0o755)
    (tmp_path / "etc").chmod(0)
    ours = os.getuid()
    os.setresuid(Account.for_pools().uid, Account.for_pools().uid, ours)  # nothing stops root
    try:
        assert settings.load(for_anyone=True).timeout == 20
        with pytest.raises(BadInput, match=r"etc/healer\.toml: Permission denied.*sudo -u healer"):
            settings.load()
    finally:
        os.setresuid(ours, ours, ours)
        (tmp_path / "etc").chmod(0o700)
