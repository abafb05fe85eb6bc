"""A healthy pool's bad luck is a note with its cause and advice. More of the same is a finding."""

import pytest

from healer import catalogue
from healer.catalogue import mishaps
from tests.support.lines import brief, findings, live, log, saved
from tests.telling.test_last_state import BEGAN, SUBMITTED, job, said

PILOT = "slot1_1@glidein_{}@wn.example.org"
GONE = (
    "CCB server rejecting request for ccbid {} because no daemon is currently registered with "
    "that id (perhaps it recently disconnected)."
)
NO_TOKEN = (
    "DC_AUTHENTICATE: required authentication of 192.0.2.9 failed: AUTHENTICATE:1003:Failed to "
    "authenticate with any method|AUTHENTICATE:1004:Failed to authenticate using IDTOKENS"
)
LOST = "({0}.0) (9{0}): Can no longer talk to condor_starter <192.0.2.11:4000>"
BUSY = "({0}.0) (9{0}): activateClaim(): Too many retries, giving up."
NOT_ACCEPTED = "Request was NOT accepted for claim slot1@n1.example.net <192.0.2.11:9618> for a 3.1"


def amid_work(*lines):
    return log(*lines, *((0, f"Number of Active Workers {n}") for n in range(20)))


def calls(number, pilot, times=(0,)):
    """A shadow's attempts to reach a glidein that has gone."""
    slot = PILOT.format(pilot)
    texts = (
        f"CCBClient: received failure message from CCB server cm in response to request for "
        f"reversed connection to startd {slot}: {GONE.format(pilot)}",
        f"Failed to reverse connect to startd {slot} via CCB.",
        "locateStarter(): Failed to connect to startd <192.0.2.30:9618>",
        "Scheduling another attempt to reconnect in 300 seconds",
    )
    return [(at, f"({number}.0) (9{number}): {text}") for at in times for text in texts]


def cut_off(slot):
    text = "Job disconnected, attempting to reconnect\n    Trying to reconnect to {} <192.0.2.30:1>"
    return 22, text.format(slot)


def test_each_mishap_is_an_entry():
    assert catalogue.load().keys() >= mishaps.NAMED


def test_calls_to_a_glidein_that_has_gone_are_a_note_however_long_they_last(tmp_path):
    times = range(0, 2400, 300)
    told = said(tmp_path, log(*calls(1, 5, times), *calls(2, 5, times)))
    assert "glidein may end" in told and "glidein_5" in told and "registered" in told


def test_many_lost_glideins_are_a_finding(tmp_path):
    assert brief(saved(tmp_path, pasted=log(*(line for n in range(8) for line in calls(n, n)))))


def test_one_glidein_does_not_excuse_the_losses_of_other_nodes(tmp_path):
    again = "({0}.0) (9{0}): Scheduling another attempt to reconnect in 8 seconds"
    others = [(0, again.format(n)) for n in range(10, 20)]
    assert brief(saved(tmp_path, pasted=amid_work(*calls(1, 5), *others)))


def test_a_job_that_loses_its_glidein_is_a_note_until_that_keeps_happening(tmp_path):
    run = BEGAN, cut_off(PILOT.format(5))
    assert "firewall" in said(tmp_path, job(SUBMITTED, *run))
    assert brief(saved(tmp_path, pasted=job(SUBMITTED, *run * 3)))
    assert brief(saved(tmp_path, pasted=job(SUBMITTED, BEGAN, cut_off("slot1@n1.example.net"))))


def test_a_glidein_that_turns_the_schedd_away_has_not_gone(tmp_path):
    text = (
        f"Failed to send REQUEST_CLAIM to startd {PILOT.format(5)} <192.0.2.30:9618> for ann: "
        'SECMAN:2010:Received "DENIED" from server for user ann using method IDTOKENS.'
    )
    assert brief(saved(tmp_path, pasted=log((0, text), (60, text))))


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ([NO_TOKEN] * 6, "condor_token_list"),
        (["DC_AUTHENTICATE: Unable to reconcile!"], "SEC_*_ENCRYPTION"),
        (["StartAd Error: Neither 'Name' nor 'Machine' found in ad"], "MyAddress"),
        ([LOST.format(1), LOST.format(2)], "StarterLog"),
        ([NOT_ACCEPTED], "START"),
    ],
)
def test_a_brief_failure_is_a_note_amid_work_and_a_finding_when_picked_out(tmp_path, lines, advice):
    lines = [(0, text) for text in lines]
    assert advice in said(tmp_path, amid_work(*lines))
    assert brief(saved(tmp_path, pasted=log(*lines)))


def test_what_recurs_in_a_pool_at_work_is_a_note_for_a_few_jobs(tmp_path):
    busy = [(3 * n, BUSY.format(n)) for n in range(9)]
    assert "still busy" in said(tmp_path, amid_work(*busy[:3]))
    assert brief(saved(tmp_path, pasted=amid_work(*busy)))


def test_a_caller_that_is_turned_down_again_later_is_a_finding(tmp_path):
    assert brief(saved(tmp_path, pasted=amid_work((0, NO_TOKEN), (600, NO_TOKEN))))


def test_a_reason_that_no_healthy_pool_has_keeps_the_finding(tmp_path):
    key = "SSL Auth: Error loading private key from file"
    assert brief(saved(tmp_path, pasted=amid_work((0, key), (0, NO_TOKEN))))


def test_a_node_that_is_not_drained_is_a_note_whatever_its_reason(tmp_path):
    slot = PILOT.format(5)
    texts = (
        f"SECMAN: required authentication with startd {slot} failed, so aborting command "
        "DRAIN_JOBS.",
        "ERROR: AUTHENTICATE:1003:Failed to authenticate with any method",
        f"Failed to send request to drain {slot}: Failed to start DRAIN_JOBS command to {slot}",
    )
    assert "could not drain" in said(tmp_path, log(*((0, text) for text in texts)))
    always = log(*((at, text) for at in range(0, 3000, 600) for text in texts))
    assert brief(saved(tmp_path, pasted=always))


def test_a_start_that_the_shadow_calls_off_is_no_black_hole(tmp_path):
    texts = "Received the following guidance: 'Abort'", "Aborting job as guided..."
    assert "not started" in said(tmp_path, log(*((0, text) for text in texts)))


def test_a_line_that_is_quoted_from_a_log_counts_once(tmp_path):
    mail = f"Is this bad?\n\n{log((0, NO_TOKEN))}"
    read = saved(tmp_path, CollectorLog=amid_work((0, NO_TOKEN)), mail=mail)
    assert len(read.events) == 1


def test_on_a_live_pool_calls_that_go_on_are_a_lead(tmp_path):
    read = saved(tmp_path, ShadowLog=log(*calls(1, 5, range(0, 1200, 300))))
    assert findings(live(read, 910))
