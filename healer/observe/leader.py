"""Whether this host is the one central manager that may act.

healer follows condor_had's election and holds none of its own. That election gives no mutual
exclusion (two negotiators overlap at every fail-back), so leading means more than running one.
"""

from collections.abc import Sequence

from healer.condor import workers
from healer.condor.who import local_daemons
from healer.model.ad import Ad
from healer.model.findings import Note, Party
from healer.model.timers import timer
from healer.model.words import span


def doubts(
    knobs: Ad, host: str, negotiators: Sequence[Ad], now: float, timeout: float
) -> tuple[Note, ...]:
    """Nothing without condor_had, or on the undoubted leader."""
    if not under_had(knobs):
        return ()
    daemons = workers.run(local_daemons, timeout)
    if isinstance(daemons, workers.Failed):
        daemons = Ad()
    doubt = judge(knobs, host, daemons, negotiators, now)
    return (Note("standby", Party("host", host), f"Standing by: {doubt}."),) if doubt else ()


def under_had(knobs: Ad) -> bool:
    return bool(knobs.text("HAD_LIST") or knobs.text("MASTER_NEGOTIATOR_CONTROLLER"))


def judge(knobs: Ad, host: str, daemons: Ad, negotiators: Sequence[Ad], now: float) -> str | None:
    """Why this host's lead is in doubt, given what its master and the collectors say."""
    state = daemons.text("NEGOTIATOR")
    if not state:
        return "this host's condor_master does not answer, or has no negotiator"
    if state == "Hold":
        return "condor_had keeps this host's negotiator off"
    if state != "Alive":
        return f"this host's negotiator is in the state {state}"

    here = [
        ad
        for ad in negotiators
        if ad.address == daemons.text("NEGOTIATOR_Addr") or ad.machine.lower() == host.lower()
    ]
    if not here:
        return "this host's negotiator is not in the collector"

    settle = election(knobs)
    heard = max(ad.count("LastHeardFrom") for ad in here)
    # A killed host's ad lingers for 15 minutes, so only missed updates say that it is gone.
    silent = 2 * timer("NEGOTIATOR_UPDATE_INTERVAL", knobs) + settle
    for ad in negotiators:
        if ad not in here and ad.count("LastHeardFrom") >= min(heard, now - silent):
            return (
                f"the negotiator on {ad.machine} may be running too; "
                f"it was heard {span(now - ad.count('LastHeardFrom'))} ago"
            )

    age = now - max(ad.moment("DaemonStartTime") or now for ad in here)
    if age < settle:
        return (
            f"this host's negotiator started {span(age)} ago, "
            f"and an election takes {span(settle)} to settle"
        )
    return None


def election(knobs: Ad) -> float:
    """Two steps of condor_had's state machine: time for a rival to hear of a leader, and yield."""
    members = max(2, len(knobs.text("HAD_LIST").replace(",", " ").split()))
    step = 2 * (2 * timer("HAD_CONNECTION_TIMEOUT", knobs) * members + 1)
    return 2 * step
