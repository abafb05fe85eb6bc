"""The demo's last story: a bad node is closed, its victims are released, and it earns its way back.

All hosts share this machine's files, so a link of each node's own stands for its software mount.
"""

from rich.console import Console

from testbed.jobs import Code
from testbed.pool import Pool
from testbed.product import DROP_IN
from testbed.waiting import BedError, wait_for

CONFIG = {
    "QUEUE_SUPER_USERS": "root condor admin healer",
    "KILLING_TIMEOUT": 1,
    "NUM_CPUS": 6,
    "STARTD_ATTRS": "Software",
    "Software": '"$(LOCAL_DIR)/software"',
}
_JOBS = 40
_TOLD = {"detected": "yellow", "sent": "bold", "amended": "cyan", "undo": "green"}


def play(pool: Pool, console: Console) -> None:
    env = {"HEALER_INTERVAL": "3s", "HEALER_CANARY_SCHEDD": pool.host("ap").fqdn}
    pool.policies(
        "[black-hole]\nsteps = [{action = 'quarantine', wait = '30m'},"
        " {action = 'canary', wait = '8s'}]"
    )
    check = "executable = /bin/sh\ntransfer_executable = false\n"
    check += "arguments = \"-c 'test -x $$(Software)/sleep'\"\nqueue\n"
    env["HEALER_CANARY_SUBMIT"] = str(pool.account.write(pool.dir / "canary.sub", check))
    for node in pool.running("startd"):
        pool.account.write(node.dir / "config.d" / DROP_IN.name, DROP_IN.read_text())
        pool.reconfig(node.name, "startd")
    (pool.host("ep2").dir / "software").symlink_to("/bin")
    pool.healer("doctor", env=env)  # its test job gives healer a record at the schedd
    told = 0

    def seen(event: str, action: str) -> bool:
        nonlocal told
        records = pool.audit()
        for record in (each for each in records[told:] if each["event"] in _TOLD):
            what, text = record["action"] or record["kind"], record.get("text") or ""
            line = f"{record['time'][11:19]}  {record['event']} {what} {record['target']['name']}"
            console.print(f"{line}  {text}", style=_TOLD[record["event"]])
        told = len(records)
        return any((r["event"], r["action"]) == (event, action) for r in records)

    with pool.service("--apply", env=env):
        console.print(f"The service runs. A user submits {_JOBS} jobs; ep1 cannot start them.")
        jobs = pool.submit(2, _JOBS, executable="$$(Software)/sleep")
        wait_for(lambda: seen("sent", "release-jobs"), 120, "the victims' release", 1)
        wait_for(lambda: seen("", "") or jobs.finished() == _JOBS, 120, "the jobs' end", 1)
        held = len({event.proc for event in jobs.events(Code.HELD)})
        console.print(f"{held} jobs were held, and all {_JOBS} have finished.", style="green")
        console.print("The admin mounts the software again, and tells nobody.")
        (pool.host("ep1").dir / "software").symlink_to("/bin")
        later = pool.submit(1, 2, on="ep1", executable="$$(Software)/sleep")
        wait_for(lambda: seen("undo", "quarantine"), 120, "the node's return", 1)
    if not later.undisturbed():
        raise BedError(f"a job failed on the node's trial:\n{later.log.read_text()}")
