"""Writing fences into the user record from which a schedd publishes them. Call from a worker."""

import time
from typing import Any

import classad2

from healer.condor.bindings import explained, htcondor, location, read
from healer.condor.workers import CallError
from healer.expressions import parse, quote
from healer.model.fences import described
from healer.model.probes import Failure

RECORD = "healer-fences@healer.invalid"  # as in deploy/condor/access-point/publish-fences
_EXPRESSION, _DESCRIPTION = "HealerFence_", "HealerAbout_"
_SWEPT_AFTER = 600  # seconds past a fence's end; the clocks may differ


def is_obeyed(address: str) -> bool:
    """A later file may have set START_VANILLA_UNIVERSE anew, without healer's part."""
    knobs = read(lambda: htcondor().RemoteParam(location(address)))
    return "SCHEDD.HealerFenced" in read(lambda: str(knobs.get("START_VANILLA_UNIVERSE", "")))


def count_jobs(address: str, constraint: str) -> tuple[int, int]:
    """How many jobs meet it, and how many of those are idle."""
    schedd, only_totals = htcondor().Schedd(location(address)), htcondor().QueryOpt.SummaryOnly
    (totals,) = read(lambda: schedd.query(constraint, opts=only_totals))
    return int(totals.get("Jobs", 0)), int(totals.get("Idle", 0))


def put(address: str, name: str, expression: str, description: str) -> None:
    """Set or replace one fence."""
    schedd = htcondor().Schedd(location(address))
    if (record := _record(schedd)) is None:
        explained(lambda: schedd.addUserRec(RECORD))
        explained(lambda: schedd.disableUserRec(RECORD, "no user: it holds healer's fences"))
    key = _key(name)
    changes = {_EXPRESSION + key: parse(expression), _DESCRIPTION + key: description}
    _edit(schedd, _deleting(_ended(record or {})) | changes)


def remove(address: str, name: str) -> None:
    schedd = htcondor().Schedd(location(address))
    record = _record(schedd) or {}
    keys = [*_ended(record), _key(name)]
    if present := [key for key in keys if _DESCRIPTION + key in record]:
        _edit(schedd, _deleting(present))


def _key(name: str) -> str:
    return name.replace("-", "_")


def _record(schedd: Any) -> Any:
    return next(iter(read(lambda: schedd.queryUserAds(f"User == {quote(RECORD)}"))), None)


def _ended(record: Any) -> list[str]:
    fences = (described(str(record[name])) for name in record if name.startswith(_DESCRIPTION))
    return [_key(f.id) for f in fences if f and f.ends < time.time() - _SWEPT_AFTER]


def _deleting(keys: list[str]) -> dict[str, Any]:
    return {part + key: parse("delete") for key in keys for part in (_EXPRESSION, _DESCRIPTION)}


def _edit(schedd: Any, changes: dict[str, Any]) -> None:
    answer = explained(
        lambda: schedd.updateUserRec([classad2.ClassAd({"User": RECORD, **changes})])
    )
    if answer.get("Result") != 0 or not answer.get("NumAds"):
        why = answer.get("ErrorString") or f"result {answer.get('Result')}"
        raise CallError(Failure.ERROR, f"the schedd did not change its record of fences: {why}")
