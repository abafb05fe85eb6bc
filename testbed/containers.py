"""A stand-in for Apptainer, so that a pool can run container jobs with no runtime installed.

    containers.install(pool)
    pool.submit(**containers.job(pool))

It runs the job's command as it is. On a node for which `break_on` was called, it fails as
Apptainer does without its loop devices.
"""

from collections.abc import Callable
from pathlib import Path

from testbed.config import Knobs
from testbed.host import Host
from testbed.pool import Pool

_RUNTIME = """#!/bin/sh
[ "$1" = --version ] && exec echo apptainer version 1.3.0
if [ -e {broken} ]; then
    echo "FATAL:   container creation failed: failed to find loop device" >&2
    exit 255
fi
case "$*" in *exit_37*) exit 37 ;; esac  # the startd's own test
while [ $# -gt 0 ] && [ "${{1%/}}" != {image} ]; do shift; done
shift
[ $# -eq 0 ] || exec "$@"
"""


def install(pool: Pool) -> None:
    """Give every node the runtime. One that is running needs a restart."""
    pool.account.mkdir(_image(pool))
    for node in pool.running("startd"):
        script = _RUNTIME.format(broken=_broken(node), image=_image(pool))
        runtime = pool.account.write(node.dir / "apptainer", script, 0o755)
        node.configure({"SINGULARITY": runtime}, "30-containers")


def job(pool: Pool) -> Knobs:
    """The submit commands of a container job."""
    return {"container_image": f"{_image(pool)}/", "transfer_container": False}


def break_on(node: Host) -> Callable[[], object]:
    """Returns what mends it."""
    _broken(node).touch()
    return lambda: _broken(node).unlink(missing_ok=True)


def _image(pool: Pool) -> Path:
    return pool.dir / "image"


def _broken(node: Host) -> Path:
    return node.dir / "no-loop-devices"
