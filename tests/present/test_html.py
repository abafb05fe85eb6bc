"""The page, in a real browser."""

import pytest

from healer.model.decisions import Decision, Outcome, Reason
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Note, Party, Unread
from healer.model.history import Attempt, History, Incident
from healer.model.probes import Failure
from healer.model.report import Cores, Report
from healer.present.html import render

NOW = 1_800_000_000
PHONE = {"width": 360, "height": 740}
HOSTILE = (
    '<script>document.title="owned"</script>',
    '"><img src=x onerror=alert(1)>',
    "</style></title><h1>{{ 7*7 }}`<b>`",
    "x" * 400,
)


@pytest.fixture
def show(browser):
    """Opens a report, and fails the test if the page fetches, runs or complains of anything."""
    page, trouble = browser.new_page(), []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, trouble.append)

    def open_report(report):
        page.set_content(render(report))
        return page

    yield open_report
    page.close()
    assert not trouble


def finding(name="ap.example.org", **more):
    text = {"summary": "Claims come late.", "advice": "Run `condor_q`.", "evidence": ()} | more
    return Finding(Kind.MATCH_CYCLING, "late-claim", Party("schedd", name), NOW - 900, **text)


def late_claims(starts):
    for number, start in enumerate(starts):
        claim = f"<10.0.0.7:9618>#1#{number}#..."
        for after, event, fields in (
            (0, Event.MATCH_RECEIVED, {"slot": "slot1", "claim": claim}),
            (120, Event.MATCH_TIMED_OUT, {"slot": "slot1"}),
            (180, Event.CLAIM_UNKNOWN, {"claim": claim}),
        ):
            yield LogEvent(start + after, event, "startd", "n7", "StartLog", number, "said", fields)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_pool_text_stays_text_wherever_it_stands(show):
    findings, decisions = [], []
    for name in HOSTILE:
        slot = Party("slot", name)
        found = finding(
            name,
            summary=name,
            advice=name,
            evidence=(Evidence(name, name),),
            affected=(slot,) * 8,
            timeline=(
                LogEvent(NOW, Event.STATE_CHANGED, name, name, name, 1, name, {"new": name}),
            ),
            symptoms=(finding(summary=name),),
        )
        findings.append(found)
        decisions.append(
            Decision(found, name, name, slot, Outcome.BLOCKED, Reason.HARM, name, NOW, name)
        )
    page = show(
        Report(
            NOW,
            pool=HOSTILE[2],
            findings=tuple(findings),
            decisions=tuple(decisions),
            notes=tuple(Note(name, Party("slot", name), name) for name in HOSTILE),
            unread=tuple(Unread(name, Failure.ERROR, name) for name in HOSTILE),
            cores=Cores(1, out_of_service={HOSTILE[1]: 1}),
        )
    )
    assert page.locator("script, img").count() == 0
    assert page.locator("h1").all_inner_texts() == ["4 problems found"]
    assert page.locator("article h2").all_text_contents() == [f"schedd {n}" for n in HOSTILE]
    page.set_viewport_size(PHONE)
    assert not scrolls_sideways(page)


def test_secrets_and_bytes_that_are_no_text_stay_out():
    text = "claim <10.0.0.7:9618>#17#3#[Integrity=YES;]0badc0ffee \udcff \u202e"
    page = render(Report(NOW, findings=(finding(summary=text),))).encode()
    assert b"#17#3#..." in page
    assert b"0badc0ffee" not in page
    assert "\u202e".encode() not in page


def test_5000_slots_fit_on_a_phone_and_on_paper_and_are_all_there(show):
    slots = tuple(Party("slot", f"slot1_{n % 8}@node{n // 8}.example.org") for n in range(5000))
    many = finding(affected=slots)
    decisions = tuple(
        Decision(many, "p", "release-claim", slot, Outcome.WOULD_ACT, Reason.DRY_RUN)
        for slot in slots
    )
    page = show(Report(NOW, findings=(many,), decisions=decisions))
    page.set_viewport_size(PHONE)
    assert "5,000 slots on 625 machines" in page.inner_text("article")
    assert "release the unused claim on 5,000 slots" in page.inner_text("article")
    assert page.evaluate("document.body.scrollHeight") < 1.5 * PHONE["height"]
    assert page.pdf().count(b"/Type /Page\n") == 1
    page.click(".affected summary")
    assert page.get_by_text(slots[-1].name).is_visible()
    assert not scrolls_sideways(page)


def test_5000_findings_are_told_as_a_few_and_a_count(show):
    page = show(Report(NOW, findings=tuple(finding(f"ap{n}") for n in range(5000))))
    assert page.locator("article").count() == 5
    assert "4,995 more" in page.inner_text("main")


def test_a_late_claim_is_a_bar_from_the_time_out_and_the_action_follows(show):
    starts = (NOW - 90_000, NOW - 900, NOW - 600, NOW - 300)
    late = finding(timeline=tuple(late_claims(starts)))
    attempts = tuple(
        Attempt("a", NOW - 20, incident, "p", action, late.subject, "x", 60)
        for incident, action in (("i1", "reconfig"), ("another", "vacate"))
    )
    history = History({late.key: Incident("i1", late, NOW - 60)}, attempts)
    page = show(Report(NOW, findings=(late,), history=history))
    assert [" ".join(label.split()) for label in page.locator(".label").all_inner_texts()] == [
        "startd hears of the match",
        "startd gives up waiting",
        "startd gets a claim too late 60s late",
        "healer reconfig",
        "",
    ]

    def middles(selector):
        boxes = (each.bounding_box() for each in page.locator(selector).all())
        return [box["x"] + box["width"] / 2 for box in boxes]

    timeouts, claims = middles(".lane.warn .mark"), middles(".lane.bad .mark")
    halfway = [(timeout + claim) / 2 for timeout, claim in zip(timeouts, claims, strict=True)]
    assert middles(".late") == pytest.approx(halfway, abs=1)
    # The day that passed after the first claim must not squeeze the rest together.
    assert all(claim - timeout > 15 for timeout, claim in zip(timeouts, claims, strict=True))
    assert middles(".lane.healer .mark")[0] > claims[-1]


def test_the_bar_shows_each_part_of_the_pool_to_scale(show):
    page = show(Report(NOW, cores=Cores(60, 0, 0, 10, {"drained": 30})))
    widths = [part.bounding_box()["width"] for part in page.locator(".bar i").all()]
    assert [width / sum(widths) for width in widths] == pytest.approx([0.6, 0.1, 0.3], abs=0.01)
    assert "30 out of service (30 drained)" in page.inner_text("#cores")


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        (Report(NOW), "Nothing is stuck"),
        (Report(NOW, live=False), "These files show nothing stuck"),
        (Report(NOW, findings=(finding(lead=True),)), "1 problem suspected"),
        (
            Report(NOW, unread=(Unread("collector", Failure.TIMEOUT, "No answer."),)),
            "No verdict: 1 source could not be read",
        ),
    ],
)
def test_the_verdict_comes_first(show, report, verdict):
    assert show(report).inner_text("h1") == verdict
