"""The site's users at work: they submit the planned batches, and hold or remove some."""

import contextlib
import subprocess
from pathlib import Path

from testbed import containers
from testbed.account import Account
from testbed.config import Knobs, render
from testbed.soak.site import APP, USERS, Site
from testbed.soak.work import Batch, Style

SECOND_THOUGHTS = {Style.HELD: "condor_hold", Style.REMOVED: "condor_rm"}
# DAGMan starts only if SPOOL has room for its request_disk, which is 1 GB by default in 25.x.
_LITTLE_DISK = "request_disk = 1024"


def folder_of(site: Site, batch: Batch) -> Path:
    """Where the batch's files are, its event log `events` among them."""
    return site.pool.dir / "jobs" / batch.name


def prepare(site: Site, batch: Batch) -> None:
    """Write the batch's program, inputs and submit file."""
    user = Account.named(batch.user)
    folder = user.mkdir(folder_of(site, batch))
    wrapper = f'#!/bin/sh\nexec {site.software}/app "$@"\n'
    user.write(folder / "program", wrapper if batch.style is Style.WRAPPED else APP, 0o755)
    user.write(folder / "events", "")
    for job in range(len(batch.seconds)):
        user.write(folder / f"input{job}", "bad\n" if job in batch.bad else "good\n")
    description = render({**_usual(site, batch), **_particular(site, batch.style)})
    if batch.style is Style.DAG:
        user.write(folder / "submit", f"{description}queue\n")
        user.write(folder / "dag", _dag(batch))
    else:
        rows = "".join(f"{job} {seconds}\n" for job, seconds in enumerate(batch.seconds))
        user.write(folder / "submit", f"{description}queue job,seconds from (\n{rows})\n")


def submit(site: Site, batch: Batch) -> bool:
    """Whether the schedd took the batch."""
    if batch.style is Style.DAG:
        return _run(site, batch, "condor_submit_dag", "-force", "-append", _LITTLE_DISK, "dag")
    return _run(site, batch, "condor_submit", "-batch-name", batch.name, "submit")


def think_again(site: Site, batch: Batch) -> bool:
    """Hold or remove a batch of one of the styles in SECOND_THOUGHTS."""
    these = f'JobBatchName == "{batch.name}"'
    return _run(site, batch, SECOND_THOUGHTS[batch.style], "-constraint", these)


def _usual(site: Site, batch: Batch) -> Knobs:
    result = site.results(batch.access_point) / f"{batch.name}.$(job)"
    return {
        "executable": "program",
        "arguments": "$(seconds)",
        "log": "events",
        "should_transfer_files": "YES",
        "transfer_input_files": "input$(job)",
        "transfer_output_files": "result",
        "transfer_output_remaps": f'"result = {result}"',
        "request_memory": 256,
        "request_disk": 1024,
        "accounting_group": USERS[batch.user],
    }


def _particular(site: Site, style: Style) -> Knobs:
    changes: dict[Style, Knobs] = {
        Style.SWEEP: {"executable": site.software / "app", "transfer_executable": False},
        Style.WRAPPED: {"max_retries": 2},
        Style.CONTAINER: containers.job(site.pool),
        Style.REMOTE: {"transfer_input_files": f"input$(job), {site.data_url}"},
        Style.WIDE: {"request_cpus": 2},
        Style.GPU: {"request_gpus": 1},
        Style.NEVER_FITS: {"request_memory": "1TB"},
        Style.NO_INPUT: {"transfer_input_files": "input$(job), absent", "skip_filechecks": True},
        Style.NO_OUTPUT: {"transfer_output_files": "result, plot", "arguments": 20},
        Style.OVERRUNS: {
            "periodic_hold": "JobStatus == 2 && time() - EnteredCurrentStatus > 30",
            "arguments": 600,
        },
        Style.HELD: {"arguments": 600},
        Style.REMOVED: {"arguments": 600},
    }
    return changes.get(style, {})


def _dag(batch: Batch) -> str:
    """One node first, one last, and the rest side by side between them."""
    last = len(batch.seconds) - 1
    lines = []
    for job, seconds in enumerate(batch.seconds):
        lines += [f"JOB n{job} submit", f'VARS n{job} job="{job}" seconds="{seconds}"']
        lines += [f"PARENT n0 CHILD n{job}", f"PARENT n{job} CHILD n{last}"] * (0 < job < last)
    return "\n".join([*lines, "RETRY ALL_NODES 1", ""])


def _run(site: Site, batch: Batch, *command: str) -> bool:
    host = site.pool.host(batch.access_point)
    env = host.env | {
        "_CONDOR_SEC_TOKEN_DIRECTORY": str(site.tokens(batch.user, batch.access_point))
    }
    with contextlib.suppress(subprocess.TimeoutExpired):
        done = Account.named(batch.user).run(command, env, folder_of(site, batch), 60, host.enter)
        with (folder_of(site, batch) / "said").open("a") as said:
            said.write(done.stdout + done.stderr)
        return done.returncode == 0
    return False
