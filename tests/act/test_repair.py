"""Faults that end with no person, on daemons that run as root. A reboot is that host's restart."""

import time

import pytest

from testbed import repairs, wait_for
from tests.support import site
from tests.support.site import BRISK, failures, recorded, wait_recorded

pytestmark = pytest.mark.root


def stages(pool):
    return [record["stage"] for record in recorded(pool, "repair") if "stage" in record]


def sent(pool):
    return [record["command"].split()[-1] for record in recorded(pool, "sent", "repair")]


def test_a_fault_that_only_a_reboot_cures(start_site, series):
    """The lighter repairs are tried first. The node takes no job between its boot and its test.

    One series has a test job, and in the other the users' jobs alone are the test.
    """
    pool = start_site()
    with (
        repairs.enabled(pool, {"ep1": "clean-scratch, restart-condor, reboot"}) as power,
        pool.service("--apply", env=BRISK | (site.canary(pool) if series == "25" else {})),
    ):
        old = pool.submit(on="ep1").wait_running()
        jobs, _ = site.without_software(pool, count=3)
        wait_recorded(pool, "sent", "quarantine")
        wait_for(lambda: "emptying" in stages(pool))
        assert old.undisturbed()
        pool.remove(old)
        wait_for(lambda: power.reboots, 300, "the reboot")
        mended, lost = time.time(), len(failures(jobs))
        jobs += site.of_two_users(pool, 1, 2, on="ep1", executable=pool.dir / "software/sleep")
        wait_recorded(pool, "undo", "quarantine")
        print(f"back {time.time() - mended:.0f} s after the reboot")
        wait_for(lambda: "done" in stages(pool))
    assert sent(pool) == ["clean-scratch", "restart-condor", "reboot"]
    assert power.reboots == ["ep1"]
    assert len(failures(jobs)) == lost
    assert len(recorded(pool, "sent", "quarantine")) == 1
    assert not [r for r in recorded(pool, "escalated") if r["kind"] == "black-hole"]


def test_a_full_scratch_disk_and_a_stale_mount(start_site, series):
    """At the default interval. A user forges a failed check on a third node meanwhile."""
    pool = start_site(hosts=("cm", "ep1", "ep2", "ep3"))
    full, stale, sound = (pool.host(name) for name in ("ep1", "ep2", "ep3"))
    disks = "mkdir -p data; mount -t tmpfs none data"
    disks += "; mount -t tmpfs -o size=64m,mode=755,uid=bin none execute"
    config = {
        "HEALER_CHECK_MOUNTS": "$(LOCAL_DIR)/data",
        "HEALER_REPAIR_REMOUNT": "umount --lazy $(LOCAL_DIR)/data",
    }
    offered = dict.fromkeys(("ep1", "ep2", "ep3"), "clean-scratch, remount, reboot")
    env = {"HEALER_QUARANTINE_SHARE": "0"}  # it does not bind nodes that their checks have closed
    with repairs.enabled(pool, offered, config, disks) as power:
        old = [pool.submit(100, on=name).wait_running() for name in ("ep1", "ep2")]
        full.seen_inside(leftovers := full.dir / "execute/dir_900001").mkdir()
        site.fill(full, leftovers)
        stale.hang(stale.dir / "data")
        forged = 'HealerChecksFailed = "scratch"\nHealerCheckWhy = "scratch: it is full"\n'
        file = pool.account.write(pool.dir / "forged", forged)
        address = pool.slots(f'Machine == "{sound.fqdn}"', ["MyAddress"])[0]["MyAddress"]
        pool.tool("condor_update_machine_ad", "-name", address, str(file))
        wait_for(lambda: len(pool.slots('PartitionableSlot && HealerChecksFailed != ""')) >= 2)
        with pool.service("--apply", env=env):
            for job in old:
                job.wait_finished(180)
            empty = time.time()
            wait_for(lambda: len(recorded(pool, "undo", "quarantine")) == 2, 400, "their return")
            print(f"back {time.time() - empty:.0f} s after they were empty")
        for name in ("ep1", "ep2"):
            assert pool.submit(1, on=name).wait_finished().undisturbed()
    ran = {each["target"]["name"]: each["command"] for each in recorded(pool, "sent", "repair")}
    assert {node: command.split()[-1] for node, command in ran.items()} == {
        full.fqdn: "clean-scratch",
        stale.fqdn: "remount",
    }
    assert sorted(site.closed(pool)) == [full.fqdn, stale.fqdn]
    assert all(job.undisturbed() for job in old)
    assert not power.reboots
    assert not recorded(pool, "escalated")
