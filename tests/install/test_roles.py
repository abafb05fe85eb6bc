"""`healer setup --role`: what it writes, and the rights that HTCondor then gives."""

import subprocess

import pytest

from healer.install.roles import packaged
from testbed import CLUSTER, binaries, product, roles, wait_for

HEALER = "healer@example.org"


def setup(*options, env=None):
    return product.run([product.COMMAND, "setup", *map(str, options)], *filter(None, [env]))


def write(folder, role, *options):
    done = setup("--role", role, "--dir", folder, "--format", "json", *options)
    assert done.code == 0, done.stderr
    return done.json


def in_force(series, folder, daemon, level):
    """The list that a daemon reads for one level, looked up in HTCondor's own order."""
    tool = binaries.find(series).release / "bin/condor_config_val"
    (folder.parent / "condor_config").write_text(f"LOCAL_CONFIG_DIR = {folder}\n")
    env = {"CONDOR_CONFIG": str(folder.parent / "condor_config"), "_CONDOR_CONDOR_IDS": "1.1"}

    def knob(name):
        done = subprocess.run([tool, "-subsystem", daemon, name], env=env, capture_output=True)
        assert done.returncode == 0 or b"Not defined" in done.stderr + done.stdout, done
        return set(done.stdout.decode().replace(",", " ").split() * (done.returncode == 0))

    order = [level, "DEFAULT"]
    if level.startswith("ADVERTISE"):
        order[1:1] = ["DAEMON", *["WRITE"] * bool(knob("LEGACY_ALLOW_SEMANTICS"))]
    lists = (knob(f"ALLOW_{each}{suffix}") for each in order for suffix in (f"_{daemon}", ""))
    return next(filter(None, lists), set())


SITES = {
    "packaged": "use security:recommended_v9_0",
    "host-based": "use security:host_based\nALLOW_WRITE = *.example.org",
    "default only": "ALLOW_DEFAULT = condor@example.org",
    "own lists": "ALLOW_DAEMON = d@x\nALLOW_ADVERTISE_STARTD = s@x, t@x\nALLOW_ADMINISTRATOR = a@x",
    "prefixed": "COLLECTOR.ALLOW_DAEMON = c@x\nCOLLECTOR.ALLOW_ADMINISTRATOR = a@x",
    "suffixed": "ALLOW_DAEMON_COLLECTOR = c@x\nALLOW_ADMINISTRATOR_COLLECTOR = a@x",
}


@pytest.mark.parametrize("site", SITES)
def test_at_the_collector_only_healer_gains_a_right_and_nobody_loses_one(series, site, tmp_path):
    folder = tmp_path / "config.d"
    folder.mkdir()
    (folder / "10-site").write_text(f"UID_DOMAIN = example.org\n{SITES[site]}\n")
    levels = ("ADMINISTRATOR", "ADVERTISE_STARTD")
    before = [in_force(series, folder, "COLLECTOR", level) for level in levels]
    for role in roles.ROLE_OF.values():
        write(folder, role, "--domain", "example.org")
    after = [in_force(series, folder, "COLLECTOR", level) for level in levels]
    assert after == [each | {HEALER} for each in before]


@pytest.mark.parametrize(
    ("site", "narrowed"),
    [
        ("", True),
        ("ALLOW_WRITE = *@example.org", False),
        ("STARTD.ALLOW_WRITE = *.example.org", False),
        ("ALLOW_WRITE_STARTD = *", False),
        ("VALID_COD_USERS = ann", False),
    ],
)
def test_a_node_takes_write_from_everybody_but_keeps_a_sites_list(series, site, narrowed, tmp_path):
    folder = tmp_path / "config.d"
    folder.mkdir()
    (folder / "10-site").write_text(f"{SITES['packaged']}\n{site}\n")
    before = {level: in_force(series, folder, "STARTD", level) for level in ("WRITE", "DAEMON")}
    write(folder, "node", "--domain", "example.org")
    trusted = before["DAEMON"] | in_force(series, folder, "STARTD", "ADMINISTRATOR")
    assert in_force(series, folder, "STARTD", "WRITE") == (trusted if narrowed else before["WRITE"])
    assert in_force(series, folder, "SCHEDD", "WRITE") != trusted


@pytest.mark.parametrize(
    ("earlier", "later"),
    [("ALLOW_ADVERTISE_STARTD = $(UNSET)", ""), ("", "ALLOW_ADVERTISE_STARTD = d@x")],
)
def test_a_list_that_is_empty_or_set_later_is_still_followed(series, earlier, later, tmp_path):
    folder = tmp_path / "config.d"
    write(folder, "manager", "--domain", "example.org")
    daemons = "other@x" if later else "d@x"
    (folder / "10-site").write_text(f"UID_DOMAIN=example.org\nALLOW_DAEMON={daemons}\n{earlier}\n")
    (folder / "zz-site").write_text(f"{later}\n")
    assert in_force(series, folder, "COLLECTOR", "ADVERTISE_STARTD") - {HEALER} == {"d@x"}


def test_it_writes_one_file_and_can_be_repeated(tmp_path):
    (tmp_path / "99-healer-quarantine.conf").write_text(product.DROP_IN.read_text())
    assert write(tmp_path, "node", "--domain", "example.org")["identity"] == HEALER
    assert [file.name for file in tmp_path.iterdir() if file.is_file()] == ["99-healer-node.conf"]
    assert (tmp_path / "99-healer-node.conf").read_text().endswith(product.DROP_IN.read_text())
    again = write(tmp_path, "node")
    assert (again["changed"], again["identity"]) == ([], HEALER)


def test_beside_the_roles_package_it_writes_only_the_sites_choices(tmp_path):
    *_, brought = packaged("access-point").files()
    (tmp_path / brought.place.name).write_text(brought.text)
    made = write(tmp_path, "access-point", "--domain", "example.org", "--second-try")
    assert made["changed"] == [str(own := tmp_path / "90-healer-access-point.conf")]
    assert own.read_text() == f"HEALER_IDENTITY = {HEALER}\nHEALER_SECOND_TRY = true\n"
    assert write(tmp_path, "access-point")["changed"] == []


def test_the_second_try_stays_on_until_it_is_switched_off(tmp_path):
    def is_on(*options):
        write(tmp_path, "access-point", "--domain", "example.org", *options)
        return (
            "\nHEALER_SECOND_TRY = true" in (tmp_path / "99-healer-access-point.conf").read_text()
        )

    choices = [(), ("--second-try",), (), ("--no-second-try",), ()]
    assert [is_on(*options) for options in choices] == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--role", "node", "--second-try"], "--role access-point"),
        (["--role", "node", "--domain", "x\nALLOW_WRITE = *"], "no domain name"),
        (["--role", "node", "--acting"], "only on the manager"),
        (["--role", "nod"], "access-point"),
        ([], "need --role"),
    ],
)
def test_bad_options_write_nothing(options, said, tmp_path):
    done = setup("--dir", tmp_path, *options)
    assert (done.code, said in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.root
def test_one_command_arms_the_manager(start_pool, tmp_path):
    pool = start_pool(as_root=True)
    options = ("--role", "manager", "--arm", "--root", tmp_path, "--format", "json")
    made = setup(*options, env=pool.env).json
    assert made["token"] == {**made["token"], "identity": "healer@pool.test", "advertises": True}
    settings = (tmp_path / "etc/healer/healer.toml").read_text()
    assert '\nmode = "apply"\ncanary_schedd = "cm.pool.test"\n' in settings
    assert (tmp_path / "etc/condor/config.d/99-healer-manager.conf").exists()
    assert setup(*options, env=pool.env).json["changed"] == []


def test_the_roles_grant_the_rights_and_the_nodes_stay_in_the_pool(series, start_pool):
    pool = start_pool(hosts=CLUSTER[:3], config={"ALLOW_ADMINISTRATOR": "admin@pool.test"})

    def allowed(host, daemon, level):
        where = ("-type", daemon, "-name", pool.host(host).fqdn) * (daemon != "collector")
        ask = ("condor_ping", *(where or ("-type", daemon)), "-verbose", level)
        said = pool.tool(*ask, host="cm", token="forget", check=False)
        return "Authorized:                  TRUE" in said

    rights = [
        ("cm", "collector", "ADVERTISE_STARTD"),
        ("cm", "negotiator", "ADMINISTRATOR"),
        ("ap", "schedd", "ADMINISTRATOR"),
        ("ep1", "master", "ADMINISTRATOR"),
        ("ep1", "startd", "ADMINISTRATOR"),
    ]
    assert not any(allowed(*right) for right in rights)
    roles.everywhere(pool)
    wait_for(lambda: all(allowed(*right) for right in rights), what="the rights")

    # A startd that starts now has no session from before the change.
    before = pool.slots()[0]["DaemonStartTime"]
    pool.start("ep1")
    wait_for(lambda: pool.slots(f"DaemonStartTime > {before}"), what="the node's new ad")
    pool.submit(1).wait_finished()


def test_the_identity_in_the_admins_own_file_is_kept(tmp_path):
    (tmp_path / "90-healer.conf").write_text(
        f"HEALER_IDENTITY=old@x\r\nhealer_identity = {HEALER}\r\n"
    )
    assert write(tmp_path, "access-point")["identity"] == HEALER


def test_no_second_try_overrules_the_admins_earlier_file(series, tmp_path):
    (folder := tmp_path / "config.d").mkdir()
    (folder / "90-healer.conf").write_text("HEALER_SECOND_TRY = True\n")
    options = ("--role", "access-point", "--dir", folder, "--domain", "example.org")
    assert "second try is on" in setup(*options).stdout
    assert "second try is on" not in setup(*options, "--no-second-try").stdout
    (tmp_path / "condor_config").write_text(f"LOCAL_CONFIG_DIR = {folder}\n")
    tool = binaries.find(series).release / "bin/condor_config_val"
    env = {"CONDOR_CONFIG": str(tmp_path / "condor_config"), "_CONDOR_CONDOR_IDS": "1.1"}
    assert subprocess.check_output([tool, "HEALER_SECOND_TRY"], env=env) == b"false\n"


@pytest.mark.parametrize("line", ["HEALER_SECOND_TRY = true", "HEALER_IDENTITY = healer@old.org"])
def test_a_choice_that_a_later_file_overrules_is_an_error(tmp_path, line):
    *_, brought = packaged("access-point").files()
    (tmp_path / brought.place.name).write_text(brought.text)
    (tmp_path / "90-healer.conf").write_text(f"{line}\n")
    options = ("--role", "access-point", "--dir", tmp_path, "--domain", "example.org")
    done = setup(*options, "--no-second-try")
    assert done.code == 1 and "90-healer.conf later" in " ".join(done.stderr.split())
