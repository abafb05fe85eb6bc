"""Real daemons: `doctor` on healer's own token, and on a negotiator's log that is no file."""

import shlex

from testbed import wait_for
from testbed.config import DOMAIN
from tests.explain.asking import checks


def test_a_token_that_ends_and_a_log_that_goes_elsewhere(start_pool, tmp_path):
    pool = start_pool(config={"NEGOTIATOR_LOG": "SYSLOG"}, profile="strict")

    def on_manager(*command):
        """As the account that may read the signing key."""
        cm = pool.host("cm")
        done = cm.starts_as.run(command, cm.env, cm.dir, 60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def save(name, *lifetime):
        create = ("-identity", f"healer@{DOMAIN}", "-authz", "ADMINISTRATOR", *lifetime)
        (tmp_path / name).touch(0o600)
        (tmp_path / name).write_text(on_manager("condor_token_create", *create))

    def doctor(**knobs):
        knobs = {"SEC_TOKEN_DIRECTORY": tmp_path, **knobs}
        env = {f"_CONDOR_{name}": str(value) for name, value in knobs.items()}
        return pool.healer("doctor", token="none", env=env)

    save("a", "-lifetime", "600")
    result = doctor()
    (token,), (log,) = checks(result, "token"), checks(result, "log")
    assert (token["status"], result.code) == ("warn", 0)
    assert "expires in" in token["text"]
    assert (tmp_path / "a").read_text().strip().rpartition(".")[2] not in result.stdout
    assert "SYSLOG" in log["text"]
    assert "central manager" not in log["fix"]
    (note,) = pool.healer("report").json["notes"]
    assert "SYSLOG" in note["text"]

    (tmp_path / "b").touch(0o600)
    (tmp_path / "b").write_text(on_manager(*shlex.split(token["fix"].split("`")[1])))
    save("a", "-lifetime", "1")
    wait_for(lambda: doctor().code, every=2)  # in that run it may have ended halfway
    result = doctor()
    (token,) = checks(result, "token")
    assert (token["status"], result.code) == ("fail", 1)
    assert f"newer one in {tmp_path / 'b'}" in token["fix"]

    (tmp_path / "a").chmod(0o644)  # HTCondor passes over it now
    result = doctor(NEGOTIATOR_LOG="/dev/stdout")
    ignored, token = checks(result, "token")
    assert ("chmod 600" in ignored["fix"], token["status"], result.code) == (True, "ok", 0)
    assert "not to a file" in checks(result, "log")[0]["text"]
    (log,) = checks(doctor(NEGOTIATOR_LOG=tmp_path / "elsewhere/NegotiatorLog"), "log")
    assert "runs on this host" in log["text"]
