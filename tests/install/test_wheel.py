"""healer heals with its shipped policies when it is installed, far from the checkout."""

import json
import subprocess
import sys
import time
from pathlib import Path

from testbed import faults
from tests.support.live import found

ROOT = Path(__file__).parents[2]


def pip(command, *arguments):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], check=True)


def test_from_a_wheel_and_from_a_git_url(start_pool, tmp_path):
    pool = start_pool(faults.orphaned_claim)
    stuck = faults.orphaned_claim(pool, on="ep1", claims=2)
    began = time.monotonic()
    pip("wheel", "--wheel-dir", tmp_path, ROOT)
    sources = {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    for name, source in sources.items():
        pip("install", "--target", tmp_path / name, source)
    commands = [tmp_path / name / "bin/healer" for name in sources]
    found(pool, stuck)
    time.sleep(max(0, began + 60 - time.monotonic()))  # the shipped `for`

    for command, slot in zip(commands, stuck.slots, strict=True):

        def healer(*arguments, command=command, slot=slot):
            state = ["--state-dir", command.parent / "state", "--format", "json"]
            env = pool.env | {"HEALER_SLOT_CONSTRAINT": f'Name == "{slot}"'}
            env["PYTHONPATH"] = str(command.parents[1])
            done = subprocess.run(
                [command, *arguments, *state], env=env, cwd="/", capture_output=True, text=True
            )
            assert done.returncode == 0, done
            return json.loads(done.stdout)

        shipped = healer("policies")["policies"][0]["sources"]["steps"]
        assert shipped.startswith(str(command.parents[1]))
        (finding,) = healer("run-once", "--apply")["findings"]
        assert [(d["action"], d["outcome"]) for d in finding["decisions"]] == [
            ("release-claim", "acted")
        ]
    stuck.waiting.wait_running()
