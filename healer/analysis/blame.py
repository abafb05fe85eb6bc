"""The old names, until their importers have moved."""

from healer.model.outcomes import failed, jobs_in

__all__ = ["failed", "jobs_in"]
