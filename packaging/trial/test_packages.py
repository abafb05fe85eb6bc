"""The packages on clean Debian systems, by the manual's own commands. See `make try-packages`."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from system import HOST, ROOT, boot, download, tree

from testbed import cache, wait_for

FIRST_RELEASE, SECOND_RELEASE = "240c605", "bf0ab0e"
PYTHONS = {12: "3.11", 13: "3.13"}
OPERATIONS = (ROOT / "docs/operations.md").read_text()
AS_HEALER = "sudo -u healer healer"
KEEPER = "executable=/bin/true request_cpus=2 request_memory=64 keep_claim_idle=86400"


def blocks(text, heading, language="sh"):
    """The fenced blocks under a heading of a page."""
    section = re.split(r"\n##+ ", text.partition(f"# {heading}\n")[2])[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def manual(heading, language="sh"):
    return blocks((ROOT / "docs/install.md").read_text(), heading, language)


def dry_run(system):
    for block in manual("1. A dry run"):
        system.run(block.replace("deb13", f"deb{system.release}"))


def arm(system):
    """The one host has all three roles."""
    manager, node, access_point = (
        block.replace("example.org", "pool.test") for block in manual("2. Arm it")
    )
    system.run("apt-get install ./htcondor-healer-{node,access-point}_*.deb")
    system.run(f"{manager}{node}")
    wait_for(lambda: system.ask("condor_q -totals"), what="the schedd")
    system.run(access_point)
    wait_for(lambda: "Acting" in system.ask("systemctl show -p StatusText healer"), what="a pass")
    wait_for(lambda: checks_pass(system), what="the node's checks", every=2)
    room = "condor_status -schedd -constraint 'HealerSpoolFree > 0' -af Name"
    wait_for(lambda: system.ask(room), what="the room in SPOOL", every=2)


def checks_pass(system):
    return system.ask("condor_status -constraint 'HealerCheckWhy == \"\"' -af Name")


def orphan_a_claim(system):
    submit = f"condor_submit {KEEPER} job_lease_duration=86400 /dev/null -queue 1"
    system.run(f"runuser -l user -c '{submit}'")
    idle = "condor_status -af Activity -constraint 'State == \"Claimed\"'"
    wait_for(lambda: system.ask(idle) == "Idle" and not system.ask("condor_q -all -af ProcId"))
    time.sleep(3)
    system.run("condor_restart -schedd")


def events(system, event):
    lines = system.ask("cat /var/lib/healer/audit.jsonl").splitlines()
    return [record for record in map(json.loads, lines) if record["event"] == event]


@pytest.mark.parametrize("release", PYTHONS)
def test_from_nothing_to_a_healed_orphan_and_back(release, tmp_path):
    download(tree(release), "sudo", "man-db", f"python{PYTHONS[release]}")
    with boot(release, tmp_path / "console") as system:
        system.start_pool()
        began = time.monotonic()
        dry_run(system)
        arm(system)
        print(f"From nothing to everything armed: {time.monotonic() - began:.0f} s")
        system.run(f"{AS_HEALER} doctor")

        orphan_a_claim(system)
        wait_for(lambda: events(system, "healed"), 420, "the orphan to be healed", every=5)
        assert events(system, "sent")[0]["action"] == "release-claim"
        assert "run-once" in system.run("apt-get install man-db >/dev/null; man healer | cat")

        before = system.ask("cat /etc/healer/healer.toml /var/lib/healer/audit.jsonl")
        system.run(f"apt-get install --reinstall ./htcondor-healer_*deb{release}_*.deb")
        system.run("systemctl is-active healer")
        assert system.ask("cat /etc/healer/healer.toml /var/lib/healer/audit.jsonl").startswith(
            before
        )

        system.run(manual("Removing")[0])
        assert not system.ask("systemctl is-active healer || ls -d /usr/lib/healer /usr/bin/healer")
        assert events(system, "healed")


def check_out(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def build_second_release(clone):
    clone.mkdir()
    check_out(SECOND_RELEASE, clone)
    env = os.environ | {"PYTHONPATH": str(clone)}
    subprocess.run([sys.executable, "packaging/build.py"], cwd=clone, env=env, check=True)


def test_an_upgrade_from_the_second_releases_packages(tmp_path):
    clone = cache.entry(f"release-{SECOND_RELEASE}", "the second release", build_second_release)
    download(tree(13), "sudo", "python3.13")
    with boot(13, tmp_path / "console", [f"{clone}/dist:/srv"]) as system:
        system.start_pool()
        system.run("apt-get install /srv/htcondor-healer{_*deb13,-node}_*.deb")
        system.run("healer setup; systemctl enable --now healer; systemctl reload condor")
        system.run(f"{AS_HEALER} silence --host far.pool.test --for 1d --reason 'new disks'")
        kept = "cat /etc/healer/healer.toml /etc/healer/.condor/tokens.d/*"
        rights = "condor_config_val -dump -expand ALLOW_ QUEUE_SUPER_USERS | grep -v '^#'"
        before = system.ask(f"{kept}; {rights}")

        system.run("apt-get install ./htcondor-healer{_*deb13,-node}_*.deb")
        system.run("systemctl reload condor; systemctl is-active healer")
        assert system.ask(f"{kept}; {rights}") == before
        assert system.ask("ls /etc/condor/config.d | grep healer") == "99-healer-node.conf"
        assert "new disks" in system.run(f"{AS_HEALER} status")
        wait_for(lambda: checks_pass(system), what="the node's checks", every=2)
        system.run(f"{AS_HEALER} doctor")
        arm(system)


def first_release(folder, python):
    """Its tree, with wheels of all that pip will ask for."""
    check_out(FIRST_RELEASE, folder)
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_17", "_2_28")]
    pip = [sys.executable, "-m", "pip", "--quiet", "download", "--only-binary=:all:", *platforms]
    wanted = ["--constraint", "requirements.lock", ".[apprise]", "hatchling"]
    options = ["--python-version", python, "--dest", "wheels"]
    subprocess.run([*pip, *options, *wanted], cwd=folder, check=True)
    return (folder / "docs/install.md").read_text()


@pytest.mark.parametrize("release", PYTHONS)
def test_an_upgrade_from_the_first_releases_pip_install(release, tmp_path):
    (clone := tmp_path / "clone").mkdir()
    old_manual = first_release(clone, PYTHONS[release])
    download(tree(release), "sudo", "python3-venv")
    with boot(release, tmp_path / "console", [f"{clone}:/srv"]) as system:
        system.start_pool()
        system.run("apt-get install sudo python3-venv >/dev/null; cp -r /srv /root/clone")
        offline = "cd /root/clone; export PIP_QUIET=1 PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/wheels\n"
        system.run(offline + blocks(old_manual, "1. Install")[0])
        system.run(blocks(old_manual, "2. Give it an observing token")[0])
        system.run("echo 'interval = \"5s\"' >> /etc/healer/healer.toml")
        system.run("systemctl enable --now healer")
        orphan_a_claim(system)
        (incident,) = wait_for(lambda: events(system, "would-act"), 240, "a dry run", every=5)
        system.run(f"{AS_HEALER} silence --host far.pool.test --for 1d --reason 'new disks'")
        kept = "cat /etc/healer/healer.toml /etc/healer/.condor/tokens.d/* /var/lib/healer/audit*"
        before = system.ask(kept)

        system.run(manual("From a pip install to the package")[0])
        system.run(manual("1. A dry run")[0].replace("deb13", f"deb{release}"))
        assert system.ask(kept).startswith(before)
        status = system.run(f"{AS_HEALER} status")
        assert incident["incident"] in status
        assert "new disks" in status
        system.run("healer setup --role manager --arm")
        (healed,) = wait_for(lambda: events(system, "healed"), 240, "the cure", every=5)
        assert healed["incident"] == incident["incident"]


def test_icinga_shows_each_of_the_four_states(tmp_path):
    download(tree(13), "sudo", "python3.13", "icinga2", "curl")
    with boot(13, tmp_path / "console") as system:
        system.start_pool()
        system.run("apt-get install icinga2 curl ./htcondor-healer_*deb13_*.deb >/dev/null")
        system.write("/etc/sudoers.d/healer", re.search(r"nagios ALL=.*\n", OPERATIONS)[0])
        (objects,) = blocks(OPERATIONS, "Nagios and Icinga", "icinga2")
        system.run("rm /etc/icinga2/conf.d/*; icinga2 api setup >/dev/null")
        host = 'object Host "cm" { check_command = "dummy"; vars.htcondor_central_manager = 1 }\n'
        user = 'object ApiUser "trial" { password = "trial"; permissions = [ "*" ] }\n'
        system.write("/etc/icinga2/conf.d/cm.conf", objects.replace("1m", "3s") + host + user)
        system.run("systemctl restart icinga2")

        def shows(state, word):
            api = f"curl -sk -u trial:trial 'https://{HOST}:5665/v1/objects/services/cm!healer'"
            (service,) = json.loads(system.ask(api) or '{"results": [{"attrs": {}}]}')["results"]
            result = service["attrs"].get("last_check_result") or {}
            seen = result.get("state") == state and result["output"].startswith(f"HEALER {word}")
            return seen and not print("Icinga:", result["output"], result["performance_data"][:2])

        wait_for(lambda: shows(3, "UNKNOWN"), every=2)
        system.run("echo 'interval = \"3s\"' >> /etc/healer/healer.toml")
        system.run("healer setup; systemctl start healer")
        wait_for(lambda: shows(0, "OK"), every=2)
        policy = "/etc/healer/policies.d/50-site.toml"
        system.write(policy, "[out-of-service]\nfor = 0\n")
        system.run(f"systemctl reload healer; condor_drain {HOST}")
        wait_for(lambda: shows(1, "WARNING"), every=2)
        system.write(policy, "[out-of-service]\nfor = 0\nseverity = 'critical'\n")
        system.run("systemctl reload healer")
        wait_for(lambda: shows(2, "CRITICAL"), every=2)


def test_the_rpms_files_run_under_python_3_12(tmp_path):
    python = shutil.which("python3.12") or pytest.fail("this needs a python3.12 on the PATH")
    prefix = subprocess.check_output(
        [python, "-c", "import sys; print(sys.base_prefix)"], text=True
    )
    (rpm,) = ROOT.glob("dist/htcondor-healer-[0-9]*.rpm")
    (files := tmp_path / "files").mkdir()
    archive = subprocess.check_output(["rpm2archive", "-"], input=rpm.read_bytes())
    subprocess.run(["tar", "-xz", "-C", files], input=archive, check=True)
    shared = [f"{files}:/srv", f"{Path(prefix.strip())}:/opt"]
    with boot(13, tmp_path / "console", shared) as system:
        system.start_pool()
        system.run(
            "cp -r /srv/usr /srv/etc /; ln -s /opt/bin/python3.12 /usr/bin; ldconfig /opt/lib"
        )
        system.run("systemd-sysusers; chgrp -R healer /etc/healer; systemctl daemon-reload")
        system.run("head -1 /usr/bin/healer; healer setup; systemctl start healer")
        assert "Nothing is stuck" in system.run("runuser -u healer healer report")
        wait_for(lambda: system.ask("runuser -u healer healer check"), what="a pass", every=2)


def test_the_linters_show_no_error_that_the_packaging_does_not_explain():
    subprocess.run(
        ["lintian", "--allow-root", "--fail-on=error", *ROOT.glob("dist/*.deb")], check=True
    )
    config = ROOT / "packaging/rpm/rpmlint.toml"
    subprocess.run(["rpmlint", "--config", config, *ROOT.glob("dist/*.rpm")], check=True)
