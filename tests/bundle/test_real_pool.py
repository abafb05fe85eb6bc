"""A bundle of a pool with two faults, in which secrets and names were planted."""

import re
import tarfile
import time

from testbed import CLUSTER, faults, wait_for

KEY = "5ec4e7c0ffee5ec4e7c0ffee5ec4e7c0ffee"
PLANTED = ("mallory", "quarkgroup", "gateway.wonderland.example", "10.66.77.88", "hunter2swordfish")


def causes(result):
    return sorted((found["kind"], found["cause"]) for found in result.findings())


def test_bundle(start_pool, tmp_path):
    pool = start_pool(faults.orphaned_claim, faults.cycling_partitionable, hosts=CLUSTER)
    token = (pool.dir / "tokens/act/token").read_text().strip()
    faults.orphaned_claim(pool, on="ep1")
    faults.cycling_partitionable(pool, on="ep2")
    pool.submit(
        request_memory=999_999,
        accounting_group="quarkgroup",
        accounting_group_user="mallory",
        environment="PASSWORD=hunter2swordfish",
        concurrency_limits="hunter2swordfish",
    )
    pool.submit(
        request_memory=999_998,
        accounting_group="idle",
        accounting_group_user="20231234567",
        commands={"MY.ProjectName": '"mark"'},
    )
    # Free text in a message that healer understands, as a job or a peer can bring it about.
    with (pool.log_dir() / "MasterLog").open("a") as log:
        log.write(
            f'{time.strftime("%m/%d/%y %H:%M:%S")} ERROR "/home/mallory: {token} {KEY} from '
            f'gateway.wonderland.example <10.66.77.88:9618>#17#4#{KEY}" at line 1 in file a.cpp\n'
        )
    wanted = {("claimed-idle", "orphaned"), ("match-cycling", "denied")}
    file = tmp_path / "bundle.tar.gz"

    def bundled():
        if not wanted <= set(live := causes(pool.healer("report", "--fetch-logs"))):
            return False
        made = pool.healer("bundle", "-o", str(file), "--fetch-logs")
        assert made.json["lost"] == []
        return made.code == 0 and causes(pool.healer("diagnose", str(file))) == live

    wait_for(bundled, 150, every=3)

    with tarfile.open(file) as archive:
        members = {member.name: archive.extractfile(member).read().decode() for member in archive}
    everything = "\n".join([*members, *members.values()])
    key = (pool.host("cm").dir / "passwords.d/POOL").read_text()
    secrets = (*PLANTED, KEY, key, *token.split("."), "pool.test", pool.dir.name)
    assert [secret for secret in secrets if secret in everything] == []
    assert not re.search(r"\bidle\.", members["healer-bundle/snapshot.json"])
    assert not re.search(r"\bmark\b|20231234567", everything)
    for host in pool.hosts.values():
        assert host.ip not in everything
        assert not re.search(rf"\b{host.name}\b", everything)
    assert f"{pool.account.name}@" not in everything

    logs = {name.rpartition("/")[2]: text for name, text in members.items() if "/logs/" in name}
    assert re.search(r"Matched \S+ user-x\d+@\S+ <127\.", logs["NegotiatorLog"])
    assert "REQUEST_CLAIM" in logs["SchedLog"]
    assert re.search(
        r'ERROR "/\S+/user-x\d+: \[token\] word-x\d+ from host-x.* <10\.', logs["MasterLog"]
    )
    assert "$CondorVersion: 25." in members["healer-bundle/README.txt"]
