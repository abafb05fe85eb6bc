"""The negotiator's two-way match, done offline. Pure but for the ClassAd library.

For ads from any source: `match_shapes([demand_of(schedd, job), ...], free_slots)`. Where no
pool's configuration has been loaded, call `healer.condor.language.load()` first.
"""

from healer.matching.shapes import Demand, demand_of, match_shapes

__all__ = ["Demand", "demand_of", "match_shapes"]
