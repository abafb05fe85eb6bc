"""The manual names all that the product has, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from healer import cli
from healer.detect import kinds
from healer.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def names_in(page):
    return set(re.findall(r"`([^`]+)`", prose(ROOT / "docs" / page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_kind_and_cause_is_described():
    declared = kinds.declared()
    causes = {cause for traits in declared.values() for cause in traits.causes}
    assert {*declared, *causes} - names_in("findings.md") == set()


def test_every_command_and_setting_is_in_the_reference():
    names = names_in("reference.md")
    commands = {name.split()[1] for name in names if name.startswith("healer ")}
    assert commands == set(cli.healer.list_commands(None))
    assert Settings.model_fields.keys() - names == {"config"}


def test_every_shipped_policy_is_listed_with_its_wait():
    shipped = {
        name: policy["for"]
        for file in ROOT.glob("policies/*.toml")
        for name, policy in tomllib.loads(file.read_text()).items()
    }
    rows = re.findall(r"^\| (No wait|\d+[smh]) \|(.*)", prose(ROOT / "docs/policies.md"), re.M)
    listed = {
        name: wait.replace("No wait", "0s")
        for wait, names in rows
        for name in re.findall(r"`([^`]+)`", names)
    }
    assert listed == shipped


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
