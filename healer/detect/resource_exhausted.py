"""A disk, ports, descriptors, processes or memory have run out.

Its signs are in the catalogue.
"""

from healer.detect.kinds import Traits
from healer.model.findings import Kind

KIND = Traits(Kind.RESOURCE_EXHAUSTED, depth=1, explains=(Kind.TASK_FAILING, Kind.JOBS_HELD))
