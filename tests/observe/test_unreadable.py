"""A pool that cannot be read is never called healthy, and one odd ad costs that ad alone."""

import os
import socket
import subprocess

import pytest

from testbed import product, wait_for


def report(*options, **env):
    done = subprocess.run(
        [product.COMMAND, "report", "--state-dir", "/nonexistent", *options],
        env={"PATH": os.environ["PATH"], **env},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 3, done
    assert "Traceback" not in done.stderr
    assert "Nothing is stuck" not in done.stdout
    return done.stdout


def test_no_configuration():
    assert "--pool" in report(CONDOR_CONFIG="/dev/null")
    assert "/no/such/file" in report(CONDOR_CONFIG="/no/such/file")


def test_broken_configuration(tmp_path):
    (tmp_path / "config").write_text("COLLECTOR_HOST = 127.0.0.1:1\nHALF EDITED line\n")
    assert "Line 2" in report(CONDOR_CONFIG=str(tmp_path / "config"))


@pytest.mark.parametrize(("listens", "said"), [(False, "refused"), (True, "no answer in 3s")])
def test_dead_or_silent_collector(listens, said):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        pool = f"127.0.0.1:{server.getsockname()[1]}"
        assert said in report("-pool", pool, CONDOR_CONFIG="/dev/null", HEALER_TIMEOUT="3")


def test_new_bindings_against_an_old_pools_fs_method(start_pool):
    result = start_pool(series="23", auth="FS").healer("report", token="none")
    assert result.code == 3
    (unread,) = result.json["unread"]
    assert unread["reason"] == "denied"
    assert "channel binding" in unread["text"]
    assert "condor_token_create" in unread["text"]


def test_no_token_odd_ads_and_another_pools_state(start_pool):
    pool = start_pool(config={"ALLOW_ADVERTISE_STARTD": "*"}, profile="strict")
    (unread,) = pool.healer("report", token="none").json["unread"]
    assert unread["reason"] == "denied"
    assert "condor_token_create" in unread["text"]

    common = b'MyType = "Machine"\nMyAddress = "<127.0.0.1:1>"\n'
    ads = [
        b'Name = "slot1@bare"\n',
        b'Name = "slot1@typed"\nState = 7\nCpus = "many"\nEnteredCurrentActivity = "x"\n',
        b'Name = "slot1@\xff\xfe"\nMachine = "\xff"\nState = "Claimed"\nActivity = "Idle"\n',
        b'Name = "slot1@lost"\nState = "Claimed"\nActivity = "Idle"\nRemoteUser = "\xe9"\n'
        b'RemoteScheddName = {1}\nEnteredCurrentActivity = 1e300\nCpus = real("NaN")\n',
        b'Name = "slot1@\x1b[2Jstuck"\nState = "Preempting"\nActivity = "Vacating"\nCpus = 1\n'
        b"EnteredCurrentActivity = 1000\nEnteredCurrentState = 1000\n",
    ]
    file = pool.dir / "odd.ads"
    file.write_bytes(b"\n".join(common + ad for ad in ads))
    pool.tool("condor_advertise", "-multiple", "UPDATE_STARTD_AD", str(file))
    wait_for(lambda: pool.healer("report").findings("custom"), every=2)
    text = pool.healer("run-once", format="text")
    assert "slot1@\\x1b[2Jstuck" in text.stdout
    assert "\x1b" not in text.stdout + text.stderr
    assert "Traceback" not in text.stderr

    other = pool.healer("run-once", "--pool", "127.0.0.1:1")
    assert other.code == 2
    assert "holds the state of the pool" in other.stderr
