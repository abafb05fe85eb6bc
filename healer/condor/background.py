"""Starting a site's command so that it outlives the worker, the pass and healer itself."""

import math
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from healer.condor.workers import CallError
from healer.model.probes import Failure

# The shell alone keeps the status file open, and with it the lock that shows it to be alive.
_WRAPPER = 'timeout --kill-after=10 "$@" 2>&1; echo $? >&2'


def start(
    arguments: Sequence[str],
    timeout: float,
    env: Mapping[str, str],
    stdin: str,
    output: int,
    status: int,
) -> None:
    """`output` and `status` are open files. The status is 124 if the time ran out."""
    if not shutil.which(arguments[0], path=env.get("PATH")):
        raise CallError(Failure.ERROR, f"cannot run {arguments[0]}: there is no such program")
    with os.fdopen(os.memfd_create("finding"), "w+") as given:
        given.write(stdin)
        given.seek(0)
        # The first shell ends at once, so that the second is nobody's child.
        detach = 'exec 3<&0; sh -c "$0" sh "$@" <&3 3<&- &'
        command = ["sh", "-c", detach, _WRAPPER, str(math.ceil(timeout)), *arguments]
        subprocess.run(
            command, stdin=given, stdout=output, stderr=status, env=env, start_new_session=True
        )
