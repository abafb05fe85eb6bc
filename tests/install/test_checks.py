"""The checks that the node's role brings, and the room in SPOOL."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from healer.install.files import DEPLOY
from testbed import binaries, clocks, containers, roles, wait_for
from testbed.jobs import Code
from testbed.staging import script
from tests.support import site

PERIOD = 12


def program(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
    return folder / name


def run_checks(folder, series, **knobs):
    """What the startd would be told."""
    knobs = {
        **dict.fromkeys(("EXECUTE", "LOCK", "LIBEXEC"), folder),
        **dict.fromkeys(("DOCKER", "SINGULARITY"), ""),
        "HEALER_CHECKS_LOG": folder / "log",
        "HEALER_CHECKS_OFF": "clock",
        "HEALER_CHECKS_PERIOD": PERIOD,
    } | knobs
    (folder / "config").write_text("".join(f"{name} = {value}\n" for name, value in knobs.items()))
    env = {
        "CONDOR_CONFIG": str(folder / "config"),
        "_CONDOR_CONDOR_IDS": "1.1",
        "PATH": f"{folder}:/usr/bin:/bin",
    }
    command = [DEPLOY / "condor/node/check-node", binaries.find(series).release / "bin"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    *lines, end = done.stdout.splitlines()
    return dict(line.split(" = ", 1) for line in lines) | {"end": end}


def test_only_exit_code_2_fails_a_check_and_its_text_stays_text(tmp_path, series):
    programs = {
        "good": "echo OK",
        "critical": r"""printf 'CRITICAL "a\\b"; $x|load=9\nSTART = false\n'; exit 2""",
        "warns": "echo WARNING; exit 1",
        "crashes": "kill -SEGV $$",
        "hangs": "sleep 600",
        "floods": "yes",
    }
    knobs = {f"HEALER_CHECK_{n}_PROGRAM": program(tmp_path, n, b) for n, b in programs.items()}
    knobs |= {"HEALER_CHECK_TYPO_PROGRAM": "echo 'open", "HEALER_CHECK_GONE_PROGRAM": "/no/such"}
    said = run_checks(tmp_path, series, **knobs)
    assert said["HealerChecksFailed"] == '"critical"'
    assert said["HealerChecksUnknown"] == '"crashes,floods,gone,hangs,typo,warns"'
    assert said["HealerCheckWhy"].startswith("\"critical: CRITICAL 'a/b', $x;crashes: ")
    assert "START" not in said
    assert f"HealerChecksFailed = {said['HealerChecksFailed']}" in (tmp_path / "log").read_text()


def test_the_built_in_checks(tmp_path, series):
    (tmp_path / "unmounted").mkdir()
    good = {
        "HEALER_CHECK_MOUNTS": f"/proc, /proc/ {tmp_path}/config",
        "DOCKER": program(tmp_path, "docker", "true"),
        "SINGULARITY": program(tmp_path, "apptainer", "true"),
    }
    program(tmp_path, "nvidia-smi", "echo 'GPU 0: Example'")
    said = run_checks(tmp_path, series, **good)
    assert (said["HealerCheckWhy"], said["HealerKeepsOff"]) == ('""', "false")
    log = tmp_path / "log"
    log.write_text(log.read_text().replace(f"Since = {said['HealerChecksSince']}", "Since = 7"))
    again = run_checks(tmp_path, series, **good)
    assert (again["end"], again["HealerChecksSince"]) == ("-", "7")

    for name in ("docker", "apptainer", "nvidia-smi"):
        program(tmp_path, name, "echo broken; exit 1")
    bad = {"EXECUTE": tmp_path / "gone", "HEALER_CHECK_Data_MOUNT": tmp_path / "unmounted"}
    said = run_checks(tmp_path, series, **good | bad)
    failed = '"container_apptainer,container_docker,gpu,mount_data,scratch"'
    assert (said["HealerChecksFailed"], said["end"]) == (failed, "- update:true")
    assert said["HealerChecksSince"] == said["HealerChecksTime"]
    assert said["HealerKeepsOff_gpu"] == "TARGET.RequestGPUs > 0"
    off = run_checks(tmp_path, series, **good | bad | {"HEALER_CHECKS_OFF": "all"})
    assert off["HealerKeepsOff"] == "false"


def test_a_healthy_node_with_an_unusual_layout_passes(tmp_path, series):
    (execute := tmp_path / "big disk").mkdir()
    docker = program(tmp_path, "docker", "echo 'permission denied while trying to connect'; exit 1")
    said = run_checks(tmp_path, series, EXECUTE=execute, SLOT1_EXECUTE=execute, DOCKER=docker)
    assert (said["HealerChecksFailed"], said["HealerKeepsOff"]) == ('""', "false")
    assert said["HealerChecksUnknown"] == '"container_docker"'


def probe_with(tmp_path, file, text, *arguments):
    """The probe's exit code, where a file of the kernel's has this text."""
    (tmp_path / "kernel").write_text(text)
    code = (DEPLOY / "condor/node/check-probe").read_text().replace(file, str(tmp_path / "kernel"))
    code = code.replace("/proc/driver/nvidia", str(tmp_path / "no-driver"))
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    return subprocess.run(["sh", "-c", code, "check-probe", *arguments], env=env).returncode


@pytest.mark.parametrize(
    ("kind", "code"),
    [("nfs4 srv:/ rw", 0), ("autofs auto.home rw,indirect", 3), ("autofs auto.x rw,direct", 2)],
)
def test_a_mount_with_a_blank_in_its_name_or_under_autofs(tmp_path, kind, code):
    (folder := tmp_path / "my home").mkdir()
    line = f"1 0 0:1 / {tmp_path}/my\\040home rw - {kind}\n"
    assert probe_with(tmp_path, "/proc/self/mountinfo", line, "mount", folder) == code


@pytest.mark.parametrize(("device", "code"), [("80861237", 0), ("10de20b0", 2)])
def test_a_missing_gpu_driver_counts_only_where_there_is_a_gpu(tmp_path, device, code):
    program(tmp_path, "nvidia-smi", 'echo "it couldn\'t communicate with the driver"; exit 9')
    assert probe_with(tmp_path, "/proc/bus/pci/devices", f"0000\t{device}\t0\n", "gpu") == code


def test_clean_scratch_cleans_the_folder_that_the_startd_uses(tmp_path, series):
    left = tmp_path / "own disk/dir_4194305"
    left.mkdir(parents=True)
    knobs = f"EXECUTE = {tmp_path}/unused\nSTARTD.EXECUTE = {left.parent}\n"
    (tmp_path / "config").write_text(knobs)
    env = {"CONDOR_CONFIG": str(tmp_path / "config"), "_CONDOR_CONDOR_IDS": "1.1"}
    env["PATH"] = f"{binaries.find(series).release / 'bin'}:/usr/bin:/bin"
    assert subprocess.run([DEPLOY / "condor/node/clean-scratch"], env=env).returncode == 0
    assert not left.exists()


def failing(pool, node="ep1"):
    slots = pool.slots(f'Machine == "{pool.host(node).fqdn}"', ["HealerChecksFailed"])
    return slots[0].get("HealerChecksFailed")


def named(pool, cause):
    found = pool.healer("report").json["findings"]
    assert [(each["cause"], each["subject"]["name"]) for each in found] == [
        (cause, pool.host("ep1").fqdn)
    ]
    return found[0]["summary"]


@pytest.mark.root
@pytest.mark.timeout(900)
def test_a_lost_or_hung_mount_and_a_full_disk_cost_no_later_job(start_pool, series):
    # A node that evicts whatever START no longer admits.
    knobs = {"HEALER_CHECKS_PERIOD": PERIOD, "PREEMPT": "START =!= true", "POLLING_INTERVAL": 2}
    pool = start_pool(hosts=("cm", "ep1", "ep2"), as_root=True, config=knobs)
    node, data = pool.host("ep1"), pool.account.mkdir(pool.dir / "data")
    pool.account.write(data / "input", "")
    node.cover(node.dir / "execute", "8m")
    needs_it = {"HEALER_CHECK_DATA_MOUNT": data / "input", "HEALER_CHECK_DATA_JOBS": "TARGET.Data"}
    pool.configure("ep1", needs_it)
    roles.everywhere(pool)
    wait_for(lambda: failing(pool) == "", what="the first result")
    running = pool.submit(on="ep1", commands={"MY.Data": True}).wait_running()

    def spared(name, others_start):
        time.sleep(PERIOD)
        reads = {"executable": "/bin/cat", "arguments": data / "input"}
        jobs = pool.submit(count=6, commands={"MY.Data": True}, **reads, **site.TRANSFERS)
        jobs.wait_finished()
        assert jobs.undisturbed()
        assert all("return value 0" in event.text for event in jobs.events(Code.TERMINATED))
        assert failing(pool) == name
        if others_start:
            pool.submit(1, on="ep1").wait_finished()

    mend = node.cover(data)
    spared("mount_data", others_start=True)
    assert "No such file or directory" in named(pool, "check-mount")
    mend()
    wait_for(lambda: failing(pool) == "", what="the check to pass")

    mend = node.hang(data)
    spared("mount_data", others_start=True)
    assert "did not answer within 4 s" in named(pool, "check-mount")
    mend()
    wait_for(lambda: failing(pool) == "", what="the check to pass")

    mend = site.fill(node, node.dir / "execute")
    spared("scratch", others_start=False)
    assert "is full" in named(pool, "check-scratch")
    waiting = pool.submit(1, on="ep1", commands={"MY.Data": True}, request_disk=1)
    said = " ".join(pool.healer("explain", waiting.id, format="text").stdout.split())
    assert 'The health check "scratch" fails' in said
    assert "HealerKeepsOff" not in said
    assert "normal wait" not in pool.healer("report", format="text").stdout
    mend()
    waiting.wait_finished()
    assert running.undisturbed()
    assert not pool.healer("report").json["findings"]


def test_a_result_that_is_sent_by_hand_and_a_check_that_hangs_close_nothing(start_pool, series):
    pool = start_pool(config={"HEALER_CHECKS_PERIOD": PERIOD})
    pool.configure("ep1", {"HEALER_CHECK_SLOW_PROGRAM": script(pool, "slow", "sleep 600")})
    roles.everywhere(pool)
    wait_for(lambda: pool.slots('HealerChecksUnknown == "slow"'), what="the first result")
    sent = 'HealerChecksFailed = "scratch"\nHealerKeepsOff = true\nArrived = true\n'
    file = pool.account.write(pool.dir / "sent", sent)
    pool.tool("condor_update_machine_ad", str(file), host="ep1")
    assert wait_for(lambda: pool.slots("Arrived"))[0]["HealerChecksFailed"] == ""
    pool.submit(1).wait_finished()
    report = pool.healer("report")
    assert (report.findings(), "check-unknown" in report.note_codes()) == ([], True)


@pytest.mark.root
def test_a_wrong_clock_and_a_spool_that_fills_are_named(start_pool, series):
    pool = start_pool(hosts=("cm", "ap", "ep1"), as_root=True, config={"HEALER_CHECKS_PERIOD": 12})
    node, ap = pool.host("ep1"), pool.host("ap")
    node.wrapper = clocks.own_clock(node)
    clocks.shift(node, 900)
    spool = str(ap.dir / "spool")
    small = f"mount -t tmpfs -o size=20m,mode=755,uid={ap.account.uid} none {spool}"
    ap.wrapper = ("sh", "-c", f'{small} && exec "$@"', "spool")
    roles.everywhere(pool)
    pool.start("ep1", "ap")
    wait_for(lambda: failing(pool) == "clock", what="the clock's check")
    wait_for(lambda: pool.ads("schedd", "HealerSpoolSize < 30e6"), what="the room in SPOOL")
    assert not pool.healer("report").findings("resource-exhausted")

    ap.seen_inside(Path(spool, "ballast")).write_bytes(os.urandom(19_500_000))
    report, warning = site.reported(pool, "resource-exhausted")
    assert (warning["cause"], warning["subject"]["name"]) == ("spool-filling", ap.fqdn)
    assert "% full" in warning["summary"]
    (clock,) = report.findings("misconfigured")
    assert (clock["cause"], clock["subject"]["name"]) == ("clock", node.fqdn)
    assert [each["cause"] for each in clock["symptoms"]] == ["check-clock"]


@pytest.mark.root
def test_an_old_node_that_may_not_ask_for_the_time_has_no_note_of_it(start_pool):
    pool = start_pool(hosts=("cm", "ep1"), as_root=True, host_series={"ep1": "23"})
    roles.everywhere(pool)
    wait_for(lambda: failing(pool) == "", what="the first result")
    assert "check-unknown" not in pool.healer("report").note_codes()


def test_a_broken_container_runtime_keeps_off_container_jobs_alone(start_pool):
    pool = start_pool(hosts=("cm", "ep1", "ep2"), config={"HEALER_CHECKS_PERIOD": PERIOD})
    containers.install(pool)
    roles.everywhere(pool)
    pool.start("ep1", "ep2")
    wait_for(lambda: len(pool.slots("HasSingularity")) == 2, what="the runtime")
    containers.break_on(pool.host("ep1"))
    wait_for(lambda: failing(pool) == "container_apptainer", what="the check to fail")
    assert "loop device" in named(pool, "check-container")
    jobs = pool.submit(1, 8, **containers.job(pool)).wait_finished()
    assert {event.slot.partition("@")[2] for event in jobs.events(Code.EXECUTE)} == {
        "ep2.pool.test"
    }
    pool.submit(1, on="ep1").wait_finished()
