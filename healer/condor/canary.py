"""healer's own test job. Call from a worker.

It is spooled, so that the schedd may be on another host, and it removes itself whatever happens.
"""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from healer.condor import commands
from healer.condor.bindings import explained, htcondor, location
from healer.condor.workers import CallError
from healer.config.files import read_lines
from healer.errors import BadInput
from healer.expressions import quote
from healer.model.jobs import JobStatus
from healer.model.probes import Failure

_LIFETIME = 600  # seconds, from its submission
_SPOOLING = 16  # the code of the hold that every spooled job begins with
_FILE, _SIZE = "healer-canary.dat", 1 << 20
_UNLESS_GIVEN = {
    "request_cpus": "1",
    "request_memory": "128",
    "request_disk": "8192",
    "run_as_owner": "false",  # healer has no account on the nodes
}


def submit(schedd: str, site_file: str, about: str, where: str, needs: Sequence[str] = ()) -> int:
    """Returns its cluster. `about` is the node that it tests, and `where` picks the slots.

    `needs`: files that healer's own job looks for. They must be plain paths, with nothing to quote.
    """
    with tempfile.TemporaryDirectory(prefix="healer-canary-") as folder:
        Path(folder, _FILE).write_bytes(os.urandom(_SIZE))
        job = _from_file(site_file) if site_file else _our_own(needs)
        _confine(job, f"{folder}/{_FILE}", about, where)
        # Left to itself, a schedd files a queue superuser's job under its own UID_DOMAIN.
        job["MY.User"] = quote(commands.identity(schedd))
        # Paths in the site's file are relative to its folder.
        os.chdir(Path(site_file).parent if site_file else folder)
        daemon = htcondor().Schedd(location(schedd))
        result = explained(lambda: daemon.submit(job, count=1, spool=True))
        explained(lambda: daemon.spool(result))
        return int(result.cluster())


def remove(schedd: str, cluster: int) -> None:
    daemon = htcondor().Schedd(location(schedd))
    explained(lambda: daemon.act(htcondor().JobAction.Remove, f"ClusterId == {cluster}"))


def _our_own(needs: Sequence[str]) -> Any:
    script = f"cp {_FILE} copy && cmp {_FILE} copy"
    if needs:  # It runs as nobody, so a file that it may not see is no failure.
        script += f" && ! LC_ALL=C ls -dL {' '.join(needs)} 2>&1 | grep -q No.such"
    job = {"executable": "/bin/sh", "transfer_executable": "false"}
    return htcondor().Submit(job | {"arguments": f"\"-c '{script}'\""})


def _confine(job: Any, payload: str, about: str, where: str) -> None:
    def also(key: str, ours: str, joined: str) -> str:
        return joined.format(job[key], ours) if job.get(key) else ours

    failed = (
        f"(JobStatus == {JobStatus.HELD} && HoldReasonCode != {_SPOOLING})"
        f" || (JobStatus == {JobStatus.IDLE} && NumShadowStarts > 0)"
    )
    # The count includes the attempt that is starting, so this allows one or two.
    once = "(MY.NumShadowStarts ?: 0) <= 1"
    job.update({key: value for key, value in _UNLESS_GIVEN.items() if key not in job})
    job.update(
        {
            "MY.HealerCanary": quote(about),
            "batch_name": "healer canary",
            "requirements": also("requirements", f"{where} && {once}", "({}) && {}"),
            "should_transfer_files": "YES",
            "transfer_input_files": also("transfer_input_files", payload, "{}, {}"),
            "transfer_output_files": also("transfer_output_files", _FILE, "{}, {}"),
            "log": "",
            "notification": "never",
            "leave_in_queue": "false",
            "periodic_remove": f"{failed} || time() - QDate > {_LIFETIME}",
        }
    )


def _from_file(path: str) -> Any:
    try:
        job = htcondor().Submit("\n".join([*read_lines(Path(path)), ""]))
    except BadInput as error:
        raise CallError(Failure.ERROR, f"canary_submit: {error}") from error
    except (ValueError, htcondor().HTCondorException) as error:
        raise CallError(Failure.ERROR, f"canary_submit: {path}: {error}") from error
    job.setQArgs("")
    return job
