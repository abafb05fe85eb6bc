"""The thresholds by which the state of daemons, matches and claims is judged.

Each name ends in its unit, and its comment gives the reason for the value. Limits that only bound
the cost of a pass, or the length of a text, stand beside the code that they bound.
"""

from healer.model.words import DAY, HOUR

# Ads and outages.

# An update may arrive this much after its time. With short intervals, half an interval is allowed.
UPDATE_SLACK_SECONDS = 15
# A daemon that answers may be busy and miss one update. Two show that its updates do not arrive.
NOT_REPORTING_UPDATES = 2
# A sound daemon on a loaded host may take this long over any one step.
STEP_SECONDS = 30
# A daemon gives up a connection after this long, and only then tries a peer that has come back.
CONTACT_TIMEOUT_SECONDS = 45
# An outage can excuse a failure for as long as the record of outcomes holds that failure.
OUTAGE_KEPT_SECONDS = 6 * HOUR
# A host that has been gone for this long has been retired, not lost.
HOST_RETIRED_SECONDS = 7 * DAY
# On a sound network, even a distant one, the times to connect differ by far less.
SLOW_CONNECTION_SECONDS = 0.3
# A link that was slow, and has let nothing through for this long, is no longer merely slow.
SLOW_LINK_SECONDS = 300
# A clock that is less wrong breaks no token and no lease. `doctor` tells of smaller gaps.
WRONG_CLOCK_SECONDS = 600
# Enough time to renew healer's own token, even over a holiday.
TOKEN_NOTICE_SECONDS = 14 * DAY

# Daemons.

# Ads cannot tell a crash from a condor_restart, and an admin seldom restarts a daemon this often.
CRASH_LOOP_RESTARTS = 3
# A daemon that has lived this long has started well, so its start is forgotten.
STARTED_WELL_SECONDS = 600
# MASTER_BACKOFF_CEILING and a short life: deaths that are further apart are not one loop.
CRASH_LOOP_GAP_SECONDS = 3700
# In a saved log, a master that waits this long to restart a daemon has left it down.
LEFT_DOWN_SECONDS = 60
# A schedd that works for more of its time than this has none left for new requests.
OVERLOADED_DUTY_SHARE = 0.95
# A schedd starts by reading its whole queue, so its load says nothing until it is this old.
SCHEDD_START_SECONDS = 60
# A negotiator waits for a silent schedd while prefetching, and again to negotiate.
NEGOTIATOR_WAIT_SECONDS = 120
# The rarest command between daemons is a child's keep-alive; denials further apart are not a run.
DENIAL_GAP_SECONDS = 3750

# Matches and claims.

# Two lost matches are an ordinary race between two schedds, or with a slot's ad.
LOST_MATCH_CYCLES = 3
# Two are enough to ask the startd, and to blame it if it does not answer healer either.
REPEATED_MATCH_CYCLES = 2
# With one failing node, nothing points to the access point rather than to that node.
ACCESS_POINT_NODES = 2
# A healthy job starts this soon after its match, and a loaded host's within the longer time.
CLAIM_SECONDS, LOADED_CLAIM_SECONDS = 2, 15
# No healthy request for a claim stays unanswered for this long.
UNANSWERED_CLAIM_SECONDS = 10
# A healthy slot leaves the Matched state within a second or two.
LONG_MATCHED_SECONDS = 4
# With fewer matches, the share that a schedd drops even on sound paths is not known.
DROP_RATE_MATCHES = 10
# A sound path loses so many matches in a row with no more than this chance.
LOST_BY_CHANCE_SHARE = 0.0001
# A path that was not tried for this long is not known to have been broken all the while.
UNTRIED_PATH_CYCLES = 10
# A schedd looks at the claims that it keeps for later jobs only this often.
KEPT_CLAIM_LAG_SECONDS = 600
# Saved files: a claim is idle for seconds between jobs, and DAGMan keeps one for 20. Only
# keep_claim_idle gives more, and no slot's ad shows that. So a longer wait is a lead, then proof.
BETWEEN_JOBS_SECONDS, ODD_IDLE_CLAIM_SECONDS, STUCK_IDLE_CLAIM_SECONDS = 10, 300, 900
# A negotiator with a longer interval has no rhythm that a job could be said to wait for.
RARE_CYCLE_SECONDS = 120

# Running jobs.

# A shadow usually finds its starter again within this time.
RECONNECT_SECONDS = 60
# The longest pause between its tries, by default: RECONNECT_BACKOFF_CEILING.
RECONNECT_PAUSE_SECONDS = 300
# After this long a starter gives up waiting for its shadow, and goes on.
SHADOW_TIMEOUT_SECONDS = 300
# DAGMan and the gridmanager tidy up before a removed job may leave the queue.
SLOTLESS_EXIT_SECONDS = 600
# Socket buffers make a slow transfer move in bursts that are this far apart.
TRANSFER_BURST_SECONDS = 10
# A transfer has stalled when this many reports in a row show no byte.
STALLED_TRANSFER_REPORTS = 3
# A lower rate is only what is left of earlier traffic in a moving average.
STILL_BYTES_A_SECOND = 1000

# Nodes out of service.

# Until then, a drain that waits for jobs to end is doing its work.
LONGEST_DRAIN_SECONDS = 3 * DAY
# When jobs wait and every node refuses them, a reboot or a reconfig is over by then.
CLOSED_POOL_SECONDS = 180
# So many nodes that are out for one reason share a cause. Two do, if they are half of the pool.
MANY_NODES, MANY_NODES_SHARE = 3, 0.02
