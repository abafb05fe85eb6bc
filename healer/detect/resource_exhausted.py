"""A disk, ports, descriptors, processes or memory have run out.

Its signs are in the catalogue.
"""

from healer.detect.kinds import Traits, its_subject
from healer.model.findings import Kind

KIND = Traits(Kind.RESOURCE_EXHAUSTED, depth=1, stops=its_subject)
