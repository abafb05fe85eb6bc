"""A collector that cannot evaluate a query answers with no ads. That is not an empty pool."""


def test_hundreds_of_custom_policies_still_see_the_pool(pool):
    machines = [*(f"absent{n}.pool.test" for n in range(499)), pool.host("ep1").fqdn]
    pool.policies(
        "".join(
            f"[watch-{n}]\nkind = 'custom'\nfor = 0\nwhere = 'Machine == \"{machine}\"'\n"
            for n, machine in enumerate(machines)
        )
    )

    report = pool.healer("report")

    assert report.json["cores"]["total"] == 4
    assert [finding["cause"] for finding in report.findings()] == ["watch-499"]


def test_a_constraint_that_selects_nothing_is_checked(pool):
    for setting in ("slot_constraint", "schedd_constraint"):
        misspelt = pool.healer("report", env={f"HEALER_{setting.upper()}": 'Mashine == "a"'})
        assert misspelt.code == 3
        assert setting in misspelt.json["unread"][0]["text"]

    elsewhere = pool.healer("report", env={"HEALER_SLOT_CONSTRAINT": 'Machine == "a"'})
    assert (elsewhere.code, elsewhere.json["complete"]) == (0, True)

    names = " || ".join(f'Machine == "n{n}"' for n in range(500))
    too_long = pool.healer("report", env={"HEALER_SLOT_CONSTRAINT": names})
    assert too_long.code == 2
    assert "HEALER_SLOT_CONSTRAINT: it joins more than" in too_long.stderr
