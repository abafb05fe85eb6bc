"""The demo's last story: a bad node is fenced off, costs no job, and earns its way back.

All hosts share this machine's files, so a link of each node's own stands for its software mount.
"""

from rich.console import Console

from testbed import roles
from testbed.jobs import Code
from testbed.pool import Pool
from testbed.staging import script
from testbed.waiting import BedError, wait_for

_CONFIG = {"NUM_CPUS": 6, "STARTER_JOB_ENVIRONMENT": '"SOFTWARE=$(LOCAL_DIR)/software"'}
_JOBS = 40
_TOLD = {"detected": "yellow", "sent": "bold", "amended": "cyan", "undo": "green"}


def site(series: str) -> Pool:
    """Not yet started. Each host has healer's role, and the access point gives a second try."""
    pool = Pool(series, ("cm", "ep1", "ep2"), _CONFIG)
    roles.everywhere(pool, second_try=True)
    (pool.host("ep2").dir / "software").symlink_to("/bin")
    pool.policies("[bad-match]\nsteps = [{action = 'fence', wait = '15s'}]")
    return pool


def play(pool: Pool, console: Console) -> None:
    program, told = script(pool, "analyse", 'exec "$SOFTWARE/sleep" "$1"'), 0

    def seen(event: str = "") -> bool:
        nonlocal told
        records = pool.audit()
        for record in (each for each in records[told:] if each["event"] in _TOLD):
            what, text = record["action"] or record["kind"], record.get("text") or ""
            line = f"{record['time'][11:19]}  {record['event']} {what} {record['target']['name']}"
            console.print(f"{line}  {text}", style=_TOLD[record["event"]])
        told = len(records)
        return any((r["event"], r["action"]) == (event, "fence") for r in records)

    with pool.service("--apply", env={"HEALER_INTERVAL": "5s"}):
        console.print(f"The service runs. A user submits {_JOBS} jobs; each fails at once on ep1.")
        jobs = pool.submit(2, _JOBS, executable=program)
        wait_for(lambda: seen("sent"), 120, "the fence", 1)
        console.print("The admin mounts the software again, and tells nobody.")
        (pool.host("ep1").dir / "software").symlink_to("/bin")
        later = pool.submit(1, 2, on="ep1", executable=program)
        wait_for(lambda: seen("undo"), 180, "the fence to lift", 1)
        wait_for(lambda: seen() or jobs.finished() == _JOBS, 120, "the jobs' end", 1)
    ends = [end for each in (jobs, later) for end in each.events(Code.TERMINATED)]
    if lost := [end.text for end in ends if "return value 0" not in end.text]:
        raise BedError(f"a job was lost:\n{lost[0]}")
    again = len({event.proc for event in jobs.events(Code.EVICTED)})
    said = f"{again} jobs failed on ep1 and got a second try. All {_JOBS} ended with exit code 0."
    console.print(said, style="green")
