"""healer's part of START_VANILLA_UNIVERSE is never taken for a rule of the site's."""

import re
from pathlib import Path

import pytest

from healer.matching.knobs import START_VANILLA, sites_own

FENCE_FILE = Path(__file__).parents[2] / "deploy/condor/access-point/50-fence.conf"


def after_the_fence_file(value):
    lines = FENCE_FILE.read_text().replace("\\\n", " ")
    for setting in re.findall(rf"^ *{START_VANILLA} = (.*)", lines, re.MULTILINE):
        setting = setting.replace("$INT(HEALER_FENCES_DUE)", "1800000000")
        value = re.sub(rf"\$\({START_VANILLA}(:true)?\)", value or "true", setting)
    assert "HealerFenced" in value
    return value


@pytest.mark.parametrize("own", ["", "SLOT.Cpus > 8", 'JOB.Owner == "a && b" || SLOT.Cpus > 8'])
def test_the_sites_own_rule_is_left(own):
    assert sites_own(START_VANILLA, after_the_fence_file(own)) == own


def test_a_later_file_may_add_to_it():
    value = f"({after_the_fence_file('SLOT.Cpus > 8')}) && JOB.RequestMemory < 9"
    assert sites_own(START_VANILLA, value) == "(SLOT.Cpus > 8) && (JOB.RequestMemory < 9)"


def test_a_sites_rule_may_read_healers_attributes():
    own = "SLOT.Cpus > 8 || JOB.HealerCanary =!= undefined"
    assert sites_own(START_VANILLA, after_the_fence_file(own)) == own
