"""The node's side of a repair, on a master that runs as root, with no healer service."""

import subprocess
import sys

import pytest

from testbed import holds_for, repairs, wait_for

pytestmark = pytest.mark.root
START = "import sys; from healer.condor import repairs; repairs.start(*sys.argv[1:])"


def start(pool, name, token="act"):
    """Send the command past all of healer's guards."""
    (master,) = pool.ads("master", f'Machine == "{pool.host("ep1").fqdn}"', ["MyAddress"])
    command = [sys.executable, "-c", START, master["MyAddress"], name]
    return subprocess.run(command, env=pool.healer_env(token), capture_output=True, timeout=60)


def result(pool, name, state):
    file = pool.host("ep1").dir / "lib/healer-node/last-repair"

    def written():
        text = file.read_text() if file.exists() else ""
        return f"name {name}\n" in text and f"state {state}\n" in text and text

    return wait_for(written, 60, f"{name} to be {state}")


def test_only_an_administrators_command_starts_a_repair(start_site, series):
    pool = start_site(hosts=("cm", "ep1"), rights=False)
    node, ran = pool.host("ep1"), pool.dir / "ran"
    config = {
        "HEALER_REPAIR_MARK": f"id -u >> {ran}",
        "HEALER_REPAIR_SLOW": f"echo slow >> {ran}; sleep 600",
    }
    with repairs.enabled(pool, {"ep1": "Mark, reboot slow"}, config) as power:
        pool.tool("condor_on", node.fqdn)
        pool.tool("condor_on", "-daemon", "HEALER_RUN_1", node.fqdn, check=False)
        for names in (None, "mark, reboot, slow"):
            node.configure({"HEALER_REPAIRS": names}, "40-repairs")
            pool.reconfig("ep1")
        token = pool.dir / "tokens/a-user"
        token.mkdir(0o700)
        (token / "token").write_text(next(pool.tokens("user").iterdir()).read_text())
        (token / "token").chmod(0o600)
        start(pool, "mark", token="a-user")
        wait_for(lambda: f"PERMISSION DENIED to {pool.account.name}@" in node.log("master"))
        assert b"no longer has a repair" in start(pool, "clean-scratch").stderr
        assert holds_for(lambda: not ran.exists(), 5)

        job = pool.submit(on="ep1").wait_running()
        start(pool, "reboot")
        result(pool, "reboot", "refused")
        assert job.undisturbed()
        pool.remove(job)
        wait_for(lambda: not node.find("starter"))
        start(pool, "mark")
        result(pool, "mark", "done")

        start(pool, "slow")
        wait_for(lambda: "slow" in ran.read_text())
        (wrapper,) = (p for p in node.process("master").children() if p.name() == "repair")
        wrapper.kill()
        assert "It was killed" in result(pool, "slow", "failed")
    assert ran.read_text() == "0\nslow\n"
    assert not power.reboots


def test_clean_scratch_removes_only_what_dead_jobs_left(start_site, series):
    pool = start_site(hosts=("cm", "ep1"), rights=False)
    node, outside = pool.host("ep1"), pool.dir / "outside"
    execute = node.dir / "execute"
    config = {"HEALER_REPAIRS_BESIDE_JOBS": "clean-scratch"}
    with repairs.enabled(pool, {"ep1": "clean-scratch"}, config):
        job = pool.submit(on="ep1", should_transfer_files="YES").wait_running()
        (running,) = execute.glob("dir_*")
        files = set(running.rglob("*"))
        for folder in (outside, "dir_900001/deep", "dir_900003/data", "dir_of_a_person"):
            (execute / folder).mkdir(parents=True)
        (outside / "precious").touch()
        (execute / "dir_900001/deep/link").symlink_to(outside)
        (execute / "dir_900001/to-a-running-job").symlink_to(running)
        (execute / "dir_900002").symlink_to(outside)
        node.cover(execute / "dir_900003/data")
        (mounted := node.seen_inside(execute / "dir_900003/data/precious")).touch()

        start(pool, "clean-scratch")
        assert "Removed 2 folders" in result(pool, "clean-scratch", "done")
        left = {each.name for each in execute.glob("dir_*")}
        assert left == {running.name, "dir_900003", "dir_of_a_person"}
        assert (outside / "precious").exists()
        assert mounted.exists()
        assert files <= set(running.rglob("*"))
        assert job.undisturbed()
        start(pool, "clean-scratch")
        result(pool, "clean-scratch", "nothing")
