"""Make the test job like the jobs that failed.

A plain job passes on a node that fails only GPU or container jobs, so the test job asks for the
same. But on an open node its failure can close the node to everybody. So nothing that a user chose,
such as a program or an image, goes into a test job unless the node is closed already.
"""

import re
from collections.abc import Iterator, Sequence

from healer.condor import canary, collector
from healer.expressions import quote
from healer.model.findings import Finding
from healer.model.history import Hold

_NO_PROGRAM = re.compile(r"Failed to execute '(/[A-Za-z0-9_./+-]+)'.*\(errno=2\b")
_IN_SCRATCH = re.compile(r"/dir_\d+/")
_CLUSTERS_ASKED = 3


def needs(finding: Finding, hold: Hold | None, pool: str) -> canary.Needs:
    """Call from a worker."""
    kind = (hold and hold.needs) or (finding.scope and finding.scope.needs)
    if not hold:
        return canary.Needs(gpu=kind == "GPU")
    clusters = [(victim.schedd, int(victim.job.partition(".")[0])) for victim in finding.victims]
    clusters += hold.clusters
    image = next(_images(clusters, pool), None) if kind == "container" else None
    return canary.Needs(_missing_programs(finding), gpu=kind == "GPU", image=image)


def _missing_programs(finding: Finding) -> list[str]:
    named = (_NO_PROGRAM.search(evidence.text) for evidence in finding.evidence)
    return sorted({found[1] for found in named if found and not _IN_SCRATCH.search(found[1])})


def _images(clusters: Sequence[tuple[str, int]], pool: str) -> Iterator[tuple[str, str]]:
    for name, cluster in list(dict.fromkeys(reversed(clusters)))[:_CLUSTERS_ASKED]:
        for schedd in collector.query(
            pool, "Schedd", ("Name", "MyAddress"), f"Name == {quote(name)}"
        ):
            if image := canary.image_of(schedd.address, cluster):
                yield image
