"""healer's names for findings and actions, in words for someone who has not read the manual."""

from healer.model.findings import Kind

_KINDS: dict[str, str] = {
    Kind.MATCH_CYCLING: "Jobs are matched to slots again and again, but do not start.",
    Kind.CLAIMED_IDLE: "Slots are claimed, but run no job.",
    Kind.IDLE_WITH_MATCHES: "Jobs wait, although free slots fit them.",
    Kind.CLAIM_REFUSED: "A node refuses the jobs that are matched to it.",
    Kind.NEGOTIATOR_STALLED: "The negotiator does not match jobs to slots.",
    Kind.SPLIT_POOL: "Parts of the pool do not see each other.",
    Kind.BAD_ADDRESS: "A daemon cannot be reached at its address.",
    Kind.AUTH_DENIED: "A daemon refuses commands for security reasons.",
    Kind.SCHEDD_UNRESPONSIVE: "A schedd answers too slowly, or not at all.",
    Kind.DAEMON_RESTARTING: "A daemon crashes, restarts, or cannot start.",
    Kind.DAEMON_DOWN: "A daemon or a host is down, or cannot be reached.",
    Kind.BLACK_HOLE: "Jobs fail because of the node that they run on.",
    Kind.TRANSFER_STALLED: "Jobs hold their slots while they wait for file transfers.",
    Kind.OUT_OF_SERVICE: "Cores are out of service, and take no job.",
    Kind.CUSTOM: "Slots meet a condition that a policy watches for.",
    Kind.RESOURCE_EXHAUSTED: "A host or a daemon is running out of something that it needs.",
    Kind.JOBS_HELD: "A fault has put jobs on hold.",
    Kind.JOBS_DISCONNECTING: "Jobs lose the connection between their schedd and their node.",
    Kind.JOB_STUCK: "Jobs keep their slots, but should have started or ended by now.",
    Kind.MISCONFIGURED: "A host or a daemon is set up wrongly.",
    Kind.TASK_FAILING: "A daemon keeps failing at one of its tasks.",
    Kind.UNEXPLAINED_ERRORS: "A log has errors that healer does not know.",
    Kind.BAD_MATCH: "Some jobs fail on certain nodes, where other jobs may be fine.",
    Kind.JOBS_HANGING: "Jobs hang on a node: they use no processor time, and do not end.",
    Kind.SLOW_NODE: "Jobs take much longer on one node than on others.",
    Kind.JOBS_LOOPING: "A user's jobs start and fail again and again.",
    Kind.JOBS_FENCED: "A fence leaves some jobs with nowhere to run.",
    Kind.SLOW_NETWORK: "The network to a host is slow.",
}
_PURPOSES = {
    "quarantine": "to close it to new jobs",
    "fence": "to keep the failing jobs away",
    "canary": "to test it with a small job",
    "repair": "to run one of the node's own repairs",
    "run": "to run the site's own command",
    "release-claim": "to free what is claimed with no job",
    "release-jobs": "to release the jobs that the fault put on hold",
    "vacate": "to end the claim",
    "nudge": "to ask for a new negotiation cycle",
    "reconfig": "to have its configuration read again",
    "restart": "to restart the daemon",
    "forget-ad": "to remove its old ads from the collector",
    "cancel-drain": "to end its draining",
}


def meaning(kind: str, *, lead: bool) -> str:
    """What is wrong, in one sentence."""
    said = _KINDS.get(kind, "")
    return f"Suspected, not proven: {said[:1].lower()}{said[1:]}" if lead else said


def purpose(action: str | None) -> str:
    """Continues "healer sent quarantine for node07"; empty for an action that needs no words."""
    return f", {_PURPOSES[action]}" if action in _PURPOSES else ""
