"""The negotiator's two-way match, done offline. Pure but for the ClassAd library.

A user's expression can crash or stall that library, so this package is called in a worker:
`healer.condor.jobs.match_shapes([demand_of(schedd, job), ...], free_slots, stop)`. Where no
pool's configuration has been loaded, call `healer.condor.language.load()` first.
"""

from healer.matching.demand import Demand, demand_of

__all__ = ["Demand", "demand_of"]
