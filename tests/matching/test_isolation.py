"""Turns are fair, and an item that kills or stalls its worker costs only itself."""

import json
import os
import signal
import subprocess
import time

import pytest

from healer.condor import isolation
from healer.matching.turns import Turns
from testbed.product import COMMAND


def test_turns_go_to_whoever_has_cost_least():
    entries = [(("ann", 1), f"a{n}") for n in range(4)] + [(("ann", 2), "b"), (("bob", 3), "c")]
    turns = Turns(entries)
    assert [turns.take(1) for _ in entries] == ["a0", "c", "b", "a3", "a1", "a2"]
    assert not turns
    turns = Turns([(("costly",), n) for n in "xy"] + [(("cheap",), n) for n in "123"])
    assert [turns.take(9 if turns.peek() in "xy" else 1) for _ in range(5)] == [*"x132y"]


def misbehave(how):
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "swell":
        return len(bytes(8 << 30))
    began = time.process_time()
    while how == "stall" or (how == "slow" and time.process_time() - began < 4 * isolation.QUICK):
        pass
    return how


def test_each_item_has_its_own_fate():
    items = ["a", "crash", "b", "stall", "slow", "swell", "c"]
    results = isolation.each(misbehave, items, lambda item: (item,), time.monotonic() + 600)
    lost = isolation.COSTLY
    assert results == ["a", lost, "b", lost, "slow", lost, "c"]


BACKTRACKING = f'regexp("(a+)+$", "{"a" * 40}!") =?= true'
MANY = " || ".join(BACKTRACKING.replace("!", f"!{n}") for n in range(99))
# The library gives up after ten million steps, which a fast machine takes within healer's limit
# unless some of them are dear.
DOUBLING = "".join(f"E{n} = E{n + 1} + E{n + 1}\n" for n in range(60))
DOUBLING += f"E60 = ifThenElse({BACKTRACKING}, 1, 1)\n"
ODD = {
    "regexp": f"Requirements = {MANY}",
    "doubling": f"{DOUBLING}Requirements = TARGET.Cpus > E0",
    "doubling request": f"{DOUBLING}RequestCpus = E0\nRequirements = true",
    "nesting": f"Requirements = {'(' * 300}true{')' * 300}",
    "long": f"Requirements = {'+'.join('1' * 300_000)}",
}


@pytest.mark.parametrize("odd", ODD)
def test_a_saved_job_that_cannot_be_judged_is_named_and_the_others_are_judged(odd, tmp_path):
    job = 'MyType = "Job"\nClusterId = {}\nProcId = 0\nJobStatus = 1\nUser = "ann@x"\n{}\n\n'
    slot = 'MyType = "Machine"\nName = "slot1@a"\nState = "Unclaimed"\nActivity = "Idle"\n'
    (tmp_path / "slots").write_text(f"{slot}Cpus = 1\nRequirements = true\n")
    (tmp_path / "jobs").write_text(job.format(1, ODD[odd]) + job.format(2, "Requirements = false"))
    command = [COMMAND, "diagnose", str(tmp_path), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["cores"]["unjudged"]) == (3, "", 1)
    (unread,) = report["unread"]
    assert unread["text"].startswith("1 idle job could not be judged. Job 1.0 of ann@x: ")
    assert ("no-free-slot", "2.0") in [(n["code"], n["subject"]["name"]) for n in report["notes"]]
