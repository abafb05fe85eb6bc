"""Some jobs fail on some slots, and nothing shows that the slots are bad for other jobs.

Keeping those jobs off those slots is right whether the node or the jobs are at fault, and costs
nobody else anything. So this takes less proof than `black-hole`.
"""

from collections.abc import Iterator

from healer.analysis.tallies import commonest_reason
from healer.detect.kinds import Traits
from healer.model.findings import Finding, Kind
from healer.model.outcomes import Fault
from healer.model.snapshot import Snapshot
from healer.parties import accounts
from healer.parties.attribution import attribute

_ADVICE = {
    "users": (
        "something that these jobs need is probably missing, such as a file or a program. If the "
        "error above does not name it, ask the user to read the jobs' error files. Then install "
        "it there, or have the user add it to the jobs' requirements."
    ),
    "container": (
        "check the container runtime (Apptainer or Docker), and the mount that holds the images."
    ),
    "gpu": "run `nvidia-smi` to check the GPUs and their driver.",
}
_OF_THE_NODE = (
    "fix what the error above names. Start with the scratch disk: "
    "`df -h $(condor_config_val EXECUTE)`."
)


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    for blame in snapshot.once(attribute).now:
        if blame.is_proven and not (blame.scope.is_every_job or blame.lies_beyond_nodes):
            cause = "users" if blame.scope.users else blame.scope.needs.lower()
            others = "healer's test job passes there."
            summary = (
                f"{accounts.figures(blame)}: {commonest_reason(blame.failures)}. "
                f"{accounts.proof(blame)} "
                f"{others if blame.test else 'So far, this is proven only for these jobs.'}"
            )
            is_the_nodes = cause == "users" and blame.fault is Fault.NODE
            look = _OF_THE_NODE if is_the_nodes else _ADVICE[cause]
            advice = f"{accounts.on_the_node(blame)}, {look}"
            yield accounts.finding(snapshot, blame, Kind.BAD_MATCH, cause, summary, advice)


KIND = Traits(Kind.BAD_MATCH, causes=(*_ADVICE, accounts.MANY_NODES, accounts.SITE), depth=65)
