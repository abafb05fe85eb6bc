"""What this host's condor_master says of its daemons: under condor_had, ads mislead."""

import classad2

from healer.condor.tools import run_tool
from healer.expressions import reduce
from healer.model.ad import Ad


def local_daemons() -> Ad:
    """NEGOTIATOR is "Alive", "Hold", "Dead", ...; the ad is empty when no master answers."""
    text = run_tool(["condor_who", "-quick"], 3600)  # the worker's deadline comes first
    return reduce(classad2.parseOne(text), ("NEGOTIATOR", "NEGOTIATOR_Addr"))
