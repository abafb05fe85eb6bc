"""A schedd that drops matches everywhere must lose more on one path before that is blamed."""

import pytest

from healer.analysis.matches.verdicts import rounds_needed


@pytest.mark.parametrize(("claimed", "matched"), [(47, 47), (98, 100), (1, 4)])
def test_three_rounds_do_where_other_matches_are_claimed_or_too_few(claimed, matched):
    assert rounds_needed(claimed, matched) == 3


def test_five_do_not_where_a_third_of_all_matches_are_dropped():
    assert rounds_needed(10, 14) > 5
    assert 5 < rounds_needed(33, 47) < rounds_needed(10, 47) < 14
