import time
from base64 import b64encode
from dataclasses import replace
from email.utils import formatdate

import pytest

from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.report import Notice
from healer.outlets.delivery import MOST_KEPT, PER_MESSAGE
from healer.present.notices import Message
from healer.store.state import Store
from testbed import wait_for
from testbed.product import read_audit


def notice(event, incident, name="node07.pool.test", evidence="12 jobs failed"):
    finding = Finding(
        Kind.BLACK_HOLE,
        "unknown",
        Party("startd", name),
        time.time() - 600,
        "Every job fails here.",
        "Read the StarterLog.",
        (Evidence("StartLog:3", evidence),),
    )
    return Notice(event, time.time(), incident, finding)


def queue(healer, *notices):
    store = Store(healer.state, writable=True)
    with store.transaction():
        for each in notices:
            store.add_notice(each)
    store.close()


def until_taken(healer, taken):
    """`run-once` gives a receiver only seconds, which a loaded machine may use up."""
    wait_for(lambda: healer.run("run-once") and taken(), 200)


def test_a_storm_is_one_short_message_that_begins_with_what_needs_a_person():
    storm = [notice("opened", f"i{n}", f"node{n}") for n in range(150)]
    message = Message([*storm, notice("escalated", "i9", "node9")], "cm:9618", "cm")
    assert message.title == "[healer cm] 150 problems (needs an admin: 1, new: 149)"
    assert message.body.startswith("Needs an admin: node9: Jobs fail because of the node")
    assert "146 more incidents like that [black-hole]" in message.body
    assert len(message.body.splitlines()) < 40
    assert len(message.document()["notices"]) == 151


def test_nobody_is_called_out_for_what_is_over():
    message = Message([notice("escalated", "i1"), notice("healed", "i1")], "cm:9618", "cm")
    assert message.all_over
    assert not message.needs_a_person
    assert "Needs an admin" not in message.body


def test_nobody_is_called_out_for_what_ends_by_itself():
    told = notice("escalated", "i1")
    stranded = replace(told.finding, kind=Kind.JOBS_DISCONNECTING, cause="stranded")
    calm = replace(told, finding=stranded)
    message = Message([calm], "cm:9618", "cm")
    assert not message.needs_a_person
    assert message.body.startswith("For your information: node07")


def test_a_webhook_and_a_mail_server_get_each_notice_once(healer, start_webhook, mailbox):
    hook = start_webhook()
    url = hook.url.replace("//", "//bot:p%40ss@")
    healer.configure(webhooks=[url], notify_urls=[mailbox.url], interval="1s")
    odd = "nöde\r\nBcc: other@pool.test\x1b[31m"
    queue(healer, notice("opened", "i1", odd, "claim <127.0.0.1:1>#17#2#0123456789abcdef"))
    healer.serve()
    wait_for(lambda: hook.taken and mailbox)
    queue(healer, notice("escalated", "i1"), notice("opened", "i2"))
    wait_for(lambda: len(hook.taken) > 1 and len(mailbox) > 1)
    queue(healer, notice("healed", "i1"))
    wait_for(lambda: len(hook.taken) > 2 and len(mailbox) > 2)

    assert hook.events() == [
        ("opened", "i1"),
        ("escalated", "i1"),
        ("opened", "i2"),
        ("healed", "i1"),
    ]
    assert hook.calls[0]["Authorization"] == f"Basic {b64encode(b'bot:p@ss').decode()}"
    assert hook.taken[0]["notices"][0]["finding"]["subject"]["name"] == odd
    first, second, third = mailbox
    assert "nöde" in first["Subject"]
    assert first["Bcc"] is None
    assert "\x1b" not in first.get_content()
    assert "0123456789abcdef" not in first.get_content() + str(hook.taken)
    assert "Read the StarterLog." in second.get_content()
    assert "Fixed: node07.pool.test: Jobs failed because of the node" in third["Subject"]


def test_pool_text_stays_text_in_html_mail(healer, mailbox):
    healer.configure(notify_urls=[mailbox.url.replace("format=text", "format=html")])
    queue(healer, notice("opened", "i1", evidence="<img src=x>"))
    until_taken(healer, lambda: mailbox)
    page = mailbox[0].get_body(("html",)).get_content()
    assert "&lt;img" in page
    assert "<img" not in page


def test_a_hung_receiver_delays_no_pass_and_no_other(healer, manager, start_webhook):
    hung, good = start_webhook(), start_webhook()
    hung.status = None
    healer.configure(webhooks=[hung.url, good.url], interval="1s")
    queue(healer, notice("opened", "i1"))
    process = healer.serve(NOTIFY_SOCKET=manager.address)
    wait_for(lambda: hung.calls and good.taken)
    queue(healer, notice("cleared", "i1"))
    wait_for(lambda: healer.log.read_text().count("notices delivered") == 2)
    assert len(hung.calls) == 1
    process.terminate()
    assert process.wait(30) == 0

    hung.status = 200
    until_taken(healer, lambda: hung.taken)
    assert hung.events()[:2] == good.events() == [("opened", "i1"), ("cleared", "i1")]


def test_what_is_refused_is_sent_later_and_the_url_stays_secret(healer, start_webhook, free_port):
    hook, late = start_webhook(), start_webhook()
    dead = f"http://127.0.0.1:{free_port}/s3cret"
    urls = {"webhooks": [hook.url, dead], "notify_urls": ["nothing://s3cret", f"json{dead[4:]}"]}
    healer.configure(**urls, interval="1s")
    queue(healer, notice("opened", "i1"))
    hook.status = 500
    process = healer.serve()
    wait_for(lambda: "HTTP status 500" in healer.log.read_text())
    hook.status = 302
    for words in ("HTTP status 302", "Connection refused", "does not accept", "not delivered"):
        wait_for(lambda words=words: words in healer.log.read_text(), what=words)
    process.terminate()
    process.wait(30)

    healer.configure()
    healer.run("run-once")  # by hand, without the service's receivers
    hook.status = 200
    healer.configure(webhooks=[hook.url, late.url])
    until_taken(healer, lambda: hook.taken)
    assert hook.events()[0] == ("opened", "i1")
    assert not late.calls
    files = [healer.log, *(file for file in healer.state.rglob("*") if file.is_file())]
    assert not [file for file in files if b"s3cret" in file.read_bytes()]


def test_a_backlog_has_a_limit_and_its_loss_is_audited(healer, start_webhook):
    hook = start_webhook()
    healer.configure(webhooks=[hook.url], interval="1h")
    queue(healer, *(notice("opened", str(n)) for n in range(MOST_KEPT + 5)))
    healer.serve()
    wait_for(lambda: len(hook.events()) >= MOST_KEPT, 200)
    assert [int(incident) for _, incident in hook.events()] == list(range(5, MOST_KEPT + 5))
    assert len(hook.taken) == MOST_KEPT / PER_MESSAGE
    (dropped,) = [record for record in read_audit(healer.state) if record["event"] == "dropped"]
    assert dropped["text"].startswith("5 notices")


def dropped(healer):
    return [record["text"] for record in read_audit(healer.state) if record["event"] == "dropped"]


@pytest.mark.parametrize("status", [400, 413, 403, 500])
def test_a_notice_that_is_always_refused_blocks_no_other(healer, start_webhook, tmp_path, status):
    hook, other, metrics = start_webhook(), start_webhook(), tmp_path / "healer.prom"
    hook.status = lambda message: status if "indigestible" in str(message) else 200
    healer.configure(webhooks=[hook.url, other.url], interval="1s", metrics_file=metrics)
    bad = notice("opened", "i2", evidence="indigestible")
    queue(healer, notice("opened", "i1"), bad, notice("opened", "i3"), notice("healed", "i3"))
    healer.serve()
    wait_for(lambda: len(hook.events()) == 3 and len(other.events()) == 4, 120)

    assert hook.events() == [("opened", "i1"), ("opened", "i3"), ("healed", "i3")]
    assert dropped(healer) == [
        f"webhooks entry 1 refuses the notice that i2 was opened: HTTP status {status}"
    ]
    wait_for(lambda: "healer_dropped_notices_total 1.0" in metrics.read_text())


def test_a_message_that_is_too_large_arrives_in_parts(healer, start_webhook):
    hook = start_webhook()
    hook.status = lambda message: 413 if len(message["notices"]) > 4 else 200
    healer.configure(webhooks=[hook.url])
    queue(healer, *(notice("opened", str(n)) for n in range(20)))
    until_taken(healer, lambda: len(hook.events()) >= 20)
    assert list(dict.fromkeys(hook.events())) == [("opened", str(n)) for n in range(20)]
    assert not dropped(healer)


@pytest.mark.parametrize("status", [401, 500])
def test_a_long_outage_costs_no_notice(healer, start_webhook, status):
    hook = start_webhook()
    hook.status = lambda _: status if len(hook.calls) <= 9 else 200
    healer.configure(webhooks=[hook.url], interval="0.2s")
    queue(healer, *(notice("opened", str(n)) for n in range(4)))
    healer.serve()
    wait_for(lambda: len(hook.events()) == 4, 120)
    assert sorted(hook.events()) == [("opened", str(n)) for n in range(4)]
    assert not dropped(healer)


@pytest.mark.parametrize("form", [str, lambda s: formatdate(time.time() + s, usegmt=True)])
def test_a_receiver_is_left_alone_for_as_long_as_it_asks(healer, start_webhook, form):
    patient, brief = start_webhook(), start_webhook()
    patient.status, patient.retry_after = 429, form(3600)
    brief.status, brief.retry_after = 503, form(1)
    healer.configure(webhooks=[patient.url, brief.url], interval="1s")
    queue(healer, notice("opened", "i1"))
    process = healer.serve()
    wait_for(lambda: "HTTP status 429" in healer.log.read_text() and len(brief.calls) > 2, 120)
    process.terminate()
    process.wait(30)

    patient.status = brief.status = 200
    until_taken(healer, lambda: brief.taken)
    assert len(patient.calls) == 1
