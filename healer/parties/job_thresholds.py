"""The thresholds by which the outcomes of jobs are judged. Each comment gives the reason.

`benchmarks/blame.py` measures what comes of a change.
"""

# How much it takes.

# Fewer failing jobs than this are an everyday event on a healthy node.
FAILED_JOBS = 5
# Enough where something else agrees: HTCondor's reason, or the same job's success on another node.
FEW_JOBS = 3
# What must remain without any one user's jobs, before other users' jobs are restricted.
WITNESS_JOBS = 2
# The weight of evidence that is proof, in a pool where nothing else fails and in the most untidy.
LEAST_WEIGHT, MOST_WEIGHT = 4.0, 17.0
# The same for failures in a row that are weighed one by one, although they may be one burst.
ROW_WEIGHT = 8.0
# Weight beyond the proof is dropped, so that a few successes end a fault of any length.
SURPLUS_WEIGHT = 2.0
# The shares of its jobs that a bad node is supposed to fail: nearly all, or every other.
BAD_NODE_SHARES = (0.95, 0.5)
# A fault is over when so many jobs of its scope have done well since, as at the end of a trial.
MENDED_AFTER_JOBS = 2

# What is compared.

# A failure is weighed against so many like jobs before it, and as many after it.
CONTROLS = 12
# Like jobs that started further from a failure than this may have had other inputs or software.
SAME_PERIOD_SECONDS = 1800
# Jobs that a schedd hands out together start within this time, in any order.
TOGETHER_SECONDS = 10
# A job that has run for this long, beyond the life of the failures, has started well.
UNDER_WAY_SECONDS = 8
# One node may be this much slower than another, so that the same failure comes that much later.
SLOWER_NODE_TIMES = 18
# Like jobs of which no more than this share fail elsewhere are not given to bursts of failures.
CLEAN_SHARE = 0.1
# A reason is rare while no more than this share of the nodes that saw it still run jobs well. One
# that lacks only some jobs' software must not excuse several that are wholly broken.
RARE_REASON_SHARE = 0.25
# Nodes that are judged together were picked for failing, so it takes this many clean controls.
PEER_CONTROLS = 4
# Jobs that have run for longer than this, and then end together, died of one event.
CRASH_SECONDS = 60

# How long a fault is believed.

# With no new failure for this long a proof is only a lead, since the node may have been repaired.
FRESH_SECONDS = 300
# With none for this long the fault is taken to have ended.
QUIET_SECONDS = 1200
# Nodes whose first failures are no further apart began together, as after one push.
ONSET_SECONDS = 600
# So many nodes that begin together have one fault, even if nothing shows what they share.
MANY_NODES = 3

# Jobs that hang, crawl or loop.

# A job is overdue at so many times the runtime of its like, and this long for a slow start.
OVERDUE_TIMES, OVERDUE_SECONDS = 3, 45
# Overdue jobs gather on one of a pool's nodes by chance no more often than this, or it is no proof.
BY_CHANCE_SHARE = 0.01
# A job that uses less of a core than the first is waiting. With more than the second it computes.
IDLE_CORES, WORKING_CORES = 0.01, 0.1
# Generations of processors differ by a factor of two or three, so a slow node is beyond that.
SLOW_TIMES = 4
# Starts of one job, and of all of a user's such jobs: more than ordinary retries come to.
LOOP_STARTS, LOOP_TOTAL = 10, 30
