"""Node, path or access point."""

import pytest

from healer.model.findings import Party
from healer.parties.links import Link, locate


def link(ends, failing_since=None, **more):
    schedd, node = ends.split()
    return Link(Party("schedd", schedd), Party("startd", node), failing_since, **more)


@pytest.mark.parametrize(
    ("links", "at_fault"),
    [
        ([link("a 1", 10)], {"1"}),
        ([link("a 1", 10), link("b 1", worked=20)], {"a to 1"}),
        ([link("a 1", 10), link("b 1", worked=5)], {"1"}),
        ([link("a 1", 10, node_works=True)], {"a to 1"}),
        ([link("a 1", 10), link("a 2", 12)], {"a"}),
        ([link("a 1", 10), link("a 2", 12), link("a 3", worked=20)], {"1", "2"}),
        ([link("a 1", 10), link("a 2", 12), link("a 3", worked=11)], {"a"}),
        ([link("a 1", 10, node_works=False), link("a 2", 12)], {"1", "2"}),
        ([link(f"{schedd} {node}", 10) for schedd in "ab" for node in "12"], {"1", "2"}),
        ([link("a 1", 10, is_proven=False)], set()),
    ],
)
def test_the_other_links_show_where_the_fault_lies(links, at_fault):
    assert {party.name for party in locate(links)} == at_fault
