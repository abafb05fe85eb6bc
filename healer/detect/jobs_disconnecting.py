"""Shadows and starters lose each other, and work is run again.

On a live pool the outcomes show it, and whether it goes with an access point or with one path. Its
signs in logs are in the catalogue.
"""

from collections.abc import Iterator

from healer.analysis import tallies
from healer.analysis.blame import jobs_in
from healer.analysis.shared_faults import SharedFault, SharedFaults
from healer.analysis.tallies import commonest_reason
from healer.detect.kinds import Traits
from healer.model.findings import Finding, Kind, Party
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_MOST_JOBS = 50


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(SharedFaults).probes()


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    for fault in snapshot.once(SharedFaults).found:
        if not fault.holds_jobs and fault.goes_on(snapshot.time):
            yield _finding(fault)


def _finding(fault: SharedFault) -> Finding:
    failures, schedd = fault.failures, fault.failures[-1].schedd
    if fault.subject.type == "path":
        why = "Another access point's jobs do well there, and this one's do well elsewhere."
    elif fault.proven:
        why = f"No like job has done well since; what the nodes share is {fault.subject.name}."
    else:
        why = (
            "No other node has been tried since, so the fault may also lie on the way to this one."
        )
    jobs = dict.fromkeys(f"{failure.cluster}.{failure.proc}" for failure in failures)
    return Finding(
        Kind.JOBS_DISCONNECTING,
        "path" if fault.subject.type == "path" else "access-point",
        fault.subject,
        failures[0].started,
        f"{amount(len(failures), 'attempt')} of {amount(jobs_in(failures), 'job')} failed in a row "
        f"on {some(fault.nodes)}: {commonest_reason(failures)}. {why}",
        f"Starters connect back to {schedd} for a job's files. Check its firewall for inbound "
        "connections, and the address that it gives out (NETWORK_INTERFACE, TCP_FORWARDING_HOST).",
        tuple(tallies.evidence(failures)),
        affected=tuple(Party("job", job) for job in list(jobs)[-_MOST_JOBS:]),
        lead=not fault.proven,
        sources=("collector", f"schedd:{schedd}", f"outcomes:{schedd}"),
    )


KIND = Traits(
    Kind.JOBS_DISCONNECTING,
    causes=("access-point", "path"),
    depth=105,
    explains=(Kind.IDLE_WITH_MATCHES,),
    accounts_for=lambda cause, symptom: cause.cause == "access-point",
)
