"""Where a pass's results go when nobody is watching: notices and metrics."""
