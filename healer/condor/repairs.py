"""A node's named repairs, through its condor_master. Call from a worker.

`deploy/condor/node/50-repairs.conf` is the other end. Results are read from files with
condor_fetchlog, and not from a slot's ad, where anybody with WRITE can set any attribute.
"""

import re
from typing import Any

from healer.condor.bindings import explained, htcondor, location, read
from healer.condor.fetchlog import fetch_log
from healer.condor.workers import CallError
from healer.model.ad import Ad
from healer.model.probes import Failure
from healer.model.repairs import names_in
from healer.model.secrets import redact

_CHILD_ON = 490  # the bindings have no name for this command, which is otherwise condor_had's
_CHECKS = re.compile(r'^(HealerChecks(?:Failed|Unknown|Time)) = "?(.*?)"?$', re.MULTILINE)


def start(master: str, name: str) -> None:
    """The master knows a repair by its place in the list that it is running with."""
    running: Any = read(lambda: htcondor().RemoteParam(location(master)))
    names = names_in(str(read(lambda: running.get("HEALER_REPAIRS", ""))))
    if name not in names:
        raise CallError(Failure.ERROR, f"the node no longer has a repair named {name}")
    daemon = f"HEALER_RUN_{names.index(name) + 1}"
    explained(lambda: htcondor().send_command(location(master), _CHILD_ON, daemon))


def state_of(master: str) -> Ad:
    """The last repair's `run`, `name`, `state`, `restarts` and `output`, and the last checks."""
    try:
        record, checks = _file(master, "HEALER_REPAIR"), _file(master, "HEALER_CHECKS")
    except CallError as error:
        if error.failure is not Failure.DENIED:
            raise
        return Ad()  # a right that was never granted leaves nothing unread
    head, _, output = record.partition("\n\n")
    fields = dict(line.partition(" ")[::2] for line in head.splitlines())
    return Ad({**fields, **dict(_CHECKS.findall(checks)), "output": redact(output.strip())})


def _file(master: str, log: str) -> str:
    """Empty if the node has none."""
    try:
        return fetch_log("", master, log).decode(errors="replace")
    except CallError as error:
        if re.search("no log file by that name|unable to access it", str(error)):
            return ""
        raise
