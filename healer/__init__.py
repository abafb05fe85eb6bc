"""healer finds stuck states in HTCondor pools, says why, and cures them."""
