"""The set-based match against the ClassAd library's own, pair by pair."""

import random
import time

import pytest
from classad2 import ClassAd

from healer.condor import language
from healer.condor.jobs import match_shapes
from healer.matching import demand_of
from healer.matching.ads import truth
from healer.matching.bits import Values, bits
from healer.matching.blame import failing
from healer.matching.matcher import Matcher
from healer.matching.slot import reduce_slot
from healer.model import attributes
from healer.model.snapshot import members

NUMBERS = ["0", "1", "2", "4", "-1", "2.0", "2.5", "4096"]
STRINGS = ['"a"', '"A"', '"b"', '""', '"x && (y"', r'"q\"?"', '"é"', '"É"']
ODD = ["true", "false", "undefined", "error", "{1, 2}", "[Cpus = 1]"]
NAMES = ["Cpus", "Disk", "Machine", "Owner", "Start", "Wanted", "Absent"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!=", "=?=", "=!="]


@pytest.fixture(autouse=True)
def _as_the_daemons_evaluate():
    language.load()


def literal(rng):
    return rng.choice(rng.choice([NUMBERS, NUMBERS, STRINGS, ODD]))


def operand(rng, names):
    name = rng.choice(["", "MY.", "TARGET.", "target."]) + rng.choice(names)
    forms = [name, name, name, name.upper(), literal(rng), f"{name} + 1", f"{name} ?: 2"]
    return rng.choice(
        [*forms, f"({name} ?: 0) * 2", f"[x = 1].x + {name}", f"{name} & 3", "'odd name'"]
    )


def expression(rng, names=NAMES, depth=3):
    def part():
        return expression(rng, names, depth - 1)

    if depth == 0 or rng.random() < 0.2:
        left, right = operand(rng, names), operand(rng, names)
        comparison = f"{left} {rng.choice(COMPARISONS)} {right}"
        return rng.choice([comparison] * 4 + [left, "true", f'member({left}, {{1, "a"}})'])
    forms = ["{} && {}", "{} || {}", "({}) || {}", "({}) && ({})", "({} || {})", "{} || {} || {}"]
    forms += ["!({})", "{} ? {} : {}", "ifThenElse({}, {}, {})", "({}) =!= false", "({}) == ({})"]
    return rng.choice(forms).format(part(), part(), part())


def ad(rng, requirements, starts):
    values = {
        "Cpus": rng.choice(NUMBERS),
        "Disk": str(rng.randrange(5000)),
        "Machine": rng.choice(STRINGS),
        "Owner": rng.choice(STRINGS),
        "'odd name'": literal(rng),
        "Wanted": rng.choice([literal(rng), "TARGET.Cpus * 2", "Disk > 2000"]),
        "Start": rng.choice(starts),
    }
    kept = {n: literal(rng) if rng.random() < 0.05 else v for n, v in values.items()}
    lines = [f"{name} = {text};" for name, text in kept.items() if rng.random() < 0.85]
    return ClassAd(f"[{''.join(lines)} Requirements = {rng.choice(requirements)}]")


def ads(rng, count):
    starts = ["true", *(expression(rng, [n for n in NAMES if n != "Start"], 2) for _ in range(3))]
    requirements = ["true", "Start", "Start && Cpus > 0", *(expression(rng) for _ in range(3))]
    return [ad(rng, requirements, starts) for _ in range(count)]


@pytest.mark.parametrize("seed", range(8))
def test_fits_agrees_with_symmetric_match_and_the_blamed_clause_is_not_true(seed):
    rng = random.Random(seed)
    matches = refusals = 0
    for _ in range(12):
        slots, jobs = ads(rng, rng.choice([1, 5, 150])), ads(rng, 12)
        matcher = Matcher(dict(enumerate(slots)))
        for job in jobs:
            expected = [i for i, slot in enumerate(slots) if job.symmetricMatch(slot)]
            fit = matcher.fit(job)
            assert (list(members(fit.slots)), fit.unknown) == (expected, ""), job
            matches += len(expected)
            for index, slot in enumerate(slots[:8]):
                pair, clauses = failing(job, slot)
                assert bool(clauses) != (index in expected), (job, slot)
                assert not any(truth(pair.value(c.text, c.side)) for c in clauses), (job, slot)
                refusals += bool(clauses)
    assert matches > 100
    assert refusals > 100


def fit(job, *slots, **options):
    return Matcher(dict(enumerate(map(ClassAd, slots))), **options).fit(ClassAd(job))


def test_the_negotiators_requirements_replace_the_slots():
    slots = [f"[Requirements = {a}; NegotiatorRequirements = {b}]" for a, b in ((1, 0), (0, 1))]
    assert fit("[Requirements = true]", *slots).slots == 0b10


def test_a_consumption_policy_replaces_the_requests():
    def slot(cpus, memory):
        return f"""[PartitionableSlot = true; MachineResources = "Cpus Memory Swap";
            Cpus = {cpus}; Memory = {memory}; Requirements = true;
            ConsumptionCpus = quantize(TARGET.RequestCpus, {{2}}); ConsumptionMemory = 512]"""

    job = "[RequestCpus = 1; RequestMemory = 9000; Requirements = TARGET.Memory >= RequestMemory]"
    slots = [slot(1, 1024), slot(2, 1024), slot(2, 256)]
    assert fit(job, *slots).slots == 0b010
    blamed = [[clause.text for clause in failing(ClassAd(job), ClassAd(s))[1]] for s in slots]
    assert blamed == [["MY.ConsumptionCpus <= MY.Cpus"], [], ["MY.ConsumptionMemory <= MY.Memory"]]


def test_what_only_the_negotiator_knows_is_unknown_unless_something_else_decides():
    by_priority = "[Cpus = 1; Start = SubmitterUserPrio < 100; Requirements = Start]"
    assert "SubmitterUserPrio" in fit("[Requirements = true]", by_priority).unknown
    assert fit("[Requirements = TARGET.Cpus > 1]", by_priority) == (0, "", False, 0)
    plain = "[Cpus = 1; Start = true; Requirements = Start]"
    assert fit("[Requirements = true]", by_priority, plain) == (0b10, "", False, 0)


def test_a_match_that_reads_the_clock_says_so():
    assert fit("[Requirements = Late; Late = time() > 5]", "[Requirements = true]").timed


@pytest.mark.parametrize(
    "hidden",
    [
        'userMap("groups", TARGET.Owner)',
        "userHome(TARGET.Owner)",
        "ResourcesInUseByUser(TARGET.User)",
        "aSitesOwnFunction()",
        "NegotiatorMatchExprSite",
    ],
)
def test_what_depends_on_a_daemons_own_files_is_left_to_the_negotiator(hidden):
    slots = (f'[Requirements = {hidden} =!= "physics"]', "[Requirements = false]")
    found = fit('[Requirements = true; Owner = "ann"]', *slots)
    assert (found.slots, found.maybe) == (0, 0b01)
    assert hidden.partition("(")[0] in found.unknown


@pytest.mark.parametrize(("other", "expected"), [("false", (0b10, 0)), ("true", (0, 0b01))])
def test_what_one_slot_hides_leaves_no_other_in_doubt(other, expected):
    """As when one node carries a fence, and all nodes have the same START."""
    slots = (f"[Requirements = MY.Off =!= true; Off = {off}]" for off in ('eval("x")', other))
    found = fit("[Requirements = true]", *slots)
    assert (found.slots, found.maybe) == expected


@pytest.mark.parametrize(
    "odd",
    [
        "Requirements = Start; Start = Requirements",
        "Requirements = Start && Start; Start = Requirements && Requirements",
        r'Requirements = Machine == "x"; Machine = "\377\376"',
        'Requirements = true; Disk = "much"',
        "Disk = 5",
        pytest.param(f"Disk = 5; Requirements = {'(' * 60}false{')' * 60}", id="deep"),
    ],
)
def test_one_odd_slot_costs_that_slot_alone(odd):
    job = "[Requirements = TARGET.Disk > 1]"
    assert fit(job, f"[{odd}]", "[Disk = 5; Requirements = true]").slots == 0b10
    assert failing(ClassAd(job), ClassAd(f"[{odd}]"))[1]


@pytest.mark.parametrize(
    ("start", "value"),
    [
        ("false", False),
        ("KeyboardIdle > 900", False),
        ("TARGET.Owner =?= 1 && KeyboardIdle > 900", False),
        ("TARGET.WantGPU =?= true", None),
        ("WantGPU =?= true || KeyboardIdle > 900", None),
        ("KeyboardIdle < 900", True),
    ],
)
def test_start_is_false_only_when_it_is_so_for_every_job(start, value):
    slot = ClassAd(f'[State = "Unclaimed"; KeyboardIdle = 5; Start = {start}]')
    assert reduce_slot(slot, attributes.SLOT).get("Start") is value


def test_a_start_of_its_own_on_every_slot_and_a_very_long_requirement():
    slots = [
        ClassAd(f"[Requirements = Start; Start = TARGET.N == {n}; N = {n}]") for n in range(600)
    ]
    for terms, expected in ((50, 1 << 7), (500, 0)):  # the library fails on some 400 terms
        wish = " || ".join(f"TARGET.N == {n}" for n in range(terms))
        job = ClassAd(f"[N = 7; Requirements = {wish}]")
        assert Matcher(dict(enumerate(slots))).fit(job).slots == expected


def test_jobs_that_match_alike_are_one_shape_with_the_latest_reason():
    def job(proc, more):
        return ClassAd(f'[ClusterId = 1; ProcId = {proc}; User = "u"; Requirements = true; {more}]')

    reason = 'LastRejMatchTime = 9; LastRejMatchReason = "why"'
    jobs = [job(0, "Tag = 1"), job(1, f"Tag = 1; {reason}"), job(2, "Tag = 2")]
    free = {1: ClassAd("[Requirements = TARGET.Tag == 1]")}
    shapes = match_shapes([demand_of("ap", job) for job in jobs], free, time.monotonic() + 600)
    assert [(s.job.job_id, s.count, s.fits) for s in shapes] == [("1.0", 2, 0b10), ("1.2", 1, 0)]
    assert shapes[0].job["LastRejMatchReason"] == "why"


def test_jobs_that_there_is_no_time_for_are_unknown():
    free = {0: ClassAd("[Requirements = true]")}
    demand = [demand_of("ap", ClassAd("[Requirements = true]"))] * 9
    shapes = match_shapes(demand, free, time.monotonic())
    assert [shape.count for shape in shapes] == [1, 1, 1, 1, 1, 4]  # the first can be named
    assert all(not shape.fits and "out of time" in shape.unknown for shape in shapes)


def test_the_lowest_value_among_some_slots():
    rng = random.Random(1)
    numbers = [rng.randrange(1, 400) for _ in range(600)]
    values = Values((number, [index]) for index, number in enumerate(numbers))
    for _ in range(100):
        chosen = rng.sample(range(600), rng.choice([1, 2, 30]))
        assert values.lowest(bits(chosen)) == min(numbers[index] for index in chosen)
    assert values.lowest(0) == 0
