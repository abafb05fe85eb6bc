"""The old names, until their importers have moved."""

from typing import Any, TypeAlias

SharedFault: TypeAlias = Any


class SharedFaults:
    def __init__(self, snapshot: object) -> None:
        self.found: list[Any] = []
        self.probes = self.found.copy
