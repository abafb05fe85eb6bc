"""Real daemons' logs: followed as they rotate, fetched, and saved with the tools' output."""

import json
import subprocess
import sys
import time

from healer.model.events import Event
from healer.observe.logs.follow import Follower
from healer.observe.saved import read_saved
from testbed import wait_for

HEADERS = {
    "NEGOTIATOR_DEBUG": "D_FULLDEBUG D_CAT D_PID D_FDS D_SUB_SECOND",
    "MAX_NEGOTIATOR_LOG": "3 Sec",  # two rotations in one second would share a name
    "MAX_NUM_NEGOTIATOR_LOG": 500,
    "STARTD_DEBUG": "D_FULLDEBUG D_TIMESTAMP",
    "DEBUG_TIME_FORMAT": '"%Y-%m-%d %H:%M:%S "',
}
# In a process of its own, because the bindings read one configuration.
FETCH = """
import json, sys, time
from healer.condor import config
from healer.model.probes import Ask, Probe
from healer.observe.logs.fetch import LONGEST_REST, Fetcher
config.load(60)
fetcher, now = Fetcher(), time.time()
asked = [Probe(Ask.LOG, "<address>", names=("STARTD",))], {"<address>": sys.argv[1]}, 60
first, again, later = (fetcher.fetch(*asked, now + wait) for wait in (0, 5, LONGEST_REST))
print(json.dumps({
    "events": [(event.event, event.host, event.daemon) for event in first[0]],
    "unread": [(unread.source, unread.reason) for unread in first[1]],
    "fetched anew": [copy[0][0] is not first[0][0] for copy in (again, later) if first[0]],
}))
"""


def test_followed_fetched_and_saved(start_pool, series, tmp_path):
    pool = start_pool(config=HEADERS)
    host, folder, follower = pool.host("cm"), pool.log_dir(), Follower()
    pool.submit().wait_running()
    pool.submit(request_memory=999_999)

    def follow():
        paths = {"negotiator": folder / "NegotiatorLog"}
        followed = follower.read(paths, host.fqdn, time.time())
        assert followed.unread == ()
        return followed.events

    def rotated():
        return sorted(folder.glob("NegotiatorLog.*"))

    follow()
    before = len(rotated())
    wait_for(lambda: follow() and len(rotated()) >= before + 3, 120)
    written = read_saved(rotated()).events
    own = [(event.time, event.text) for event in follow() if event.log != "MatchLog"]
    assert own[: len(written)] == [(event.time, event.text) for event in written]
    assert Event.CYCLE_FINISHED in {event.event for event in written}
    assert [event.log for event in follow() if event.event is Event.MATCHED] == ["MatchLog"]

    def fetch(token):
        command = [sys.executable, "-c", FETCH, host.fqdn]
        return json.loads(subprocess.check_output(command, env=pool.healer_env(token)))

    fetched = fetch("act")
    assert ["claim_accepted", host.fqdn, "startd"] in fetched["events"]
    assert (fetched["unread"], fetched["fetched anew"]) == ([], [False, True])
    assert fetch("read")["unread"] == [[f"log:startd:{host.fqdn}", "denied"]]

    wait_for(lambda: pool.slots('Activity == "Busy"'))
    for options in ((), ("-long",), ("-json",)):
        (tmp_path / "slots").write_text(pool.tool("condor_status", *options))
        (tmp_path / "jobs").write_text(pool.tool("condor_q", "-allusers", *options))
        saved = read_saved([tmp_path / "slots", tmp_path / "jobs"])
        assert [slot["Activity"] for slot in saved.slots] == ["Idle", "Busy"]
        assert sorted(job["JobStatus"] for job in saved.jobs) == [1, 2]
        assert [shape.fits for shape in saved.shapes] == ([0] if options else [])
    healthy = pool.healer("diagnose", str(folder), str(tmp_path / "slots"), str(tmp_path / "jobs"))
    assert (healthy.code, healthy.findings()) == (0, [])
