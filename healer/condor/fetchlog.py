"""Another host's log, through condor_fetchlog, which has no binding. Call from a worker."""

import subprocess
import tempfile

from healer.condor.tools import find_tool
from healer.condor.workers import CallError, die_with_parent
from healer.model.probes import Failure

LARGEST = 64 << 20  # a log rotates at 10 MB by default, and cannot be asked for in part


def fetch_log(machine: str, address: str, log: str, pool: str = "") -> bytes:
    """`log` is a name such as "STARTD" or "STARTD.old"; `address` is any daemon's on that host."""
    # The sender is deaf until it has sent all, so the master is asked, which has least to do.
    # Found by name, it also accepts the key that the collector gives to administrators.
    by_name = bool(machine) and not machine.startswith("-")
    try:
        return _fetch(machine if by_name else address, log, pool)
    except CallError as error:
        if not by_name or "locate daemon" not in str(error) or not address.startswith("<"):
            raise
    return _fetch(address, log, pool)


def _fetch(target: str, log: str, pool: str) -> bytes:
    command = [find_tool("condor_fetchlog"), *(["-pool", pool] if pool else []), target, log]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            preexec_fn=die_with_parent,
        ) as tool,
    ):
        data = tool.stdout.read(LARGEST + 1) if tool.stdout else b""
        if len(data) > LARGEST:
            tool.kill()
            raise CallError(Failure.ERROR, f"it is over the limit of {LARGEST >> 20} MB")
        if tool.wait():
            errors.seek(0)
            said = " ".join(errors.read(400).decode(errors="replace").split())
            # A refusal and a closed port are put in the same words.
            if "couldn't connect" in said or "did not reply" in said or "denied" in said:
                raise CallError(Failure.DENIED, f"{said} (this needs ADMINISTRATOR on that host)")
            raise CallError(Failure.ERROR, said)
    return data
