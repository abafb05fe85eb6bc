"""A disk, ports, descriptors, processes or memory have run out, or SPOOL is about to.

The signs of the former are in the catalogue. The room in SPOOL is in the schedd's ad, where
`healer setup --role access-point` has been run.
"""

import shlex
from collections.abc import Iterator

from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.snapshot import Snapshot

_FILLING = "spool-filling"
_LOW_SHARE = 0.1
_PLENTY = 100e9  # bytes: on a very large disk, a tenth is still room enough


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    for schedd in snapshot.schedds:
        if shortage := _shortage(schedd):
            folder = schedd.text("HealerSpool")
            yield Finding(
                Kind.RESOURCE_EXHAUSTED,
                _FILLING,
                Party.daemon("schedd", schedd),
                snapshot.time,
                f"The disk that holds SPOOL on {schedd.machine} {shortage}. On a full disk, "
                "the schedd cannot write its queue, and stops.",
                f"Free some room there. `du -xsh {shlex.quote(folder)}/* | sort -h` shows what "
                "takes it: often old history files, or the output of jobs that nobody has fetched.",
                (Evidence("collector", f"{schedd.name}: {folder} {shortage}"),),
            )


def _shortage(schedd: Ad) -> str:
    size, free = schedd.count("HealerSpoolSize"), schedd.count("HealerSpoolFree")
    if "HealerSpoolFree" in schedd and 0 <= free < min(size * _LOW_SHARE, _PLENTY):
        return f"is {int(100 - 100 * free / size)}% full, with {free / 1e6:,.0f} MB free"
    files, free = schedd.count("HealerSpoolFiles"), schedd.count("HealerSpoolFreeFiles")
    if "HealerSpoolFreeFiles" in schedd and 0 <= free < files * _LOW_SHARE:
        return f"has used {int(100 - 100 * free / files)}% of its inodes"
    return ""


KIND = Traits(
    Kind.RESOURCE_EXHAUSTED,
    causes=(_FILLING,),
    reads=(
        *("HealerSpool", "HealerSpoolSize", "HealerSpoolFree"),
        *("HealerSpoolFiles", "HealerSpoolFreeFiles"),
    ),
    depth=1,
    stops=lambda it: [] if it.cause == _FILLING else [it.subject],
)
