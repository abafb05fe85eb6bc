"""Which slot and which clause an explanation blames, in pools with more than one kind of slot."""

import pytest
from classad2 import ClassAd

from healer.condor import language
from healer.explain.fit import fitting
from healer.matching.slot import reduce_slot
from healer.model import attributes

LIMITS = "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"


def slot(name, cpus=4, memory=4096, more=""):
    return f"""[Name = "{name}"; State = "Unclaimed"; PartitionableSlot = true; Start = true;
        Cpus = {cpus}; Memory = {memory}; TotalSlotCpus = {cpus}; TotalSlotMemory = {memory};
        WithinResourceLimits = {LIMITS}; Requirements = Start && WithinResourceLimits; {more}]"""


def fit(slots, cpus=1, memory=1, wish="true", more=""):
    language.load()
    job = ClassAd(f"""[RequestCpus = {cpus}; RequestMemory = {memory}; {more}
        Requirements = ({wish}) && TARGET.Memory >= RequestMemory]""")
    classads = [ClassAd(text) for text in slots]
    return fitting(job, classads, [reduce_slot(ad, attributes.SLOT) for ad in classads])


@pytest.mark.parametrize("small", [1, 1000])
def test_too_large_for_every_slot(small):
    slots = [*(slot(f"s{n}", memory=1000 + n) for n in range(small)), slot("big")]
    found = fit(slots, memory=8192)
    assert not found.emptied
    assert found.mismatch.text == "RequestMemory = 8192, but the largest slot has 4096"


def test_room_that_a_running_job_holds():
    used = "TotalSlotMemory = 16384"
    found = fit([slot("a", memory=3968, more=used), slot("b", memory=100, more=used)], memory=8192)
    assert [ad.name for ad in found.emptied] == ["a", "b"]
    assert found.mismatch.text == "RequestMemory = 8192, but the largest free slot has 3968"


def test_the_large_slot_is_not_one_that_the_job_wants():
    slots = [slot("a"), slot("b", memory=2048), slot("c", memory=65536)]
    found = fit(slots, memory=8192, wish='TARGET.Name != "c"')
    assert "the largest slot that it could use has 4096" in found.mismatch.text


def test_each_request_fits_somewhere_but_not_both():
    found = fit([slot("cores", cpus=16), slot("memory", memory=65536)], cpus=8, memory=8192)
    assert found.mismatch.text == "RequestCpus = 8, but memory has 4"


def test_a_clause_deep_in_start_with_no_private_value():
    policy = 'Start = Site && Ours; Site = true; Ours = TARGET.Environment == "" && Site'
    found = fit([slot("a", more=policy)], more='Environment = "TOKEN=hunter2";')
    assert found.mismatch.by_policy
    (evidence,) = found.mismatch.evidence
    assert evidence.source == "slot Requirements > Start > Ours"
    assert "hunter2" not in repr(found)


def test_a_desktop_in_use_may_fit_later():
    desktop = slot("a", more="Start = KeyboardIdle > 900; KeyboardIdle = 3")
    assert fit([desktop, slot("b", more="Start = false")]).mismatch.passing
