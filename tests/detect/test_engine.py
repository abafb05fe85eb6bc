"""What the engine does for every kind, shown on the example in the manual."""

import gc
import json
import re
import weakref
from pathlib import Path
from types import ModuleType

import pytest

from healer import detect
from healer.detect import kinds
from healer.model.ad import Ad
from healer.model.probes import Answer, Failure
from healer.model.snapshot import Snapshot
from tests.support.lines import START, cycles, live, matched, saved, schedd, slot

MANUAL = Path(__file__).parents[2] / "docs/architecture.md"
NODE = "n1.example.net"


@pytest.fixture
def example(monkeypatch):
    """Installs the manual's kind, under a name that `Kind` has."""

    def install(edit=lambda source: source):
        source = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        module = ModuleType("healer.detect.overheating")
        exec(edit(source).replace("OVERHEATING", "TASK_FAILING"), vars(module))
        modules = (*kinds.modules(), module)
        monkeypatch.setattr(kinds, "modules", lambda: modules)
        monkeypatch.setattr(detect, "DETECTORS", modules)
        forget_kinds()

    def forget_kinds():
        kinds.declared.cache_clear()
        kinds.fetched_attributes.cache_clear()

    yield install
    forget_kinds()


def run(at, heard, before=None, answer=lambda probe: None, **of_slot):
    memos = before.memos if before else ()
    memory = json.loads(json.dumps({memo.key: memo.data for memo in memos}))
    slots = (slot(1, LastHeardFrom=START + heard, **of_slot),)
    return detect.run(live(None, at, answer, slots=slots, memory=memory))


def test_a_new_kind_ages_until_a_pass_does_not_see_it(example):
    example()
    first = run(0, 0, CpuCelsius=99)
    later = run(60, 50, first, CpuCelsius=99)
    again = run(180, 170, run(120, 110, later, CpuCelsius=50), CpuCelsius=99)
    assert [each.findings[0].since - START for each in (first, later, again)] == [0, 0, 180]


def test_a_new_kind_is_folded_under_a_dead_host(example):
    example()
    silent = run(400, 0, answer=lambda probe: Answer(failure=Failure.TIMEOUT), CpuCelsius=99)
    [dead] = silent.findings
    assert (dead.kind, dead.subject.type) == ("daemon-down", "host")
    assert [symptom.cause for symptom in dead.symptoms] == ["processor"]


def test_an_attribute_that_is_never_fetched_does_not_count_as_zero(example):
    example(lambda source: source.replace(', reads=("CpuCelsius",)', ""))
    [failure] = run(0, 0).failures
    assert failure.source == "detector:overheating"
    assert "CpuCelsius is never fetched" in failure.text


def troubled(folder, **parts):
    logs = saved(folder, NegotiatorLog=cycles(4, lambda n: [matched("7.0", 1)]))
    masters = (Ad(Name=NODE, Machine=NODE, MyAddress="<192.0.2.11:9618>", LastHeardFrom=START),)
    ads = {"slots": (slot(1, LastHeardFrom=START),), "schedds": (schedd(),), "masters": masters}
    return live(logs, 200, lambda probe: Answer(failure=Failure.TIMEOUT), **ads, **parts)


@pytest.mark.parametrize("odd", [7, "text", [1], {"roster": "?"}, {"a b": [[1], None]}])
def test_memory_of_another_shape_is_passed_over(tmp_path, odd):
    fresh = detect.run(troubled(tmp_path))
    after = detect.run(troubled(tmp_path, memory={memo.key: odd for memo in fresh.memos}))
    assert after.failures == ()
    assert [found.key for found in after.findings] == [found.key for found in fresh.findings] != []


def test_a_snapshot_is_freed_without_the_cycle_collector(tmp_path):
    class Slots(tuple):
        """Its `mark` lives as long as anything holds the slots."""

    class Mark:
        pass

    gc.disable()
    try:
        snapshot = troubled(tmp_path)
        slots = Slots(snapshot.slots)
        slots.mark = Mark()
        mark, snapshot = weakref.ref(slots.mark), snapshot.but(slots=slots)
        assert detect.run(snapshot).findings
        del snapshot, slots
        assert mark() is None
    finally:
        gc.enable()


def test_a_shared_result_outlives_its_snapshot():
    kept = Snapshot(1).once(lambda snapshot: snapshot)
    assert kept.once(lambda snapshot: snapshot.time) == 1
