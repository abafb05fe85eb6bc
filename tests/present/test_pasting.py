"""What a text report offers can be pasted, and its evidence can be read."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import healer
from healer.present.commands import COMMAND, completed
from healer.present.text import brief, row
from testbed import faults, product
from testbed.staging import wait_slots
from tests.explain.asking import explained

ADDRESS = "<10.0.0.7:9618?addrs=10.0.0.7-9618&alias=n7.example.org&noUDP&sock=startd_1_a>"
BEHIND_NAT = ADDRESS.replace("noUDP", "PrivNet=lab&noUDP")


def offered(result, start):
    commands = [found for found in COMMAND.findall(result.stdout) if found.startswith(start)]
    assert commands, result.stdout
    return commands[0]


def test_slots_in_preempting_and_commands_that_work_as_printed(start_pool):
    pool = start_pool()
    first = faults.stuck_preempting(pool)
    stubborn = pool.queue(f"ClusterId == {first.waiting.cluster}", ["Cmd"])[0]["Cmd"]
    more = pool.submit(count=2, executable=stubborn, commands={"MY.Stubborn": True})
    slots = wait_slots(pool, "ep1", 'State == "Preempting"', 3)
    pool.policies("[small]\nkind = 'custom'\nfor = 0\nwhere = 'PartitionableSlot && Cpus < 2'")
    wait_slots(pool, "ep1", "PartitionableSlot && Cpus == 1")

    found = {each["cause"]: each for each in pool.healer("report").findings()}
    assert len(pool.healer("report").findings()) == 2
    preempting = found["stuck-preempting"]
    assert preempting["subject"]["name"] == first.slots[0]
    assert sorted(slot["name"] for slot in preempting["affected"]) == slots
    assert f"has told job {first.waiting.id} of" in preempting["summary"]
    assert "MachineMaxVacateTime" in preempting["advice"]
    assert f"job {more.cluster}.1" in str(preempting["evidence"])
    assert "Cpus < 2" in found["small"]["summary"]
    assert "Cpus = 1" in found["small"]["evidence"][0]["text"]
    explained(pool, slots[1], "preempting", "waits for it to exit")

    # From here on only --pool names the collector, and a folder's name needs quoting.
    env = pool.env | {"_CONDOR_COLLECTOR_HOST": " ", "COLUMNS": "40"}
    env["PATH"] = f"{Path(product.COMMAND).parent}:{env['PATH']}"
    options = ("--pool", pool.host("cm").address, "--state-dir", str(pool.dir / "it's here"))

    def paste(command):
        done = subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
        assert done.returncode == 0, (command, done)
        return done

    large, held = pool.submit(request_memory=9000), pool.submit(hold=True)
    report = pool.healer("report", *options, format="text", env=env)
    command = offered(report, "healer explain")
    assert shlex.split(command)[2] == large.id
    assert options[-1] in shlex.split(command)
    assert "RequestMemory = 9000" in paste(command).stdout
    assert "--pool" not in pool.healer("report", *options, env=env).stdout

    answer = pool.healer("explain", held.id, *options, format="text", env=env)
    env["_CONDOR_SEC_TOKEN_DIRECTORY"] = str(pool.dir / "tokens/admin")
    pool.tool("condor_qusers", "-add", "admin@pool.test")
    paste(offered(answer, "condor_release"))
    assert not pool.queue("JobStatus == 5")


def test_an_address_is_short_in_text_and_whole_in_json(tmp_path):
    line = f"12/26/26 10:00:0{{}} attempt to connect to {ADDRESS} failed: No route to host "
    log = tmp_path / "SchedLog"
    log.write_text("".join(f"{line.format(n)}(connect errno = 113).\n" for n in range(9)))
    text, json = (
        product.run([product.COMMAND, "diagnose", str(log), "--format", form]).stdout
        for form in ("text", "json")
    )
    assert "<10.0.0.7:9618>" in text
    assert "sock=" not in text
    assert ADDRESS in json


@pytest.mark.parametrize(
    ("text", "routes", "short"),
    [
        (f"to {BEHIND_NAT} failed", False, "to <10.0.0.7:9618> failed"),
        (f"to {BEHIND_NAT} failed", True, "to <10.0.0.7:9618?PrivNet=lab> failed"),
        ("<[2001:db8::7]:9618?addrs=[2001-db8--7]-9618&so", False, "<[2001:db8::7]:9618>"),
        (f"`condor_reschedule -addr '{ADDRESS}'`", False, f"`condor_reschedule -addr '{ADDRESS}'`"),
    ],
)
def test_addresses(text, routes, short):
    assert brief(text, routes=routes) == short


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("run `healer approve i-1`.", "run `healer approve i-1 --pool a,b`."),
        ("`healer approve i-1 --lift harm`", "`healer approve i-1 --lift harm --pool a,b`"),
        ("`healer undo 'x`y'` lifts", "`healer undo 'x`y' --pool a,b` lifts"),
        ("`condor_status -l`", "`condor_status -pool a -l`"),
        ("On n7, `condor_reconfig`", "On n7, `condor_reconfig`"),
        ("why: healer ran out of time", "why: healer ran out of time"),
    ],
)
def test_options_are_added_to_commands_alone(text, whole):
    assert completed(text, {"--pool": "a,b"}) == whole


def test_a_narrow_terminal_breaks_no_command(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    command = "condor_drain -cancel -request-id 1 slot1@node07.example.org"
    lines = list(row("Advice", f"If the work on this node is done: `{command}`."))
    assert len(lines) > 1
    assert any(command in line for line in lines)


def test_no_command_in_healers_words_has_a_placeholder():
    placeholder = re.compile(r"\b(JOB|NODE|HOST|KNOB|ID|FILE|SLOT|INCIDENT|DOMAIN)\b|\.\.\.")
    files = [
        file for end in ("py", "toml") for file in Path(healer.__file__).parent.rglob(f"*.{end}")
    ]
    texts = (re.sub(r'(?s)""".*?"""|(?m:^\s*#.*?$)|"\n\s*f?"', "", f.read_text()) for f in files)
    commands = [command for text in texts for command in COMMAND.findall(text)]
    assert len(commands) > 50
    assert [command for command in commands if placeholder.search(command)] == []
