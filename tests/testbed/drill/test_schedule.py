from collections import Counter

import pytest

from testbed import faults, lookalikes
from testbed.drill import schedule
from testbed.drill.catalogue import ENTRIES, FAULTS, LOOKALIKES


def test_the_seed_decides_the_schedule():
    def rounds(seed):
        return schedule.plan(schedule.deal(seed, 64, 64), seed, horizon=180)

    assert rounds(1) == rounds(1)
    assert rounds(1) != rounds(2)


@pytest.mark.parametrize("seed", range(10))
def test_a_full_drill_has_everything_alone_and_in_pairs(seed):
    groups = schedule.deal(seed, 64, 64)
    dealt = Counter(name for group in groups for name in group)

    assert sum(dealt[name] for name in FAULTS) == sum(dealt[name] for name in LOOKALIKES) == 64
    assert min(dealt[name] for name in ENTRIES) >= 2
    assert {1, 2} <= {len(FAULTS.keys() & group) for group in groups} <= {0, 1, 2}


def test_a_reconfig_of_the_manager_brings_in_no_other_injections_change():
    assert not schedule.fits("auth_denied", ["group_quota"])
    assert schedule.fits("auth_denied", ["ceiling"])


def test_the_catalogue_has_every_recipe_for_a_lasting_state():
    recipes = {recipe.__name__ for recipe in faults.ALL + lookalikes.ALL}
    assert recipes - ENTRIES.keys() == {"late_claim"}
