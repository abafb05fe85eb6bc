"""healer heals with its shipped policies when it is installed, far from the checkout."""

import json
import subprocess
import sys
import time
from pathlib import Path

from testbed import faults
from tests.core.live import found

ROOT = Path(__file__).parents[2]


def install(source, folder):
    """A virtual environment with healer alone in it, and this one's libraries behind."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    (site / "libraries.pth").write_text("\n".join(libraries))
    return folder / "bin/healer"


def test_from_a_wheel_and_from_a_git_url(start_pool, tmp_path):
    pool = start_pool(faults.orphaned_claim)
    stuck = faults.orphaned_claim(pool, on="ep1", claims=2)
    began = time.monotonic()
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    sources = {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    commands = [install(source, tmp_path / name) for name, source in sources.items()]
    found(pool, stuck)
    time.sleep(max(0, began + 60 - time.monotonic()))  # the shipped `for`

    for command, slot in zip(commands, stuck.slots, strict=True):

        def healer(*arguments, command=command, slot=slot):
            state = ["--state-dir", command.parent / "state", "--format", "json"]
            env = pool.env | {"HEALER_SLOT_CONSTRAINT": f'Name == "{slot}"'}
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
