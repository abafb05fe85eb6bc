"""How long a pass waits for a node."""

from healer.model.ad import Ad
from healer.model.probes import Answer, Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.observe import probing
from healer.observe.pool import Observer
from healer.settings import Settings


def test_a_node_that_has_timed_out_gets_less_time_until_it_answers(monkeypatch):
    address, limits = "<192.0.2.1:9618>", []
    replies = iter([Answer((), Failure.TIMEOUT)] * 2 + [Answer()] * 2)

    def answer_all(asked, limit):
        limits.append(limit)
        return dict.fromkeys(asked, next(replies))

    monkeypatch.setattr(probing.probes, "answer_all", answer_all)
    monkeypatch.setattr(probing.controls, "checked", lambda snapshot, _: snapshot)
    slot, observer = Ad(Name="slot1@n1", Machine="n1", MyAddress=address), Observer()
    for _ in range(4):
        observer.probe(Snapshot(0, slots=(slot,)), [Probe(Ask.SLOTS, address)], Settings())
    assert limits == [20, 5, 5, 20]
