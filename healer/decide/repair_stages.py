"""The repair cycle's state machine, from the moment that a repair has been sent.

    queued ─► emptying ─► repairing ─► testing ─► done
                 ▲           │  ▲          │
                 └─ not run ─┤  └ not-back └────► failed

The ladder, or a rollout, starts a repair. Each later step follows from what is seen now, and the
node's own record says whether a repair ran. So a crash of healer at any point repeats nothing.
"""

from dataclasses import dataclass, replace

from healer.model.ad import Ad
from healer.model.decisions import Move
from healer.model.findings import Finding, Kind
from healer.model.history import Hold
from healer.model.outcomes import End, Outcome
from healer.model.repairs import RUN, Repair, Stage
from healer.model.words import DAY, some, span

_TO_START = 30  # seconds, after which a repair that the node has not recorded never reached it
_MOST_SENDS = 3
_CHECKED_AGAIN = 60  # a check that still fails this long after the repair has the last word
_GIVEN_UP = 7 * DAY


@dataclass(frozen=True)
class Seen:
    """One node in this pass."""

    now: float
    hold: Hold | None  # the repair's, even if it has ended
    slot: Ad  # its first, by the collector; empty if it has none, or has fallen silent
    closed: bool  # the startd itself shows the quarantine
    state: Ad  # the node's own record of its last repair and checks; empty if it was not read
    test: Outcome | None = None  # the last test job since the repair

    @property
    def is_held(self) -> bool:
        return self.hold is not None and self.hold.released is None


def checks_in(ad: Ad, attribute: str = "HealerChecksFailed") -> tuple[str, ...]:
    return tuple(ad.text(attribute).replace(",", " ").split())


def is_of_a_check(finding: Finding) -> bool:
    return finding.kind is Kind.OUT_OF_SERVICE and finding.cause.startswith("check-")


def checks_behind(finding: Finding, state: Ad) -> tuple[str, ...]:
    """The checks that led to this finding, and that fail by the node's own record."""
    failing = checks_in(state) if is_of_a_check(finding) else ()
    return tuple(
        name
        for name in failing
        if finding.cause in ("check-site", f"check-{name.partition('_')[0]}")
    )


def unconfirmed(move: Move, state: Ad) -> str:
    """Anybody with WRITE can put a failed check into a slot's ad, and nobody into this record."""
    forged = set(checks_in(move.target.ad)) - set(checks_in(state))
    if forged or (is_of_a_check(move.finding) and not checks_behind(move.finding, state)):
        return "the node's own record of its checks does not show the failure that its ad showed"
    return ""


def advanced(repair: Repair, seen: Seen) -> Repair:
    """For a repair at the stage repairing, not-back or testing."""
    if seen.hold and seen.hold.by_person:
        return repair.at(Stage.DROPPED, seen.now, "a person has opened the node")
    if repair.stage is Stage.TESTING:
        return _tested(repair, seen)
    is_new = seen.state.text("run") not in ("", repair.last_run)
    if repair.action != RUN and is_new and seen.state.text("name") == repair.name:
        repair = replace(repair, output=seen.state.text("output"))
        return _as_recorded(repair, seen)
    if repair.action == RUN:
        return _after_command(repair, seen)
    if _has_restarted(repair, seen):  # and its disk had no room for a record
        return _when_back(repair, seen)
    if seen.state and seen.slot and seen.now > repair.sent + _TO_START:
        return not_run(repair, seen.now, "the command did not reach the node")
    return _in_time(repair, seen, "the node does not say how it went")


def not_run(repair: Repair, now: float, why: str) -> Repair:
    stage = Stage.EMPTYING if repair.sends < _MOST_SENDS else Stage.FAILED
    return replace(repair, sent=0).at(stage, now, why)


def command_ended(repair: Repair, status: int | None, output: str, now: float) -> Repair:
    """A `run` command. One that closed no node is over with that."""
    repair = replace(repair, output=output, ended=now)
    if status == 0:
        return repair if repair.hold else repair.at(Stage.DONE, now)
    how = {None: "it was interrupted", 124: f"it did not end within {span(repair.timeout)}"}
    return repair.at(Stage.FAILED, now, how.get(status, f"it ended with status {status}"))


def _as_recorded(repair: Repair, seen: Seen) -> Repair:
    state, restarts = seen.state.text("state"), seen.state.text("restarts") == "yes"
    if state == "refused":
        return not_run(repair, seen.now, "the node found a job running, and did nothing")
    if state == "failed":
        return repair.at(Stage.FAILED, seen.now, "the repair reported a failure")
    if state == "nothing" and not repair.rollout:
        return repair.at(Stage.FAILED, seen.now, "it found nothing to do")
    if _has_restarted(repair, seen) or state == "nothing" or (state == "done" and not restarts):
        return _when_back(repair, seen)
    return _in_time(repair, seen, "it has not restarted yet" if state == "done" else "")


def _after_command(repair: Repair, seen: Seen) -> Repair:
    """A command that orders a reboot ends before the reboot begins, so the node stays closed."""
    if not repair.ended:
        return repair
    if _has_restarted(repair, seen) or seen.now >= repair.ended + repair.wait:
        return _when_back(repair, seen)
    return repair.at(repair.stage, seen.now, "it has ended, and the node may still restart")


def _has_restarted(repair: Repair, seen: Seen) -> bool:
    return bool(seen.slot) and seen.slot.count("DaemonStartTime") != repair.startd_started


def _when_back(repair: Repair, seen: Seen) -> Repair:
    if seen.slot and (seen.closed or not seen.is_held):
        return replace(repair, ended=seen.now).at(Stage.TESTING, seen.now)
    return _in_time(repair, seen, "its startd does not show yet that it is closed")


def _in_time(repair: Repair, seen: Seen, text: str) -> Repair:
    now, allowed = seen.now, repair.timeout
    if repair.action == RUN:  # its `timeout` is for the command alone
        allowed = repair.ended - repair.sent + repair.wait + 900
    if now <= repair.sent + allowed:
        return repair.at(repair.stage, now, text)
    never_left = seen.state and seen.slot and not _has_restarted(repair, seen)
    if never_left and repair.stage is Stage.REPAIRING:
        return repair.at(
            Stage.FAILED, now, f"{text or 'it is still running'} after {span(allowed)}"
        )
    if now > repair.sent + _GIVEN_UP:
        return repair.at(Stage.FAILED, now, "the node has not come back in a week")
    return repair.at(Stage.NOT_BACK, now, f"it had {span(allowed)}")


def _tested(repair: Repair, seen: Seen) -> Repair:
    hold, now = seen.hold, seen.now
    if hold and hold.repaired >= repair.sent:
        return _on_trial(repair, hold, now)
    if hold and hold.probation and seen.is_held:
        return repair  # its trial has yet to begin
    failure, awaited = _checks(repair, seen)
    if repair.rollout and hold and hold.admits:
        if seen.test is None:
            awaited = awaited or "no test job has run there"
        elif seen.test.end is not End.WELL:
            failure = f"a test job failed ({seen.test.reason})"
    if failure or (awaited and now > repair.ended + repair.wait):
        return repair.at(Stage.FAILED, now, failure or awaited)
    if awaited:
        return repair.at(Stage.TESTING, now, awaited)
    excused = checks_in(seen.state)
    checks = f"its checks pass, except {some(excused)}" if excused else "its checks pass"
    passed = [checks] * ("HealerChecksTime" in seen.state)
    passed += ["a test job has passed"] * bool(seen.test)
    return repair.at(Stage.DONE, now, " and ".join(passed) or "there was nothing to test it with")


def _on_trial(repair: Repair, hold: Hold, now: float) -> Repair:
    """The quarantine's own trial tests it, with the kind of job that failed."""
    if hold.relapses > repair.relapses:
        return repair.at(Stage.FAILED, now, "a job has failed there again")
    if hold.released is None:
        return repair
    untested = "its quarantine ended before jobs had tested it"
    return repair.at(Stage.DONE, now, untested if hold.probation else "it has passed its trial")


def _checks(repair: Repair, seen: Seen) -> tuple[str, str]:
    """What has failed, and what is still to be seen."""
    state = seen.state
    if repair.action == RUN or "HealerChecksTime" not in state:
        return "", "the node does not answer" * (repair.action != RUN and not state)
    written = state.text("HealerChecksTime")
    age = (int(written) if written.isdigit() else 0) - seen.slot.skew - repair.ended
    # A policy's repair is for its own checks. A person's order is for the whole node.
    excused = set() if repair.rollout else set(repair.failed_before) - set(repair.checks)
    bad = set(checks_in(state)) - excused
    bad |= set(checks_in(state, "HealerChecksUnknown")) & set(repair.checks)
    if not bad:
        is_fresh = age >= 0 or repair.checks  # those failed before, so this result is a new one
        return "", "" if is_fresh else "its checks have not run again"
    text = f"the check {some(sorted(bad))} does not pass"
    return text * (age >= _CHECKED_AGAIN), text
