"""Hold the facts of a drill against its targets. No pool, no clock."""

from collections.abc import Callable, Iterator, Sequence

from testbed.drill.facts import Facts, Statement, Truth
from testbed.table import Row

# The drill looks at a pool every two seconds, and the audit log gives whole seconds.
RESOLUTION = 3


def judge(played: Sequence[Facts]) -> dict[str, Row]:
    armed = [facts for facts in played if facts.with_healer]
    faults = [(facts, truth) for facts in armed for truth in facts.truths if truth.kind]
    curable = [(facts, truth) for facts, truth in faults if truth.curable]

    harm = [f"round {f.round}: {text.splitlines()[0]}" for f in armed for text in f.evictions]
    harm += [
        f"{_case(f, t)} lost {slot}" for f in armed for t in f.truths for slot in t.claims_lost
    ]
    unasked = [(f, said) for f in armed for said in _said(f, "detected") if not _fault(f, said)]
    false = [_quote(f, said) for f, said in unasked if not _on_faulty_host(f, said)]
    extra = [_quote(f, said) for f, said in unasked if _on_faulty_host(f, said)]
    unnamed = [_unnamed(f, t) for f, t in faults if not _named(f, t)]
    healed = [(f, said) for f in armed for said in _said(f, "healed")]
    boasts = [_quote(f, said) for f, said in healed if not _had_ended(f, said)]
    unstaged = [f"{_case(f, t)}: {t.error}" for f in played for t in f.truths if t.error]
    lookalikes = sum(not t.kind and not t.error for f in armed for t in f.truths)
    named = len(faults) - len(unnamed)

    return {
        "harm": Row(
            "Healthy jobs evicted, or legitimate claims released",
            "0",
            f"{len(harm)} ({sum(facts.healthy_jobs for facts in armed)} healthy jobs ran)",
            not harm,
            harm,
        ),
        "false": Row(
            "Findings on look-alikes or a healthy pool",
            "0",
            f"{len(false)} ({lookalikes} look-alikes)",
            not false,
            false,
        ),
        "named": Row(
            "Faults confirmed with the right kind, cause and subject",
            "95% or more",
            f"{named} of {len(faults)} ({named / max(1, len(faults)):.1%})",
            bool(faults) and named >= 0.95 * len(faults),
            unnamed,
        ),
        "cured": _ended(
            "Curable faults ended with no person", [(f, t) for f, t in curable if not t.corrected]
        ),
        "corrected": _ended(
            "Faults ended once an admin had corrected the file",
            [(f, t) for f, t in curable if t.corrected],
        ),
        "boasts": Row(
            "Incidents called healed that were not",
            "0",
            f"{len(boasts)} of {len(healed)}",
            not boasts,
            boasts,
        ),
        "slot-time": _against_htcondor(
            played,
            "Slot time lost to orphaned claims",
            0.06,
            "core-s",
            lambda t: t.idle_core_seconds,
        ),
        "waiting": _against_htcondor(
            played,
            "Job waiting caused by faults that need no person",
            0.15,
            "s",
            lambda t: 0 if t.corrected else t.waited,
        ),
        "extra": Row("Further findings about a faulty host", "", str(len(extra)), None, extra),
        "unstaged": Row(
            "Injections that could not be played", "0", str(len(unstaged)), not unstaged, unstaged
        ),
    }


def totals(played: Sequence[Facts], cost: Callable[[Truth], float]) -> tuple[float, float]:
    """A cost with healer and without, over the injections that were staged in both."""
    staged = {(f.round, t.name, f.with_healer): t for f in played for t in f.truths if not t.error}
    both = {key[:2] for key in staged if (*key[:2], not key[2]) in staged}
    return (
        sum(cost(staged[*key, True]) for key in both),
        sum(cost(staged[*key, False]) for key in both),
    )


def _ended(measure: str, faults: Sequence[tuple[Facts, Truth]]) -> Row:
    """With no such fault in the schedule, the target is neither met nor missed."""
    unended = [_case(f, t) for f, t in faults if t.ended is None or t.ended > t.until]
    result = f"{len(faults) - len(unended)} of {len(faults)}"
    return Row(measure, "all", result, not unended if faults else None, unended)


def _against_htcondor(
    played: Sequence[Facts], measure: str, target: float, unit: str, cost: Callable[[Truth], float]
) -> Row:
    ours, alone = totals(played, cost)
    ratio = f"{ours / alone:.3f}x" if alone else "not measured"
    return Row(
        f"{measure}, against HTCondor alone",
        f"{target}x or less",
        f"{ratio} ({ours:.0f} against {alone:.0f} {unit})",
        alone > 0 and ours <= target * alone,
    )


def _said(facts: Facts, event: str) -> Iterator[Statement]:
    return (said for said in facts.statements if said.event == event)


def _fault(facts: Facts, said: Statement) -> Truth | None:
    """The injected fault that a statement names rightly."""
    for truth in facts.truths:
        if (truth.kind, truth.subject) == (said.kind, said.host) and _has_begun(truth, said):
            return truth
    return None


def _on_faulty_host(facts: Facts, said: Statement) -> bool:
    """Shared hosts do not count, so that a doubtful finding is a false one."""
    return any(
        (truth.kind or truth.error) and said.host in truth.hosts and _has_begun(truth, said)
        for truth in facts.truths
    )


def _has_begun(truth: Truth, said: Statement) -> bool:
    return said.time >= int(truth.began)


def _named(facts: Facts, truth: Truth) -> bool:
    in_time = (said for said in _said(facts, "detected") if said.time <= truth.until)
    exact = (said for said in in_time if said.confirmed and said.cause == truth.cause)
    return any(_fault(facts, said) is truth for said in exact)


def _had_ended(facts: Facts, said: Statement) -> bool:
    """A cure under another kind's name is still judged by the fault on that host."""
    on_host = (truth for truth in facts.truths if truth.kind and said.host in truth.hosts)
    truth = _fault(facts, said) or next(on_host, None)
    return bool(truth and truth.ended and truth.ended <= said.time + RESOLUTION)


def _case(facts: Facts, truth: Truth) -> str:
    return f"round {facts.round}: {truth.name}"


def _unnamed(facts: Facts, truth: Truth) -> str:
    near = [said for said in _said(facts, "detected") if _fault(facts, said) is truth]
    words = [said.cause + ("" if said.confirmed else ", a lead") for said in near]
    return _case(facts, truth) + (f" (called {'; '.join(words)})" if near else "")


def _quote(facts: Facts, said: Statement) -> str:
    there = ", ".join(truth.name for truth in facts.truths if said.host in truth.hosts)
    there = there or "among " + ", ".join(truth.name for truth in facts.truths)
    return f"round {facts.round}: {said.kind} on {said.host} ({there})"
