"""What healer may do in a schedd's queue, and its user record there. Call from a worker."""

import shlex

from healer.condor import canary, commands
from healer.condor.bindings import explained, htcondor, location
from healer.condor.bindings import read as retried
from healer.condor.workers import CallError
from healer.expressions import quote, reduce
from healer.model.ad import Ad
from healer.model.jobs import JobStatus
from healer.model.probes import Failure

_KEEPS_USER_RECORDS = (23,)  # and takes whoever has none for anonymous
_ADDS_USERS = (24,)  # before, only a first submission makes a record
_RUNS_OTHER_DOMAINS = (24,)  # before, a shadow cannot report on a job whose User is of another
_KNOBS = ("QUEUE_SUPER_USERS", "UID_DOMAIN", "TRUST_UID_DOMAIN", "CONDOR_VERSION")


def read(address: str) -> Ad:
    """`Identity`, who the schedd takes healer for; `User`, the User that its test job gets, if it
    may submit one; `Lacks`, the step that would let it do that and release other users' jobs; and
    `Canaries`, the nodes whose test job waits or runs."""
    try:
        commands.authorized(address, "WRITE")
    except CallError as error:
        if error.failure is not Failure.DENIED:
            raise
        return Ad(Lacks="run `healer setup --role manager --arm` on healer's host")
    identity, schedd = commands.identity(address), htcondor().Schedd(location(address))
    started = f"JobStatus == {JobStatus.RUNNING} || (NumShadowStarts ?: 0) == 0"
    pending = f"{canary.of_account(identity)} && ({started}) && !{canary.ABANDONED}"
    jobs = retried(lambda: schedd.query(pending, ["HealerCanary"]))
    canaries = [reduce(job, ["HealerCanary"]).text("HealerCanary") for job in jobs]
    knobs = retried(lambda: _running_knobs(address))
    return Ad(
        Identity=identity,
        User=_user_of_jobs(identity, knobs),
        Lacks="" if _is_superuser(identity, knobs) else grant(identity),
        Canaries=[*canaries],
    )


def grant(identity: str) -> str:
    """The one command that gives healer its rights and its account on an access point."""
    domain = shlex.quote(identity.partition("@")[2])
    return f"run `healer setup --role access-point --domain {domain} --arm` there"


def _running_knobs(address: str) -> Ad:
    running = htcondor().RemoteParam(location(address))
    knobs = Ad({name: str(running.get(name, "")) for name in _KNOBS})
    return Ad(knobs, CondorVersion=knobs["CONDOR_VERSION"])


def _is_superuser(identity: str, knobs: Ad) -> bool:
    """Only the schedd knows who is in a %group, and it says so if it refuses."""
    names = (knobs.text("QUEUE_SUPER_USERS") or "root condor").replace(",", " ").split()
    full = (name if "@" in name else f"{name}@{knobs.text('UID_DOMAIN')}" for name in names)
    return identity.lower() in map(str.lower, full) or any(n.startswith("%") for n in names)


def _user_of_jobs(identity: str, knobs: Ad) -> str:
    """Empty if a job of healer's would hang there. Only a superuser may name another User."""
    local = f"{identity.partition('@')[0]}@{knobs.text('UID_DOMAIN')}"
    trusting = knobs.text("TRUST_UID_DOMAIN").lower().startswith(("t", "1"))
    if knobs.version >= _RUNS_OTHER_DOMAINS or trusting or identity.lower() == local.lower():
        return identity
    return local if _is_superuser(identity, knobs) else ""


def introduce(address: str, site_file: str) -> None:
    """A schedd takes even a superuser for anonymous until it has a user record.

    23.x makes one only for a submission, so it gets a test job that no slot fits, for a moment.
    `site_file` is the setting `canary_submit`.
    """
    identity, schedd = commands.identity(address), htcondor().Schedd(location(address))
    knobs = retried(lambda: _running_knobs(address))
    if knobs.version < _KEEPS_USER_RECORDS or retried(
        lambda: schedd.queryUserAds(f"User == {quote(identity)}", ["User"])
    ):
        return
    if knobs.version >= _ADDS_USERS:
        explained(lambda: schedd.addUserRec(identity))
    else:
        sender = canary.Sender(address, _user_of_jobs(identity, knobs), site_file)
        canary.remove(address, canary.submit(sender, about="", where="false"))
