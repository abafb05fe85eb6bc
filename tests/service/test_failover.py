"""Two real central managers under condor_had, each with a healer that wants to act all the time."""

import itertools

from testbed import wait_for

# A command that fails is tried again after the cooldown.
RESTLESS = """
[restless]
kind = "custom"
where = "PartitionableSlot"
for = "0s"
cooldown = "1s"
max_attempts = 10000
max_per_hour = 10000
[[restless.steps]]
action = "run"
wait = "1s"
command = ["sh", "-c", "echo $MANAGER >> {file}; exit 1"]
"""


def test_the_healers_take_turns_through_a_failover_and_a_fail_back(start_pool, tmp_path):
    pool = start_pool(hosts=("cm", "cm2", "ap", "ep1"), config={"HAD_CONNECTION_TIMEOUT": 1})
    acts = tmp_path / "acts"
    acts.touch()
    pool.policies(RESTLESS.format(file=acts))

    def service(host):
        env = {"MANAGER": host, "HEALER_INTERVAL": "2s", "HEALER_MAX_PER_HOUR": "10000"}
        env["HEALER_ARMED"] = "restless"
        return pool.service("--apply", "--state-dir", str(tmp_path / host), host=host, env=env)

    def wait_for_turn(host):
        wait_for(lambda: acts.read_text().split()[-2:] == [host] * 2, 180, f"{host} to act")

    with service("cm"), service("cm2"):
        wait_for_turn("cm")
        pool.host("cm").stop()  # its healer lives on
        wait_for_turn("cm2")
        pool.host("cm").start()
        wait_for_turn("cm")

    assert [host for host, _ in itertools.groupby(acts.read_text().split())] == ["cm", "cm2", "cm"]
    assert '"standby"' in (tmp_path / "cm2/audit.jsonl").read_text()
