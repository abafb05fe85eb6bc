"""A daemon runs, or a command does, but fails at one task: routing, transfers, credentials.

Its signs are in the catalogue.
"""

from healer.detect.kinds import Traits
from healer.model.findings import Kind

KIND = Traits(Kind.TASK_FAILING, depth=150)
