"""healer's names for findings, actions and reasons, for someone who has not read the manual."""

import re

from healer.analysis.directory import UNNAMED
from healer.model.decisions import Reason
from healer.model.findings import Kind
from healer.model.probes import Ask

_KINDS: dict[str, str] = {
    Kind.MATCH_CYCLING: "Jobs are matched to slots again and again, but do not start.",
    Kind.CLAIMED_IDLE: "Slots are claimed, but run no job.",
    Kind.IDLE_WITH_MATCHES: "Jobs stay idle, although free slots match them.",
    Kind.CLAIM_REFUSED: "A node refuses the jobs that are matched to it.",
    Kind.NEGOTIATOR_STALLED: "The negotiator does not match jobs to slots.",
    Kind.SPLIT_POOL: "Parts of the pool do not see each other.",
    Kind.BAD_ADDRESS: "A daemon cannot be reached at its address.",
    Kind.AUTH_DENIED: "Authentication or authorization fails.",
    Kind.SCHEDD_UNRESPONSIVE: "A schedd answers too slowly, or not at all.",
    Kind.DAEMON_RESTARTING: "A daemon crashes, restarts, or cannot start.",
    Kind.DAEMON_DOWN: "A daemon or a host is down, or cannot be reached.",
    Kind.BLACK_HOLE: "Jobs fail because of the node that they run on.",
    Kind.TRANSFER_STALLED: "Jobs hold their slots while they wait for file transfers.",
    Kind.OUT_OF_SERVICE: "Some cores are out of service, and start no jobs.",
    Kind.CUSTOM: "A slot is in a state that one of healer's policies counts as a problem.",
    Kind.RESOURCE_EXHAUSTED: "A host or a daemon is running out of something that it needs.",
    Kind.JOBS_HELD: "Jobs were put on hold, or stopped, because of a problem in the pool.",
    Kind.JOBS_DISCONNECTING: "Jobs lose the connection between their schedd and their node.",
    Kind.JOB_STUCK: "Jobs keep their slots, but should have started or ended by now.",
    Kind.MISCONFIGURED: "A host or a daemon is set up wrongly.",
    Kind.TASK_FAILING: "A daemon or a command fails at one of its tasks.",
    Kind.UNEXPLAINED_ERRORS: "A log has errors whose cause healer does not know.",
    Kind.BAD_MATCH: "Some jobs fail on certain nodes, where other jobs may be fine.",
    Kind.JOBS_HANGING: "Jobs hang on a node: they use no processor time, and do not end.",
    Kind.SLOW_NODE: "Jobs take much longer on one node than on others.",
    Kind.JOBS_LOOPING: "A user's jobs start and fail again and again.",
    Kind.JOBS_FENCED: (
        "Some jobs have nowhere to run, because of a fence: a rule that keeps them off some nodes."
    ),
    Kind.SLOW_NETWORK: "The network to a host is slow.",
}
_PAST: dict[str, str] = {
    Kind.MATCH_CYCLING: "Jobs were matched to slots again and again, but did not start.",
    Kind.CLAIMED_IDLE: "Slots were claimed, but ran no job.",
    Kind.IDLE_WITH_MATCHES: "Jobs stayed idle, although free slots matched them.",
    Kind.CLAIM_REFUSED: "A node refused the jobs that were matched to it.",
    Kind.NEGOTIATOR_STALLED: "The negotiator did not match jobs to slots.",
    Kind.SPLIT_POOL: "Parts of the pool did not see each other.",
    Kind.BAD_ADDRESS: "A daemon could not be reached at its address.",
    Kind.AUTH_DENIED: "Authentication or authorization failed.",
    Kind.SCHEDD_UNRESPONSIVE: "A schedd answered too slowly, or not at all.",
    Kind.DAEMON_RESTARTING: "A daemon crashed, restarted, or could not start.",
    Kind.DAEMON_DOWN: "A daemon or a host was down, or could not be reached.",
    Kind.BLACK_HOLE: "Jobs failed because of the node that they ran on.",
    Kind.TRANSFER_STALLED: "Jobs held their slots while they waited for file transfers.",
    Kind.OUT_OF_SERVICE: "Some cores were out of service, and started no jobs.",
    Kind.CUSTOM: "A slot was in a state that one of healer's policies counts as a problem.",
    Kind.RESOURCE_EXHAUSTED: "A host or a daemon was running out of something that it needs.",
    Kind.JOBS_DISCONNECTING: "Jobs lost the connection between their schedd and their node.",
    Kind.JOB_STUCK: "Jobs kept their slots, but should have started or ended.",
    Kind.MISCONFIGURED: "A host or a daemon was set up wrongly.",
    Kind.TASK_FAILING: "A daemon or a command failed at one of its tasks.",
    Kind.UNEXPLAINED_ERRORS: "A log had errors whose cause healer does not know.",
    Kind.BAD_MATCH: "Some jobs failed on certain nodes.",
    Kind.JOBS_HANGING: "Jobs hung on a node: they used no processor time, and did not end.",
    Kind.SLOW_NODE: "Jobs took much longer on one node than on others.",
    Kind.JOBS_LOOPING: "A user's jobs started and failed again and again.",
    Kind.JOBS_FENCED: "Some jobs had nowhere to run, because healer kept them off some nodes.",
    Kind.SLOW_NETWORK: "The network to a host was slow.",
}
# Where the kind's own sentence names a cause, which a suspicion must not.
_SUSPECTED: dict[str, str] = {
    Kind.BLACK_HOLE: "Jobs fail on a node. It is not proven that the node is the cause.",
    Kind.UNEXPLAINED_ERRORS: _KINDS[Kind.UNEXPLAINED_ERRORS],
}
# What each action does, and the words for its target if that has no name.
_DEEDS = {
    "quarantine": ("close {} to new jobs", "the node"),
    "fence": ("keep the failing jobs away from where they fail", ""),
    "canary": ("run a small test job on {}", "the node"),
    "repair": ("run a repair script on {}", "the node"),
    "run": ("run the script that your policy names for {}", "this problem"),
    "release-claim": ("release the unused claim on {}", "each slot"),
    "release-jobs": ("release the held jobs on {}", "the schedd"),
    "vacate": ("vacate {}", "the slot"),
    "nudge": ("start a new negotiation cycle", ""),
    "reconfig": ("reconfigure {} (condor_reconfig)", "the daemon"),
    "restart": ("restart the daemon on {}", "its host"),
    "forget-ad": ("remove the old ads of {} from the collector", "the node"),
    "cancel-drain": ("end the drain of {}", "the node"),
    "notify": ("send a notice", ""),
}
# Why an action was not sent, where only its reason code is on record.
_OBJECTIONS: dict[str, str] = {
    Reason.STALE_EVIDENCE: "healer could not read all that it needed",
    Reason.STANDBY: "another central manager was in charge",
    Reason.PAUSED: "healer was paused",
    Reason.SILENCED: "an admin had silenced it",
    Reason.FOREIGN: "the node is not one of the pool's own",
    Reason.OPTED_OUT: "the host has HealerOptOut = true",
    Reason.UNLESS: "the policy's `unless` forbids it",
    Reason.COOLDOWN: "the same action had just been tried",
    Reason.MAX_ATTEMPTS: "the action had been tried too often that day",
    Reason.POLICY_BUDGET: "the policy had reached its limit of actions per hour",
    Reason.POOL_BUDGET: "healer had reached its limit of actions per hour",
    Reason.STORM: "too many hosts had problems at once",
    Reason.HARM: "it could have harmed a job or a daemon",
    Reason.NEEDS_APPROVAL: "it needs an admin's approval",
    Reason.CONFIG_BROKEN: "the configuration files have an error",
    Reason.CONFIG_SETTLING: "the configuration files had only just changed",
    Reason.ONE_AT_A_TIME: "it had to wait for another action of the same kind",
    Reason.HOST_LOST: "another host had not come back from the same action",
    Reason.POOL_SHARE: "it would have closed too much of the pool",
    Reason.NO_DROP_IN: (
        "the node's HTCondor configuration is not ready for the action (see `healer doctor`)"
    ),
    Reason.SWITCHED_OFF: "someone may have switched the daemon off on purpose",
    Reason.NOT_EMPTY: "jobs were still running on the node",
    Reason.RELAPSING: "the node had been repaired too often",
    Reason.UNCONFIRMED: "the problem was not confirmed",
    Reason.CHANGED: "the state had changed just before the command",
    Reason.NO_RECHECK: "the daemon did not answer the last check",
    Reason.BATCH: "it ran out of time, and left the rest for later",
    Reason.LOCKED: "another healer was acting",
    Reason.NOT_AUTHORIZED: "the daemon does not accept healer's commands",
}
# What a pass reads, by the first part of a source such as "outcomes:ap1".
_SOURCES = {
    "collector": "the collector {}",
    "schedd": "the schedd {}",
    "startd": "the startd {}",
    "master": "the master {}",
    "negotiator": "the negotiator {}",
    "outcomes": "the job history of {}",
    "claims": "the claims of {}",
    "jobs": "some idle jobs of {}",
    "stuck-jobs": "some idle jobs of {}",
}


def source(name: str) -> str:
    """Such as "the startd node07", for "startd:node07:knobs"."""
    kind = name.partition(":")[0]
    return _SOURCES[kind].format(whose(name)).strip() if kind in _SOURCES else name


def whose(source: str) -> str:
    """The daemon's name in a source."""
    rest = source.partition(":")[2]
    daemon, _, asked = rest.rpartition(":")
    return daemon if asked in tuple(Ask) else rest


def meaning(kind: str, *, lead: bool) -> str:
    """What is wrong, in a sentence or two."""
    said = _KINDS.get(kind, "")
    if not lead:
        return said
    return _SUSPECTED.get(kind, f"{said} This is suspected, but not proven.")


def meaning_then(kind: str, *, lead: bool) -> str:
    """What was wrong, in an incident that has ended."""
    if lead and kind == Kind.BLACK_HOLE:
        return "Jobs failed on a node. It was not proven that the node was the cause."
    return _PAST.get(kind, _KINDS.get(kind, "")) + " This was suspected, but not proven." * lead


def fails_a_check(kind: str, cause: str) -> bool:
    return kind == Kind.OUT_OF_SERVICE and cause.startswith("check")


def problem(kind: str, cause: str, where: str, *, lead: bool, over: bool = False) -> str:
    """Where, and what is wrong there. The kind comes last, for readers who want to look it up."""
    said = meaning_then(kind, lead=lead) if over else meaning(kind, lead=lead)
    if fails_a_check(kind, cause) and not lead:
        said = f"A health check {'failed' if over else 'fails'}."
    is_named = where not in ("", "pool") and UNNAMED not in where
    where = re.sub(r"^(the|a|fence) ", lambda word: word[0].capitalize(), where)
    return f"{f'{where}: ' * is_named}{said} [{kind}]"


def deed(action: str | None, target: str = "") -> str:
    """Continues "healer would", such as "close node07 to new jobs"."""
    form, unnamed = _DEEDS.get(action or "", ("", ""))
    return form.format(target or unnamed)


def fixed_by(action: str) -> str:
    if action == "canary":  # earlier releases recorded the test after a repair as the cure
        return "A test job showed that it works again."
    return f"healer fixed it, with a command to {deed(action)}."


def objection(reason: str) -> str:
    """Continues "healer did not act, because"."""
    return _OBJECTIONS.get(reason, "a safety check stopped it")
