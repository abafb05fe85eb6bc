"""Which failed checks become findings. tests/install/test_checks.py has real nodes."""

import pytest

from healer.detect import failed_checks, resource_exhausted
from healer.model.ad import Ad
from healer.model.snapshot import Snapshot

NOW = 1_800_000_000


def slot(number, failed, **more):
    return Ad(
        {
            "Name": f"slot1@n{number}",
            "Machine": f"n{number}",
            "MyCurrentTime": NOW,
            "LastHeardFrom": NOW,
            "HealerChecksFailed": failed,
            "HealerCheckWhy": ";".join(f"{name}: it broke" for name in failed.split(",")),
            "HealerChecksSince": NOW - 600,
            "HealerChecksTime": NOW - 5,
        }
        | more
    )


def found(*slots):
    return list(failed_checks.detect(Snapshot(NOW, slots=slots)))


@pytest.mark.parametrize(
    ("failed", "more", "causes"),
    [
        ("", {}, []),
        ("mount_home,scratch", {}, ["check-scratch"]),
        ("licence_server", {}, ["check-site"]),
        ("gpu", {"TotalGPUs": 2}, ["check-gpu"]),
        ("gpu", {"TotalGPUs": 0}, []),
        ("container_docker", {"HasSingularity": True}, []),
        ("scratch", {"HealerChecksTime": NOW - 7200}, []),
    ],
)
def test_the_cause_names_the_kind_of_check(failed, more, causes):
    findings = found(slot(1, failed, **more))
    assert [(each.cause, each.since) for each in findings] == [(c, NOW - 600) for c in causes]


@pytest.mark.parametrize(
    ("failed", "causes"), [("mount_home", ["check-many-nodes"]), ("scratch", ["check-scratch"] * 4)]
)
def test_a_mount_that_fails_on_many_nodes_is_one_finding(failed, causes):
    assert [each.cause for each in found(*(slot(n, failed) for n in range(4)))] == causes


@pytest.mark.parametrize(
    ("room", "warns"),
    [
        ({}, False),
        ({"HealerSpoolSize": 100e9, "HealerSpoolFree": 11e9}, False),
        ({"HealerSpoolSize": 100e9, "HealerSpoolFree": 2e9}, True),
        ({"HealerSpoolSize": 100e12, "HealerSpoolFree": 2e12}, False),
        ({"HealerSpoolSize": 0, "HealerSpoolFree": 0}, False),
        ({"HealerSpoolFiles": 1000, "HealerSpoolFreeFiles": 10}, True),
        ({"HealerSpoolFiles": 0, "HealerSpoolFreeFiles": 0}, False),
    ],
)
def test_the_room_in_spool(room, warns):
    snapshot = Snapshot(NOW, schedds=(Ad(room, Name="ap", Machine="ap"),))
    assert bool(list(resource_exhausted.detect(snapshot))) is warns
