"""Things that healer once said, and that were not so."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from healer.act import ACTIONS
from healer.decide import incidents
from healer.decide.choice import Case
from healer.detect.cores import account
from healer.model.ad import Ad
from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Finding, Kind, Party, Severity, Unread
from healer.model.history import Attempt, History, Hold, Incident, Progress
from healer.model.passes import Level
from healer.model.probes import Failure
from healer.model.report import Notice, Report
from healer.model.scope import Victim
from healer.model.situation import Host, Situation
from healer.model.snapshot import Snapshot
from healer.present import commands, glossary, html, text, week
from healer.present.live import Board
from healer.present.notices import Message
from healer.present.summary import summarise
from healer.store import passes
from healer.store.folder import Folder

NOW = 1_800_000_000
NODE = Party("startd", "n1", Ad(Name="slot1@n1", Machine="n1"))
BAD = Finding(Kind.BLACK_HOLE, "jobs-fail", NODE, NOW - 60, "Jobs fail.", "Look.", ())


def with_step(action, outcome, reason, **more):
    decision = Decision(BAD, "p", action, NODE, outcome, reason)
    return Report(NOW, findings=(BAD,), decisions=(decision,), **more)


def in_my_folder(said):
    return commands.completed(said, {"--state-dir": "/mine"})


@pytest.mark.parametrize("render", [text.render, html.render])
@pytest.mark.parametrize(
    "step", [(Outcome.ACTED, Reason.SENT), (Outcome.NONE, Reason.NOTIFIED)], ids=["now", "earlier"]
)
def test_without_a_receiver_nobody_is_said_to_be_told(render, step):
    unheard = with_step("notify", *step, has_receivers=False)
    assert "Nobody was notified" in " ".join(render(unheard).split())
    assert "Nobody was notified" not in render(replace(unheard, has_receivers=True))


def test_a_test_job_is_green_only_if_it_passed():
    def lanes(passed):
        test = ("a", NOW - 9, "i1", "p", "canary", NODE, "n1", 45, Progress.WORKED, NOW - 5)
        attempts = (Attempt(*test, test=True, passed=passed),)
        history = History({BAD.key: Incident("i1", BAD, NOW - 60)}, attempts)
        page = html.render(Report(NOW, findings=(BAD,), history=history))
        assert "worked" not in page
        return [tone for tone in ("good", "bad") if f'class="lane {tone}"' in page]

    assert [lanes(True), lanes(False), lanes(None)] == [["good"], ["bad"], []]


@pytest.mark.parametrize(
    ("action", "silent_for", "result"),
    [
        ("forget-ad", 960, "cleared"),
        ("forget-ad", 10, "cleared"),
        ("restart", 960, "cleared"),
        ("restart", 10, "healed"),
    ],
)
def test_what_comes_back_by_other_hands_is_not_healed(action, silent_for, result):
    incident = Incident("i1", BAD, NOW - 60, seen=NOW)
    sent = Attempt("a", NOW, "i1", "p", action, NODE, "n1", 300, Progress.WORKED, NOW + 5)

    def after(seconds, incident, hosts):
        history = History({BAD.key: incident}, (sent,))
        situation = Situation(NOW + seconds, history=history, hosts=hosts)
        (changed,) = incidents.changes([], situation, ACTIONS)
        return changed

    silent = after(silent_for, incident, {})
    assert silent.closed is None
    assert after(1000, silent, {"n1": Host((NODE,))}).result == result


def test_a_fault_that_is_only_fenced_off_or_has_grown_is_not_said_to_be_gone():
    narrow = replace(BAD, kind=Kind.BAD_MATCH)

    def results(found=(), holds=()):
        history = History({narrow.key: Incident("i1", narrow, NOW - 60, NOW - 5)}, holds=holds)
        situation = Situation(NOW, found, history, hosts={"n1": Host((NODE,))})
        changed = incidents.changes([Case(each, ()) for each in found], situation, ACTIONS)
        return [e.result for e in changed if e.id == "i1" and (e.closed or e.recovering)]

    assert results() == ["cleared"]
    assert results(found=(BAD,)) == ["superseded"]
    assert results(holds=(Hold("fence", NODE, "i1", NOW - 9, NOW + 99, "fence"),)) == []


def test_a_lead_does_not_take_the_place_of_no_verdict():
    down = (Unread("collector", Failure.TIMEOUT, "No answer."),)
    report = Report(NOW, findings=(replace(BAD, lead=True),), unread=down)
    assert "<h1>No verdict" in html.render(report)
    assert text.verdict(report).startswith("Unknown")


def test_a_schedd_that_is_down_comes_before_larger_losses():
    slots = (Party("slot", "s", Ad(Cpus=500)),)
    large = replace(BAD, affected=slots, severity=Severity.CRITICAL)
    dead = replace(large, kind=Kind.DAEMON_DOWN, subject=Party("schedd", "ap"), affected=())
    report = Report(NOW, findings=(large, dead))
    assert summarise(report, NOW, 60).headlines[0].subject == "ap"
    for said in (text.render(report), html.render(report)):
        assert said.index("daemon-down") < said.index("black-hole")


def test_a_node_that_goes_from_stuck_to_closed_is_lost_once(tmp_path):
    for second, (stuck, out) in enumerate(((8, 4), (4, 8), (0, 4))):
        passes.add_level(Folder(tmp_path), Level(NOW + second, NOW + 60, stuck, out, 16))
    assert week.chart(passes.week(tmp_path), [], NOW + 60).most == 12
    assert week.chart([Level(NOW, NOW + 60, 8, 8, 12)], [], NOW + 60).most == 12  # stored earlier


def test_cores_that_only_fail_jobs_are_stuck_though_they_look_busy():
    def cores(ago, **more):
        shape = {"PartitionableSlot": True, "Cpus": 0, "TotalSlotCpus": 4, "State": "Unclaimed"}
        slot = Ad(NODE.ad | shape | more)
        ended = (NOW - ago - 2 * (n // 3) for n in range(9))  # three at a time
        victims = tuple(Victim("ap", f"1.{n}", 1, "u", "n1", t - 2, t) for n, t in enumerate(ended))
        found = account(Snapshot(NOW, slots=(slot,)), [replace(BAD, victims=victims)])
        return found.working, found.stuck

    assert [cores(1), cores(600), cores(1, HealerQuarantine=True)] == [(1, 3), (4, 0), (4, 0)]


def test_a_healthy_week_shows_no_loss():
    page = Board(Report(NOW), 60).overview("", [Level(NOW - 600, NOW, 0, 0, 12)], [], [])
    assert "No core was lost" in page
    assert "1 core" not in page


def test_nobody_is_told_to_act_while_the_service_is_armed(tmp_path):
    report = with_step("quarantine", Outcome.WOULD_ACT, Reason.DRY_RUN)
    assert "run-once --apply" in text.render(report)
    assert "run-once" not in text.render(replace(report, service_acts=True))

    hold = (
        "import fcntl; f = open('acting.lock', 'w'); fcntl.lockf(f, 2); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=tmp_path, **pipes) as service:
        service.stdout.readline()
        assert passes.is_acting(tmp_path)
        service.communicate(os.linesep.encode())
    assert not passes.is_acting(tmp_path)


def test_commands_in_sentences_name_the_state_folder():
    found = replace(BAD, advice="Try `healer undo n1` first.")
    page = html.render(Report(NOW, findings=(found,)), in_my_folder)
    body = Message([Notice("opened", NOW, "i-1", found)], "pool", "cm", in_my_folder).body
    assert "<code>healer undo n1 --state-dir /mine</code>" in page
    assert "`healer undo n1 --state-dir /mine`" in body
    assert "`healer explain i-1 --state-dir /mine`" in body


def test_a_users_backticks_are_not_drawn_as_a_command():
    found = replace(BAD, summary="Held: run `condor_rm -all` now.")
    report = Report(NOW, findings=(replace(found, symptoms=(found,)),))
    for page in (html.render(report), Board(report, 60).overview("", [], [], [])):
        assert "<code>condor_rm" not in page


def test_every_kind_and_action_has_plain_words():
    assert all(glossary.meaning(kind, lead=False) for kind in Kind)
    assert all(glossary.deed(action) for action in ACTIONS)
