"""A reader who has not seen the manual learns what is wrong, and who must do what."""

from dataclasses import replace

from healer.cli import audit
from healer.cycle import examine
from healer.detect import jobs_held
from healer.model.ad import Ad
from healer.model.decisions import Decision, Outcome, Reason
from healer.model.fences import Fence
from healer.model.findings import Evidence, Finding, Kind, Note, Party
from healer.model.history import Attempt, History, Hold, Incident
from healer.model.repairs import Repair, Stage
from healer.model.report import Report
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.stories import Fate, Hit, Story, Telling
from healer.present import glossary, in_force, recap, stories, text
from healer.present.standing import Standing
from healer.store import wording
from tests.support.lines import saved

NOW = 1_800_000_000
NODE, ON_NODE = Party("startd", "n1"), Scope(nodes=("n1",))
BAD = Finding(Kind.BLACK_HOLE, "jobs-fail", NODE, NOW - 60, "Exit 9.", "Look.", (), scope=ON_NODE)
UNCLOSED = Decision(BAD, "p", "quarantine", NODE, Outcome.BLOCKED, Reason.POOL_SHARE)
OPEN = Story("i-1", Kind.BLACK_HOLE, "jobs-fail", "startd", "n1", "Exit 9.", "Look.")


def said(everything=False, **parts):
    return " ".join(text.render(Report(NOW, **parts), everything=everything).split())


def fenced(scope):
    fence = Fence("f-1", scope, NOW + 99, "why")
    return History(holds=(Hold("fence", NODE, "i-other", NOW, NOW + 99, "fence", fence=fence),))


def test_a_node_that_was_not_closed_is_said_to_be_safe_only_if_it_is():
    found = {"findings": (BAD,), "decisions": (UNCLOSED,)}
    assert "more jobs may fail" in said(**found)
    safe = said(**found, history=fenced(ON_NODE))
    assert "Now healer keeps all jobs off n1" in safe
    assert "did not close" not in safe
    assert "did not close" in said(everything=True, **found, history=fenced(ON_NODE))
    in_part = said(**found, history=fenced(replace(ON_NODE, users=("ann",))))
    assert "did not close" in in_part
    assert "keeps all jobs" not in in_part


def test_many_problems_come_in_plain_words_with_advice_and_one_word_on_notices():
    many = tuple(replace(BAD, subject=Party("startd", f"n{n}")) for n in range(9))
    told = (Decision(each, "p", "notify", NODE, Outcome.NONE, Reason.NOTIFIED) for each in many)
    report = said(findings=many, decisions=tuple(told), has_receivers=False)
    assert "n3, n4, n5 (+3 more): Jobs fail because of the node" in report
    assert (report.count("Advice Look."), report.count("Nobody was notified")) == (4, 1)


def test_evidence_does_not_repeat_itself_or_the_details():
    jobs = (Evidence("schedd:ap", f"job 1.{n} of u{n}@ap on n1: lost") for n in range(3))
    found = (replace(BAD, evidence=(Evidence("collector", "Exit 9"), *jobs)),)
    assert "Evidence schedd:ap: job 1.0 of u0@ap on n1: lost Advice" in said(findings=found)
    assert "job 1.1" in said(everything=True, findings=found)


def test_a_note_says_who_must_act():
    wait = Note("fair-share", Party("job", "1.0"), "Job 1.0 on ap waits because of others.")
    reason = (
        "Transfer output files failure at execution point slot1@n1.example.org while sending files "
        "to access point ap. Details: 1 total failures: first failure: reading from file out"
    )
    group = Ad(ScheddName="ap", User="ann", JobCount=2, ClusterId=3, ProcId=2, HoldReason=reason)
    (held,) = jobs_held.detect(Snapshot(0, holds=(Ad(group, HoldReasonCode=12),)))
    assert said(notes=(wait,)).endswith("[fair-share] What to do: nothing.")
    report = said(notes=(wait, held))
    assert report.index("jobs' owners") < report.index("3.2") < report.index("need no action")
    assert "Transfer output files failure: reading from file out" in report
    assert "`healer explain 3.2 --schedd ap`" in report


def test_a_users_own_failure_has_its_advice_in_a_row_of_its_own(tmp_path):
    log = "005 (7.000.000) 2026-12-25 10:00:00 Job terminated.\n"
    log += "\t(1) Normal termination (return value 1)\n...\n"
    report = text.render(examine(saved(tmp_path, events=log), ()))
    assert "\n    Advice   Read its standard error" in report
    assert "task-failing" not in report


def test_what_is_over_is_told_in_the_past_tense():
    for kind in set(Kind) - {Kind.JOBS_HELD}:
        assert glossary.meaning_then(kind, lead=False) != glossary.meaning(kind, lead=False)
    over = OPEN._replace(closed=NOW, result="cleared")
    assert stories.heading(over).startswith("n1: Jobs failed")
    assert "nothing" in recap.what_to_do([over])
    assert "follow the advice" in recap.what_to_do([over, OPEN])
    assert "  Advice   Look." in recap.still_open([over, OPEN])
    left = Telling(over, fates={"ann": {Fate.HELD: 2}})
    assert "tell the owners" in recap.what_to_do([over], [left])
    ending = " ".join(stories.whole_ending(left))
    assert "release 2 held jobs" in ending
    assert "No action" not in ending


def test_one_nodes_incidents_are_listed_together_under_the_open_cause():
    held = OPEN._replace(id="i-2", kind=Kind.JOBS_HELD, jobs=9)
    earlier = OPEN._replace(id="i-3", kind=Kind.BAD_MATCH, closed=NOW, result="superseded")
    other = OPEN._replace(id="i-4", kind=Kind.AUTH_DENIED, closed=NOW)
    assert recap.together([other, earlier, held, OPEN]) == [[OPEN, held, earlier], [other]]


def test_a_failed_repair_needs_no_action_only_if_its_node_has_no_open_problem():
    failed = Repair("r-1", NODE, "repair", "", "reboot", Stage.FAILED, NOW, incident="i-1")
    history = History(repairs=(failed,))
    assert "no action is needed" in next(in_force.lines(history, NOW))
    history = replace(history, incidents={BAD.key: Incident("i-2", BAD, NOW)})
    assert "no action is needed" not in next(in_force.lines(history, NOW))


def test_a_fence_is_a_note_only_if_no_problem_shows_it():
    note = Note("fenced", Party("fence", "f-1"), "Fence f-1 keeps all jobs off n1.")
    (hold,) = fenced(ON_NODE).holds
    history = History(holds=(replace(hold, id="f-1", incident=History().incident_id(BAD)),))
    assert "Fence f-1" in said(notes=(note,), history=history)
    report = said(notes=(note,), findings=(BAD,), history=history)
    assert "keeps all jobs off n1" in report
    assert "Fence f-1" not in report


def test_what_healer_did_in_any_of_a_nodes_incidents_is_told():
    over = OPEN._replace(closed=NOW, result="cleared", held_back="pool-share")
    lines = recap.trouble_lines(Telling(over), [over._replace(did="fence")], History(), NOW)
    (action,) = (line for line in lines if "Action" in line)
    assert "keep the failing jobs away" in action


def test_a_test_job_gets_no_credit_for_a_fix():
    repair = Attempt("a-1", NOW, "i-1", "p", "repair", NODE, "", 60, worked=NOW)
    made = [repair, replace(repair, action="canary", test=True)]
    assert wording.cure(Incident("i-1", BAD, NOW), made)["action"] == "repair"
    over = OPEN._replace(closed=NOW, result="healed", cure="canary")
    assert "healer fixed it" not in stories.ending(Telling(over))


def test_only_releases_that_were_sent_get_credit():
    class Db:
        def hits(self, *_):
            return [Hit("i-1", "ap", 1, 0, "ann", "n1", 1, 0, 0, "", Fate.FINISHED)]

    def record(event, *jobs):
        told = {"event": event, "incident": "i-1", "target": {"name": "ap"}}
        return told | {"attempt": {"jobs": jobs}}

    records = [record("intent", "2.0"), record("withdrawn")]
    records += [record("intent", "1.0", "1.1"), record("sent")]
    (line,) = audit._released(records, Db())
    assert "2 held jobs" in line
    assert "1 of them succeeded" in line


def test_jobs_that_were_released_do_not_make_their_node_seem_fixed():
    saved = OPEN._replace(id="i-2", kind=Kind.JOBS_HELD, closed=NOW, result="healed")
    wider = [OPEN._replace(subject="many nodes")]
    telling = Telling(saved, fates={"ann": {Fate.HELD: 2}}, still_open=wider)
    fault, jobs = stories.whole_ending(telling)
    assert f"n1 still has a problem, as incident {OPEN.id}" in fault
    assert jobs.startswith("When that is fixed, ask the owners to release 2 held jobs")


def test_a_fault_whose_fence_has_stopped_the_failures_is_still_told_with_its_advice():
    history = replace(fenced(ON_NODE), incidents={BAD.key: Incident("i-other", BAD, 0, NOW - 600)})
    report = said(history=history)
    assert "Last seen 10m ago: Exit 9. Now healer keeps all jobs off n1" in report
    assert report.endswith(text.FOLLOW_THE_ADVICE)
    assert "Last seen" not in said(history=history, findings=(BAD,))


def test_the_advice_waits_while_the_problem_may_be_over():
    incident = Incident("i-other", BAD, 0, NOW - 600, missed=True)
    unsure = Standing.of(incident, History(), NOW)
    assert unsure.advice() == "If it is still there: Look."
    assert unsure.is_due
    (hold,) = fenced(ON_NODE).holds
    assert Standing.of(incident, History(holds=(hold,)), NOW).advice() == "Look."
    half_tested = Standing.of(incident, History(holds=(replace(hold, passed=1),)), NOW)
    assert half_tested.advice() == "Only if the next test fails: Look."
    assert not half_tested.is_due
