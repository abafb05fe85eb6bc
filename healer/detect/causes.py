"""The causes that each kind of finding may name, beside "unknown". Policies are checked on it."""

from healer.model.findings import Kind

CAUSES: dict[Kind, tuple[str, ...]] = {
    Kind.MATCH_CYCLING: ("late-claim", "unreachable", "denied", "refused"),
    Kind.CLAIMED_IDLE: ("orphaned", "schedd-backlog", "shadow-fails"),
    Kind.IDLE_WITH_MATCHES: ("no-negotiation", "cached-match-list"),
    Kind.CLAIM_REFUSED: ("dynamic-slot", "no-starter", "job-requirements"),
    Kind.NEGOTIATOR_STALLED: ("aborting", "hung", "absent"),
    Kind.SPLIT_POOL: ("other-collector", "rival-negotiators", "second-manager", "cut-off"),
    Kind.BAD_ADDRESS: ("unreachable", "loopback", "unspecified"),
    Kind.AUTH_DENIED: ("authorization", "authentication"),
    Kind.SCHEDD_UNRESPONSIVE: ("hung", "overloaded", "unreachable", "credmon"),
    Kind.DAEMON_RESTARTING: ("crashing", "killed", "hung", "unstartable"),
    Kind.DAEMON_DOWN: ("died", "silent", "vanished"),
    Kind.BLACK_HOLE: ("starter-fails", "jobs-fail"),
    Kind.TRANSFER_STALLED: ("input", "output"),
    Kind.OUT_OF_SERVICE: ("drained", "broken", "refusing"),
}
