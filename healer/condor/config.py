"""This host's HTCondor configuration, found as HTCondor's own tools find it."""

import os
from collections.abc import Iterable, Iterator

from healer.condor import workers
from healer.condor.bindings import htcondor
from healer.matching.knobs import EXCLUDING
from healer.model import timers
from healer.model.ad import Ad
from healer.model.probes import Failure

LOGGING_DAEMONS = ("negotiator", "collector", "master", "schedd", "startd", "shadow")
KNOBS = (
    *(f"{daemon.upper()}_LOG" for daemon in LOGGING_DAEMONS),
    *timers.DEFAULTS,
    *EXCLUDING,
    "COLLECTOR_HOST",
    "FULL_HOSTNAME",
    "DAEMON_LIST",
    "BIN",
    "HAD_LIST",
    "MASTER_NEGOTIATOR_CONTROLLER",
)
# Where a tool finds its token.
TOKEN_KNOBS = (
    *("SEC_TOKEN_DIRECTORY", "SEC_TOKEN_SYSTEM_DIRECTORY"),
    *("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP", "TRUST_DOMAIN"),
)


def load(timeout: float) -> Ad | workers.Failed:
    """Read the files again, and return `KNOBS` as text.

    A broken file ends the process that reads it, so a worker goes first. Then this process reads
    them too, which spares each later worker the import.
    """
    said = os.memfd_create("stderr")
    try:
        knobs = workers.run(lambda: _try(said), timeout)
        complaint = " ".join(os.pread(said, 2000, 0).decode(errors="replace").split())
    finally:
        os.close(said)
    if isinstance(knobs, workers.Failed):
        text = f"HTCondor's configuration cannot be read: {complaint or knobs.text}"
        return workers.Failed(Failure.ERROR, text)
    _read_files()
    return knobs


def _try(stderr: int) -> Ad:
    os.dup2(stderr, 2)
    named = os.environ.get("CONDOR_CONFIG", "ONLY_ENV")
    if named != "ONLY_ENV" and not named.endswith("|") and not os.access(named, os.R_OK):
        raise workers.CallError(
            Failure.ERROR, f"CONDOR_CONFIG names {named}, which is missing or unreadable"
        )
    _read_files()
    return Ad(_values())


def _read_files() -> None:
    # The first import reads them too, but then turns off the sharing of equal expressions between
    # ads, which halves the memory of a large query. A reload turns it on.
    htcondor().reload_config()


def token_knobs() -> Ad:
    """Call after a `load` that has succeeded."""
    return Ad(_values(TOKEN_KNOBS))


def _values(names: Iterable[str] = KNOBS) -> Iterator[tuple[str, str]]:
    for knob in names:
        value = htcondor().param.get(knob)
        if value is not None:
            yield knob, str(value)
