"""A pytest plug-in that shares few cores among many workers.

Tests on pools mostly wait, and the others only compute. So the slowest start first, each worker
gets its share of both kinds, and the run ends on quick tests with no worker left alone.
"""

import os

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # Linux shares the CPU between sessions, and each HTCondor daemon makes one of its own. In a
    # single session, all workers and their healers together would get as much as one busy starter.
    if hasattr(config, "workerinput"):
        os.setsid()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Deal the tests like cards, because xdist gives each worker one stretch of the list."""
    if workers := getattr(config, "workerinput", {}).get("workercount"):
        deck = sorted(items, key=_slowness, reverse=True)
        # xdist makes the last stretches the longer ones.
        items[:] = [item for hand in reversed(range(workers)) for item in deck[hand::workers]]


def _slowness(item: pytest.Item) -> tuple[bool, bool]:
    """A test that takes minutes has a `timeout` of its own."""
    on_a_pool = "start_pool" in getattr(item, "fixturenames", ())
    return item.get_closest_marker("timeout") is not None, on_a_pool
