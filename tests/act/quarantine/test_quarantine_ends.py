"""A quarantine ends whatever becomes of healer, its state or the node. A last node is spared."""

import resource
import shutil
import subprocess
import sys

from testbed import wait_for
from testbed.staging import wait_advertised, wait_slots
from tests.support.steps import ANY_SHARE, NODES, apply_until, blame, flagged, install, on, own_word

SET_BACK = """
import time
now, uptime = time.time, time.clock_gettime
time.time = lambda: now() - 3600
time.clock_gettime = lambda clock: uptime(clock) - 3600  # as after a reboot, nothing shows it
from healer.cli import main
main()
"""


def close(pool, node, wait):
    blame(pool, on(pool, node), wait)
    apply_until(pool, "quarantine", "sent", env=ANY_SHARE)
    pool.policies("")
    wait_slots(pool, node, "HealerQuarantine =?= true")


def on_a_full_disk(pool, *arguments):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # enough for a tool's input

    command = pool.healer_command(*arguments)
    return subprocess.run(command, env=pool.env, preexec_fn=no_room, capture_output=True, text=True)


def test_a_node_comes_back_by_itself(start_pool, series):
    pool = start_pool(hosts=NODES)
    install(pool, "ep1")
    close(pool, "ep1", "10s")
    shutil.rmtree(pool.state_dir)
    (ends,) = {slot["HealerQuarantineUntil"] for slot in pool.slots(on(pool, "ep1"))}

    job = pool.submit(on="ep1").wait_running()
    assert job.events(1)[0].time >= ends
    assert "quarantined" not in pool.healer("report").note_codes()
    wait_for(lambda: pool.healer("run-once", "--apply") and not flagged(pool, "ep1"), every=2)


def test_healer_ends_a_drain_without_its_state_or_its_clock(start_pool):
    pool = start_pool(hosts=NODES)
    install(pool, "ep1", "0.1.0")  # which counts as none

    def opens_by(a_pass):
        blame(pool, on(pool, "ep1"), "5s")
        apply_until(pool, "quarantine", "sent", env=ANY_SHARE)
        pool.policies("")
        wait_slots(pool, "ep1", "Draining =?= true && HealerQuarantine =?= undefined")
        wait_for(lambda: a_pass() and not own_word(pool, "ep1", "Draining"), 60, every=2)
        wait_slots(pool, "ep1", "Draining =!= true")
        shutil.rmtree(pool.state_dir)

    def with_no_state():
        shutil.rmtree(pool.state_dir)
        return pool.healer("run-once", "--apply")

    def with_the_clock_set_back():
        command = [
            sys.executable,
            "-P",
            "-c",
            SET_BACK,
            *pool.healer_command("run-once", "--apply")[1:],
        ]
        return subprocess.run(command, env=pool.env, capture_output=True)

    opens_by(with_no_state)
    opens_by(with_the_clock_set_back)
    opens_by(lambda: on_a_full_disk(pool, "run-once", "--apply").returncode == 1)


def test_a_persons_controls_work_on_a_full_disk_and_their_own_flag_stays(start_pool):
    pool = start_pool(hosts=NODES)
    for node in ("ep1", "ep2"):
        install(pool, node)
    close(pool, "ep1", "1h")
    pool.healer("pause")

    undone, resumed = on_a_full_disk(pool, "undo", "ep1"), on_a_full_disk(pool, "resume")
    assert (undone.returncode, resumed.returncode) == (0, 0)
    assert "may start jobs again" in undone.stdout
    assert "could not be written to the audit log" in undone.stderr
    assert "sends nothing" not in undone.stderr
    assert not flagged(pool, "ep1")
    assert pool.healer("status").json["paused"] is None

    by_hand = pool.account.write(pool.dir / "flag", "HealerQuarantine = true\n")
    address = pool.slots(on(pool, "ep2"), ["MyAddress"])[0]["MyAddress"]
    pool.tool("condor_update_machine_ad", "-name", address, str(by_hand))
    wait_slots(pool, "ep2", "HealerQuarantine =?= true && Start =?= false")
    wait_slots(pool, "ep1", "HealerQuarantine =?= false")
    pool.healer("run-once", "--apply")
    assert pool.healer("status").json["holds"] == []
    assert flagged(pool, "ep2")


def test_the_hold_on_a_node_that_has_left_lapses(start_pool):
    pool = start_pool(hosts=(*NODES, "ep3", "ep4"))
    for node in ("ep1", "ep2", "ep3"):
        install(pool, node)
    close(pool, "ep1", "1h")
    close(pool, "ep2", "1h")

    pool.tool("condor_off", "-master", "-fast", host="ep1")  # which withdraws its ads
    pool.host("ep2").stop()  # which leaves them behind
    assert pool.healer("undo", "ep2").code == 0

    blame(pool, on(pool, "ep3"))
    apply_until(pool, "quarantine", "sent")  # the share is one node
    (hold,) = pool.healer("status").json["holds"]
    assert hold["target"]["name"] == pool.host("ep3").fqdn
    assert len([record for record in pool.audit() if record["event"] == "lapsed"]) == 2


def test_the_last_node_with_what_waiting_jobs_need_stays_open(start_pool, series):
    gadgets = {"MACHINE_RESOURCE_Gadgets": 1}
    pool = start_pool(hosts=(*NODES, "ep3"), host_config={"ep1": gadgets, "ep2": gadgets})
    for node in ("ep1", "ep2"):
        install(pool, node)
    # Both gadgets are in use, and a job waits for one. Another asks for ep1 by its name.
    pool.submit(count=3, request_gadgets=1).wait_running(count=2)
    wait_advertised(pool, pool.submit(on="ep1", request_cpus=4))

    blame(pool, on(pool, "ep1"))
    apply_until(pool, "quarantine", "sent", env=ANY_SHARE)
    wait_slots(pool, "ep1", "HealerQuarantine =?= true")
    blame(pool, on(pool, "ep2"))
    refusal = apply_until(pool, "quarantine", "pool-share", "sent", env=ANY_SHARE)
    assert "job 1." in refusal["text"]
    assert not flagged(pool, "ep2")
