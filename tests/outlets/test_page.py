"""The live page, in a real browser. Set HEALER_SCREENSHOTS to a folder to keep pictures of it."""

import contextlib
import os
import signal
import socket
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History, Hold, Incident
from healer.model.outcomes import NodeOutcomes
from healer.model.passes import Level
from healer.model.report import Cores, Report
from healer.model.stories import Hit, Step, Story, Telling
from healer.present.live import Board
from testbed import faults, wait_for
from tests.present.test_html import HOSTILE, NOW, PHONE, scrolls_sideways
from tests.support import site
from tests.support.receivers import unused_port

DESKTOP = {"width": 1100, "height": 900}


def at_both_widths(page, name):
    page.wait_for_load_state()  # a click returns once the next page's headers have arrived
    for width, size in (("phone", PHONE), ("desktop", DESKTOP)):
        page.set_viewport_size(size)
        assert not scrolls_sideways(page)
        if folder := os.environ.get("HEALER_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)


def get(port, path="/", **headers):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return None, ""


@pytest.mark.root
def test_a_real_pool_during_a_fault(start_site, page, free_port):
    pool = start_site(("cm", "ep1", "ep2", "ep3"))
    site.hurry(pool, "out-of-service")
    env = site.BRISK | {"HEALER_PAGE_LISTEN": str(free_port)}
    with pool.service("--apply", env=env):
        faults.forgotten_drain(pool, "ep3")
        site.without_software(pool, 100)
        site.wait_recorded(pool, "sent", "release-jobs")
        wait_for(
            lambda: "</b> release-jobs sent</li>" in get(free_port)[1], what="the page", every=1
        )

        page.goto(f"http://127.0.0.1:{free_port}/")
        at_both_widths(page, "real")
        assert page.locator(".map .is-quarantined").all_inner_texts() == ["ep1"]
        assert page.locator(".map .is-drained").all_inner_texts() == ["ep3"]
        assert page.locator(".plot i").count()
        command = page.inner_text("#approvals pre").split()

        page.click(".map .is-quarantined")
        at_both_widths(page, "node")
        assert "No such file or directory" in page.inner_text("main")
        page.get_by_role("link", name="black-hole").last.click()
        at_both_widths(page, "incident")
        assert "healer sent a command to close" in page.inner_text("#record")

        assert pool.healer(*command[1:], format=None).code == 0
        site.wait_recorded(pool, "sent", "cancel-drain")
        listed = pool.healer("nodes").json["nodes"][0]
    assert (listed["name"], listed["state"]) == (pool.host("ep1").fqdn, "quarantined")
    assert listed["outcomes"]["failed"] >= 5


def large_board():
    names = [f"{'gpu' if n % 10 == 0 else 'node'}{n:05}.example.org" for n in range(10_000)]
    cores = {name: {"free" if n % 17 == 0 else "working": 8} for n, name in enumerate(names)}
    cores |= {name: {"drained": 8} for name in names[4000:4120]}
    cores |= {name: {"stuck": 8} for name in HOSTILE}
    findings = [
        Finding(Kind.BLACK_HOLE, "jobs-fail", Party("startd", name), NOW - 60, name, name, ())
        for name in (*HOSTILE, names[777])
    ]
    incidents = {f.key: Incident(f"i-{n}", f, NOW - 60) for n, f in enumerate(findings)}
    closed = Hold("quarantine", Party("startd", names[2345]), "", NOW - 60, NOW + 600, "flag")
    report = Report(
        NOW,
        findings=tuple(findings),
        decisions=tuple(
            Decision(f, "p", "vacate", f.subject, Outcome.BLOCKED, Reason.HARM, f.summary)
            for f in findings[:2]
        ),
        cores=Cores(74_300, 4700, 0, 40, {"drained": 960}, by_node=cores),
        outcomes={name: NodeOutcomes(40, 3, HOSTILE[0]) for name in (*names[::97], *HOSTILE)},
        history=History(incidents=incidents, holds=(closed,)),
    )
    times = [time for time in range(NOW - 7 * 86400, NOW, 900) if time // 40000 % 9]
    levels = [
        Level(t, t + 900, 300 * (t // 5400 % 13 == 0), t // 30000 % 5 * 240, 80_000) for t in times
    ]
    sent = [
        Step("i-0", t, t, 1, "sent", HOSTILE[1], HOSTILE[0], text=HOSTILE[2]) for t in times[::40]
    ]
    return Board(report, refresh=60), levels, sent


def test_ten_thousand_nodes_with_hostile_names(page):
    board, levels, sent = large_board()
    past = [Story("i-0", *[name] * 6, policy=name, closed=NOW, would=1) for name in HOSTILE]
    page.set_content(board.overview("", levels, sent, past))
    at_both_widths(page, "large")
    assert page.locator(".map a").count() == 10_004
    assert page.locator("script, img").count() == 1  # the one that refreshes
    assert page.locator(".map").last.bounding_box()["height"] < DESKTOP["height"]
    for name, story in zip(HOSTILE, past, strict=True):
        hit = Hit("i-0", name, 1, 0, name, name, 1, NOW, NOW, name, "failed", name)
        telling = Telling(story, sent, [hit], {name: {"failed": 1}})
        for content in (
            board.incident(telling, "", 1, 200),
            board.job("1.0", "", [(hit, story)], {"problem": name}, NOW),
            board.render("user.html", "", name=name, found=[telling], start=NOW, more=True),
            board.render("find.html", "", typed=name, found=[], start=NOW),
            board.node(name, "", past, sent),
        ):
            page.set_content(content)
            assert page.locator("script, img").count() == 1
            at_both_widths(page, "hostile")
        assert page.locator("h1").all_text_contents() == [name]


def test_stalled_clients_delay_no_pass_and_old_data_is_called_old(healer, free_port):
    metrics = unused_port()
    healer.configure(page_listen=free_port, metrics_listen=metrics, interval=0.2, timeout=0.5)
    service = healer.serve()
    wait_for(lambda: get(free_port)[0] == 200)
    assert "No verdict" in get(free_port)[1]
    assert get(free_port, "/node/../../etc/passwd")[0] == 404
    assert get(free_port, Host="evil.example")[0] == 403

    with contextlib.ExitStack() as clients:
        for _ in range(50):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", free_port)))
            client.sendall(b"GET / HT")
        seen = set()
        wait_for(lambda: seen.add(get(metrics, "/metrics")[1]) or len(seen) > 3, what="passes")
        assert get(free_port)[0] == 200

    service.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    assert "This is old" in get(free_port)[1]
    assert "<title>OLD: No current verdict" in get(free_port)[1]
    service.send_signal(signal.SIGCONT)
    wait_for(lambda: "This is old" not in get(free_port)[1], what="a new pass")


def test_nodes_does_not_call_a_pool_sound_that_it_could_not_read(healer):
    said = healer.run("nodes")
    assert (said.code, "0 of 0" in said.stdout) == (3, False)
