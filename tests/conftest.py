"""Pools for tests. `testbed/__init__.py` says what can be done with one."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from testbed import CLUSTER, ONE_HOST, Pool, needs, overlays, programs
from testbed.binaries import SERIES
from testbed.product import DROP_IN

pytest_plugins = ["tests.support.fakes", "tests.support.receivers"]

HEALERS_UID = 64123
FAILED = pytest.StashKey[bool]()

# Hypothesis would otherwise fail a test for the machine being busy.
settings.register_profile(
    "steady",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("steady")


def pytest_configure():
    os.environ["PATH"] += os.pathsep + programs.search_path()
    os.environ.pop("COLUMNS", None)  # pytest's workers inherit it, and healer would wrap its lines


@pytest.fixture(autouse=True)
def _pools_need_their_mark(request, monkeypatch):
    """So that `-m "not pool"` stays quick."""
    if not request.node.get_closest_marker("pool"):
        monkeypatch.setattr(Pool, "start", lambda *_: pytest.fail("give this test the mark `pool`"))


@pytest.fixture(params=SERIES)
def series(request):
    """Runs the test once for each HTCondor series; `start_pool` follows it."""
    return request.param


@pytest.fixture
def start_pool(request, tmp_path):
    """`start_pool(*recipes, **pool_options)`: a running pool fit for those recipes.

    It has the quick policies. If the test fails, its logs and ads, and healer's log and
    state, are kept in `tmp_path`.
    """
    pools = []
    with contextlib.ExitStack() as stack:

        def start(*recipes, config=None, **options):
            if "series" in request.fixturenames:
                options.setdefault("series", request.getfixturevalue("series"))
            options.setdefault("hosts", max((r.hosts for r in recipes), key=len, default=ONE_HOST))
            pool = stack.enter_context(Pool(config=needs(*recipes) | (config or {}), **options))
            pool.policies(overlays.quick(), "10-quick.toml")
            pools.append(pool)
            return pool

        yield start
        if request.node.stash.get(FAILED, False):
            for pool in pools:
                pool.save_healer(tmp_path / pool.dir.name / "healer")
                print("The pool's and healer's logs are in", pool.save(tmp_path / pool.dir.name))
                for record in pool.audit()[-20:]:
                    print(*map(record.get, ("time", "event", "action", "kind", "reason", "text")))


@pytest.fixture
def start_site(start_pool):
    """A pool as a site runs it: daemons as root, the drop-in, and the shipped policies.

    `rights`: healer may release jobs, and has an account for its test job.
    """

    def start(hosts=("cm", "ep1", "ep2"), config=None, rights=True, **options):
        config = {
            "QUEUE_SUPER_USERS": "$(QUEUE_SUPER_USERS)" + " healer@pool.test" * rights,
            "KILLING_TIMEOUT": 3,  # a 25.14 starter that cannot execute its job hangs until then
            **(config or {}),
        }
        pool = start_pool(hosts=hosts, config=config, as_root=True, **options)
        (pool.policy_dir / "10-quick.toml").unlink()
        for node in pool.running("startd"):
            pool.account.write(node.dir / "config.d" / DROP_IN.name, DROP_IN.read_text())
            pool.reconfig(node.name, "startd")
        if rights:
            pool.host("ap").add_account("healer", HEALERS_UID)
        return pool

    return start


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=programs.find("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(viewport={"width": 1100, "height": 900}), []
    for event in ("dialog", "pageerror", "console"):
        page.on(event, trouble.append)
    yield page
    page.close()
    assert not trouble


@pytest.fixture
def pool(start_pool):
    """A healthy one-host pool."""
    return start_pool()


@pytest.fixture
def cluster(start_pool):
    """A healthy pool of separate masters: cm, ap, ep1 and ep2."""
    return start_pool(hosts=CLUSTER)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        item.stash[FAILED] = True
    return report
