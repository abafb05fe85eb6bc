"""What a condor_master says of its daemons. Ads cannot tell a daemon that was switched off from
one that died, and under condor_had they mislead. Call from a worker.
"""

import tempfile
from pathlib import Path

import classad2

from healer.condor.tools import run_tool
from healer.condor.workers import CallError
from healer.expressions import reduce
from healer.model.ad import Ad
from healer.model.probes import Failure


def local_daemons() -> Ad:
    """NEGOTIATOR is "Alive", "Hold", "Dead", ...; the ad is empty when no master answers."""
    return _ask()


def daemons_of(master: str) -> Ad:
    """The same of the master at this address, with NEGOTIATOR_Addr and so on for those that run."""
    # condor_who finds a master only through the address file in a log folder.
    with tempfile.TemporaryDirectory(prefix="healer-") as folder:
        Path(folder, ".master_address").write_text(f"{master}\n")
        daemons = _ask("-log", folder)
    if "MASTER" not in daemons:
        raise CallError(Failure.UNREACHABLE, "the master did not say how its daemons are")
    return daemons


def _ask(*options: str) -> Ad:
    said = classad2.parseOne(run_tool(["condor_who", "-quick", *options]))
    return reduce(said, list(said))
