"""Running the condor_* tools, for what the bindings cannot do. Call from a worker."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from healer.condor.bindings import htcondor
from healer.condor.workers import CallError, die_with_parent
from healer.model.probes import Failure


def find_tool(name: str) -> str:
    """The pool's own copy comes first: it has the daemons' version."""
    folders = [str(htcondor().param.get(knob, "")) for knob in ("BIN", "SBIN")]
    search = os.pathsep.join(filter(None, [*folders, os.environ.get("PATH")]))
    if found := shutil.which(name, path=search):
        return found
    raise CallError(Failure.ERROR, f"{name} is not installed, or not on PATH")


def run_tool(
    arguments: Sequence[str], timeout: float | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Its output. Raises CallError with the tool's own words if it fails."""
    return run_program([find_tool(arguments[0]), *arguments[1:]], timeout, env)


def run_program(
    arguments: Sequence[str],
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> str:
    try:
        done = subprocess.run(
            arguments,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env=env,
            preexec_fn=die_with_parent,
        )
    except subprocess.TimeoutExpired as error:
        raise CallError(Failure.TIMEOUT, f"{arguments[0]} did not finish") from error
    except OSError as error:
        raise CallError(Failure.ERROR, f"cannot run {arguments[0]}: {error.strerror}") from error
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())[-400:]
        raise CallError(Failure.ERROR, f"{arguments[0]} exited with {done.returncode}: {said}")
    return done.stdout
