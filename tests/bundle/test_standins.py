import io
import re
import tarfile
from ipaddress import ip_address

import pytest

from healer import detect
from healer.bundle import archive
from healer.bundle.anonymous import anonymous
from healer.bundle.standins import StandIns
from healer.cycle import examine
from healer.errors import BadInput
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Unread
from healer.model.probes import Failure
from healer.model.snapshot import Shape, Snapshot
from healer.observe.saved import bundle, read_saved


@pytest.mark.parametrize(
    "real",
    [
        *("127.3.2.1", "10.1.2.3", "10.240.0.1", "172.20.1.1", "192.168.1.1", "169.254.1.1"),
        *("128.105.1.1", "203.0.113.9", "100.64.1.1", "fe80::12", "fd00::12", "2607:f388::1"),
    ],
)
def test_an_address_keeps_its_class(real):
    was, became = ip_address(real), ip_address(StandIns().text(real))
    assert became != was
    for trait in ("version", "is_loopback", "is_private", "is_link_local", "is_global"):
        assert getattr(became, trait) == getattr(was, trait)


def test_every_part_of_a_daemons_address():
    said = StandIns().text(
        "<10.1.2.3:9618?addrs=10.1.2.3-9618+[fd00--12]-9618&alias=submit.pool.test&noUDP"
        "&sock=schedd_71_ab12&PrivNet=claim.net&PrivAddr=%3c10.1.2.3:9618%3e>"
    )
    assert said == (
        "<10.240.0.1:9618?addrs=10.240.0.1-9618+[fdff--1]-9618&alias=host-x1.domain-x1.domain-x2"
        "&noUDP&sock=schedd_71_ab12&PrivNet=host-x2.domain-x3&PrivAddr=%3c10.240.0.1:9618%3e>"
    )


@pytest.mark.parametrize(
    "text",
    [
        "<0.0.0.0:9618> <127.0.0.1:9618>",
        "$CondorVersion: 25.14.1 2026-10-16 $",
        "PERMISSION DENIED to unauthenticated@unmapped for command 10 (QUERY_STARTD_PVT_ADS)",
        "failed: Connection refused (connect errno = 111) at 10:20:30",
        "slot1_2: Changing state and activity: Claimed/Idle -> Preempting/Vacating",
        "TARGET.RequestMemory > 5 && MY.Cpus",
    ],
)
def test_what_names_nobody_stays(text):
    assert StandIns().text(text) == text


def test_a_name_that_is_also_a_word_goes_everywhere():
    stand_ins = StandIns()
    assert stand_ins.name("slot1@Bundle.example.org") == "slot1@host-x1.domain-x1.domain-x2"
    assert stand_ins.name("bundle") == "host-x1"
    assert stand_ins.name("hold.root@example.org", "user") == "user-x1.user-x2@domain-x1.domain-x2"
    assert not re.search("bundle|root", stand_ins.text("bundle: /home/root denied"))


@pytest.fixture
def written(tmp_path):
    snapshot = anonymous(
        Snapshot(
            1e9,
            slots=(Ad(Name="slot1@n9.lab.test", State="Owner", Cpus=1),),
            shapes=(Shape("jobs", Ad(User="erin@lab.test"), 1, fits=1 << 99_999),),
            unread=(Unread("schedd:jobs:jobs", Failure.TIMEOUT, "no answer"),),
        )
    )
    packed = io.BytesIO()
    archive.write(snapshot, examine(Snapshot(1e9), ()), packed)
    (tmp_path / "b.tgz").write_bytes(packed.getvalue())
    return snapshot, tmp_path / "b.tgz"


def test_a_bundle_is_read_back_whole(written):
    snapshot, file = written
    assert read_saved([file]) == snapshot
    assert snapshot.unread[0].source == f"schedd:{snapshot.shapes[0].schedd}:jobs"


def test_a_bundle_is_not_mixed_with_real_names(written, tmp_path):
    (tmp_path / "log").write_text("03/05/24 14:07:09 Aborting negotiation cycle\n")
    with pytest.raises(BadInput, match="by itself"):
        read_saved([tmp_path])


def test_an_unpacked_bundle(written, tmp_path):
    with tarfile.open(written[1]) as packed:
        packed.extractall(tmp_path / "unpacked", filter="data")
    assert read_saved([tmp_path / "unpacked"]) == written[0]


def test_a_host_that_only_the_last_pass_saw_is_still_lost():
    slot = Ad(Name="slot1@n9.lab.test", State="Owner", LastHeardFrom=1e9)
    memory = {memo.key: memo.data for memo in detect.run(Snapshot(1e9, slots=(slot,))).memos}
    gone = LogEvent(1e9 + 9, Event.AD_EXPIRED, "collector", "", "log", 1, "", {"name": slot.name})
    copy = anonymous(Snapshot(1e9 + 10, events=(gone,), memory=memory))
    [finding] = detect.run(copy).findings
    assert (finding.cause, finding.subject.name) == ("vanished", "host-x1.domain-x1.domain-x2")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('bundle": 2', 'bundle": 3', "newer healer"),
        ("1000000000.0", "[]", "damaged"),
        ("}", "", "damaged"),
    ],
)
def test_a_bad_bundle_is_refused(written, tmp_path, old, new, cause):
    (tmp_path / "bad").write_text(bundle.dumps(written[0]).replace(old, new))
    with pytest.raises(BadInput, match=cause):
        read_saved([tmp_path / "bad"])
