"""The routes of the Job Router that serves a schedd. Call from a worker.

The router advertises none of them, so they are read from the schedd, which has the same files.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import classad2

from healer.condor.bindings import htcondor, location, read
from healer.condor.workers import CallError
from healer.matching.ads import source
from healer.matching.routes import Route
from healer.model.ad import Ad

_PREFIX = "JOB_ROUTER_"
_LIMITS = {"MaxJobs": "100", "MaxIdleJobs": "50"}  # with their defaults
_STATEMENT = re.compile(r"^\s*(\w+)\s*(?:=|\s)\s*(.*?)\s*$", re.MULTILINE)
_UNSEEN = "may take it, by a route that healer cannot read"


def has_router(schedd: Ad, masters: Iterable[Ad]) -> bool:
    return any(f"{_PREFIX}StartTime" in ad and ad.machine == schedd.machine for ad in masters)


def read_routes(schedd: Ad) -> tuple[Route, ...]:
    def knobs() -> dict[str, str]:
        running = htcondor().RemoteParam(location(schedd.address))
        found = ((name, running[name]) for name in running if name.upper().startswith(_PREFIX))
        return {n.upper().removeprefix(_PREFIX): v for n, v in found if v != "Not defined"}

    try:
        return tuple(_routes(read(knobs)))
    except (CallError, classad2.ClassAdException, ValueError):
        return (Route("true", _UNSEEN),)


def _routes(knobs: Mapping[str, str]) -> Iterator[Route]:
    offered = f"RoutedBy =?= undefined && ({knobs.get('SOURCE_JOB_CONSTRAINT') or 'true'})"
    for name, settings in _definitions(knobs):
        both = f"{offered} && ({settings.get('requirements') or 'true'})"
        limits = [f"{key} = {settings.get(key.lower(), usual)}" for key, usual in _LIMITS.items()]
        if most := knobs.get("MAX_JOBS"):
            limits.append(f"{_PREFIX}MAX_JOBS = {most}")
        words = f"takes it when its route {name} has room ({', '.join(limits)})"
        yield Route(re.sub(r"(?i)\btarget\.", "MY.", both), words)  # here the job is the target
    if knobs.get("ENTRIES_FILE") or knobs.get("ENTRIES_CMD"):
        yield Route(re.sub(r"(?i)\btarget\.", "MY.", offered), _UNSEEN)


def _definitions(knobs: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each route's name, and its statements by their first word in lower case."""
    for name in re.findall(r"[^\s,]+", knobs.get("ROUTE_NAMES", "")):
        if text := knobs.get(f"ROUTE_{name.upper()}"):
            yield name, {word.lower(): rest for word, rest in _STATEMENT.findall(text)}
    for entry in re.findall(r"(?s)\[.*\]", knobs.get("ENTRIES", "")):  # the syntax before 24.0
        for ad in classad2.parseAds(entry):
            yield str(ad.get("Name", "")), {key.lower(): source(ad, key) or "" for key in ad}
