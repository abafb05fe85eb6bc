"""The blame alone, on made-up outcomes."""

import pytest

from benchmarks.blame import simulate
from healer.analysis.contrast import Contrast
from healer.detect import bad_match
from healer.model.ad import Ad
from healer.model.findings import Finding
from healer.model.outcomes import End, Fault, Outcome
from healer.model.snapshot import Queue, Snapshot
from healer.parties.proofs import Proof
from healer.parties.suspects import Suspects

MISSING = {"end": End.FAILED, "hold": 6, "ran": False, "program": 9}


def attempt(proc, node, started, end=End.WELL, work=1, **more):
    lived = 60 if end is End.WELL else 1
    return Outcome(
        "ap", work, proc, 1, node, f"user{work}", work, started, started + lived, end, **more
    )


def proofs(outcomes):
    contrast = Contrast(outcomes)
    found = Suspects.among(contrast, {"bad": 0, "good": 0}).blames(contrast)
    return {each.subject.name: each.proof for each in found if each.is_proven and not each.over}


def test_a_node_that_fails_what_others_run_meanwhile():
    turns = [("bad", End.FAILED), ("good", End.WELL)] * 6
    outcomes = [attempt(n, node, 20 * n, end) for n, (node, end) in enumerate(turns)]
    assert proofs(outcomes) == {"bad": Proof.CONTRAST}


def test_one_job_that_is_retried_for_ever_blames_nobody():
    retries = [attempt(0, "bad", 20 * n, End.FAILED)._replace(number=n) for n in range(50)]
    assert proofs([*retries, *(attempt(n, "good", 20 * n + 5) for n in range(1, 50))]) == {}


def test_a_node_that_fails_only_gpu_jobs():
    outcomes = [attempt(n, "bad", 7 * n, work=2) for n in range(40)]
    for n in range(0, 16, 2):
        outcomes.append(attempt(n, "bad", 20 * n, End.FAILED, needs="GPU"))
        outcomes.append(attempt(n + 1, "good", 20 * n + 20, needs="GPU"))
    assert proofs(outcomes) == {"bad": Proof.CONTRAST}


def test_an_input_that_fills_every_disk_blames_no_node():
    full = {"end": End.FAILED, "fault": Fault.NODE, "hold": 13}
    here = [attempt(n, "bad", 5 * n, **full) for n in range(8)]
    assert proofs(here) == {"bad": Proof.REASON}
    assert proofs([*here, attempt(9, "good", 12, **full)]) == {}


@pytest.mark.parametrize(("elsewhere", "blamed"), [(-30, {}), (20, {"bad": Proof.CONTRAST})])
def test_a_program_that_is_missing_here_or_was_deleted(elsewhere, blamed):
    outcomes = [attempt(n, "bad", 5 * n, **MISSING) for n in range(8)]
    assert proofs([*outcomes, attempt(0, "good", elsewhere, work=2, program=9)]) == blamed


@pytest.mark.parametrize(
    ("elsewhere", "blamed"),
    [
        ([(0, {}), (-1, {})], {"bad": Proof.CONTRAST}),
        ([(0, {})], {}),
        ([(-6, {}), (-6, {})], {}),  # it was deleted once these had started
        ([(0, {}), (0, {}), (-20, {})], {}),  # some job always starts just before a deletion
        ([(0, {}), (0, {}), (9, MISSING)], {}),
        ([(0, {"work": 2}), (0, {"work": 2})], {}),
        ([(20, {}), (20, {})], {}),  # its owner has put it there since
    ],
)
def test_a_node_that_eats_a_whole_batch_in_two_seconds(elsewhere, blamed):
    outcomes = [attempt(n, "bad", n // 15, **MISSING) for n in range(30)]
    for n, (started, more) in enumerate(elsewhere):
        outcomes.append(attempt(30 + n, "good", started, **{"program": 9, **more}))
    assert proofs(outcomes) == blamed


@pytest.mark.parametrize(("of_the_other", "rests_on_it"), [(5, False), (4, True)])
def test_a_hung_schedd_keeps_no_node_open_that_others_convict(of_the_other, rests_on_it):
    full = {"end": End.FAILED, "fault": Fault.NODE, "hold": 13}
    outcomes = [attempt(n, "bad", 5 * n, **full) for n in range(1, 9)]
    outcomes[of_the_other:] = [each._replace(schedd="hung") for each in outcomes[of_the_other:]]
    snapshot = Snapshot(
        60,
        slots=(Ad(Name="slot1@bad", Machine="bad"),),
        queues={"ap": Queue(0, 0, 8, 60)},
        outcomes=tuple(outcomes),
    )
    [finding] = [each for each in bad_match.detect(snapshot) if isinstance(each, Finding)]
    assert (finding.lead, "schedd:hung" in finding.sources) == (False, rests_on_it)


def test_a_small_untidy_pool():
    result = simulate(nodes=40, days=0.7, seed=1, own_share=0.3, bad=4)
    assert (result.wrongly_blamed, len(result.found_after)) == ([], 4)


@pytest.mark.parametrize(("program", "blamed"), [(9, {}), (5, {"bad": Proof.CONTRAST})])
def test_a_missing_program_is_back_only_when_that_program_runs(program, blamed):
    outcomes = [attempt(n, "bad", 5 * n, **MISSING) for n in range(8)]
    outcomes += [attempt(n, "bad", 50 + n, work=3, program=program) for n in range(2)]
    outcomes = [each._replace(user="ann") for each in outcomes]
    assert proofs([*outcomes, attempt(0, "good", 20, work=2, program=9)]) == blamed
