"""A pytest plug-in that keeps a green run honest: it names what was not run or was tried again.

A test with the mark `root` is not run without root. With `--require-all`, a test that was not
run, for that reason or any other, fails the run.
"""

import functools
import os
import subprocess

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--require-all", action="store_true", help="fail if any test was not run")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("root") and (reason := _why_not_root()):
        pytest.skip(reason)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if retried := terminalreporter.stats.get("rerun"):
        terminalreporter.section(f"{len(retried)} tried again on a new pool", yellow=True)
        for report in retried:
            terminalreporter.line(f"{report.nodeid}: {report.longrepr.reprcrash.message}")
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.section(f"{len(skipped)} not run", yellow=True)
        for report in skipped:
            *_, reason = report.longrepr
            terminalreporter.line(f"{report.nodeid}: {reason.removeprefix('Skipped: ')}")
        if terminalreporter.config.getoption("require_all"):
            terminalreporter.line("This run fails, because --require-all was given.", red=True)


def pytest_sessionfinish(session: pytest.Session) -> None:
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("require_all") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@functools.cache
def _why_not_root() -> str | None:
    if os.getuid():
        return "needs root"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        return "needs a root who may make namespaces; a container's often may not"
    return None
