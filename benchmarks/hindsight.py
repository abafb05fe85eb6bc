"""How long `healer diagnose` takes for a long job history, and in how much memory.

    python -m benchmarks.hindsight --records 1000000

The records are made up: 30 days on 500 nodes, where one job in 20 fails, and one node for a while.
"""

import random
import resource
import tempfile
import time
from pathlib import Path

import click

from healer.model.words import DAY
from healer.observe.saved import read_saved

_FILLER = "".join(f"Filler{n} = {('0', '0.5', 'false', '7')[n % 4]}\n" for n in range(120))
_START, _NODES = 1_700_000_000, 500


def _record(n: int, records: int, chance: random.Random) -> str:
    began, cluster = _START + n * 30 * DAY // records, n // 1000 * 4 + n % 4
    is_hit = 0 <= n - records // 2 < 600 and n % 3 == 0
    node, code = (0, 127) if is_hit else (chance.randrange(1, _NODES), int(chance.random() < 0.05))
    return (
        f'{_FILLER}ClusterId = {cluster}\nProcId = {n}\nUser = "user{cluster % 20}@pool.test"\n'
        f'Cmd = "/home/run"\nArgs = "{n}"\nJobStatus = 4\nNumShadowStarts = 1\nQDate = {_START}\n'
        f'GlobalJobId = "ap.pool.test#{cluster}.{n}#1"\nRequestCpus = 1\nExitCode = {code}\n'
        f'Requirements = TARGET.Memory >= RequestMemory\nLastRemoteHost = "slot1_1@node{node}"\n'
        f"JobCurrentStartDate = {began}\nJobCurrentStartExecutingDate = {began}\n"
        f"EnteredCurrentStatus = {began + (1 if code else 900)}\n*** ClusterId = {cluster}\n"
    )


@click.command()
@click.option("--records", default=1_000_000, show_default=True)
def main(records: int) -> None:
    """Exits 1 unless that node alone is named."""
    chance = random.Random(1)
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(_record(n, records, chance) for n in range(records))
        file.flush()
        began = time.process_time()
        named = [found.subject.name for found in read_saved([Path(file.name)]).past]
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    click.echo(f"{time.process_time() - began:.0f} s of CPU, {megabytes} MB; named: {named}")
    raise SystemExit(named != ["node0"])


if __name__ == "__main__":
    main()
