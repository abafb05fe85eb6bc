"""`release-jobs` on real daemons: what it leaves held, and what it releases with no approval."""

import pytest

from testbed import roles, wait_for
from testbed.jobs import Code
from tests.support import site
from tests.support.site import BRISK

pytestmark = pytest.mark.root


def wait_held(*jobs, times=1):
    wait_for(
        lambda: all(len(job.events(Code.HELD)) >= times for job in jobs), 200, "the holds", 0.1
    )


def procs(job, code):
    return {event.proc for event in job.events(code)}


def test_it_leaves_what_the_site_or_the_owner_wants_held(start_site, series):
    rules = {
        "SYSTEM_MAX_RELEASES": 1,
        "SYSTEM_PERIODIC_REMOVE": "Pilot =?= true && JobStatus == 1 && NumShadowStarts > 0",
    }
    pool = start_site(config=rules)
    plain, _ = site.without_software(pool, count=8)

    def fails(count=1, **more):
        return pool.submit(1, count, on="ep1", executable=pool.dir / "software/sleep", **more)

    left = {
        "held twice": fails(),
        "sibling held": fails(2, request_cpus="1 + 99 * $(Process)"),
        "removed if idle": fails(commands={"MY.Pilot": True}),
        "from a CE": fails(commands={"MY.RoutedFromJobId": '"1.0"'}),
    }
    wait_held(*left.values())
    pool.tool("condor_hold", f"{left['sibling held'].cluster}.1", token="user")
    pool.tool("condor_release", left["held twice"].id, token="user")
    wait_held(left["held twice"], times=2)
    # On 23.x, the jobs that are starting at this moment end up with the node's hold code.
    racing = left["cluster held"] = fails(30)
    wait_held(racing, times=2)
    pool.tool("condor_hold", str(racing.cluster), token="user")

    with pool.service("--apply", env=BRISK):
        released = wait_for(lambda: site.happened(plain, Code.RELEASED), 200, "the release")
    counts = {name: len(job.events(Code.RELEASED)) for name, job in left.items()}
    assert counts == dict.fromkeys(left, 0) | {"held twice": 1}
    assert "healer" in released[0].text


def lose_the_output_on_ep1(pool, status=0, **more):
    """Returns a cluster that runs well on ep2. Every third job opts out of the second try."""
    program = site.software(pool) / "work"
    pool.account.write(program, "#!/bin/sh\nsleep 6\nexec /bin/touch result\n", 0o755)
    pool.host("ep1").cover(program.parent)
    broken = f"#!/bin/sh\nsleep 1\nexit {status}\n"
    pool.account.write(pool.host("ep1").seen_inside(program), broken, 0o755)
    return pool.submit(
        count=36,
        executable=program,
        should_transfer_files="YES",
        transfer_output_files="result",
        commands={"MY.HealerSecondTry": "$(Process) % 3 != 0 ? undefined : false"},
        **more,
    )


@pytest.mark.parametrize("how", [{}, {"status": 127, "max_retries": 1}], ids=["plain", "retries"])
def test_a_victim_that_had_run_needs_no_approval_if_it_may_run_again(start_site, series, how):
    # Only on 23.x does healer need an account on the access point, to get its user record.
    # A 23.x starter keeps its slot after such a failure, until its vacate time is over. One burst
    # of failures alone would have no jobs elsewhere to be compared with.
    ep1 = {"NUM_CPUS": 4, "MachineMaxVacateTime": 3}
    pool = start_site(rights=series == "23", host_config={"ep1": ep1})
    roles.everywhere(pool, second_try=True)
    job = lose_the_output_on_ep1(pool, **how)
    with pool.service("--apply", env=BRISK):
        have_it = {proc for proc in range(job.count) if proc % 3}
        wait_for(lambda: have_it <= procs(job, Code.TERMINATED), 200, "those jobs to finish")
    assert procs(job, Code.RELEASED) == procs(job, Code.HELD) & have_it != set()
    assert procs(job, Code.HELD) - have_it
    assert ("exit code 127, so an output file" in str(pool.audit())) == bool(how)


def test_such_a_victim_is_released_before_the_site_removes_it(start_site):
    """Here nothing closes the node, so the fault is neither over nor out of reach."""
    old_holds = "JobStatus == 5 && time() - EnteredCurrentStatus > 330"
    pool = start_site(config={"SYSTEM_PERIODIC_REMOVE": old_holds})
    pool.policies("".join(f"[{name}]\nmode = 'dry-run'\n" for name in ("black-hole", "bad-match")))
    roles.apply(pool, "ap", "access-point", "--second-try")
    job = lose_the_output_on_ep1(pool)
    with pool.service("--apply", env=BRISK):
        first = wait_for(lambda: job.events(Code.RELEASED), 200, "the release")[0]
    held = next(event for event in job.events(Code.HELD) if event.proc == first.proc)
    assert first.proc % 3
    assert first.time - held.time >= 29
