"""A reason that only failing nodes have seen proves a fault, however untidy the pool."""

import pytest

from healer.model.outcomes import End, Fault
from healer.model.scope import Scope
from healer.parties.attribution import attribute, has_gone_quiet
from tests.parties.made_up import T0, confirmed, failure, job, scopes, snapshot_of

GOOD, BAD = ("g1", "g2", "g3", "g4"), ("b1", "b2", "b3")
USERS = ("ann", "bob", "cy")
CRASH = "exit code 127, so an output file was missing"


def untidy(reason="exit code 3"):
    """Each node has had bad jobs, and good ones after them."""
    return [
        attempt
        for time in range(0, 900, 100)
        for node in (*GOOD, *BAD)
        for attempt in (failure("dee", node, time, reason=reason), job("dee", node, time + 50))
    ]


def push(users=USERS, **of_controls):
    """Small clusters, each handed out at once. Only b1 gets more than one job of each."""
    attempts = []
    for number, user in enumerate(users):
        time, work = 1000 + 60 * number, number + 1
        attempts += [failure(user, node, time, reason=CRASH, work=work) for node in ("b1", *BAD)]
        attempts += [job(user, node, time, 50, work=work, **of_controls) for node in GOOD[:2]]
    return attempts


def test_nodes_that_would_excuse_each_other_are_one_fault():
    (found,) = confirmed(untidy() + push())
    assert (found.kind, found.cause, found.scope) == ("black-hole", "many-nodes", Scope(nodes=BAD))
    assert "exit code 127" in found.summary


def test_the_same_failures_prove_nothing_if_working_nodes_have_them_too():
    assert scopes(untidy("exit code 127") + push()) == []


def test_one_node_that_lacks_only_some_software_excuses_no_other():
    partly = [failure("ann", "g4", 1000, reason=CRASH, work=1), job("dee", "g4", 1010)]
    assert scopes(untidy() + push() + partly) == [("black-hole/many-nodes", Scope(nodes=BAD))]


def test_jobs_that_run_well_and_then_cannot_store_their_results_are_still_controls():
    unstored = {"end": End.FAILED, "fault": Fault.ACCESS_POINT, "reason": "read-only"}
    assert ("black-hole/many-nodes", Scope(nodes=BAD)) in scopes(untidy() + push(**unstored))


@pytest.mark.parametrize("users", [("ann",) * 3, USERS[:2]])
def test_it_takes_two_users_and_three_kinds_of_job(users):
    assert [scope for _, scope in scopes(untidy() + push(users)) if scope.is_every_job] == []


def test_two_kinds_are_enough_if_each_user_has_lost_many_jobs():
    twice = [each._replace(proc=each.proc + n) for each in push(USERS[:2]) for n in (0, 500, 900)]
    assert scopes(untidy() + twice) == [("black-hole/many-nodes", Scope(nodes=BAD))]


def test_one_users_clusters_that_stream_through_a_node_are_kept_off_it():
    assert scopes(untidy() + push(("ann",) * 3)) == [
        ("bad-match/users", Scope(("ann",), nodes=("b1",)))
    ]


def test_a_fault_of_the_whole_pool_blames_no_node():
    before = [job(user, node, 900, work=n + 1) for n, user in enumerate(USERS) for node in GOOD]
    assert scopes(untidy() + before + [each for each in push() if each.node in BAD]) == []


def test_one_user_who_claims_the_same_reason_restricts_only_that_user():
    lies = [failure("eve", "g4", 1100 + n, reason=CRASH) for n in range(3)]
    on_g4 = [scope for _, scope in scopes(untidy() + push() + lies) if "g4" in scope.nodes]
    assert on_g4 == [Scope(("eve",), nodes=("g4",))]


def test_once_it_is_proven_one_job_of_each_of_two_users_convicts_a_node():
    late = [failure(user, "g4", 1150, reason=CRASH, work=n + 1) for n, user in enumerate(USERS[:2])]
    assert scopes(untidy() + push() + late) == [
        ("black-hole/many-nodes", Scope(nodes=(*BAD, "g4")))
    ]


def test_after_the_repair_it_is_over():
    repaired = [job("dee", node, 1300) for node in BAD]
    assert snapshot_of(untidy() + push() + repaired).once(attribute).now == []


@pytest.mark.parametrize(
    ("after", "ad", "quiet"),
    [(1, {}, False), (900, {}, True), (900, {"DaemonStartTime": T0 + 1500}, False)],
)
def test_a_fault_has_gone_quiet_unless_it_goes_on_or_its_node_has_restarted(after, ad, quiet):
    blame = snapshot_of(untidy() + push()).once(attribute).now[0]
    assert has_gone_quiet(snapshot_of(untidy() + push(), after, b1=ad), blame) == quiet


def test_if_only_jobs_with_one_need_have_failed_only_they_are_kept_off():
    on_gpus = [each._replace(needs="GPU") for each in push() if each.node not in BAD[1:]]
    assert [scope for _, scope in scopes(untidy() + on_gpus)] == [Scope(needs="GPU", nodes=("b1",))]
