"""Five minutes of the soak's site, with two faults. The full one is `make soak`."""

import pytest

from testbed.soak import arming, schedule, work
from testbed.soak.judge import Played, harm
from testbed.soak.record import Arm, Record
from testbed.soak.run import play
from testbed.soak.schedule import Fault
from testbed.soak.stories import Fate

SECONDS = 300


@pytest.mark.root
@pytest.mark.timeout(1200)
def test_healer_harms_nothing_on_a_busy_site(tmp_path):
    record = Record(1, Arm.HEALER, work.plan(1, SECONDS))
    faults = [Fault("full-disk", "ep3", 0, SECONDS), Fault("lost-home", "ep6", 30, SECONDS)]
    package = arming.install(tmp_path / "package")

    play(record, SECONDS, faults, schedule.visits(1, SECONDS), package, tmp_path)

    site = Played(record, tmp_path)
    assert [case for row in harm([site]) for case in row.cases] == [], f"see {tmp_path}"
    assert len(record.faults) == 2
    assert len(record.passes) >= 3
    assert site.sound(Fate.DONE)
