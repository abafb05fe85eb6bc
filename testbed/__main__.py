"""Fetch what the tests need ahead of them, so that a failure is said once.

python -m testbed           every HTCondor series, and every other program
python -m testbed condor    HTCondor only
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from testbed import binaries, programs
from testbed.waiting import BedError


def main(others: list[str]) -> None:
    with ThreadPoolExecutor() as threads:
        releases = threads.map(binaries.find, binaries.SERIES)
        paths = threads.map(programs.find, others)
        try:
            for release in releases:
                print(f"HTCondor {release.version} in {release.release}")
            for path in paths:
                print(f"{path.name} in {path.parent}")
        except BedError as problem:
            sys.exit(str(problem))


if __name__ == "__main__":
    main([] if sys.argv[1:] == ["condor"] else list(programs.SOURCES))
