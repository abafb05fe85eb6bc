"""Why healer has no negotiator's log to read. The report's note and `doctor` share this."""

from healer.model.snapshot import Snapshot

_TO_A_FILE = "Set NEGOTIATOR_LOG = $(LOG)/NegotiatorLog, and run `condor_reconfig -negotiator`."


def is_a_file(log: str) -> bool:
    """As opposed to SYSLOG, `1>` or /dev/stdout."""
    device = log.startswith(("/dev/", "/proc/")) and not log.startswith("/dev/shm/")
    return log.startswith("/") and not device


def on_manager(snapshot: Snapshot) -> bool:
    """healer runs where a negotiator does, or where a master is to start one."""
    starting = (ad for ad in snapshot.masters if "NEGOTIATOR_StartTime" in ad)
    homes = {ad.machine.lower() for ad in (*snapshot.negotiators, *starting)}
    return snapshot.host.lower() in homes


def why_no_log(snapshot: Snapshot) -> tuple[str, str]:
    """The reason, which lacks its full stop, and the fix."""
    path = snapshot.knobs.text("NEGOTIATOR_LOG")
    if not on_manager(snapshot):
        where = f", {snapshot.negotiators[0].machine}" if snapshot.negotiators else ""
        fix = f"Run healer on the central manager{where}."
        return "The negotiator's log is not on this host", fix
    if not is_a_file(path):
        return f"The negotiator's log goes to {path or 'no place'}, and not to a file", _TO_A_FILE
    return (
        f"The negotiator runs on this host, but its log is not at {path}",
        "Give healer the negotiator's configuration, in CONDOR_CONFIG, and a view of its LOG "
        "folder. `condor_config_val -negotiator NEGOTIATOR_LOG` says where it writes.",
    )
