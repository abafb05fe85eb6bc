"""The old names, until their importers have moved."""

from functools import partial
from types import SimpleNamespace

from healer.model.snapshot import Snapshot
from healer.parties import attribution


class FailingNodes:
    def __init__(self, snapshot: Snapshot) -> None:
        self.probes = partial(attribution.probes, snapshot)
        self.now = [SimpleNamespace(node=s, is_proven=True) for s in attribution.signs(snapshot)]
