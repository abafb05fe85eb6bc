"""Jobs are held through the fault of a node, an access point or a service.

The entry for a hold's reason says whose fault it is. A user's own holds are a note.
"""

from healer.detect.kinds import Traits
from healer.model.findings import Kind

KIND = Traits(Kind.JOBS_HELD, depth=130, depth_in_logs=55)
