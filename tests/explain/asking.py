"""What the tests of healer's answers share."""

from contextlib import suppress

from testbed import wait_for
from testbed.waiting import WaitTimeout


def explained(pool, what, verdict, *says, more=()):
    """The answer, once the daemons' ads have caught up. `says` are in its summary or advice."""
    seen = []

    def agrees():
        seen.append(pool.healer("explain", what, *more, token="read").json)
        words = f"{seen[-1]['summary']} {seen[-1]['advice']}"
        return seen[-1]["verdict"] == verdict and all(part in words for part in says)

    with suppress(WaitTimeout):
        wait_for(agrees, 90, every=2)
        return seen[-1]
    raise AssertionError(f"no {verdict} with {says}: {seen[-1]}")


def noted(pool):
    """The code of each note about a job, by the job's id."""
    notes = pool.healer("report", token="read").json["notes"]
    return {n["subject"]["name"]: n["code"] for n in notes if n["subject"]["type"] == "job"}


def checks(result, name):
    return [check for check in result.json["checks"] if check["name"] == name]
