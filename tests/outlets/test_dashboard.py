"""The Grafana dashboard's queries, put to a real Prometheus that scrapes healer's own endpoint."""

import contextlib
import json
import subprocess
import urllib.parse
from pathlib import Path

from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History, Incident
from healer.model.repairs import Repair, Stage
from healer.model.report import Cores, Report
from healer.model.scope import Victim
from healer.outlets.exporter import Exporter
from healer.store.state import Store
from testbed import programs, wait_for
from tests.outlets.test_page import get
from tests.support.receivers import unused_port

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/healer.json").read_text())


def a_bad_pass():
    node = Party("startd", "n1")
    victims = tuple(Victim("ap", f"1.{n % 3}", n, "ann", "n1", 0, 0) for n in range(6))
    found = Finding(Kind.BLACK_HOLE, "jobs-fail", node, 0, "", "", (), victims=victims)
    repair = Repair("r", node, "repair", "n1", "reboot", Stage.EMPTYING, 0)
    return Report(
        1000,
        applied=True,
        findings=(found,),
        decisions=(
            Decision(found, "p", "quarantine", node, Outcome.ACTED, Reason.SENT),
            Decision(found, "p", "vacate", node, Outcome.BLOCKED, Reason.NEEDS_APPROVAL),
        ),
        cores=Cores(8, 4, 0, 2, {"drained": 4}),
        history=History({found.key: Incident("i-1", found, 0)}, repairs=(repair,)),
    )


@contextlib.contextmanager
def prometheus(folder, target):
    """Yields its port."""
    job = {"job_name": "healer", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    port = unused_port()
    command = [
        *("setpriv", "--pdeathsig", "KILL", programs.find("prometheus")),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen(command) as server:
        try:
            wait_for(lambda: get(port, "/-/ready")[0] == 200, what="Prometheus")
            yield port
        finally:
            server.kill()


def test_every_query_is_valid_and_draws_something(tmp_path, free_port):
    exporter, target = Exporter(Store(tmp_path / "state", writable=True)), f"127.0.0.1:{free_port}"

    def values(expression):
        filled = expression.replace("$instance", target).replace("$__interval", "5m")
        status, body = get(port, "/api/v1/query?" + urllib.parse.urlencode({"query": filled}))
        assert status == 200, body
        return [float(series["value"][1]) for series in json.loads(body)["data"]["result"]]

    def after_another_pass():
        exporter.count(a_bad_pass())
        exporter.show(None, ("127.0.0.1", free_port), 0, True, 0)
        drawn = {
            (panel["title"], query["refId"]): values(query["expr"])
            for panel in DASHBOARD["panels"]
            for query in panel["targets"]
        }
        print("Empty:", [name for name, found in drawn.items() if not found])
        return all(drawn.values()) and drawn

    try:
        with prometheus(tmp_path, target) as port:
            drawn = wait_for(after_another_pass, what="data in every panel", every=1)
    finally:
        exporter.show(None, None, 0, True, 0)
    assert sum(drawn["Cores", "A"]) == 18
    assert [drawn[title, "A"] for title in ("Mode", "To approve", "Jobs hit")] == [[1], [1], [3]]
