"""Start healer from a process that has already imported it.

Imports are four fifths of what a pass costs on a test pool, and the tests make hundreds of passes.
Each run is still a process of its own, from healer's entry point to the interpreter's exit, with
its own environment. Only what happens during imports is shared, so HTCondor's configuration must
not be read then.
"""

import contextlib
import gc
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

MODULES = ("audit", "controls", "diagnose", "doctor", "explain", "passes", "status")

# Each parent serves one run at a time, and ends when this process closes its input or dies.
_idle_parents: list[subprocess.Popen[str]] = []


def run(
    command: Sequence[str], env: Mapping[str, str], timeout: float
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run` of this checkout's healer, with no input and its output captured."""
    parent = _take_parent()
    assert parent.stdin and parent.stdout
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        request = [list(command), dict(env), Path.cwd(), outputs]
        try:
            print(json.dumps(request, default=str), file=parent.stdin, flush=True)
            if not select.select([parent.stdout], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(command, timeout)
            code = int(parent.stdout.readline())
        except BaseException:
            os.killpg(parent.pid, signal.SIGKILL)
            parent.communicate()
            raise
        _idle_parents.append(parent)
        return subprocess.CompletedProcess(command, code, *(file.read_text() for file in outputs))


def _take_parent() -> subprocess.Popen[str]:
    with contextlib.suppress(IndexError):
        return _idle_parents.pop()
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    )


def _serve() -> None:
    """Fork for each request, and answer with the exit code. Returns only in a child."""
    for module in MODULES:
        import_module(f"healer.cli.{module}")
    import_module("charset_normalizer")
    assert "htcondor2" not in sys.modules, "importing it reads the configuration"
    gc.freeze()
    for request in sys.stdin:
        if not (child := os.fork()):
            return _become(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _become(command: list[str], env: dict[str, str], cwd: str, outputs: list[str]) -> None:
    for number, name in enumerate([os.devnull, *outputs]):
        with Path(name).open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = command


if __name__ == "__main__":
    _serve()
    import_module("healer.cli").main()
