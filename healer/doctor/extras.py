"""What healer's files add to HTCondor itself: the second try, and the checks on each node.

Neither is an action, and both are a site's choice. Without them healer works, and says "off".
"""

from collections.abc import Iterator
from functools import partial

from healer.condor import probes, workers
from healer.doctor.check import Check, Status
from healer.doctor.tokens import Credential
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_TRANSFORMS = "JOB_TRANSFORM_NAMES"
_BY_PACKAGE = (
    "A host that has only healer's package for its role needs `HEALER_SECOND_TRY = true` in "
    "/etc/condor/config.d/90-healer.conf instead, and then `condor_reconfig`."
)


def second_try(snapshot: Snapshot, credential: Credential, timeout: float) -> Iterator[Check]:
    tasks = {
        ad.label: partial(probes.ask, Probe(Ask.KNOBS, ad.address, names=(_TRANSFORMS,)))
        for ad in snapshot.schedds
        if ad.label in snapshot.queues
    }
    has_it = {
        name: "healersecondtry" in answer[0].text(_TRANSFORMS).lower()
        for name, answer in workers.run_all(tasks, timeout).items()
        if not isinstance(answer, workers.Failed)  # `rights` names those that do not answer
    }
    if on := tuple(name for name in has_it if has_it[name]):
        text = f"On {some(on)}, a job that fails soon after its start runs once more."
        yield Check("second-try", Status.OK, text, names=on)
    if off := tuple(name for name in has_it if not has_it[name]):
        text = (
            f"On {some(off)}, a job that fails quickly, as on a bad node, is not run again "
            "automatically."
        )
        command = credential.setup("access-point --second-try")
        fix = f"On each of them, run as root: `{command}`. {_BY_PACKAGE}"
        yield Check("second-try", Status.OFF, text, fix, off)


def node_checks(snapshot: Snapshot, credential: Credential) -> Iterator[Check]:
    nodes = snapshot.nodes
    off = tuple(node for node in sorted(nodes) if "HealerChecksTime" not in nodes[node][0])
    if on := len(nodes) - len(off):
        yield Check("node-checks", Status.OK, f"healer's checks run on {amount(on, 'node')}.")
    if off:
        text = f"healer's health checks of disks, mounts and clocks do not run on {some(off)}."
        fix = f"On each of them, run as root: `{credential.setup('node')}`."
        if all("HealerDropIn" in nodes[node][0] for node in off):
            fix += " If you have just set them up, wait a minute for their first result instead."
        yield Check("node-checks", Status.OFF, text, fix, off)
