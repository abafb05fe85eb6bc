"""An incident keeps its story. Made-up incidents; tests/outlets has those of a real pool."""

import json
import sqlite3
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from healer import cli
from healer.act.repair_cycle import record
from healer.cycle import Mode
from healer.errors import BadInput
from healer.model.findings import Party
from healer.model.history import Attempt, Hold, Progress
from healer.model.outcomes import End, Outcome
from healer.model.repairs import Repair, Stage
from healer.store import audit, audit_search, stories
from tests.store.past import REASON, Past, victims
from tests.store.test_formats import SAMPLES, restore


@pytest.fixture
def past(clock, fake):
    past = Past(fake.state)
    yield past
    past.store.close()


def asked(fake, *command):
    return json.loads(fake.person(*command, "--format", "json"))


def outcome(cluster, node, end=End.FAILED, reason=REASON, user="ann@ap", **more):
    now = time.time()
    return Outcome("ap", cluster, 0, 1, node, user, cluster, now, now, end, reason=reason, **more)


def test_every_job_and_user_is_kept_and_the_worst_hit_comes_first(clock, fake, past):
    hit = [victims("n1", f"user{n}@ap", n, count) for n, count in enumerate((2, 3, 40, 20, 10, 5))]
    incident = past.found("n1", hit[0] + hit[1])
    clock.tick(60)
    past.found("n1", [victim for own in hit[1:] for victim in own])
    clock.tick(540)
    past.close(incident)

    told = asked(fake, "explain", incident)
    assert [user["jobs"] for user in told["users"]] == [40, 20, 10, 5, 3, 2]
    assert {job["attempts"] for job in told["jobs"]} == {1}
    said = fake.person("explain", incident)
    assert "80 jobs of 6 users affected" in said
    assert "user2@ap, 40 jobs (40 not checked yet): 2.0-2.39 on ap" in said
    assert "00:10:00 UTC (10m)" in said
    assert "no longer sees the problem, but has not verified a fix" in said


def test_last_night_and_my_jobs_are_each_one_command(clock, fake, past):
    past.close(old := past.found("n1", victims("n1", "ann@ap", 1, 2)))
    clock.tick(3 * 86400)
    new = past.found("n2", victims("n2", "ann@ap", 2, 3) + victims("n2", "ann.b@ap", 3, 1))

    assert [each["incident"] for each in asked(fake, "explain")["incidents"]] == [new]
    assert "records only begin" in fake.person("explain", "--since", "7d")
    mine = asked(fake, "explain", "--user", "Ann")["incidents"]
    assert [(each["incident"], len(each["jobs"])) for each in mine] == [(new, 3), (old, 2)]
    assert "1 incident affected 3 jobs of ann@ap" in fake.person(
        "explain", "--user=ann", "--since=1d"
    )
    assert "No incident since 2030-01-01" in fake.person("explain", "--user", "an")


def test_a_job_that_the_pool_cannot_be_asked_about_is_answered_from_the_record(healer):
    past = Past(healer.state)
    incident = past.found("n1", victims("n1", "ann@ap", 7, 2))
    answer = healer.run("explain", "7.1", "--format", "json")
    assert (answer.code, answer.json["outlook"]) == (3, "unknown")
    assert [each["incident"] for each in answer.json["incidents"]] == [incident]
    assert (
        healer.run("explain", "7.1", "--schedd", "other", "--format=json").json["incidents"] == []
    )


def test_an_empty_folder_is_not_a_quiet_night(fake):
    for arguments in ([], ["--user", "ann"]):
        result = CliRunner().invoke(
            cli.healer, ["explain", *arguments, "--state-dir", str(fake.state)]
        )
        assert isinstance(result.exception, BadInput)
        assert "has no records yet" in str(result.exception)
    assert not fake.state.exists()


def test_jobs_that_fail_after_the_node_is_closed_count_unless_by_their_own_fault(clock, fake, past):
    incident = past.found("n1", victims("n1", "ann@ap", 1, 5))
    clock.tick(60)
    later = [outcome(2, "n1"), outcome(3, "n1", reason="exit code 7"), outcome(4, "n2")]
    past.found("n1", outcomes=[*later, outcome(5, "n1"), outcome(5, "n2")._replace(proc=1)])
    assert [job["job"] for job in asked(fake, "explain", incident)["jobs"]][5:] == ["2.0"]


def test_a_test_job_that_fails_is_recorded_as_failed_and_only_once(clock, fake, past):
    incident, tests = past.found("n1"), []
    for number, end in enumerate((End.FAILED, End.FAILED, End.WELL)):
        clock.tick(45)
        sent = (str(number), time.time(), incident, "p", "canary", Party("startd", "n1"), "n1", 45)
        past.store.save(Attempt(*sent, Progress.WORKED, time.time(), test=True))
        tests.append(outcome(number, "n1", end, tests="n1"))
        past.found("n1", outcomes=tests)
        past.found("n1", outcomes=tests)
    results = asked(fake, "audit", "--event", "tested")["records"]
    assert [record["passed"] for record in results] == [False, False, True]
    said = fake.person("explain", incident)
    assert "the test job failed: exit code 1 (2 times" in said
    assert "worked" not in said


def test_a_passed_trial_is_a_verified_fix_unless_a_later_test_fails(fake, past):
    states = []
    for node, later in (("n1", {}), ("n2", {"passed": False})):
        incident = past.found(node)
        past.record("amended", incident, text="it has passed its trial", verified=True)
        past.record("amended", incident, text="more", **later)
        past.close(incident)
        states.append(asked(fake, "explain", incident)["state"])
    assert states == ["fixed-and-verified", "no-longer-seen"]


def test_what_was_proven_stays_proven_when_its_evidence_grows_old(fake, past):
    incident = past.found("n1", summary="Perhaps.", lead=True)
    assert "not proven" in fake.person("explain", incident)
    past.found("n1", victims("n1", "ann@ap", 1, 5), summary="Five jobs failed.")
    past.found("n1", summary="Nothing has failed lately.", lead=True)
    past.close(incident)
    said = fake.person("explain", incident)
    assert ("Five jobs failed." in said, "not proven" in said) == (True, False)


def test_a_story_names_the_others_on_its_node_at_the_same_time(clock, fake, past):
    past.close(past.found("n1"))
    clock.tick(60)
    own, _, wider = past.found("n1"), past.found("n2"), past.found("n3", victims("n1", "u", 1, 1))
    assert asked(fake, "explain", own)["related"] == [wider]


def test_a_repair_shows_while_it_runs_and_its_output_stays_in_the_story(fake, past):
    incident, now = past.found("n1"), time.time()
    node = Party("startd", "n1")
    repair = Repair("r", node, "repair", "n1", "remount", Stage.EMPTYING, now, incident)
    record(past.ledger, [(None, repair)])
    for command in (["status"], ["explain", incident]):
        assert "n1 is closed for `remount`" in fake.person(*command)
    done = replace(repair.at(Stage.DONE, now), output="unmounted\nmounted \x1b[2J")
    record(past.ledger, [(repair, done)])
    past.record("amended", incident, text="it has passed its trial", verified=True)
    past.close(incident)
    said = fake.person("explain", incident)
    assert "fixed and verified" in said
    assert "After healer's repair, a test showed" in said
    assert "| mounted \\x1b[2J" in said


def test_a_dry_run_gives_a_verdict(clock, fake, past):
    first = victims("n1", "ann@ap", 1, 5)
    incident = past.found("n1", first)
    past.record("would-act", incident)
    clock.tick(600)
    past.found("n1", first + victims("n1", "bob@ap", 2, 30))
    past.close(incident)

    (score,) = asked(fake, "audit", "--summary")["policies"]
    assert (score["mode"], score["jobs_hit"], score["jobs_failed_afterwards"]) == (
        "would-act",
        35,
        30,
    )
    said = fake.person("audit", "--summary")
    assert "The policy black-hole would have acted on 1 incident" in said
    assert "healer would close the node to new jobs [quarantine]" in said
    assert "Jobs fail here: exit code 1" in said
    assert "1 ended without healer, typically 10m later" in said
    assert "Method" in said
    assert asked(fake, "audit", "--summary", "--policy", "other")["policies"] == []


@pytest.mark.parametrize(("finished", "saved"), [(20, 20), (500, 50)])
def test_what_was_saved_is_the_lower_of_two_estimates(clock, fake, past, finished, saved):
    incident = past.found("n1", victims("n1", "ann@ap", 1, 5))
    now = time.time()
    past.store.save(Hold("quarantine", Party("startd", "n1"), incident, now, now + 999, "flag"))
    past.record("sent", incident)
    clock.tick(600)
    done = [outcome(10 + n, "n2", End.WELL) for n in range(finished)]
    past.found("n1", outcomes=[*done, outcome(9, "n2", End.WELL, user="other@ap")])
    assert f"Saved: about {saved} jobs" in fake.person("audit", "--summary")


def test_a_real_cure_is_fixed_and_verified_and_many_commands_are_one_step(clock, fake):
    for _ in range(30):
        fake.claim(idle=100, orphan=True)
    for _ in range(40):
        fake.run()
        clock.tick(60)
    (story,) = asked(fake, "explain")["incidents"]
    said = fake.person("explain", story["incident"])
    assert "fixed and verified" in said
    assert "healer fixed it, with a command to release the unused claim" in said
    assert "and others [release-claim] (30 times" in said


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_incidents_of_earlier_releases_show_before_and_after_a_pass(clock, fake, sample):
    restore(sample, fake.state).close()
    clock.tick(1200)
    before = asked(fake, "explain")["incidents"]
    assert sorted(story["state"] for story in before) == ["fixed-and-verified", "open"]
    assert not (fake.state / stories.NAME).exists()
    fake.run(Mode.DRY_RUN)
    after = {story["incident"] for story in asked(fake, "explain")["incidents"]}
    assert after == {story["incident"] for story in before}


def test_stories_last_ninety_days(clock, fake, past):
    past.close(past.found("n1", victims("n1", "ann@ap", 1, 2)))
    counts = []
    for days in (89, 2):
        clock.tick(days * 86400)
        past.a_pass()
        counts.append(len(asked(fake, "explain", "--user", "ann")["incidents"]))
    assert counts == [1, 0]


def test_past_the_size_limit_the_oldest_go_and_the_log_says_so(clock, fake, past, monkeypatch):
    monkeypatch.setattr(stories, "LIMIT", 1 << 20)
    for number in range(12):
        past.close(last := past.found("n1", victims("n1", "ann@ap", number, 1000, reason="x" * 99)))
        clock.tick(60)
    kept = asked(fake, "explain")["incidents"]
    assert (kept[0]["incident"], kept[0]["jobs_hit"]) == (last, 1000)
    assert 1 < len(kept) < 12
    assert (fake.state / stories.NAME).stat().st_size < 1.3 * (1 << 20)
    assert "dropped" in fake.events()


def test_a_damaged_file_is_made_anew_and_a_newer_one_is_left_alone(fake, past):
    incident, file = past.found("n1"), fake.state / stories.NAME
    file.write_bytes(b"junk" * 2000)
    past.a_pass()
    assert [story["incident"] for story in asked(fake, "explain")["incidents"]] == [incident]
    database = sqlite3.connect(file)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = file.read_bytes()
    past.found("n2")
    assert file.read_bytes() == before


def test_no_record_is_missed_or_told_twice_while_the_log_rotates(clock, fake, past):
    incident = past.found("n1")
    for number in range(20):
        past.record("amended", incident, text=f"step {number}")
        past.store.rotate_audit(20_000, time.time())
        if number % 7 == 0:
            past.a_pass()
    said = fake.person("explain", incident, "--all")
    assert len(audit.files(fake.state)) > 2
    assert [said.count(f"step {number}.") for number in range(20)] == [1] * 20


def test_a_very_long_story_keeps_its_beginning_and_end(fake, past):
    incident = past.found("n1")
    for number in range(450):
        past.record("amended", incident, text=f"step {number}")
    said = fake.person("explain", incident, "--all")
    assert ("step 0." in said, "step 220." in said, "step 449." in said) == (True, False, True)
    assert said.count("Some steps are left out") == 1


def test_the_quick_search_of_the_log_finds_what_a_full_reading_does(fake, past, monkeypatch):
    monkeypatch.setattr(audit_search, "_BLOCK", 700)
    ids = [past.found(name) for name in ("Node1", "node2", "nöde3")]
    for number in range(30):
        past.record("sent", ids[number % 3], text=f"about {ids[0]} and node2")
        past.store.rotate_audit(50_000, time.time())
    every = list(audit.read(fake.state))

    def found(*options):
        return asked(fake, "audit", *options)["records"]

    assert found("--last", "7") == every[-7:]
    assert found("--since", "1h") == every
    assert found("--incident", ids[0]) == [r for r in every if r["incident"] == ids[0]]
    for part in ("node1", "NODE2", "nö"):
        named = [r for r in every if part.lower() in (r["target"] or {"name": ""})["name"].lower()]
        assert found("--target", part) == named != []


def test_an_incident_whose_cure_is_being_watched_asks_for_no_action(clock, fake):
    fake.claim(idle=100, orphan=True)
    for _ in range(40):
        fake.run()
        clock.tick(20)
        if "no longer sees this problem" in fake.person("status"):
            break
    (story,) = asked(fake, "explain")["incidents"]
    assert (story["state"], story["result"]) == ("open", None)
    for command in (["status"], ["explain"], ["explain", story["incident"]]):
        said = " ".join(fake.person(*command).split())
        assert "Slots were claimed" in said
        assert "Only if it comes back:" in said
        assert "follow the advice" not in said
