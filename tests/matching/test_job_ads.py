"""A job's ad is its owner's text: any attribute may have any type, and secrets may be anywhere."""

import gzip
import random
import re
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import classad2
import pytest

from healer.matching import job_ads
from healer.matching.job_ads import Source
from healer.model import attributes
from testbed import wait_for
from testbed.jobs import Code
from testbed.waiting import BedError
from tests.support import site

NAMES = sorted({*attributes.JOB_TYPES, *map(str.lower, attributes.JOB + attributes.ATTEMPT)})
VALUES = (
    *("true", "0", "1", "-7", "1.5", "9223372036854775807", "4000000000", "1e308"),
    *('real("NaN")', 'real("INF")', '""', '"text"', '"\\033[2J<b>"', '{1, "a"}', "[a = 1]"),
    *("undefined", "error", 'absTime("2020-01-01T00:00:00Z")', "relTime(5)", "TARGET.Memory + 1"),
)
# The schedd refuses these, or a job with a wrong one would not be a job.
SCHEDDS_OWN = {"clusterid", "procid", "user", "owner", "jobstatus", "jobuniverse", "iwd", "userlog"}
DECIDE_THE_START = ("request", "deferral", "concurrency", "want", "isnoop", "managed", "jobcool")
DECIDE_THE_START += ("cmd", "err", "shouldtransfer", "accountinggroup", "jobleaseduration")
PYTHON_TYPES = {"text": {str}, "flag": {bool}}
SECRET = "Hunter2x"


def test_each_attribute_that_is_read_has_a_type():
    assert set(NAMES) == set(attributes.JOB_TYPES)


@pytest.mark.parametrize("read", [job_ads.plain, job_ads.evaluated])
@pytest.mark.parametrize("value", VALUES)
def test_a_value_has_its_type_or_is_left_out(read, value):
    own = "; ".join(f"{name} = {value}" for name in NAMES if name != "servertime")
    job = read(classad2.ClassAd(f"[{own}; ServerTime = 1800000000]"), [*NAMES, "ServerTime"])
    for name, found in job.items():
        kind = attributes.JOB_TYPES[name.lower()]
        assert type(found) in PYTHON_TYPES.get(kind, {int, float})
        assert kind != "date" or 0 < found <= 1800000000
        assert kind == "text" or abs(found) <= 1e15


def test_only_the_source_dates_an_ad():
    ad = classad2.ClassAd({"ServerTime": 50, "EpochWriteDate": 70, "EnteredCurrentStatus": 90})
    assert job_ads.plain(ad, list(ad), Source.QUEUE) == {
        "ServerTime": 50,
        "EnteredCurrentStatus": 50,
    }
    assert job_ads.plain(ad, list(ad), Source.HISTORY) == {"EnteredCurrentStatus": 90}


def test_a_reason_loses_the_arguments_that_it_quotes_and_keeps_the_program():
    ad = {"Cmd": "/opt/fitter", "Args": f"--key={SECRET} /opt/fitter", "Env": "PIN=9182736"}
    ad["HoldReason"] = f"/opt/fitter refused {SECRET} and 9182736"
    job = job_ads.plain(classad2.ClassAd(ad), list(ad))
    assert job == {"Cmd": "/opt/fitter", "HoldReason": "/opt/fitter refused [hidden] and [hidden]"}


def submit_what_is_allowed(pool, values, **job):
    """HTCondor refuses some values. Then the others go on jobs of their own."""
    try:
        return [pool.submit(1, commands={f"MY.{n}": value for n, value in values}, **job)]
    except BedError:
        half = len(values) // 2
        parts = (values[:half], values[half:]) if half else ()
        return [each for part in parts for each in submit_what_is_allowed(pool, part, **job)]


def test_no_value_of_any_attribute_leaves_more_than_its_job_unread(start_pool):
    pool = start_pool(config={"KILLING_TIMEOUT": 3})
    (pool.policy_dir / "10-quick.toml").unlink()
    chance = random.Random(19)
    values = {name: chance.sample(VALUES, len(VALUES)) for name in NAMES if name not in SCHEDDS_OWN}
    tried = []
    for turn in range(len(VALUES)):
        every = [(name, own[turn]) for name, own in values.items()]
        runnable = [(name, value) for name, value in every if not name.startswith(DECIDE_THE_START)]
        submit_what_is_allowed(pool, every, requirements="false")
        for program in ("/bin/false", "/no/such/program"):
            tried += submit_what_is_allowed(pool, runnable, executable=program)
    assert len(tried) >= 2 * len(VALUES)

    def have_all_ended():
        # With a reason code of its owner's, HTCondor starts a job again for ever.
        pool.remove(*(j for j in tried if j.events(Code.EVICTED) and not j.events(*ends)))
        return all(job.events(*ends) for job in tried)

    ends = (Code.TERMINATED, Code.HELD, Code.ABORTED)
    wait_for(have_all_ended, 240, "the jobs' ends", every=2)

    for command in ("run-once", "run-once", "report"):
        result = pool.healer(command)
        assert "Traceback" not in result.stderr
        assert {each["source"].partition(":")[0] for each in result.json["unread"]} <= {"jobs"}
        assert [f for f in result.findings() if f["certainty"] == "confirmed"] == []
    node = pool.healer("nodes", "--all").json["nodes"][0]
    assert node["outcomes"]["ended"] >= len(VALUES)


def plant_secrets(pool, port):
    """Jobs that fail on ep1 alone, and jobs that are held or wait everywhere."""
    program = site.software(pool) / "sleep"
    pool.host("ep1").cover(program.parent)
    url = f"http://ann:{SECRET}1@127.0.0.1:{port}/data.txt?signature={SECRET}2"
    own = {"arguments": f"2 --password {SECRET}3", "environment": f"KEY={SECRET}4"}
    files = {"should_transfer_files": "YES", **own}
    policy = {"periodic_hold": "true", "periodic_hold_reason": 'strcat("with ", Args, Environment)'}
    broken = {"on": "ep1", "executable": program, **own}
    first = pool.submit(**broken)
    wait_for(lambda: first.events(Code.HELD), 150, "the first hold")
    pool.submit(3, 2, on="ep2", executable=program).wait_finished(200)
    held = [
        pool.submit(count=6, user="alice", **broken),
        pool.submit(count=6, transfer_input_files=url, **files),
        pool.submit(count=6, user="bob", **broken),
        pool.submit(count=2, output_destination=url, output="out", **files),
        pool.submit(transfer_output_remaps=f'"out = {url}"', output="out", **files),
        pool.submit(commands={"MY.PreCmd": '"/no/pre"', "MY.PreArgs": f'"{SECRET}5"'}, **own),
        pool.submit(requirements="false", **policy, **own),
    ]
    clauses = (f'Args == "{SECRET}6"', "Copy == TARGET.Arch", "TransferInput == TARGET.Arch")
    more = {"commands": {"MY.Copy": "Environment"}, "transfer_input_files": url, **files}
    waiting = [pool.submit(requirements=clause, **more) for clause in clauses]
    ends = (Code.HELD, Code.TERMINATED)
    wait_for(lambda: all(len(j.events(*ends)) >= j.count for j in held), 240, "the holds")
    return [*held, *waiting]


@pytest.fixture
def empty_server():
    """It has no file to give, and takes none."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_PUT = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def contents(path):
    if path.name.endswith(".tar.gz"):
        with tarfile.open(path) as archive:
            return b"".join(archive.extractfile(each).read() for each in archive if each.isfile())
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.root
def test_no_secret_of_a_job_reaches_any_output_or_file(
    start_site, series, start_webhook, empty_server, tmp_path
):
    urls = {"ENABLE_URL_TRANSFERS": True, "FILETRANSFER_PLUGINS": "$(LIBEXEC)/curl_plugin"}
    pool, hook = start_site(config={"PERIODIC_EXPR_INTERVAL": 5, **urls}), start_webhook()
    jobs = plant_secrets(pool, empty_server.server_port)
    assert SECRET in pool.tool("condor_q", "-allusers", "-af", "HoldReason")
    env = {"HEALER_WEBHOOKS": hook.url, "HEALER_FETCH_LOGS": "true"}
    env["HEALER_METRICS_FILE"] = str(tmp_path / "metrics.prom")

    with pool.service("--apply", env=env | site.BRISK):
        wait_for(lambda: hook.taken, 200, "a notice")

    incidents = {record["incident"] for record in pool.audit()} - {None}
    commands = [("report", "--all"), ("status", "--all"), ("nodes", "--all"), ("audit",)]
    commands += [("explain", name) for name in (*(job.id for job in jobs), *incidents)]
    commands += [("diagnose", "--all", str(pool.save(tmp_path / "saved")))]
    said = {"notices": str(hook.taken), "page": pool.healer("report", format="html").stdout}
    for command, form in product(commands, ("text", "json")):
        result = pool.healer(*command, format=form, env=env)
        assert result.stdout, result.stderr
        said[f"{command} {form}"] = str(result)
    pool.healer("bundle", "-o", str(tmp_path / "bundle.tar.gz"), format=None)
    stored = [*pool.state_dir.rglob("*"), pool.dir / "healer-cm.log", *tmp_path.glob("*.*")]
    said |= {str(path): str(contents(path)) for path in stored if path.is_file()}

    assert {place: re.findall(f".{{0,80}}{SECRET}", said[place]) for place in said} == {
        place: [] for place in said
    }
    assert "software/sleep" in said["('report', '--all') json"]
    assert "127.0.0.1" in said[f"('explain', '{jobs[1].id}') json"]
