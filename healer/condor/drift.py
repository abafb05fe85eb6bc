"""How this host's configuration files differ from what a daemon runs with. Call from a worker.

No daemon shows its files, only its running values, so this works on healer's own host alone.
"""

import os
import re
from pathlib import Path

from healer.condor.bindings import htcondor
from healer.condor.tools import run_tool
from healer.condor.workers import CallError
from healer.model.ad import Ad

_KNOB = re.compile(r"([\w.]+) (?:= ?|@=\w*$)(.*)")
_SOURCE = re.compile(r"# from (.*)")
# <Environment>, <runtime>, and the file of the account that asks, which no daemon has read.
_NOT_THE_DAEMONS = re.compile(r"<.*|.*/\.condor/user_config")


def compare(address: str, subsystem: str) -> Ad:
    """`Knobs`: the names that differ. `Changed`: the newest file's time. Or `Broken`: the error."""
    running, fixed = _parse(run_tool(["condor_config_val", "-address", address, "-summary"]))
    # healer's own overrides are not the daemon's.
    env = {name: value for name, value in os.environ.items() if name[:8].upper() != "_CONDOR_"}
    root = run_tool(["condor_config_val", "-address", address, "CONFIG_ROOT"]).strip()
    if root != htcondor().param.get("CONFIG_ROOT") and Path(root, "condor_config").is_file():
        env["CONDOR_CONFIG"] = str(Path(root, "condor_config"))
    local = ["condor_config_val", "-subsystem", subsystem]
    try:
        summary = run_tool([*local, "-summary"], env=env)
    except CallError as error:
        return Ad(Broken=str(error))
    written, own = _parse(summary)
    names = (running.keys() | written.keys()) - fixed - own
    differing = sorted(name for name in names if running.get(name, "") != written.get(name, ""))
    return Ad(
        Knobs=list(differing), Changed=_newest(run_tool([*local, "-config"], env=env), summary)
    )


def _parse(summary: str) -> tuple[dict[str, str], set[str]]:
    """The values that come from files, and the names that something else overrides."""
    values: dict[str, str] = {}
    fixed = set()
    name, from_file = "", True
    for line in summary.splitlines():
        if source := _SOURCE.match(line):
            from_file = not _NOT_THE_DAEMONS.fullmatch(source[1])
        elif knob := _KNOB.match(line):
            name = knob[1].upper()
            values[name] = knob[2].strip()
            if not from_file:
                fixed.add(name)
        elif name and line.strip() and not line.startswith("#"):
            values[name] += "\n" + line.strip()
    return values, fixed


def _newest(listing: str, summary: str) -> float:
    """Included files show in the summary alone; a deleted drop-in, in its folder's time alone."""
    names = [*re.findall(r"(?m)^\s+(/.*)$", listing), *_SOURCE.findall(summary)]
    folders = re.findall(r"(?m)^LOCAL_CONFIG_DIR = (/[^$\n]*)$", summary)
    paths = [Path(name.strip()) for name in names + folders if not _NOT_THE_DAEMONS.fullmatch(name)]
    paths += [path.parent for path in paths if path.parent.name.endswith(".d")]
    return max((path.stat().st_mtime for path in paths if path.exists()), default=0)
