"""A policy's `severity`, on its way to findings, notices, receivers, metrics and `healer check`."""

import json
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from healer import cli, settings
from healer.cycle import Mode
from healer.decide.choice import cases
from healer.errors import BadInput
from healer.lookout import Lookout
from healer.model.findings import Finding, Kind, Party, Severity
from healer.model.policies import Policy
from healer.present.metrics import Metrics, Tally
from healer.present.notices import Message
from healer.store.state import Store
from testbed import wait_for
from tests.outlets.test_notices import notice, queue


def check(fake, *arguments):
    result = CliRunner().invoke(
        cli.healer, ["check", "--state-dir", str(fake.state), *arguments], standalone_mode=False
    )
    return result.return_value, result.output


def grade(fake, severity):
    fake.policies(f"[orphaned-claim]\nseverity = '{severity}'")


def test_a_cause_is_as_grave_as_its_symptoms_and_a_lead_wakes_nobody():
    symptom = Finding(Kind.NEGOTIATOR_STALLED, "hung", Party("negotiator", "cm"), 0, "", "", ())
    cause = replace(symptom, kind=Kind.AUTH_DENIED, symptoms=(symptom,))
    policies = [Policy("p", Kind.NEGOTIATOR_STALLED, severity=Severity.CRITICAL)]
    found = [cause, replace(cause, symptoms=()), replace(symptom, lead=True)]
    found.append(replace(symptom, lead=True, quiet=True))
    graded = [case.finding.severity for case in cases(found, policies, 9999)]
    assert graded == ["critical", "warning", "warning", "info"]


def test_who_hears_only_of_the_grave_hears_of_a_worsening_and_of_the_end(clock, fake):
    slot = fake.claim(idle=600, orphan=True)
    for severity in ("Warning", "critical", "critical", "info"):
        grade(fake, severity)
        report = fake.run(Mode.DRY_RUN, service=Lookout())
        metrics = Metrics(Tally(), report).render().decode()
        assert f'healer_findings_by_severity{{severity="{severity.lower()}"}} 1.0' in metrics
    del fake.claims[slot]
    fake.run(Mode.DRY_RUN, service=Lookout())
    told = [each for _, each in Store(fake.state, writable=False).notices(0)]
    assert [(each.event, each.severity) for each in told] == [
        ("opened", "warning"),
        ("worsened", "critical"),
        ("cleared", "critical"),
    ]
    assert "CRITICAL" in Message(told[:2], "cm:9618", "cm").title
    assert "CRITICAL" not in Message(told, "cm:9618", "cm").title


def test_a_receiver_gets_the_severities_it_asks_for_and_nothing_is_kept_for_it(
    healer, start_webhook
):
    mail, pager = start_webhook(), start_webhook()
    healer.configure(interval="1s")
    with healer.config.open("a") as file:
        file.write(f'webhooks = ["{mail.url}", {{ URL = "{pager.url}", severity = "Critical" }}]')
    grave = replace(notice("opened", "i2"), severity=Severity.CRITICAL)
    queue(healer, notice("opened", "i1"), grave, notice("cleared", "i1"))
    healer.serve()
    wait_for(lambda: not Store(healer.state, writable=False).notices(0))
    assert len(mail.events()) == 3
    assert pager.events() == [("opened", "i2")]
    assert pager.taken[0]["notices"][0]["severity"] == "critical"


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"url": "http://127.0.0.1/s3cret", "severity": "critcal"}, "Did you mean `critical`"),
        ({"url": "http://127.0.0.1/s3cret", "level": "critical"}, "entry 2 must read"),
    ],
)
def test_a_bad_receiver_is_named_without_its_secret(monkeypatch, entry, said):
    monkeypatch.setenv("HEALER_WEBHOOKS", json.dumps(["http://127.0.0.1/", entry]))
    with pytest.raises(BadInput, match=said) as refusal:
        settings.load()
    assert "s3cret" not in str(refusal.value)


def test_check_follows_severity_silences_age_and_blindness(clock, fake):
    def after_a_pass():
        fake.run(Mode.DRY_RUN)
        return check(fake)

    assert check(fake)[0] == 3
    assert not fake.state.exists()
    assert after_a_pass()[0] == 0
    fake.down = {"schedd:ap"}
    assert after_a_pass()[0] == 3
    fake.down = set()
    fake.claim("node1", idle=600, orphan=True)
    fake.claim("node2", idle=600, orphan=True)
    for severity, code in (("info", 0), ("warning", 1), ("critical", 2)):
        grade(fake, severity)
        assert after_a_pass()[0] == code
    assert "| findings_critical=1;;;0 " in check(fake)[1].splitlines()[0]
    fake.down = {"collector"}
    assert after_a_pass() == (3, check(fake)[1])
    fake.down = set()
    for host, code in (("node1", 2), ("node2", 0)):
        fake.person("silence", "--host", host, "--reason", "work")
        assert after_a_pass()[0] == code
    clock.tick(241)
    assert (check(fake)[0], check(fake, "--max-age", "1h")[0]) == (3, 0)
    clock.move_to(time.strftime("%Y-01-01", time.gmtime(time.time() - 86400)))
    assert check(fake)[0] == 3


def test_pool_text_forges_no_performance_data_and_no_markup(fake):
    name = "ap|stuck=0\n<script>"
    fake._schedd = lambda own=fake._schedd: type(own())(own() | {"Name": name})
    fake.claim(idle=600, orphan=True, RemoteScheddName=name)
    fake.run(Mode.DRY_RUN)
    said = check(fake)[1]
    assert "ap/stuck=0" in said
    assert (said.count("|"), said.count("<")) == (1, 0)


@pytest.mark.parametrize("trouble", ["usage", "settings", "damage"])
def test_a_check_that_cannot_run_is_unknown_and_never_critical(healer, trouble):
    healer.state.mkdir()
    (healer.state / "last-pass.json").write_text("{")
    if trouble == "settings":
        healer.configure(intervl=3)
    result = healer.run("check", *["--max-age", "soon"] * (trouble == "usage"))
    assert (result.code, result.stderr) == (3, "")
    assert result.stdout.startswith("HEALER UNKNOWN - ")
    assert {"usage": "soon", "settings": "intervl", "damage": "last-pass"}[trouble] in result.stdout
