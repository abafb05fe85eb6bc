"""A knob or a file is wrong, and the daemon runs on without what it should have given.

Its signs are in the catalogue.
"""

from healer.detect.kinds import Traits
from healer.model.findings import Kind

KIND = Traits(Kind.MISCONFIGURED, depth=25, explains=(Kind.TASK_FAILING,))
