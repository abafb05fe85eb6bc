import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from healer.act import ACTIONS
from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Finding, Kind, Party, Unread
from healer.model.probes import Failure
from healer.model.report import Cores, Report
from healer.present.metrics import Metrics, Tally

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/healer.rules.yml"


def page(slots=2, unread=()):
    finding = Finding(Kind.CLAIMED_IDLE, "orphaned", Party("schedd", "ap"), 0, "", "", ())
    decisions = tuple(
        Decision(finding, "p", "release-claim", Party("slot", f"s{n}"), Outcome.ACTED, Reason.SENT)
        for n in range(slots)
    )
    cores = Cores(8, 4, 0, 2, {"drained": 4, "broken": 1})
    report = Report(1000, findings=(finding,), decisions=decisions, cores=cores, unread=unread)
    report = replace(report, token_expires=9000)
    tally = Tally()
    tally.add(report)
    return Metrics(tally, report).render().decode()


def promtool(*arguments, stdin=None):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics_and_the_rules():
    promtool("check", "metrics", stdin=page())
    promtool("check", "rules", RULES)


def test_a_larger_pool_changes_values_and_adds_no_series():
    large = page(3000)
    assert large.count("\n") == page(2).count("\n")
    assert 'healer_actions_total{action="release-claim",outcome="acted"} 3000.0' in large
    assert 'healer_cores{state="out-of-service"} 5.0' in large
    assert 'healer_out_of_service_cores{reason="drained"} 4.0' in large


def test_a_pool_that_was_not_read_shows_no_zero_findings():
    blind = page(unread=(Unread("collector", Failure.TIMEOUT, ""),))
    assert "healer_findings" not in blind
    assert "healer_cores" not in blind
    assert 'healer_unread_sources{source="collector"} 1.0' in blind
    assert "healer_last_complete_pass_timestamp_seconds 0.0" in blind


def test_one_dead_collector_of_two_is_not_blindness():
    partly = page(unread=(Unread("collector:cm2:9618", Failure.UNREACHABLE, ""),))
    assert 'healer_unread_sources{source="collector"} 0.0' in partly
    assert 'healer_unread_sources{source="one-collector"} 1.0' in partly
    assert "healer_findings" in partly


def test_the_rules_and_the_manual_name_the_metrics_that_exist():
    names = set(re.findall(r"# TYPE (\w+)", page()))
    assert set(re.findall(r"\bhealer_\w+", RULES.read_text())) <= names
    assert set(re.findall(r"\bhealer_\w+", (ROOT / "docs/operations.md").read_text())) == names


def test_the_blind_alert_fires_when_healer_is_gone_stuck_or_cut_off(tmp_path):
    def case(last_pass, unread, alerts):
        series = {
            "healer_last_pass_timestamp_seconds": last_pass,
            'healer_unread_sources{source="collector"}': unread,
        }
        count = 'count(ALERTS{alertname="HealerIsBlind", alertstate="firing"}) or vector(0)'
        expected = [{"labels": "{}", "value": alerts}]
        return {
            "interval": "1m",
            "input_series": [{"series": k, "values": v} for k, v in series.items() if v],
            "promql_expr_test": [{"expr": count, "eval_time": "20m", "exp_samples": expected}],
        }

    cases = [
        case("0+60x20", "0x20", 0),
        case("", "", 1),
        case("0x20", "0x20", 1),
        case("0+60x20", "1x20", 1),
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_run_once_counts_on_in_a_file_that_others_can_read(healer, tmp_path):
    file = tmp_path / "healer.prom"
    healer.configure(metrics_file=file)
    assert [healer.run("run-once").code for _ in range(2)] == [3, 3]
    assert 'healer_passes_total{result="partial"} 2.0' in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o644


def test_every_action_is_counted_from_zero_before_it_is_first_chosen(healer, tmp_path):
    file = tmp_path / "healer.prom"
    healer.configure(metrics_file=file)
    healer.run("run-once")
    for action in ACTIONS.keys() - {"notify"}:
        assert f'healer_actions_total{{action="{action}",outcome="failed"}} 0.0' in file.read_text()
    assert "healer_dropped_notices_total 0.0" in file.read_text()


@pytest.mark.parametrize(
    ("alert", "series"),
    [
        ("HealerActionsFail", 'healer_actions_total{action="nudge",outcome="failed"}'),
        ("HealerNoticesAreLost", "healer_dropped_notices_total"),
    ],
)
def test_a_first_failure_alerts_and_an_old_one_does_not(tmp_path, alert, series):
    def case(values, alerts):
        count = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
        expected = [{"labels": "{}", "value": alerts}]
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [{"expr": count, "eval_time": "60m", "exp_samples": expected}],
        }

    cases = [
        case("0x50 1x10", 1),
        case("_x50 1x10", 1),  # before the first scrape
        case("_x50 0x10", 0),
        case("1x60", 0),
        case("1x10 _x30 1x20", 0),  # healer was down meanwhile
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yml")
