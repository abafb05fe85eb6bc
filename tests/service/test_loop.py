import signal
import socket
import sys
from urllib.request import urlopen

import psutil
import pytest

from testbed import holds_for, wait_for

FAILS_ONCE = """
import healer.cli, healer.service
real = healer.service.run_pass
def fail(*_, **__):
    healer.service.run_pass = real
    raise ZeroDivisionError("<127.0.0.1:1>#17#2#0123456789abcdef")
healer.service.run_pass = fail
healer.cli.main()
"""


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as reply:
        return reply.read().decode()


@pytest.mark.parametrize("manager", ["", "@"], ids=["path", "abstract"], indirect=True)
def test_it_is_ready_with_no_pool_and_feeds_the_watchdog_between_passes(healer, manager):
    healer.configure(interval="1h")
    process = healer.serve(NOTIFY_SOCKET=manager.address, WATCHDOG_USEC="600000")
    manager.expect("READY=1")
    assert "could not be read" in manager.expect("STATUS=Dry run")
    for _ in range(3):
        manager.expect("WATCHDOG=1")
    process.terminate()
    manager.expect("STOPPING=1")
    assert process.wait(60) == 0


def test_a_hung_pass_feeds_no_watchdog_and_does_not_delay_the_stop(healer, manager, free_port):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        pool = f"127.0.0.1:{mute.getsockname()[1]}"
        healer.configure(pool=pool, timeout="1h", metrics_listen=free_port)
        process = healer.serve(NOTIFY_SOCKET=manager.address, WATCHDOG_USEC="300000")
        manager.expect("READY=1")
        mute.settimeout(90)
        with mute.accept()[0]:
            assert holds_for(lambda: "WATCHDOG=1" not in manager.fields(), 2)
            assert "healer_last_pass_timestamp_seconds 0.0" in scrape(free_port)
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            assert process.wait(30) == 0
    assert len(children) == 2
    assert not [child for child in children if child.is_running()]


def test_a_reload_takes_good_files_and_keeps_the_old_for_bad_ones(healer, manager, free_port):
    usual = {"interval": "1h", "metrics_listen": free_port}
    healer.configure(**usual)
    process = healer.serve(NOTIFY_SOCKET=manager.address)
    manager.expect("STATUS=Dry run")
    (listener,) = psutil.Process(process.pid).children()[0].net_connections()
    assert listener.laddr.ip == "127.0.0.1"

    healer.configure(mode="apply", **usual)
    (healer.policies / "10-site.toml").write_text('[orphaned-claim]\nfor = "soon"\n')
    process.send_signal(signal.SIGHUP)
    manager.expect("RELOADING=1")
    manager.expect("READY=1")
    assert "10-site.toml" in manager.expect("STATUS=The last reload failed")
    wait_for(lambda: "healer_last_reload_successful 0.0" in scrape(free_port))
    assert "healer_applying 0.0" in scrape(free_port)

    (healer.policies / "10-site.toml").unlink()
    (entries := healer.policies.with_name("catalogue.d")).mkdir()
    (entries / "ours.toml").write_text('[widget]\nfromat = "the widget"\n')
    healer.configure(catalogue=entries, **usual)
    process.send_signal(signal.SIGHUP)
    assert "ours.toml" in manager.expect("STATUS=The last reload failed")

    healer.configure(state_dir=healer.state / "other", **usual)
    process.send_signal(signal.SIGHUP)
    assert "state_dir" in manager.expect("STATUS=The last reload failed")

    healer.configure(mode="apply", **usual)
    process.send_signal(signal.SIGHUP)
    manager.expect("STATUS=Acting")
    wait_for(lambda: "healer_applying 1.0" in scrape(free_port))
    assert "healer_last_reload_successful 1.0" in scrape(free_port)


def test_an_option_outranks_the_mode_setting_after_a_reload_too(healer, manager):
    healer.configure(mode="apply", interval="1h")
    process = healer.serve("--dry-run", NOTIFY_SOCKET=manager.address)
    manager.expect("STATUS=Dry run")
    process.send_signal(signal.SIGHUP)
    manager.expect("READY=1")
    assert manager.expect("STATUS=").startswith("STATUS=Dry run")


def test_an_exception_costs_one_pass(healer, manager, tmp_path):
    healer.configure(interval="1s", metrics_file=tmp_path / "healer.prom")
    healer.serve(command=(sys.executable, "-c", FAILS_ONCE), NOTIFY_SOCKET=manager.address)
    assert "ZeroDivisionError" in manager.expect("STATUS=The last pass failed")
    wait_for(lambda: "WATCHDOG=1" in manager.fields())
    assert manager.fields()[0].startswith("STATUS=Dry run")
    assert 'passes_total{result="failed"} 1.0' in (tmp_path / "healer.prom").read_text()
    assert "0123456789abcdef" not in healer.log.read_text()


def test_a_state_folder_or_port_that_cannot_be_used_is_said_and_tried_again(healer, manager):
    healer.state.write_text("in the way")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        healer.configure(interval="1s", metrics_listen=port)
        healer.serve(NOTIFY_SOCKET=manager.address)
        assert str(healer.state) in manager.expect("STATUS=The last pass failed")
    healer.state.unlink()
    manager.expect("WATCHDOG=1")
    manager.expect("WATCHDOG=1")
    assert "healer_passes_total" in scrape(port)
    assert "Address already in use" in healer.log.read_text()
    assert "Traceback" not in healer.log.read_text()


@pytest.mark.parametrize(
    "setting",
    [{"webhooks": ["chat.test/s3cret"]}, {"metrics_listen": "everywhere"}, {"interval": "0s"}],
    ids=lambda setting: next(iter(setting)),
)
def test_bad_settings_end_it_before_it_is_ready(healer, manager, setting):
    healer.configure(**setting)
    assert healer.serve(NOTIFY_SOCKET=manager.address).wait(90) == 2
    said = healer.log.read_text()
    assert f"healer.toml: `{next(iter(setting))}`" in said
    assert "s3cret" not in said
    assert not manager.fields()
