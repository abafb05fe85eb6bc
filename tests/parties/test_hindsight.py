"""`healer diagnose` on a schedd's saved history."""

import gzip

from testbed import wait_for
from testbed.staging import edit, script

SECRET = "hunter2hunter2"


def test_every_form_of_a_real_history_shows_the_node_that_was_bad(start_pool, tmp_path):
    pool = start_pool(hosts=("cm", "ep1", "ep2"), config={"NUM_CPUS": 2, "CLAIM_WORKLIFE": 0})
    wrapper = script(pool, "wrapper", "sleep 1; exit 127")
    broken = edit(pool, "ep1", "startd", "rot", {"USER_JOB_WRAPPER": wrapper})
    for user in ("alice", "bob"):  # one after the other, so that each has jobs on both nodes
        pool.submit(1, 20, user=user, environment=f"PASSWORD={SECRET}").wait_finished(180)
    broken.undo()
    pool.submit(0, 4, on="ep1").wait_finished()
    wait_for(lambda: not pool.queue(), what="the jobs to leave")

    spool = pool.host("ap").dir / "spool"
    forms = {
        "history": (spool / "history").read_bytes(),
        "epoch_history": (spool / "epoch_history").read_bytes(),
        "packed.gz": gzip.compress((spool / "history").read_bytes()),
        "long": pool.tool("condor_history", "-long").encode(),
        "windows": pool.tool("condor_history", "-long").replace("\n", "\r\n").encode("utf-16"),
        "json": pool.tool("condor_history", "-json").encode(),
        "epochs": pool.tool("condor_history", "-epochs", "-long").encode(),
    }
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
    for path in (*(tmp_path / name for name in forms), tmp_path):
        result = pool.healer("diagnose", str(path))
        found = [each["subject"]["name"] for each in result.findings()]
        assert found == [pool.host("ep1").fqdn], path
        assert "Read 44 attempts" in result.stdout, path
        assert SECRET not in result.stdout
