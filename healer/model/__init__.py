"""The frozen data that a pass hands from one stage to the next. No I/O, no clock.

Times are seconds since the epoch on healer's clock, and durations are seconds.
"""
