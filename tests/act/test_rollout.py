"""`healer repair` on daemons that run as root. A reboot is that host's restart."""

import signal
import subprocess
import sys

import pytest

from testbed import holds_for, repairs, wait_for
from testbed.jobs import HARM
from testbed.staging import second_daemon, wait_slots
from tests.support import site
from tests.support.site import recorded, wait_recorded

pytestmark = pytest.mark.root
BRISK = {"HEALER_INTERVAL": "3s"}

# healer, which is killed as soon as an audit record with these words is on disk.
DYING = """
import json, os, sys
from healer.cli import main
from healer.store import audit

wanted, append = sys.argv.pop(1), audit.append

def dying(folder, lines):
    append(folder, lines)
    for record in map(json.loads, lines):
        if wanted == f"{record['event']} {record.get('stage') or record['action']}":
            os.kill(os.getpid(), 9)

audit.append = dying
main()
"""
STAGES = [
    *("repair emptying", "intent quarantine", "sent quarantine"),
    *("repair repairing", "intent repair", "sent repair"),
    *("repair testing", "repair done", "undo quarantine"),
]


def most_closed(pool):
    closed, most = set(), 0
    for record in (each for each in pool.audit() if each["action"] == "quarantine"):
        if record["event"] == "intent":
            closed.add(record["target"]["name"])
        elif record["event"] in ("undo", "lapsed", "withdrawn"):
            closed.discard(record["target"]["name"])
        most = max(most, len(closed))
    return most


def stages(pool):
    return {each["node"]: each["stage"] for each in pool.healer("repair").json["repairs"]}


@pytest.mark.timeout(1200)
def test_a_rolling_reboot_of_twelve_busy_nodes_outlives_every_kill(start_site, series):
    nodes = [f"ep{number}" for number in range(1, 13)]
    pool = start_site(hosts=("cm", *nodes), config={"NUM_CPUS": 1}, rights=False)
    with repairs.enabled(pool, dict.fromkeys(nodes, "reboot")) as power:
        jobs = pool.submit(20, 600).wait_running(180, count=12)
        order = ("repair", "ep[1-12]", "--with", "reboot", "--at-once", "4", "--no-wait")
        assert pool.healer(*order).code == 0
        for stage in STAGES:
            command = [sys.executable, "-c", DYING, stage, *pool.healer_command("run")[1:]]
            died = subprocess.run([*command, "--apply"], env=pool.env | BRISK, timeout=300)
            assert died.returncode == -signal.SIGKILL
        ended = pool.healer("repair", "--resume", env=BRISK, timeout=600)
    assert ended.code == 0
    assert [each["stage"] for each in ended.json["repairs"]] == ["done"] * 12
    assert sorted(power.reboots) == sorted(nodes)
    assert most_closed(pool) == 4
    assert not jobs.events(*HARM)
    wait_for(lambda: not pool.slots("HealerQuarantine"), what="every node to be open")


def test_it_can_be_paused_and_stops_when_a_node_does_not_come_back(start_site):
    nodes = ("ep1", "ep2", "ep3")
    pool = start_site(hosts=("cm", *nodes))
    ipmi = pool.dir / "ipmi"
    steps = f"{{action = 'run', command = ['sh', '-c', 'echo $0 >> {ipmi}'], wait = '1s'}}"
    pool.policies(f"[node-not-back]\nsteps = [{steps}, {{action = 'notify'}}]")
    with (
        repairs.enabled(pool, dict.fromkeys(nodes, "reboot")) as power,
        pool.service("--apply", env=BRISK | site.canary(pool)),
    ):
        typo = pool.healer("repair", "ep[1-3]", "--with", "rebot", format=None)
        assert "ep1.pool.test has: reboot" in typo.stderr
        assert typo.code == 2
        jobs = [pool.submit(on=node).wait_running() for node in nodes]
        pool.healer("repair", "ep[1-3]", "--with", "reboot", "--timeout", "45s", "--no-wait")
        wait_recorded(pool, "sent", "quarantine")
        pool.healer("repair", "--pause")
        wait_recorded(pool, "undo", "quarantine")
        assert all(job.undisturbed() for job in jobs)
        pool.remove(*jobs)
        wait_for(lambda: not pool.slots("DynamicSlot"))
        assert holds_for(lambda: not power.reboots, 8)

        power.stays_off.add("ep1")
        pool.healer("repair", "--resume")
        told = wait_recorded(pool, "escalated")
        assert (told["cause"], told["subject"]["name"]) == ("not-back", "ep1.pool.test")
        assert holds_for(lambda: power.reboots == ["ep1"], 8)
        assert "It is stopped" in pool.healer("status", format=None).stdout

        pool.host("ep1").start()
        assert pool.healer("repair", "--resume", "--wait", env=BRISK, timeout=400).code == 0
        wait_for(lambda: set(stages(pool).values()) == {"done"})
    assert power.reboots == list(nodes)
    assert ipmi.read_text() == "ep1.pool.test\n"
    done = [each["text"] for each in recorded(pool, "repair") if each.get("stage") == "done"]
    assert sum("a test job has passed" in text for text in done) == len(nodes)


def test_a_cancelled_one_opens_its_busy_node_and_reboots_nothing(start_site):
    pool = start_site(rights=False)
    with repairs.enabled(pool, {"ep1": "reboot"}) as power:
        job = pool.submit(on="ep1").wait_running()
        with pool.service("--apply", env=BRISK):
            assert pool.healer("repair", "ep1", "--with", "reboot", "--no-wait").code == 0
            wait_recorded(pool, "sent", "quarantine")
            pool.healer("repair", "--cancel")
            wait_recorded(pool, "undo", "quarantine", 120)
    assert not power.reboots
    assert job.undisturbed()
    pool.submit(1, on="ep1").wait_finished()


def test_a_host_with_another_open_startd_is_left_out_and_opened_again(start_site):
    pool = start_site(rights=False, host_config={"ep1": {"STARTD_NAME": "a"}})
    own = pool.account.mkdir(pool.host("ep1").dir / "execute-b")
    knobs = {"B.STARTD_NAME": "b", "B_ENVIRONMENT": f'"_CONDOR_EXECUTE={own}"'}
    with repairs.enabled(pool, {"ep1": "reboot"}) as power:
        second_daemon(pool, "ep1", "B", "startd", knobs)
        wait_slots(pool, "ep1", "PartitionableSlot", count=2)
        with pool.service("--apply", env=BRISK):
            assert pool.healer("repair", "a@ep1", "--with", "reboot", "--no-wait").code == 0
            wait_recorded(pool, "undo", "quarantine", 120)
            wait_for(lambda: recorded(pool, "repair")[-1]["text"].startswith("It has ended"))
    dropped = [each["text"] for each in recorded(pool, "repair") if each.get("stage") == "dropped"]
    assert "is on the same host, and is open" in dropped[0]
    assert not power.reboots
