"""Reading saved logs, against `grep -E -c` with the same literals, and as the log grows tenfold.

    python -m benchmarks.scan

Each run is a process of its own, and times are CPU seconds, the best of three.
"""

import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from healer.observe.logs.scan import shipped

SLOWEST, MOST_GROWTH = 0.25, 1.15
_MB = 1_000_000
_AT = "<10.1.{n}.7:9618?addrs=10.1.{n}.7-9618&alias=node{n}.example.org&noUDP&sock=startd_{m}_1a2b>"
_NOISE = (
    "Phase 2:  Performing accounting ...",
    "    Request {m}.00{n}: autocluster {n} (request count 1 of {m})",
    "      Successfully matched with slot1@node{n}.example.org",
    "0 seconds so far for this submitter",
    "    Got NO_MORE_JOBS;  schedd has no more requests",
    "slot1_{n}: Total execute space: {m}",
    'slot1_{n}: Got universe "VANILLA" (5) from request classad',
    "Calling Handler <DaemonCommandProtocol::WaitForSocketData> ({n})",
    "Return from Handler <DaemonCommandProtocol::WaitForSocketData> 0.000{n}s",
    "Starting cron job 'benchmarks' (/usr/libexec/condor/condor_mips), attempt {m}",
)
_SIGNAL = (
    f"      Matched {{m}}.{{n}} user{{n}}@example.org {_AT} preempting none {_AT} slot1@node{{n}}",
    f"      Rejected {{m}}.{{n}} user{{n}}@example.org {_AT}: no match found",
    "---------- Started Negotiation Cycle ----------",
    "Couldn't fetch ads: communication error",
    "slot1_{n}: Changing state: Unclaimed -> Matched",
    "slot1_{n}: State change: match timed out",
    "slot1_{n}: Request to claim resource refused.",
    f"attempt to connect to {_AT} failed: Connection refused (connect errno = 111).",
    "CCBListener: connection to CCB server cm{n}.example.org failed; "
    "will try to reconnect in 60 seconds.",
    "ERROR: the widget of job {m}.{n} is out of tune",  # which the catalogue lacks
)
_READ = """
import json, sys, time
from healer.observe.saved import read_saved
from healer.observe.logs.scan import shipped
shipped()  # part of starting up
began = time.process_time()
note = read_saved([sys.argv[1]]).notes[0].text
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([time.process_time() - began, int(peak.split()[1]) / 1024, note]))
"""


def _grow(log: Path, size: int, rng: random.Random) -> None:
    """One line in a hundred matters."""

    def line(forms: tuple[str, ...]) -> str:
        return rng.choice(forms).format(n=rng.randrange(250), m=rng.randrange(10**6)) + "\n"

    noise = [[line(_NOISE) for _ in range(99)] for _ in range(200)]
    with log.open("a") as file:
        while (written := file.tell()) < size:
            stamp = time.strftime("%m/%d/%y %H:%M:%S ", time.gmtime(1.78e9 + written // 7000))
            file.write(stamp + stamp.join([*rng.choice(noise), line(_SIGNAL)]))


def _healer(log: Path) -> tuple[float, float, int]:
    """CPU seconds, peak MiB, messages."""
    said = subprocess.run([sys.executable, "-c", _READ, log], capture_output=True, check=True)
    seconds, peak, note = json.loads(said.stdout)
    counts = re.findall(r"([\d,]+) (?:known|other error)", note)
    return seconds, peak, sum(int(count.replace(",", "")) for count in counts)


def _grep(log: Path) -> tuple[float, int]:
    literals = {re.sub(r"[][().*+?{}|^$\\]", r"\\\g<0>", text) for text in shipped().literals}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["grep", "-E", "-c", "-e", "|".join(sorted(literals)), str(log)]
    said = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"LC_ALL": "C"}
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), int(said.stdout)


def main() -> int:
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "NegotiatorLog")
        _grow(log, 100 * _MB, rng)
        small = _healer(log)[1]
        _grow(log, 200 * _MB, rng)
        runs = [(_healer(log), _grep(log)) for _ in range(3)]
        (ours, _, found), (theirs, counted) = min(r[0] for r in runs), min(r[1] for r in runs)
        _grow(log, 1000 * _MB, rng)
        large = _healer(log)[1]
    print(f"grep -E -c  {200 / theirs:5.0f} MB per CPU second, {counted:,} lines")
    print(f"healer      {200 / ours:5.0f} MB per CPU second, {found:,} events")
    print(f"speed       {theirs / ours:.2f} of grep's (target: at least {SLOWEST})")
    print(f"memory      {small:.0f} MiB at 100 MB, {large:.0f} MiB at 1 GB")
    return int(found != counted or theirs / ours < SLOWEST or large > small * MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
