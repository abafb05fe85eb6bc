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
# A daemon gives up a connection after this long, and only then tries a peer that has come back.
CONTACT_TIMEOUT_SECONDS = 45
# An outage can excuse a failure for as long as the record of outcomes holds that failure.
OUTAGE_KEPT_SECONDS = 6 * HOUR
# A host that has been gone for this long has been retired, not lost.
HOST_RETIRED_SECONDS = 7 * DAY

# Matches and claims.

# Two lost matches are an ordinary race between two schedds, or with a slot's ad.
LOST_MATCH_CYCLES = 3
