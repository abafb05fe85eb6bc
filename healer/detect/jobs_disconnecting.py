"""Shadows and starters lose each other, and work is run again.

Its signs are in the catalogue.
"""

from healer.detect.kinds import Traits
from healer.model.findings import Kind

KIND = Traits(Kind.JOBS_DISCONNECTING, depth=105)
