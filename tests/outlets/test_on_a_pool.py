"""What a person is told of a real fault, at the terminal and in a real browser.

Set HEALER_SCREENSHOTS to a folder to keep pictures of the pages.
"""

import json
import re
import signal
import time

import pytest

from testbed import roles, wait_for
from testbed.jobs import Code
from testbed.product import when
from testbed.staging import script
from tests.outlets.test_page import at_both_widths, get
from tests.store.past import a_week
from tests.support import site

pytestmark = pytest.mark.root


def start_with_a_switch(start_site):
    """While the file that is returned exists, every job on ep1 exits with 1."""
    pool = start_site(("cm", "ep1", "ep2", "ep3"))
    broken = pool.dir / "broken"
    wrapper = script(pool, "wrapper", f'test -e {broken} && sleep 1 && exit 1; exec "$@"')
    pool.configure("ep1", {"USER_JOB_WRAPPER": wrapper})
    pool.reconfig("ep1", "startd")
    return pool, broken


def submit(pool, counts, seconds=4):
    """Some of each user's jobs must run on ep2, so that there is something to compare with."""
    where = f'(ProcId % 5 != 0 || TARGET.Machine == "{pool.host("ep2").fqdn}")'
    return [pool.submit(seconds, n, user=user, requirements=where) for user, n in counts.items()]


def failed_in_history(pool):
    said = pool.tool(
        *("condor_history", "-json", "-attributes", "ClusterId,ProcId,User"),
        *("-constraint", "ExitCode =?= 1 && HealerCanary =?= undefined"),
        host="ap",
    )
    return {(f"{j['ClusterId']}.{j['ProcId']}", j["User"]) for j in json.loads(said or "[]")}


def listed(pool):
    """The jobs of the real incidents, once healer knows what became of each."""
    stories = pool.healer("explain", "--since", "1h").json["incidents"]
    tellings = [pool.healer("explain", story["incident"]).json for story in stories]
    jobs = [job for telling in tellings for job in telling["jobs"]]
    return {(job["job"], job["user"]) for job in jobs if job["fate"] == "failed"}


def on_ep1(pool, event, action=None):
    """Without the made-up week."""
    records = site.recorded(pool, event, action)
    return [record for record in records if record["target"]["name"] == pool.host("ep1").fqdn]


def said(pool, *command):
    text = pool.healer(*command, format=None).stdout
    print(f"$ healer {' '.join(command)}\n{text}")
    return text


def look_up(page, words):
    page.fill("nav input", words)
    with page.expect_navigation(timeout=120_000):
        page.press("nav input", "Enter", timeout=120_000)
    return page.inner_text("main")


def test_a_dry_run_through_a_fault_with_a_week_of_history(start_site, page, free_port):
    pool, broken = start_with_a_switch(start_site)
    old = a_week(pool.state_dir)
    waiting = pool.submit(count=7, request_memory=99_999, user="carol")
    with pool.service(env=site.BRISK | {"HEALER_PAGE_LISTEN": str(free_port)}):
        broken.touch()
        jobs = submit(pool, {"alice": 30, "bob": 20})
        (first, *_) = wait_for(lambda: on_ep1(pool, "would-act", "quarantine"), 200, every=1)
        # A schedd dates starts in whole seconds, so one in that same second is not "afterwards".
        wait_for(lambda: time.time() > when(first) + 1, what="the next second")
        jobs += submit(pool, {"carol": 25})
        for job in jobs:
            job.wait_finished(200)
        lost = failed_in_history(pool)
        assert len({user for _, user in lost}) == 3
        wait_for(lambda: listed(pool) == lost, 90, "the same jobs as in condor_history", every=3)

        hers = sorted(job for job, user in lost if user == pool.user("carol"))
        in_all = f"In all, {len(lost)} jobs of 3 users were affected"
        assert in_all in said(pool, "explain", "--since", "1h")
        assert f"{len(hers)} failed and left the queue" in said(pool, "explain", "--user", "carol")
        assert "affected this job" in said(pool, "explain", hers[0])
        assert "would have acted on" in said(pool, "audit", "--summary", "--since", "1h")
        scores = pool.healer("audit", "--summary", "--since", "1h").json["policies"]
        assert len(hers) <= max(score["jobs_failed_afterwards"] for score in scores) < len(lost)

        page.goto(f"http://127.0.0.1:{free_port}/")
        at_both_widths(page, "dry-run")
        assert "would have acted on" in page.inner_text("#scores")
        assert "of 12 cores" in page.inner_text("#week")
        page.click("nav >> text=All incidents")
        at_both_widths(page, "incidents")
        assert page.locator(".incidents li").count() > len(old)
        assert "fixed and verified" in look_up(page, old[1])
        at_both_widths(page, "ended")
        assert f"{len(hers)} failed and left the queue" in look_up(page, "carol")
        at_both_widths(page, "user")
        assert "It failed with exit code 1" in look_up(page, hers[0])
        at_both_widths(page, "job")
        assert "can never fit" in look_up(page, f"{waiting.cluster}.6")
        assert "healer knows no node" in look_up(page, "<b>nobody")
        assert "Its incidents" in look_up(page, "old1")
        page.goto(f"http://127.0.0.1:{free_port}/node/ep1")
        assert page.inner_text("h1") == pool.host("ep1").fqdn
        a_refresh_loses_nothing(page)


def a_refresh_loses_nothing(page):
    page.locator("#record a").first.click()
    page.click("#every-job summary")
    page.fill("nav input", "half a na")
    page.evaluate("scrollTo(0, 400)")
    before = page.inner_text("header")
    wait_for(lambda: page.inner_text("header") != before, 90, "a refresh")
    assert page.locator("#every-job table").is_visible()
    assert (page.input_value("nav input"), page.evaluate("scrollY")) == ("half a na", 400)
    at_both_widths(page, "open-incident")
    page.reload()
    wait_for(page.locator("#every-job table").is_visible, what="the fold after a reload")


def test_held_jobs_are_followed_to_their_end_on_an_old_schedd(start_site):
    pool = start_site(("cm", "ep1", "ep2"), series="23")
    with pool.service("--apply", env=site.BRISK):
        jobs, _ = site.without_software(pool, 8)
        site.wait_recorded(pool, "sent", "release-jobs")

        def agrees():
            held = {f"{event.cluster}.{event.proc}" for event in site.happened(jobs, Code.HELD)}
            done = {f"{e.cluster}.{e.proc}" for e in site.happened(jobs, Code.TERMINATED)}
            answers = (pool.healer("explain", "--user", user).json for user in ("alice", "bob"))
            told = [j for answer in answers for each in answer["incidents"] for j in each["jobs"]]
            print(sorted(held), fates := {job["job"]: job["fate"] for job in told})
            finished = {job for job, fate in fates.items() if fate == "finished"}
            return fates.keys() == held and len(done) > 16 and finished == held & done

        wait_for(agrees, 180, "the same jobs as in the users' logs", every=5)
        assert "jobs of bob@" in said(pool, "explain", "--user", "bob")
        assert "acted on" in said(pool, "audit", "--summary")
        assert "release-jobs" in said(pool, "explain")


def test_a_fence_shows_everywhere_and_its_trial_ends_the_story(start_site, page, free_port):
    pool = start_site(("cm", "ep1", "ep2"))
    roles.apply(pool, "ap", "access-point")
    pool.policies('[bad-match]\nsteps = [{ action = "fence", wait = "30s" }]')
    broken = pool.dir / "broken"
    broken.touch()
    fails = f"test -e {broken} && sleep 1 && exit 1"
    body = f'case "$_CONDOR_SCRATCH_DIR" in */ep1/*) {fails};; esac; sleep 4'
    with pool.service("--apply", env=site.BRISK | {"HEALER_PAGE_LISTEN": str(free_port)}):
        program = script(pool, "needs-a-file", body)
        pool.submit(count=60, user="alice", executable=program)
        incident = site.wait_recorded(pool, "sent", "fence")["incident"]
        keeps = f"keeps jobs of {pool.user('alice')} off {pool.host('ep1').fqdn}"
        for command in (["status"], ["explain", incident], ["nodes"]):
            assert keeps in " ".join(said(pool, *command).split())
        wait_for(lambda: keeps in get(free_port)[1], what="the fence on the page", every=1)
        page.goto(f"http://127.0.0.1:{free_port}/")
        at_both_widths(page, "fenced")
        assert page.locator(".map .is-fenced").all_inner_texts() == ["ep1"]

        broken.unlink()
        pool.submit(count=150, user="alice", executable=program)
        wait_for(lambda: pool.healer("explain", incident).json["ended"], 200, "the end", every=3)
        assert "fixed and verified" in said(pool, "explain", incident)
        assert listed(pool) == failed_in_history(pool)


def test_armed_from_failing_tests_to_a_verified_fix_and_then_blind(start_site, browser, free_port):
    pool, broken = start_with_a_switch(start_site)
    a_week(pool.state_dir)
    env = site.BRISK | site.canary(pool) | {"HEALER_PAGE_LISTEN": str(free_port)}
    page, address = browser.new_page(), f"http://127.0.0.1:{free_port}"
    with pool.service("--apply", env=env | {"HEALER_TIMEOUT": "5s"}) as service:
        broken.touch()
        submit(pool, {"alice": 30, "bob": 30})
        incident = wait_for(lambda: on_ep1(pool, "sent", "quarantine"), 200)[0]["incident"]
        (test, *_) = wait_for(
            lambda: [r for r in on_ep1(pool, "tested") if r["incident"] == incident], 200
        )
        text = said(pool, "explain", incident)
        assert (test["passed"], "the test job failed: exit code 1" in text) == (False, True)
        assert "Nobody was notified" in text
        assert not re.search("worked|has been told|drop-in", text + said(pool, "status"))
        assert "run-once --apply" not in said(pool, "report")
        wait_for(lambda: "test fails" in get(free_port)[1], what="the failed test on the page")
        page.goto(address)
        at_both_widths(page, "armed")
        assert page.locator(".lane.good", has_text="test").count() == 0

        pool.signal("cm", "collector", signal.SIGSTOP)
        wait_for(lambda: "<h1>No verdict" in get(free_port)[1], what="a blind pass", every=1)
        page.goto(f"{address}/incident/{incident}")
        at_both_widths(page, "blind")
        assert page.inner_text("#story h2 .tag") == "open"
        assert page.goto(f"{address}/node/ep1").status == 200
        assert "healer cannot read the pool now" in page.inner_text("header")
        pool.signal("cm", "collector", signal.SIGCONT)

        broken.unlink()
        pool.submit(3, 60, user="alice")
        pool.submit(3, 4, on="ep1", user="bob")
        wait_for(lambda: pool.healer("explain", incident).json["ended"], 240, "the end", every=3)
        wait_for(lambda: listed(pool) == failed_in_history(pool), 60, "the same jobs", every=3)
        assert "fixed and verified" in said(pool, "explain", incident)
        assert "Saved: about" in said(pool, "audit", "--summary", "--since", "1h")

        page.goto(address)
        at_both_widths(page, "fixed")
        service.send_signal(signal.SIGSTOP)
        wait_for(lambda: page.title().startswith("OLD"), 90, "the tab's title")
        service.send_signal(signal.SIGCONT)
    wait_for(lambda: page.title() == "No answer from healer", 60, "the tab's title")
    page.close()
