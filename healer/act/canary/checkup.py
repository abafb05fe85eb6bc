"""For `doctor`: run one test job, and say what to add if it does not run. Call from a worker."""

import re
import time

from healer.act.base import Readiness
from healer.act.canary import harm
from healer.analysis import canaries, ends
from healer.condor import attempts, canary, node_policy, queue_rights, workers
from healer.decide.situation import canary_schedd, is_claimed
from healer.model.findings import Party
from healer.model.outcomes import End, Outcome
from healer.model.snapshot import Snapshot

_SETTINGS = "/etc/healer/healer.toml"
_SUBMIT_FILE = "/etc/healer/canary.sub"
_TO_REPORT = 4  # seconds before the worker's deadline


def readiness(snapshot: Snapshot, name: str, site_file: str) -> Readiness:
    if not name:
        example = next((ad.name for ad in snapshot.schedds), "submit.example.org")
        text = (
            "healer cannot send test jobs. A test job shows whether a suspected node is really "
            "bad, and whether a repaired one works again."
        )
        return Readiness(text, f'Add `canary_schedd = "{example}"` to {_SETTINGS}.')
    if not (schedd := canary_schedd(snapshot, name)):
        fix = (
            "If it is restarting, wait a minute. "
            "Otherwise, set `canary_schedd` to a name in `condor_status -schedd`."
        )
        return Readiness(f"The pool has no schedd named {name} that answers.", fix, broken=True)
    if not (account := queue_rights.read(schedd.ad.address)).text("User"):
        text = f"healer may not submit its test job to {schedd.name}."
        return Readiness(text, f"As root, {account.text('Lacks')}.")
    nodes = [node for node in canaries.other_nodes(snapshot, ()) if _is_safe(node, snapshot)]
    if not nodes:
        text = "No test job was tried: no open node can start one with no risk to its running jobs."
        return Readiness(text, "Try again when a node is idle.", broken=True)
    sender = canary.Sender(schedd.ad.address, account.text("User"), site_file)
    try:
        cluster = canary.submit(sender, canaries.CONTROL, canaries.on(nodes))
    except workers.CallError as error:
        text = f"No test job could be submitted to {schedd.name}: {str(error).rstrip('.')}."
        return Readiness(
            text, _to_submit(error, schedd, account.text("Identity"), site_file), broken=True
        )
    return _awaited(schedd, cluster, site_file)


def _is_safe(node: Party, snapshot: Snapshot) -> bool:
    if not any(map(is_claimed, snapshot.nodes[node.name])):
        return True
    try:
        return not harm.felt_by_neighbours(node_policy.read(node.ad.address))
    except workers.CallError:
        return False


def _to_submit(error: workers.CallError, schedd: Party, identity: str, site_file: str) -> str:
    if re.search("OS account|OS user|valid user account", str(error)):
        return f"The test job needs the account `healer` there: {queue_rights.grant(identity)}."
    if isinstance(error, canary.JobRefused):
        return _add_lines("that this schedd asks of every job", site_file)
    return f"Check `canary_submit`, and the SchedLog on {schedd.machine}."


def _add_lines(which: str, site_file: str) -> str:
    lines = f"the submit lines {which}, such as `accounting_group = GROUP`,"
    if site_file:
        return f"Add {lines} to {site_file}."
    return (
        f'Write {lines} into {_SUBMIT_FILE}. Add `canary_submit = "{_SUBMIT_FILE}"` to {_SETTINGS}.'
    )


def _awaited(schedd: Party, cluster: int, site_file: str) -> Readiness:
    while (result := _result(schedd, cluster)) is None and workers.time_left() > _TO_REPORT:
        time.sleep(1)
    if result and result.end is End.WELL:
        return Readiness(f"A test job from {schedd.name} passed on {result.node}.")
    canary.remove(schedd.ad.address, cluster)
    if result:
        text = f"The test job failed on {result.node}: {result.reason or 'it was evicted'}."
        return Readiness(text, "Check `canary_submit`, and that node.", broken=True)
    text = f"{schedd.name} took a test job, which had not run when `timeout` was over."
    fix = "It waits for a free slot: try `HEALER_TIMEOUT=3m healer doctor`. If slots are free: "
    fix += _add_lines("that the nodes' START asks of every job", site_file)
    return Readiness(text, fix, broken=True)


def _result(schedd: Party, cluster: int) -> Outcome | None:
    """None while it waits or runs, and if the schedd does not answer just now."""
    address = schedd.ad.address
    try:
        queued = attempts.queued(address, f"ClusterId == {cluster}", 1)
        jobs = queued or attempts.job_history(address, 500) or ()
    except workers.CallError:
        return None
    for job in (job for job in jobs if job.count("ClusterId") == cluster and ends.slot_of(job)):
        result = ends.outcome(job, schedd.name, ends.slot_of(job), 0)
        return None if result.end is End.RUNNING else result
    return None
