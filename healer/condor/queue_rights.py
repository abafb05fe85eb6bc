"""What healer may do in a schedd's queue, found out without trying it. Call from a worker."""

import shlex

from healer.condor import commands
from healer.condor.bindings import htcondor, location
from healer.condor.bindings import read as retried
from healer.condor.workers import CallError
from healer.expressions import quote, reduce
from healer.model.ad import Ad
from healer.model.jobs import JobStatus
from healer.model.probes import Failure

_KEEPS_USER_RECORDS = (23, 1)  # and takes whoever has none for anonymous
_ADDS_USERS = (24,)  # before, only a first submission makes a record


def read(address: str) -> Ad:
    """`User`, if it may submit; `Lacks`, the step that would let it release other users' jobs; and
    `Canaries`, the nodes whose test job waits or runs."""
    try:
        commands.authorized(address, "WRITE")
    except CallError as error:
        if error.failure is not Failure.DENIED:
            raise
        return Ad(Lacks="run `healer setup --acting`")
    user, schedd = commands.identity(address), htcondor().Schedd(location(address))
    started = f"JobStatus == {JobStatus.RUNNING} || (NumShadowStarts ?: 0) == 0"
    pending = f"User == {quote(user)} && isString(HealerCanary) && ({started})"
    jobs = retried(lambda: schedd.query(pending, ["HealerCanary"]))
    canaries = [reduce(job, ["HealerCanary"]).text("HealerCanary") for job in jobs]
    return Ad(User=user, Lacks=_to_release(address, user), Canaries=[*canaries])


def _to_release(address: str, user: str) -> str:
    def knobs() -> tuple[str, str, str]:
        running = htcondor().RemoteParam(location(address))
        names = ("QUEUE_SUPER_USERS", "UID_DOMAIN", "CONDOR_VERSION")
        first, second, third = (str(running.get(name, "")) for name in names)
        return first, second, third

    listed, domain, version = retried(knobs)
    names = (listed or "root condor").replace(",", " ").split()
    supers = {(name if "@" in name else f"{name}@{domain}").lower() for name in names}
    # Only the schedd knows who is in a %group, and it says so if the release is refused.
    if user.lower() not in supers and not any(name.startswith("%") for name in names):
        return f"add {user} to QUEUE_SUPER_USERS there"
    if (series := Ad(CondorVersion=version).version) >= _KEEPS_USER_RECORDS:
        schedd = htcondor().Schedd(location(address))
        if not retried(lambda: schedd.queryUserAds(f"User == {quote(user)}", ["User"])):
            if series < _ADDS_USERS:
                return "run `healer doctor` once with HEALER_CANARY_SCHEDD set to that schedd"
            return f"run `condor_qusers -add {shlex.quote(user)}` there"
    return ""
