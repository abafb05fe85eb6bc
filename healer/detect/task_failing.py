"""A daemon runs, but keeps failing at one task: routing, spooling, transfers, credentials.

Its signs are in the catalogue.
"""

from healer.detect.kinds import Traits
from healer.model.findings import Kind

KIND = Traits(Kind.TASK_FAILING, depth=150)
