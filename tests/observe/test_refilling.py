"""A collector in its first second, before it has an ad of its own."""

import pytest

from healer.condor.collector import Daemons
from healer.model.ad import Ad
from healer.model.snapshot import Snapshot
from healer.observe.collectors import check_refilled, collector_age, remember

NOW = 1_800_000_000


@pytest.mark.parametrize("remembered", [True, False])
@pytest.mark.parametrize(("heard", "read"), [(0, False), (200, True)])
def test_a_collector_that_has_only_just_heard_of_anything_is_not_whole(remembered, heard, read):
    negotiators = (Ad(Name="cm", DaemonStartTime=NOW - 9000, LastHeardFrom=NOW - heard),)
    memo = remember(Snapshot(NOW - 60, slots=(Ad(Name="slot1@n1"),), negotiators=negotiators))
    memory = {memo.key: memo.data} if remembered else {}
    age = collector_age(Daemons(negotiators=negotiators, asked=(NOW, NOW)))
    snapshot = Snapshot(NOW, negotiators=negotiators, collector_age=age, memory=memory)
    assert check_refilled(snapshot).was_read("collector") == read
