"""Fixtures for tests of decisions and time: a pool in memory, and a clock that stands still."""

import pytest
from freezegun import freeze_time

from healer import detect
from healer.condor import language
from healer.detect import claimed_idle
from tests.support.fake_pool import FakePool


@pytest.fixture
def fake(tmp_path, monkeypatch):
    language.load()
    monkeypatch.setattr(detect, "DETECTORS", (claimed_idle,))
    return FakePool(tmp_path, monkeypatch)


@pytest.fixture
def clock():
    """`clock.tick(seconds)`. Each reading takes 0.1 ms, however loaded the machine is."""
    with freeze_time("2030-01-01", auto_tick_seconds=0.0001, ignore=["_pytest.timing"]) as frozen:
        yield frozen
