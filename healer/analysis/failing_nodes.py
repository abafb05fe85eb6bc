"""The nodes that fail jobs now, and those that have: which to look at, and the verdict on each.

`blame.py` weighs the evidence. This adds what a live pool has beside it: quarantines, which wipe a
node's slate, and test jobs, which settle a suspicion.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from healer.analysis import attempts, blame, canaries
from healer.analysis.attempts import Attempts
from healer.analysis.blame import FAILURES, Blame, Proof, failed
from healer.analysis.contrast import Contrast, did_well, patience
from healer.analysis.recurrence import grouped
from healer.analysis.withheld import all_withheld
from healer.model.ad import Ad
from healer.model.findings import Memo
from healer.model.outcomes import WINDOW, End, Fault
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot

NODES_A_PASS = 20
_MEMO = "black-hole"
_FRESH = 300  # seconds without a failure after which a proof is only a lead
_QUIET = 1200  # seconds without a failure after which a node is no longer said to fail


def _on_trial(slots: tuple[Ad, ...]) -> list[Ad]:
    return [slot for slot in slots if slot.get("HealerQuarantine") is True]


class FailingNodes:
    """Get it with `snapshot.once(FailingNodes)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._attempts = snapshot, snapshot.once(Attempts)

    def probes(self) -> Iterator[Probe]:
        snapshot, ended = self._snapshot, self._attempts.ended
        yield from map(attempts.history_probe, attempts.churning(snapshot))
        nodes = sorted({*self._suspects, *self._holders})
        yield from attempts.running_on(snapshot, nodes)
        failures = [failure for node in nodes for failure in failed(ended.on_node[node])[-50:]]
        yield from attempts.running_like(snapshot, failures)

    def memo(self) -> Memo:
        return Memo(_MEMO, {"forgiven": self._forgiven})

    @cached_property
    def closed(self) -> set[str]:
        """The nodes that a quarantine, its trial or a drain keeps jobs from."""
        snapshot = self._snapshot
        out = snapshot.view(all_withheld)
        slots = [snapshot.slot[n] for n, why in out.items() if why in ("quarantined", "drained")]
        slots += (
            slot
            for slot in snapshot.view(_on_trial)
            if snapshot.time + slot.skew < slot.count("HealerQuarantineUntil")
        )
        return {slot.node for slot in slots}

    @cached_property
    def now(self) -> list[Blame]:
        """The open nodes that are failing jobs, with or without proof."""
        found = blame.judge(self._attempts.known, self._suspects, self._forgiven)
        settled = (self._settled(self._aged(each)) for each in found if not each.over)
        return [each for each in settled if self._goes_on(each)]

    @cached_property
    def past(self) -> list[Blame]:
        """The proven faults for which jobs were held, whether they go on or not."""
        found = map(self._settled, blame.judge(self._attempts.known, self._holders, {}))
        return [each for each in found if each.is_proven]

    def is_of_one_path(self, found: Blame) -> bool:
        """It loses one access point's jobs to the network, while another's do well there."""
        failures = found.failures
        if found.fault is not Fault.NETWORK or len({each.schedd for each in failures}) > 1:
            return False
        first, wait = failures[0], patience(failures)
        return any(
            each.schedd != first.schedd and each.started >= first.started and did_well(each, wait)
            for each in self._attempts.known.on_node[found.node]
        )

    @cached_property
    def _forgiven(self) -> dict[str, float]:
        """What failed before a quarantine says nothing of the node once that is lifted."""
        now = self._snapshot.time
        before: Mapping[str, float] = self._snapshot.memory.get(_MEMO, {}).get("forgiven", {})
        kept = {node: time for node, time in before.items() if now - time < WINDOW}
        return kept | dict.fromkeys(self.closed, now)

    @cached_property
    def _suspects(self) -> list[str]:
        present = self._snapshot.nodes.keys() - self.closed if self._attempts.failures else ()
        return blame.suspects(self._attempts.ended, self._forgiven, NODES_A_PASS, among=present)

    @cached_property
    def _holders(self) -> list[str]:
        """Nodes on which jobs were held that may still be, and that may be at fault for it."""
        groups = {
            (ad.text("ScheddName"), ad.count("HoldReasonCode")) for ad in self._snapshot.holds
        }
        held = (each for each in self._attempts.failures if (each.schedd, each.hold) in groups)
        by_node = grouped(held, lambda failure: failure.node)
        accused = {*self._forgiven, *self._suspects}
        nodes = [node for node, own in by_node.items() if node in accused or len(own) >= FAILURES]
        nodes.sort(key=lambda node: (node in accused, len(by_node[node])), reverse=True)
        nodes = [node for node in nodes if node in self._attempts.ended.on_node][:NODES_A_PASS]
        return [node for node in nodes if node in accused or _is_blamed(self._attempts.ended, node)]

    def _aged(self, found: Blame) -> Blame:
        """A node that has been given no job for a while may have been repaired meanwhile."""
        return found if self._has_failed_within(found, _FRESH) else replace(found, proof=Proof.NONE)

    def _has_failed_within(self, found: Blame, seconds: float) -> bool:
        """Or within three of its usual gaps, if it fails jobs slowly."""
        last = max(failure.ended for failure in found.failures)
        pace = (last - found.failures[0].started) / len(found.failures)
        return self._snapshot.time - last <= max(seconds, 3 * pace)

    def _settled(self, found: Blame) -> Blame:
        """By the latest test job that ran there, where nothing else is proof."""
        tests = canaries.on_node(self._snapshot, found.node, found.failures[0].started)
        if found.is_proven or not tests:
            return found
        if convicting := [test for test in tests if canaries.convicts(self._snapshot, test)]:
            return replace(found, proof=Proof.CANARY, test=convicting[-1])
        return replace(found, test=tests[-1]) if tests[-1].end is End.WELL else found

    def _goes_on(self, found: Blame) -> bool:
        """After a reconfig or a restart it may have been repaired. If not, jobs will show it."""
        startd = self._snapshot.nodes[found.node][0]
        last = max(failure.ended for failure in found.failures)
        changes = (
            startd.moment(name) or 0 for name in ("DaemonLastReconfigTime", "DaemonStartTime")
        )
        return max(changes) <= last + 1 and self._has_failed_within(found, _QUIET)


def _is_blamed(contrast: Contrast, node: str) -> bool:
    return any(found.is_proven for found in blame.judge(contrast, [node], {}))
