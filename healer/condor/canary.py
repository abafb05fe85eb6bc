"""healer's own test job. Call from a worker.

It is spooled, so that the schedd may be on another host. It takes only a slot that nobody is
using, and it removes itself.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from healer.condor.bindings import explained, htcondor, location, read
from healer.condor.workers import CallError
from healer.config.files import read_lines
from healer.errors import BadInput
from healer.expressions import parse, quote
from healer.matching import job_ads
from healer.model.jobs import JobStatus
from healer.model.outcomes import WINDOW
from healer.model.probes import Failure

_LIFETIME = 600  # seconds, from its submission
_SPOOLING = 16  # the code of the hold that every spooled job begins with
_TO_SPOOL = 60  # seconds
_FILE, _SIZE = "healer-canary.dat", 1 << 20
_UNLESS_GIVEN = {
    "request_cpus": "1",
    "request_memory": "128",
    "request_disk": "8192",
    "run_as_owner": "false",  # healer has no account on the nodes
}
_IMAGE_KEYS = {"container_image": "ContainerImage", "docker_image": "DockerImage"}
_PLAIN_NAME = re.compile(r"[\w./:@+-]+")
_SHARED = re.compile("/|docker://|oras://")

# No periodic expression applies during the spooling hold, so a healer that died between the
# submission and the upload leaves a job that nothing else would remove.
ABANDONED = (
    f"(JobStatus == {JobStatus.HELD} && HoldReasonCode =?= {_SPOOLING}"
    f" && time() - QDate > {_TO_SPOOL})"
)

# Whatever RANK and PREEMPTION_REQUIREMENTS say, a job gets no slot that its Requirements refuse.
_UNUSED_SLOT = " && ".join(
    (
        # A claim of healer's own is one that the schedd has just made for this job.
        '(!member(TARGET.State, {"Claimed", "Preempting", "Backfill"})'
        " || TARGET.RemoteUser =?= MY.User)",
        # With ALLOW_PSLOT_PREEMPTION, the negotiator adds the resources of busy dynamic slots to
        # its copy of their parent, until the job fits. That copy then has more than the node has.
        "(TARGET.LastHeardFrom =!= undefined && TARGET.PartitionableSlot"
        " && (TARGET.Cpus + sum(TARGET.ChildCpus) > TARGET.TotalSlotCpus"
        " || TARGET.Memory + sum(TARGET.ChildMemory) > TARGET.TotalSlotMemory)) =!= true",
        # Submit leaves these out when it sees the same attributes above.
        "TARGET.Cpus >= MY.RequestCpus && TARGET.Memory >= MY.RequestMemory",
    )
)
# Unless a job names both, submit adds the Arch and OpSys of the host that healer runs on.
_ANY_UNIX = 'TARGET.Arch =!= undefined && TARGET.OpSys =!= "WINDOWS"'


@dataclass(frozen=True)
class Needs:
    """What the jobs that failed had needed, and so the test job asks for too."""

    programs: Sequence[str] = ()  # plain paths, with nothing to quote
    gpu: bool = False
    image: tuple[str, str] | None = None  # a submit command, such as container_image, and its value


PLAIN = Needs()


class JobRefused(CallError):
    """The schedd answered, and did not take the job."""


class Sender(NamedTuple):
    """Where test jobs are submitted, and as whom."""

    schedd: str  # its address
    user: str
    site_file: str  # the setting `canary_submit`


def submit(sender: Sender, about: str, where: str, needs: Needs = PLAIN) -> int:
    """Returns its cluster. `about` is the node that it tests, and `where` picks the slots."""
    schedd, user, site_file = sender
    _remove(schedd, f"{of_account(user)} && {ABANDONED}")
    with tempfile.TemporaryDirectory(prefix="healer-canary-") as folder:
        Path(folder, _FILE).write_bytes(os.urandom(_SIZE))
        job = _from_file(site_file) if site_file else htcondor().Submit()
        # Paths in the site's file are relative to its folder.
        os.chdir(Path(site_file).parent if site_file else folder)
        _complete(job, needs)
        _confine(job, f"{folder}/{_FILE}", about, where)
        # Left to itself, the schedd would choose by its version and by healer's rights.
        job["MY.User"] = quote(user)
        daemon = htcondor().Schedd(location(schedd))
        result = explained(lambda: _queue(daemon, job))
        explained(lambda: daemon.spool(result))
        return int(result.cluster())


def of_account(user: str) -> str:
    """A constraint for healer's test jobs. A schedd that restarts may change their `User`."""
    return f"Owner =?= {quote(user.partition('@')[0])} && isString(HealerCanary)"


def image_of(schedd: str, cluster: int) -> tuple[str, str] | None:
    """A cluster's container image, if nodes get it by themselves and not from the job's files."""
    daemon, names = htcondor().Schedd(location(schedd)), list(_IMAGE_KEYS.values())
    ours, long_ago = f"ClusterId == {cluster}", f"EnteredCurrentStatus < time() - {WINDOW}"
    jobs = read(lambda: daemon.query(ours, limit=1)) or read(
        lambda: daemon.history(ours, names, match=1, since=parse(long_ago))
    )
    for job in (job_ads.plain(job, names, job_ads.Source.ELSEWHERE) for job in jobs):
        for key, name in _IMAGE_KEYS.items():
            image = job.text(name)
            if _PLAIN_NAME.fullmatch(image) and (key == "docker_image" or _SHARED.match(image)):
                return key, image
    return None


def remove(schedd: str, cluster: int) -> None:
    _remove(schedd, f"ClusterId == {cluster}")


def _remove(schedd: str, constraint: str) -> None:
    daemon = htcondor().Schedd(location(schedd))
    if explained(lambda: daemon.query(constraint, ["ClusterId"], limit=1)):
        explained(lambda: daemon.act(htcondor().JobAction.Remove, constraint))


def _queue(daemon: Any, job: Any) -> Any:
    try:
        return daemon.submit(job, count=1, spool=True)
    except htcondor().HTCondorException as error:
        if "commit" not in str(error).lower():
            raise
        # The schedd's own words follow the last code, as in "SCHEDD:2:Set accounting_group".
        why = re.split(r"\b[A-Z]+:\d+:", str(error))[-1].strip()
        raise JobRefused(Failure.DENIED, f"the schedd refused the test job: {why}") from error


def _complete(job: Any, needs: Needs) -> None:
    """A site's file with no executable only adds its lines to healer's own job."""
    if needs.gpu and "request_gpus" not in job:
        job["request_gpus"] = "1"
    if needs.image and not any(key in job for key in (*_IMAGE_KEYS, "executable")):
        job.update({needs.image[0]: needs.image[1], "transfer_container": "false"})
    if "executable" not in job:
        script = _script(needs, contained=any(key in job for key in _IMAGE_KEYS))
        job.update({"executable": "/bin/sh", "transfer_executable": "false"})
        job["arguments"] = f"\"-c '{script}'\""


def _script(needs: Needs, *, contained: bool) -> str:
    # An image may hold no program but the shell.
    script = f"test -s {_FILE}" if contained else f"cp {_FILE} copy && cmp {_FILE} copy"
    if needs.programs and not contained:
        # It runs as nobody, so a file that it may not see is no failure.
        script += f" && ! LC_ALL=C ls -dL {' '.join(needs.programs)} 2>&1 | grep -q No.such"
    if needs.gpu:
        script += " && { ! command -v nvidia-smi || nvidia-smi; }"
    return script


def _confine(job: Any, payload: str, about: str, where: str) -> None:
    def also(key: str, ours: str, joined: str) -> str:
        return joined.format(job[key], ours) if job.get(key) else ours

    failed = (
        f"(JobStatus == {JobStatus.HELD} && HoldReasonCode != {_SPOOLING})"
        f" || (JobStatus == {JobStatus.IDLE} && NumShadowStarts > 0)"
    )
    # The count includes the attempt that is starting, so this allows one or two.
    once = "(MY.NumShadowStarts ?: 0) <= 1"
    slots = [f"({where})", once, _UNUSED_SLOT, *[_ANY_UNIX] * _runs_anywhere(job)]
    job.update({key: value for key, value in _UNLESS_GIVEN.items() if key not in job})
    job.update(
        {
            "MY.HealerCanary": quote(about),
            "batch_name": "healer canary",
            "requirements": also("requirements", " && ".join(slots), "({}) && {}"),
            "should_transfer_files": "YES",
            "transfer_input_files": also("transfer_input_files", payload, "{}, {}"),
            "transfer_output_files": also("transfer_output_files", _FILE, "{}, {}"),
            "log": "",
            "notification": "never",
            "leave_in_queue": "false",
            "periodic_remove": f"{failed} || time() - QDate > {_LIFETIME}",
        }
    )


def _runs_anywhere(job: Any) -> bool:
    """Its program is the node's own, or a script. A binary that is sent along fits one Arch."""
    if job.get("transfer_executable", "").lower().startswith(("f", "0")):
        return True
    try:
        with Path(job["executable"]).open("rb") as program:
            return program.read(2) == b"#!"
    except OSError:
        return False  # submit says what is wrong with it


def _from_file(path: str) -> Any:
    try:
        job = htcondor().Submit("\n".join([*read_lines(Path(path)), ""]))
    except BadInput as error:
        raise CallError(Failure.ERROR, f"canary_submit: {error}") from error
    except (ValueError, htcondor().HTCondorException) as error:
        raise CallError(Failure.ERROR, f"canary_submit: {path}: {error}") from error
    job.setQArgs("")
    return job
