"""A command arrives soon after the last look at its target, or never; and every target gets one."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from testbed import CLUSTER, faults, holds_for, wait_for
from testbed.product import COMMAND, Result
from testbed.staging import CLAIMED_IDLE, VACATE, freeze
from tests.support.live import found
from tests.support.steps import decided

# An acting pass that stands still between its last look and the command, until a file is gone.
HELD_UP = """
import pathlib, sys, time
from healer.cli import main
from healer.condor import commands

gate, vacate = pathlib.Path(sys.argv.pop(1)), commands.vacate

def held_up(*arguments, **options):
    gate.touch()
    while gate.exists():
        time.sleep(0.01)
    vacate(*arguments, **options)

commands.vacate = held_up
main()
"""
PLANT = """
import json, sys, classad2, htcondor2
ads = [classad2.ClassAd(ad) for ad in json.load(open(sys.argv[1]))]
htcondor2.Collector().advertise(ads, "UPDATE_STARTD_AD")
"""


def about_to_send(pool):
    """The pass, and a function that lets it go on."""
    gate, enter = pool.dir / "gate", pool.host("cm").enter
    arguments = pool.healer_command("run-once", "--apply", "--format", "json")[len(enter) + 1 :]
    python = str(Path(COMMAND).with_name("python"))  # of the release under test
    command = [*enter, python, "-P", "-c", HELD_UP, str(gate), *arguments]
    process = subprocess.Popen(command, env=pool.env, stdout=subprocess.PIPE, text=True)
    wait_for(gate.exists, what="the last look", every=0.01)
    return process, gate.unlink


def outcome(process):
    stdout, _ = process.communicate(timeout=120)
    (decision,) = decided(Result(process.returncode, stdout, ""), "release-claim")
    return decision["reason"], decision["text"]


@pytest.mark.root
def test_a_vacate_whose_connection_is_held_up_never_arrives(start_pool, series):
    pool = start_pool(faults.orphaned_claim, hosts=CLUSTER[:3], networked=True)
    fault = faults.orphaned_claim(pool)
    found(pool, fault)

    process, go_on = about_to_send(pool)
    with pool.host("ep1").firewall(f"ip saddr {pool.host('cm').ip} tcp flags == syn drop"):
        go_on()
        pool.tool(sys.executable, "-c", VACATE, CLAIMED_IDLE, host="ap")  # the orphan ends
        assert fault.waiting.wait_running().slot() == fault.slots[0]  # and its name is reused

    reason, text = outcome(process)
    assert holds_for(fault.waiting.undisturbed, 5)
    assert (reason, "gave it up" in text) == ("send-failed", True)
    assert pool.host("ep1").log("startd").count("received VACATE_CLAIM") == 1


def test_a_vacate_that_waits_at_a_stopped_startd_is_void_when_it_goes_on(start_pool, series):
    pool = start_pool(faults.orphaned_claim)
    found(pool, faults.orphaned_claim(pool))

    process, go_on = about_to_send(pool)
    thaw = freeze(pool, "ep1", "startd")
    go_on()
    time.sleep(5)
    thaw()

    assert outcome(process)[0] == "send-failed"
    assert holds_for(lambda: "VACATE_CLAIM command" not in pool.host("ep1").log("startd"), 3)


@pytest.mark.root
def test_an_orphan_gets_its_turn_behind_two_hundred_that_cannot_be_reached(start_pool):
    planting = {"ALLOW_ADVERTISE_STARTD": "condor@pool.test admin@pool.test"}
    pool = start_pool(faults.orphaned_claim, hosts=CLUSTER[:3], networked=True, config=planting)
    fault = faults.orphaned_claim(pool)
    (real,) = pool.slots(CLAIMED_IDLE)
    plain = {name: value for name, value in real.items() if "/Expr(" not in str(value)}
    ep1 = pool.host("ep1")
    older = [
        plain
        | {
            "Name": f"slot1_1@far{number}.pool.test",
            "Machine": f"far{number}.pool.test",
            "MyAddress": f"<{ep1.ip}:{10000 + number}>",
            "StartdIpAddr": f"<{ep1.ip}:{10000 + number}>",
            "PublicClaimId": f"<{ep1.ip}:{10000 + number}>#1#1#...",
            "EnteredCurrentActivity": real["EnteredCurrentActivity"] - 1000 + number,
        }
        for number in range(200)
    ]
    planted = pool.account.write(pool.dir / "planted.json", json.dumps(older))
    pool.tool(sys.executable, "-c", PLANT, str(planted), host="cm")
    wait_for(lambda: len(pool.slots(CLAIMED_IDLE, ["Name"])) == 201, what="the planted ads")

    short_passes = {"HEALER_TIMEOUT": "5s", "HEALER_INTERVAL": "1s"}
    with ep1.firewall("tcp dport 10000-10199 drop"):
        for _ in range(12):  # a pass looks at 32 of them, or more
            pool.healer("run-once", "--apply", env=short_passes)
            if any(record["event"] == "sent" for record in pool.audit()):
                break
    fault.waiting.wait_running(30)
