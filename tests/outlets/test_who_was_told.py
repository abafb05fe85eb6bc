"""A person has been told only when a receiver has taken the notice."""

from healer import settings
from healer.model.report import Report
from healer.outlets.publisher import publish_once
from healer.store.ledger import Ledger
from tests.store.past import Past


def test_the_story_says_who_took_a_notice_and_never_more(healer, start_webhook):
    past, hook = Past(healer.state), start_webhook()
    past.ledger = Ledger(past.store, "healer", notify=True)
    incident = past.found("n1")

    def told():
        return healer.run("explain", incident, "--format", "json").json["told"]

    assert told().startswith("Nobody was notified")
    healer.configure(webhooks=[hook.url])
    given, hook.status = settings.load(healer.config), 503
    publish_once(past.store, given, Report(0))
    assert told() == "No notice is known to have been delivered."
    hook.status = 200
    publish_once(past.store, given, Report(0))
    assert hook.events() == [("opened", incident)]
    assert "received the notice" in told()
    assert "s3cret" not in healer.run("audit").stdout
