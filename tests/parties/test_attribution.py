"""Whose fault a failure is, and how wide its scope, on made-up outcomes."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from healer import detect
from healer.model.ad import Ad
from healer.model.fences import Fence, description
from healer.model.findings import Party
from healer.model.outcomes import End, Fault
from healer.model.scope import Scope
from tests.parties.made_up import T0, by_turns, confirmed, failure, job, scopes, snapshot_of

N1, BOTH = ("n1",), ("ann", "bob")
ANN_OFF_N1 = ("bad-match/users", Scope(users=("ann",), nodes=N1))
N1_CLOSED = ("black-hole/jobs-fail", Scope(nodes=N1))


def test_one_users_failures_restrict_only_that_user():
    assert scopes(by_turns(["ann"], N1, ["n2"])) == [ANN_OFF_N1]


def test_two_users_failures_close_the_node():
    assert scopes(by_turns(BOTH, N1, ["n2"])) == [N1_CLOSED]


def test_a_node_that_runs_a_third_users_jobs_is_closed_only_to_the_two():
    outcomes = by_turns(BOTH, N1, ["n2"]) + by_turns(["cy"], [], N1)
    assert scopes(outcomes) == [("bad-match/users", Scope(users=BOTH, nodes=N1))]


@pytest.mark.parametrize("needs", ["container", "GPU"])
def test_a_node_that_fails_one_sort_of_job(needs):
    plain = [job(user, "n1", 2 * n, work=7 + len(user)) for n in range(50) for user in BOTH]
    outcomes = by_turns(BOTH, N1, ["n2"], needs=needs) + plain
    assert scopes(outcomes) == [(f"bad-match/{needs.lower()}", Scope(needs=needs, nodes=N1))]


def test_a_path():
    lost = {"fault": Fault.NETWORK, "ran": False}
    others = [job("cy", "n1", 10 * n, 5, schedd="ap2") for n in range(12)]
    [found] = confirmed(by_turns(BOTH, N1, ["n2"], **lost) + others)
    assert (found.kind, found.subject) == ("jobs-disconnecting", Party.path("ap", "n1"))
    assert found.scope == Scope(schedds=("ap",), nodes=N1)


@pytest.mark.parametrize(("users", "only"), [(BOTH, ()), (("ann",), ("ann",))])
@pytest.mark.parametrize(
    ("fault", "wide"),
    [(Fault.ACCESS_POINT, {"schedds": ("ap",)}), (Fault.SERVICE, {"server": "data.example.org"})],
)
def test_an_access_point_or_a_server(users, only, fault, wide):
    why = {"fault": fault, "hold": 13, "reason": "https://data.example.org/x: timed out"}
    before = [job(user, "n1", -100) for user in users]
    outcomes = before + by_turns(users, ["n1", "n2"], [], **why)
    assert scopes(outcomes) == [("jobs-held/unknown", Scope(only, **wide))]


def eaten(count=5, lived=0, run_for=12):
    """n2 takes four jobs of a batch, and n1 fails the rest."""
    running = [job("ann", "n2", 0, run_for, End.RUNNING) for _ in range(4)]
    return running + [failure("ann", "n1", n * lived, lived) for n in range(count)]


def test_five_failures_in_a_full_pool_are_enough_for_their_user():
    assert scopes(eaten(5)) == [ANN_OFF_N1]
    assert scopes(eaten(4)) == []


@pytest.mark.parametrize(("reason", "users"), [("exit code 1", BOTH), ("exit code 2", ("ann",))])
@pytest.mark.parametrize("bad", [N1, ("n1", "n3")])
def test_a_second_user_whose_jobs_have_run_nowhere_else(bad, reason, users):
    outcomes = by_turns(["ann"], bad, ["n2"]) + by_turns(["bob"], bad, [], reason=reason)
    assert {scope.users for _, scope in scopes(outcomes)} == {users}


def test_a_few_jobs_that_keep_their_claims_and_fail_again_and_again():
    running, first = eaten(0), [failure("ann", "n1", 0) for _ in range(3)]
    again = [failure("ann", "n1", n, proc=job.proc, number=n) for n in (2, 3) for job in first]
    assert scopes(running + first + again) == [ANN_OFF_N1]


def test_jobs_that_still_run_may_be_on_a_slower_node():
    assert scopes(eaten(14, lived=2, run_for=29)) == []
    assert scopes(eaten(14, lived=2, run_for=60)) == [ANN_OFF_N1]


def test_a_burst_of_bad_jobs_beside_their_healthy_twin():
    assert scopes([job("ann", "n1", 0, 12, End.RUNNING), *eaten(30)]) == []


@pytest.mark.parametrize(("again", "expected"), [(End.WELL, [ANN_OFF_N1]), (End.FAILED, [])])
def test_three_jobs_that_are_tried_again_elsewhere(again, expected):
    first = [failure("ann", "n1", n) for n in range(3)]
    second = [job("ann", "n2", 40, 5, again, proc=each.proc, number=2) for each in first]
    assert scopes(first + second) == expected


@pytest.mark.parametrize("ad", [{}, {"DaemonStartTime": T0 + 1700}])
@pytest.mark.parametrize("good_jobs", [4, 51])
def test_a_node_that_was_repaired_is_not_blamed_for_the_next_bad_jobs(ad, good_jobs):
    fault = by_turns(BOTH, N1, ["n2"], rounds=80)
    good = [job(BOTH[n % 2], "n1", 1700 + n) for n in range(good_jobs)]
    everywhere = by_turns(["cy"], ["n1", "n2"], [], first=1800, reason="exit code 2")
    assert scopes(fault + good + everywhere, n1=ad) == []


def test_the_victims_are_all_who_were_hit_and_nobody_else():
    early = [failure("gus", "n1", -90, reason="exit code 2")]
    early += [failure(user, "n1", -60) for user in ("cy", "di", "ed")]
    doomed = by_turns(["fay"], ["n1", "n2"], [])
    [found] = confirmed(early + by_turns(BOTH, N1, ["n2"]) + doomed)
    assert {victim.user for victim in found.victims} == {*BOTH, "cy", "di", "ed"}
    assert found.summary.startswith("15 of 15 jobs of 5 users failed on n1")


@pytest.mark.parametrize(
    ("ad", "named"),
    [
        ({"DaemonLastReconfigTime": T0 - 30}, "a reconfig at"),
        ({"CondorVersion": "$CondorVersion: 25.1.0 $"}, "HTCondor 25.1.0"),
        ({"OpSysAndVer": "AlmaLinux10"}, "OpSysAndVer AlmaLinux10"),
    ],
)
def test_nodes_that_begin_to_fail_together_are_one_finding(ad, named):
    bad = tuple(f"n{n:02}" for n in range(30))
    [found] = confirmed(by_turns(BOTH, bad, ["n98", "n99"]), **dict.fromkeys(bad, ad))
    assert (found.kind, found.cause, found.scope) == ("black-hole", "many-nodes", Scope(nodes=bad))
    assert named in found.summary
    assert "a name like" not in found.summary


PUSHED = ("n1", "n2", "n3")
PUSH = Fence("f-1", Scope(nodes=PUSHED), 2**33, "black-hole/many-nodes")


def pushed_beside(end, users=BOTH, later=0):
    """After the failures on n1, a third user's job starts there. Then `later` of ann's fail."""
    good = [f"n{number}" for number in range(10, 14)]
    outcomes = by_turns(users, N1, []) + by_turns(BOTH, PUSHED[1:], good)
    outcomes += [job("cy", "n1", 110, 25 + 20 * later, end)]
    return scopes(outcomes + by_turns(["ann"], N1, good, first=120, rounds=later))


@pytest.mark.parametrize("later", [0, 1, 2])
def test_a_long_job_on_one_of_the_nodes_does_not_split_their_fault(later):
    found = pushed_beside(End.RUNNING, later=later)
    assert found == [("black-hole/many-nodes", Scope(nodes=PUSHED))]


@pytest.mark.parametrize(("users", "end"), [(BOTH, End.WELL), (("ann",), End.RUNNING)])
def test_a_node_needs_two_users_failures_and_no_success_to_share_a_wider_fault(users, end):
    on_n1 = [scope for _, scope in pushed_beside(end, users) if "n1" in scope.nodes]
    assert on_n1 == [Scope(users, nodes=N1)]


def after_a_trial_on_n1(on_schedd="", on_slot="", memory=None):
    good = [f"n{number}" for number in range(10, 40)]
    outcomes = by_turns(BOTH, PUSHED, good) + [job(user, "n1", 140) for user in BOTH]
    snapshot = snapshot_of(outcomes, n2={"HealerFences": on_slot})
    schedds = tuple(Ad(ad, HealerFences=on_schedd) for ad in snapshot.schedds)
    return detect.run(replace(snapshot, schedds=schedds, memory=memory or {}))


def test_nodes_behind_one_fence_stay_one_fault_and_share_its_trial():
    fenced = after_a_trial_on_n1(on_schedd=description(PUSH))
    assert [(f.cause, f.scope) for f in fenced.findings] == [
        ("many-nodes", Scope(nodes=("n2", "n3")))
    ]
    memory = {memo.key: memo.data for memo in fenced.memos}
    assert after_a_trial_on_n1(memory=memory).findings == ()


def test_the_failures_on_a_closed_node_do_not_excuse_another():
    outcomes = by_turns(BOTH, ["n1", "n2"], ["n3"])
    closed = {"HealerQuarantine": True}
    assert scopes(outcomes, n2=closed) == [N1_CLOSED]


def test_a_fence_in_a_slots_ad_joins_nothing():
    forged = after_a_trial_on_n1(on_slot=description(PUSH))
    assert {f.subject.name for f in forged.findings} == {"n2", "n3"}


def test_a_push_after_which_each_node_gets_the_jobs_of_one_user():
    outcomes = by_turns(["ann"], N1, ["n9"]) + by_turns(["bob"], ["n2"], [])
    pushed = {node: {"DaemonLastReconfigTime": T0 - 30} for node in ("n1", "n2")}
    assert scopes(outcomes, **pushed) == [("bad-match/many-nodes", Scope(BOTH, nodes=("n1", "n2")))]


def test_no_user_extends_a_black_hole_to_a_neighbour_that_runs_other_jobs():
    outcomes = by_turns(BOTH, ["r7n1"], ["r7n2", "r8n1"]) + by_turns(["eve"], ["r7n2"], ["r8n1"])
    assert {scope for _, scope in scopes(outcomes)} == {
        Scope(nodes=("r7n1",)),
        Scope(("eve",), nodes=("r7n2",)),
    }


def test_good_jobs_of_another_cluster_end_a_users_fault():
    later = [job("ann", "n1", 130 + 40 * n, work=5) for n in range(2)]
    assert scopes(by_turns(["ann"], N1, ["n2"]) + later) == []


def test_a_rack():
    [found] = confirmed(by_turns(BOTH, ["r7n1", "r7n2"], ["r8n1", "r8n2"]))
    assert found.summary.endswith("all these nodes have: a name like r7n*.")


@pytest.mark.parametrize("spared", [0, 12])
def test_a_site_whose_glideins_each_fail_a_job_or_two(spared):
    outcomes = []
    for n in range(12):
        outcomes += by_turns([BOTH[n % 2]], [f"g{n}"], ["n2"], 20 * n, 1, site="Far")
        outcomes += [job(BOTH[n % 2], f"h{n}", 20 * n, site="Far")] * (n < spared)
    assert scopes(outcomes) == ([] if spared else [("black-hole/site", Scope(site="Far"))])


def test_one_glidein_of_a_healthy_site():
    outcomes = [each._replace(site="Far") for each in by_turns(BOTH, N1, ["n2", "n3"])]
    assert scopes(outcomes) == [N1_CLOSED]


LIES = st.fixed_dictionaries(
    {
        "node": st.sampled_from(["n1", "n1", "n2", "n3"]),
        "first": st.integers(0, 300),
        "every": st.sampled_from([0, 1, 20]),
        "end": st.sampled_from([End.FAILED, End.FAILED, End.WELL, End.RUNNING]),
        "fault": st.sampled_from(Fault),
        "hold": st.sampled_from([0, 6, 13]),
        "needs": st.sampled_from(["", "GPU", "container"]),
        "work": st.integers(1, 3),
    }
)


@settings(max_examples=150)
@given(st.lists(LIES, min_size=1, max_size=6), st.sampled_from(["", "Far"]))
def test_no_users_ads_bring_about_a_scope_on_another_users_jobs(lies, site):
    """Beside honest jobs, of which one in seven fails by itself."""
    outcomes = [
        job(user, f"n{1 + n % 3}", 5 * n, end=End.WELL if n % 7 else End.FAILED, program=9)
        for n in range(80)
        for user in BOTH
    ]
    for lie in lies:
        told = {k: v for k, v in lie.items() if k not in ("first", "every")}
        told |= {"reason": "https://data.example.org/x", "program": 9}
        outcomes += [job("eve", started=lie["first"] + n * lie["every"], **told) for n in range(9)]
    found = confirmed([each._replace(site=site) for each in outcomes])
    assert {each.scope.users for each in found} <= {("eve",)}


@pytest.mark.parametrize(("reason", "relapses"), [("exit code 127", True), ("exit code 3", False)])
def test_one_failure_for_another_reason_is_no_relapse(reason, relapses):
    fault = by_turns(["ann", "bob"], ["n1"], ["n2"], rounds=10, reason="exit code 127")
    mended = [job("ann", node, 600, 10) for node in ("n1", "n2")]
    later = [failure("bob", "n1", 700, reason=reason), job("bob", "n2", 705, 10)]
    assert bool(scopes(fault + mended + later)) == relapses


@pytest.mark.parametrize(("fault", "words"), [(Fault.NODE, "df -h"), (Fault.UNKNOWN, "install it")])
def test_the_advice_for_one_users_failures_follows_their_reason(fault, words):
    (found,) = confirmed(by_turns(["ann"], ["n1"], ["n2"], fault=fault))
    assert (found.kind, words in found.advice) == ("bad-match", True)
