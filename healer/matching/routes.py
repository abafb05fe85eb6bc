"""Which of the Job Router's routes would take a job. Such a job need fit no slot as it is."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from healer.matching.ads import Side, truth, value


class Route(NamedTuple):
    requirements: str
    words: str  # its name and limits; it continues "The Job Router ..."


def route_of(job: Any, routes: Iterable[Route]) -> str:
    """The words of the first route that takes this job; empty if none does."""
    taking = (route for route in routes if truth(value(route.requirements, Side.JOB, job, None)))
    return next((route.words for route in taking), "")
