"""The soak: a busy site that was not built for healer, with faults from below HTCondor.

`site` builds the site, `work` and `users` fill it with jobs, and `schedule` and `faults` break it.
None of them knows healer. `run` plays a seed with and without healer and keeps a `record` of each,
from which `costs` and `judge` work out the figures. docs/measurements/soak.md has the method.
"""
