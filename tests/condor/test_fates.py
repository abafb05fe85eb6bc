"""What became of a job, as real schedds say it."""

import json
import subprocess
import sys

from testbed import wait_for
from testbed.staging import script

ASK = """
import json, sys
from healer.condor import fates
found = fates.ask(sys.argv[1], [(cluster, 0) for cluster in json.loads(sys.argv[2])])
print(json.dumps({cluster: " ".join(fate).strip() for (cluster, _), fate in found.items()}))
"""


def test_each_fate(start_pool, series):
    pool = start_pool()
    node = pool.host("ep1").fqdn
    exits_3 = {"executable": script(pool, "exits", "exit 3")}
    removed = pool.submit(hold=True)
    pool.remove(removed)
    expected = {
        pool.submit(0).cluster: f"finished on {node}",
        pool.submit(**exits_3).cluster: f"failed with exit code 3 on {node}",
        pool.submit(**exits_3, success_exit_code=3).cluster: f"finished on {node}",
        pool.submit(**exits_3, leave_in_queue=True).cluster: f"failed with exit code 3 on {node}",
        pool.submit(executable=script(pool, "dies", "kill -6 $$")).cluster: (
            f"failed with signal 6 on {node}"
        ),
        pool.submit(hold=True, commands={"MY.ExitCode": '"text"'}).cluster: "held",
        pool.submit(request_memory=99_999).cluster: "idle",
        pool.submit().cluster: "running",
        removed.cluster: "removed",
        **dict.fromkeys(range(1000, 3000), "left"),
    }
    (schedd,) = pool.ads("schedd")

    def all_as_expected():
        command = [sys.executable, "-c", ASK, schedd["MyAddress"], json.dumps(list(expected))]
        found = json.loads(subprocess.check_output(command, env=pool.env))
        print(wrong := {key: fate for key, fate in found.items() if fate != expected[int(key)]})
        return len(found) == len(expected) and not wrong

    wait_for(all_as_expected, 150, "each job's fate", every=3)
