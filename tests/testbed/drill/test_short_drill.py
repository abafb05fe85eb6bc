"""Three rounds of the drill, on real clusters. The full one is `make drill`."""

import pytest

from testbed.drill import schedule, timers
from testbed.drill.judge import judge, totals
from testbed.drill.run import run

GROUPS = [
    ["orphaned_claim", "cycling_partitionable", "concurrency_limit"],
    ["missing_negotiation", "kept_claim"],
    ["exiting_wrapper", "draining"],
]
# A file that is corrected just after healer's reconfig costs that step's 3 minutes and the
# quarantine's 30. The passes between them and a negotiation cycle come on top.
HORIZON = 45 * timers.MINUTE


@pytest.mark.timeout(900)
@pytest.mark.pool
def test_healer_names_and_cures_the_faults_and_harms_nothing(tmp_path):
    rounds = schedule.plan(GROUPS, seed=1, horizon=HORIZON)

    played = run(rounds, pools=6, evidence=tmp_path)

    rows = judge(played)
    for name in ("unstaged", "harm", "false", "named", "cured", "corrected", "boasts"):
        assert not rows[name].cases, f"{rows[name]}; logs are in {tmp_path}"
    assert (rows["cured"].result, rows["corrected"].result) == ("3 of 3", "1 of 1")
    # The two ratios have their targets at the full horizon, on an idle machine.
    with_healer, alone = totals(played, lambda truth: truth.waited)
    assert with_healer < alone
