"""The line of cores."""

from hypothesis import given, settings
from hypothesis import strategies as st

from healer.detect.cores import account
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Party
from healer.model.report import Cores
from healer.model.snapshot import Shape, Snapshot


def slot(name, cpus, state="Unclaimed", activity="Idle", **more):
    return Ad(Name=name, Cpus=cpus, State=state, Activity=activity, **more)


def parent(machine, free, total, **more):
    return slot(f"slot1@{machine}", free, PartitionableSlot=True, TotalSlotCpus=total, **more)


def child(name, cpus, activity):
    return slot(name, cpus, "Claimed", activity, DynamicSlot=True)


def finding(kind, subject, *slots):
    affected = tuple(Party("slot", ad.name, ad) for ad in slots)
    return Finding(kind, "unknown", subject, 0, "", "", (), affected)


def test_each_core_has_its_place():
    orphan, frozen = child("slot1_1@a", 2, "Idle"), child("slot1_9@a", 1, "Busy")
    slots = (
        parent("a", 3, 16),
        orphan,
        child("slot1_2@a", 1, "Idle"),
        parent("wanted", 5, 5),
        parent("held", 6, 8, HealerQuarantine=True),
        parent("dead", 1, 7),
        parent("hole", 10, 11),
        slot("slot1@static", 4, "Drained"),
        slot("slot2@static", 20, "Owner"),
        slot("slot2@a", 16, BackfillSlot=True),
    )
    snapshot = Snapshot(0, slots=slots, shapes=(Shape("ap", Ad(), 1, fits=0b1000),))
    findings = (
        finding(Kind.CLAIMED_IDLE, Party("schedd", "ap"), orphan),
        finding(Kind.TRANSFER_STALLED, Party("schedd", "ap"), frozen),
        finding(Kind.DAEMON_DOWN, Party("startd", "dead")),
        finding(Kind.BLACK_HOLE, Party("startd", "hole")),
    )
    assert account(snapshot, findings) == Cores(
        working=9 + 2 + 1,
        free=3,
        waiting=1 + 5 + 20,
        stuck=2 + 1 + 10,
        out_of_service={"quarantined": 6, "down": 7, "drained": 4},
    )


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 8),
            st.integers(0, 8),
            st.sampled_from(["Unclaimed", "Drained", "Owner", "Claimed", "Matched"]),
            st.lists(st.tuples(st.integers(0, 8), st.sampled_from(["Idle", "Busy"])), max_size=4),
            st.sampled_from(Kind),
        )
    )
)
def test_the_parts_add_up_even_when_a_parents_ad_lags_behind_its_childrens(nodes):
    slots, findings = [], []
    for node, (free, used, state, children, kind) in enumerate(nodes):
        ads = [child(f"slot1_{n}@{node}", *each) for n, each in enumerate(children)]
        slots += [parent(node, free, free + used, state=state), *ads[1:]]
        findings.append(finding(kind, Party("startd", str(node)), *ads[:2]))
    cores = account(Snapshot(0, slots=tuple(slots)), findings)
    assert cores.total == sum(free + used for free, used, *_ in nodes)
    assert min(cores.working, cores.free, cores.waiting, cores.stuck) >= 0
