"""A pytest plug-in that shares few cores among many workers.

Tests on pools mostly wait, and the others only compute. So the slowest start first, each worker
gets its share of both kinds, and the run ends on quick tests with no worker left alone.
A test that takes a pool or a browser from a fixture gets the mark `pool`.
"""

import os

import pytest

_STARTS_PROGRAMS = {"start_pool", "browser"}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "pool: starts HTCondor's daemons or a browser")
    # Linux shares the CPU between sessions, and each HTCondor daemon makes one of its own. In a
    # single session, all workers and their healers together would get as much as one busy starter.
    if hasattr(config, "workerinput"):
        os.setsid()


def pytest_itemcollected(item: pytest.Item) -> None:
    fixtures = getattr(item, "fixturenames", ())
    if _STARTS_PROGRAMS.intersection(fixtures) or item.get_closest_marker("root"):
        item.add_marker(pytest.mark.pool)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Deal the tests like cards, because xdist gives each worker one stretch of the list."""
    if workers := getattr(config, "workerinput", {}).get("workercount"):
        deck = sorted(items, key=_slowness, reverse=True)
        # xdist makes the last stretches the longer ones.
        items[:] = [item for hand in reversed(range(workers)) for item in deck[hand::workers]]


def _slowness(item: pytest.Item) -> tuple[bool, bool]:
    """A test that takes minutes has a `timeout` of its own."""
    return bool(item.get_closest_marker("timeout")), bool(item.get_closest_marker("pool"))
