"""What healer has in force in the pool: quarantines, fences and repairs, each in a sentence."""

from collections.abc import Iterable, Iterator
from shlex import quote

from healer.model import repairs
from healer.model.history import History, Hold
from healer.model.words import span

_UNTIL_A_TEST_PASSES = "except for a test now and then. It ends when two such tests succeed"
_OVER = "That incident has ended since, so no action is needed."


def lines(history: History, now: float) -> Iterator[str]:
    for hold in history.standing:
        if hold.fence:
            yield f"{_fence(hold, now)} To end it sooner: `healer undo {hold.id}`"
        else:
            yield _hold(hold, now)
    said = repairs.status_lines(history.repairs, history.rollouts, now)
    yield from dict.fromkeys(_with_outcome(said, history, now))


def _with_outcome(said: Iterable[str], history: History, now: float) -> Iterator[str]:
    """A repair that failed is listed for a day, which may be long after its node has recovered."""
    ids = {each.id for each in history.incidents.values()}
    troubled = {each.finding.subject.machine for each in history.incidents.values()}
    troubled |= {hold.target.machine for hold in history.standing}
    past = {
        repairs.describe(each, now)
        for each in history.repairs
        if each.is_over and each.incident and each.incident not in ids
        if each.node.machine not in troubled
    }
    return (line + f" {_OVER}" * (line in past) for line in said)


def nodes_of(hold: Hold) -> tuple[str, ...]:
    """Those that a fence names."""
    return hold.fence.scope.nodes if hold.fence else ()


def on_node(history: History, node: str, now: float) -> Iterator[str]:
    """Beside its quarantine, which is part of a node's state."""
    yield from (_fence(hold, now) for hold in history.fences if node in nodes_of(hold))
    own = [repair for repair in history.repairs if repair.node.name == node]
    yield from _with_outcome(repairs.status_lines(own, (), now), history, now)


def of_incident(history: History, incident: str, now: float) -> Iterator[str]:
    is_open = any(each.id == incident for each in history.incidents.values())
    its_repairs = (repair for repair in history.repairs if repair.incident == incident)
    own = History(
        incidents=history.incidents,
        holds=tuple(hold for hold in history.standing if hold.incident == incident),
        repairs=tuple(repair for repair in its_repairs if is_open or not repair.is_over),
    )
    return lines(own, now)


def _hold(hold: Hold, now: float) -> str:
    name = hold.target.name
    if hold.owed:
        return f"{name} is switched off for a restart. healer will switch it on again."
    state = "is on trial: it starts one job at a time" if hold.admitted else "is closed to new jobs"
    return f"{name} {state} ({_terms(hold, now)}).{what_follows(hold)} {to_open(name)}"


def to_open(node: str) -> str:
    return f"You need not open it yourself. To open it sooner: `healer undo {quote(node)}`"


def what_follows(hold: Hold) -> str:
    """Follows the sentence that says for how long a node is closed."""
    is_tested = hold.probation and not (hold.admitted or hold.ordered_by)
    return " Then healer tests it, one job at a time, before it opens it." * bool(is_tested)


def _fence(hold: Hold, now: float) -> str:
    assert hold.fence
    until = _terms(hold, now) if hold.ordered_by else _UNTIL_A_TEST_PASSES
    trial = f" It lets job {hold.fence.trial.job} through, as a test." if hold.fence.trial else ""
    passed = " One has succeeded so far." * bool(hold.passed)
    return f"Fence {hold.id} keeps {hold.fence.in_words}, {until}.{passed}{trial}"


def _terms(hold: Hold, now: float) -> str:
    who = f", by {hold.ordered_by}: {hold.reason.rstrip('.')}" if hold.ordered_by else ""
    return (f"for another {span(hold.until - now)}" if hold.until > now else "about to end") + who
