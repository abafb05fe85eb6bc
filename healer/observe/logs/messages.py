"""What HTCondor's daemons write, old wordings and new, and what each message means."""

from dataclasses import dataclass

from healer.model.events import Event


@dataclass(frozen=True, slots=True)
class Message:
    event: Event
    daemon: str  # who writes it; "" when any daemon may
    literal: str  # text that every such line holds; the scanner looks for this alone
    # Matched at the start of the message, after the header, the slot prefix and any indent, with
    # runs of white space made one blank. Its named groups become the event's fields.
    pattern: str
    harmless: str = ""  # for Event.HARMLESS: why; it becomes the field "why"


def _written_by(daemon: str, *rows: tuple[Event, str, str]) -> tuple[Message, ...]:
    return tuple(Message(event, daemon, literal, pattern) for event, literal, pattern in rows)


def _harmless(daemon: str, literal: str, pattern: str, why: str) -> Message:
    return Message(Event.HARMLESS, daemon, literal, pattern, why)


# A claim id without its key: <address>#birth#sequence, or <address>#number before 6.8.
_CLAIM = r"(?P<claim>(?P<startd><[^>]*>)(?:#\d+){1,2})"
# How a schedd names a match: the slot, from 7.2 on, then the startd's address.
_MATCH = r"(?:startd )?(?:at |from )?(?:(?P<slot>[^\s<\"]+) )?\"?(?P<startd><[^>]*>)"
_CHILD = r"The (?P<name>\S+) \(pid (?P<pid>\d+)\) "

# Every line that holds a literal is parsed, so a literal is as long and as rare as it can be.
# fmt: off
_ANY = _written_by(
    "",
    (Event.STARTING_UP, ") STARTING UP", r"\*\* \S+ \(CONDOR_(?P<name>\w+)\) STARTING UP"),
    (Event.LISTENING, "ocket at <",
     r"DaemonCore: (?:private )?[Cc]ommand [Ss]ocket at (?P<address><[^>]*>)"),
    (Event.RECONFIGURED, "Got SIGHUP", r"Got SIGHUP"),
    (Event.FATAL, 'ERROR "', r'ERROR "(?P<why>.*?)(?:" at line \d+|$)'),
    (Event.DENIED, "PERMISSION DENIED",
     r"(?:DaemonCore: )?PERMISSION DENIED to (?P<user>.+?) from host (?P<peer>\S+) for "
     r"(?:command \d+ \()?(?P<command>[^),]+)\)?(?:, access level (?P<level>\w+))?"
     r"(?:: reason: (?P<reason>.*))?"),
    (Event.DENIED, "PERMISSION DENIED",
     r"DaemonCore: PERMISSION DENIED for \d+ (?:\((?P<command>\w+)\) )?via .*?from host "
     r"(?P<peer>\S+)(?: \(access level (?P<level>\w+)\))?"),
    (Event.AUTHENTICATION_FAILED, "authentication of ",
     r"DC_AUTHENTICATE: required authentication of (?P<peer>\S+) failed: ?(?P<reason>.*)"),
    (Event.AUTHENTICATION_FAILED, "authentication of ",
     r"DC_AUTHENTICATE: authentication of (?P<peer>\S+) (?P<reason>(?:did not result in|was "
     r"successful but) .*) \(\d+ (?P<command>\w+)\)"),
    (Event.TURNED_AWAY, "authentication with ",
     r"SECMAN: required authentication with (?P<peer>.+) failed, so aborting command "
     r"(?P<command>\w+)"),
    (Event.TURNED_AWAY, "SECMAN: FAILED: ",
     r'SECMAN: FAILED: Received "DENIED" from server for user (?P<user>\S*)'),
    (Event.TURNED_AWAY, "SECMAN: no auth method", r"SECMAN: no auth method"),
    (Event.TURNED_AWAY, "SECMAN: ERROR: The security", r"SECMAN: ERROR: The security policy is"),
    (Event.NOT_AUTHENTICATED, ": authenticate failed", r"DC_AUTHENTICATE: authenticate failed"),
    (Event.NOT_AUTHENTICATED, "ERROR: AUTHENTICATE:", r"ERROR: AUTHENTICATE:100\d"),
    (Event.UPDATE_FAILED, "non-blocking update to",
     r"Failed to (?:start|send) non-blocking update to (?P<collector><[^>]*>|\S*\w)"),
    (Event.UPDATE_FAILED, "send UPDATE_MASTER_AD",
     r"Can't send UPDATE_MASTER_AD to collector (?P<collector><[^>]*>|[\w.-]+)"),
    (Event.TOKEN_APPROVED, "Token request approved", r"Token request approved"),
    (Event.CHILD_HUNG, "appears hung!", r"ERROR: Child pid \d+ appears hung!"),
    (Event.CRASHED, "Stack dump for", r"Stack dump for process \d+ at timestamp \d+"),
    (Event.QUERY_FAILED, "to fetch ads from:",
     r"-- Failed to fetch ads from: (?P<schedd><[^>]*>).*"),
    (Event.SESSION_UNKNOWN, "invalid session",
     rf"DC_AUTHENTICATE: attempt to open invalid session {_CLAIM}?"
     r"(?:.* with return address (?P<peer><[^>]*>))?"),
    (Event.CONNECT_FAILED, "attempt to connect to ",
     r"attempt to connect to .*?(?P<address><[^>]*>) failed(?:: (?P<reason>[^(.]*[^(. ]))?"),
    (Event.COMMAND_SENDER, "Command received via TCP",
     r"DaemonCore: Command received via TCP .*?from host (?P<peer><[^>]*>)"),
    (Event.CLAIM_REQUESTED, "REQUEST_CLAIM",
     r"(?:DaemonCore: received|Received TCP|Calling HandleReq .* for) command 442 "
     r"\(REQUEST_CLAIM\)(?: from .*?(?P<peer><[^>]*>))?"),
)

_COLLECTOR = _written_by(
    "collector",
    # Its ad has no DaemonLastReconfigTime, and only a signal is logged as "Got SIGHUP".
    (Event.RECONFIGURED, "CollectorDaemon::Config", r"In CollectorDaemon::Config\(\)"),
    (Event.AD_EXPIRED, "Removing stale ad", r'\*+ Removing stale ad: "?< ?(?P<name>[^\s,>]+)'),
)

_NEGOTIATOR = _written_by(
    "negotiator",
    (Event.CYCLE_STARTED, "egotiation Cycle", r"-+ Started Negotiation Cycle"),
    (Event.CYCLE_FINISHED, "egotiation Cycle", r"-+ Finished Negotiation Cycle"),
    (Event.CYCLE_ABORTED, "Aborting negotiation", r"Aborting negotiation cycle"),
    (Event.FETCHING, "startd private ads", r"Getting (?P<what>startd private ads)"),
    (Event.FETCHING, "all public ads", r"Getting (?P<what>all public ads)"),
    (Event.FETCHING, "and Machine ads",
     r"Getting (?P<what>Scheduler, Submitter and Machine ads)"),
    (Event.FETCH_FAILED, "Couldn't fetch ads", r"Couldn't fetch ads: ?(?P<reason>.*)"),
    (Event.NEGOTIATING, "Negotiating with ",
     r"Negotiating with (?P<user>\S+) at (?P<schedd><[^>]*>)"),
    (Event.SUBMITTER_IGNORED, "Error: Ignoring s",
     r"Error: Ignoring (?:submitter|schedd) for this cycle"),
    (Event.MATCHED, " preempting ",
     r"Matched (?P<job>\d+\.\d+) (?P<user>\S+) (?P<schedd><[^>]*>) preempting (?P<victim>.+?)"
     r" (?P<startd><[^>]*>)(?: (?P<slot>[^\s(]+))?(?P<offline> \(offline\))?"),
    (Event.REJECTED, "Rejected ",
     r"Rejected (?P<job>\S+) (?P<user>\S+) (?P<schedd>\S+) ?: (?P<reason>.*)"),
    (Event.MATCH_UNDELIVERED, "send MATCH_INFO",
     r"(?:Failed to initiate socket .*|Could not )send MATCH_INFO.*? to "
     r"(?:(?P<startd><[^>]*>)|(?P<slot>\S+))"),
    (Event.MATCH_UNDELIVERED, "Could not connect to <",
     r"Could not connect to (?P<startd><[^>]*>)$"),
    (Event.MATCH_LIST_EMPTY, "cached MatchList: Failed",
     r"Attempting to use cached MatchList: Failed \(MatchList length: 0\b"),
    (Event.CEILING_REACHED, "submitterCeiling remaining",
     r"Negotiation with (?P<user>\S+) skipped because submitterCeiling"),
    (Event.OUT_OF_TIME, " skipped because ",
     r"Negotiation with (?P<user>\S+) skipped because (?:of time limits|MAX_TIME_PER_CYCLE)"),
    (Event.QUOTA_REACHED, "is using its quota", r"Group (?P<group>\S+) is using its quota"),
    (Event.QUOTA_REACHED, "at or over quota", r"Group (?P<group>\S+) - skipping, at or over quota"),
)

_SCHEDD = _written_by(
    "schedd",
    (Event.MAX_JOBS_RUNNING, "Reached MAX_JOBS", r"Reached MAX_JOBS_RUNNING"),
    (Event.SWAP_EXHAUSTED, "No more jobs can", r"Swap space (?:exhausted|estimate reached)"),
    (Event.CLAIM_FAILED, "REQUEST_CLAIM",
     rf"(?:Failed to|Couldn't) send REQUEST_CLAIM to {_MATCH}(?:[^:]*: (?P<reason>.*))?"),
    (Event.CLAIM_FAILED, "requesting claim",
     rf"(?P<reason>[Tt]imed out|Response problem from startd) (?:when )?requesting claim {_MATCH}"),
    (Event.CLAIM_NOT_ACCEPTED, "NOT accepted", rf"Request was NOT accepted for claim {_MATCH}"),
    (Event.SHADOW_STARTED, "Started shadow",
     rf"Started shadow for job (?P<job>\d+\.\d+) on {_MATCH}.*\(shadow pid = (?P<pid>\d+)\)"),
    (Event.SHADOW_EXITED, "exited with status",
     r"Shadow pid (?P<pid>\d+) (?:for job (?P<job>\S+) )?exited with status (?P<status>\d+)"),
    (Event.NEGOTIATION_REFUSED, "Aborting negotiation",
     r"(?:gethostbyname for local|Unknown) negotiator .*Aborting negotiation"),
    (Event.NEGOTIATION_REFUSED, "Negotiator command was", r"Negotiator command was \d+ \(not "),
    (Event.NEGOTIATOR_UNKNOWN, "address for negotiator", r"Can't find address for negotiator"),
    (Event.STARTUP_BLOCKED, "credmon never", r"CREDMON: FAILURE: credmon never created"),
    (Event.STARTUP_BLOCKED, "credentials not up-to-date", r".*User credentials not up-to-date"),
)

_STARTD = _written_by(
    "startd",
    (Event.STATE_CHANGED, "Changing state",
     r"Changing state(?: and activity)?: (?P<old>\S+) -> (?P<new>\S+)"),
    (Event.ACTIVITY_CHANGED, "Changing activity",
     r"Changing activity: (?P<old>\S+) -> (?P<new>\S+)"),
    (Event.MATCH_RECEIVED, "Received match ", rf"Received match {_CLAIM}?"),
    (Event.MATCH_TIMED_OUT, "match timed out", r"State change: match timed out"),
    (Event.CLAIM_UNKNOWN, "find resource with",
     rf"Error: can't find resource with (?:capability|ClaimId) \({_CLAIM}?[^)]*\)"
     r"(?: for \d+ \((?P<command>\w+)\))?"),
    (Event.CLAIM_ACCEPTED, "laiming protocol ", r"State change: claiming protocol successful"),
    (Event.CLAIM_REFUSED, "resource refused",
     r"Request to (?:claim|create dslot) resource refused"),
    (Event.UNWILLING, "ments not satisfied",
     r"(?P<whose>Job|Slot|Machine) [Rr]equirements not satisfied"),
    # The hibernation plug-in, which fails in any container, is complained of in the same words.
    (Event.STARTER_INVALID, "invalid starter",
     r".(?!.*condor_power_state).*ignoring invalid starter"),
    (Event.NO_STARTER, "No valid starter", r"(?:WARNING:? )*No valid starters? (?:were )?found"),
    (Event.NOT_SPLIT, "can't be split", r"Partitionable slot can't be split"),
    (Event.RUN_REFUSED, "ments check failed", r"(?:Job|Machine) Requirements check failed"),
    (Event.CLAIMED_BY, "Remote owner", r"Remote owner is (?P<user>\S+)"),
    (Event.JOB_ASSIGNED, "Remote job ID", r"Remote job ID is (?P<job>\d+\.\d+)"),
    (Event.SHADOW_CALLED, "request from shadow",
     r"Got activate_claim request from shadow \((?P<peer>[^)]*)\)"),
    (Event.STARTER_EXITED, "Starter pid ",
     r"Starter pid (?P<pid>\d+) (?:exited with status (?P<status>-?\d+)|died on signal "
     r"(?P<signal>\d+))"),
    (Event.ALIVE_FAILED, "to schedd ",
     r"(?:Failed to connect|Couldn't send ALIVE|Failed to send Alive) to schedd (?:at )?"
     r"(?P<schedd><[^>]*>)"),
    (Event.LEASE_EXPIRED, "State change: claim ",
     r"State change: claim (?:lease expired|timed out|no longer recognized)"),
)

_SHADOW = _written_by(
    "shadow",
    (Event.RUN_ACCEPTED, "was ACCEPTED", rf"Request to run on {_MATCH} was ACCEPTED"),
    (Event.RUN_REFUSED, "was REFUSED", rf"Request to run on {_MATCH} was REFUSED"),
    (Event.RECONNECTED, "Reconnect SUCCESS", r"Reconnect SUCCESS"),
    (Event.STARTER_LOST, "no longer talk to", r".*Can no longer talk to (?:condor_)?starter"),
)

_STARTER = _written_by(
    "starter",
    (Event.JOB_BEGUN, "job with ID", r"Starting a \S+ universe job with ID: (?P<job>\d+\.\d+)"),
    (Event.JOB_PROCESS_EXITED, "Process exited",
     r"Process exited, pid=\d+, (?:status=(?P<status>-?\d+)|signal=(?P<signal>\d+))"),
    (Event.JOB_WRAPPED, "Using wrapper", r"Using wrapper (?P<wrapper>\S+) to exec"),
    (Event.JOB_SETUP_FAILED, "USER_JOB_WRAPPER", r"Cannot find/execute USER_JOB_WRAPPER"),
    (Event.JOB_SETUP_FAILED, "t create dir", r"couldn't create dir "),
    (Event.STARTER_GAVE_UP, "JobInfoCommunicator,", r"Failed to initialize JobInfoCommunicator"),
)

_MASTER = _written_by(
    "master",
    (Event.DAEMON_STARTED, "pid and pgroup",
     r'Started (?:DaemonCore )?process "(?P<path>[^" ]+)[^"]*", pid and pgroup = (?P<pid>\d+)'),
    (Event.DAEMON_EXITED, "exited with status", rf"{_CHILD}exited with status (?P<status>0|99)\b"),
    (Event.DAEMON_DIED, "exited with status",
     rf"{_CHILD}(?P<how>exited with status (?!(?:0|99)\b)-?\d+)"),
    (Event.DAEMON_DIED, ") died due to", rf"{_CHILD}(?P<how>died due to .*)"),
    (Event.DAEMON_DIED, "no longer responding",
     rf"{_CHILD}(?P<how>was killed because it was (?P<hung>no longer responding))"),
    (Event.DAEMON_SIGNALLED, "Sent SIG",
     r"Sent (?P<signal>SIG(?:TERM|QUIT|KILL)) to (?P<name>\S+) \(pid (?P<pid>\d+)\)"),
    (Event.DAEMON_UNSTARTABLE, ": Cannot execute", r"(?P<path>\S+): Cannot execute"),
    (Event.RESTART_PLANNED, "restarting ", r"restarting (?P<path>\S+) in (?P<delay>\d+) seconds"),
    (Event.SHUTDOWN_TIMED_OUT, "has expired for",
     r"Timeout for fast shutdown has expired for (?P<name>\w+)"),
)

_HARMLESS = (
    _harmless("startd", "Error on stat(", r"Error on stat\(/dev/",
              "The startd looks at the devices in CONSOLE_DEVICES and at login terminals only to "
              "measure keyboard idle time. A missing one stops no job."),
    _harmless("", "format unknown for kernel", r"/proc format unknown for kernel version",
              "This HTCondor is older than the kernel. It affects the load average at most, not "
              "matching or claiming."),
    _harmless("", ", ignoring", r"Failed to execute \S*condor_s\w+\.(?:std|pvm)\S*, ignoring",
              "The package has no helper for the standard or PVM universe. Other jobs need none."),
    _harmless("", "SECMAN: failed to create", r"SECMAN: failed to create session .*already exists",
              "The daemon already holds this security session, and keeps using it."),
    _harmless("", "SetSessionExpiration", r"SECMAN: SetSessionExpiration failed to find session",
              "A claim ended that never had a security session of its own."),
    _harmless("", "forward resolution of", r"WARNING: forward resolution of localhost",
              "/etc/hosts gives localhost aliases that do not resolve back. HTCondor skips them."),
)
# fmt: on

# A pattern that starts with a dot may match mid-message, so it marks no new line in a mail.
MESSAGES = (
    _ANY + _COLLECTOR + _NEGOTIATOR + _SCHEDD + _STARTD + _SHADOW + _STARTER + _MASTER + _HARMLESS
)
